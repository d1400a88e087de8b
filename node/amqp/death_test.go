package amqp_test

import (
	"fmt"
	"testing"
	"time"

	wire "tercet/node/amqp091"
)

func deadTo(queue string, more ...any) []any {
	return append([]any{"x-dead-letter-exchange", "", "x-dead-letter-routing-key", queue}, more...)
}

// deaths sums up x-death.
func (r *received) deaths() (all []string) {
	list, _ := r.Headers.Get("x-death").([]any)
	for _, item := range list {
		death := item.(wire.Table)
		all = append(all, fmt.Sprintf("%v %v %v", death.Get("queue"), death.Get("reason"), death.Get("count")))
	}
	return all
}

func TestEachReasonForADeadLetter(t *testing.T) {
	dead := startNode(t).declare("dead").consume("dead", 0)
	ch := dead.open()
	ch.declare("ttl", deadTo("dead")...).bind("ttl", "amq.direct", "key")
	ch.takes("the expiry", 2*time.Second, 2200*time.Millisecond, func() {
		ch.publishWith(&wire.BasicPublish{Exchange: "amq.direct", Key: "key"}, properties{Expiration: "2000"}, "a")
		r := dead.take()
		wantEqual(t, "its expiration", r.Expiration, "")
		wantEqual(t, "its headers", r.Headers, table(
			"x-death", []any{table("count", 1, "exchange", "amq.direct", "original-expiration", "2000", "queue", "ttl", "reason", "expired",
				"routing-keys", []any{"key"}, "time", wire.Timestamp(ch.host.Clock().Unix()))},
			"x-first-death-exchange", "amq.direct", "x-first-death-queue", "ttl", "x-first-death-reason", "expired",
			"x-last-death-exchange", "amq.direct", "x-last-death-queue", "ttl", "x-last-death-reason", "expired"))
	})

	for queue, want := range []struct{ overflow, body string }{{"drop-head", "old"}, {"reject-publish-dlx", "new"}} {
		name := fmt.Sprint(queue)
		ch.declare(name, deadTo("dead", "x-max-length", 1, "x-overflow", want.overflow)...).publish(name, "old", "new")
		r := dead.take()
		wantEqual(t, "the one that overflowed", append(r.deaths(), string(r.body)), []string{name + " maxlen 1", want.body})
	}

	ch.declare("limit", deadTo("dead", "x-delivery-limit", 1)...).consume("limit", 0).publish("limit", "a")
	ch.send(&wire.BasicReject{Tag: ch.wantDeliveries("a"), Requeue: true})
	wantEqual(t, "the headers of a redelivery", ch.take().Headers, table("x-delivery-count", 1))
	ch.send(&wire.BasicReject{Tag: 2, Requeue: true})
	wantEqual(t, "the one that came back too often", dead.take().deaths(), []string{"limit delivery_limit 1"})
	ch.wantSilence(time.Second)
}

func TestDeathsAreCountedRoundARetryLoop(t *testing.T) {
	ch := startNode(t).declare("work", deadTo("wait")...).declare("wait", deadTo("work", "x-message-ttl", 100)...).consume("work", 0)
	ch.publish("work", "a")
	r := ch.take()
	for tag := range uint64(3) {
		ch.send(&wire.BasicReject{Tag: tag + 1})
		r = ch.take()
	}
	wantEqual(t, "its deaths", r.deaths(), []string{"wait expired 3", "work rejected 3"})
	wantEqual(t, "the first", r.Headers.Get("x-first-death-queue"), any("work"))

	ch.publishWith(to("work"), r.properties, "published again")
	ch.send(&wire.BasicReject{Tag: next[*wire.BasicDeliver](ch).Tag})
	wantEqual(t, "the deaths of the copy", ch.take().deaths(), []string{"wait expired 1", "work rejected 1"})
}

func TestACycleWithNoRejectionEnds(t *testing.T) {
	var manyKeys []any
	for _, key := range numbered(450, 250) {
		manyKeys = append(manyKeys, key)
	}
	ch := startNode(t)
	for _, name := range []string{"a", "b", "c"} {
		ask[*wire.ExchangeDeclareOK](ch, &wire.ExchangeDeclare{Exchange: name, Type: "fanout"})
	}
	for _, step := range []string{"ab", "bc", "ca"} {
		ch.declare(step[:1], "x-message-ttl", 10, "x-dead-letter-exchange", step[1:]).bind(step[:1], step[:1], "")
	}
	ch.declare("seen").bind("seen", "a", "")
	ch.consume("seen", 0)
	for _, headers := range []wire.Table{nil, table("CC", manyKeys)} {
		ch.publishWith(&wire.BasicPublish{Exchange: "a"}, properties{MessageID: "id", Headers: headers}, "a")
		ch.wantDeliveries("a")
		r := ch.take()
		wantEqual(t, "its id and deaths", append(r.deaths(), r.MessageID), []string{"c expired 1", "b expired 1", "a expired 1", "id"})
		wantAtMost(t, "the size of its properties", len(r.Append(nil)), 128<<10-20)
		ch.wantSilence(time.Second)
	}
}

func TestATTLOfZeroReachesOnlyAWaitingConsumer(t *testing.T) {
	ch := startNode(t).declare("q", "x-message-ttl", 0)
	ch.store("q", "early")
	ch.consume("q", 0).publish("q", "awaited")
	ch.send(&wire.BasicReject{Tag: ch.wantDeliveries("awaited"), Requeue: true})
	ch.wantSilence(2 * time.Second)
}
