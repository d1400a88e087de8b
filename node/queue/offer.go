package queue

import (
	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// A Route is the start of a command that ends with a batch, and where to submit it.
type Route struct {
	Shard shard.ID
	Kind  shard.Kind
	Head  []byte
}

// Append is the route by which any batch enters a partition.
func Append(p controller.Partition) Route {
	return Route{Shard: p.Shard, Kind: shard.KindPartitions, Head: partition.AppendHead(p.ID)}
}

// Offer is the route by which one message enters a queue that has a length limit. Unless it insists, it may be
// refused with [ErrFull].
//
//	queue | partition | size of the body | insists | the partition's own append command
func Offer(queue controller.QueueID, p controller.Partition, bodyBytes int, insists bool) Route {
	w := newCommand(verbOffer)
	w.Uint(uint64(queue))
	w.Uint(uint64(p.ID))
	w.Int(int64(bodyBytes))
	w.Bool(insists)
	return Route{Shard: p.Shard, Kind: shard.KindQueues, Head: append(w.Buf, partition.AppendHead(p.ID)...)}
}

// Refusal reads the result of a command that took the route.
func (r Route) Refusal(result []byte) error {
	if r.Kind == shard.KindQueues {
		return Refusal(result)
	}
	_, err := partition.DecodeResult(result)
	return err
}

// Offered returns the append command within an offer, and where that lies. It is nil for any other command.
func Offered(at shard.Applying, command []byte) (shard.Applying, []byte) {
	r := codec.NewReader(command)
	verb := r.Byte()
	r.Version(formatVersion)
	if _, _, _, _ = r.Uint(), r.Uint(), r.Int(), r.Bool(); verb != verbOffer || r.Err() != nil {
		return at, nil
	}
	at.Place = at.Place.Slice(len(command)-r.Len(), r.Len())
	return at, command[len(command)-r.Len():]
}

func (m *Machine) applyOffer(at *shard.Applying, r *codec.Reader, command []byte) error {
	queue, id, size, insists := controller.QueueID(r.Uint()), controller.PartitionID(r.Uint()), r.Int(), r.Bool()
	if r.Err() != nil {
		return codec.ErrMalformed
	}
	c, found := m.open(queue, id)
	switch {
	case !found:
		return partition.ErrAbsent
	case c.subscription.RefusesOverflow && !insists && m.wouldOverflow(c.subscription, size):
		return ErrFull
	}
	within, appending := Offered(*at, command)
	m.partitions.Apply(&within, appending)
	if span, _ := m.partitions.Span(id); span.To == c.end {
		return codec.ErrMalformed
	}
	c.Bytes += size
	return nil
}

func (m *Machine) wouldOverflow(s *Subscription, size int64) bool {
	waiting := Amount{Count: 1, Bytes: size}
	for _, l := range s.Lanes {
		span, _ := m.partitions.Span(l.Partition)
		waiting.Count += max(cursor{Lane: l, end: span.To}.liveCount()-l.Leased.Count, 0)
		waiting.Bytes += max(l.Bytes-l.Leased.Bytes, 0)
	}
	return s.Exceeds(waiting)
}

// Exceeds reports whether so many waiting messages are over the queue's limits.
func (s *Subscription) Exceeds(waiting Amount) bool {
	return s.MaxLength != nil && waiting.Count > *s.MaxLength || s.MaxBytes != nil && waiting.Bytes > *s.MaxBytes
}
