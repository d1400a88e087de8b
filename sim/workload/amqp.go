package workload

import (
	"fmt"
	"slices"
	"time"

	"tercet/checker"
	"tercet/node/amqp091"
)

// amqpState is what the AMQP clients share.
type amqpState struct {
	AMQPConfig
	counter
	// topic is the one that the other protocols' clients use too. It is never trimmed.
	topic  string
	queues []amqpQueue
	routes []amqpRoute

	// declared is set once the queues and their bindings exist, and bridged once the topic's queue does.
	declared, bridged bool
	// lateBound is when the late binding was answered, or 0.
	lateBound time.Duration
	// mailboxes are the exclusive queues that the requesters have had.
	mailboxes []string

	// channels has the open ones.
	channels []*amqpChannel
	// holders has the latest delivery of each message of the work queue.
	holders     map[uint64]*checker.Receipt
	lastReceipt time.Duration
	lastOutage  time.Duration
	stalled     bool

	// closing asks the consumers to leave, and consumers counts those that have yet to.
	closing   bool
	consumers int
	// swept says that the finisher has seen all that it waited for. No delivery is recorded after that.
	swept bool
}

func (w *Workload) startAMQP() {
	a := &w.amqp
	a.AMQPConfig, a.topic = w.config.AMQP, w.topics[len(w.topics)-1]
	a.counter, a.holders = newCounter(a.Minimum()), map[uint64]*checker.Receipt{}
	a.planTopology()
	for _, q := range a.queues {
		w.env.History.RecordQueue(q.Queue)
	}
	w.env.History.RecordQueue(checker.Queue{Name: mailbox, Mailbox: true})

	writer := func(name string, task func(*client)) {
		w.writers++
		w.newClient(name).start(func(c *client) {
			task(c)
			w.writerEnded()
		})
	}
	writer("declarer", runDeclarer)
	for i := range a.Publishers + a.TxPublishers {
		writer(fmt.Sprintf("publisher-%d", i+1), func(c *client) { runPublisher(c, i >= a.Publishers) })
	}
	if a.Requests {
		writer("requester-1", func(c *client) { runRequester(c, false) })
		writer("requester-2", func(c *client) { runRequester(c, true) })
	}
	w.startAMQPConsumers()
}

func (w *Workload) startAMQPConsumers() {
	a := &w.amqp
	start := func(name string, task func(*client)) {
		a.consumers++
		w.newClient(name).start(func(c *client) {
			task(c)
			a.consumers--
			w.wakeAll()
		})
	}
	consume := func(name string, role amqpRole, queues ...string) {
		if role.queues = a.existing(queues); len(role.queues) > 0 {
			start(name, role.run)
		}
	}
	for i := range a.Workers {
		consume(fmt.Sprintf("worker-%d", i+1), amqpRole{}, workQueue, singleQueue, limitedQueue)
	}
	if a.SlowConsumer {
		consume("slow-worker", amqpRole{stalls: true}, workQueue)
	}
	consume("undertaker", amqpRole{}, deadQueue, lateQueue, singleQueue)
	consume("lone-consumer", amqpRole{exclusive: true}, loneQueue)
	consume("topic-consumer", amqpRole{exclusive: true}, topicQueue)
	consume("no-ack-consumer", amqpRole{noAck: true}, noAckQueue)
	consume("responder", amqpRole{replies: true}, requestQueue)
	if a.polls() {
		start("getter", runGetter)
	}
	if a.Stream {
		w.newClient("stream-reader").start(runStreamReader)
	}
}

// runDeclarer makes the exchanges, queues and bindings. A lost connection has it begin again, which is harmless.
func runDeclarer(c *client) {
	a := &c.w.amqp
	c.goal = "declare the exchanges, queues and bindings"
	c.declare(a.declarations()...)
	a.declared = true
	c.w.wakeAll()
	if a.Topic {
		c.awaitTopic(a.topic)
		c.declare(a.queue(topicQueue).declaration())
		a.bridged = true
		c.w.wakeAll()
	}
	if a.LateBinding {
		if c.w.phase == running {
			c.sleep(around(c.rng, growAfter))
		}
		c.declare(&amqp091.QueueBind{Queue: lateQueue, Exchange: directExchange, Key: lateKey})
		a.lateBound = c.now()
	}
}

func (c *client) declare(methods ...amqp091.Method) {
	c.serveAMQP(func() bool { return len(methods) == 0 }, func(ch *amqpChannel) {
		for len(methods) > 0 && ch.call(methods[0]) != nil {
			methods = methods[1:]
		}
	})
}

// AMQPQueues returns the names of the queues that last the whole run. They may not exist yet.
func (w *Workload) AMQPQueues() (names []string) {
	for _, q := range w.amqp.queues {
		if q.Topic == "" {
			names = append(names, q.Name)
		}
	}
	return names
}

func (a *amqpState) noteOutage(now time.Duration) {
	a.lastOutage = now
	for _, ch := range a.channels {
		for range ch.held {
			a.count(unackedAtOutage)
		}
	}
}

// quietLimit is how long the finisher waits for a missing message while nothing at all is delivered. A node may
// take a third of that to notice that a holder has vanished.
const quietLimit = 30 * time.Second

// finishAMQP lets the consumers take all that is owed, sends them away, and looks for what they left. It leaves
// it to the checkers to name what never came.
func (c *client) finishAMQP() {
	a, began := &c.w.amqp, c.now()
	over := func() bool { return c.now()-max(began, a.lastReceipt) > quietLimit || c.history.Outstanding() == 0 }
	c.goal = "see the queues drained, since deliveries never ended"
	for pause := recheck; !over(); pause = min(2*pause, 4*time.Second) {
		c.sleep(pause)
	}

	c.goal = "see every AMQP consumer leave"
	a.closing = true
	c.w.wakeAll()
	c.await(func() bool { return a.consumers == 0 })

	c.goal = "find every queue empty, and every exclusive one gone"
	c.serveAMQP(func() bool { return a.swept }, func(ch *amqpChannel) {
		if len(a.mailboxes) > 0 {
			if ch.call(&amqp091.QueueDeclare{Queue: a.mailboxes[0], Passive: true}, amqp091.NotFound, amqp091.ResourceLocked); ch.closedWith == amqp091.NotFound {
				a.mailboxes = a.mailboxes[1:]
			}
			return
		}
		for _, q := range slices.DeleteFunc(slices.Clone(a.queues), func(q amqpQueue) bool { return q.Stream }) {
			for ch.get(q.Name, q.Name == noAckQueue) {
				ch.settle(len(ch.held), checker.Done)
			}
		}
		a.swept = ch.open() && over()
	})
}
