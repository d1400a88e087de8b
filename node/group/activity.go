package group

import (
	"maps"
	"time"

	"tercet/node/controller"
	"tercet/node/rate"
)

const (
	// activityLife is how long a coordinator remembers what a group did.
	activityLife = 30 * time.Minute
	keptRounds   = 16
	// A member's coming or going explains so many rebalances: cooperative ones take two.
	rebalancesEach = 2
)

// An activity is what a coordinator has seen a group do. Only operators use it, and it is not replicated.
type activity struct {
	outflow *rate.Meter
	movedAt map[controller.PartitionID]time.Duration
	// changedAt is when its members or their work last changed, and seenAt when anything did.
	changedAt, seenAt time.Duration

	// rounds has the times at which it went round: a member came after one had gone, or it rebalanced for neither.
	rounds      []time.Duration
	lastRound   Round
	departure   *Round
	unexplained int
}

// A Round says what sent a group into another rebalance. Client may be empty.
type Round struct{ Client, Reason string }

type activities struct {
	byName            map[string]*activity
	beganAt, prunedAt time.Duration
}

func (c *Coordinator) activityOf(name string) *activity {
	all, now := &c.activities, c.loop.Uptime()
	if now-all.prunedAt > time.Minute {
		all.prunedAt = now
		maps.DeleteFunc(all.byName, func(_ string, a *activity) bool { return now-a.seenAt > activityLife })
	}
	a := all.byName[name]
	if a == nil {
		if a = new(activity); len(all.byName) < 2*MaxGroups {
			all.byName[name] = a
		}
	}
	a.seenAt = now
	return a
}

// noteCommit hears from the machine of an offset that is about to be stored.
func (m *Machine) noteCommit(name string, group *record, o Offset) {
	old, found := group.offsets[o.Partition]
	switch {
	case m.moved == nil || found && old.Offset == o.Offset:
	case found && old.Offset >= 0:
		m.moved(name, o.Partition, o.Offset-old.Offset)
	default:
		m.moved(name, o.Partition, 0)
	}
}

func (c *Coordinator) noteMove(name string, partition controller.PartitionID, by int64) {
	a := c.activityOf(name)
	if a.movedAt == nil || len(a.movedAt) > 2*len(c.machine.offsets(name).committed)+keptRounds { // its topics come and go
		a.movedAt = map[controller.PartitionID]time.Duration{}
	}
	a.movedAt[partition], a.outflow = a.seenAt, a.outflow.Add(a.seenAt.Milliseconds(), by)
}

// NoteArrival hears of a new member or guest.
func (c *Coordinator) NoteArrival(name string) {
	a := c.activityOf(name)
	if a.departure != nil {
		a.goRound(*a.departure)
	}
	a.changedAt, a.departure, a.unexplained = a.seenAt, nil, 0
}

// NoteDeparture hears of one that has gone.
func (c *Coordinator) NoteDeparture(name, client, reason string) {
	a := c.activityOf(name)
	a.changedAt, a.departure, a.unexplained = a.seenAt, &Round{Client: client, Reason: reason}, 0
}

func (c *Coordinator) noteRebalance(name, reason string) {
	a := c.activityOf(name)
	if a.changedAt, a.unexplained = a.seenAt, a.unexplained+1; a.unexplained > rebalancesEach {
		a.goRound(Round{Reason: reason})
	}
}

// NoteSeek hears that the last commit was an operator's, so that it does not pass for a consumer's.
func (c *Coordinator) NoteSeek(name string) { c.activityOf(name).changedAt = c.loop.Uptime() }

func (c *Coordinator) noteRevocation(name string) { c.activityOf(name).changedAt = c.loop.Uptime() }

func (a *activity) goRound(why Round) {
	a.rounds, a.lastRound = append(a.rounds[max(len(a.rounds)-keptRounds+1, 0):], a.seenAt), why
}
