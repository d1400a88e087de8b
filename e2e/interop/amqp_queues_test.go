package interop

import (
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var queueChecks = map[string]func(*scene){
	"exclusive-queue": (*scene).exclusiveQueue, "auto-delete-queue": (*scene).autoDeleteQueue,
	"purge-and-delete": (*scene).purgeAndDelete, "quorum-queue": (*scene).quorumQueue,
	"message-ttl": (*scene).messageTTL, "queue-ttl": (*scene).queueTTL, "zero-ttl": (*scene).zeroTTL,
	"expires": (*scene).queueExpires, "drop-head": (*scene).dropHead, "max-length-bytes": (*scene).maxLengthBytes,
	"reject-publish": (*scene).rejectPublish, "reject-publish-dlx": (*scene).rejectPublishDLX,
	"priorities": (*scene).priorities, "quorum-priorities": (*scene).quorumPriorities,
	"delivery-limit":         func(s *scene) { s.deliveryLimit(amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 2}, 3) },
	"default-delivery-limit": func(s *scene) { s.deliveryLimit(amqp.Table{"x-queue-type": "quorum"}, 21) },
	"features-together":      func(s *scene) { s.deliveryLimit(amqp.Table{"x-max-priority": 5, "x-delivery-limit": 1}, 2) },
	"x-death":                (*scene).retryLoop,
	"stream":                 (*scene).streamOffsets,
}

func (s *scene) exclusiveQueue() {
	queue, err := s.far.QueueDeclare("", false, false, true, false, nil)
	s.must(err)
	same(s.rig, "the name "+queue.Name, strings.HasPrefix(queue.Name, "amq.gen-"), true)
	s.near.send(queue.Name, "from anyone")
	s.far.holds(queue.Name, "from anyone")
	_, err = s.near.sibling().inspect(queue.Name)
	same(s.rig, "another connection's declare", replyCode(err), amqp.ResourceLocked)
	_, err = s.near.sibling().Consume(queue.Name, "", false, false, false, false, nil)
	same(s.rig, "another connection's consume", replyCode(err), amqp.ResourceLocked)
	s.must(s.far.socket.Close())
	s.near.awaitGone(queue.Name)
}

func (s *scene) autoDeleteQueue() {
	queue := s.name("q")
	_, err := s.near.QueueDeclare(queue, false, true, false, false, nil)
	s.must(err)
	s.far.holds(queue)
	first, second := s.near.consume(queue, noAck, nil), s.far.consume(queue, noAck, nil)
	first.cancel()
	s.near.send(queue, "still here")
	second.expect("still here")
	second.cancel()
	_, err = s.far.inspect(queue)
	same(s.rig, "a passive declare after the last cancel", replyCode(err), amqp.NotFound)
}

func (s *scene) purgeAndDelete() {
	queue := s.queue("q", nil)
	s.near.send(queue, "held", "a", "b")
	held := s.far.get(queue)
	purged, err := s.near.QueuePurge(queue, false)
	s.must(err)
	same(s.rig, "purged", purged, 2)
	s.must(held.Reject(true))
	s.near.awaitReady(queue, 1)
	deleted, err := s.far.QueueDelete(queue, true, false, false)
	s.must(err)
	same(s.rig, "deleted", deleted, 1)
	s.near.holds(s.queue("q", nil))
}

func (s *scene) quorumQueue() {
	for _, replicas := range []int32{1, 3} {
		queue := s.queue(fmt.Sprint(replicas), amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": replicas})
		s.near.send(queue, "a")
		in := s.far.consume(queue, manualAck, nil)
		s.must(in.expect("a")[0].Reject(true))
		same(s.rig, "x-delivery-count", fmt.Sprint(in.expectAgain("a")[0].Headers["x-delivery-count"]), "1")
	}
}

// deaths returns a message's x-death without its times, which must be recent.
func (s *scene) deaths(delivery amqp.Delivery) (deaths []amqp.Table) {
	s.Helper()
	entries, _ := delivery.Headers["x-death"].([]any)
	for _, entry := range entries {
		death, _ := entry.(amqp.Table)
		if at, _ := death["time"].(time.Time); time.Since(at).Abs() > 10*time.Minute {
			s.Fatalf("x-death has the entry %v", entry)
		}
		delete(death, "time")
		deaths = append(deaths, death)
	}
	return deaths
}

// death is the entry for a message that came to a queue through the default exchange.
func death(queue, reason string, count int64) amqp.Table {
	return amqp.Table{"queue": queue, "reason": reason, "count": count, "exchange": "", "routing-keys": []any{queue}}
}

func (s *scene) expectDead(dead, queue, reason string, bodies ...string) {
	s.Helper()
	in := s.far.consume(dead, noAck, nil)
	for _, delivery := range in.expect(bodies...) {
		same(s.rig, "x-death", s.deaths(delivery), []amqp.Table{death(queue, reason, 1)})
	}
	in.expectNothing()
	in.cancel()
}

func (s *scene) messageTTL() {
	queue, dead := s.mortalQueue(amqp.Table{})
	start := time.Now()
	s.near.publish("", queue, amqp.Publishing{Expiration: "600", Body: []byte("brief")})
	s.near.publish("", queue, amqp.Publishing{Expiration: "3600000", Body: []byte("lasting")})
	got := s.far.consume(dead, noAck, nil).expect("brief")[0]
	s.notBefore(start, 600*time.Millisecond)
	want := death(queue, "expired", 1)
	want["original-expiration"] = "600"
	same(s.rig, "x-death", s.deaths(got), []amqp.Table{want})
	same(s.rig, "the expiration", got.Expiration, "")
	s.far.holds(queue, "lasting")
}

func (s *scene) queueTTL() {
	queue, dead := s.mortalQueue(amqp.Table{"x-message-ttl": 600})
	start := time.Now()
	s.near.send(queue, "a", "b")
	s.near.awaitReady(queue, 0)
	s.notBefore(start, 600*time.Millisecond)
	s.expectDead(dead, queue, "expired", "a", "b")
}

func (s *scene) zeroTTL() {
	queue, dead := s.mortalQueue(amqp.Table{"x-message-ttl": 0})
	s.near.send(queue, "unwanted")
	s.expectDead(dead, queue, "expired", "unwanted")
	in := s.far.consume(queue, manualAck, nil)
	s.near.send(queue, "awaited")
	in.expect("awaited")
}

// A declare would renew the queue, so a mandatory publish is what looks for it.
func (s *scene) queueExpires() {
	args := amqp.Table{"x-expires": 4000}
	used := s.far.consume(s.queue("used", args), noAck, nil)
	start, idle := time.Now(), s.queue("idle", args)
	s.await(func() error {
		if s.near.returned("", idle, text("anyone?")) == nil {
			return errors.New("the idle queue still takes messages")
		}
		return nil
	})
	s.notBefore(start, 4*time.Second)
	s.near.send(s.name("used"), "still here")
	used.expect("still here")
}

func (s *scene) dropHead() {
	queue, dead := s.mortalQueue(amqp.Table{"x-max-length": 2})
	s.near.send(queue, "held")
	s.far.get(queue)
	s.near.send(queue, "a", "b", "c", "d")
	s.expectDead(dead, queue, "maxlen", "a", "b")
	s.far.holds(queue, "c", "d")
}

func (s *scene) maxLengthBytes() {
	queue := s.queue("q", amqp.Table{"x-max-length-bytes": 10})
	s.near.send(queue, "aaaa", "bbbb", "cc", "dddd")
	s.far.holds(queue, "bbbb", "cc", "dddd")
}

// overfill has a third message refused by a queue of two.
func (s *scene) overfill(overflow string) (queue, dead string) {
	s.Helper()
	queue, dead = s.mortalQueue(amqp.Table{"x-max-length": 2, "x-overflow": overflow})
	s.near.send(queue, "a", "b")
	same(s.rig, "the ack beyond the limit", s.near.accepted(s.near.post("", queue, text("c"))), false)
	s.near.holds(queue, "a", "b")
	s.near.send(queue, "d")
	s.far.holds(queue, "d")
	return queue, dead
}

func (s *scene) rejectPublish() {
	queue, dead := s.overfill("reject-publish")
	s.expectDead(dead, queue, "maxlen")

	s.near.send(queue, "e", "f")
	roomy := s.queue("roomy", nil)
	same(s.rig, "the ack when one of two queues is full",
		s.near.accepted(s.near.post("", queue, headed("g", amqp.Table{"CC": []any{roomy}}))), false)
	s.far.consume(roomy, noAck, nil).expect("g")
}

func (s *scene) rejectPublishDLX() {
	queue, dead := s.overfill("reject-publish-dlx")
	s.expectDead(dead, queue, "maxlen", "c")
}

func (s *scene) priorities() {
	queue := s.queue("q", amqp.Table{"x-max-priority": 5})
	for i, priority := range []uint8{0, 3, 5, 200, 3, 1} {
		s.near.publish("", queue, amqp.Publishing{Priority: priority, Body: fmt.Append(nil, i)})
	}
	s.far.consume(queue, manualAck, nil).expect("2", "3", "1", "4", "5", "0")
}

func (s *scene) quorumPriorities() {
	queue := s.queue("q", amqp.Table{"x-queue-type": "quorum"})
	for _, priority := range []uint8{4, 5} {
		for range 6 {
			s.near.publish("", queue, amqp.Publishing{Priority: priority})
		}
	}
	counts := map[uint8]int{}
	for range 6 {
		counts[s.far.get(queue).Priority]++
	}
	same(s.rig, "the first six, by priority", counts, map[uint8]int{4: 2, 5: 4})
}

func (s *scene) deliveryLimit(args amqp.Table, deliveries int) {
	queue, dead := s.mortalQueue(args)
	s.near.send(queue, "poison")
	in := s.far.consume(queue, manualAck, nil)
	for range deliveries {
		s.must(in.expect("poison")[0].Reject(true))
	}
	s.expectDead(dead, queue, "delivery_limit", "poison")
	in.expectNothing()
}

// A rejected message waits in a second queue, whose TTL sends it back.
func (s *scene) retryLoop() {
	work, wait := s.name("work"), s.name("wait")
	s.queue("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": wait})
	s.queue("wait", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": work, "x-message-ttl": 50})
	s.near.publish("", work, headed("job", amqp.Table{"mine": "kept"}))
	in := s.far.consume(work, manualAck, nil)
	for range 3 {
		s.must(in.expect("job")[0].Reject(false))
	}
	got := in.expect("job")[0]
	same(s.rig, "x-death", s.deaths(got), []amqp.Table{death(wait, "expired", 3), death(work, "rejected", 3)})
	delete(got.Headers, "x-death")
	same(s.rig, "the other headers", got.Headers, amqp.Table{
		"mine":                "kept",
		"x-first-death-queue": work, "x-first-death-reason": "rejected", "x-first-death-exchange": "",
		"x-last-death-queue": wait, "x-last-death-reason": "expired", "x-last-death-exchange": "",
	})
}

func (s *scene) streamOffsets() {
	queue := s.queue("q", amqp.Table{"x-queue-type": "stream"})
	s.near.send(queue, "0", "1", "2")
	from := func(offset any) inbox {
		return s.far.sibling().prefetch(10).consume(queue, manualAck, amqp.Table{"x-stream-offset": offset})
	}
	for _, start := range []any{"first", int64(0), int64(-5), "1h", time.Now().Add(-time.Hour)} {
		for i, delivery := range from(start).expect("0", "1", "2") {
			same[any](s.rig, "x-stream-offset", delivery.Headers["x-stream-offset"], int64(i))
			s.must(delivery.Ack(false))
		}
	}
	from(int64(1)).expect("1", "2")
	from("last").expect("2")
	tails := []inbox{from("next"), s.far.sibling().prefetch(10).consume(queue, manualAck, nil)}
	s.near.send(queue, "3")
	for _, in := range tails {
		in.expect("3")
	}

	paced := s.far.prefetch(1).consume(queue, manualAck, amqp.Table{"x-stream-offset": "first"})
	first := paced.expect("0")[0]
	paced.expectNothing()
	s.must(first.Nack(false, true))
	paced.expect("1")
}
