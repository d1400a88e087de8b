package workload

import "time"

// The feats of the RocketMQ clients. docs/checkers.md describes them.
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

var rocketFeats = []Feat{
	plainSends, batchSends, timerSends, halfSends, checkBacks, replies, handlings, orderlyHandling, retryHandlings,
	deadLetters, moves, lateCommits, aliasRescues, serverSwitches, disagreements, backlogOffsets, lockRefusals,
	offsetsMoved, abandonedHalves, timersAtOutage, locksAtOutage,
}

// Minimum is the least that a run must do of each kind of work that is enabled.
func (c RocketConfig) Minimum() Tally {
	least, need := newMinimum(c.Enabled)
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

func (r *rocket) noteOutage(now time.Duration) {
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
