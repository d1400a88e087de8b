package amqp_test

import (
	"strings"
	"testing"
	"time"

	"tercet/node"
	wire "tercet/node/amqp091"
)

func littleMemory(c *node.Config) { c.PendingBytes, c.ReplyBytes = 2<<20, 4<<20 }

// wantPrompt checks that a new client sends a message to itself with no more delay than the disks cause.
func (m *member) wantPrompt(queue string, within time.Duration) {
	m.t.Helper()
	m.takes("a bystander's message", 0, within, func() {
		ch := m.open().consume(queue, 0)
		ch.publish(queue, "ping")
		ask[*wire.ChannelCloseOK](ch, &wire.BasicAck{Tag: ch.wantDeliveries("ping")}, &wire.ChannelClose{})
	})
}

func TestAFullDiskBlocksPublishersAndNoConsumer(t *testing.T) {
	cl := startCluster(t, 3)
	ch := cl.nodes[0].open().declare("q").confirming()
	ch.store("q", "old")
	empty := cl.nodes[1].fillDisk()
	ch.publish("q", "1", "2")
	if reason := next[*wire.ConnectionBlocked](ch.channel(0)).Reason; !strings.Contains(reason, "disk") {
		t.Fatalf("it was blocked for %q", reason)
	}
	consumer := ch.open().consume("q", 0)
	consumer.send(&wire.BasicAck{Tag: consumer.wantDeliveries("old")})
	ch.wantSilence(45 * time.Second)
	consumer.channel(0).wantSilence(0)
	wantEqual(t, "the messages that are held", ch.node.Status().Unacknowledged, 0)

	empty()
	wantEqual(t, "the confirms", ch.outcomes(1, 2), "++")
	next[*wire.ConnectionUnblocked](ch.channel(0))
	consumer.wantDeliveries("1", "2")
}

func TestAClientThatLeavesWhileBlockedGivesBackWhatItHad(t *testing.T) {
	watcher := startNode(t).declare("in").declare("out")
	watcher.store("in", "work")
	ch := transactional(watcher.open())
	ask[*wire.QueueDeclareOK](ch, &wire.QueueDeclare{Queue: "own", Exclusive: true})
	ch.send(&wire.BasicAck{Tag: ch.consume("in", 0).wantDeliveries("work")})
	empty := ch.fillDisk()
	ch.publish("out", "result")
	ch.send(&wire.TxCommit{})
	ch.openChannel(2).publish("out", "another")
	next[*wire.ConnectionBlocked](ch.channel(0))
	ch.conn.Close()
	watcher.consume("in", 0).wantDeliveries("work*")
	ch.await("its exclusive queue has gone", func() bool { return !ch.knows("own") })
	empty()
}

func TestAFloodingPublisherSlowsOnlyItself(t *testing.T) {
	flood, lone, crashed := stranded(t, littleMemory)
	flood.declare("quiet").confirming().publish(lone, numbered(2000, 4<<10)...)
	wantEqual(t, "the reason", next[*wire.ConnectionBlocked](flood.channel(0)).Reason, "low on memory")
	wantAtMost(t, "the bytes that the node has taken", flood.sum("amqp.intake.load"), 1<<20)
	flood.wantPrompt("quiet", 100*time.Millisecond)

	flood.start(crashed)
	wantEqual(t, "the confirms", flood.outcomes(1, 2000), strings.Repeat("+", 2000))
	next[*wire.ConnectionUnblocked](flood.channel(0))
	flood.consume(lone, 0).wantDeliveries(numbered(2000, 4<<10)...)
}

func TestAPausedPublisherMissesNoHeartbeats(t *testing.T) {
	other, lone, crashed := stranded(t, littleMemory)
	ch := other.connectTo("/", wire.ConnectionTuneOK{ChannelMax: 1, FrameMax: 8192, Heartbeat: 1}).openChannel(1).confirming()
	ch.publish(lone, numbered(300, 4<<10)...)
	ch.wantSilence(10 * time.Second)
	ch.start(crashed)
	wantEqual(t, "the confirms", ch.outcomes(1, 300), strings.Repeat("+", 300))
}

func TestAConsumerThatStopsReadingSlowsOnlyItself(t *testing.T) {
	const count, size = 1000, 8 << 10
	m := startCluster(t, 1, littleMemory).nodes[0]
	deaf := m.open().declare("quiet").declare("q").consume("q", 0)
	deaf.deaf = true
	m.store("q", numbered(count, size)...)
	m.pass(time.Second)
	kept := m.node.Status().Unacknowledged
	wantAtMost(t, "the bytes of its deliveries", kept*size, 2<<20)
	m.wantPrompt("quiet", 100*time.Millisecond)

	other := m.open().consume("q", 0)
	other.wantDeliveries(numbered(count, size)[kept:]...)
	ask[*wire.BasicCancelOK](other, &wire.BasicCancel{ConsumerTag: "q"})
	m.store("q", "later")
	m.pass(10 * time.Second)
	deaf.listen()
	deaf.wantDeliveries(append(numbered(kept, size), "later")...)
}

func TestACrowdThatStopsReadingHoldsUpNoOtherClient(t *testing.T) {
	m := startCluster(t, 1, littleMemory).nodes[0]
	m.open().declare("quiet").declare("q")
	m.store("q", numbered(16, 900_000)...)
	// The first leave room. The rest spend it, and some must go.
	for i := range 12 {
		deaf := m.open()
		deaf.deaf = true
		deaf.send(&wire.BasicConsume{Queue: "q"})
		if m.pass(50 * time.Millisecond); i == 1 {
			m.wantPrompt("quiet", 100*time.Millisecond)
		}
	}
	m.takes("a new consumer", 0, 100*time.Millisecond, func() {
		ask[*wire.BasicCancelOK](m.open().consume("quiet", 0), &wire.BasicCancel{ConsumerTag: "quiet"})
	})
	m.wantPrompt("quiet", 1500*time.Millisecond)
	m.eventually("some are cut off", func() bool { return strings.Contains(m.log.String(), "unread for 1s, and others need the memory") })
}

func TestAClientThatGetsWithoutReadingSlowsOnlyItself(t *testing.T) {
	const count, size = 100, 64 << 10
	m := startCluster(t, 1, littleMemory).nodes[0]
	deaf := m.open().declare("quiet").declare("q")
	m.store("q", numbered(count, size)...)
	deaf.deaf = true
	for range count {
		deaf.send(&wire.BasicGet{Queue: "q"})
	}
	m.pass(time.Second)
	m.wantPrompt("quiet", 100*time.Millisecond)
	deaf.listen()
	for _, want := range numbered(count, size) {
		wantEqual(t, "a body", string(deaf.take().body), want)
	}
}

func TestAPublisherThatReadsNoReturnsSlowsOnlyItself(t *testing.T) {
	const count, size = 100, 64 << 10
	m := startCluster(t, 1, littleMemory).nodes[0]
	deaf := m.open().declare("quiet")
	deaf.deaf = true
	for _, body := range numbered(count, size) {
		deaf.publishWith(&wire.BasicPublish{Key: "nowhere", Mandatory: true}, properties{}, body)
	}
	m.pass(time.Second)
	m.wantPrompt("quiet", 100*time.Millisecond)
	deaf.listen()
	for _, want := range numbered(count, size) {
		wantEqual(t, "a body", string(deaf.take().body), want)
	}
}

func TestARequesterThatStopsReadingSlowsOnlyItself(t *testing.T) {
	m := startCluster(t, 1, littleMemory).nodes[0]
	deaf := m.open().declare("quiet")
	address := deaf.replyAddress()
	deaf.deaf = true
	m.store(address, numbered(100, 64<<10)...)
	m.wantPrompt("quiet", 100*time.Millisecond)
	deaf.listen()
	m.pass(time.Second)
	deaf.wantDeliveries(numbered(max(len(deaf.inbox), 32), 64<<10)...)
	m.store(address, "later")
	deaf.wantDeliveries("later")
}

func TestUnfinishedMessagesAreBoundedAndTheOldestGivesWay(t *testing.T) {
	m := startCluster(t, 1, littleMemory).nodes[0]
	watcher, body := m.open().declare("q"), make([]byte, 12<<20)
	whole := watcher.message(to("nowhere"), properties{}, body)
	var stalled []*channel
	for range 4 {
		ch := m.open().confirming()
		ch.conn.Send(whole[:len(whole)-1])
		stalled = append(stalled, ch)
		m.pass(time.Second)
	}
	wantAtMost(t, "the unfinished bytes", m.sum("amqp.intake.partial"), 34<<20)
	m.wantPrompt("q", 100*time.Millisecond)
	stalled[0].wantClosed(wire.ResourceError, "others need the memory")
	for _, ch := range stalled[1:] {
		ch.conn.Send(whole[len(whole)-1:])
		wantEqual(t, "the confirm", ch.outcomes(1, 1), "+")
	}
}
