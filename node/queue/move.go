package queue

import (
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// MaxRoutes is the most that one move has.
const MaxRoutes = 256

// A Move sends a dying message on, through the shard's outbox, and settles it in the same entry. So no failover can
// lose it, and a move that is repeated does nothing. A message with many routes takes several moves.
//
//	term | queue | partition | offset | last | count x (shard | kind | head) | the dead letter's batch
type Move struct {
	// Term is the only one in which it takes effect.
	Term      uint64
	Queue     controller.QueueID
	Partition controller.PartitionID
	Offset    int64
	// Last settles the message.
	Last   bool
	Routes []Route
}

// Head goes before the batch.
func (v Move) Head() []byte {
	w := newCommand(verbMove)
	w.Uint(v.Term)
	w.Uint(uint64(v.Queue))
	w.Uint(uint64(v.Partition))
	w.Int(v.Offset)
	w.Bool(v.Last)
	w.Count(len(v.Routes))
	for _, route := range v.Routes {
		w.Uint(uint64(route.Shard))
		w.Byte(byte(route.Kind))
		w.Bytes(route.Head)
	}
	return w.Buf
}

func (m *Machine) applyMove(at *shard.Applying, r *codec.Reader, command []byte) error {
	v := Move{
		Term: r.Uint(), Queue: controller.QueueID(r.Uint()), Partition: controller.PartitionID(r.Uint()), Offset: r.Int(), Last: r.Bool(),
	}
	count := r.Count()
	for range min(count, MaxRoutes) {
		v.Routes = append(v.Routes, Route{Shard: shard.ID(r.Uint()), Kind: shard.Kind(r.Byte()), Head: r.Bytes()})
	}
	switch {
	case r.Err() != nil || count > MaxRoutes:
		return codec.ErrMalformed
	case v.Term != at.Term:
		return ErrStale
	case slices.ContainsFunc(v.Routes, func(to Route) bool { return at.Undelivered(to.Shard)+MaxRoutes > shard.MaxUndelivered }):
		return shard.ErrOverloaded
	}
	c, found := m.open(v.Queue, v.Partition)
	if !found || !slices.ContainsFunc(Deaths[:], func(fate Fate) bool { return c.DyingOf(fate).Has(v.Offset) }) {
		return nil
	}
	for _, route := range v.Routes {
		at.Send(route.Shard, route.Kind, slices.Concat(route.Head, command[len(command)-r.Len():]))
	}
	if v.Last {
		c.forgetDying(One(v.Offset))
		m.trim(at, c)
	}
	return nil
}
