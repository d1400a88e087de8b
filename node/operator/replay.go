package operator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/peer"
	"tercet/node/queue"
	"tercet/node/rocketmq"
	"tercet/node/shard"
	"tercet/transport/failpoint"
)

// Replay is one step: it sends a page of dead letters to their origins, and takes each out of its store only once a
// majority has stored the copy. It keeps nothing between steps, and finishes whether or not its caller still listens.
//
// A queue's origin gets the message directly, past every exchange. A group gets it through its retry topic.
func (o *Operator) Replay(s *auth.Session, f api.DeadLetterFilter, done func(api.Replayed, error)) {
	f.MaxBody = 0
	r := &replay{Operator: o, session: s, filter: f, answer: api.Replayed{Places: []api.Place{}, Skipped: []string{}}}
	r.finish = func(err error) { done(r.answer, err) }
	o.openStore(s, f, func(sh shelf, err error) {
		if r.store = sh; err == nil {
			err = r.checkWrite()
		}
		switch {
		case err != nil:
			r.finish(err)
		case f.DryRun:
			r.read()
		default:
			r.prepare(r.then(r.claim))
		}
	})
}

type replay struct {
	*Operator
	session *auth.Session
	filter  api.DeadLetterFilter
	store   shelf
	// retries is the group's topic, if the store is a topic.
	retries *controller.Topic
	// sent has the messages that have reached their origins.
	sent   []sighting
	answer api.Replayed
	finish func(error)
}

func (r *replay) then(next func()) func(error) {
	return func(err error) {
		if err != nil {
			r.finish(err)
		} else {
			next()
		}
	}
}

func (r *replay) retryTopicName() string {
	group, _ := auth.GroupOwning(r.store.Name)
	return auth.RetryPrefix + group
}

func (r *replay) checkWrite() error {
	if r.store.Kind == api.KindQueue {
		return judge(r.session.Check).publish(r.store.Vhost)
	}
	return r.session.Check(auth.Write, auth.SiftedTopic(r.retryTopicName()))
}

// prepare makes what a topic's replay needs: its group's retry topic, and a queue to remember what has been replayed.
func (r *replay) prepare(done func(error)) {
	if r.store.Kind == api.KindQueue {
		r.beforeWriting(api.KindQueue, done)
		return
	}
	if !r.Broker.Supports(peer.LevelMembership) {
		done(fmt.Errorf("%w: upgrade every node first", api.ErrConflict))
		return
	}
	remember := func(topic *controller.Topic, err error) {
		spec := controller.QueueSpec{
			Name: controller.ReplayQueue(r.store.Name), Topic: &r.store.topic.ID, Durable: true, FromStart: true,
			Policy: controller.Policy{Order: controller.InTurn, IgnoresTTL: true},
		}
		if r.retries = topic; err != nil || r.Broker.Queue(spec.Name) != nil {
			done(err)
			return
		}
		r.Broker.ChangeTopology(controller.Topology{CreateQueue: &spec}, func(err error) {
			if r.Broker.Queue(spec.Name) != nil {
				done(nil)
			} else {
				done(cmp.Or(err, controller.ErrUnknownTopic))
			}
		})
	}
	if topic := r.Broker.Topic(r.retryTopicName()); topic != nil {
		remember(topic, nil)
	} else {
		r.Broker.EnsureTopic(rocketmq.TopicSpec(r.retryTopicName(), 1), remember)
	}
}

func (r *replay) claim() {
	r.claimStore(r.store, func(release func(), err error) {
		if finish := r.finish; err == nil {
			r.finish = func(err error) {
				release()
				finish(err)
			}
		}
		r.then(r.read)(err)
	})
}

func (r *replay) read() {
	r.sweepStore(r.session, r.store, r.filter, func(w *sweep, err error) {
		if err == nil && w.shelf.queue == nil && !r.filter.DryRun { // a shard hears of a deletion later than this node
			err = fmt.Errorf("%w: %v has been deleted", api.ErrNotFound, r.store)
		}
		if err != nil {
			r.finish(err)
			return
		}
		r.store = w.shelf
		r.answer.Cursor, r.answer.More = w.cursor(true)
		var movable []sighting
		var origins []*controller.Queue
		for _, m := range w.found {
			if origin, err := r.originOf(m); err != nil {
				r.skip(m, err)
			} else {
				movable, origins = append(movable, m), append(origins, origin)
			}
		}
		if r.filter.DryRun {
			r.report(movable)
			return
		}
		letters := make([]amqp.Letter, len(movable))
		r.Loop.Offload(func() {
			for i, m := range movable {
				letters[i] = r.revive(m, origins[i])
			}
		}, func() { r.send(movable, letters) })
	})
}

// originOf says why a message cannot go back. The queue is nil if it goes to a group.
func (r *replay) originOf(m sighting) (*controller.Queue, error) {
	switch {
	case m.origin == nil:
		return nil, errors.New("the server did not dead-letter it, so its origin is not known")
	case m.holder != 0:
		return nil, errors.New("a consumer holds it")
	case m.size > len(m.content.Value()):
		return nil, broker.ErrTooLarge
	case m.origin.Kind == api.KindGroup && r.retries != nil:
		return nil, cmp.Or(broker.Fits(r.retries, m.content), r.Broker.DiskPressureOn(r.retries.Partitions[:1]))
	case m.origin.Kind == api.KindGroup:
		return nil, nil
	}
	switch q := r.clientQueue(m.origin.Vhost, m.origin.Name); {
	case q == nil:
		return nil, fmt.Errorf("its queue %.255q no longer exists", m.origin.Name)
	case q.Topic != nil:
		return nil, fmt.Errorf("its queue %.255q reads a topic, whose every reader would get it", m.origin.Name)
	default:
		return q, r.Broker.DiskPressureOn(q.Partitions)
	}
}

// revive runs off the loop. Consumers read a retry topic's first queue, whatever its counts.
func (r *replay) revive(m sighting, origin *controller.Queue) amqp.Letter {
	if origin != nil {
		return amqp.Revive(origin, m.content)
	}
	return amqp.Letter{Content: rocketmq.Revive(m.content), Target: broker.Target{Topic: r.retries, Partition: r.retries.Partitions[0]}}
}

func (r *replay) skip(m sighting, why error) {
	r.answer.Skipped = append(r.answer.Skipped, fmt.Sprintf("partition %d, offset %d: %v", m.Partition, m.Offset, why))
}

func (r *replay) send(found []sighting, letters []amqp.Letter) {
	if failpoint.Bug("settle-before-replaying") {
		r.settle(found, func(error) {})
	}
	outcomes := make([]error, len(found))
	await.Each(len(found), func(i int, finished func()) {
		r.Broker.Publish(letters[i].Target, letters[i].Content, onPublished(func(err error) {
			outcomes[i] = err
			finished()
		}))
	}, func() {
		for i, err := range outcomes {
			switch {
			case err == nil:
				r.sent = append(r.sent, found[i])
			case errors.Is(err, shard.ErrTimeout):
				r.skip(found[i], fmt.Errorf("its origin may or may not have it: %w", err))
			default:
				r.skip(found[i], fmt.Errorf("its origin did not take it: %w", err))
			}
		}
		if len(r.sent) > 0 {
			r.session.Audit("replayed dead letters", "kind", r.store.Kind, "vhost", r.store.Vhost, "name", r.store.Name, "messages", len(r.sent))
		}
		r.settle(r.sent, func(err error) {
			if err != nil {
				r.finish(fmt.Errorf("%d messages have reached their origins, and may still be in %v too: %w", len(r.sent), r.store, err))
			} else {
				r.report(r.sent)
			}
		})
	})
}

// settle takes messages out of the store, with a command for each partition.
func (r *replay) settle(sent []sighting, done func(error)) {
	all := make([][]queue.Settlement, len(r.store.partitions))
	for _, m := range sent {
		list := &all[m.Partition]
		if !slices.ContainsFunc(*list, func(s queue.Settlement) bool { return s.Term == m.term }) {
			*list = append(*list, queue.Settlement{Queue: r.store.queue.ID, Partition: r.store.partitions[m.Partition].ID, Term: m.term})
		}
		s := &(*list)[slices.IndexFunc(*list, func(s queue.Settlement) bool { return s.Term == m.term })]
		s.Spans.Add(queue.One(m.Offset))
		s.Bytes += int64(m.size)
	}
	var failure error
	await.Each(len(all), func(i int, finished func()) {
		if len(all[i]) == 0 {
			finished()
			return
		}
		r.Broker.Settle(r.store.partitions[i].Shard, all[i], func(err error) {
			failure = cmp.Or(failure, err)
			finished()
		})
	}, func() { done(failure) })
}

func (r *replay) report(replayed []sighting) {
	for _, m := range replayed {
		r.answer.Places = append(r.answer.Places, m.Place)
	}
	r.answer.Replayed = len(replayed)
	r.finish(nil)
}
