package sim

import (
	"slices"
	"strings"
	"time"

	"tercet/sim/scenario"
	"tercet/sim/world"
)

// exposedTo reports whether a fault of the kind can happen to the member now.
func (m *member) exposedTo(kind scenario.Kind) bool {
	switch kind {
	case scenario.Crash, scenario.Reset, scenario.LoseReplies:
		return m.node != nil
	case scenario.Restart, scenario.Pause:
		return m.awake()
	}
	return true
}

// inflict starts a fault and arranges its repair. It reports whether there was anything to harm.
func (r *run) inflict(fault scenario.Fault, victims []*member, span time.Duration) bool {
	var detail string
	switch fault.Kind {
	case scenario.Partition, scenario.PartialPartition, scenario.CutOutbound, scenario.CutInbound:
		if len(victims) == len(r.members) {
			return false
		}
		detail = r.divide(fault, victims, span)
	case scenario.Reset:
		if r.reset(victims) == 0 {
			return false
		}
	case scenario.ClockJump:
		jump := span * time.Duration(1-2*r.rand.IntN(2))
		for _, m := range victims {
			m.host.JumpClock(jump)
		}
		detail, span = "by "+jump.String(), 0
	default:
		for _, m := range victims {
			r.afflict(fault, m, span)
		}
	}
	for _, m := range victims {
		r.noteFault(m.host.Name(), fault, detail, span)
	}
	return true
}

// afflict starts a fault that happens to each victim separately.
func (r *run) afflict(fault scenario.Fault, m *member, span time.Duration) {
	process, self := m.host.Process(), []*world.Host{m.host}
	switch fault.Kind {
	case scenario.Crash:
		m.crash()
		r.repairAfter(span, m.keepDown())
	case scenario.PowerLoss:
		m.losePower()
		r.repairAfter(span, m.keepDown())
	case scenario.Restart:
		r.repairAfter(span, m.keepDown())
		m.stop()
	case scenario.Pause:
		process.Pause()
		r.repairAfter(span, process.Resume)
	case scenario.SlowDisk:
		m.host.Disk().Slow(fault.Latency.Duration, min(span, r.plan.Duration.Duration-r.world.Now()))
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

// divide cuts links between the victims and other nodes, and says which.
func (r *run) divide(fault scenario.Fault, victims []*member, span time.Duration) (detail string) {
	near, far := hostsOf(victims), hostsOf(r.except(victims...))
	if fault.Kind == scenario.PartialPartition {
		far = shuffled(r, far)[:1+r.rand.IntN(max(1, len(far)-1))]
	}
	if fault.SplitClients {
		clients := shuffled(r, r.clientHosts)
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

func (r *run) everyHost() []*world.Host { return slices.Concat(hostsOf(r.members), r.clientHosts) }

func names(hosts []*world.Host) string {
	list := make([]string, len(hosts))
	for i, host := range hosts {
		list[i] = host.Name()
	}
	return "[" + strings.Join(list, " ") + "]"
}
