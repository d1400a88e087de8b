package workload

import (
	"fmt"
	"time"

	"tercet/checker"
	"tercet/node/amqp091"
	"tercet/node/remoting"
)

// The messages that the replayers find. A client makes them die as it sends them, and needs no answer, since only a
// dead letter that has been listed is promised anything.

const (
	doomedExchange = "doomed"
	doomedStore    = "doomed.dead"
	// bystanderQueue is bound like every origin. What a replay sent through the exchange would stay there.
	bystanderQueue = "doomed.bystander"
	doomedGroup    = "doomed"
	doomedClasses  = 3
	doomPause      = 700 * time.Millisecond
	// doomedForm is a body.
	doomedForm = "%d class-%d"
)

func (c *client) newDoomed(store, origin string) []byte {
	c.w.lastMessage++
	d := checker.Doomed{ID: c.w.lastMessage, Store: store, Origin: origin, Class: between(c.rng, 1, doomedClasses)}
	c.history.RecordDoomed(d)
	return fmt.Appendf(nil, doomedForm, d.ID, d.Class)
}

// doomByAMQP takes a new queue for each round, since only the head of one expires, and a replayed message never does.
func doomByAMQP(c *client) {
	state, over := &c.w.replay, func() bool { return c.w.phase > running }
	c.serveAMQP(over, func(ch *amqpChannel) {
		for ; ch.open() && !over(); c.sleep(around(c.rng, doomPause)) {
			origin := fmt.Sprintf("doomed.%d", len(state.origins)+1)
			for _, m := range []amqp091.Method{
				&amqp091.ExchangeDeclare{Exchange: doomedExchange, Type: "direct", Durable: true},
				&amqp091.QueueDeclare{Queue: doomedStore, Durable: true},
				&amqp091.QueueDeclare{Queue: bystanderQueue, Durable: true},
				&amqp091.QueueDeclare{Queue: origin, Durable: true, Arguments: table("x-dead-letter-exchange", "", "x-dead-letter-routing-key", doomedStore)},
				&amqp091.QueueBind{Exchange: doomedExchange, Key: origin, Queue: origin},
				&amqp091.QueueBind{Exchange: doomedExchange, Key: origin, Queue: bystanderQueue},
			} {
				if ch.call(m) == nil {
					return
				}
			}
			state.origins = append(state.origins, origin)
			for range between(c.rng, 1, 12) {
				body, properties := c.newDoomed(doomedStore, origin), amqp091.Properties{Expiration: "0"}
				frames := amqp091.AppendMethod(nil, ch.number, &amqp091.BasicPublish{Exchange: doomedExchange, Key: origin})
				ch.write(amqp091.AppendBody(amqp091.AppendHeader(frames, ch.number, len(body), properties.Append(nil)), ch.number, body, ch.frameMax))
			}
		}
	})
}

// doomByRocketMQ gives messages up as Java's orderly consumer does.
func doomByRocketMQ(c *client) {
	t := thread{c, &app{id: c.name, dialect: java5, binary: true}}
	defer t.exit(false)
	retries := messageQueue{Topic: remoting.RetryPrefix + doomedGroup}
	for ; c.w.phase == running; c.sleep(around(c.rng, doomPause/4)) {
		e := envelope{code: remoting.SendV2, group: "CLIENT_INNER_PRODUCER", maxRetries: 1}
		e.Body, e.Retries = c.newDoomed(remoting.DeadPrefix+doomedGroup, retries.Topic), 2
		e.Properties = e.Properties.With(remoting.PropertyRetryTopic, c.w.topics[0])
		t.exchange(pick(c.rng, c.w.env.RocketMQ.Brokers...), t.request(e, retries), t.timeout())
	}
}
