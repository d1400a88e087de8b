package lease

import (
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/transport/failpoint"
)

// Shard is the one that a dispatcher leads.
type Shard interface {
	ID() shard.ID
	Term() uint64
	// Reform is [shard.Replica.Reform].
	Reform() uint64
	// Confirm is [shard.Replica.Confirm].
	Confirm(done func(error))
	Span(controller.PartitionID) (span queue.Span, exists bool)
	// Read may call back at once.
	Read(controller.PartitionID, partition.Request, func([]partition.Stored, error))
	// Retire deletes a queue, if this node still leads.
	Retire(controller.QueueID, func(error))

	// Refresh succeeds once Letters knows of every binding that was made before the call.
	Refresh(done func(error))
	// Letters says what a dying message becomes. It fails if that cannot be sent yet.
	Letters(controller.QueueID, queue.Fate, Message) ([]Letter, error)
	// HasRoom reports whether the outbox takes more for a target.
	HasRoom(target shard.ID) bool
}

// A Dispatcher serves the queues of one shard, for one term as its leader.
type Dispatcher struct {
	*Env
	shard   Shard
	term    uint64
	machine *queue.Machine
	settler settler

	backlogs    map[controller.QueueID]*backlog
	byPartition map[controller.PartitionID][]*backlog
	// due lists those that have something to do in this turn.
	due []*backlog
	// stirred has those that have had something to do since [Dispatcher.Stirring] found them idle.
	stirred roster[*backlog]

	sessions []*session
	// Until it is open, it does not know what is held. It grants nothing, and asks are deferred.
	open, opening, closed bool
	openBy                time.Duration
	deferred              []ask

	lastToken uint32
	lastRank  int64
	reads     reads
	progress  progress
	burials   turnstile
}

// NewDispatcher takes over from whoever led the shard before.
func NewDispatcher(env *Env, led Shard, machine *queue.Machine) *Dispatcher {
	d := &Dispatcher{
		Env: env, shard: led, term: led.Term(), machine: machine, settler: settler{Env: env, shard: led.ID()},
		backlogs: map[controller.QueueID]*backlog{}, byPartition: map[controller.PartitionID][]*backlog{},
		openBy: env.Loop.Uptime() + reportPatience, lastToken: uint32(led.Term()) << 20,
		reads: reads{turnstile: turnstile{free: maxReads}}, burials: turnstile{free: maxBurials},
	}
	for _, s := range machine.Subscriptions() {
		listener{d}.Subscribed(s)
	}
	d.open = len(d.backlogs) == 0 || failpoint.Bug("grant-before-reports")
	machine.Listen(listener{d})
	if env.dispatchers == nil {
		env.dispatchers = map[shard.ID]*Dispatcher{}
	}
	env.dispatchers[led.ID()] = d
	return d
}

// Close ends the term.
func (d *Dispatcher) Close() {
	d.closed, d.settler.stopped = true, true
	d.machine.Listen(nil)
	delete(d.dispatchers, d.shard.ID())
	for _, s := range d.sessions {
		s.end()
	}
	d.eachBacklog((*backlog).stopTimer)
}

// Tick must be called several times a second.
func (d *Dispatcher) Tick() {
	for _, s := range slices.Clone(d.sessions) {
		s.tick()
	}
	d.tryToOpen()
	d.dropIdleCaches()
}

// Changed hears that a partition has grown or shrunk.
func (d *Dispatcher) Changed(id controller.PartitionID) {
	for _, b := range d.byPartition[id] {
		b.schedule()
	}
}

func (d *Dispatcher) tryToOpen() {
	awaited := func(node int32) bool { return d.Alive(node) && d.sessionOf(node) == nil }
	if d.open || d.opening || d.Loop.Uptime() < d.openBy && slices.ContainsFunc(d.Members(), awaited) {
		return
	}
	d.opening = true
	d.catchUp(d.startServing)
}

// catchUp calls done once every settlement that is committed by now has been applied here. A node lets go of a
// message when its own replica has applied that, which may be sooner.
func (d *Dispatcher) catchUp(done func()) {
	d.shard.Confirm(func(err error) {
		switch {
		case d.closed:
		case err != nil:
			d.Loop.After(retryPause, func() { d.catchUp(done) })
		default:
			d.Loop.Later(done)
		}
	})
}

func (d *Dispatcher) startServing() {
	d.open = true
	d.eachBacklog(func(b *backlog) {
		b.usedAt = d.Loop.Uptime()
		b.schedule()
	})
	for _, a := range d.deferred {
		d.serve(a)
	}
	d.deferred = nil
}

func (d *Dispatcher) eachBacklog(visit func(*backlog)) {
	for _, s := range d.machine.Subscriptions() {
		if b := d.backlogs[s.Queue]; b != nil {
			visit(b)
		}
	}
}

func (d *Dispatcher) laneOf(t ticket) *lane {
	if b := d.backlogs[t.queue]; b != nil {
		if at := b.LaneOf(t.partition); at >= 0 {
			return b.lanes[at]
		}
	}
	return nil
}

func (d *Dispatcher) runDue() {
	due := d.due
	d.due = nil
	for _, b := range due {
		b.scheduled = false
		b.run()
	}
}

// listener keeps the machine's callbacks out of the dispatcher's own methods.
type listener struct{ *Dispatcher }

func (d listener) Subscribed(s *queue.Subscription) {
	b := d.backlogs[s.Queue]
	if b == nil {
		b = &backlog{Subscription: s, dispatcher: d.Dispatcher, usedAt: d.Loop.Uptime(), knownAt: d.Loop.Uptime(), used: s.Used}
		d.backlogs[s.Queue] = b
	}
	for _, state := range s.Lanes[len(b.lanes):] {
		b.lanes = append(b.lanes, newLane(b, state))
		d.byPartition[state.Partition] = append(d.byPartition[state.Partition], b)
	}
	b.schedule()
}

func (d listener) Unsubscribed(s *queue.Subscription) {
	b := d.backlogs[s.Queue]
	delete(d.backlogs, s.Queue)
	for _, l := range b.lanes {
		l.dropCache()
		id := l.Partition
		if d.byPartition[id] = without(d.byPartition[id], b); len(d.byPartition[id]) == 0 {
			delete(d.byPartition, id)
		}
	}
	b.end()
}

func (d listener) Gone(s *queue.Subscription, lane int, span queue.Span) {
	b := d.backlogs[s.Queue]
	l := b.lanes[lane]
	if l.forget(span); span == queue.Everything {
		l.start, l.end = 0, 0
		l.dropCache()
	} else {
		l.outflow = l.outflow.Add(d.Loop.Uptime().Milliseconds(), span.To-span.From)
	}
	b.schedule()
}

func without[T comparable](list []T, item T) []T {
	if at := slices.Index(list, item); at >= 0 {
		return slices.Delete(list, at, at+1)
	}
	return list
}

// A turnstile lets a few backlogs at a time do something costly.
type turnstile struct {
	free    int
	waiting []*backlog
}

// enter reports whether the backlog may go ahead. If not, it is run again when it may.
func (t *turnstile) enter(b *backlog, waits *bool) bool {
	if t.free > 0 {
		t.free--
		return true
	}
	if !*waits {
		*waits, t.waiting = true, append(t.waiting, b)
	}
	return false
}

func (t *turnstile) leave(waits func(*backlog) *bool) {
	for t.free++; t.free > 0 && len(t.waiting) > 0; {
		b := t.waiting[0]
		t.waiting[0], t.waiting, *waits(b) = nil, t.waiting[1:], false
		b.run()
	}
}
