package queue

import (
	"math"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/storage/codec"
)

// SeekCommand has a lane of a topic start afresh at an offset, as if nothing from there on had been delivered.
//
//	queue | partition | offset
func SeekCommand(queue controller.QueueID, id controller.PartitionID, offset int64) []byte {
	w := newCommand(verbSeek)
	w.Uint(uint64(queue))
	w.Uint(uint64(id))
	w.Int(offset)
	return w.Buf
}

func (m *Machine) applySeek(r *codec.Reader) error {
	queue, id, offset := controller.QueueID(r.Uint()), controller.PartitionID(r.Uint()), r.Int()
	if err := r.Finish(); err != nil {
		return err
	}
	c, found := m.open(queue, id)
	switch {
	case !found:
		return partition.ErrAbsent
	case c.subscription.Trims || c.subscription.Limited():
		return codec.ErrMalformed
	case offset < 0 || offset > c.end:
		return partition.ErrOffsetOutOfRange
	}
	if *c.Lane = (Lane{Partition: id, Floor: offset, Mark: c.Mark}); m.listener != nil {
		m.listener.Gone(c.subscription, c.index, Everything)
	}
	return nil
}

// Everything is what a [Listener] hears has gone when a lane starts afresh.
var Everything = Span{To: math.MaxInt64}
