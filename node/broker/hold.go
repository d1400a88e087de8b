package broker

import (
	"cmp"
	"fmt"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/node/timer"
	"tercet/storage/batch"
	"tercet/storage/codec"
)

// A HoldID names a held message for as long as it is held.
type HoldID struct {
	Shard  shard.ID
	Number int64
}

// A HeldMessage is one that has been read back.
type HeldMessage struct {
	ID     HoldID
	Target controller.PartitionID
	Checks int
	Batch  batch.Batch
}

// Hold is [Broker.Append] for a batch of one record that is to reach its partition later, exactly once. Its
// timestamp is then set to that moment.
func (b *Broker) Hold(topic *controller.Topic, index int32, written batch.Batch, hold partition.Hold,
	timeout time.Duration, done func(HoldID, error),
) {
	if err := b.roomToHold(); err != nil {
		done(HoldID{}, err)
		return
	}
	b.writeAnywhere(topic, index, written, timeout, hold.Head, func(number int64, err error) {
		if err != nil {
			done(HoldID{}, err)
			return
		}
		done(HoldID{Shard: topic.Partitions[index].Shard, Number: number}, nil)
	})
}

func (b *Broker) roomToHold() error {
	if held := b.HeldMessages(); held >= b.options.MaxHeld {
		return fmt.Errorf("%w: %d, which is all that node %d's --memory has room for", partition.ErrTooManyHeld, held, b.NodeID())
	}
	return nil
}

// Decide commits or discards an undecided message. Any but the first decision gets [partition.ErrNotHeld].
func (b *Broker) Decide(id HoldID, token uint32, commit bool, timeout time.Duration, done func(error)) {
	command := partition.DecideCommand(id.Shard, id.Number, token, commit)
	b.changePartitions(id.Shard, nil, command, timeout, func(_ int64, err error) { done(err) })
}

// OnUndecided sets what a leader does with an undecided message that has fallen due. ask returns when it is due
// again, and whether anyone was asked.
func (b *Broker) OnUndecided(ask func(HeldMessage) (again time.Duration, asked bool)) {
	b.askAbout = ask
}

// HeldMessages counts those of this node's replicas.
func (b *Broker) HeldMessages() (count int) {
	for _, r := range b.host.Replicas() {
		if partitions := machineOf[*partition.Machine](r, shard.KindPartitions); partitions != nil {
			count += partitions.Held().Len()
		}
	}
	return count
}

// ReadHeld returns a message that is still held, or [partition.ErrNotHeld].
func (b *Broker) ReadHeld(id HoldID, done func(HeldMessage, error)) {
	b.callLeader(id.Shard, procReadHeld, numbers(int64(id.Shard), id.Number).Buf, shard.FailoverPatience, func(r *codec.Reader, err error) {
		m := HeldMessage{ID: id, Target: controller.PartitionID(r.Int()), Checks: int(r.Int()), Batch: r.Bytes()}
		done(m, cmp.Or(err, r.Err()))
	})
}

func (b *Broker) serveReadHeld(_ int32, args []byte, reply func([]byte, error)) {
	r := codec.NewReader(args)
	led := b.led[shard.ID(r.Int())]
	if led == nil {
		reply(nil, shard.ErrNotLeader)
		return
	}
	h, held := led.partitions.Held().Get(r.Int())
	if !held {
		reply(nil, partition.ErrNotHeld)
		return
	}
	b.readBodies(led, []timer.Held{h}, func(bodies map[int64]batch.Batch) {
		if bodies[h.ID] == nil {
			reply(nil, partition.ErrDamaged)
			return
		}
		w := numbers(int64(h.Target), int64(h.Checks))
		w.Bytes(bodies[h.ID])
		reply(w.Buf, nil)
	})
}
