package sim

import (
	"slices"
	"time"

	"tercet/node/nameserver"
	"tercet/sim/scenario"
	"tercet/sim/world"
)

// A nameServer is a standalone one, through all of its lives.
type nameServer struct {
	run  *run
	host *world.Host
	// downs counts the faults that keep it down.
	downs int
}

func (s *nameServer) start() {
	if s.host.Process() != nil || s.downs > 0 {
		return
	}
	process, name := s.host.Start(), s.host.Name()
	s.run.note(name, logEvent, "process starts")
	process.Do(func() {
		if _, err := process.Listen(nameServerAt(name), nameserver.New(process, s.run.logger(name)).Accept); err != nil {
			panic(err)
		}
	})
}

// strikeNameServers is [run.inflict] for a fault that targets them.
func (r *run) strikeNameServers(fault scenario.Fault, span time.Duration) (struck bool) {
	victims := shuffled(r, r.nameServers)
	switch fault.Target {
	case scenario.NameServer:
		victims = victims[:1]
	case scenario.NameServersButOne:
		victims = victims[1:]
	}
	for _, s := range victims {
		if process := s.host.Process(); process != nil && !process.Paused() {
			struck = true
			r.noteFault(s.host.Name(), fault, s.afflict(fault, span), span)
		}
	}
	return struck
}

func (s *nameServer) afflict(fault scenario.Fault, span time.Duration) (detail string) {
	r, process := s.run, s.host.Process()
	switch fault.Kind {
	case scenario.Crash:
		process.Crash()
		s.keepDown(span)
	case scenario.PowerLoss:
		s.host.LosePower()
		s.keepDown(span)
	case scenario.Pause:
		process.Pause()
		r.repairAfter(span, process.Resume)
	case scenario.Reset:
		process.ResetConnections(slices.Concat(hostsOf(r.members), r.clientHosts))
	default:
		return r.divide(fault, []*world.Host{s.host}, hostsOf(r.members), span)
	}
	return ""
}

func (s *nameServer) keepDown(span time.Duration) {
	s.downs++
	s.run.repairAfter(span, func() {
		s.downs--
		s.start()
	})
}

func (r *run) nameServerHosts() []*world.Host {
	hosts := make([]*world.Host, len(r.nameServers))
	for i, s := range r.nameServers {
		hosts[i] = s.host
	}
	return hosts
}
