package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Feat is a kind of work that the RocketMQ clients count. A scenario may ask for any amount of each.
type Feat string

// The feats. docs/checkers.md describes them.
const (
	plainSends      Feat = "sends"
	batchSends      Feat = "batches"
	timerSends      Feat = "timers"
	halfSends       Feat = "transactions"
	checkBacks      Feat = "check-backs"
	replies         Feat = "replies"
	handlings       Feat = "handlings"
	orderlyHandling Feat = "orderly-handlings"
	retryHandlings  Feat = "retries"
	deadLetters     Feat = "dead-letters"
	moves           Feat = "moves"

	lateCommits     Feat = "late-commits-refused"
	aliasRescues    Feat = "sends-saved-by-another-broker"
	serverSwitches  Feat = "name-server-switches"
	disagreements   Feat = "name-server-disagreements"
	backlogOffsets  Feat = "backlog-offsets"
	lockRefusals    Feat = "lock-refusals"
	offsetsMoved    Feat = "offsets-moved"
	abandonedHalves Feat = "abandoned-transactions"
	timersAtOutage  Feat = "timers-pending-at-fault"
	locksAtOutage   Feat = "locks-held-at-fault"
)

// Feats lists them all.
var Feats = []Feat{
	plainSends, batchSends, timerSends, halfSends, checkBacks, replies, handlings, orderlyHandling, retryHandlings,
	deadLetters, moves, lateCommits, aliasRescues, serverSwitches, disagreements, backlogOffsets, lockRefusals,
	offsetsMoved, abandonedHalves, timersAtOutage, locksAtOutage,
}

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

// Minimum is the least that a run must do of each kind of work that is enabled.
func (c RocketConfig) Minimum() Tally {
	least := Tally{}
	need := func(feat Feat, amount int, enabled bool) {
		if c.Enabled && enabled {
			least[feat] = amount
		}
	}
	need(plainSends, 30, true)
	need(batchSends, 5, c.BatchPercent > 0)
	need(timerSends, 10, c.TimerPercent > 0)
	need(halfSends, 10, c.TransactionPercent > 0)
	need(checkBacks, 2, c.TransactionPercent > 0)
	need(replies, 3, c.RequestPercent > 0)
	need(handlings, 30, c.Groups > 0)
	need(orderlyHandling, 30, c.OrderlyGroups > 0)
	need(retryHandlings, 2, c.FailPercent > 0 && c.Groups > 0)
	need(deadLetters, 1, c.FailPercent > 0 && c.Groups+c.OrderlyGroups > 0)
	need(moves, 2, c.MovingGroup)
	return least
}

// Tally returns what the RocketMQ clients have done so far.
func (w *Workload) Tally() Tally { return w.rocket.tally }

// Worked reports whether they have done their [RocketConfig.Minimum]. It is cheap enough to ask at every event.
func (w *Workload) Worked() bool { return w.rocket.lacking == 0 }

func (r *rocket) count(feat Feat) {
	if r.tally[feat]++; r.tally[feat] == r.minimum[feat] {
		r.lacking--
	}
}

// NoteOutage tells the clients' bookkeeping, and not the clients, that a fault has struck a broker.
func (w *Workload) NoteOutage() {
	r, now := &w.rocket, w.env.Loop.Uptime()
	for _, due := range r.timersDue {
		if due > now {
			r.count(timersAtOutage)
		}
	}
	for _, c := range r.consumers {
		for _, q := range c.queues {
			if q.lockedAt > 0 && now < q.lockedAt+LockLife {
				r.count(locksAtOutage)
			}
		}
	}
}
