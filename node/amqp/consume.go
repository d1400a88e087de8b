package amqp

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/lease"
)

const (
	// These stand for no prefetch.
	mostPrefetch       = 1<<16 - 1
	mostQuorumPrefetch = 2000
	maxConsumers       = 1 << 14
	maxNodeConsumers   = 1 << 18
)

// consuming is a channel's part in that.
type consuming struct {
	consumers []*consumer
	// prefetch limits each consumer, and sharedPrefetch all together. Both apply at once.
	prefetch, sharedPrefetch int
	// held counts the deliveries to consumers that await a verdict, or its commit.
	held   int
	waking bool

	lastDelivery uint64
	// unacked rises by tag. concluded counts those in it that have had their verdict.
	unacked      []outstanding
	concluded    int
	nextDeadline time.Duration
}

// A consumer is a [lease.Sink]. That of a stream also has a reader, and that of direct replies only a token.
type consumer struct {
	channel *channel
	tag     string
	queue   *controller.Queue
	noAck   bool
	timeout time.Duration
	held    int

	lease  *lease.Consumer
	stream *streamReader
	token  uint64
}

func (s *Server) randomName(prefix string) string {
	random := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, s.Loop.Rand().Uint64()), s.Loop.Rand().Uint64())
	return prefix + base64.RawURLEncoding.EncodeToString(random)
}

func (ch *channel) setQos(m *amqp091.BasicQos) *amqp091.Error {
	if m.PrefetchSize != 0 {
		return amqp091.NotImplemented.Errorf("prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	if m.Global {
		ch.sharedPrefetch = int(m.PrefetchCount)
	} else {
		ch.prefetch, ch.sharedPrefetch = int(m.PrefetchCount), 0
	}
	ch.send(&amqp091.BasicQosOK{})
	ch.wakeConsumers()
	return nil
}

func (ch *channel) consumerOf(tag string) *consumer {
	if at := slices.IndexFunc(ch.consumers, func(c *consumer) bool { return c.tag == tag }); at >= 0 {
		return ch.consumers[at]
	}
	return nil
}

func (ch *channel) consume(m *amqp091.BasicConsume) *amqp091.Error {
	c := &consumer{channel: ch, tag: m.ConsumerTag, noAck: m.NoAck}
	switch {
	case !ch.conn.listening():
		return nil
	case c.tag == "":
		c.tag = ch.server.randomName("amq.ctag-")
	case ch.consumerOf(c.tag) != nil:
		return amqp091.NotAllowed.Errorf("attempt to reuse consumer tag '%s'", c.tag)
	}
	if len(ch.consumers) >= maxConsumers {
		return amqp091.NotAllowed.Errorf("a channel may have %d consumers at most", maxConsumers)
	}
	if count, _ := ch.server.Broker.Leases().Count(); count >= maxNodeConsumers {
		return amqp091.NotAllowed.Errorf("a node may have %d consumers at most", maxNodeConsumers)
	}
	if m.Queue == replyQueue {
		return ch.consumeReplies(c, m)
	}
	var err *amqp091.Error
	if c.queue, err = ch.findReadable(m.Queue, auth.Read); err != nil {
		return err
	}
	args := arguments{table: m.Arguments, of: "consumer of " + describe("queue", c.queue.Name)}
	terms := lease.Terms{Exclusive: m.Exclusive, Settled: m.NoAck}
	if priority := args.integer("x-priority", -1<<63, 1<<63-1); priority != nil {
		terms.Priority = *priority
	}
	if c.timeout = ch.server.ackTimeout(c.queue, args.integer(argConsumerTimeout, 1, maxTTLMillis)); args.err != nil {
		return args.err
	}
	if c.queue.Stream != nil {
		return ch.consumeStream(c, m, terms)
	}
	ch.attach(c, m, terms)
	return nil
}

func (s *Server) ackTimeout(q *controller.Queue, millis *int64) time.Duration {
	if millis != nil {
		return time.Duration(*millis) * time.Millisecond
	}
	if own, has := amqp091.Integer(argumentsOf(q).Get(argConsumerTimeout)); has {
		return time.Duration(own) * time.Millisecond
	}
	return s.AckTimeout
}

func (ch *channel) attach(c *consumer, m *amqp091.BasicConsume, terms lease.Terms) {
	ch.busy, ch.consumers = true, append(ch.consumers, c)
	c.lease = ch.server.Broker.Leases().Consume(c.queue, terms, c, func(err error) {
		switch {
		case errors.Is(err, lease.ErrExclusive):
			ch.fail(amqp091.AccessRefused.Errorf("%s in exclusive use", describe("queue", c.queue.Name)))
		case err != nil:
			ch.fail(queueError(c.queue, err))
		default:
			if !m.NoWait {
				ch.send(&amqp091.BasicConsumeOK{ConsumerTag: c.tag})
			}
			if c.stream != nil {
				c.stream.start()
			}
			ch.server.Loop.Later(ch.resume)
		}
	})
}

// room is how many deliveries the client takes now.
func (c *consumer) room() int {
	switch ch := c.channel; {
	case ch.closed || !ch.conn.takesMessages() || ch.conn.paused(auth.Out):
		return 0
	case c.noAck:
		return mostPrefetch
	}
	return c.creditLeft()
}

// creditLeft is how many more deliveries its prefetch allows.
func (c *consumer) creditLeft() int {
	ch, limit := c.channel, mostPrefetch
	switch {
	case ch.prefetch > 0:
		limit = ch.prefetch
	case isQuorum(c.queue):
		limit = mostQuorumPrefetch
	}
	if ch.sharedPrefetch > 0 {
		return min(limit-c.held, ch.sharedPrefetch-ch.held)
	}
	return limit - c.held
}

// Room implements [lease.Sink].
func (c *consumer) Room() int {
	if c.stream != nil {
		return 0
	}
	return c.room()
}

// Deliver implements [lease.Sink].
func (c *consumer) Deliver(d *lease.Delivery) {
	c.deliver(c.channel.server.present(c.queue, d), d)
}

func (c *consumer) deliver(v view, d *lease.Delivery) {
	ch := c.channel
	if ch.lastDelivery++; !c.noAck {
		ch.expectVerdict(outstanding{tag: ch.lastDelivery, delivery: d, consumer: c}, c.timeout)
	}
	if !ch.refused {
		ch.conn.sendDelivery(ch.number, c.tag, ch.lastDelivery, d != nil && d.Redelivered, v)
		ch.conn.charge(auth.Out, len(v.properties)+len(v.body))
		ch.server.Broker.Meter(broker.AMQP).Delivered(1, len(v.body))
	}
}

// Ended implements [lease.Sink].
func (c *consumer) Ended(error) {
	if ch := c.channel; c.leave() && ch.conn.hearsCancel {
		ch.send(&amqp091.BasicCancel{ConsumerTag: c.tag, NoWait: true})
	}
}

// leave reports whether it was still on its channel.
func (c *consumer) leave() bool {
	ch := c.channel
	at := slices.Index(ch.consumers, c)
	if at < 0 {
		return false
	}
	if ch.consumers = slices.Delete(ch.consumers, at, at+1); c.stream != nil {
		c.stream.stop()
	}
	delete(ch.server.requesters, c.token)
	return true
}

func (c *consumer) cancel(done func()) {
	if c.leave(); c.lease != nil {
		c.lease.Cancel(done)
	} else {
		done()
	}
}

func (ch *channel) cancel(m *amqp091.BasicCancel) {
	answer := func() { ch.answer(m.NoWait, &amqp091.BasicCancelOK{ConsumerTag: m.ConsumerTag}) }
	if c := ch.consumerOf(m.ConsumerTag); c != nil {
		ch.busy = true
		c.cancel(answer)
	} else {
		answer()
	}
}

func (ch *channel) cancelAll(done func()) {
	var cancels await.Countdown
	for len(ch.consumers) > 0 {
		cancels.Add()
		ch.consumers[0].cancel(cancels.Done)
	}
	ch.server.Loop.Later(func() { cancels.Then(done) })
}

func (c *consumer) wake() {
	if c.stream != nil {
		c.stream.pump()
	} else if c.lease != nil {
		c.lease.Wake()
	}
}

// wakeConsumers starts with a different one each time, since they may share their room.
func (ch *channel) wakeConsumers() {
	ch.waking = false
	first := int(ch.lastDelivery % uint64(max(len(ch.consumers), 1)))
	for i := range ch.consumers {
		ch.consumers[(first+i)%len(ch.consumers)].wake()
	}
}

func (ch *channel) wakeConsumersLater() {
	if !ch.waking {
		ch.waking = true
		ch.server.Loop.Later(ch.wakeConsumers)
	}
}
