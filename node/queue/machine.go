// Package queue is the state machine that remembers which messages of a partition a queue is done with. A queue is
// a subscription to partitions, its own or a topic's, and each of those is one of its lanes.
//
// Only what must outlast a leader is here. Who holds which message is not: see package lease.
package queue

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// Each command starts with its verb and the version. A result starts with zero, or the number of a refusal.
const (
	verbSettle   byte = 48
	verbOffer    byte = 49
	verbProgress byte = 50
	verbMove     byte = 51
	verbSeek     byte = 52

	formatVersion byte = 1
)

// The reasons for which a command is refused.
var (
	ErrFull = errors.New("the queue is at its length limit")
	// ErrStale is for a command that only the leader of an earlier term could give.
	ErrStale = fmt.Errorf("%w: it did when it decided this", shard.ErrNotLeader)
)

// refusals numbers the errors in results, from 1. Results are replicated state, so it only grows.
var refusals = []error{codec.ErrMalformed, partition.ErrAbsent, ErrFull, ErrStale, shard.ErrOverloaded, partition.ErrOffsetOutOfRange}

// Partitions is the machine that holds the same shard's messages.
type Partitions interface {
	Apply(at *shard.Applying, command []byte) []byte
	Span(id controller.PartitionID) (span Span, exists bool)
}

// A Listener follows the machine from within Apply, and must not change it.
type Listener interface {
	// Subscribed is also called when a subscription gains lanes.
	Subscribed(*Subscription)
	Unsubscribed(*Subscription)
	// Gone names messages that have been settled or condemned, or else [Everything].
	Gone(s *Subscription, lane int, span Span)
}

// Machine holds the subscriptions of one shard. It saves nothing while it has none.
type Machine struct {
	partitions    Partitions
	subscriptions map[controller.QueueID]*Subscription
	unsaved       map[controller.QueueID]struct{}
	listener      Listener
}

var _ shard.Machine = (*Machine)(nil)

// NewMachine returns a machine with no subscriptions.
func NewMachine(partitions Partitions) *Machine {
	return &Machine{
		partitions: partitions, subscriptions: map[controller.QueueID]*Subscription{}, unsaved: map[controller.QueueID]struct{}{},
	}
}

// Listen sets the one listener, or with nil removes it.
func (m *Machine) Listen(listener Listener) { m.listener = listener }

// Subscription returns a queue's, or nil. The caller must not change it.
func (m *Machine) Subscription(id controller.QueueID) *Subscription { return m.subscriptions[id] }

// Subscriptions lists them by queue.
func (m *Machine) Subscriptions() (all []*Subscription) {
	for _, id := range slices.Sorted(maps.Keys(m.subscriptions)) {
		all = append(all, m.subscriptions[id])
	}
	return all
}

// Apply runs a command, or an order from the controller.
func (m *Machine) Apply(at *shard.Applying, command []byte) []byte {
	r := codec.NewReader(command)
	verb := r.Byte()
	if verb == controller.OrderSubscribe || verb == controller.OrderUnsubscribe {
		m.obey(verb, command)
		return nil
	}
	result, err := codec.Writer{Buf: []byte{0}}, codec.ErrMalformed
	switch r.Version(formatVersion); verb {
	case verbSettle:
		err = m.applySettle(at, r, &result)
	case verbOffer:
		err = m.applyOffer(at, r, command)
	case verbProgress:
		err = m.applyProgress(at, r)
	case verbMove:
		err = m.applyMove(at, r, command)
	case verbSeek:
		err = m.applySeek(r)
	}
	if err != nil {
		return []byte{byte(max(slices.Index(refusals, err), 0) + 1)}
	}
	return result.Buf
}

// Refusal returns the error in a command's result, or nil.
func Refusal(result []byte) error {
	switch {
	case len(result) == 0 || int(result[0]) > len(refusals):
		return fmt.Errorf("the shard's answer: %w", codec.ErrMalformed)
	case result[0] > 0:
		return refusals[result[0]-1]
	}
	return nil
}

// IsMove reports whether a command is a [Move].
func IsMove(command []byte) bool { return len(command) > 0 && command[0] == verbMove }

// IsBookkeeping reports whether a command is of settlements or of progress, which add no message anywhere.
func IsBookkeeping(command []byte) bool {
	return len(command) > 0 && (command[0] == verbSettle || command[0] == verbProgress)
}

func newCommand(verb byte) codec.Writer { return codec.Writer{Buf: []byte{verb, formatVersion}} }

func (m *Machine) obey(verb byte, order []byte) {
	if verb == controller.OrderSubscribe {
		list, _ := controller.DecodeList[controller.Subscription](order) // an intact order parses
		for _, wanted := range list {
			m.subscribe(wanted)
		}
		return
	}
	ids, _ := controller.DecodeList[controller.QueueID](order)
	for _, id := range ids {
		if s := m.subscriptions[id]; s != nil {
			delete(m.subscriptions, id)
			if m.unsaved[id] = struct{}{}; m.listener != nil {
				m.listener.Unsubscribed(s)
			}
		}
	}
}

func (m *Machine) subscribe(wanted controller.Subscription) {
	s := m.subscriptions[wanted.Queue]
	if s == nil {
		s = &Subscription{Queue: wanted.Queue, Terms: wanted.Terms}
		m.subscriptions[s.Queue] = s
	}
	for _, id := range wanted.Partitions {
		if s.LaneOf(id) >= 0 {
			continue
		}
		lane := &Lane{Partition: id}
		if span, _ := m.partitions.Span(id); wanted.FromEnd {
			lane.Floor = span.To
		}
		s.Lanes = append(s.Lanes, lane)
	}
	if m.unsaved[s.Queue] = struct{}{}; m.listener != nil {
		m.listener.Subscribed(s)
	}
}

// A cursor is a lane that a command is about to change.
type cursor struct {
	*Lane
	subscription *Subscription
	index        int
	// end is that of its partition.
	end int64
}

// open finds a lane, and raises its floor past what its partition has deleted.
func (m *Machine) open(queue controller.QueueID, id controller.PartitionID) (c cursor, found bool) {
	if c.subscription = m.subscriptions[queue]; c.subscription == nil {
		return c, false
	}
	span, exists := m.partitions.Span(id)
	if c.index = c.subscription.LaneOf(id); c.index < 0 || !exists {
		return c, false
	}
	c.Lane, c.end = c.subscription.Lanes[c.index], span.To
	m.unsaved[queue] = struct{}{}
	c.raiseFloor(span.From)
	return c, true
}
