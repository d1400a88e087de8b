package operator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/lease"
)

// queuesEach is how many queues a list deals with in one turn.
const queuesEach = 2000

// A queueView is a queue, and what its shards say of it.
type queueView struct {
	*controller.Queue
	lanes []*readerLane
	line  api.Queue
	// takers is filled in only for one queue at a time.
	takers []nodeTaker
}

type nodeTaker struct {
	amqp.Taker
	node int32
}

func refOfQueue(q *controller.Queue) api.Ref {
	return api.Ref{Kind: api.KindQueue, Vhost: q.Vhost, Name: q.Name.Name}
}

// showsQueue asks for the rights with which an AMQP client could count its messages.
func (o *Operator) showsQueue(s *auth.Session, q *controller.Queue) bool {
	if s.Unlimited() {
		return true
	}
	if action, r, needed := o.AMQP.ContentRight(auth.Read, q); needed && !s.Allows(action, r) {
		return false
	}
	return seesInVhost(s, auth.Queue(q.Vhost, q.Name.Name))
}

// queueFor checks the rights, and only then says whether there is such a queue.
func (o *Operator) queueFor(s *auth.Session, action auth.Action, vhost, name string, done func(*controller.Queue, error)) {
	r, err := auth.Queue(vhost, name), s.Check(auth.Describe, auth.Vhost(vhost))
	if err == nil && (action != auth.Describe || !s.Allows(auth.Create, r)) {
		err = s.Check(action, r)
	}
	if err != nil {
		done(nil, err)
		return
	}
	o.afterRefresh(func() {
		q := o.clientQueue(vhost, name)
		if q == nil {
			done(nil, fmt.Errorf("%w: there is no %v", api.ErrNotFound, r))
			return
		}
		if onContent, content, needed := o.AMQP.ContentRight(auth.Read, q); needed && (action != auth.Delete || q.Topic == nil) {
			err = s.Check(onContent, content)
		}
		done(q, err)
	})
}

// gaugeQueues gives a view of each.
func (o *Operator) gaugeQueues(queues []*controller.Queue, unconfirmed bool, done func([]*queueView)) {
	var views []*queueView
	var lanes []*readerLane
	for _, q := range queues {
		v := &queueView{Queue: q, line: api.Queue{Vhost: q.Vhost, Name: q.Name.Name}}
		var topic *controller.Topic
		if q.Topic != nil {
			if topic = o.Broker.TopicByID(*q.Topic); topic != nil {
				v.line.Topic = topic.Name
			}
		}
		v.lanes = lanesOfQueue(q, topic)
		views, lanes = append(views, v), append(lanes, v.lanes...)
	}
	o.gaugeLanes(lanes, unconfirmed, func() {
		for _, v := range views {
			v.sumUp()
		}
		done(views)
	})
}

func (v *queueView) sumUp() {
	for _, l := range v.lanes {
		v.line.Ready, v.line.Unacknowledged = v.line.Ready+l.Lane.Ready, v.line.Unacknowledged+l.Lane.Held
		if v.line.Consumers = max(v.line.Consumers, l.Lane.Consumers); v.Stream != nil {
			l.Lag, l.Age, l.Lane.Outflow = 0, 0, 0 // reading takes nothing from it
		}
	}
	v.line.Flow = flowOf(v.lanes, 0)
}

func (o *Operator) lineOfQueue(v *queueView) api.Queue {
	line := v.line
	line.Type, _ = amqp.Declared(v.Queue)
	line.Leader = max(o.replicasOf(v.Home()).Leader, 0)
	return line
}

// Queues lists those of a vhost, or of all for an empty one. It asks only about the page, unless that is sorted by lag.
func (o *Operator) Queues(s *auth.Session, vhost string, page api.Page, done func(api.Queues, error)) {
	var matching []*controller.Queue
	var views []*queueView
	list := func() {
		if page.Sort == "lag" {
			slices.SortStableFunc(views, func(a, b *queueView) int { return byLongestWait(a.line.Flow, b.line.Flow) })
			views = api.Cut(page, views)
		}
		lines := make([]api.Queue, len(views))
		for i, v := range views {
			lines[i] = o.lineOfQueue(v)
		}
		done(api.Queues{Queues: lines, Total: len(matching)}, s.Err())
	}
	gauge := func() {
		wanted := matching
		if page.Sort != "lag" {
			wanted = api.Cut(page, matching)
		}
		o.gaugeQueues(wanted, false, func(gauged []*queueView) {
			views = gauged
			list()
		})
	}
	o.afterRefresh(func() {
		o.withQueueIndex(func(index *queueIndex) {
			inBatches(o, index.all, queuesEach, func(part []*controller.Queue, next func(bool)) {
				for _, q := range part {
					if (vhost == "" || q.Vhost == vhost) && page.Matches(q.Name.Name) && o.showsQueue(s, q) {
						matching = append(matching, q)
					}
				}
				next(true)
			}, gauge)
		})
	})
}

// viewQueue adds its consumers, from every node that answers.
func (o *Operator) viewQueue(s *auth.Session, vhost, name string, done func(*queueView, error)) {
	o.queueFor(s, auth.Describe, vhost, name, func(q *controller.Queue, err error) {
		if err != nil {
			done(nil, err)
			return
		}
		o.gaugeQueues([]*controller.Queue{q}, false, func(views []*queueView) {
			listTakers.askAll(o, q.ID, func(answers []nodeAnswer[[]amqp.Taker]) {
				for _, a := range answers {
					for _, t := range a.answer {
						views[0].takers = append(views[0].takers, nodeTaker{t, a.node})
					}
				}
				done(views[0], nil)
			})
		})
	})
}

// Queue describes one.
func (o *Operator) Queue(s *auth.Session, vhost, name string, done func(api.QueueDetail, error)) {
	o.viewQueue(s, vhost, name, func(v *queueView, err error) {
		if err != nil {
			done(api.QueueDetail{}, err)
			return
		}
		detail := api.QueueDetail{
			Queue: o.lineOfQueue(v), Durable: v.Durable, Exclusive: v.Owner != nil, AutoDelete: v.Policy.AutoDelete,
			Replicas: slices.Clone(o.replicasOf(v.Home()).Replicas), ConsumerList: []api.QueueConsumer{},
		}
		_, detail.Arguments = amqp.Declared(v.Queue)
		for _, t := range v.takers {
			if t.Tag != "" {
				detail.ConsumerList = append(detail.ConsumerList, v.describeTaker(t))
			}
		}
		done(detail, nil)
	})
}

func (v *queueView) describeTaker(t nodeTaker) api.QueueConsumer {
	c := api.QueueConsumer{Tag: t.Tag, Address: t.Address, User: t.User, Node: t.node, Prefetch: t.Prefetch, Held: t.Held}
	if l := laneOfPartition(v.lanes, t.Partition); l != nil {
		c.Oldest = &api.Holding{Partition: l.index, Offset: t.Offset, Seconds: t.Oldest.Round(time.Millisecond).Seconds()}
	}
	if v.Stream != nil {
		c.Behind = max(v.lanes[0].End-t.Next, 0)
	}
	return c
}

func laneOfPartition(lanes []*readerLane, id controller.PartitionID) *readerLane {
	if at := slices.IndexFunc(lanes, func(l *readerLane) bool { return l.spot.Partition == id }); at >= 0 {
		return lanes[at]
	}
	return nil
}

func refuseIfExclusive(q *controller.Queue) error {
	if q != nil && q.Owner != nil {
		return fmt.Errorf("%w: the queue is exclusive to one connection, and goes when that closes", api.ErrConflict)
	}
	return nil
}

// PurgeQueue drops the messages that no consumer holds.
func (o *Operator) PurgeQueue(s *auth.Session, vhost, name string, done func(api.Purged, error)) {
	o.queueFor(s, auth.Read, vhost, name, func(q *controller.Queue, err error) {
		if err = cmp.Or(err, refuseIfExclusive(q)); err == nil && q.Stream != nil {
			err = fmt.Errorf("%w: a stream cannot be purged; its retention removes messages", api.ErrConflict)
		}
		if err != nil {
			done(api.Purged{}, err)
			return
		}
		o.Broker.Leases().Purge(q, func(purged lease.Census, err error) {
			broker.Audit(s, err, "purged a queue", "vhost", vhost, "queue", name, "messages", purged.Messages)
			if errors.Is(err, controller.ErrUnknownQueue) {
				err = fmt.Errorf("%w: the queue has just been deleted", api.ErrNotFound)
			}
			done(api.Purged{Messages: purged.Messages}, err)
		})
	})
}

// DeleteQueue deletes one with its messages and its bindings, and cancels its consumers.
func (o *Operator) DeleteQueue(s *auth.Session, vhost, name string, done func(error)) {
	o.queueFor(s, auth.Delete, vhost, name, func(q *controller.Queue, err error) {
		if err = cmp.Or(err, refuseIfExclusive(q)); err != nil {
			done(err)
			return
		}
		o.Broker.ChangeTopology(controller.Topology{DeleteQueue: q.ID}, func(err error) {
			broker.Audit(s, err, "deleted a queue", "vhost", vhost, "queue", name)
			done(err)
		})
	})
}
