package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Feat is a kind of work that a [Family] of clients counts. A scenario may ask for any amount of each.
type Feat string

// A Tally is an amount of each feat.
type Tally map[Feat]int

// A Family is a kind of client that counts its work.
type Family struct {
	Name string
	// Key is the one in a scenario that turns it on, and Enabled reads that.
	Key     string
	Enabled func(Config) bool
	Feats   []Feat
}

// The families' names.
const (
	rocketFamily   = "RocketMQ"
	amqpFamily     = "AMQP"
	txnFamily      = "Transactions"
	accessFamily   = "Access"
	replayFamily   = "Replay"
	operatorFamily = "Operator"
)

// Families has every feat, once.
var Families = []Family{
	{rocketFamily, "workload.rocketmq.enabled", func(c Config) bool { return c.RocketMQ.Enabled }, rocketFeats},
	{amqpFamily, "workload.amqp.enabled", func(c Config) bool { return c.AMQP.Enabled }, amqpFeats},
	{txnFamily, "workload.txn.enabled", func(c Config) bool { return c.Txn.Enabled }, txnFeats},
	{accessFamily, "workload.access", func(c Config) bool { return c.Access }, accessFeats},
	{replayFamily, "workload.replay", func(c Config) bool { return c.Replay }, replayFeats},
	{operatorFamily, "workload.operator", func(c Config) bool { return c.Operator }, operatorFeats},
}

// Tallies has what each family has done so far, by its name. It is nil for one that does not run here.
func (w *Workload) Tallies() map[string]Tally {
	return map[string]Tally{
		rocketFamily: w.rocket.tally, amqpFamily: w.amqp.tally, txnFamily: w.txn.tally,
		accessFamily: w.access.tally, replayFamily: w.replay.tally,
	}
}

// newMinimum returns an empty tally, and a way to ask for a feat that applies. Clients that are off need nothing.
func newMinimum(enabled bool) (least Tally, need func(feat Feat, amount int, applies bool)) {
	least = Tally{}
	return least, func(feat Feat, amount int, applies bool) {
		if enabled && applies {
			least[feat] = amount
		}
	}
}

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
