package amqp_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	wire "tercet/node/amqp091"
)

func TestAConsumerOutlastsItsQueuesLeader(t *testing.T) {
	first := startCluster(t, 3).nodes[0].open().declare("q")
	leader := first.leaderOf("q")
	first.store("q", "kept", "lost")
	ch := leader.others()[0].open().consume("q", 1)
	tag := ch.wantDeliveries("kept")
	leader.open().consume("q", 1).wantDeliveries("lost")
	publisher := leader.others()[1].open().confirming()
	publisher.publish("q", numbered(50, 1)...)
	ch.pass(time.Millisecond)

	leader.crash()
	publisher.publish("q", "after")
	ch.takes("the failover", 0, time.Second, func() {
		ch.send(&wire.BasicAck{Tag: tag})
		ch.wantDeliveries("lost*")
	})
	wantEqual(t, "the confirms", publisher.outcomes(1, 51), strings.Repeat("+", 51))
	ask[*wire.ChannelCloseOK](ch, &wire.ChannelClose{})
	wantEqual(t, "what is left", publisher.drain("q"), slices.Concat([]string{"lost"}, numbered(50, 1), []string{"after"}))
}

func TestAStreamReaderOutlastsItsLeader(t *testing.T) {
	leader := startCluster(t, 3).nodes[0].open().declare("s", "x-queue-type", "stream").leaderOf("s")
	ch := leader.others()[0].open().consume("s", 9)
	ch.publish("s", "before")
	ch.wantDeliveries("before")
	leader.crash()
	ch.publish("s", "after")
	ch.takes("the failover", 0, time.Second, func() { ch.wantDeliveries("after") })
}

func TestAStreamsNewReaderWaitsForItsLeader(t *testing.T) {
	ch := startCluster(t, 3).nodes[0].open()
	ask[*wire.BasicQosOK](ch, &wire.BasicQos{PrefetchCount: 1})
	for _, name := range numbered(6, 1) {
		ch.send(&wire.QueueDeclare{Queue: name, Durable: true, NoWait: true, Arguments: table("x-queue-type", "stream", "x-initial-cluster-size", 1)})
		ask[*wire.BasicConsumeOK](ch, &wire.BasicConsume{Queue: name})
	}
	names := slices.DeleteFunc(numbered(6, 1), func(name string) bool { return ch.leaderOf(name) == ch.member })
	leader := ch.leaderOf(names[0])
	leader.crash()
	ch.send(&wire.BasicConsume{Queue: names[0]})
	ch.wantSilence(8 * time.Second)
	ch.start(leader)
	next[*wire.BasicConsumeOK](ch)

	leader.crash()
	ch.takes("giving up", 15*time.Second, 18*time.Second, func() {
		ch.wantRefused(&wire.BasicConsume{Queue: names[0]}, wire.InternalError, "no leader")
	})
	ch.start(leader)
}

func TestANodeThatIsCutOffLosesItsDeliveriesAndThenItsClients(t *testing.T) {
	leader := startCluster(t, 3).nodes[0].open().declare("q").leaderOf("q")
	leader.store("q", "a")
	ch := leader.others()[0].open().consume("q", 0)
	ch.wantDeliveries("a")
	other := leader.open().consume("q", 0)
	heal := ch.isolate()
	ch.takes("the redelivery", 2*time.Second, 6*time.Second, func() { other.wantDeliveries("a*") })
	ch.wantClosed(wire.ConnectionForced, "majority")
	ch.dial().awaitEnd()
	heal()
	other.wantSilence(5 * time.Second)
}

func TestAnExclusiveQueueGoesWithItsConnection(t *testing.T) {
	cl := startCluster(t, 3)
	other := cl.nodes[0].open()
	own := func() *channel {
		ch := cl.nodes[2].open()
		ask[*wire.QueueDeclareOK](ch, &wire.QueueDeclare{Queue: "own", Exclusive: true})
		other.wantRefused(passive("own"), wire.ResourceLocked, "exclusive access")
		return ch
	}
	gone := func() { cl.await("the queue has gone", func() bool { return !other.knows("own") }) }

	ch := own()
	other.store("own", "from anyone")
	wantEqual(t, "its messages", ch.openChannel(2).drain("own"), []string{"from anyone"})
	ask[*wire.ConnectionCloseOK](ch.channel(0), &wire.ConnectionClose{})
	other.wantRefused(passive("own"), wire.NotFound, "no queue")

	own().conn.Close()
	cl.takes("deletion after a lost socket", 0, time.Second, gone)

	own().crash()
	cl.start(cl.nodes[2])
	cl.takes("deletion after a restart", 0, time.Second, gone)

	own().crash()
	cl.takes("deletion after a node's loss", 4*time.Second, 7*time.Second, gone)
}

func TestAnExclusiveQueueGoesThoughItsClientLeftBeforeTheAnswer(t *testing.T) {
	watcher := startCluster(t, 3).nodes[0].open()
	ch := watcher.open()
	ch.send(&wire.QueueDeclare{Queue: "own", Exclusive: true})
	ch.conn.Close()
	ch.await("the queue exists", func() bool { return ch.knows("own") })
	ch.await("it has gone", func() bool { return !ch.knows("own") })
}

func TestTransientThingsGoOnlyWhenEveryNodeHasRestarted(t *testing.T) {
	cl := startCluster(t, 3)
	ch := cl.nodes[0].open().declare("durable")
	ask[*wire.QueueDeclareOK](ch, &wire.QueueDeclare{Queue: "transient"})
	ask[*wire.ExchangeDeclareOK](ch, &wire.ExchangeDeclare{Exchange: "x", Type: "direct"})
	ch.store("durable", "a")
	ch.store("transient", "b")
	for _, m := range cl.nodes {
		m.crash()
		cl.start(m)
		wantEqual(t, "the messages after one restart", m.open().ready("transient"), 1)
	}
	for _, m := range cl.nodes {
		m.host.LosePower()
	}
	cl.start(cl.nodes...)
	ch = cl.nodes[1].open()
	ch.wantRefused(&wire.BasicGet{Queue: "transient"}, wire.NotFound, "no queue")
	ch.wantRefused(&wire.ExchangeDeclare{Exchange: "x", Passive: true}, wire.NotFound, "no exchange")
	wantEqual(t, "the durable messages", ch.drain("durable"), []string{"a"})
}

func TestAnAutoDeleteQueueGoesWithItsLastConsumer(t *testing.T) {
	cl := startCluster(t, 3)
	declare := &wire.QueueDeclare{Queue: "q", Durable: true, AutoDelete: true}
	ch := cl.nodes[0].open()
	ask[*wire.QueueDeclareOK](ch, declare)
	ch.drain("q")
	cl.pass(15 * time.Second)
	leader := ch.leaderOf("q")
	ch = leader.others()[0].open().consume("q", 0)
	ask[*wire.BasicCancelOK](leader.open().consume("q", 0), &wire.BasicCancel{ConsumerTag: "q"})
	leader.crash()
	ch.wantSilence(15 * time.Second)
	ask[*wire.BasicCancelOK](ch, &wire.BasicCancel{ConsumerTag: "q"})
	ch.wantRefused(passive("q"), wire.NotFound, "no queue")

	cl.start(leader)
	ask[*wire.QueueDeclareOK](ch, declare)
	leader.open().consume("q", 0).pass(time.Second)
	leader.crash()
	cl.takes("deletion after its consumer's node is lost", 10*time.Second, 15*time.Second, func() {
		cl.await("the queue has gone", func() bool { return !ch.knows("q") })
	})
}

func TestAQueueExpiresOnlyWhileUnused(t *testing.T) {
	ch := startNode(t).declare("q", "x-expires", 2000)
	ch.pass(1500 * time.Millisecond)
	ch.drain("q")
	ch.pass(1500 * time.Millisecond)
	ch.consume("q", 0).wantSilence(5 * time.Second)
	ask[*wire.BasicCancelOK](ch, &wire.BasicCancel{ConsumerTag: "q"})
	ch.takes("the expiry", 1900*time.Millisecond, 2200*time.Millisecond, func() {
		ch.await("the queue has gone", func() bool { return !ch.knows("q") })
	})
}

func TestANewConsumerGetsAnUrgentMessageThatOnlyFollowersHaveApplied(t *testing.T) {
	cl := startCluster(t, 3)
	cl.nodes[0].open().declare("q", "x-max-priority", 1)
	leader := cl.nodes[0].leaderOf("q")
	ch := leader.others()[0].open().confirming().consume("q", 9)
	cl.pass(100 * time.Millisecond) // the leader may now grant with no further entry
	ask[*wire.BasicCancelOK](ch, &wire.BasicCancel{ConsumerTag: "q"})
	ch.publishWith(to("q"), properties{}, "plain")
	wantEqual(t, "the first confirm", ch.outcomes(1, 1), "+")
	cl.pass(100 * time.Millisecond)
	leader.host.Disk().Slow(200*time.Millisecond, time.Second)
	ch.publishWith(to("q"), properties{Priority: 1}, "urgent")
	wantEqual(t, "the second", ch.outcomes(2, 2), "+")
	ch.consume("q", 9).wantDeliveries("urgent", "plain")
}
