package amqp_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/node"
	wire "tercet/node/amqp091"
)

func frame(kind byte, channel uint16, payload []byte) []byte {
	return append(append(wire.AppendPrefix(nil, kind, channel, len(payload)), payload...), wire.FrameEnd)
}

func TestTheHandshake(t *testing.T) {
	m := startCluster(t, 1, func(c *node.Config) { c.AMQP.Vhosts = []string{"/"} }).nodes[0]
	c := m.dial()
	c.conn.Send([]byte(wire.ProtocolHeader))
	wantEqual(t, "the product", next[*wire.ConnectionStart](c.channel(0)).Properties.Get("product"), any("Tercet"))
	offer := ask[*wire.ConnectionTune](c.channel(0), &wire.ConnectionStartOK{Mechanism: "AMQPLAIN", Response: string(table("LOGIN", "ann").Append(nil)[4:])})
	wantEqual(t, "the offer", *offer, wire.ConnectionTune{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60})
	m.takes("an unfinished handshake", 9*time.Second, 11*time.Second, c.awaitEnd)

	c = m.dial()
	c.conn.Send([]byte("AMQP\x00\x01\x00\x00"))
	c.awaitEnd()
	wantEqual(t, "whether another version is answered with this one", c.gotOwnHeader, true)

	for _, bad := range []struct {
		methods []wire.Method
		code    wire.Code
		text    string
	}{
		{[]wire.Method{&wire.ConnectionStartOK{Mechanism: "EXTERNAL"}}, wire.AccessRefused, "EXTERNAL"},
		{[]wire.Method{&wire.ConnectionStartOK{Mechanism: "PLAIN", Response: "ann"}}, wire.AccessRefused, "PLAIN"},
		{[]wire.Method{&wire.ConnectionOpen{Vhost: "/"}}, wire.CommandInvalid, "does not expect"},
		{[]wire.Method{login, &wire.ChannelOpen{}}, wire.CommandInvalid, "not open"},
		{[]wire.Method{login, &wire.ConnectionTuneOK{FrameMax: 4096}}, wire.NotAllowed, "channel_max"},
		{[]wire.Method{login, &wire.ConnectionTuneOK{ChannelMax: 1, FrameMax: 4095}}, wire.NotAllowed, "frame_max"},
		{[]wire.Method{login, &wire.ConnectionTuneOK{ChannelMax: 1, FrameMax: 131073}}, wire.NotAllowed, "frame_max"},
		{[]wire.Method{login, &tuning, &wire.ConnectionOpen{Vhost: "other"}}, wire.NotAllowed, "vhost other"},
	} {
		zero := m.dial().greet()
		if zero.send(bad.methods...); len(bad.methods) > 1 {
			next[*wire.ConnectionTune](zero)
		}
		zero.wantClosed(bad.code, bad.text)
	}
}

func TestABrokenFrameClosesItsConnection(t *testing.T) {
	m := startCluster(t, 1).nodes[0]
	one := &channel{client: &client{frameMax: 4096}, number: 1}
	method := func(channel uint16, m wire.Method) []byte { return wire.AppendMethod(nil, channel, m) }
	opening := one.opening(to("q"), properties{}, 2)
	for _, bad := range []struct {
		frames []byte
		code   wire.Code
		text   string
	}{
		{[]byte("\x08\x00\x00\x00\x00\x00\x00\x00"), wire.FrameError, "0xCE"},
		{wire.AppendPrefix(nil, wire.FrameBody, 1, 4097), wire.FrameError, "frame_max"},
		{wire.AppendPrefix(nil, wire.FrameMethod, 1, 1<<32-1), wire.FrameError, "frame_max"},
		{frame(9, 1, nil), wire.FrameError, "type 9"},
		{frame(wire.FrameHeartbeat, 1, nil), wire.FrameError, "type 8"},
		{slices.Concat(opening, frame(wire.FrameBody, 1, []byte("abc"))), wire.FrameError, "longer"},
		{frame(wire.FrameBody, 1, []byte("a")), wire.UnexpectedFrame, "expected a method"},
		{slices.Concat(opening, opening), wire.UnexpectedFrame, "expected the content"},
		{slices.Concat(one.frames(to("q")), frame(wire.FrameBody, 1, nil)), wire.UnexpectedFrame, "expected the content"},
		{frame(wire.FrameMethod, 1, []byte{0, 60, 0, 80, 1}), wire.SyntaxError, "past the end"},
		{frame(wire.FrameMethod, 1, []byte{0, 61, 0, 1}), wire.NotImplemented, "no such method"},
		{one.frames(&wire.BasicDeliver{}), wire.CommandInvalid, "only a server"},
		{one.frames(&wire.ConnectionClose{}), wire.CommandInvalid, "channel 1"},
		{one.frames(&wire.ChannelOpen{}), wire.ChannelError, "second"},
		{method(2, &wire.TxSelect{}), wire.ChannelError, "expected 'channel.open'"},
		{method(0, &wire.ChannelOpen{}), wire.ChannelError, "outside"},
		{method(9, &wire.ChannelOpen{}), wire.ChannelError, "outside"},
		{method(2048, &wire.ChannelOpen{}), wire.NotAllowed, "channel_max"},
		{one.message(&wire.BasicPublish{Immediate: true}, properties{}, nil), wire.NotImplemented, "immediate"},
	} {
		ch := m.connectTo("/", wire.ConnectionTuneOK{ChannelMax: 8, FrameMax: 4096}).openChannel(1)
		ch.conn.Send(bad.frames)
		ch.wantClosed(bad.code, bad.text)
	}
}

func TestTablesNestOnlySoDeep(t *testing.T) {
	nested := func(depth int) (t wire.Table) {
		for range depth - 1 {
			t = table("in", t)
		}
		return t
	}
	ch := startNode(t).declare("dead").declare("q", "x-max-length", 0, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead")
	ch.consume("dead", 0).publishWith(to("q"), properties{Headers: nested(wire.MaxNesting)}, "deep")
	wantEqual(t, "the header", ch.take().Headers.Get("in"), any(nested(wire.MaxNesting-1)))
	ch.publishWith(to("q"), properties{Headers: nested(wire.MaxNesting + 1)}, "deeper")
	ch.wantClosed(wire.SyntaxError, "nested 32 deep")
}

func TestTheLargestBodyIsSplitForItsConsumer(t *testing.T) {
	ch, largest := startNode(t).declare("q"), strings.Repeat("0123456789abcdef", 1<<20)
	ch.publish("q", largest+"!")
	ch.wantClosed(wire.PreconditionFailed, "larger than max size 16777216")
	ch.publish("q", largest, "")
	ch.connectTo("/", wire.ConnectionTuneOK{ChannelMax: 1, FrameMax: 4096}).openChannel(1).consume("q", 0).wantDeliveries(largest, "")
}

func TestChannelsInterleaveTheirMessagesUpToALimit(t *testing.T) {
	one := startNode(t).declare("q")
	two, three := one.openChannel(2), one.openChannel(3)
	one.conn.Send(one.opening(to("q"), properties{}, 2), frame(wire.FrameBody, 1, []byte("a")))
	two.publish("q", "whole")
	one.conn.Send(frame(wire.FrameBody, 1, []byte("b")))
	wantEqual(t, "the messages", one.drain("q"), []string{"whole", "ab"})

	part := make([]byte, 11<<20)
	for _, ch := range []*channel{one, two, three} {
		ch.conn.Send(wire.AppendBody(ch.opening(to("q"), properties{}, 16<<20), ch.number, part, ch.frameMax))
	}
	one.wantClosed(wire.ResourceError, "unfinished messages")
}

func TestHeartbeats(t *testing.T) {
	m := startCluster(t, 1).nodes[0]
	none, c := m.open(), m.connectTo("/", wire.ConnectionTuneOK{ChannelMax: 1, FrameMax: 4096, Heartbeat: 2})
	for range 10 {
		m.pass(2 * time.Second)
		c.conn.Send([]byte(wire.Heartbeat))
	}
	if c.closed || c.heartbeats < 15 || c.heartbeats > 20 {
		t.Fatalf("in 20 s it got %d heartbeats; closed: %v", c.heartbeats, c.closed)
	}
	m.takes("dropping a silent client", 4*time.Second, 6*time.Second, c.awaitEnd)
	wantEqual(t, "the heartbeats for a client that wants none", none.declare("q").heartbeats, 0)
}

func TestCrossingClosesOfAChannel(t *testing.T) {
	ch := startNode(t).declare("q")
	// The close arrives while the failing command waits, and then after it has failed.
	for _, failing := range []wire.Method{passive("none"), &wire.BasicAck{Tag: 9}} {
		ch.conn.Send(ch.frames(failing), ch.message(to("q"), properties{}, []byte("discarded")), ch.frames(&wire.ChannelClose{}))
		next[*wire.ChannelClose](ch)
		next[*wire.ChannelCloseOK](ch)
		ask[*wire.ChannelOpenOK](ch, &wire.ChannelCloseOK{}, &wire.ChannelOpen{})

		// A client may also take the server's close-ok for the end, and send its own late.
		ask[*wire.ChannelClose](ch, failing, &wire.ChannelClose{})
		next[*wire.ChannelCloseOK](ch)
		ask[*wire.ChannelOpenOK](ch, &wire.ChannelOpen{}, &wire.ChannelCloseOK{})
		wantEqual(t, "the messages", ch.ready("q"), 0)
	}
}

func TestCrossingClosesOfAConnection(t *testing.T) {
	ch := startNode(t)
	zero := ch.channel(0)
	ch.conn.Send(ch.frames(&wire.ChannelOpen{}), zero.frames(&wire.ConnectionClose{}))
	next[*wire.ConnectionClose](zero)
	next[*wire.ConnectionCloseOK](zero)
	ch.takes("the end", 0, time.Second, ch.awaitEnd)

	unanswering := ch.open()
	unanswering.send(&wire.ChannelOpen{})
	ch.takes("the end of a client that does not answer", 4*time.Second, 6*time.Second, unanswering.awaitEnd)
}

func TestWhatCameBeforeACloseTakesEffect(t *testing.T) {
	cl := startCluster(t, 3)
	watcher := cl.nodes[0].open().declare("in").declare("out")
	watcher.bind("out", "amq.fanout", "")
	for _, clean := range []bool{true, false} {
		watcher.store("in", "acked", "held")
		ch := cl.nodes[1].open().consume("in", 0)
		ch.send(&wire.BasicAck{Tag: ch.wantDeliveries("acked", "held") - 1})
		for _, body := range numbered(200, 1) {
			ch.publishWith(&wire.BasicPublish{Exchange: "amq.fanout"}, properties{}, body)
		}
		if clean {
			ask[*wire.ConnectionCloseOK](ch.channel(0), &wire.ConnectionClose{})
		} else {
			ch.conn.Close()
			cl.eventually("it has all taken effect", func() bool { return watcher.ready("in") == 1 && watcher.ready("out") == 200 })
		}
		wantEqual(t, "what is left", watcher.drain("in"), []string{"held"})
		wantEqual(t, "what was published", watcher.drain("out"), numbered(200, 1))
	}
}

func TestANodeThatStopsSaysSo(t *testing.T) {
	ch := startNode(t).declare("q").consume("q", 0)
	stopped := false
	ch.host.Process().Do(func() { ch.node.Stop(func() { stopped = true }) })
	ch.wantClosed(wire.ConnectionForced, "stopping")
	ch.await("it has stopped", func() bool { return stopped })
	ch.crash()
}

func TestVhostsShareNothing(t *testing.T) {
	ch := startNode(t).declare("q")
	ch.store("q", "a")
	other := ch.connectTo("other", tuning).openChannel(1)
	other.wantRefused(passive("q"), wire.NotFound, "vhost 'other'")
	wantEqual(t, "the messages of the other's queue", other.declare("q").ready("q"), 0)
}
