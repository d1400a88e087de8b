package amqp

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/egress"
	"tercet/node/exchange"
	"tercet/sim/world"
	"tercet/storage/batch"
	"tercet/storage/codec"
	"tercet/transport"
	"tercet/transport/fuzzseed"
)

var sampleProperties = amqp091.Properties{Expiration: "1000", ReplyTo: "r", Headers: amqp091.Table{
	{Name: "BCC", Value: []any{"b"}}, {Name: "CC", Value: []any{"c", int8(1)}},
	{Name: deathsHeader, Value: []any{amqp091.Table{{Name: "count", Value: int64(2)}, {Name: "queue", Value: "q"}, {Name: "reason", Value: rejected}}}},
	{Name: keyHeader, Value: []byte{0xFF}},
}}

// An input is what follows the protocol header.
func FuzzDecoder(f *testing.F) {
	begin := func(channel uint16, size int) []byte {
		method := amqp091.AppendMethod(nil, channel, &amqp091.BasicPublish{Exchange: "x", Key: "k"})
		return amqp091.AppendHeader(method, channel, size, sampleProperties.Append(nil))
	}
	body := func(channel uint16) []byte { return amqp091.AppendBody(nil, channel, []byte("0123456789"), 12) }
	fuzzseed.Add(f,
		slices.Concat(begin(1, 10), begin(2, 10), body(2), []byte(amqp091.Heartbeat), body(1), begin(1, 0)),
		slices.Concat(amqp091.AppendMethod(nil, 0, &amqp091.ConnectionTuneOK{FrameMax: leastFrame}), begin(1, maxBodyBytes+1), body(1)))
	f.Fuzz(func(t *testing.T, input []byte) {
		d, rest := newDecoder(), slices.Concat([]byte(amqp091.ProtocolHeader), input)
		var decoded []any
		spent := fuzzseed.Allocated(func() {
			for len(rest) >= d.PrefixSize() {
				size, err := d.FrameSize(rest[:d.PrefixSize()])
				if err != nil || size > len(rest) {
					return
				}
				next, _ := d.Decode(rest[:size])
				if size <= transport.MaxLentBytes {
					clear(rest[:size]) // as its reader may
				}
				decoded, rest = append(decoded, next), rest[size:]
			}
		})
		if spent > 1<<20+200*len(input) {
			t.Fatalf("%d bytes took %d to decode", len(input), spent)
		}
		for i, next := range decoded {
			switch v := next.(type) {
			case *amqp091.Error:
				if i != len(decoded)-1 || !v.Code.ClosesConnection() {
					t.Fatalf("%v is result %d of %d", v, i+1, len(decoded))
				}
			case *command:
				if _, publishes := v.method.(*amqp091.BasicPublish); publishes != ((v.message == nil) != (v.refusal == nil)) {
					t.Fatalf("a %T has the message %v and the refusal %v", v.method, v.message, v.refusal)
				}
				if v.message != nil {
					wantStorable(t, v.message)
				}
			}
		}
		unfinished := 0
		for _, a := range d.assemblies {
			unfinished += a.size
		}
		if d.partial != unfinished {
			t.Fatalf("it counts %d unfinished bytes, and has %d", d.partial, unfinished)
		}
	})
}

// wantStorable checks that a consumer would get the message as it is.
func wantStorable(t *testing.T, m *message) {
	t.Helper()
	again := messageOf(m.content())
	if again == nil || again.exchange != m.exchange || again.died != m.died || !slices.Equal(again.keys, m.keys) ||
		!bytes.Equal(again.body, m.body) || !bytes.Equal(again.properties.Append(nil), m.properties.Append(nil)) {
		t.Fatalf("%+v became %+v", m, again)
	}
}

// An input is a record of a topic, where any Kafka client may write an envelope.
func FuzzEnvelope(f *testing.F) {
	m := &message{exchange: "x", keys: []string{"k", "c"}, properties: sampleProperties, body: []byte("body"), died: true}
	fuzzseed.Add(f, m.content(), m.topicContent(), batch.Record{Key: []byte("k"), Headers: []batch.Header{{Key: "h"}}}.Content())
	f.Fuzz(func(t *testing.T, input []byte) {
		content := batch.Content(input)
		m := fromTopic(messageOf(content), content.Record(), "t", 1)
		if _, err := amqp091.ParseProperties(m.view().properties); err != nil || !bytes.Equal(m.body, content.Value()) {
			t.Fatalf("a consumer would get %+v: %v", m, err)
		}
		if newest := m.recordDeath("q", rejected, 1000)[0]; newest.Get("queue") != any("q") || m.properties.Expiration != "" {
			t.Fatalf("it died as %+v", m)
		}
		wantStorable(t, m)
	})
}

// An input is the header that names a message's senders, or the response of a login.
func FuzzSendersAndCredentials(f *testing.F) {
	fuzzseed.Add(f, []byte(sendersOf(auth.Principal{User: "ann", Host: "10.0.0.1"}, auth.Principal{})), []byte("\x00ann\x00secret"),
		[]byte(sendersOf(slices.Repeat([]auth.Principal{{User: "ann"}}, maxSenders)...)),
		amqp091.Table{{Name: "LOGIN", Value: "ann"}, {Name: "PASSWORD", Value: "secret"}}.Append(nil)[4:])
	f.Fuzz(func(t *testing.T, input []byte) {
		m := &message{keys: []string{"k"}, senders: senders(input)}
		want := append(m.senders.list(), auth.Principal{User: "bob"})
		m.addSender(auth.Principal{User: "bob"})
		got := senders(m.content().Header(sendersHeader)).list()
		lost := slices.ContainsFunc(want, func(sender auth.Principal) bool { return !slices.Contains(got, sender) })
		if len(got) > maxSenders || lost && !slices.Contains(got, unknownSender) {
			t.Fatalf("%v became %v", want, got)
		}
		for _, mechanism := range []string{"PLAIN", "AMQPLAIN"} {
			user, password, _ := credentials(&amqp091.ConnectionStartOK{Mechanism: mechanism, Response: string(input)})
			if !bytes.Contains(input, []byte(user)) || !bytes.Contains(input, []byte(password)) {
				t.Fatalf("%s gives %q and %q", mechanism, user, password)
			}
		}
	})
}

// An input is the arguments of a declaration.
func FuzzArguments(f *testing.F) {
	fuzzseed.Add(f,
		amqp091.Table{{Name: argQueueType, Value: stream}, {Name: argMaxAge, Value: "7D"}, {Name: argMaxBytes, Value: int32(9)}}.Append(nil),
		amqp091.Table{{Name: argQueueType, Value: quorum}, {Name: argDeadExchange, Value: "x"}, {Name: argDeliveryLimit, Value: int8(-1)}}.Append(nil),
		amqp091.Table{{Name: argMaxPriority, Value: uint8(9)}, {Name: argMessageTTL, Value: int64(5)}, {Name: argSingleActive, Value: true}}.Append(nil),
		amqp091.Table{{Name: argTopic, Value: "t"}, {Name: argTopicStart, Value: "first"}}.Append(nil))
	f.Fuzz(func(t *testing.T, input []byte) {
		table, err := amqp091.ParseTable(input)
		if err != nil {
			return
		}
		name := exchange.Name{Vhost: "/", Name: "q"}
		spec, topic, refusal := specify(name, &amqp091.QueueDeclare{Queue: "q", Durable: true, Arguments: table})
		if refusal != nil {
			return
		}
		if spec.Lanes > controller.MaxLanes || (spec.Lanes == 0) != (topic != nil) {
			t.Fatalf("the controller would refuse %+v", spec)
		}
		kept := argumentsOf(&controller.Queue{QueueSpec: spec})
		if again, _, refusal := specify(name, &amqp091.QueueDeclare{Queue: "q", Durable: true, Arguments: kept}); refusal != nil || !reflect.DeepEqual(again, spec) {
			t.Fatalf("%v gives %+v, and the part that is kept %+v, %v", table, spec, again, refusal)
		}
	})
}

// idleConn has nothing to send.
type idleConn struct{ transport.Conn }

func (idleConn) Unsent() int           { return 0 }
func (idleConn) RemoteAddress() string { return "client:1" }

// An input is a peer's question about a direct reply.
func FuzzServeReply(f *testing.F) {
	const token = 7
	var w codec.Writer
	w.Uint(token)
	w.Bytes((&message{keys: []string{"k"}, properties: sampleProperties, body: []byte("body")}).content())
	fuzzseed.Add(f, w.Buf, []byte{token, 0})
	f.Fuzz(func(t *testing.T, question []byte) {
		w := world.New(1)
		defer w.Close()
		loop := w.Host("n").Start()
		s := &Server{Options: Options{Loop: loop, Broker: &broker.Broker{}, Replies: egress.New(loop, 1<<20)}}
		c := &connection{server: s, conn: idleConn{}, frameMax: maxFrame}
		c.session, _ = auth.NewGate(auth.Options{Loop: loop}).Open(auth.Client{Conn: c.conn})
		s.requesters = map[uint64]*consumer{token: {channel: newChannel(c, 1), noAck: true}}
		var answers []bool
		s.serveReply(2, question, func(answer []byte, _ error) { answers = append(answers, len(answer) > 0) })
		if present := codec.NewReader(question).Uint() == token; !slices.Equal(answers, []bool{present}) || !present && len(c.out) > 0 {
			t.Fatalf("it answered %v, and sent %d bytes", answers, len(c.out))
		}
	})
}
