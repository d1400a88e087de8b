package workload

import (
	"cmp"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/checker"
	"tercet/node/amqp091"
	"tercet/node/remoting"
)

const (
	maxUnconfirmed = 40
	meanBurst      = 5
	directReplyTo  = "amq.rabbitmq.reply-to"
	// amqpBornHeader is how a Kafka reader knows a message that came through AMQP.
	amqpBornHeader = "tercet.amqp"
)

// An amqpPublish has an attempt too if it is for a topic, since the checkers of logs judge that.
type amqpPublish struct {
	checker.Publish
	attempt  *checker.Attempt
	answered bool
}

// amqpDigest covers the body, and the properties that no queue may change.
func amqpDigest(p *amqp091.Properties, body []byte) uint64 {
	trace, _ := amqp091.Text(p.Headers.Get("trace"))
	labels := slices.Concat([]byte{p.DeliveryMode, p.Priority}, []byte(p.Type+"/"+p.CorrelationID+"/"+p.AppID+"/"+trace))
	return uint64(crc32.Checksum(labels, castagnoli))<<32 | uint64(crc32.Checksum(body, castagnoli))
}

// publish sends a new message. The caller has filled in what is special about it.
func (ch *amqpChannel) publish(route amqpRoute, p *amqpPublish, properties amqp091.Properties, body []byte) {
	p.Start, p.Channel, p.ID = ch.now(), ch.record, idOf(body)
	p.Route, p.Queues = route.exchange+"/"+route.key, route.queues
	if route.exchange == directExchange && route.key == lateKey && ch.w.amqp.LateBinding {
		if bound := ch.w.amqp.lateBound; bound > 0 && bound < ch.viewed {
			p.Queues = append(slices.Clone(p.Queues), lateQueue)
		} else {
			p.Maybe = []string{lateQueue}
		}
	}
	// The message says where it was sent, and through which node.
	properties.Type, properties.AppID = p.Route, strconv.Itoa(int(ch.node))
	properties.DeliveryMode, properties.Priority = pick[uint8](ch.rng, 1, 2, 2), p.Priority
	p.Digest = amqpDigest(&properties, body)
	if ch.transactional {
		p.Outcome = checker.Refused
	}
	ch.history.RecordPublish(&p.Publish)
	if ch.confirming || ch.transactional {
		ch.published, ch.unconfirmed = append(ch.published, p), ch.unconfirmed+1
	}
	frames := amqp091.AppendMethod(make([]byte, 0, len(body)+256), ch.number,
		&amqp091.BasicPublish{Exchange: route.exchange, Key: route.key, Mandatory: p.Mandatory})
	frames = amqp091.AppendHeader(frames, ch.number, len(body), properties.Append(nil))
	ch.write(amqp091.AppendBody(frames, ch.number, body, ch.frameMax))
}

// publishAny draws a route and a message for it.
func (ch *amqpChannel) publishAny() {
	a, rng := &ch.w.amqp, ch.rng
	if a.Topic && ch.confirming && chance(rng, 20) && ch.w.countPartitions(a.topic) > 0 {
		ch.publishToTopic()
		return
	}
	route := pick(rng, a.routes...)
	// A refusal would fail the whole commit.
	if ch.transactional && slices.Contains(route.queues, boundedQueue) {
		route = a.routes[0]
	}
	if ch.confirming && chance(rng, 4) {
		route = unroutable
	}
	p, properties := &amqpPublish{}, amqp091.Properties{Headers: route.headers}
	p.Mandatory = chance(rng, 50) && ch.confirming && route.exchange != delayedExchange
	switch {
	case route.exchange == delayedExchange:
		delay := between(rng, 1, a.DelayMillis)
		p.Delay, properties.Headers = millis(delay), properties.Headers.With("x-delay", int32(delay))
	case slices.Contains(route.queues, ttlQueue) && chance(rng, 50):
		ttl := between(rng, 1, 2*a.TTLMillis)
		p.TTL, properties.Expiration = millis(ttl), strconv.Itoa(ttl)
	case slices.Contains(route.queues, loneQueue) && a.Priorities:
		p.Priority = uint8(between(rng, 0, maxPriority))
	}
	record := ch.w.newRecord()
	if len(record.Headers) > 0 {
		properties.Headers = properties.Headers.With("trace", record.Headers[0].Value)
	}
	ch.publish(route, p, properties, record.Value)
}

// publishToTopic sends a message like those of RocketMQ's senders, for the readers of every protocol.
func (ch *amqpChannel) publishToTopic() {
	w := ch.w
	topic, record, tag, size := w.amqp.topic, w.newRecord(), pick(ch.rng, tags[:3]...), ch.rng.IntN(100)
	headers := table(remoting.PropertyTags, tag, sizeName, int32(size))
	partition := checker.Partition{Topic: topic, Index: checker.AnyPartition}
	if len(record.Key) > 0 {
		headers = headers.With("x-key", string(record.Key))
		if !w.config.Grow || topic != w.topics[0] {
			partitioner := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
			partition.Index = int32(partitioner.Partition(&kgo.Record{Key: record.Key}, w.countPartitions(topic)))
		}
	}
	sum := portable(record.Key, record.Value, tag, strconv.Itoa(size))
	send := &checker.Send{Client: ch.name, Partition: partition, Messages: []checker.Message{
		{ID: w.lastMessage, Digest: sum, Portable: sum, Class: classOf(tag, size >= 50)},
	}}
	ch.history.RecordSend(send)
	p := &amqpPublish{attempt: ch.history.RecordAttempt(send, ch.serial, ch.now())}
	ch.publish(amqpRoute{exchange: topicsExchange, key: topic}, p, amqp091.Properties{Headers: headers}, record.Value)
}

// confirmed takes the node's answer to one publish, or to all up to it that have none yet.
func (ch *amqpChannel) confirmed(tag uint64, multiple bool, answer checker.Answer) {
	if !ch.confirming || tag == 0 || tag > uint64(len(ch.published)) {
		ch.violation("a %s came for tag %d, after %d publishes", answer, tag, len(ch.published))
		return
	}
	last := ch.published[tag-1]
	for i := 0; multiple && i < int(tag)-1; i++ {
		if p := ch.published[i]; !p.answered {
			ch.conclude(p, answer)
		}
	}
	// A multiple answer may name a tag that has had its own.
	if !multiple || !last.answered {
		ch.conclude(last, answer)
	}
	ch.record.OpenUntil = max(ch.record.OpenUntil, last.Start)
}

func (ch *amqpChannel) conclude(p *amqpPublish, answer checker.Answer) {
	a := &ch.w.amqp
	if ch.history.RecordAnswer(&p.Publish, answer, ch.now()); !p.answered {
		p.answered = true
		ch.unconfirmed--
	}
	switch {
	case answer == checker.Nack:
		ch.note("message %d is nacked", p.ID)
		if slices.Contains(p.Queues, boundedQueue) {
			a.count(refusals)
		}
	case p.attempt != nil:
		p.attempt.End, p.attempt.Outcome = ch.now(), checker.Accepted
		ch.w.acked++
		a.count(topicConfirms)
	case len(p.Queues) > 0:
		ch.w.acked++
		a.count(confirms)
	}
}

func (ch *amqpChannel) returned(m *amqp091.BasicReturn, content *amqpContent) {
	id := idOf(content.body)
	i := slices.IndexFunc(ch.published, func(p *amqpPublish) bool { return p.ID == id })
	if i < 0 || m.Code != amqp091.NoRoute || ch.published[i].Digest != amqpDigest(&content.properties, content.body) {
		ch.violation("message %d was returned with code %d, but not as it was published", id, m.Code)
		return
	}
	ch.history.RecordAnswer(&ch.published[i].Publish, checker.Return, ch.now())
	ch.w.amqp.count(returns)
}

// vouchForPublishes takes a prompt close-ok for the confirm of each recent publish that no queue could refuse.
func (ch *amqpChannel) vouchForPublishes() {
	for _, p := range ch.published {
		if ch.confirming && !p.answered && ch.now()-p.Start < closePatience &&
			len(p.Queues) > 0 && !slices.Contains(p.Queues, boundedQueue) {
			ch.conclude(p, checker.Confirm)
		}
	}
}

// endTransaction commits the channel's publishes and settlements, or rolls them back.
func (ch *amqpChannel) endTransaction(commit bool) {
	published := ch.published
	ch.published, ch.unconfirmed = nil, 0
	if !commit {
		ch.call(&amqp091.TxRollback{})
		return
	}
	for _, p := range published {
		if ch.open() {
			p.Start, p.Outcome = ch.now(), checker.Unknown
		}
	}
	if ch.call(&amqp091.TxCommit{}) == nil {
		return
	}
	ch.vouch()
	for _, p := range published {
		p.answered = true
		ch.conclude(p, checker.Confirm)
	}
	if len(published) > 0 {
		ch.w.amqp.count(txCommits)
	}
}

func (ch *amqpChannel) selectConfirms() bool {
	ch.confirming = ch.call(&amqp091.ConfirmSelect{}) != nil
	return ch.confirming
}

// awaitConfirms has no time limit, so an answer that never comes stalls the run.
func (ch *amqpChannel) awaitConfirms(atMost int) {
	ch.await(func() bool { return !ch.open() || ch.unconfirmed <= atMost })
}

// servePublisher is [client.serveAMQP] for a task that publishes until the faults have ended.
func (c *client) servePublisher(task func(*amqpChannel)) {
	w := c.w
	c.goal = "have each of its publishes answered"
	c.await(func() bool { return w.amqp.declared })
	c.serveAMQP(func() bool { return w.phase > running }, func(ch *amqpChannel) {
		if task(ch); ch.confirming && (w.phase > running || chance(c.rng, 50)) {
			ch.awaitConfirms(0)
		}
		ch.leave()
	})
}

// runPublisher sends bursts of messages by every route, with confirms or in transactions.
func runPublisher(c *client, transactional bool) {
	a := &c.w.amqp
	interval := time.Duration(meanBurst*(a.Publishers+a.TxPublishers)) * time.Second / time.Duration(a.MessagesPerSecond)
	c.servePublisher(func(ch *amqpChannel) {
		if ch.refresh(); transactional {
			ch.transactional = ch.call(&amqp091.TxSelect{}) != nil
		} else {
			ch.selectConfirms()
		}
		for end := ch.drawEnd(); ch.open() && c.w.phase == running; {
			if ch.viewed <= a.lateBound && !ch.refresh() {
				return
			}
			for range between(c.rng, 1, 2*meanBurst-1) {
				ch.publishAny()
			}
			if c.now() >= end {
				return
			}
			if transactional {
				ch.endTransaction(chance(c.rng, 85))
			}
			ch.awaitConfirms(maxUnconfirmed)
			c.sleep(around(c.rng, interval))
		}
	})
}

// runRequester sends requests whose replies come to an exclusive queue, or by direct reply-to.
func runRequester(c *client, direct bool) {
	const interval = 1200 * time.Millisecond
	a := &c.w.amqp
	c.servePublisher(func(ch *amqpChannel) {
		replyTo := directReplyTo
		if direct {
			ch.refresh()
		} else if declared, ok := ch.call(&amqp091.QueueDeclare{Exclusive: true}).(*amqp091.QueueDeclareOK); ok {
			replyTo, a.mailboxes = declared.Queue, append(a.mailboxes, declared.Queue)
		}
		// The queue goes if its node seems to have gone.
		inbox := ch.consume(mailbox, &amqp091.BasicConsume{Queue: replyTo, NoAck: true}, amqp091.NotFound)
		ch.selectConfirms()
		for end := ch.drawEnd(); ch.open() && !inbox.Cancelled && c.now() < end && c.w.phase == running; {
			body := c.w.newRecord().Value
			properties := amqp091.Properties{ReplyTo: replyTo, CorrelationID: strconv.FormatUint(idOf(body), 10)}
			ch.publish(amqpRoute{key: requestQueue, queues: []string{requestQueue}}, &amqpPublish{}, properties, body)
			ch.awaitConfirms(maxUnconfirmed)
			c.sleep(around(c.rng, interval))
		}
	})
}

func (ch *amqpChannel) reply(to *amqpDelivery) {
	if to.replyTo == "" {
		ch.fault("request %d came with no reply-to", to.ID)
	}
	p := &amqpPublish{Publish: checker.Publish{Request: to.ID}}
	properties := amqp091.Properties{CorrelationID: strconv.FormatUint(to.ID, 10)}
	ch.publish(amqpRoute{key: cmp.Or(to.replyTo, "nowhere")}, p, properties, ch.w.newRecord().Value)
}
