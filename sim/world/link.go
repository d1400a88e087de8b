package world

import (
	"slices"
	"time"
)

// A link carries packets one way between two hosts. While it is blocked, streams hold their
// bytes, as TCP does by sending them again.
type link struct {
	from, to *Host
	cuts     int // cuts may overlap; the link is whole when all have healed
	held     []*stream
}

func (h *Host) linkTo(to *Host) *link {
	for len(h.links) <= to.number {
		h.links = append(h.links, nil)
	}
	if h.links[to.number] == nil {
		h.links[to.number] = &link{from: h, to: to}
	}
	return h.links[to.number]
}

func (l *link) blocked() bool { return l.cuts > 0 || l.to.off || l.from.off }

// Cut blocks traffic from each of the first hosts to each of the second, one way, until heal is
// called. A clog is a short cut.
func (w *World) Cut(from, to []*Host) (heal func()) {
	var links []*link
	for _, a := range from {
		for _, b := range to {
			if a != b {
				links = append(links, a.linkTo(b))
				a.linkTo(b).cuts++
			}
		}
	}
	return func() {
		for _, l := range links {
			l.cuts--
		}
		links = nil
		w.releaseHeld()
	}
}

// Partition blocks traffic both ways between two sets of hosts, until heal is called. A host in
// neither set still reaches both.
func (w *World) Partition(one, other []*Host) (heal func()) {
	healOut, healBack := w.Cut(one, other), w.Cut(other, one)
	return func() {
		healOut()
		healBack()
	}
}

func (w *World) releaseHeld() {
	for _, host := range w.hosts {
		for _, l := range host.links {
			if l == nil || l.blocked() {
				continue
			}
			for _, s := range l.held {
				s.release()
			}
			l.held = nil
		}
	}
}

// ResetConnections breaks the connections between the process and the given hosts. Both ends
// see a reset, and bytes on the way are lost. It returns how many there were.
func (p *Process) ResetConnections(peers []*Host) int {
	count := 0
	for _, c := range p.conns {
		if !c.closed && slices.Contains(peers, c.out.link.to) {
			c.in.abort()
			c.out.abort()
			count++
		}
	}
	return count
}

func (w *World) packetDelay() time.Duration {
	delay := w.around(w.Tuning.Latency)
	if w.chance(w.Tuning.SpikeChance) {
		w.Stats.DelaySpikes++
		delay += w.upTo(w.Tuning.SpikeDelay)
	}
	return delay
}
