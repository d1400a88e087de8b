package broker

import (
	"errors"

	"tercet/node/controller"
	"tercet/node/lease"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/storage/batch"
)

// Dead letters fill an outbox only so far, since it is all in memory, and in every checkpoint.
const (
	maxOutboxLetters = 4096
	maxOutboxBytes   = 8 << 20
)

var errNotYet = errors.New("a dead letter's target cannot take it yet")

// OnDeadLetter sets what becomes of a message that a queue gives up. It may go nowhere. After an error it stays in
// its queue, with the dead letters behind it, and is tried again.
func (b *Broker) OnDeadLetter(forward func(*controller.Queue, queue.Fate, lease.Message) ([]Mail, error)) {
	b.forward = forward
}

// dispatched is a led shard as its dispatcher sees it.
type dispatched struct {
	*shard.Replica
	*partition.Machine
	broker *Broker
}

func (s dispatched) Read(id controller.PartitionID, request partition.Request, done func([]partition.Stored, error)) {
	if p := s.Partition(id); p != nil {
		s.broker.readCommitted(s.Replica, p, request, done)
	} else {
		done(nil, partition.ErrAbsent)
	}
}

func (s dispatched) Retire(id controller.QueueID, done func(error)) {
	s.Confirm(func(err error) {
		if err != nil {
			done(err)
			return
		}
		s.broker.ChangeTopology(controller.Topology{DeleteQueue: id}, done)
	})
}

func (s dispatched) Refresh(done func(error)) { s.broker.Refresh(done) }

func (s dispatched) HasRoom(target shard.ID) bool {
	count, bytes := s.Undelivered(target)
	return count < maxOutboxLetters && bytes < maxOutboxBytes && s.FullNode() == 0 && s.broker.host.FullNode(target) == 0
}

func (s dispatched) Letters(id controller.QueueID, fate queue.Fate, m lease.Message) (letters []lease.Letter, err error) {
	b := s.broker
	q := b.QueueByID(id)
	if q == nil {
		return nil, controller.ErrUnknownQueue
	}
	all, err := b.forward(q, fate, m)
	if err != nil {
		return nil, err
	}
	for _, mail := range all {
		letter := lease.Letter{Body: batch.Pack(b.NowMillis(), mail.Content)}
		for _, target := range mail.Targets {
			if !b.controller.DeliveredThrough(target.Partition.Shard, b.madeAt(target)) {
				return nil, errNotYet
			}
			letter.Routes = append(letter.Routes, target.route(mail.Content, q.DeadLetter.Insist))
		}
		letters = append(letters, letter)
	}
	return letters, nil
}
