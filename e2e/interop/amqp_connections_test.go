package interop

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"tercet/e2e/cluster"
)

const largestBody = 16 * mib

var connectionChecks = map[string]func(*scene){
	"handshake": (*scene).handshake, "many-channels": (*scene).manyChannels, "vhosts": (*scene).vhosts,
	"heartbeats": (*scene).heartbeats, "properties": (*scene).properties, "largest-body": (*scene).largestBody,
	"nested-tables": (*scene).nestedTables, "stuck-consumer": (*scene).stuckConsumer,
	"largest-transaction": (*scene).largestTransaction, "flooding-publisher": (*scene).floodingPublisher,
	"channel-errors": (*scene).channelErrors, "connection-errors": (*scene).connectionErrors,
}

func (s *scene) handshake() {
	for _, login := range []amqp.Authentication{
		&amqp.PlainAuth{Username: "guest", Password: "guest"}, &amqp.AMQPlainAuth{Username: "guest", Password: "guest"},
	} {
		conn := s.connectWith(s.nearAddress, amqp.Config{SASL: []amqp.Authentication{login}}).conn
		same(s.rig, "the tuning", []int{int(conn.Config.ChannelMax), conn.Config.FrameSize}, []int{2047, 131072})
		capabilities, _ := conn.Properties["capabilities"].(amqp.Table)
		for _, name := range []string{
			"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify",
			"connection.blocked", "consumer_priorities", "per_consumer_qos", "direct_reply_to",
		} {
			same[any](s.rig, name, capabilities[name], true)
		}
		if *realRabbitMQ == "" {
			same[any](s.rig, "the product", conn.Properties["product"], "Tercet")
		}
	}
}

func (s *scene) manyChannels() {
	const channels = 500
	queue := s.queue("q", nil)
	var inboxes []inbox
	for range channels {
		inboxes = append(inboxes, s.far.sibling().prefetch(1).consume(queue, manualAck, nil))
	}
	for _, body := range numbered(channels) {
		s.near.sibling().post("", queue, text(body))
	}
	seen := map[string]bool{}
	for _, in := range inboxes {
		seen[string(in.next().Body)] = true
	}
	same(s.rig, "different messages", len(seen), channels)
}

func (s *scene) vhosts() {
	queue := s.queue("q", nil)
	other := s.connectWith(s.farAddress, amqp.Config{Vhost: otherVhost}).confirming()
	_, err := other.sibling().inspect(queue)
	same(s.rig, "a queue of another vhost", replyCode(err), amqp.NotFound)
	other.send(other.declare(queue, amqp.Table{"x-max-length": 5}), "other")
	s.near.send(queue, "default")
	other.holds(queue, "other")
	s.far.holds(queue, "default")
	_, err = s.dialAMQP(s.nearAddress, amqp.Config{Vhost: "unlisted"})
	same(s.rig, "a vhost that is not listed", replyCode(err), amqp.NotAllowed)
}

func (s *scene) heartbeats() {
	const interval, frameBytes = 3 * time.Second, 8
	queue := s.queue("q", nil)
	s.near.send(queue, "held")
	idle := s.connectWith(s.farAddress, amqp.Config{Heartbeat: interval})
	before := idle.socket.received.Load()

	silent := s.connectWith(s.farAddress, amqp.Config{Heartbeat: interval})
	start := time.Now()
	silent.get(queue)
	silent.socket.mute.Store(true)
	same(s.rig, "a close method for a silent client", receive(s.rig, "the end", silent.closed).Server, false)
	s.notBefore(start, 2*interval)
	s.near.awaitReady(queue, 1)

	if beats := (idle.socket.received.Load() - before) / frameBytes; beats < 2 {
		s.Fatalf("an idle connection had %d heartbeats in %v", beats, time.Since(start))
	}
	idle.holds(queue, "held")
}

func (s *scene) properties() {
	at := time.Unix(1_700_000_000, 0)
	sent := amqp.Publishing{
		ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, Priority: 3,
		CorrelationId: "correlation", ReplyTo: "elsewhere", Expiration: "3600000", MessageId: "id", Timestamp: at,
		Type: "type", UserId: "guest", AppId: "app",
		Headers: amqp.Table{
			"bool": true, "int8": int8(-8), "uint8": uint8(200), "int16": int16(-16), "int32": int32(-32),
			"int64": int64(-1 << 40), "float": float32(1.5), "double": 2.25, "decimal": amqp.Decimal{Scale: 2, Value: 314},
			"string": "青", "bytes": []byte{0, 255}, "time": at, "void": nil,
			"array": []any{int32(1), "two"}, "table": amqp.Table{"inner": amqp.Table{"a": "b"}},
		},
	}
	queue := s.queue("q", nil)
	s.near.publish("", queue, sent)
	got := s.far.holds(queue, "")[0]
	same(s.rig, "the properties", amqp.Publishing{
		ContentType: got.ContentType, ContentEncoding: got.ContentEncoding, DeliveryMode: got.DeliveryMode,
		Priority: got.Priority, CorrelationId: got.CorrelationId, ReplyTo: got.ReplyTo, Expiration: got.Expiration,
		MessageId: got.MessageId, Timestamp: got.Timestamp, Type: got.Type, UserId: got.UserId, AppId: got.AppId,
		Headers: got.Headers,
	}, sent)
}

func (s *scene) largestBody() {
	queue, body := s.queue("q", nil), make([]byte, largestBody+1)
	_, _ = rand.Read(body)
	s.near.publish("", queue, amqp.Publishing{Body: body[:largestBody]})
	got := s.connectWith(s.farAddress, amqp.Config{FrameSize: 8192}).consume(queue, manualAck, nil).next()
	same(s.rig, "the body is intact", bytes.Equal(got.Body, body[:largestBody]), true)
	s.must(got.Ack(false))

	_ = s.far.Publish("", queue, false, false, amqp.Publishing{Body: body}) // the close may overtake the last frames
	s.far.closedWith(amqp.PreconditionFailed)
	s.far.sibling().holds(queue)
}

func (s *scene) largestTransaction() {
	queue, message := s.queue("q", nil), amqp.Publishing{Body: make([]byte, mib)}
	s.must(s.far.Tx())
	for range 33 {
		ignore(s.far.Publish("", queue, false, false, message)) // the close may overtake the last frames
	}
	s.far.closedWith(amqp.PreconditionFailed, "transaction")
	s.near.holds(queue)
}

func (s *scene) nestedTables() {
	nested := func(depth int) amqp.Table {
		table := amqp.Table{"a": "b"}
		for range depth - 1 {
			table = amqp.Table{"inner": table}
		}
		return table
	}
	queue := s.queue("q", nil)
	s.near.publish("", queue, headed("deep", nested(32)))
	same(s.rig, "the headers", s.far.holds(queue, "deep")[0].Headers, nested(32))
	_ = s.far.Publish("", queue, false, false, headed("too deep", nested(34)))
	same(s.rig, "a close method for a table that is too deep", receive(s.rig, "the end", s.far.closed).Server, true)
	s.near.holds(queue)
}

// The stuck consumer's queue takes far more than the sockets between them hold.
func (s *scene) stuckConsumer() {
	const count = 400
	exchange := s.exchange("x", "fanout", nil)
	stuck := s.connectWith(s.farAddress, amqp.Config{Heartbeat: time.Minute}).
		consume(s.boundQueue("stuck", exchange, "", nil), noAck, nil)
	lively := s.far.consume(s.boundQueue("lively", exchange, "", nil), noAck, nil)
	func() {
		stuck.socket.deaf.Lock()
		defer stuck.socket.deaf.Unlock()
		for i := range count {
			s.near.publish(exchange, "", amqp.Publishing{MessageId: fmt.Sprint(i), Body: make([]byte, 64*kib)})
			same(s.rig, "the lively consumer's next", lively.next().MessageId, fmt.Sprint(i))
		}
	}()
	for i := range count {
		same(s.rig, "the stuck consumer's next", stuck.next().MessageId, fmt.Sprint(i))
	}
}

// The flood waits for no confirm, and lasts until the other publisher is done.
func (s *scene) floodingPublisher() {
	flooded, quiet := s.queue("flooded", amqp.Table{"x-max-length": 100}), s.queue("quiet", nil)
	flooder, in := s.connect(s.nearAddress), s.far.consume(quiet, noAck, nil)
	ctx, halt := context.WithTimeout(s.Context(), cluster.Patience)
	defer halt()
	ended := make(chan error, 1)
	go func() {
		var err error
		for message := (amqp.Publishing{Body: make([]byte, kib)}); err == nil; {
			err = flooder.PublishWithContext(ctx, "", flooded, false, false, message)
		}
		ended <- err
	}()
	s.near.awaitReady(flooded, 100)
	for _, body := range numbered(20) {
		s.near.send(quiet, body)
		in.expect(body)
	}
	halt()
	same(s.rig, "what ended the flood", receive(s.rig, "the flood's end", ended), context.Canceled)
}

// A mistake is something that a client does, and the code and a word of the answer.
type mistake struct {
	code int
	word string
	make func(*line)
}

func ignore(...any) {}

func (s *scene) channelErrors() {
	queue, exchange, missing := s.queue("q", nil), s.exchange("x", "direct", nil), s.name("missing")
	log, internal := s.queue("stream", amqp.Table{"x-queue-type": "stream"}), s.name("internal")
	s.must(s.near.ExchangeDeclare(internal, "fanout", true, false, true, false, nil))
	s.near.bind(queue, exchange, "key", nil)
	s.near.send(queue, "not empty")
	declare := func(name string, durable bool, args amqp.Table) func(*line) {
		return func(l *line) { ignore(l.QueueDeclare(name, durable, false, false, false, args)) }
	}
	declareExchange := func(name, kind string) func(*line) {
		return func(l *line) { ignore(l.ExchangeDeclare(name, kind, true, false, false, false, nil)) }
	}
	publish := func(exchange string, message amqp.Publishing) func(*line) {
		return func(l *line) { ignore(l.Publish(exchange, queue, false, false, message)) }
	}
	names := map[int]string{403: "ACCESS_REFUSED - ", 404: "NOT_FOUND - ", 406: "PRECONDITION_FAILED - "}
	for _, m := range []mistake{
		{403, "amq.mine", declare("amq.mine", true, nil)},
		{403, "amq.mine", declareExchange("amq.mine", "direct")},
		{403, "amq.direct", func(l *line) { ignore(l.ExchangeDelete("amq.direct", false, false)) }},
		{403, "default exchange", func(l *line) { ignore(l.QueueBind(queue, "key", "", false, nil)) }},
		{403, internal, publish(internal, text(""))},
		{404, missing, func(l *line) { ignore(l.inspect(missing)) }},
		{404, missing, func(l *line) { ignore(l.Get(missing, true)) }},
		{404, missing, func(l *line) { ignore(l.QueuePurge(missing, false)) }},
		{404, missing, func(l *line) { ignore(l.Consume(missing, "", true, false, false, false, nil)) }},
		{404, missing, func(l *line) { ignore(l.QueueBind(queue, "key", missing, false, nil)) }},
		{404, missing, publish(missing, text(""))},
		{406, "durable", declare(queue, false, nil)},
		{406, "x-max-length", declare(queue, true, amqp.Table{"x-max-length": 1})},
		{406, "x-message-ttl", declare(missing, true, amqp.Table{"x-message-ttl": -1})},
		{406, "x-overflow", declare(missing, true, amqp.Table{"x-overflow": "spill"})},
		{406, "x-dead-letter-routing-key", declare(missing, true, amqp.Table{"x-dead-letter-routing-key": "key"})},
		{406, "durable", declare(missing, false, amqp.Table{"x-queue-type": "quorum"})},
		{406, "x-max-priority", declare(missing, true, amqp.Table{"x-queue-type": "quorum", "x-max-priority": 5})},
		{406, "type", declareExchange(exchange, "topic")},
		{406, "sideways", declareExchange(missing, "sideways")},
		{406, "x-match", func(l *line) { ignore(l.QueueBind(queue, "", "amq.match", false, amqp.Table{"x-match": "most"})) }},
		{406, "empty", func(l *line) { ignore(l.QueueDelete(queue, false, true, false)) }},
		{406, "in use", func(l *line) { ignore(l.ExchangeDelete(exchange, true, false)) }},
		{406, "delivery tag 7", func(l *line) { ignore(l.Ack(7, false)) }},
		{406, "user_id", publish("", amqp.Publishing{UserId: "someone-else"})},
		{406, "expiration", publish("", amqp.Publishing{Expiration: "soon"})},
		{406, "CC", publish("", headed("", amqp.Table{"CC": "not an array"}))},
		{406, "reply", publish("", amqp.Publishing{ReplyTo: directReplies})},
		{406, "transaction", func(l *line) { ignore(l.TxCommit()) }},
		{406, "confirm", func(l *line) { ignore(l.confirming().Tx()) }},
		{406, "prefetch", func(l *line) { ignore(l.Consume(log, "", false, false, false, false, nil)) }},
	} {
		l := s.far.sibling()
		m.make(l)
		l.closedWith(m.code, names[m.code], m.word)
	}

	// These look like mistakes, but are not. Nor have the mistakes above harmed this channel.
	_, err := s.far.QueueDelete(missing, false, false, false)
	s.must(errors.Join(err, s.far.ExchangeDelete(missing, false, false), s.far.QueueUnbind(queue, "other", exchange, nil),
		s.far.Cancel("unknown", false), s.far.Ack(0, true),
		s.far.ExchangeDeclare("amq.direct", "direct", true, false, false, false, nil)))
	s.far.holds(queue, "not empty")
}

func (s *scene) connectionErrors() {
	queue, log := s.queue("q", nil), s.queue("stream", amqp.Table{"x-queue-type": "stream"})
	for _, m := range []mistake{
		{530, "tag", func(l *line) {
			ignore(l.Consume(queue, l.consume(queue, noAck, nil).tag, true, false, false, false, nil))
		}},
		{540, "immediate", func(l *line) { ignore(l.Publish("", queue, false, true, text(""))) }},
		{540, "active", func(l *line) { ignore(l.Flow(false)) }},
		{540, "requeue", func(l *line) { ignore(l.Recover(false)) }}, //nolint:staticcheck // deprecated, but still called
		{540, "stream", func(l *line) { ignore(l.Get(log, false)) }},
	} {
		l := s.connect(s.farAddress)
		bystander := l.sibling()
		m.make(l)
		bystander.closedWith(m.code, m.word)
	}
}
