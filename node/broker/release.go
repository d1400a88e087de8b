package broker

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"tercet/node/await"
	"tercet/node/partition"
	"tercet/node/rate"
	"tercet/node/timer"
	"tercet/storage/batch"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

// A shard's leader works through its held messages in rounds. A round reads the bodies of those that are due,
// and of those that pin the holding log, and proposes what is to become of each. The commands are conditional,
// so a round that fails, or that a new leader repeats, does no harm.

const (
	maxRoundMessages = 512
	maxRoundBytes    = 2 << 20
	releaseTimeout   = 10 * time.Second
	// releaseRetry is the wait for a message whose body could not be read, or whose command failed.
	releaseRetry = time.Second
	// leastMourning is how long past its time a message whose body is lost is kept, whatever its topic's retention.
	leastMourning = 24 * time.Hour
	lossLogPause  = time.Minute
)

// A releaser is a shard's part in that, for one term.
type releaser struct {
	queue *timer.Queue
	busy  bool
	// moveAfter keeps a body that cannot be moved from being tried without pause.
	moveAfter time.Duration
	lossLog   rate.Quiet
}

// A selection gathers the messages of one round.
type selection struct {
	messages []timer.Held
	bytes    int
}

func (s *selection) add(h timer.Held) {
	s.messages, s.bytes = append(s.messages, h), s.bytes+int(h.Bytes)
}

func (s *selection) full() bool {
	return len(s.messages) >= maxRoundMessages || s.bytes >= maxRoundBytes
}

// release starts a round, if there is work. A full disk stops it, as it stops any other write.
func (b *Broker) release(led *ledShard) {
	if led.releaser.busy || led.partitions.Held().Len() == 0 || b.led[led.replica.ID()] != led || b.closed ||
		led.replica.FullNode() != 0 {
		return
	}
	due, pinning := b.selectDue(led), b.selectPinning(led)
	if len(due)+len(pinning) == 0 {
		return
	}
	led.releaser.busy = true
	b.readBodies(led, slices.Concat(due, pinning), func(bodies map[int64]batch.Batch) {
		now, restamped := b.host.NowMillis(), make([]batch.Batch, len(due))
		b.loop.Offload(func() {
			for i, h := range due {
				if bodies[h.ID] != nil && !h.Undecided {
					restamped[i] = bodies[h.ID].Restamped(now)
				}
			}
		}, func() {
			if b.led[led.replica.ID()] == led && !b.closed {
				b.proposeRound(led, due, restamped, pinning, bodies)
			}
		})
	})
}

func (b *Broker) selectDue(led *ledShard) []timer.Held {
	now := b.host.NowMillis()
	if failpoint.Bug("release-timer-early") {
		now += 1000
	}
	var due selection
	taken := map[int64]bool{}
	for !due.full() {
		h, found := led.releaser.queue.Take(now)
		if !found {
			break
		}
		if !taken[h.ID] {
			taken[h.ID] = true
			due.add(h)
		}
	}
	return due.messages
}

func (b *Broker) selectPinning(led *ledShard) []timer.Held {
	var pinning selection
	if b.loop.Uptime() < led.releaser.moveAfter {
		return nil
	}
	for h := range led.partitions.Held().All {
		if pinning.full() || !led.partitions.Pins(h) && !b.options.Probe.Force(probe.MoveHeld) {
			break
		}
		pinning.add(h)
	}
	return pinning.messages
}

func (b *Broker) proposeRound(led *ledShard, due []timer.Held, restamped []batch.Batch, pinning []timer.Held,
	bodies map[int64]batch.Batch,
) {
	id, unanswered := led.replica.ID(), 1
	warden := partition.Warden{Shard: id, Term: uint64(led.epoch)}
	answered := func(int64, error) {
		if unanswered--; unanswered > 0 {
			return
		}
		for _, h := range due {
			led.releaser.queue.PutBack(h, b.host.NowMillis()+releaseRetry.Milliseconds())
		}
		led.releaser.busy = false
		b.loop.Later(func() { b.release(led) })
	}
	propose := func(head, body []byte, done func(int64, error)) {
		unanswered++
		b.changePartitions(id, head, body, releaseTimeout, done)
	}
	for i, h := range due {
		switch current, held := led.partitions.Held().Get(h.ID); {
		case restamped[i] != nil:
			b.options.Probe.Mark(probe.HeldReleased)
			propose(warden.ReleaseHead(h.ID), restamped[i], answered)
		case bodies[h.ID] != nil && held && current.Undecided:
			again, asked := b.askAbout(HeldMessage{
				ID: HoldID{Shard: id, Number: h.ID}, Target: h.Target, Checks: int(h.Checks), Batch: bodies[h.ID],
			})
			propose(nil, warden.PostponeCommand(h.ID, b.host.NowMillis()+again.Milliseconds(), asked), answered)
		case isLost(bodies, h) && b.mourn(led, h):
			propose(nil, warden.DiscardCommand(h.ID), answered)
		}
	}
	moved := func(_ int64, err error) {
		if err != nil {
			led.releaser.moveAfter = b.loop.Uptime() + releaseRetry
		}
		answered(0, err)
	}
	for _, h := range pinning {
		if bodies[h.ID] == nil {
			led.releaser.moveAfter = b.loop.Uptime() + releaseRetry
			continue
		}
		b.options.Probe.Mark(probe.HeldMoved)
		propose(warden.MoveHead(h.ID), bodies[h.ID], moved)
	}
	answered(0, nil)
}

func isLost(bodies map[int64]batch.Batch, h timer.Held) bool {
	body, listed := bodies[h.ID]
	return listed && body == nil
}

// mourn logs a message that is due and has no good copy, and reports whether to give it up. Until then it pins the
// holding log. It goes only when no replica can still have it, and retention would have deleted it anyway.
func (b *Broker) mourn(led *ledShard, h timer.Held) (giveUp bool) {
	r, where := led.replica, append(b.describe(h.Target), "due", time.UnixMilli(h.DueMillis).UTC())
	topic, _ := b.TopicOfPartition(h.Target)
	isAbsent := func(node int32) bool { return !b.Alive(node) }
	if topic != nil && topic.Retention().Millis >= 0 && !r.Repairing() && !r.PeerRepairing() && !slices.ContainsFunc(r.Seats(), isAbsent) &&
		b.host.NowMillis()-h.DueMillis > max(topic.Retention().Millis, leastMourning.Milliseconds()) {
		b.options.Logger.Error("giving up a delayed or undecided message that no replica can read", where...)
		return true
	}
	if led.releaser.lossLog.Allows(b.loop.Uptime(), lossLogPause) {
		b.options.Logger.Error("a delayed or undecided message is due, and no live replica can read it", where...)
	}
	return false
}

// readBodies gives those that it can read, by id, and nil for those that are damaged. Neighbours in the
// holding log share a read.
func (b *Broker) readBodies(led *ledShard, messages []timer.Held, done func(map[int64]batch.Batch)) {
	schedule, holding := led.partitions.Held(), led.partitions.Partition(partition.HoldingID(led.replica.ID()))
	messages = slices.SortedFunc(slices.Values(messages), func(a, b timer.Held) int { return cmp.Compare(a.Position, b.Position) })
	messages = slices.CompactFunc(messages, func(a, b timer.Held) bool { return a.ID == b.ID })
	bodies := make(map[int64]batch.Batch, len(messages))
	var reads await.Countdown
	var read func(from int64, run []timer.Held)
	read = func(from int64, run []timer.Held) {
		last := run[len(run)-1]
		request := partition.Request{
			Span:     partition.Span{From: from, To: from + int64(len(run))},
			MaxBytes: int(last.Position-run[0].Position) + int(last.Bytes), AtLeastOne: true,
		}
		b.keeper.Read(led.replica, holding, request, func(batches []partition.Stored, err error) {
			if errors.Is(err, partition.ErrDamaged) {
				bodies[run[0].ID] = nil
			}
			for _, stored := range batches {
				if at := stored.BaseOffset - from; at >= 0 && at < int64(len(run)) {
					bodies[run[at].ID] = stored.Batch
				}
			}
			// One that cannot be read must not hold back those behind it.
			if taken := max(len(batches), 1); taken < len(run) && !holding.Dropped() {
				read(from+int64(taken), run[taken:])
				return
			}
			reads.Done()
		})
	}
	for len(messages) > 0 {
		from, count := schedule.OffsetOf(messages[0].ID), 1
		for count < len(messages) && schedule.OffsetOf(messages[count].ID) == from+int64(count) {
			count++
		}
		reads.Add()
		read(from, messages[:count])
		messages = messages[count:]
	}
	reads.Then(func() { done(bodies) })
}
