package amqp

import (
	"errors"
	"math"
	"slices"
	"time"

	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/lease"
)

// A dead letter takes three commits to arrive, where RabbitMQ's takes none, and clients look for it with a few gets
// in a row. So the gets of a channel that may be making one look twice before they answer empty.
const (
	deadLetterWatch = time.Second
	secondLookAfter = 25 * time.Millisecond
)

// A view is a message as a client is sent it.
type view struct {
	exchange, key, properties, body []byte
}

func (m *message) view() view {
	return view{exchange: []byte(m.exchange), key: []byte(m.keys[0]), properties: m.properties.Append(nil), body: m.body}
}

// present parses a message's properties only if they must change, or another protocol could have written them.
func (s *Server) present(q *controller.Queue, d *lease.Delivery) view {
	if q.Topic == nil && d.Returns == 0 {
		if e, ok := openEnvelope(d.Content); ok {
			return e.view
		}
	}
	m := s.read(q, d.Content, d.TimeMillis)
	if d.Returns > 0 {
		m.setHeader("x-delivery-count", d.Returns)
	}
	return m.view()
}

func count32(count int64) uint32 { return uint32(min(count, math.MaxUint32)) }

// mayAwaitDeadLetter counts a consumer too, since its reject can be behind the gets.
func (ch *channel) mayAwaitDeadLetter() bool {
	return ch.now() < ch.watchesUntil ||
		slices.ContainsFunc(ch.consumers, func(c *consumer) bool { return c.queue != nil && c.queue.DeadLetter != nil })
}

func (ch *channel) get(m *amqp091.BasicGet, looked bool) *amqp091.Error {
	q, refusal := ch.findReadable(m.Queue, auth.Read)
	switch {
	case refusal != nil || !ch.conn.listening():
		return refusal
	case q.Stream != nil:
		return amqp091.NotImplemented.Errorf("basic.get not supported by stream %s", describe("queue", q.Name))
	}
	ch.busy = true
	ch.server.Broker.Leases().Get(q, m.NoAck, func(d *lease.Delivery, left int64, err error) {
		switch {
		case ch.closed:
			if d != nil && !m.NoAck {
				ch.holder.Return(d)
			}
		case errors.Is(err, controller.ErrUnknownQueue): // another may have its name by now
			ch.orFail(ch.get(m, looked))
		case err != nil:
			ch.fail(brokerError(err))
		case d == nil && !looked && ch.mayAwaitDeadLetter():
			ch.server.Loop.After(secondLookAfter, func() {
				if !ch.closed && !ch.server.closed {
					ch.orFail(ch.get(m, true))
				}
			})
		case d == nil:
			ch.answer(false, &amqp091.BasicGetEmpty{})
		default:
			if ch.lastDelivery++; !m.NoAck {
				ch.expectVerdict(outstanding{tag: ch.lastDelivery, delivery: d}, ch.server.ackTimeout(q, nil))
			}
			v := ch.server.present(q, d)
			method := &amqp091.BasicGetOK{
				Tag: ch.lastDelivery, Redelivered: d.Redelivered, Exchange: string(v.exchange), Key: string(v.key), Messages: count32(left),
			}
			ch.conn.charge(auth.Out, len(v.properties)+len(v.body))
			ch.server.Broker.Meter(broker.AMQP).Delivered(1, len(v.body))
			ch.conn.sendAnswer(ch.number, method, v.properties, v.body)
			ch.resume()
		}
	})
	return nil
}
