package group

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"tercet/node/rate"
	"tercet/node/shard"
	"tercet/transport"
)

// Config is the node's settings for groups.
type Config struct {
	// InitialRebalanceDelay is how long an empty group waits for more members after each arrival.
	InitialRebalanceDelay time.Duration
	MinSessionTimeout     time.Duration
	// ConsumerSessionTimeout is the session of every consumer.
	ConsumerSessionTimeout time.Duration
	// OffsetRetention is how long offsets are kept once they are out of use. At zero none expire.
	OffsetRetention time.Duration
	// LockLife is how long a lock lasts after its last renewal.
	LockLife time.Duration
	// HasGuests, if set, reports whether any node has a guest of the group.
	HasGuests func(name string) bool
	// Upgraded, if set, reports whether every replica can apply the commands for consumers and for removing offsets.
	Upgraded func() bool
	Catalog  Catalog
	// SubscribedTopics reads the protocol metadata of a classic member that consumes topics.
	SubscribedTopics func(metadata []byte) (topics []string, readable bool)
}

// Shard is a coordinator's way to its replicas.
type Shard interface {
	// Submit applies commands to the group machine at most once each, and in call order, even
	// those that time out. It never calls back before it returns.
	Submit(command []byte, done func(result []byte, err error))
	// Confirm succeeds if this node led after the call began, and has applied all that was
	// committed by then.
	Confirm(done func(error))
}

// A Coordinator serves the groups of one shard, for one term of its leader.
//
// Each method calls done exactly once, possibly before it returns. Byte slices in requests are
// copied; those in answers are shared, and must not be changed.
type Coordinator struct {
	loop    transport.Loop
	logger  *slog.Logger
	config  Config
	machine *Machine
	shard   Shard
	term    uint64
	closed  bool

	// live holds each group that has members, or whose becoming empty is not yet replicated. The
	// machine is the truth about every other group.
	live map[string]*liveGroup
	// consumers is the same for groups of consumers. No group is in both.
	consumers map[string]*consumerGroup
	// memberBytes is the sum over both, at most MaxStateBytes.
	memberBytes int
	invitations invitations
	// admissions holds the groups that have just admitted a guest, and until when that counts.
	admissions map[string]time.Duration
	// renewed says when each lock was, or when this coordinator first saw it.
	renewed   map[offsetID]time.Duration
	nextSweep time.Duration
	expiry    expiryRound
	// writes holds each group's unanswered commands, oldest first.
	writes map[string][]*write
	// warnings keeps clients that retry at a limit from flooding the log.
	warnings   rate.Quiet
	activities activities
}

// A write is a submitted command. The first to wait for it is its author; the rest are readers.
type write struct {
	waiting []func(error)
}

// NewCoordinator takes over the machine's groups. Every entry of earlier terms must be applied.
// Members keep their generation and assignment, and their sessions start afresh.
func NewCoordinator(
	loop transport.Loop, logger *slog.Logger, config Config, machine *Machine, shard Shard, term uint64,
) *Coordinator {
	c := &Coordinator{
		loop: loop, logger: logger, config: config, machine: machine, shard: shard, term: term,
		live: map[string]*liveGroup{}, consumers: map[string]*consumerGroup{},
		writes: map[string][]*write{}, renewed: map[offsetID]time.Duration{}, admissions: map[string]time.Duration{},
		activities: activities{byName: map[string]*activity{}, beganAt: loop.Uptime()},
	}
	machine.moved = c.noteMove
	for _, name := range machine.names() {
		if stored, _ := machine.membership(name); len(stored.members) > 0 {
			c.activate(name, stored)
		} else if len(machine.consumers(name)) > 0 {
			c.activateConsumers(name, c.IsShared(name))
		}
	}
	return c
}

// Close stops the timers and fails whatever waits. Later requests get ErrNotCoordinator.
func (c *Coordinator) Close() {
	c.closed, c.machine.moved = true, nil
	for _, name := range slices.Sorted(maps.Keys(c.live)) {
		c.live[name].close()
	}
	for _, name := range slices.Sorted(maps.Keys(c.consumers)) {
		c.consumers[name].close()
	}
	for _, name := range slices.Sorted(maps.Keys(c.writes)) {
		for _, w := range c.writes[name] {
			c.loop.Later(func() { w.finish(ErrUnavailable) })
		}
	}
	clear(c.live)
	clear(c.consumers)
	clear(c.writes)
}

// Tick does what is due: it ends locks, admissions and offsets. Call it several times a second.
func (c *Coordinator) Tick() {
	c.tickLocks()
	c.tickExpiry()
}

// submit replicates a command about the group.
func (c *Coordinator) submit(name string, command []byte, done func(error)) {
	c.beginExpiry()
	w := &write{waiting: []func(error){done}}
	c.writes[name] = append(c.writes[name], w)
	c.shard.Submit(command, func(result []byte, err error) {
		if c.closed {
			return
		}
		c.writes[name] = slices.DeleteFunc(c.writes[name], func(other *write) bool { return other == w })
		if len(c.writes[name]) == 0 {
			delete(c.writes, name)
		}
		if err != nil {
			w.finish(shardError(err))
			return
		}
		w.finish(c.noteLimit(name, resultError(result)))
	})
}

func (w *write) finish(err error) {
	for _, done := range w.waiting {
		done(err)
	}
}

// confirm succeeds if this coordinator was still the only one when the call was made.
func (c *Coordinator) confirm(done func(error)) {
	if c.closed {
		done(ErrNotCoordinator)
		return
	}
	c.shard.Confirm(func(err error) {
		switch {
		case c.closed:
			// The node may be leading again, but in a term that this coordinator knows nothing of.
			done(ErrNotCoordinator)
		case err != nil:
			done(shardError(err))
		default:
			done(nil)
		}
	})
}

// settle is confirm, but first waits for the commands about the group that are under way, so that
// a read sees a commit that was sent just ahead of it.
func (c *Coordinator) settle(name string, done func(error)) {
	writes := c.writes[name]
	if len(writes) == 0 {
		c.confirm(done)
		return
	}
	last := writes[len(writes)-1]
	last.waiting = append(last.waiting, func(err error) {
		if retriable(err) {
			done(err)
			return
		}
		c.confirm(done)
	})
}

// refuse passes on a verdict that was drawn from this coordinator's view of the members, unless
// that view may be out of date. A member drops its partitions or exits on such a verdict.
func (c *Coordinator) refuse(verdict error, done func(error)) {
	if errors.Is(verdict, ErrRebalancing) {
		done(verdict)
		return
	}
	c.confirm(func(err error) {
		if err == nil {
			err = verdict
		}
		done(err)
	})
}

// noteLimit logs a refusal for a limit, since wire protocols have no room to say which one it was.
func (c *Coordinator) noteLimit(name string, err error) error {
	if errors.Is(err, ErrLimit) {
		c.warn(name, err)
	}
	return err
}

func (c *Coordinator) warn(name string, refusal error) {
	if c.warnings.Allows(c.loop.Uptime(), time.Second) {
		c.logger.Warn("group request refused", "group", name, "error", refusal)
	}
}

func shardError(err error) error {
	if errors.Is(err, shard.ErrNotLeader) {
		return ErrNotCoordinator
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func retriable(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrNotCoordinator)
}
