package amqp_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	wire "tercet/node/amqp091"
	"tercet/transport"
)

type properties = wire.Properties

// A client is one bare connection. It fails its test if the server's frames are malformed.
type client struct {
	*member
	conn     transport.Conn
	closed   bool
	frameMax int
	// While it is deaf it keeps the size of the frame that stops its reader.
	deaf     bool
	withheld []int

	heartbeats   int
	gotOwnHeader bool
	channels     map[uint16]*channel
}

// A channel gathers what the server has sent on it, in order. Channel 0 is the connection's.
type channel struct {
	*client
	number uint16
	inbox  []*received
	// incoming is the message whose content is on its way.
	incoming *received
	missing  int
}

type received struct {
	method wire.Method
	properties
	body []byte
}

// dial returns a client that has sent nothing.
func (m *member) dial() *client {
	m.t.Helper()
	c, host := &client{member: m, frameMax: 128 << 10, channels: map[uint16]*channel{}}, m.world.Host("client")
	if host.Process() == nil {
		host.Start()
	}
	host.Process().Dial(m.config.AMQPAddress, func(conn transport.Conn, _ error) { c.conn = conn })
	m.await("a client has connected", func() bool { return c.conn != nil })
	c.conn.Start(c, c, transport.Window{Frames: 64, Bytes: 64 << 10})
	m.clients = append(m.clients, c)
	return c
}

var (
	login = &wire.ConnectionStartOK{Mechanism: "PLAIN", Response: "\x00ann\x00secret", Properties: table(
		"capabilities", table("connection.blocked", true, "consumer_cancel_notify", true))}
	tuning = wire.ConnectionTuneOK{ChannelMax: 2047, FrameMax: 128 << 10}
)

// greet returns channel 0, once the server has started.
func (c *client) greet() *channel {
	c.t.Helper()
	c.conn.Send([]byte(wire.ProtocolHeader))
	next[*wire.ConnectionStart](c.channel(0))
	return c.channel(0)
}

func (m *member) connectTo(vhost string, tune wire.ConnectionTuneOK) *client {
	m.t.Helper()
	zero := m.dial().greet()
	ask[*wire.ConnectionTune](zero, login)
	zero.frameMax = int(tune.FrameMax)
	ask[*wire.ConnectionOpenOK](zero, &tune, &wire.ConnectionOpen{Vhost: vhost})
	return zero.client
}

// open returns channel 1 of a new connection.
func (m *member) open() *channel { return m.connectTo("/", tuning).openChannel(1) }

func (c *client) channel(number uint16) *channel {
	if c.channels[number] == nil {
		c.channels[number] = &channel{client: c, number: number}
	}
	return c.channels[number]
}

func (c *client) openChannel(number uint16) *channel {
	c.t.Helper()
	ask[*wire.ChannelOpenOK](c.channel(number), &wire.ChannelOpen{})
	return c.channel(number)
}

func (*client) PrefixSize() int                  { return wire.FrameOverhead }
func (*client) Decode(whole []byte) (any, error) { return whole, nil }
func (c *client) Closed(error)                   { c.closed = true }

func (*client) FrameSize(prefix []byte) (int, error) {
	if string(prefix) == wire.ProtocolHeader {
		return len(prefix), nil
	}
	return wire.FrameSize(prefix), nil
}

func (c *client) Receive(message any, size int) {
	if c.withheld = append(c.withheld, size); !c.deaf {
		c.listen()
	}
	if whole := message.([]byte); string(whole) == wire.ProtocolHeader {
		c.gotOwnHeader = true
	} else if err := c.takeFrame(whole); err != nil {
		c.world.Fail(fmt.Errorf("the server sent %.40q: %w", whole, err))
	}
}

func (c *client) listen() {
	for _, size := range c.withheld {
		c.conn.Release(size)
	}
	c.deaf, c.withheld = false, c.withheld[:0]
}

func (c *client) takeFrame(whole []byte) error {
	frame, err := wire.ParseFrame(whole)
	switch ch := c.channel(frame.Channel); {
	case err != nil:
	case frame.Type == wire.FrameHeartbeat:
		c.heartbeats++
	case (frame.Type == wire.FrameMethod) != (ch.incoming == nil) || frame.Type == wire.FrameBody && len(whole) > c.frameMax:
		err = fmt.Errorf("a frame of %d bytes is out of sequence, or too large", len(whole))
	default:
		err = ch.assemble(frame)
	}
	return err
}

func (ch *channel) assemble(frame wire.Frame) (err error) {
	switch frame.Type {
	case wire.FrameMethod:
		ch.incoming = &received{}
		ch.incoming.method, err = wire.ParseMethod(frame.Payload)
		switch ch.incoming.method.(type) {
		case *wire.BasicDeliver, *wire.BasicGetOK, *wire.BasicReturn:
			return err
		}
	case wire.FrameHeader:
		size, encoded, _ := wire.ParseHeader(frame.Payload)
		ch.missing = int(size)
		ch.incoming.properties, err = wire.ParseProperties(encoded)
	default:
		ch.incoming.body, ch.missing = append(ch.incoming.body, frame.Payload...), ch.missing-len(frame.Payload)
	}
	if ch.missing == 0 {
		ch.inbox, ch.incoming = append(ch.inbox, ch.incoming), nil
	}
	return err
}

func (ch *channel) frames(methods ...wire.Method) (frames []byte) {
	for _, m := range methods {
		frames = wire.AppendMethod(frames, ch.number, m)
	}
	return frames
}

func (ch *channel) send(methods ...wire.Method) { ch.conn.Send(ch.frames(methods...)) }

// opening is a publish up to its body.
func (ch *channel) opening(m *wire.BasicPublish, p properties, size int) []byte {
	return wire.AppendHeader(ch.frames(m), ch.number, size, p.Append(nil))
}

func (ch *channel) message(m *wire.BasicPublish, p properties, body []byte) []byte {
	return wire.AppendBody(ch.opening(m, p, len(body)), ch.number, body, ch.frameMax)
}

func (ch *channel) publishWith(m *wire.BasicPublish, p properties, body string) {
	ch.conn.Send(ch.message(m, p, []byte(body)))
}

func to(queue string) *wire.BasicPublish { return &wire.BasicPublish{Key: queue} }

func (ch *channel) publish(queue string, bodies ...string) {
	for _, body := range bodies {
		ch.publishWith(to(queue), properties{}, body)
	}
}

// take returns the next thing that the server sends on the channel.
func (ch *channel) take() *received {
	ch.t.Helper()
	ch.await(fmt.Sprint("something comes on channel ", ch.number), func() bool { return len(ch.inbox) > 0 || ch.closed })
	if len(ch.inbox) == 0 {
		ch.t.Fatalf("the socket was closed\n%s", &ch.log)
	}
	first := ch.inbox[0]
	ch.inbox = ch.inbox[1:]
	return first
}

func nextMessage[M wire.Method](ch *channel) (M, *received) {
	ch.t.Helper()
	r := ch.take()
	m, is := r.method.(M)
	if !is {
		ch.t.Fatalf("got %T %+v, want %T\n%s", r.method, r.method, m, &ch.log)
	}
	return m, r
}

func next[M wire.Method](ch *channel) M {
	ch.t.Helper()
	m, _ := nextMessage[M](ch)
	return m
}

func ask[M wire.Method](ch *channel, methods ...wire.Method) M {
	ch.t.Helper()
	ch.send(methods...)
	return next[M](ch)
}

// wantSilence checks that nothing comes on the channel for a while.
func (ch *channel) wantSilence(span time.Duration) {
	ch.t.Helper()
	if ch.pass(span); len(ch.inbox) > 0 || ch.closed {
		first := ch.take()
		ch.t.Fatalf("got %T %+v %.40q, want nothing", first.method, first.method, first.body)
	}
}

// wantClosed checks that the server closes what the code says, and answers it. A channel is then opened again.
func (ch *channel) wantClosed(code wire.Code, part string) wire.Reason {
	ch.t.Helper()
	var reason wire.Reason
	if code.ClosesConnection() || ch.number == 0 {
		reason = next[*wire.ConnectionClose](ch.channel(0)).Reason
		ch.channel(0).send(&wire.ConnectionCloseOK{})
		ch.awaitEnd()
	} else {
		reason = next[*wire.ChannelClose](ch).Reason
		ask[*wire.ChannelOpenOK](ch, &wire.ChannelCloseOK{}, &wire.ChannelOpen{})
	}
	if reason.Code != code || !strings.HasPrefix(reason.Text, code.Name()+" - ") || !strings.Contains(reason.Text, part) {
		ch.t.Fatalf("it was closed with %d %q, want %d and %q", reason.Code, reason.Text, code, part)
	}
	return reason
}

func (ch *channel) wantRefused(m wire.Method, code wire.Code, part string) {
	ch.t.Helper()
	ch.send(m)
	wantEqual(ch.t, "the method that failed", ch.wantClosed(code, part).Method, m.ID())
}

func (c *client) awaitEnd() {
	c.t.Helper()
	c.await("the socket is closed", func() bool { return c.closed })
}

// table takes names and values in turn.
func table(pairs ...any) (t wire.Table) {
	for pair := range slices.Chunk(pairs, 2) {
		if number, is := pair[1].(int); is {
			pair[1] = int64(number)
		}
		t = append(t, wire.Field{Name: pair[0].(string), Value: pair[1]})
	}
	return t.Sorted()
}

// declare makes a durable queue, with the names and values of its arguments in turn.
func (ch *channel) declare(queue string, arguments ...any) *channel {
	ch.t.Helper()
	ask[*wire.QueueDeclareOK](ch, &wire.QueueDeclare{Queue: queue, Durable: true, Arguments: table(arguments...)})
	return ch
}

func passive(queue string) *wire.QueueDeclare { return &wire.QueueDeclare{Queue: queue, Passive: true} }

func (ch *channel) ready(queue string) int {
	ch.t.Helper()
	return int(ask[*wire.QueueDeclareOK](ch, passive(queue)).Messages)
}

func (ch *channel) bind(queue, exchange, key string) {
	ch.t.Helper()
	ask[*wire.QueueBindOK](ch, &wire.QueueBind{Queue: queue, Exchange: exchange, Key: key})
}

func (ch *channel) confirming() *channel {
	ch.t.Helper()
	ask[*wire.ConfirmSelectOK](ch, &wire.ConfirmSelect{})
	return ch
}

// outcomes waits for those of a range of tags, and gives a + for each ack and a - for each nack.
func (ch *channel) outcomes(first, last uint64) string {
	ch.t.Helper()
	all := []byte(strings.Repeat("?", int(last-first+1)))
	for left, lowest := len(all), first; left > 0; {
		tag, multiple, sign := uint64(0), false, byte('+')
		switch m := ch.take().method.(type) {
		case *wire.BasicAck:
			tag, multiple = m.Tag, m.Multiple
		case *wire.BasicNack:
			tag, multiple, sign = m.Tag, m.Multiple, '-'
		default:
			ch.t.Fatalf("got %T %+v, want a confirm", m, m)
		}
		if tag < first || tag > last || all[tag-first] != '?' {
			ch.t.Fatalf("tag %d was not owed a confirm", tag)
		}
		for ; multiple && lowest < tag; lowest++ {
			if all[lowest-first] == '?' {
				all[lowest-first], left = sign, left-1
			}
		}
		all[tag-first], left = sign, left-1
	}
	return string(all)
}

// store publishes on a channel of its own, and waits for the confirms.
func (m *member) store(queue string, bodies ...string) {
	m.t.Helper()
	ch := m.open().confirming()
	ch.publish(queue, bodies...)
	wantEqual(m.t, "the confirms", ch.outcomes(1, uint64(len(bodies))), strings.Repeat("+", len(bodies)))
	ch.conn.Close()
}

// consume takes the name of the queue for its tag.
func (ch *channel) consume(queue string, prefetch uint16, arguments ...any) *channel {
	ch.t.Helper()
	ask[*wire.BasicQosOK](ch, &wire.BasicQos{PrefetchCount: prefetch})
	ask[*wire.BasicConsumeOK](ch, &wire.BasicConsume{Queue: queue, ConsumerTag: queue, Arguments: table(arguments...)})
	return ch
}

// wantDeliveries takes bodies, with a star on those that are marked as redelivered. It returns the last tag.
func (ch *channel) wantDeliveries(want ...string) (tag uint64) {
	ch.t.Helper()
	var got []string
	for range want {
		m, r := nextMessage[*wire.BasicDeliver](ch)
		if tag = m.Tag; m.Redelivered {
			r.body = append(r.body, '*')
		}
		got = append(got, string(r.body))
	}
	wantEqual(ch.t, "the deliveries", got, want)
	return tag
}

// drain gets all that is ready, with no acknowledgement.
func (ch *channel) drain(queue string) (bodies []string) {
	ch.t.Helper()
	for {
		ch.send(&wire.BasicGet{Queue: queue, NoAck: true})
		switch r := ch.take(); r.method.(type) {
		case *wire.BasicGetOK:
			bodies = append(bodies, string(r.body))
		case *wire.BasicGetEmpty:
			return bodies
		default:
			ch.t.Fatalf("a get was answered with %T %+v", r.method, r.method)
		}
	}
}

// numbered makes bodies that count from zero, and are padded to a size.
func numbered(count, size int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprintf("%-*d", size, i))
	}
	return bodies
}
