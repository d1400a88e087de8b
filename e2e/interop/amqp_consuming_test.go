package interop

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var consumingChecks = map[string]func(*scene){
	"confirms": (*scene).confirms, "transactions": (*scene).transactions, "get": (*scene).basicGet,
	"ack-nack-reject": (*scene).settling, "recover": (*scene).recovering, "cancel": (*scene).cancelling,
	"close-requeues": (*scene).closeRequeues, "close-keeps-work": (*scene).closeKeepsWork,
	"cancel-notification": (*scene).cancelNotification, "no-ack": (*scene).withoutAcks,
	"prefetch": (*scene).prefetchEach, "prefetch-global": (*scene).prefetchShared,
	"prefetch-change": (*scene).prefetchChange, "competing-consumers": (*scene).competingConsumers,
	"consumer-priority": (*scene).consumerPriority, "single-active-consumer": (*scene).singleActiveConsumer,
	"exclusive-consumer": (*scene).exclusiveConsumer, "ack-timeout": (*scene).ackTimeout,
}

func numbered(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprint(i))
	}
	return bodies
}

func (s *scene) confirms() {
	queue, bodies := s.queue("q", nil), numbered(2000)
	var confirmations []*amqp.DeferredConfirmation
	for _, body := range bodies {
		confirmations = append(confirmations, s.near.post("", queue, text(body)), s.near.post("", s.name("none"), text(body)))
	}
	for _, confirmation := range confirmations {
		same(s.rig, "the ack", s.near.accepted(confirmation), true)
	}
	for i, delivery := range s.far.consume(queue, manualAck, nil).expect(bodies...) {
		same(s.rig, "the tag", delivery.DeliveryTag, uint64(i+1))
		same(s.rig, "redelivered", delivery.Redelivered, false)
	}
}

func (s *scene) transactions() {
	queue, tx := s.queue("q", nil), s.far
	s.must(tx.Tx())
	tx.post("", queue, text("rolled back"))
	s.must(tx.TxRollback())
	tx.post("", queue, text("a"))
	tx.post("", queue, text("b"))
	_, err := tx.inspect(queue)
	s.must(err)
	s.near.holds(queue)
	s.must(tx.TxCommit())

	a, b := tx.get(queue), tx.get(queue)
	s.must(b.Ack(false))
	s.must(tx.TxRollback())
	s.near.holds(queue)
	s.must(a.Ack(false))
	s.must(tx.TxCommit())
	s.must(tx.Close())
	s.near.awaitReady(queue, 1)
	s.near.holds(queue, "b")
}

func (s *scene) basicGet() {
	queue := s.queue("q", nil)
	s.near.send(queue, "a", "b", "c")
	first := s.far.get(queue)
	same(s.rig, "the messages left", first.MessageCount, 2)
	s.must(first.Reject(true))
	got := s.far.holds(queue, "a", "b", "c")
	same(s.rig, "redelivered", []bool{first.Redelivered, got[0].Redelivered, got[1].Redelivered}, []bool{false, true, false})

	s.near.post("", queue, text("unconfirmed"))
	s.near.holds(queue, "unconfirmed")
}

func (in inbox) expectAgain(bodies ...string) (deliveries []amqp.Delivery) {
	in.rig.Helper()
	deliveries = in.expect(bodies...)
	for _, delivery := range deliveries {
		same(in.rig, "redelivered", delivery.Redelivered, true)
	}
	return deliveries
}

func (s *scene) settling() {
	queue := s.queue("q", nil)
	s.near.send(queue, "a", "b", "c", "d", "e", "f", "g")
	in := s.far.consume(queue, manualAck, nil)
	got := in.expect("a", "b", "c", "d", "e", "f", "g")
	s.must(got[1].Ack(true))
	s.must(got[2].Reject(false))
	s.must(got[4].Nack(true, true))
	again := in.expectAgain("d", "e")
	s.must(got[5].Nack(false, false))
	s.must(again[0].Ack(false))
	s.must(s.far.Close())
	s.near.awaitReady(queue, 2)
	s.near.holds(queue, "e", "g")
}

func (s *scene) recovering() {
	queue := s.queue("q", nil)
	s.near.send(queue, "a", "b", "c")
	in := s.far.consume(queue, manualAck, nil)
	s.must(in.expect("a", "b", "c")[1].Ack(false))
	s.must(s.far.Recover(true)) //nolint:staticcheck // deprecated, but applications still call it
	in.expectAgain("a", "c")
	in.expectNothing()
}

func (s *scene) cancelling() {
	queue := s.queue("q", nil)
	s.near.send(queue, "held")
	in := s.far.consume(queue, manualAck, nil)
	held := in.expect("held")[0]
	in.cancel()
	s.near.send(queue, "later")
	s.near.awaitReady(queue, 1)
	s.must(held.Ack(false))
	s.must(s.far.Close())
	s.near.holds(queue, "later")
}

func (s *scene) closeRequeues() {
	queue := s.queue("q", nil)
	s.near.send(queue, "a", "b", "c")
	s.far.prefetch(2).consume(queue, manualAck, nil).expect("a", "b")
	s.must(s.far.socket.Close())
	s.near.awaitReady(queue, 3)
	in := s.near.consume(queue, manualAck, nil)
	in.expectAgain("a", "b")
	in.expect("c")
}

func (s *scene) closeKeepsWork() {
	queue, bodies := s.queue("q", nil), numbered(200)
	for _, body := range bodies {
		s.far.post("", queue, text(body))
	}
	s.must(s.far.conn.Close())
	reader := s.connect(s.farAddress)
	for _, delivery := range reader.consume(queue, manualAck, nil).expect(bodies...)[1:] {
		s.must(delivery.Ack(false))
	}
	s.must(reader.conn.Close())
	s.near.awaitReady(queue, 1)
	s.near.holds(queue, "0")
}

func (s *scene) cancelNotification() {
	queue := s.queue("q", nil)
	s.near.send(queue, "held")
	cancels, in := s.far.NotifyCancel(make(chan string, 1)), s.far.consume(queue, manualAck, nil)
	held := in.expect("held")[0]
	_, err := s.near.QueueDelete(queue, false, false, false)
	s.must(err)
	same(s.rig, "the cancelled tag", receive(s.rig, "a cancel", cancels), in.tag)
	s.must(held.Ack(false))
	s.far.holds(s.far.declare(queue, nil))
}

func (s *scene) withoutAcks() {
	queue := s.queue("q", nil)
	s.near.send(queue, "a", "b", "c")
	s.far.prefetch(1).consume(queue, noAck, nil).expect("a", "b", "c")
	s.must(s.far.conn.Close())
	s.near.consume(queue, noAck, nil).expectNothing()
}

func (s *scene) prefetchEach() {
	s.far.prefetch(2)
	for _, queue := range []string{s.queue("a", nil), s.queue("b", nil)} {
		s.near.send(queue, numbered(5)...)
		in := s.far.consume(queue, manualAck, nil)
		first := in.expect("0", "1")[0]
		in.expectNothing()
		s.must(first.Ack(false))
		in.expect("2")
		in.expectNothing()
	}
}

func (s *scene) prefetchShared() {
	a, b := s.queue("a", nil), s.queue("b", nil)
	s.near.send(a, "a")
	s.near.send(b, numbered(5)...)
	s.must(s.far.Qos(2, 0, true))
	held := s.far.consume(a, manualAck, nil).expect("a")[0]
	in := s.far.consume(b, manualAck, nil)
	in.expect("0")
	in.expectNothing()
	s.must(held.Ack(false))
	in.expect("1")
	s.must(s.far.Qos(3, 0, true))
	in.expect("2")
	in.expectNothing()
}

func (s *scene) prefetchChange() {
	queue := s.queue("q", nil)
	s.near.send(queue, numbered(6)...)
	in := s.far.prefetch(1).consume(queue, manualAck, nil)
	in.expect("0")
	s.far.prefetch(3)
	got := in.expect("1", "2")
	in.expectNothing()
	s.far.prefetch(1)
	s.must(got[0].Ack(true))
	in.expectNothing()
	s.must(got[1].Ack(false))
	in.expect("3")
	in.expectNothing()
}

func (s *scene) competingConsumers() {
	queue := s.queue("q", nil)
	inboxes := []inbox{s.near.prefetch(10).consume(queue, manualAck, nil), s.far.prefetch(10).consume(queue, manualAck, nil)}
	s.near.send(queue, numbered(20)...)
	seen := map[string]bool{}
	for _, in := range inboxes {
		for range 10 {
			seen[string(in.next().Body)] = true
		}
	}
	same(s.rig, "different messages", len(seen), 20)
	state, err := s.near.inspect(queue)
	s.must(err)
	same(s.rig, "the consumers", state.Consumers, 2)
}

func (s *scene) consumerPriority() {
	queue := s.queue("q", nil)
	low := s.near.consume(queue, manualAck, nil)
	high := s.far.prefetch(3).consume(queue, manualAck, amqp.Table{"x-priority": int32(5)})
	s.near.send(queue, numbered(5)...)
	high.expect("0", "1", "2")
	low.expect("3", "4")
}

func (s *scene) singleActiveConsumer() {
	queue := s.queue("q", amqp.Table{"x-single-active-consumer": true})
	first, second := s.far.prefetch(2).consume(queue, manualAck, nil), s.near.consume(queue, manualAck, nil)
	s.near.send(queue, "a", "b", "c")
	first.expect("a", "b")
	second.expectNothing()
	first.cancel()
	second.expect("c")
}

func (s *scene) exclusiveConsumer() {
	queue := s.queue("q", nil)
	try := func(l *line, exclusive bool) error {
		_, err := l.Consume(queue, "tag", false, exclusive, false, false, nil)
		return err
	}
	s.must(try(s.far, true))
	refused := s.near.sibling()
	same(s.rig, "a second consumer", replyCode(try(refused, false)), amqp.AccessRefused)
	refused.closedWith(amqp.AccessRefused, "exclusive")
	s.must(s.far.Cancel("tag", false))
	s.must(try(s.near, false))
	same(s.rig, "an exclusive consumer after another", replyCode(try(s.far, true)), amqp.AccessRefused)
}

func (s *scene) ackTimeout() {
	limit := amqp.Table{"x-consumer-timeout": int32(700)}
	s.awaitAckTimeout(s.queue("on-queue", limit), nil, 700*time.Millisecond)
	s.awaitAckTimeout(s.queue("on-consumer", nil), limit, 700*time.Millisecond)
}

func (s *scene) awaitAckTimeout(queue string, consumerArgs amqp.Table, limit time.Duration) {
	s.Helper()
	s.near.send(queue, "forgotten")
	start, slow := time.Now(), s.far.sibling()
	slow.consume(queue, manualAck, consumerArgs)
	slow.closedWith(amqp.PreconditionFailed)
	s.notBefore(start, limit)
	s.near.awaitReady(queue, 1)
	same(s.rig, "redelivered", s.near.holds(queue, "forgotten")[0].Redelivered, true)
}
