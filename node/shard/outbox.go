package shard

import (
	"slices"
	"sort"

	"tercet/storage/codec"
)

// MaxUndelivered is the most that an outbox may hold for one target.
const MaxUndelivered = maxPendingCommands

// An outbox holds the commands that a shard's machines have sent to other shards, until those
// have applied them. It is replicated state, so a new leader carries on with the same numbers.
// A machine that sends must keep [Applying.Undelivered] within [MaxUndelivered].
type outbox struct {
	queues table[ID, *outQueue]
}

// An outQueue is the part of an outbox for one target. letters[i] has number first+i.
type outQueue struct {
	first   uint64
	letters []letter
	unsaved bool
}

type letter struct {
	// index is that of the entry that sent it.
	index uint64
	command
}

func (o *outbox) add(target ID, index uint64, kind Kind, body []byte) {
	q := o.queues.get(target)
	if q == nil {
		q = &outQueue{}
		o.queues.set(target, q)
	}
	q.letters = append(q.letters, letter{index: index, command: command{kind: kind, body: body}})
	q.unsaved = true
}

func (o *outbox) trim(d delivery) {
	if q := o.queues.get(d.target); q != nil && d.next > q.first {
		count := min(d.next-q.first, uint64(len(q.letters)))
		clear(q.letters[:count])
		q.letters = q.letters[count:]
		q.first += count
		q.unsaved = true
	}
}

// Undelivered counts the commands that this shard has sent to the target, and that the target is
// not yet known to have applied.
func (at *Applying) Undelivered(target ID) int {
	if q := at.outbox.queues.get(target); q != nil {
		return len(q.letters)
	}
	return 0
}

// Delivered reports whether this replica has applied the entry, and knows that the other shards
// have applied every command of the kind that the entry sent them.
func (r *Replica) Delivered(index uint64, kind Kind) bool {
	for _, q := range r.outbox.queues.values {
		at := sort.Search(len(q.letters), func(i int) bool { return q.letters[i].index >= index })
		for ; at < len(q.letters) && q.letters[at].index == index; at++ {
			if q.letters[at].kind == kind {
				return false
			}
		}
	}
	return r.applied >= index
}

// DeliveredThrough reports whether this replica has applied the entry, and knows that the target has applied all
// that it and those before it sent there.
func (r *Replica) DeliveredThrough(target ID, index uint64) bool {
	q := r.outbox.queues.get(target)
	return r.applied >= index && (q == nil || len(q.letters) == 0 || q.letters[0].index > index)
}

// Arrived is [Replica.DeliveredThrough] as a leader knows it, which is one commit sooner.
func (r *Replica) Arrived(target ID, index uint64) bool {
	q, courier := r.outbox.queues.get(target), r.host.channels.get(routeOf(outboxSender(r.id), target))
	if q == nil || courier == nil || courier.base <= q.first {
		return r.DeliveredThrough(target, index)
	}
	next := courier.base - q.first
	return r.applied >= index && (next >= uint64(len(q.letters)) || q.letters[next].index > index)
}

// OnArrival has a replica that is leading call arrived whenever a letter has, for the rest of its term.
func (r *Replica) OnArrival(arrived func()) { r.office.onArrival = arrived }

// Undelivered sums up the commands that this shard has sent to the target, and that still wait.
func (r *Replica) Undelivered(target ID) (count, bytes int) {
	q := r.outbox.queues.get(target)
	if q == nil {
		return 0, 0
	}
	for _, l := range q.letters {
		bytes += l.size()
	}
	return len(q.letters), bytes
}

// dispatchOutbox hands each new letter to a courier: the channel that the leader keeps to the
// letter's target.
func (r *Replica) dispatchOutbox() {
	h, from := r.host, outboxSender(r.id)
	for i, q := range r.outbox.queues.values {
		target := r.outbox.queues.keys[i]
		courier := h.channels.get(routeOf(from, target))
		if courier == nil {
			courier = h.openChannel(from, r.members.epoch, target, q.first)
		}
		for n := courier.base + uint64(len(courier.pending)); n < q.first+uint64(len(q.letters)); n++ {
			courier.add(call{command: q.letters[n-q.first].command, done: func([]byte, error) {
				r.proposeDelivery(delivery{target: target, next: n + 1})
			}})
		}
	}
}

// proposeDelivery lets the letters of one receipt share an entry.
func (r *Replica) proposeDelivery(d delivery) {
	o := r.office
	if last := len(o.proposals) - 1; last >= 0 {
		if earlier, is := o.proposals[last].(delivery); is && earlier.target == d.target {
			o.proposals = o.proposals[:last]
		}
	}
	o.proposals = append(o.proposals, d)
	if r.touch(); o.onArrival != nil {
		o.onArrival()
	}
}

func (r *Replica) recallCouriers() {
	for _, target := range r.outbox.queues.keys {
		if courier := r.host.channels.get(routeOf(outboxSender(r.id), target)); courier != nil {
			courier.close()
		}
	}
}

func (q *outQueue) encode(w *codec.Writer) {
	w.Uint(q.first)
	w.Count(len(q.letters))
	for _, l := range q.letters {
		w.Uint(l.index)
		w.Byte(byte(l.kind))
		w.Bytes(l.body)
	}
}

func decodeOutQueue(r *codec.Reader) *outQueue {
	q := &outQueue{first: r.Uint()}
	for range r.Count() {
		q.letters = append(q.letters, letter{
			index: r.Uint(), command: command{kind: Kind(r.Byte()), body: slices.Clone(r.Bytes())},
		})
	}
	return q
}
