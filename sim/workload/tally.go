package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Feat is a kind of work that the RocketMQ, the AMQP or the transactional clients count. A scenario may ask for any amount of each.
type Feat string

// A Tally is an amount of each feat.
type Tally map[Feat]int

// Shortfall names the feats of which there are fewer than wanted, or returns "".
func (t Tally) Shortfall(wanted Tally) string {
	var short []string
	for _, feat := range slices.Sorted(maps.Keys(wanted)) {
		if t[feat] < wanted[feat] {
			short = append(short, fmt.Sprintf("%d of %d %s", t[feat], wanted[feat], feat))
		}
	}
	return strings.Join(short, ", ")
}

// A counter keeps one protocol's tally, and knows how many of its feats are short of their minimum.
type counter struct {
	tally, minimum Tally
	lacking        int
}

func newCounter(minimum Tally) counter { return counter{Tally{}, minimum, len(minimum)} }

func (c *counter) count(feat Feat) {
	if c.tally[feat]++; c.tally[feat] == c.minimum[feat] {
		c.lacking--
	}
}

// Worked reports whether the clients have done their [RocketConfig.Minimum], [AMQPConfig.Minimum] and
// [TxnConfig.Minimum]. It is cheap enough to ask at every event.
func (w *Workload) Worked() bool { return w.rocket.lacking+w.amqp.lacking+w.txn.lacking == 0 }

// NoteOutage tells the clients' bookkeeping, and not the clients, that a fault has struck a broker.
func (w *Workload) NoteOutage() {
	now := w.env.Loop.Uptime()
	w.rocket.noteOutage(now)
	w.amqp.noteOutage(now)
	w.txn.noteOutage()
}
