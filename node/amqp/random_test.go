package amqp_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"tercet/node"
	wire "tercet/node/amqp091"
)

// A rambler sends commands in no sensible order, without waiting for their answers.
type rambler struct {
	*channel
	random *rand.Rand
	// owed counts the commands that have had neither their answer nor a close.
	owed    int
	closing bool
	lastTag uint64
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

var rambledQueues = []*wire.QueueDeclare{
	{Queue: "plain", Durable: true, Arguments: table(deadTo("small", "x-delivery-limit", 2, "x-max-priority", 2)...)},
	{Queue: "small", Durable: true, Arguments: table(deadTo("brief", "x-max-length", 2, "x-overflow", "reject-publish-dlx")...)},
	{Queue: "brief", Arguments: table(deadTo("plain", "x-message-ttl", 20, "x-expires", 300, "x-max-length-bytes", 9)...)},
	{Queue: "auto", AutoDelete: true, Arguments: table("x-single-active-consumer", true, "x-consumer-timeout", 100)},
	{Queue: "own", Exclusive: true},
	{Queue: "stream", Durable: true, Arguments: table("x-queue-type", "stream")},
	{Queue: "topic", Durable: true, Arguments: table("x-topic", "t")},
}

func (r *rambler) ask(methods ...wire.Method) {
	r.owed += len(methods)
	r.send(methods...)
}

func (r *rambler) act() {
	q, tag, flip := pick(r.random, rambledQueues...), pick(r.random, "a", "b"), func() bool { return r.random.IntN(2) == 0 }
	switch r.random.IntN(20) {
	case 0, 1, 2:
		noAck := q.Queue != "stream" && flip()
		r.ask(&wire.BasicCancel{ConsumerTag: tag}, q, &wire.BasicQos{PrefetchCount: pick[uint16](r.random, 1, 3), Global: flip()},
			&wire.BasicConsume{Queue: q.Queue, ConsumerTag: tag, NoAck: noAck, Exclusive: r.random.IntN(4) == 0})
	case 3:
		r.ask(&wire.BasicCancel{ConsumerTag: tag}, &wire.BasicConsume{Queue: replyQueue, ConsumerTag: tag, NoAck: true})
	case 4:
		r.ask(q, &wire.QueueBind{Queue: q.Queue, Exchange: "amq.fanout"})
	case 5:
		r.ask(&wire.QueueDelete{Queue: q.Queue, IfUnused: flip()})
	case 6, 7:
		if q.Queue != "stream" {
			r.ask(q, pick[wire.Method](r.random, &wire.BasicGet{Queue: q.Queue}, &wire.BasicGet{Queue: q.Queue, NoAck: true}, &wire.QueuePurge{Queue: q.Queue}))
		}
	case 8:
		r.ask(pick[wire.Method](r.random, &wire.ConfirmSelect{}, &wire.BasicRecover{Requeue: true}, &wire.BasicCancel{ConsumerTag: tag}))
	case 9:
		r.ask(&wire.TxSelect{}, pick[wire.Method](r.random, &wire.TxCommit{}, &wire.TxRollback{}))
	case 10, 11, 12:
		r.send(pick[wire.Method](r.random, &wire.BasicAck{Tag: r.lastTag, Multiple: true}, &wire.BasicNack{Tag: r.lastTag, Multiple: true, Requeue: flip()}))
		r.lastTag = 0
	case 13:
		r.closing = true
		r.ask(&wire.ChannelClose{})
	default:
		for range 1 + r.random.IntN(4) {
			r.publishWith(&wire.BasicPublish{Exchange: pick(r.random, "", "", "amq.fanout"), Key: q.Queue, Mandatory: flip()},
				properties{Priority: uint8(r.random.IntN(3)), Headers: table("x-key", r.random.IntN(9))}, "body")
		}
	}
}

// hear keeps to the protocol for closing a channel, and opens it again.
func (r *rambler) hear() {
	reopen := func() {
		r.owed, r.closing, r.lastTag = 0, false, 0
		r.ask(&wire.ChannelOpen{})
	}
	for len(r.inbox) > 0 && !r.closed {
		switch m := r.take().method.(type) {
		case *wire.ChannelClose:
			if r.send(&wire.ChannelCloseOK{}); !r.closing {
				reopen()
			}
		case *wire.ChannelCloseOK:
			reopen()
		case *wire.BasicDeliver:
			r.lastTag = m.Tag
		case *wire.BasicAck, *wire.BasicNack, *wire.BasicReturn, *wire.BasicCancel:
		default:
			if r.owed--; r.owed < 0 {
				r.t.Fatalf("a %T was not owed", m)
			}
		}
	}
}

func TestEveryCommandIsAnsweredOnceInAnyOrder(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { ramble(t, rand.New(rand.NewPCG(seed, 1))) })
	}
}

func ramble(t *testing.T, random *rand.Rand) {
	cl := startCluster(t, 3, func(c *node.Config) { c.DefaultPartitions = 3 })
	var all []*rambler
	hear := func() {
		all = slices.DeleteFunc(all, func(r *rambler) bool { return r.closed })
		for _, r := range all {
			r.hear()
			if zero := r.channels[0]; len(zero.inbox) > 0 {
				t.Fatalf("the connection got %+v\n%s", zero.inbox[0].method, &cl.log)
			}
		}
	}
	for range 3000 {
		if hear(); len(all) < 6 {
			ch := pick(random, cl.nodes...).open()
			all = append(all, &rambler{channel: ch, random: random}, &rambler{channel: ch.openChannel(2), random: random})
		}
		switch r, chance := pick(random, all...), random.IntN(1000); {
		case chance < 1:
			r.crash()
			cl.start(r.member)
		case chance < 3:
			heal := r.isolate()
			cl.pass(pick(random, time.Second, 6*time.Second))
			heal()
			cl.pass(time.Second)
		case chance < 10:
			r.closed = true
			r.conn.Close()
		case !r.closing && r.owed < 12:
			r.act()
		}
		cl.pass(pick(random, 0, 0, time.Millisecond, 5*time.Millisecond))
	}
	cl.eventually("every command has had its answer", func() bool {
		hear()
		return !slices.ContainsFunc(all, func(r *rambler) bool { return r.owed > 0 })
	})
}
