package partition

import (
	"errors"
	"math"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/node/timer"
	"tercet/storage/batch"
	"tercet/storage/codec"
	"tercet/transport/failpoint"
)

// A held message waits in the shard's holding log. Apply cannot read it back, so the leader does, and proposes
// it again with a command that takes effect only if it is still held. That appends it exactly once.
//
// These commands start with verb | version | the holding log's id, and go on:
//
//	hold      target | due | delay | undecided | token | batch     the result is the message's id
//	decide    id | token | commit
//	release   id | term | batch                                    appends it to its target
//	move      id | term | batch                                    appends it to the holding log again
//	postpone  id | term | due | counted                            sets when to ask about it next
//	discard   id | term                                            forgets one whose body is lost
//
// The term is that of the leader that read the batch. After a reform, the id could name another message.
const (
	verbHold     byte = 19
	verbDecide   byte = 20
	verbRelease  byte = 21
	verbMove     byte = 22
	verbPostpone byte = 23
	verbDiscard  byte = 24
)

func isAboutHeld(verb byte) bool { return verbHold <= verb && verb <= verbDiscard }

// holdingBit marks the ids of holding logs, which the controller's never reach.
const holdingBit controller.PartitionID = 1 << 62

// The reasons for which a command about a held message is refused.
var (
	ErrTooManyHeld = errors.New("too many delayed and undecided messages are waiting")
	ErrNotHeld     = errors.New("no such message is waiting for that")
)

// HoldingID is the id of a shard's holding log, which is made by the first message that it holds.
func HoldingID(id shard.ID) controller.PartitionID { return holdingBit | controller.PartitionID(id) }

// IsHolding reports whether a partition is a holding log.
func IsHolding(id controller.PartitionID) bool { return id&holdingBit != 0 }

// A Hold says for how long a message is kept from its partition.
type Hold struct {
	// It is due at DueMillis or, if that is later, DelayMillis after the shard takes it.
	DueMillis, DelayMillis int64
	// Undecided keeps it until a decision with the Token. Falling due then only means that it is asked about.
	Undecided bool
	Token     uint32
}

// Head is what goes before a batch of one record to make the command that holds it.
func (h Hold) Head(target controller.Partition) []byte {
	w := newCommand(verbHold, HoldingID(target.Shard))
	w.Uint(uint64(target.ID))
	w.Int(h.DueMillis)
	w.Int(h.DelayMillis)
	w.Bool(h.Undecided)
	w.Uint(uint64(h.Token))
	return w.Buf
}

// DecideCommand makes an undecided message due at once, or discards it. Only the first decision is taken.
func DecideCommand(owner shard.ID, id int64, token uint32, commit bool) []byte {
	w := newCommand(verbDecide, HoldingID(owner))
	w.Int(id)
	w.Uint(uint64(token))
	w.Bool(commit)
	return w.Buf
}

// A Warden makes the commands that only a shard's leader may propose, in its own term.
type Warden struct {
	Shard shard.ID
	Term  uint64
}

func (k Warden) command(verb byte, id int64) codec.Writer {
	w := newCommand(verb, HoldingID(k.Shard))
	w.Int(id)
	w.Uint(k.Term)
	return w
}

// ReleaseHead goes before the batch of a message that is due.
func (k Warden) ReleaseHead(id int64) []byte { return k.command(verbRelease, id).Buf }

// MoveHead goes before the batch of a message that pins the holding log.
func (k Warden) MoveHead(id int64) []byte { return k.command(verbMove, id).Buf }

// PostponeCommand sets when an undecided message is next due, and may count one more check.
func (k Warden) PostponeCommand(id, dueMillis int64, counted bool) []byte {
	w := k.command(verbPostpone, id)
	w.Int(dueMillis)
	w.Bool(counted)
	return w.Buf
}

// DiscardCommand forgets a message whose body no replica has.
func (k Warden) DiscardCommand(id int64) []byte { return k.command(verbDiscard, id).Buf }

// Held is the shard's schedule. The caller must not change it.
func (m *Machine) Held() *timer.Schedule { return m.held }

// Pins reports whether a held message should be moved, so that the holding log can be trimmed.
func (m *Machine) Pins(h timer.Held) bool { return m.held.Pins(h, m.holding.end, m.holding.written) }

// applyHeld is given a reader that has passed the holding log's id.
func (m *Machine) applyHeld(verb byte, id controller.PartitionID, r *codec.Reader, command []byte, at *shard.Applying) (int64, error) {
	// rest takes the batch that ends the command.
	rest := func() (extent, bool) {
		b := batch.Batch(command[len(command)-r.Len():])
		if r.Err() != nil || len(b) < batch.HeaderSize || b.Count() != 1 {
			return extent{}, false
		}
		return extent{count: 1, maxTime: b.MaxTimestamp(), place: at.Place.Slice(len(command)-len(b), len(b))}, true
	}
	if !IsHolding(id) || m.holding != nil && m.holding.id != id {
		return 0, codec.ErrMalformed
	}
	if verb == verbHold {
		h := timer.Held{Target: controller.PartitionID(r.Uint())}
		h.DueMillis, h.Undecided, h.Token = max(r.Int(), at.StampMillis+r.Int()), r.Bool(), uint32(r.Uint())
		e, ok := rest()
		if !ok || IsHolding(h.Target) {
			return 0, codec.ErrMalformed
		}
		return m.hold(id, h, e, at)
	}

	h, held := m.held.Get(r.Int())
	defer m.trimHolding()
	switch {
	case verb == verbDecide:
		return 0, m.decide(h, held, r, at)
	case r.Uint() != at.Term || !held:
		return 0, ErrNotHeld
	case verb == verbPostpone:
		return 0, m.postpone(h, r)
	case verb == verbDiscard && r.Finish() == nil:
		m.held.Remove(h.ID)
		return 0, nil
	}
	e, ok := rest()
	switch {
	case !ok || verb == verbDiscard:
		return 0, codec.ErrMalformed
	case verb == verbMove:
		m.held.Remove(h.ID)
		m.keep(h, e, at)
		return 0, nil
	}
	return m.release(h, e, at)
}

func (m *Machine) hold(holding controller.PartitionID, h timer.Held, e extent, at *shard.Applying) (id int64, err error) {
	switch {
	case m.partitions[h.Target] == nil:
		return 0, ErrAbsent
	case m.held.Len() >= timer.MaxHeld:
		return 0, ErrTooManyHeld
	case m.holding == nil:
		m.holding = newPartition(holding)
		m.put(m.holding)
	}
	h.ID = m.holding.end
	m.keep(h, e, at)
	return h.ID, nil
}

func (m *Machine) keep(h timer.Held, e extent, at *shard.Applying) {
	h.Position, h.Bytes = m.holding.written, e.place.Length
	m.held.Add(m.holding.append(e, at), h)
	m.touch(m.holding)
}

func (m *Machine) decide(h timer.Held, held bool, r *codec.Reader, at *shard.Applying) error {
	token, commit := r.Uint(), r.Bool()
	switch {
	case r.Finish() != nil:
		return codec.ErrMalformed
	case !held || !h.Undecided || token != uint64(h.Token):
		return ErrNotHeld
	case commit:
		h.Undecided, h.DueMillis = false, at.StampMillis
		m.held.Update(h)
	case !failpoint.Bug("last-decision-stands"):
		m.held.Remove(h.ID)
	}
	return nil
}

func (m *Machine) postpone(h timer.Held, r *codec.Reader) error {
	dueMillis, counted := r.Int(), r.Bool()
	switch {
	case r.Finish() != nil:
		return codec.ErrMalformed
	case !h.Undecided:
		return ErrNotHeld
	case counted && h.Checks < math.MaxUint16:
		h.Checks++
	}
	h.DueMillis = dueMillis
	m.held.Update(h)
	return nil
}

func (m *Machine) release(h timer.Held, e extent, at *shard.Applying) (offset int64, err error) {
	target := m.partitions[h.Target]
	if target == nil || h.Undecided || at.StampMillis < h.DueMillis && !failpoint.Bug("release-timer-early") {
		return 0, ErrNotHeld
	}
	if !failpoint.Bug("release-timer-twice") || m.holding.epochs[len(m.holding.epochs)-1].epoch == int32(at.Term) {
		m.held.Remove(h.ID)
	}
	m.touch(target)
	return target.append(e, at), nil
}

// trimHolding deletes the bodies before the first that is still held.
func (m *Machine) trimHolding() {
	if m.holding == nil {
		return
	}
	first, held := m.held.First()
	if !held {
		first = m.holding.end
	}
	if first > m.holding.start {
		m.holding.start = first
		m.touch(m.holding)
	}
}
