package sim

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"tercet/node/controller"
	"tercet/sim/scenario"
	"tercet/sim/world"
)

// maxStall is longer than any run.
const maxStall = 24 * time.Hour

// exposedTo reports whether a fault of the kind can happen to the member now.
func (m *member) exposedTo(kind scenario.Kind) bool {
	switch kind {
	case scenario.Crash, scenario.Reset, scenario.LoseReplies, scenario.Recover, scenario.WriteError, scenario.FsyncFailure:
		return m.node != nil
	case scenario.Restart, scenario.Pause, scenario.Relocate, scenario.Upgrade:
		return m.awake()
	case scenario.Remove, scenario.Drain:
		return m.duty == controller.Serving
	}
	// A node that loses its data before the cluster has formed could found a second one.
	return !m.run.plan.Damages(kind) || m.run.acked() > 0
}

// inflict starts a fault and arranges its repair. It reports whether there was anything to harm.
func (r *run) inflict(fault scenario.Fault, victims []*member, span time.Duration) bool {
	var detail string
	for _, m := range victims {
		if r.plan.Damages(fault.Kind) {
			m.fallSick()
		}
	}
	switch fault.Kind {
	case scenario.Partition, scenario.PartialPartition, scenario.CutOutbound, scenario.CutInbound:
		if len(victims) == len(r.members) {
			return false
		}
		detail = r.divide(fault, hostsOf(victims), hostsOf(r.except(victims...)), span)
	case scenario.Join, scenario.Remove, scenario.Drain, scenario.Relocate, scenario.Upgrade:
		if victims = r.changeNodes(fault.Kind, victims, span); len(victims) == 0 {
			return false
		}
	case scenario.Reset:
		if r.reset(victims) == 0 {
			return false
		}
	case scenario.ClockJump:
		jump := span * time.Duration(1-2*r.rand.IntN(2))
		for _, m := range victims {
			m.host.JumpClock(jump)
			m.recordClock()
		}
		detail, span = "by "+jump.String(), 0
	case scenario.BitFlip, scenario.LostWrite, scenario.MisdirectedWrite, scenario.CutFile, scenario.DeletedFile,
		scenario.ReadErrors, scenario.IndexDamage, scenario.Wipe:
		for _, m := range victims {
			detail += r.damage(fault.Kind, m, span)
		}
		if detail == "" {
			return false
		}
	default:
		for _, m := range victims {
			r.afflict(fault, m, span)
		}
	}
	if fault.Kind == scenario.Recover {
		r.recoverWithout(victims, span)
	}
	r.excuseLosses(fault.Kind, span)
	r.excuseLeases(fault.Kind, victims, span)
	r.noteOutage()
	for _, m := range victims {
		r.noteFault(m.host.Name(), fault, detail, span)
	}
	return true
}

// afflict starts a fault that happens to each victim separately.
func (r *run) afflict(fault scenario.Fault, m *member, span time.Duration) {
	process, disk, self := m.host.Process(), m.host.Disk(), []*world.Host{m.host}
	switch fault.Kind {
	case scenario.Crash, scenario.Recover:
		m.crash()
		r.repairAfter(span, m.keepDown())
	case scenario.PowerLoss:
		m.losePower()
		r.repairAfter(span, m.keepDown())
	case scenario.Restart:
		m.restart(span)
	case scenario.Pause:
		process.Pause()
		r.repairAfter(span, process.Resume)
	case scenario.SlowDisk:
		disk.Slow(fault.Latency.Duration, min(span, r.plan.Duration.Duration-r.world.Now()))
	case scenario.StalledDisk:
		disk.Slow(maxStall, min(span, r.plan.Duration.Duration-r.world.Now()))
	case scenario.FullDisk:
		// There may be no room at all, too little for messages, or enough for a moment.
		r.repairAfter(span, disk.Fill(r.rand.Int64N(4)*reserveBytes*3/8))
	case scenario.WriteError:
		disk.FailNextWrite = true
		r.repairAfter(span, func() { disk.FailNextWrite = false })
	case scenario.FsyncFailure:
		disk.FailNextSync = true
		sick := cmp.Or(m.sick, new(sickness))
		sick.ongoing++
		r.repairAfter(span, func() {
			disk.FailNextSync = false
			sick.ongoing--
		})
	case scenario.Clog:
		// The links come back one by one, so what waited on them arrives in a new order.
		for _, other := range r.everyHost() {
			far := []*world.Host{other}
			r.repairAfter(r.upTo(span), r.world.Cut(self, far))
			r.repairAfter(r.upTo(span), r.world.Cut(far, self))
		}
	case scenario.LoseReplies:
		heal := r.world.Cut(self, r.clientHosts)
		r.repairAfter(span, func() {
			process.ResetConnections(r.clientHosts)
			heal()
		})
	}
}

// divide cuts links between the victims' hosts and the nodes on the far side, and says which.
func (r *run) divide(fault scenario.Fault, near, far []*world.Host, span time.Duration) (detail string) {
	if fault.Kind == scenario.PartialPartition {
		far = shuffled(r, far)[:1+r.rand.IntN(max(1, len(far)-1))]
	}
	if fault.SplitClients {
		clients := slices.Concat(r.clientHosts, r.nameServerHosts())
		clients = shuffled(r, slices.DeleteFunc(clients, func(host *world.Host) bool { return slices.Contains(near, host) }))
		half := len(clients) / 2
		near, far = append(near, clients[:half]...), append(far, clients[half:]...)
	}
	if fault.Kind != scenario.CutInbound {
		r.repairAfter(span, r.world.Cut(near, far))
	}
	if fault.Kind != scenario.CutOutbound {
		r.repairAfter(span, r.world.Cut(far, near))
	}
	return "between " + names(near) + " and " + names(far)
}

// reset breaks each victim's connections with about half of the hosts, and counts them.
func (r *run) reset(victims []*member) (broken int) {
	for _, m := range victims {
		hosts := shuffled(r, r.everyHost())
		broken += m.host.Process().ResetConnections(hosts[:(len(hosts)+1)/2])
	}
	return broken
}

func (r *run) everyHost() []*world.Host {
	return slices.Concat(hostsOf(r.members), r.clientHosts, r.nameServerHosts())
}

func names(hosts []*world.Host) string {
	list := make([]string, len(hosts))
	for i, host := range hosts {
		list[i] = host.Name()
	}
	return "[" + strings.Join(list, " ") + "]"
}

// noteOutage tells the checkers and the clients' bookkeeping that a fault has struck some nodes.
func (r *run) noteOutage() {
	if r.hasRocketMQ() {
		r.history.RecordOutage(r.world.Now())
	}
	r.workload.NoteOutage()
}
