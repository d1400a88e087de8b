package workload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tercet/checker"
	"tercet/node/amqp091"
	"tercet/node/remoting"
)

// getTag stands for the consumer tag of the basic.get under way.
const getTag = "(get)"

// An amqpConsumer has a tag while messages may come for it.
type amqpConsumer struct {
	checker.Consumer
	tag   string
	polls bool
	// next is the offset after the last that came from a stream.
	next int64
}

// An amqpDelivery is a receipt, with what it takes to answer it.
type amqpDelivery struct {
	checker.Receipt
	tag     uint64
	replyTo string
}

func (ch *amqpChannel) newConsumer(queue string, noAck bool) *amqpConsumer {
	c := &amqpConsumer{Consumer: checker.Consumer{Channel: ch.record, Queue: queue, NoAck: noAck}}
	if c.Start = ch.now(); ch.open() {
		ch.history.RecordConsumer(&c.Consumer)
		ch.consumers = append(ch.consumers, c)
	}
	return c
}

// consume starts a consumer of the queue that the checkers know by that name. If that fails the channel has ended.
func (ch *amqpChannel) consume(name string, m *amqp091.BasicConsume, legal ...amqp091.Code) *amqpConsumer {
	c := ch.newConsumer(name, m.NoAck)
	c.From, _ = amqp091.Integer(m.Arguments.Get("x-stream-offset"))
	c.next = c.From
	if started, ok := ch.call(m, legal...).(*amqp091.BasicConsumeOK); ok {
		c.tag = started.ConsumerTag
	}
	return c
}

func (ch *amqpChannel) cancelAll() {
	for len(ch.consumers) > 0 {
		c := ch.consumers[0]
		c.End, c.Quit = min(c.End, ch.now()), ch.open()
		if ch.call(&amqp091.BasicCancel{ConsumerTag: c.tag}) == nil {
			return
		}
		c.Gone, ch.consumers = ch.now(), ch.consumers[1:]
	}
}

func (ch *amqpChannel) consumerWith(tag string) *amqpConsumer {
	if i := slices.IndexFunc(ch.consumers, func(c *amqpConsumer) bool { return c.tag == tag }); i >= 0 {
		return ch.consumers[i]
	}
	ch.violation("a method came for the consumer %q, which the channel does not have", tag)
	return nil
}

func (ch *amqpChannel) cancelled(tag string) {
	if c := ch.consumerWith(tag); c != nil {
		ch.note("its consumer of %s is cancelled", c.Queue)
		c.End, c.Cancelled = min(c.End, ch.now()), true
	}
}

// get asks for one message, and reports whether one came.
func (ch *amqpChannel) get(queue string, noAck bool) bool {
	var c *amqpConsumer
	if i := slices.IndexFunc(ch.consumers, func(c *amqpConsumer) bool { return c.polls && c.Queue == queue }); i >= 0 {
		c = ch.consumers[i]
	} else {
		c = ch.newConsumer(queue, noAck)
	}
	c.tag, c.polls = getTag, true
	_, got := ch.call(&amqp091.BasicGet{Queue: queue, NoAck: noAck}).(*amqp091.BasicGetOK)
	c.tag = ""
	return got
}

// qos sets the channel's limit. Its answer also proves that the channel was open, and so held what it had.
func (ch *amqpChannel) qos(limit int) {
	ch.nextPrefetch = limit
	if ch.call(&amqp091.BasicQos{PrefetchCount: uint16(limit), Global: ch.record.SharedPrefetch}) != nil {
		ch.prefetch = limit
	}
}

func (ch *amqpChannel) delivered(m *amqp091.BasicDeliver, content *amqpContent) {
	c := ch.consumerWith(m.ConsumerTag)
	if c == nil {
		return
	}
	if ch.lastTag++; m.Tag != ch.lastTag {
		ch.violation("a delivery has tag %d, where %d was due", m.Tag, ch.lastTag)
		return
	}
	d := &amqpDelivery{tag: m.Tag, replyTo: content.properties.ReplyTo}
	d.Receipt = checker.Receipt{At: ch.now(), Consumer: &c.Consumer, ID: idOf(content.body), Redelivered: m.Redelivered}
	if !c.NoAck && !c.polls && ch.prefetch > 0 && ch.nextPrefetch > 0 {
		d.Prefetch = max(ch.prefetch, ch.nextPrefetch)
	}
	if problem := ch.w.amqp.describe(&d.Receipt, m, content); problem != "" {
		ch.fault("message %d from queue %s %s; its headers are %v", d.ID, c.Queue, problem, content.properties.Headers)
	}
	if ch.w.env.Note != nil {
		ch.note("gets message %d from %s as tag %d; redelivered: %t %s", d.ID, c.Queue, m.Tag, m.Redelivered, d.Death.Reason)
	}
	if !ch.w.amqp.swept {
		ch.history.RecordReceipt(&d.Receipt)
	}
	if c.next = d.Offset + 1; c.NoAck || ch.closing {
		d.Released = ch.now()
	} else {
		ch.held = append(ch.held, d)
	}
	ch.tallyDelivery(c, d, m.Key, &content.properties)
}

// describe fills in what the message says of itself, and returns what is wrong with its form.
func (a *amqpState) describe(r *checker.Receipt, m *amqp091.BasicDeliver, content *amqpContent) (problem string) {
	p, headers := &content.properties, content.properties.Headers
	address, numbered := m.Exchange+"/"+m.Key, true
	r.Digest = amqpDigest(p, content.body)
	wanted := p.Type
	switch r.Consumer.Queue {
	case streamQueue:
		r.Offset, numbered = amqp091.Integer(headers.Get("x-stream-offset"))
	case topicQueue:
		wanted = topicsExchange + "/" + a.topic
		r.Digest = portable([]byte(textOf(headers, "x-key")), content.body,
			textOf(headers, remoting.PropertyTags), textOf(headers, sizeName))
	}
	if deaths, dead := headers.Lookup("x-death"); dead {
		if r.Death, problem = readDeath(deaths, p); problem != "" {
			return problem
		}
		wanted = deadExchange + wanted[max(0, strings.IndexByte(wanted, '/')):]
	}
	switch delay, _ := amqp091.Integer(headers.Get("x-delay")); {
	case !numbered:
		return "has no offset"
	case address != wanted:
		return fmt.Sprintf("has the address %s, and not %s", address, wanted)
	case strings.HasPrefix(p.Type, delayedExchange) && delay >= 0:
		return "has an x-delay that is not negated"
	}
	return ""
}

// textOf also takes an integer, which a topic may give back as that or as text.
func textOf(t amqp091.Table, name string) string {
	if number, ok := amqp091.Integer(t.Get(name)); ok {
		return strconv.FormatInt(number, 10)
	}
	text, _ := amqp091.Text(t.Get(name))
	return text
}

// readDeath reads x-death. No message of the workload can die twice.
func readDeath(header any, p *amqp091.Properties) (death checker.Death, problem string) {
	list, _ := header.([]any)
	if len(list) != 1 {
		return death, "has an x-death that is not a list of one"
	}
	entry, _ := list[0].(amqp091.Table)
	death.Queue, death.Reason = textOf(entry, "queue"), textOf(entry, "reason")
	death.Count, _ = entry.Get("count").(int64)
	if keys, _ := entry.Get("routing-keys").([]any); len(keys) > 0 {
		key, _ := amqp091.Text(keys[0])
		death.Route = textOf(entry, "exchange") + "/" + key
	}
	if _, dated := entry.Get("time").(amqp091.Timestamp); !dated || p.Expiration != "" {
		return death, "is a dead letter with no time, or still with its expiration"
	}
	for _, prefix := range []string{"x-first-death-", "x-last-death-"} {
		for _, name := range []string{"queue", "reason", "exchange"} {
			if textOf(p.Headers, prefix+name) != textOf(entry, name) {
				return death, "has an " + prefix + name + " that differs from its x-death"
			}
		}
	}
	return death, ""
}

var deathFeats = map[string]Feat{
	checker.DiedRejected: deadRejected, checker.DiedExpired: deadExpired,
	checker.DiedOverflow: deadOverflowed, checker.DiedReturned: deadReturned,
}

func (ch *amqpChannel) tallyDelivery(c *amqpConsumer, d *amqpDelivery, key string, p *amqp091.Properties) {
	a := &ch.w.amqp
	a.lastReceipt = d.At
	count := func(feat Feat, applies bool) {
		if applies {
			a.count(feat)
		}
	}
	count(firstDeliveries, !d.Redelivered && c.Queue != streamQueue)
	count(redeliveries, d.Redelivered)
	count(gets, c.polls)
	count(besideStall, a.stalled && !ch.deaf && c.Queue == workQueue)
	switch c.Queue {
	case workQueue:
		// A holder that has yet to release it may be on a channel that its node has ended.
		count(secondHolders, a.holders[d.ID] != nil && a.holders[d.ID].Released > d.At)
		count(delayedArrivals, strings.HasPrefix(p.Type, delayedExchange))
		a.holders[d.ID] = &d.Receipt
	case deadQueue:
		count(deathFeats[d.Death.Reason], deathFeats[d.Death.Reason] != "")
	case noAckQueue:
		a.count(noAckDeliveries)
	case streamQueue:
		a.count(streamDeliveries)
	case topicQueue:
		a.count(topicDeliveries)
	case mailbox:
		count(directReplies, strings.HasPrefix(key, directReplyTo))
		count(queuedReplies, !strings.HasPrefix(key, directReplyTo))
		count(remoteReplies, p.AppID != strconv.Itoa(int(ch.node)))
	}
}

// settle gives the oldest deliveries one fate, with a method for each or one for them all.
func (ch *amqpChannel) settle(count int, fate checker.Fate) {
	if !ch.open() || count == 0 {
		return
	}
	multiple := count > 1 && chance(ch.rng, 70)
	for i, d := range ch.held[:count] {
		switch {
		case multiple && i < count-1:
		case fate == checker.Done:
			ch.tell(&amqp091.BasicAck{Tag: d.tag, Multiple: multiple})
		case multiple || chance(ch.rng, 50):
			ch.tell(&amqp091.BasicNack{Tag: d.tag, Multiple: multiple, Requeue: fate == checker.Requeued})
		default:
			ch.tell(&amqp091.BasicReject{Tag: d.tag, Requeue: fate == checker.Requeued})
		}
	}
	ch.decide(count, fate)
}

func (ch *amqpChannel) decide(count int, fate checker.Fate) {
	a := &ch.w.amqp
	for _, d := range ch.held[:count] {
		if d.Released, d.Fate = ch.now(), fate; fate == checker.Done {
			ch.unvouched = append(ch.unvouched, &d.Receipt)
		}
		if fate == checker.Done && d.At < a.lastOutage {
			a.count(acksAfterOutage)
		}
	}
	if ch.w.env.Note != nil && count > 0 {
		ch.note("%s tags %d to %d", [...]string{"", "acks", "requeues", "rejects"}[fate], ch.held[0].tag, ch.held[count-1].tag)
	}
	ch.held = ch.held[count:]
}

func (ch *amqpChannel) vouch() {
	for _, r := range ch.unvouched {
		r.Vouched = ch.now()
		ch.w.amqp.count(vouchedAcks)
	}
	ch.unvouched = nil
}
