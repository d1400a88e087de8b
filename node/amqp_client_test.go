package node_test

import (
	"fmt"
	"strings"

	"tercet/node/amqp091"
	"tercet/transport"
)

// A rabbit is one AMQP connection, with one channel that is in confirm mode.
type rabbit struct {
	*member
	conn   transport.Conn
	frames []amqp091.Frame
}

func (m *member) dialAMQP() *rabbit {
	m.t.Helper()
	host := m.world.Host("client")
	if host.Process() == nil {
		host.Start()
	}
	r := &rabbit{member: m}
	host.Process().Dial(m.config.AMQPAddress, func(conn transport.Conn, err error) {
		if err == nil {
			r.conn = conn
			conn.Start(r, r, transport.Window{Frames: 64, Bytes: 1 << 20})
		}
	})
	m.await("a client has connected", func() bool { return r.conn != nil })
	r.conn.Send([]byte(amqp091.ProtocolHeader))
	r.method()
	r.send(&amqp091.ConnectionStartOK{Mechanism: "PLAIN", Response: "\x00guest\x00guest", Locale: "en_US"})
	r.method()
	r.send(&amqp091.ConnectionTuneOK{ChannelMax: 1, FrameMax: frameMax})
	r.call(&amqp091.ConnectionOpen{Vhost: "/"})
	r.openChannel()
	return r
}

const frameMax = 1 << 17

func (r *rabbit) openChannel() { r.call(&amqp091.ChannelOpen{}, &amqp091.ConfirmSelect{}) }

func (*rabbit) PrefixSize() int                      { return amqp091.PrefixSize }
func (*rabbit) FrameSize(prefix []byte) (int, error) { return amqp091.FrameSize(prefix), nil }
func (*rabbit) Decode(frame []byte) (any, error)     { return amqp091.ParseFrame(frame) }
func (*rabbit) Closed(error)                         {}

func (r *rabbit) Receive(frame any, size int) {
	r.conn.Release(size)
	r.frames = append(r.frames, frame.(amqp091.Frame))
}

func (r *rabbit) payload() []byte {
	r.t.Helper()
	r.await("it sends a frame", func() bool { return len(r.frames) > 0 })
	frame := r.frames[0]
	r.frames = r.frames[1:]
	return frame.Payload
}

func (r *rabbit) method() amqp091.Method {
	r.t.Helper()
	m, err := amqp091.ParseMethod(r.payload())
	must(r.t, err)
	return m
}

func (r *rabbit) send(m amqp091.Method) {
	channel := uint16(1)
	if m.ID().OfConnection() {
		channel = 0
	}
	r.conn.Send(amqp091.AppendMethod(nil, channel, m))
}

// call sends each method in turn, and returns the answer to the last.
func (r *rabbit) call(methods ...amqp091.Method) (answer amqp091.Method) {
	r.t.Helper()
	for _, m := range methods {
		r.send(m)
		switch answer = r.method(); answer.(type) {
		case *amqp091.ChannelClose, *amqp091.ConnectionClose:
			r.t.Fatalf("%T%+[1]v got %+v", m, answer)
		}
	}
	return answer
}

// refusal returns the code with which a method closes the channel, or zero.
func (r *rabbit) refusal(m amqp091.Method) amqp091.Code {
	r.t.Helper()
	r.send(m)
	closing, is := r.method().(*amqp091.ChannelClose)
	if !is {
		return 0
	}
	r.send(&amqp091.ChannelCloseOK{})
	r.openChannel()
	return closing.Code
}

// table takes names and values in turn.
func table(pairs ...any) (t amqp091.Table) {
	for i := 0; i < len(pairs); i += 2 {
		t = append(t, amqp091.Field{Name: pairs[i].(string), Value: pairs[i+1]})
	}
	return t
}

func withHeaders(pairs ...any) amqp091.Properties {
	return amqp091.Properties{Flags: amqp091.HasHeaders, Headers: table(pairs...)}
}

// offer publishes a body that is not empty, and reports whether it was confirmed.
func (r *rabbit) offer(exchange, key, body string, p amqp091.Properties) bool {
	r.t.Helper()
	r.send(&amqp091.BasicPublish{Exchange: exchange, Key: key})
	r.conn.Send(amqp091.AppendBody(amqp091.AppendHeader(nil, 1, len(body), p.Append(nil)), 1, []byte(body), frameMax))
	_, confirmed := r.method().(*amqp091.BasicAck)
	return confirmed
}

func (r *rabbit) publish(exchange, key, body string, p amqp091.Properties) {
	r.t.Helper()
	wantEqual(r.t, body+" is confirmed", r.offer(exchange, key, body, p), true)
}

func (r *rabbit) enqueue(queue string, bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		r.publish("", queue, body, amqp091.Properties{})
	}
}

type delivery struct {
	*amqp091.BasicGetOK
	amqp091.Properties
	body string
}

func (r *rabbit) content() (p amqp091.Properties, body string) {
	r.t.Helper()
	_, encoded, err := amqp091.ParseHeader(r.payload())
	must(r.t, err)
	p, err = amqp091.ParseProperties(encoded)
	must(r.t, err)
	return p, string(r.payload())
}

// get returns nil if the queue is empty.
func (r *rabbit) get(queue string, noAck bool) *delivery {
	r.t.Helper()
	ok, is := r.call(&amqp091.BasicGet{Queue: queue, NoAck: noAck}).(*amqp091.BasicGetOK)
	if !is {
		return nil
	}
	d := &delivery{BasicGetOK: ok}
	d.Properties, d.body = r.content()
	return d
}

// String has the body, and what the server has added.
func (d *delivery) String() string {
	text := []string{d.body}
	if d.Redelivered {
		text = append(text, "again")
	}
	for _, name := range []string{"x-delivery-count", "x-first-death-reason", "x-delay"} {
		if value := d.Headers.Get(name); value != nil {
			text = append(text, fmt.Sprint(value))
		}
	}
	return strings.Join(text, " ")
}

func (r *rabbit) drain(queue string) (all []string) {
	r.t.Helper()
	for d := r.get(queue, true); d != nil; d = r.get(queue, true) {
		all = append(all, d.String())
	}
	return all
}

func (r *rabbit) depth(queue string) uint32 {
	r.t.Helper()
	return r.call(&amqp091.QueueDeclare{Queue: queue, Passive: true}).(*amqp091.QueueDeclareOK).Messages
}
