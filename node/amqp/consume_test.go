package amqp_test

import (
	"testing"
	"time"

	"tercet/node"
	wire "tercet/node/amqp091"
)

func TestPrefetchAppliesToRunningConsumers(t *testing.T) {
	ch := startNode(t).declare("q")
	ch.store("q", numbered(9, 1)...)
	ch.consume("q", 1).wantDeliveries("0")
	ch.wantSilence(time.Second)
	ask[*wire.BasicQosOK](ch, &wire.BasicQos{PrefetchCount: 3})
	ch.wantDeliveries("1", "2")
	ask[*wire.BasicQosOK](ch, &wire.BasicQos{PrefetchCount: 1}, &wire.BasicAck{Tag: 2, Multiple: true})
	ch.wantSilence(time.Second)
	ch.send(&wire.BasicAck{Tag: 3})
	ch.wantDeliveries("3")
	ch.wantSilence(time.Second)
}

func TestConsumersShareAGlobalPrefetch(t *testing.T) {
	ch := startNode(t).declare("a").declare("b").consume("a", 0).consume("b", 0)
	ask[*wire.BasicQosOK](ch, &wire.BasicQos{PrefetchCount: 2, Global: true})
	ch.store("a", numbered(10, 1)...)
	ch.store("b", numbered(10, 1)...)
	got := map[string][]string{}
	for range 10 {
		ch.pass(300 * time.Millisecond)
		wantEqual(t, "the unacknowledged deliveries", len(ch.inbox), 2)
		for range 2 {
			m, r := nextMessage[*wire.BasicDeliver](ch)
			got[m.ConsumerTag] = append(got[m.ConsumerTag], string(r.body))
		}
		ch.send(&wire.BasicAck{Multiple: true})
	}
	wantEqual(t, "the deliveries", got, map[string][]string{"a": numbered(10, 1), "b": numbered(10, 1)})
}

func TestARequeuedMessageKeepsItsPlace(t *testing.T) {
	ch := startNode(t).declare("q")
	ch.store("q", numbered(5, 1)...)
	ch.consume("q", 3).wantDeliveries("0", "1", "2")
	ch.send(&wire.BasicReject{Tag: 2, Requeue: true})
	ch.wantDeliveries("1*")
	ch.send(&wire.BasicNack{Tag: 3, Multiple: true, Requeue: true})
	ch.wantDeliveries("0*", "2*")
	ask[*wire.BasicRecoverOK](ch, &wire.BasicRecover{Requeue: true})
	tag := ch.wantDeliveries("0*", "1*", "2*")
	ask[*wire.BasicCancelOK](ch, &wire.BasicCancel{ConsumerTag: "q"})
	ch.send(&wire.BasicAck{Tag: tag})
	ch.wantRefused(&wire.BasicAck{Tag: tag}, wire.PreconditionFailed, "unknown delivery tag")
	ch.consume("q", 0).wantDeliveries("0*", "1*", "3", "4")
}

func TestCancellingANoAckConsumerLosesAndRepeatsNothing(t *testing.T) {
	ch := startCluster(t, 3).nodes[0].open().declare("q")
	want := numbered(6000, 1)
	ch.store("q", want...)
	var got []string
	for delay := time.Duration(0); len(got) < len(want) && delay < time.Second; delay += time.Millisecond {
		ask[*wire.BasicConsumeOK](ch, &wire.BasicConsume{Queue: "q", ConsumerTag: "c", NoAck: true})
		ch.pass(delay)
		ch.send(&wire.BasicCancel{ConsumerTag: "c"})
		for r := ch.take(); r.body != nil; r = ch.take() {
			got = append(got, string(r.body))
		}
		ch.wantSilence(20 * time.Millisecond)
	}
	wantEqual(t, "the deliveries", got, want)
}

func TestADeliveryThatIsHeldTooLongClosesItsChannel(t *testing.T) {
	ch := startNode(t, func(c *node.Config) { c.AMQP.AckTimeout = 9 * time.Second }).declare("q").declare("own", "x-consumer-timeout", 5000)
	wantTimeout := func(after time.Duration) {
		t.Helper()
		ch.takes("the timeout", after-100*time.Millisecond, after+300*time.Millisecond, func() { ch.wantClosed(wire.PreconditionFailed, "timed out") })
	}
	ch.store("q", "a")
	ch.store("own", "b")
	ch.consume("q", 0).wantDeliveries("a")
	wantTimeout(9 * time.Second)
	ch.send(&wire.BasicAck{Tag: transactional(ch).consume("q", 0, "x-consumer-timeout", 2000).wantDeliveries("a*")})
	wantTimeout(2 * time.Second)
	ask[*wire.BasicGetOK](ch, &wire.BasicGet{Queue: "own"})
	wantTimeout(5 * time.Second)
	ch.send(&wire.BasicAck{Tag: ch.consume("q", 0).wantDeliveries("a*")})
	ch.wantSilence(20 * time.Second)
}

func TestWhichConsumerGetsAMessage(t *testing.T) {
	cl := startCluster(t, 3)
	low := cl.nodes[0].open().declare("q").consume("q", 0)
	high := cl.nodes[1].open().consume("q", 2, "x-priority", 5)
	low.store("q", "0", "1", "2")
	high.wantDeliveries("0", "1")
	low.wantDeliveries("2")

	cl.nodes[2].open().wantRefused(&wire.BasicConsume{Queue: "q", Exclusive: true}, wire.AccessRefused, "exclusive")
	ask[*wire.BasicConsumeOK](low.declare("own"), &wire.BasicConsume{Queue: "own", Exclusive: true})
	cl.nodes[2].open().wantRefused(&wire.BasicConsume{Queue: "own"}, wire.AccessRefused, "exclusive")

	low.declare("single", "x-single-active-consumer", true).consume("single", 1)
	high.consume("single", 0).store("single", "0", "1")
	low.wantDeliveries("0")
	high.wantSilence(time.Second)
	ask[*wire.BasicCancelOK](low, &wire.BasicCancel{ConsumerTag: "single"})
	high.wantDeliveries("1")
}

func TestDeletingAQueueCancelsItsConsumers(t *testing.T) {
	cl := startCluster(t, 3)
	ch := cl.nodes[0].open().declare("q")
	ch.store("q", "held", "ready")
	tag := ch.consume("q", 1).wantDeliveries("held")
	other := cl.nodes[1].open()
	other.wantRefused(&wire.QueueDelete{Queue: "q", IfUnused: true}, wire.PreconditionFailed, "in use")
	wantEqual(t, "the messages that were deleted", ask[*wire.QueueDeleteOK](other, &wire.QueueDelete{Queue: "q"}).Messages, 1)
	wantEqual(t, "the cancel", *next[*wire.BasicCancel](ch), wire.BasicCancel{ConsumerTag: "q", NoWait: true})
	other.declare("q").store("q", "new")
	ch.send(&wire.BasicAck{Tag: tag})
	ch.consume("q", 0).wantDeliveries("new")
}

func TestPrioritiesLimitsAndPurges(t *testing.T) {
	ch := startNode(t).declare("strict", "x-max-priority", 2).declare("quorum", "x-queue-type", "quorum").declare("bytes", "x-max-length-bytes", 5)
	for _, body := range []string{"0", "1", "9", "5", "6", "7"} {
		ch.publishWith(to("strict"), properties{Priority: body[0] - '0', Headers: table("CC", []any{"quorum"})}, body)
	}
	wantEqual(t, "strict priorities", ch.drain("strict"), []string{"9", "5", "6", "7", "1", "0"})
	wantEqual(t, "two for one", ch.drain("quorum"), []string{"9", "5", "0", "6", "7", "1"})

	ch.publish("bytes", "held")
	held := ask[*wire.BasicGetOK](ch, &wire.BasicGet{Queue: "bytes"})
	ch.publish("bytes", "aa", "bb", "cc")
	wantEqual(t, "the messages that were purged", ask[*wire.QueuePurgeOK](ch, &wire.QueuePurge{Queue: "bytes"}).Messages, 2)
	ch.send(&wire.BasicReject{Tag: held.Tag, Requeue: true})
	wantEqual(t, "what the purge has left", ch.drain("bytes"), []string{"held"})
	ch.publish("bytes", "aa", "bb", "cc")
	wantEqual(t, "what the limit has left", ch.drain("bytes"), []string{"bb", "cc"})
}

func TestAStreamIsReadFromAnyPlace(t *testing.T) {
	cl := startCluster(t, 3)
	ch := cl.nodes[0].open().declare("s", "x-queue-type", "stream")
	ch.store("s", "0", "1")
	cl.pass(time.Minute)
	between := wire.Timestamp(ch.host.Clock().Unix() - 30)
	ch.store("s", "2", "3")
	all := numbered(5, 1)
	var readers []*channel
	starts := []struct {
		place any
		first int
	}{{"first", 0}, {"last", 3}, {"next", 4}, {1, 1}, {-5, 0}, {between, 2}, {between + 3600, 4}, {"30s", 2}, {"1h", 0}}
	for i, start := range starts {
		readers = append(readers, cl.nodes[i%3].open().consume("s", 9, "x-stream-offset", start.place))
	}
	ch.store("s", "4")
	for i, start := range starts {
		readers[i].wantDeliveries(all[start.first:]...)
	}

	ch.wantRefused(&wire.BasicConsume{Queue: "s"}, wire.PreconditionFailed, "prefetch")
	wantEqual(t, "the headers", ch.consume("s", 1, "x-stream-offset", 2).take().Headers, table("x-stream-offset", 2))
	ch.wantSilence(time.Second)
	ch.send(&wire.BasicNack{Tag: 1, Requeue: true})
	ch.wantDeliveries("3")
	ch.wantRefused(&wire.BasicConsume{Queue: "s", Arguments: table("x-stream-offset", "soon")}, wire.PreconditionFailed, "x-stream-offset")
	ch.wantRefused(&wire.BasicGet{Queue: "s"}, wire.NotImplemented, "stream")
	ask[*wire.QueueDeleteOK](cl.nodes[1].open(), &wire.QueueDelete{Queue: "s"})
	next[*wire.BasicCancel](readers[0])
}

func TestIdleReadersOfAStreamKeepLittleInMemory(t *testing.T) {
	const budget = 256 << 10
	cl := startCluster(t, 1, func(c *node.Config) { c.ReplyBytes = budget })
	bodies := numbered(40, 1000)
	cl.nodes[0].open().declare("s", "x-queue-type", "stream").store("s", bodies...)
	var last *channel
	for range 20 {
		last = cl.nodes[0].open().consume("s", 1, "x-stream-offset", "first")
		last.wantDeliveries(bodies[0])
	}
	if kept := cl.nodes[0].sum("amqp.readAhead"); kept == 0 || kept > budget/2 {
		t.Fatalf("the readers keep %d bytes", kept)
	}
	for i, body := range bodies[1:] {
		last.send(&wire.BasicAck{Tag: uint64(i + 1)})
		last.wantDeliveries(body)
	}
}
