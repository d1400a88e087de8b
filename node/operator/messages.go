package operator

import (
	"cmp"
	"fmt"
	"time"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/partition"
	"tercet/node/rocketmq"
)

// maxQuotaWait keeps a throttled answer within its caller's patience.
const maxQuotaWait = 5 * time.Second

type messageState struct {
	// reads counts the reads of all sweeps, and waitingReads holds those beyond the limit.
	reads        int
	waitingReads []func()
	// replays has the claims on the stores whose first partitions this node leads.
	replays  map[controller.PartitionID]replayClaim
	bindings bindingIndex
}

func (o *Operator) serveMessages() {
	o.messages.replays = map[controller.PartitionID]replayClaim{}
	claimReplay.serve(o, o.grantReplay)
	findHolder.serve(o, o.serveHolder)
}

// A shelf is a topic or a queue, as something to read.
type shelf struct {
	api.Ref
	partitions []controller.Partition
	// topic is nil if the partitions are a queue's own. queue, if set, hides what has left it.
	topic *controller.Topic
	queue *controller.Queue
	// heldFor is set if the one partition is a holding log.
	heldFor controller.PartitionID
}

func topicShelf(topic *controller.Topic) shelf {
	return shelf{Ref: api.Ref{Kind: api.KindTopic, Name: topic.Name}, partitions: topic.Partitions, topic: topic}
}

func (o *Operator) queueShelf(q *controller.Queue) shelf {
	sh := shelf{Ref: refOfQueue(q), partitions: q.Partitions, queue: q}
	if q.Topic != nil {
		sh.topic = o.Broker.TopicByID(*q.Topic)
	}
	return sh
}

func (sh shelf) String() string { return fmt.Sprintf("%s %.255q", sh.Kind, sh.Name) }

func (sh shelf) peek(index int, span partition.Span, maxBytes int) broker.Peek {
	p := broker.Peek{Partition: sh.partitions[index], HeldFor: sh.heldFor, Span: span, MaxBytes: maxBytes}
	if sh.queue != nil {
		p.Queue = sh.queue.ID
	}
	return p
}

func (sh shelf) checkPartition(index int32) error {
	if index < 0 || int(index) >= len(sh.partitions) {
		return fmt.Errorf("%w: %v has partitions 0 to %d", api.ErrInvalid, sh, len(sh.partitions)-1)
	}
	return nil
}

// findShelf catches up with the controller first. The caller has checked the right on the name.
func (o *Operator) findShelf(ref api.Ref, done func(shelf, error)) {
	o.Broker.Refresh(func(err error) {
		topic, q := o.Broker.Topic(ref.Name), o.clientQueue(ref.Vhost, ref.Name)
		switch {
		case ref.Kind == api.KindTopic && topic != nil:
			done(topicShelf(topic), nil)
		case ref.Kind == api.KindQueue && q != nil:
			done(o.queueShelf(q), nil)
		case err != nil:
			done(shelf{}, fmt.Errorf("this node cannot reach the controller: %w", err))
		case ref.Kind == api.KindQueue:
			done(shelf{}, fmt.Errorf("%w: no %v", api.ErrNotFound, auth.Queue(ref.Vhost, ref.Name)))
		default:
			done(shelf{}, fmt.Errorf("%w: no %v", api.ErrNotFound, auth.Topic(ref.Name)))
		}
	})
}

// beforeWriting sees to it that no queue is left which a restart has ended, since what it took would go with it.
func (o *Operator) beforeWriting(kind api.Kind, done func(error)) {
	if kind != api.KindQueue {
		done(nil)
		return
	}
	o.Broker.Freshen(func(err error) {
		if err != nil {
			err = fmt.Errorf("this node cannot learn the cluster's queues: %w", err)
		}
		done(err)
	})
}

// clientQueue is nil for the queues that the server keeps for itself.
func (o *Operator) clientQueue(vhost, name string) *controller.Queue {
	if q := o.Broker.Queue(exchange.Name{Vhost: vhost, Name: name}); q != nil && vhost != "" && !q.Delays() {
		return q
	}
	return nil
}

// A judge is [auth.Session.Check], or else [quietly] the same.
type judge func(auth.Action, auth.Resource) error

// quietly leaves refusals out of the audit log, for what the user did not ask for by name.
func quietly(s *auth.Session) judge {
	return func(action auth.Action, r auth.Resource) error {
		if !s.Allows(action, r) {
			return auth.ErrDenied
		}
		return nil
	}
}

func (check judge) inVhost(action auth.Action, r auth.Resource) error {
	if err := check(auth.Describe, auth.Vhost(r.Vhost)); err != nil {
		return err
	}
	return check(action, r)
}

// name is for reading what has that name, if anything does.
func (check judge) name(ref api.Ref) error {
	switch ref.Kind {
	case api.KindTopic:
		return check(auth.Read, auth.Topic(ref.Name))
	case api.KindQueue:
		return check.inVhost(auth.Read, auth.Queue(ref.Vhost, ref.Name))
	}
	return fmt.Errorf("%w: give the kind topic or queue", api.ErrInvalid)
}

// publish is for writing to a queue by its name, as through the nameless exchange.
func (check judge) publish(vhost string) error {
	return check.inVhost(auth.Write, auth.Exchange(vhost, exchange.Default))
}

// checkReadable is for what a queue holds. An exclusive one's messages are for its connection alone.
func (o *Operator) checkReadable(check judge, q *controller.Queue) error {
	if q.Owner != nil {
		if err := check(auth.Alter, auth.Cluster()); err != nil {
			return fmt.Errorf("the queue is exclusive: %w", err)
		}
	}
	if action, r, guarded := o.AMQP.ContentRight(auth.Read, q); guarded {
		return check(action, r)
	}
	return nil
}

// openShelf finds one that the user may read.
func (o *Operator) openShelf(s *auth.Session, ref api.Ref, done func(shelf, error)) {
	if err := judge(s.Check).name(ref); err != nil {
		done(shelf{}, err)
		return
	}
	o.findShelf(ref, func(sh shelf, err error) {
		if err == nil && sh.queue != nil {
			err = o.checkReadable(s.Check, sh.queue)
		}
		done(sh, err)
	})
}

// afterQuota counts bytes against the user's quota, and waits for as long as that says.
func (o *Operator) afterQuota(s *auth.Session, direction auth.Direction, bytes int, next func()) {
	if wait := s.Charge(direction, bytes); wait > 0 {
		o.Loop.After(min(wait, maxQuotaWait), next)
	} else {
		next()
	}
}

// present may be called off the loop.
func (m *sighting) present() api.Message {
	d := amqp.Describe(m.content)
	shown := api.Message{
		Partition: m.Partition, Offset: m.Offset, Time: m.millis, StoredAt: m.storedAt, ID: cmp.Or(d.ID, rocketmq.UniqueKey(m.content)),
		Key: api.BytesOf(d.Key), Headers: make([]api.Header, len(d.Headers)), Body: api.BytesOf(m.content.Value()), Size: m.size,
	}
	for i, h := range d.Headers {
		shown.Headers[i] = api.Header{Name: h.Key, Value: api.BytesOf(h.Value)}
	}
	return shown
}
