package interop

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var routingChecks = map[string]func(*scene){
	"direct": (*scene).directExchange, "fanout": (*scene).fanoutExchange, "topic": (*scene).topicExchange,
	"headers": (*scene).headersExchange, "built-in-exchanges": (*scene).builtInExchanges,
	"exchange-to-exchange": (*scene).exchangeToExchange, "alternate": (*scene).alternateExchange,
	"cc-and-bcc": (*scene).carbonCopies, "mandatory": (*scene).mandatory, "delayed-exchange": (*scene).delayedExchange,
	"auto-delete-exchange": (*scene).autoDeleteExchange, "reply-queue": (*scene).replyQueue,
	"direct-reply-to": (*scene).directReplyTo,
}

// publishKeys sends each key as its own body.
func (s *scene) publishKeys(exchange string, keys ...string) {
	s.Helper()
	for _, key := range keys {
		s.near.publish(exchange, key, text(key))
	}
}

func (s *scene) directExchange() {
	exchange := s.exchange("x", "direct", nil)
	red, both := s.boundQueue("red", exchange, "red", nil), s.boundQueue("both", exchange, "red", nil)
	s.near.bind(both, exchange, "blue", nil)
	s.publishKeys(exchange, "red", "blue", "green")
	s.must(s.near.QueueUnbind(both, "red", exchange, nil))
	s.publishKeys(exchange, "red")
	first := s.far.holds(red, "red", "red")[0]
	same(s.rig, "the route", []string{first.Exchange, first.RoutingKey}, []string{exchange, "red"})
	s.far.holds(both, "red", "blue")
}

func (s *scene) fanoutExchange() {
	exchange := s.exchange("x", "fanout", nil)
	var queues []string
	for i := range 15 {
		queues = append(queues, s.boundQueue(fmt.Sprint(i), exchange, fmt.Sprint("key-", i), nil))
	}
	s.near.bind(queues[0], exchange, "twice", nil)
	s.publishKeys(exchange, "a", "b")
	for _, queue := range queues {
		s.far.holds(queue, "a", "b")
	}
}

func (s *scene) topicExchange() {
	exchange := s.exchange("x", "topic", nil)
	keys := []string{"", "a", "a.", "a.b", "a..b", "a.x.b", "a.x.y.b", "a*", "b"}
	matches := map[string][]string{
		"#": keys, "": {""}, "*": {"a", "a*", "b"}, "a*": {"a*"}, "a.*": {"a.", "a.b"}, "a.*.b": {"a..b", "a.x.b"},
		"a.#": {"a", "a.", "a.b", "a..b", "a.x.b", "a.x.y.b"}, "#.b": {"a.b", "a..b", "a.x.b", "a.x.y.b", "b"},
	}
	for pattern := range matches {
		s.boundQueue("for "+pattern, exchange, pattern, nil)
	}
	s.publishKeys(exchange, keys...)
	for pattern, want := range matches {
		s.far.holds(s.name("for "+pattern), want...)
	}
}

func (s *scene) headersExchange() {
	exchange := s.exchange("x", "headers", nil)
	bindings := []struct {
		args amqp.Table
		want []string
	}{
		{amqp.Table{"a": int32(1), "b": "two"}, []string{"both"}},
		{amqp.Table{"x-match": "any", "a": int32(1), "b": "two"}, []string{"both", "wide"}},
		{amqp.Table{"x-match": "all", "x-extra": "yes"}, []string{"both", "wide", "text"}},
		{amqp.Table{"x-match": "all-with-x", "x-extra": "yes"}, []string{"text"}},
		{amqp.Table{"x-match": "any-with-x", "x-extra": "yes", "b": "two"}, []string{"both", "text"}},
		{amqp.Table{"x-match": "any"}, nil},
		{amqp.Table{"b": nil}, []string{"both"}},
	}
	for i, binding := range bindings {
		s.boundQueue(fmt.Sprint(i), exchange, "", binding.args)
	}
	s.near.publish(exchange, "", headed("both", amqp.Table{"a": int32(1), "b": "two"}))
	s.near.publish(exchange, "", headed("wide", amqp.Table{"a": int64(1)}))
	s.near.publish(exchange, "", headed("text", amqp.Table{"a": "1", "x-extra": "yes"}))
	for i, binding := range bindings {
		s.far.holds(s.name(fmt.Sprint(i)), binding.want...)
	}
}

func headed(body string, headers amqp.Table) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Headers: headers}
}

func (s *scene) builtInExchanges() {
	exchanges := []string{"amq.direct", "amq.fanout", "amq.topic", "amq.headers", "amq.match"}
	queue, criteria := s.queue("q", nil), amqp.Table{"for": s.prefix}
	for _, exchange := range exchanges {
		s.near.bind(queue, exchange, queue, criteria)
		s.near.publish(exchange, queue, headed(exchange, criteria))
	}
	s.far.holds(queue, exchanges...)
}

func (s *scene) exchangeToExchange() {
	first, second := s.exchange("first", "topic", nil), s.exchange("second", "fanout", nil)
	s.must(s.near.ExchangeBind(second, "a.*", first, false, nil))
	s.must(s.near.ExchangeBind(first, "", second, false, nil)) // a cycle
	behind, twice := s.boundQueue("behind", second, "", nil), s.boundQueue("twice", second, "", nil)
	s.near.bind(twice, first, "#", nil)
	s.publishKeys(first, "a.1", "b.1")
	s.must(s.near.ExchangeUnbind(second, "a.*", first, false, nil))
	s.publishKeys(first, "a.2")
	same(s.rig, "the exchange", s.far.holds(behind, "a.1")[0].Exchange, first)
	s.far.holds(twice, "a.1", "b.1", "a.2")
}

func (s *scene) alternateExchange() {
	alternate := s.exchange("alternate", "fanout", nil)
	exchange := s.exchange("x", "direct", amqp.Table{"alternate-exchange": alternate})
	known, rest := s.boundQueue("known", exchange, "known", nil), s.boundQueue("rest", alternate, "", nil)
	s.must(s.near.ExchangeBind(s.exchange("dead-end", "fanout", nil), "dead-end", exchange, false, nil))
	s.publishKeys(exchange, "known", "dead-end")
	same(s.rig, "the return", s.near.returned(exchange, "other", text("other")), nil)
	s.far.holds(known, "known")
	s.far.holds(rest, "other")
}

func (s *scene) carbonCopies() {
	to, cc, bcc := s.queue("to", nil), s.queue("cc", nil), s.queue("bcc", nil)
	s.near.publish("", to, headed("letter", amqp.Table{"CC": []any{cc, to, int32(7)}, "BCC": []any{bcc}}))
	for _, queue := range []string{to, cc, bcc} {
		got := s.far.holds(queue, "letter")[0]
		same(s.rig, "the key", got.RoutingKey, to)
		same(s.rig, "the headers", got.Headers, amqp.Table{"CC": []any{cc, to, int32(7)}})
	}
}

func (s *scene) mandatory() {
	exchange := s.exchange("x", "direct", nil)
	queue := s.boundQueue("q", exchange, "known", nil)
	same(s.rig, "the return of a routed message", s.near.returned(exchange, "known", text("kept")), nil)
	same(s.rig, "the return", s.near.returned(exchange, "other", headed("back", amqp.Table{"a": "b", "BCC": []any{"c"}})),
		&amqp.Return{
			ReplyCode: amqp.NoRoute, ReplyText: "NO_ROUTE", Exchange: exchange, RoutingKey: "other",
			Headers: amqp.Table{"a": "b"}, Body: []byte("back"),
		})
	s.publishKeys(exchange, "dropped")
	same(s.rig, "returns without the flag", len(s.near.returns), 0)
	s.far.holds(queue, "kept")
}

func (s *scene) delayedExchange() {
	exchange := s.exchange("x", "x-delayed-message", amqp.Table{"x-delayed-type": "topic"})
	in := s.far.consume(s.boundQueue("q", exchange, "a.*", nil), noAck, nil)
	start := time.Now()
	s.near.publish(exchange, "a.b", headed("distant", amqp.Table{"x-delay": int32(3_600_000)}))
	s.near.publish(exchange, "b.b", headed("unmatched", amqp.Table{"x-delay": int32(100)}))
	s.near.publish(exchange, "a.b", text("now"))
	in.expect("now")
	s.near.publish(exchange, "a.b", headed("soon", amqp.Table{"x-delay": int32(1500)}))
	got := in.expect("soon")[0]
	s.notBefore(start, 1500*time.Millisecond)
	same(s.rig, "x-delay", fmt.Sprint(got.Headers["x-delay"]), "-1500")
	same(s.rig, "the route", []string{got.Exchange, got.RoutingKey}, []string{exchange, "a.b"})
	in.expectNothing()
}

// notBefore allows for a server that counts in whole milliseconds.
func (r *rig) notBefore(start time.Time, delay time.Duration) {
	r.Helper()
	if elapsed := time.Since(start); elapsed < delay-time.Millisecond {
		r.Fatalf("it took %v, want at least %v", elapsed, delay)
	}
}

func (s *scene) autoDeleteExchange() {
	exchange := s.name("x")
	exists := func() error {
		return s.far.sibling().ExchangeDeclarePassive(exchange, "", false, false, false, false, nil)
	}
	s.must(s.near.ExchangeDeclare(exchange, "direct", false, true, false, false, nil))
	a, b := s.boundQueue("a", exchange, "a", nil), s.boundQueue("b", exchange, "b", nil)
	s.must(s.near.QueueUnbind(a, "a", exchange, nil))
	s.must(exists())
	_, err := s.near.QueueDelete(b, false, false, false)
	s.must(err)
	same(s.rig, "a passive declare after the last binding went", replyCode(exists()), amqp.NotFound)
}

// call makes requests on the near node, and answers them on the far one. It returns the reply address.
func (s *scene) call(replies inbox, replyTo string) (seen string) {
	s.Helper()
	queue := s.queue("requests", nil)
	requests := s.far.confirming().consume(queue, manualAck, nil)
	for i := range 20 {
		id := fmt.Sprint(i)
		s.near.publish("", queue, amqp.Publishing{ReplyTo: replyTo, CorrelationId: id, Body: []byte("question")})
		request := requests.expect("question")[0]
		seen = request.ReplyTo
		s.far.publish("", seen, amqp.Publishing{CorrelationId: request.CorrelationId, Body: []byte("answer")})
		s.must(request.Ack(false))
		same(s.rig, "the correlation id", replies.expect("answer")[0].CorrelationId, id)
	}
	return seen
}

func (s *scene) replyQueue() {
	queue, err := s.near.QueueDeclare("", false, true, true, false, nil)
	s.must(err)
	same(s.rig, "reply-to", s.call(s.near.consume(queue.Name, noAck, nil), queue.Name), queue.Name)
}

const directReplies = "amq.rabbitmq.reply-to"

func (s *scene) directReplyTo() {
	address := s.call(s.near.consume(directReplies, noAck, nil), directReplies)
	state, err := s.far.inspect(address)
	s.must(err)
	same(s.rig, "the requester's consumers", state.Consumers, 1)
	s.must(s.near.Close())
	s.far.awaitGone(address)
	s.far.publish("", address, text("too late"))
}
