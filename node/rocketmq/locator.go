package rocketmq

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/remoting"
	"tercet/node/shard"
	"tercet/storage/batch"
)

// A locator is the number by which clients name a message, often with no topic beside it:
//
//	stored  0 | 0 | the partition's number, 22 bits | the low 40 bits of the offset
//	held    0 | 1 | the shard's position, 11 bits   | its number in the shard, 51 bits
//
// Applications keep message ids, so this never changes.
const (
	offsetBits = 40
	numberBits = 22
	heldBit    = 1 << 62
	heldBits   = 51
)

// numberOf is a partition's id, until the controller is first reformed or four million have been made.
func numberOf(id controller.PartitionID) int64 {
	const spread = 2_654_435_761
	return int64((id + id>>32*spread) % (1 << numberBits))
}

func locate(id controller.PartitionID, offset int64) int64 {
	return numberOf(id)<<offsetBits | offset%(1<<offsetBits)
}

func locateHeld(id broker.HoldID) int64 {
	return heldBit | int64(controller.Position(id.Shard))<<heldBits | id.Number
}

// findHeld asks the controller about a shard that this node has yet to hear of.
func (s *Server) findHeld(locator int64, done func(broker.HoldID, error)) {
	position := int(locator &^ heldBit >> heldBits)
	finish := func(err error) {
		switch shards := s.Broker.Shards(); {
		case position >= 1 && position <= len(shards) && locator&heldBit != 0:
			done(broker.HoldID{Shard: shards[position-1].ID, Number: locator % (1 << heldBits)}, nil)
		case err != nil:
			done(broker.HoldID{}, err)
		default:
			done(broker.HoldID{}, partition.ErrNotHeld)
		}
	}
	if position > len(s.Broker.Shards()) {
		s.Broker.Refresh(finish)
	} else {
		finish(nil)
	}
}

func noMessage(locator int64) error {
	return refuse(remoting.NotFound, "no message has the offset %d; it may have been deleted", locator)
}

// queueOf looks in the likely topics first. A number that two partitions share names neither.
func (s *Server) queueOf(locator int64, likely []string) (q queue, found bool) {
	var matches []queue
	search := func(topic *controller.Topic) {
		for i := 0; topic != nil && i < len(topic.Partitions); i++ {
			if numberOf(topic.Partitions[i].ID) == locator>>offsetBits {
				matches = append(matches, queue{topic, int32(i)})
			}
		}
	}
	for _, name := range slices.Compact(likely) {
		search(s.Broker.Topic(name))
	}
	if len(matches) == 0 {
		for _, topic := range s.Broker.Topics() {
			search(topic)
		}
	}
	if len(matches) != 1 || len(matches[0].topic.Name) > remoting.MaxTopicBytes {
		return queue{}, false
	}
	return matches[0], true
}

// A located is a record and where it lies.
type located struct {
	queue
	offset int64
	record batch.Record
}

// checkLocated is for a topic that a request has named only by a number. Its refusal does not give the name away.
func (r *request) checkLocated(action auth.Action, topics ...string) error {
	for _, topic := range topics {
		if err := r.checkTopic(action, topic); errors.Is(err, auth.ErrDenied) {
			return fmt.Errorf("%w: user %q may not %s the topic of that message", auth.ErrDenied, r.session.User(), action)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// readLocated finds a stored message that the request's user may read.
func (s *Server) readLocated(r *request, locator int64, likely []string, done func(located, error)) {
	read := func(err error) {
		switch q, found := s.queueOf(locator, likely); {
		case found:
			if err := r.checkLocated(auth.Read, q.topic.Name); err != nil {
				done(located{}, err)
				return
			}
			s.readRecord(q, locator%(1<<offsetBits), s.Loop.Uptime()+shard.FailoverPatience, func(found located, err error) {
				if err == nil {
					err = r.checkLocated(auth.Read, sourcesOf(q.topic.Name, found.record)...)
				}
				done(found, err)
			})
		case err != nil:
			done(located{}, err)
		default:
			done(located{}, noMessage(locator))
		}
	}
	if _, found := s.queueOf(locator, likely); found {
		read(nil)
	} else {
		s.Broker.Refresh(read)
	}
}

// readRecord takes an offset that has been deleted to mean the latest with the same low bits.
func (s *Server) readRecord(q queue, offset int64, deadline time.Duration, done func(located, error)) {
	result, found := located{queue: q, offset: offset}, false
	s.scan(q, offset, 0, func(at int64, millis int64, content batch.Content) bool {
		if found = at == offset; found {
			result.record = recordOf(millis, bytes.Clone(content))
		}
		return false
	}, func(scanned scanResult, err error) {
		wrapped := offset + (scanned.End-1-offset)>>offsetBits<<offsetBits
		switch {
		case found:
			done(result, nil)
		case errors.Is(err, partition.ErrOffsetOutOfRange) && wrapped > offset:
			s.readRecord(q, wrapped, deadline, done)
		// A replica that ends at the offset may only be behind.
		case (broker.IsTransient(err) || err == nil && scanned.End == offset) && s.Loop.Uptime() < deadline:
			s.Broker.Await(q.partition(), offset, deadline-s.Loop.Uptime(), func() { s.readRecord(q, offset, deadline, done) })
		case err == nil || errors.Is(err, partition.ErrOffsetOutOfRange):
			done(result, noMessage(locate(q.id(), offset)))
		default:
			done(result, err)
		}
	})
}
