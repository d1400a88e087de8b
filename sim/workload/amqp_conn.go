package workload

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tercet/checker"
	"tercet/node/amqp091"
	"tercet/transport"
)

const (
	heartbeatSeconds = 4
	heartbeat        = heartbeatSeconds * time.Second
	// callLimit is how long a method may go unanswered. Some wait for publishes, which may take 30 s.
	callLimit = 45 * time.Second
)

var (
	errSilent   = errors.New("the node missed two heartbeats")
	errBadFrame = errors.New("a frame is malformed")
)

// An amqpConn is one connection, with one channel at a time.
type amqpConn struct {
	*client
	node     int32
	id       uint64
	frameMax int
	stream   transport.Conn
	// err says why it ended.
	err error

	channel     *amqpChannel
	lastChannel uint16
	// answer is the method that a call waits for, once it has come.
	answer  amqp091.Method
	calling bool

	heard, spoke time.Duration
	// deaf stops the reading, by keeping the frame of this size from the window.
	deaf       bool
	unreleased int
}

func (k *amqpConn) String() string { return fmt.Sprintf("its connection to node %d", k.node) }

// serveAMQP gives the task one new channel after another until it is done, on any node that will have it.
func (c *client) serveAMQP(done func() bool, task func(*amqpChannel)) {
	var k *amqpConn
	for pace := (backoff{}); !done(); {
		if k == nil || k.err != nil {
			k = c.connectAMQP()
		}
		began := c.now()
		if ch := k.openChannel(); ch != nil {
			if task(ch); ch.open() {
				ch.close(done())
			}
		}
		if c.now()-began > time.Second {
			pace = backoff{}
		}
		if !done() {
			c.awaitFor(pace.next(c.rng), done)
		}
	}
	if k != nil {
		k.drop(errDisconnected)
	}
}

// connectAMQP dials any node and shakes hands. If that fails, the result's err says why.
func (c *client) connectAMQP() *amqpConn {
	return c.loginToAMQP(c.rng.IntN(len(c.w.env.AMQP)), "guest", "guest")
}

func (c *client) loginToAMQP(at int, user, password string) *amqpConn {
	w := c.w
	w.lastConn++
	k := &amqpConn{client: c, node: w.env.IDs[at], id: w.lastConn, frameMax: pick(c.rng, 4096, 131_072)}
	c.network.Dial(w.env.AMQP[at], k.dialed)
	c.await(func() bool { return k.stream != nil || k.err != nil })

	capabilities := table("consumer_cancel_notify", true, "connection.blocked", true, "basic.nack", true)
	if k.request([]byte(amqp091.ProtocolHeader)) != nil && k.request(amqp091.AppendMethod(nil, 0, &amqp091.ConnectionStartOK{
		Properties: table("capabilities", capabilities), Mechanism: "PLAIN", Response: "\x00" + user + "\x00" + password, Locale: "en_US",
	})) != nil {
		k.send(0, &amqp091.ConnectionTuneOK{ChannelMax: 2047, FrameMax: uint32(k.frameMax), Heartbeat: heartbeatSeconds})
		k.request(amqp091.AppendMethod(nil, 0, &amqp091.ConnectionOpen{Vhost: "/"}))
	}
	return k
}

func (k *amqpConn) dialed(stream transport.Conn, err error) {
	if err != nil {
		k.drop(err)
	} else {
		k.stream, k.heard = stream, k.now()
		stream.Start(amqpDecoder{k.frameMax}, k, transport.Window{Frames: 1, Bytes: maxResponseBytes})
		k.w.env.Loop.After(heartbeat/2, k.beat)
	}
	k.wake()
}

func (k *amqpConn) beat() {
	switch {
	case k.err != nil || k.w.phase == stopped:
	case !k.deaf && k.now()-k.heard > 2*heartbeat:
		k.drop(errSilent)
		k.wake()
	default:
		if k.now()-k.spoke >= heartbeat/2 && k.lastChannel > 0 {
			k.write([]byte(amqp091.Heartbeat))
		}
		k.w.env.Loop.After(heartbeat/2, k.beat)
	}
}

func (k *amqpConn) write(frames []byte) {
	if k.err == nil {
		k.spoke = k.now()
		k.stream.Send(frames)
	}
}

func (k *amqpConn) send(channel uint16, m amqp091.Method) {
	k.write(amqp091.AppendMethod(nil, channel, m))
}

// request writes, and parks the task until a method answers. It returns nil if the connection ends first.
func (k *amqpConn) request(frames []byte) amqp091.Method {
	if k.err != nil {
		return nil
	}
	k.answer, k.calling = nil, true
	k.write(frames)
	if k.awaitFor(callLimit, func() bool { return !k.calling || k.err != nil }); k.calling {
		k.drop(errNoAnswer)
	}
	return k.answer
}

// drop ends the connection with no farewell.
func (k *amqpConn) drop(cause error) {
	if k.err == nil && k.stream != nil {
		k.stream.Close()
	}
	k.forsake(cause)
}

// forsake ends the connection for the client alone, as a host that loses power does.
func (k *amqpConn) forsake(cause error) {
	if k.err != nil {
		return
	}
	if k.err = cause; !errors.Is(cause, errDisconnected) {
		k.obstacle = obstacle{k.now(), k, cause}
	}
	k.note("%s ends: %v", k, cause)
	if k.channel != nil {
		k.channel.end(false)
	}
}

// stall leaves the socket unread for a time. Heartbeats still go out.
func (k *amqpConn) stall(span time.Duration) {
	k.note("stops reading for %v", span)
	k.deaf, k.w.amqp.stalled = true, true
	k.sleep(span)
	k.deaf, k.w.amqp.stalled, k.heard = false, false, k.now()
	if k.unreleased > 0 {
		k.stream.Release(k.unreleased)
		k.unreleased = 0
	}
}

// Receive implements [transport.Handler].
func (k *amqpConn) Receive(message any, size int) {
	if k.deaf {
		k.unreleased = size
	} else {
		k.stream.Release(size)
	}
	if k.err != nil || k.w.phase == stopped {
		return
	}
	k.heard = k.now()
	switch frame := message.(amqpFrame); {
	case frame.Type == amqp091.FrameHeartbeat:
		return
	case frame.Channel == 0:
		k.handle(frame.method)
	case k.channel != nil && k.channel.number == frame.Channel:
		k.channel.receive(frame)
	default:
		k.violation("a frame of type %d (%T) came on channel %d, which is closed", frame.Type, frame.method, frame.Channel)
	}
	k.wake()
}

func (k *amqpConn) handle(method amqp091.Method) {
	switch m := method.(type) {
	case *amqp091.ConnectionBlocked, *amqp091.ConnectionUnblocked:
		k.note("gets %T", m)
	case *amqp091.ConnectionClose:
		if !slices.Contains([]amqp091.Code{amqp091.ConnectionForced, amqp091.InternalError}, m.Code) {
			k.fault("node %d closed the connection with %d %s, for which the client gave no cause", k.node, m.Code, m.Text)
		}
		k.send(0, &amqp091.ConnectionCloseOK{})
		k.drop(fmt.Errorf("%d %s", m.Code, m.Text))
	default:
		k.answered(m)
	}
}

func (k *amqpConn) answered(m amqp091.Method) {
	if !k.calling || m == nil {
		k.violation("%T came unasked", m)
		return
	}
	k.answer, k.calling = m, false
}

// violation records a fault after which nothing on the connection can be trusted.
func (k *amqpConn) violation(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	k.fault("node %d: %s", k.node, text)
	k.drop(errors.New(text))
}

// Closed implements [transport.Handler].
func (k *amqpConn) Closed(cause error) {
	if k.w.phase == stopped {
		return
	}
	if errors.Is(cause, errBadFrame) {
		k.fault("node %d: %v", k.node, cause)
	}
	k.forsake(cause)
	k.wake()
}

// openChannel returns nil if the connection ends first.
func (k *amqpConn) openChannel() *amqpChannel {
	if k.err != nil {
		return nil
	}
	// Numbers are used again, as a real client's are.
	k.lastChannel = k.lastChannel%3 + 1
	k.w.lastConn++
	ch := &amqpChannel{
		amqpConn: k, number: k.lastChannel, serial: k.w.lastConn,
		record: &checker.Channel{Client: k.name, Node: k.node, Connection: k.id},
	}
	k.channel, k.w.amqp.channels = ch, append(k.w.amqp.channels, ch)
	if ch.call(&amqp091.ChannelOpen{}) == nil {
		return nil
	}
	k.note("opens channel %d on node %d", ch.number, k.node)
	return ch
}

// An amqpFrame has its method parsed, if it is of that type.
type amqpFrame struct {
	amqp091.Frame
	method amqp091.Method
}

type amqpDecoder struct{ frameMax int }

func (amqpDecoder) PrefixSize() int { return amqp091.PrefixSize }

func (d amqpDecoder) FrameSize(prefix []byte) (int, error) {
	size := amqp091.FrameSize(prefix)
	if size > d.frameMax {
		return 0, fmt.Errorf("%w: it has %d bytes, and frame_max is %d", errBadFrame, size, d.frameMax)
	}
	return size, nil
}

func (amqpDecoder) Decode(whole []byte) (any, error) {
	var frame amqpFrame
	var err error
	if frame.Frame, err = amqp091.ParseFrame(whole); err == nil && frame.Type == amqp091.FrameMethod {
		frame.method, err = amqp091.ParseMethod(frame.Payload)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBadFrame, err)
	}
	return frame, nil
}
