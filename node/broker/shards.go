package broker

import (
	"time"

	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/lease"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/node/txn"
)

const groupCommandTimeout = 5 * time.Second

// A ledShard is what the broker keeps for a shard during one term as its leader.
type ledShard struct {
	host       *shard.Host
	replica    *shard.Replica
	epoch      int32
	partitions *partition.Machine
	releaser   releaser
	dispatcher *lease.Dispatcher
	// reconciled is set once the partitions have been compared with the controller's, after a reform.
	reconciled bool
	// These are nil unless the shard is a home.
	coordinator  *group.Coordinator
	transactions *txn.Coordinator
}

// Submit implements [group.Shard].
func (s *ledShard) Submit(command []byte, done func([]byte, error)) {
	s.host.Submit(s.replica.ID(), shard.KindGroups, nil, command, groupCommandTimeout, done)
}

// Confirm implements [group.Shard].
func (s *ledShard) Confirm(done func(error)) { s.replica.Confirm(done) }

// observer keeps the host's callbacks out of the broker's own methods.
type observer struct{ *Broker }

func (b observer) Applied(r *shard.Replica) {
	b.keeper.NoteWrites()
	if r.ID() == shard.ControllerID {
		b.followLayout()
		b.finishChanges()
		b.noteChange()
		b.arriveWithOthers()
		b.leases.NoteChange()
		b.leases.FollowLeaders()
		b.pumpLater()
		return
	}
	watches, led := b.watches[r.ID()], b.led[r.ID()]
	machineOf[*partition.Machine](r, shard.KindPartitions).TakeChanged(func(id controller.PartitionID) {
		if b.wakeLater(watches, id); led != nil {
			led.dispatcher.Changed(id)
		}
	})
	if led != nil {
		b.release(led)
	}
}

func (b observer) Replaced(r *shard.Replica) {
	if r.ID() == shard.ControllerID {
		b.metadata, b.roster.layout = machineOf[*controller.Machine](r, shard.KindController), 0
	}
	b.keeper.Replaced(r)
	b.wakeAllLater(r.ID())
	b.Applied(r)
}

func (b observer) Room() int64 { return b.keeper.Room() }

func (b observer) Answer(question []byte, reply func([]byte)) { b.keeper.Answer(question, reply) }

func (b observer) LeadingChanged(r *shard.Replica) {
	switch {
	case r.ID() == shard.ControllerID:
	case r.Leading():
		b.takeOver(r)
	default:
		b.standDown(r.ID())
	}
}

func (b observer) LeaderFound() {
	if b.checkElections(); b.metadata != nil {
		b.leases.FollowLeaders()
		b.pumpLater()
	}
}

func (b *Broker) takeOver(r *shard.Replica) {
	led := &ledShard{
		host: b.host, replica: r, epoch: int32(r.Term()),
		partitions: machineOf[*partition.Machine](r, shard.KindPartitions),
	}
	led.releaser.queue = led.partitions.Held().OpenQueue()
	if groups := machineOf[*group.Machine](r, shard.KindGroups); groups != nil {
		led.coordinator = group.NewCoordinator(b.loop, b.options.Logger, b.options.Groups, groups, led, r.Term())
		machine := machineOf[*txn.Machine](r, shard.KindTransactions)
		led.transactions = txn.NewCoordinator(b.loop, b.options.Probe, machine, transacted{Replica: r, host: b.host})
		r.OnArrival(led.transactions.NoteArrival)
	}
	queues := machineOf[*queue.Machine](r, shard.KindQueues)
	led.dispatcher = lease.NewDispatcher(b.leaseEnv, dispatched{Replica: r, Machine: led.partitions, broker: b}, queues)
	b.led[r.ID()] = led
}

func (b *Broker) standDown(id shard.ID) {
	led := b.led[id]
	delete(b.led, id)
	b.wakeAllLater(id)
	led.releaser.queue.Close()
	led.dispatcher.Close()
	if led.coordinator != nil {
		led.coordinator.Close()
		led.transactions.Close()
	}
}
