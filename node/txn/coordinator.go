package txn

import (
	"maps"
	"slices"
	"time"

	"tercet/node/shard"
	"tercet/transport"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

const (
	// markerPatience outlasts an election in a shard that a marker is on its way to.
	markerPatience = 2 * time.Second
	expireInterval = 500 * time.Millisecond
	forgetInterval = time.Minute
	// maxSwept bounds the commands of one sweep.
	maxSwept = 1024
)

// Shard is a coordinator's way to its replicas.
type Shard interface {
	// Submit applies a command to the machine at most once. It never calls back before it returns.
	Submit(command []byte, done func(result []byte, err error))
	// Confirm and Arrived are those of [shard.Replica].
	Confirm(done func(error))
	Arrived(target shard.ID, index uint64) bool
}

// A Coordinator serves the transactional ids of one shard, for one term of its leader. The machine makes every
// decision, so a coordinator has nothing to hand over. Each method calls done exactly once, perhaps at once. Of its
// errors, [shard.ErrTimeout], [shard.ErrNotLeader] and [ErrBusy] are indefinite.
type Coordinator struct {
	loop    transport.Loop
	probe   probe.Probe
	machine *Machine
	shard   Shard

	waiting            []wait
	closed             bool
	expireAt, forgetAt time.Duration
}

// A wait is an answer that is due once the markers up to an entry have reached some shards.
type wait struct {
	targets  []shard.ID
	index    uint64
	deadline time.Duration
	done     func(error)
}

// NewCoordinator takes over the machine's ids. [Coordinator.NoteArrival] must be told of the outbox's progress.
func NewCoordinator(loop transport.Loop, p probe.Probe, machine *Machine, s Shard) *Coordinator {
	return &Coordinator{loop: loop, probe: p, machine: machine, shard: s}
}

// Claim gives an id a new epoch, and answers once what it had under way is aborted everywhere. A claimant that says
// which producer it was is refused if another has claimed the id since. spare is an unused producer id.
func (c *Coordinator) Claim(name string, was Producer, timeout time.Duration, spare int64, done func(Producer, error)) {
	if timeout < time.Millisecond || timeout > MaxTimeout {
		done(NoProducer, ErrInvalidTimeout)
		return
	}
	claim := command{verb: verbClaim, Ticket: Ticket{Name: name, Producer: was}, spare: spare, millis: timeout.Milliseconds()}
	c.submit(claim, func(ticket Ticket, err error) {
		if t := c.machine.all[name]; err == nil && t != nil {
			c.afterMarkers(name, t.marked, func(err error) { done(ticket.Producer, err) })
		} else {
			done(ticket.Producer, err)
		}
	})
}

// Join returns the ticket for writes to the parties. With add, it makes them part of the producer's transaction,
// which it may begin. Without, they must be.
func (c *Coordinator) Join(name string, producer Producer, parties Parties, add bool, done func(Ticket, error)) {
	admit := func(ticket Ticket, err error) {
		if err != nil || failpoint.Bug("admit-before-markers") {
			done(ticket, err)
			return
		}
		c.afterMarkers(name, parties.shards(), func(err error) { done(ticket, err) })
	}
	join := func() {
		c.submit(command{verb: verbJoin, Ticket: Ticket{Name: name, Producer: producer}, Parties: parties}, admit)
	}
	if t := c.machine.all[name]; add && (t == nil || !t.includes(parties)) {
		join()
		return
	}
	c.read(name, func(t *Transaction, err error) {
		if err == nil {
			err = t.check(producer)
		}
		switch {
		case err != nil:
			done(Ticket{}, err)
		case t.includes(parties):
			admit(t.Ticket, nil)
		case add:
			join()
		default:
			done(Ticket{}, ErrInvalidState)
		}
	})
}

// NeedsSpare reports whether a new epoch would take the producer to a new id.
func (p Producer) NeedsSpare() bool { return p.Epoch >= spentEpoch-1 }

// End answers once the decision is replicated. With renew, the producer goes on in the epoch that is returned.
func (c *Coordinator) End(name string, producer Producer, commit, renew bool, spare int64, done func(Producer, error)) {
	end := command{verb: verbEnd, Ticket: Ticket{Name: name, Producer: producer}, commit: commit, renew: renew, spare: spare}
	c.submit(end, func(ticket Ticket, err error) { done(ticket.Producer, err) })
}

// Abort ends a transaction as its timeout would, if it is still ongoing.
func (c *Coordinator) Abort(ticket Ticket, done func(error)) {
	c.submit(command{verb: verbExpire, Ticket: ticket}, func(_ Ticket, err error) { done(err) })
}

// Outcome tells a shard that has a transaction open how to end it, if no marker ever will. That takes a reform.
// The state is [Ongoing] otherwise.
func (c *Coordinator) Outcome(ticket Ticket, asker shard.ID, done func(State, error)) {
	c.confirm(func(err error) {
		switch t := c.machine.all[ticket.Name]; {
		case err != nil || t != nil && (t.State == Ongoing && t.Serial == ticket.Serial || !c.shard.Arrived(asker, t.markedAt)):
			done(Ongoing, err)
		case c.machine.Committed(ticket):
			done(Committed, nil)
		default:
			done(Aborted, nil)
		}
	})
}

// A Description is a transaction as it was at some time during the call.
type Description struct {
	Transaction
	// Ending is set while its markers are on their way.
	Ending bool
}

func (c *Coordinator) describe(t *Transaction) Description {
	return Description{Transaction: *t, Ending: !c.arrived(t.marked, t.markedAt)}
}

// Describe fails with [ErrUnknown] if there is no such id.
func (c *Coordinator) Describe(name string, done func(Description, error)) {
	c.read(name, func(t *Transaction, err error) {
		if err != nil {
			done(Description{}, err)
			return
		}
		done(c.describe(t), nil)
	})
}

// List describes every id, in order.
func (c *Coordinator) List(done func([]Description, error)) {
	c.confirm(func(err error) {
		var all []Description
		for _, name := range slices.Sorted(maps.Keys(c.machine.all)) {
			all = append(all, c.describe(c.machine.all[name]))
		}
		done(all, err)
	})
}

// Tick aborts the transactions that have timed out, and forgets idle ids. What fails is tried again.
func (c *Coordinator) Tick(nowMillis int64) {
	c.NoteArrival()
	now, swept := c.loop.Uptime(), 0
	if now >= c.expireAt {
		c.expireAt = now + expireInterval
		for _, name := range slices.Sorted(maps.Keys(c.machine.ongoing)) {
			if t := c.machine.ongoing[name]; nowMillis-t.StartMillis > t.TimeoutMillis && swept < maxSwept {
				swept++
				c.probe.Mark(probe.TransactionExpired)
				c.Abort(t.Ticket, func(error) {})
			}
		}
	}
	if now >= c.forgetAt {
		c.forgetAt = now + forgetInterval
		idleSince := nowMillis - IdleLife.Milliseconds()
		for _, name := range slices.Sorted(maps.Keys(c.machine.all)) {
			// Were a marker still on its way, Outcome could contradict it.
			if t := c.machine.all[name]; t.UsedMillis <= idleSince && c.arrived(t.marked, t.markedAt) && swept < maxSwept {
				swept++
				c.submit(command{verb: verbForget, Ticket: t.Ticket, millis: idleSince}, func(Ticket, error) {})
			}
		}
	}
}

// Close fails whatever waits for markers.
func (c *Coordinator) Close() {
	c.closed = true
	c.NoteArrival()
}

// NoteArrival gives the answers that are due.
func (c *Coordinator) NoteArrival() {
	c.waiting = slices.DeleteFunc(c.waiting, func(w wait) bool {
		var err error
		switch {
		case c.closed:
			err = shard.ErrNotLeader
		case c.arrived(w.targets, w.index):
		case c.loop.Uptime() >= w.deadline:
			err = ErrBusy
		default:
			return false
		}
		c.loop.Later(func() { w.done(err) })
		return true
	})
}

func (c *Coordinator) arrived(targets []shard.ID, index uint64) bool {
	return !slices.ContainsFunc(targets, func(id shard.ID) bool { return !c.shard.Arrived(id, index) })
}

func (c *Coordinator) afterMarkers(name string, targets []shard.ID, done func(error)) {
	switch t := c.machine.all[name]; {
	case c.closed || t == nil:
		done(shard.ErrNotLeader)
	case c.arrived(targets, t.markedAt):
		done(nil)
	default:
		c.waiting = append(c.waiting, wait{targets: targets, index: t.markedAt, deadline: c.loop.Uptime() + markerPatience, done: done})
	}
}

func (c *Coordinator) submit(sent command, done func(Ticket, error)) {
	c.shard.Submit(sent.encode(), func(result []byte, err error) {
		if err != nil {
			done(Ticket{}, err)
			return
		}
		done(decodeResult(sent.Name, result))
	})
}

func (c *Coordinator) confirm(done func(error)) {
	c.shard.Confirm(func(err error) {
		if c.closed {
			err = shard.ErrNotLeader // a snapshot may have replaced the machine
		}
		done(err)
	})
}

func (c *Coordinator) read(name string, done func(*Transaction, error)) {
	c.confirm(func(err error) {
		t := c.machine.all[name]
		if err == nil && t == nil {
			err = ErrUnknown
		}
		done(t, err)
	})
}
