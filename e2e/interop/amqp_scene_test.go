package interop

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"tercet/e2e/cluster"
)

// settleTime is what a message that must not arrive is given to do so. No condition can stand for that.
const settleTime = 400 * time.Millisecond

func amqpURL(address string) string { return "amqp://guest:guest@" + address + "/" }

// socket lies under an AMQP connection, so that a test can play a client that hangs.
type socket struct {
	net.Conn
	// deaf is locked while the client does not read.
	deaf sync.Mutex
	// mute discards what the client writes.
	mute     atomic.Bool
	received atomic.Int64
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.deaf.Lock()
	defer s.deaf.Unlock()
	s.received.Add(int64(n))
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if s.mute.Load() {
		return len(p), nil
	}
	return s.Conn.Write(p)
}

// SetReadDeadline does nothing, so that only the server ends a connection for missed heartbeats.
func (*socket) SetReadDeadline(time.Time) error { return nil }

// line is a channel of amqp091-go. Its own methods fail the test when the server does not do as they ask.
type line struct {
	*amqp.Channel
	rig     *rig
	conn    *amqp.Connection
	socket  *socket
	closed  chan *amqp.Error
	returns chan amqp.Return
}

// dialAMQP opens a connection and a channel.
func (r *rig) dialAMQP(address string, config amqp.Config) (*line, error) {
	raw, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	// The client's calls have no timeouts of their own.
	watchdog := time.AfterFunc(2*cluster.Patience, func() { _ = raw.Close() })
	r.Cleanup(func() { watchdog.Stop(); _ = raw.Close() })
	l := &line{rig: r, socket: &socket{Conn: raw}}
	config.Dial = func(string, string) (net.Conn, error) { return l.socket, nil }
	if l.conn, err = amqp.DialConfig(amqpURL(address), config); err != nil {
		return nil, err
	}
	return l.sibling(), nil
}

func (r *rig) connect(address string) *line { r.Helper(); return r.connectWith(address, amqp.Config{}) }

func (r *rig) connectWith(address string, config amqp.Config) *line {
	r.Helper()
	l, err := r.dialAMQP(address, config)
	r.must(err)
	return l
}

// sibling opens another channel on the same connection.
func (l *line) sibling() *line {
	l.rig.Helper()
	channel, err := l.conn.Channel()
	l.rig.must(err)
	return &line{
		Channel: channel, rig: l.rig, conn: l.conn, socket: l.socket,
		closed:  channel.NotifyClose(make(chan *amqp.Error, 1)),
		returns: channel.NotifyReturn(make(chan amqp.Return, 16)),
	}
}

func (l *line) confirming() *line {
	l.rig.Helper()
	l.rig.must(l.Confirm(false))
	return l
}

func (l *line) prefetch(count int) *line {
	l.rig.Helper()
	l.rig.must(l.Qos(count, 0, false))
	return l
}

// declare makes a durable queue.
func (l *line) declare(queue string, args amqp.Table) string {
	l.rig.Helper()
	_, err := l.QueueDeclare(queue, true, false, false, false, args)
	l.rig.must(err)
	return queue
}

func (l *line) bind(queue, exchange, key string, args amqp.Table) {
	l.rig.Helper()
	l.rig.must(l.QueueBind(queue, key, exchange, false, args))
}

func text(body string) amqp.Publishing { return amqp.Publishing{Body: []byte(body)} }

// post publishes, and waits for nothing.
func (l *line) post(exchange, key string, message amqp.Publishing) *amqp.DeferredConfirmation {
	l.rig.Helper()
	confirmation, err := l.PublishWithDeferredConfirm(exchange, key, false, false, message)
	l.rig.must(err)
	return confirmation
}

// accepted tells an ack from a nack.
func (l *line) accepted(confirmation *amqp.DeferredConfirmation) bool {
	l.rig.Helper()
	ctx, cancel := context.WithTimeout(l.rig.Context(), cluster.Patience)
	defer cancel()
	acked, err := confirmation.WaitContext(ctx)
	l.rig.must(err)
	if !acked && l.IsClosed() {
		l.rig.Fatalf("a publish closed the channel: %v", <-l.closed)
	}
	return acked
}

// publish waits for the ack.
func (l *line) publish(exchange, key string, message amqp.Publishing) {
	l.rig.Helper()
	if !l.accepted(l.post(exchange, key, message)) {
		l.rig.Fatalf("a publish to %q with the key %q was nacked", exchange, key)
	}
}

func (l *line) send(queue string, bodies ...string) {
	l.rig.Helper()
	for _, body := range bodies {
		l.publish("", queue, text(body))
	}
}

// returned publishes a mandatory message. A return comes before the ack, so it need not be waited for.
func (l *line) returned(exchange, key string, message amqp.Publishing) *amqp.Return {
	l.rig.Helper()
	confirmation, err := l.PublishWithDeferredConfirm(exchange, key, true, false, message)
	l.rig.must(err)
	acked := l.accepted(confirmation)
	select {
	case returned := <-l.returns:
		same(l.rig, "the ack of a returned message", acked, true)
		return &returned
	default:
		return nil
	}
}

// get takes a message that must be there, and leaves it unacknowledged.
func (l *line) get(queue string) amqp.Delivery {
	l.rig.Helper()
	delivery, found, err := l.Get(queue, false)
	l.rig.must(err)
	if !found {
		l.rig.Fatalf("%s is empty", queue)
	}
	return delivery
}

// holds empties a queue, which must have exactly these messages.
func (l *line) holds(queue string, bodies ...string) (deliveries []amqp.Delivery) {
	l.rig.Helper()
	for {
		delivery, found, err := l.Get(queue, true)
		if l.rig.must(err); !found {
			break
		}
		deliveries = append(deliveries, delivery)
	}
	same(l.rig, queue, bodiesOf(deliveries), bodies)
	return deliveries
}

func bodiesOf(deliveries []amqp.Delivery) (bodies []string) {
	for _, delivery := range deliveries {
		bodies = append(bodies, string(delivery.Body))
	}
	return bodies
}

func (l *line) inspect(queue string) (amqp.Queue, error) {
	return l.QueueDeclarePassive(queue, false, false, false, false, nil)
}

func (l *line) awaitReady(queue string, count int) {
	l.rig.Helper()
	l.rig.await(func() error {
		state, err := l.inspect(queue)
		if l.rig.must(err); state.Messages != count {
			return fmt.Errorf("%s has %d messages ready, want %d", queue, state.Messages, count)
		}
		return nil
	})
}

// awaitGone waits until a passive declare gets 404.
func (l *line) awaitGone(queue string) {
	l.rig.Helper()
	l.rig.await(func() error {
		probe := l.sibling()
		defer probe.Close()
		if _, err := probe.inspect(queue); replyCode(err) != amqp.NotFound {
			return errors.Join(fmt.Errorf("%s is not gone", queue), err)
		}
		return nil
	})
}

func replyCode(err error) int {
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		return refusal.Code
	}
	return 0
}

// closedWith waits for the server to close the channel or its connection, with a text that has each of the words.
func (l *line) closedWith(code int, words ...string) {
	l.rig.Helper()
	refusal := receive(l.rig, fmt.Sprint("a close with ", code), l.closed)
	if refusal.Code != code || !refusal.Server {
		l.rig.Fatalf("closed with %v, want %d from the server", refusal, code)
	}
	for _, word := range words {
		if !strings.Contains(refusal.Reason, word) {
			l.rig.Fatalf("the text %q does not have %q", refusal.Reason, word)
		}
	}
}

// inbox is one consumer.
type inbox struct {
	*line
	tag        string
	deliveries <-chan amqp.Delivery
}

var consumerTags atomic.Int64

const manualAck, noAck = false, true

func (l *line) consume(queue string, autoAck bool, args amqp.Table) inbox {
	l.rig.Helper()
	tag := fmt.Sprint("consumer-", consumerTags.Add(1))
	deliveries, err := l.Consume(queue, tag, autoAck, false, false, false, args)
	l.rig.must(err)
	return inbox{l, tag, deliveries}
}

func (in inbox) next() amqp.Delivery {
	in.rig.Helper()
	return receive(in.rig, "a delivery", in.deliveries)
}

func (in inbox) expect(bodies ...string) (deliveries []amqp.Delivery) {
	in.rig.Helper()
	for _, body := range bodies {
		delivery := receive(in.rig, "the delivery of "+body, in.deliveries)
		same(in.rig, "the next delivery", string(delivery.Body), body)
		deliveries = append(deliveries, delivery)
	}
	return deliveries
}

func (in inbox) expectNothing() {
	in.rig.Helper()
	select {
	case delivery, open := <-in.deliveries:
		in.rig.Fatalf("want no delivery, got %.100q; the consumer is open: %v", delivery.Body, open)
	case <-time.After(settleTime):
	}
}

func (in inbox) cancel() {
	in.rig.Helper()
	in.rig.must(in.Cancel(in.tag, false))
}

func receive[T any](r *rig, what string, from <-chan T) (value T) {
	r.Helper()
	select {
	case value, open := <-from:
		if open {
			return value
		}
		r.Fatalf("the channel ended before %s", what)
	case <-time.After(cluster.Patience):
		r.Fatalf("gave up waiting for %s", what)
	}
	return value
}

func same[T any](r *rig, what string, got, want T) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		have, need := fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want)
		alike := 0
		for alike < min(len(have), len(need)) && have[alike] == need[alike] {
			alike++
		}
		if alike > 400 { // the difference must show
			have, need = "..."+have[alike-100:], "..."+need[alike-100:]
		}
		r.Fatalf("%s: got %.600s, want %.600s", what, have, need)
	}
}

// scene is one check's own names and connections. It declares and publishes on one node, and consumes on another if
// there is one.
type scene struct {
	*rig
	prefix                  string
	nearAddress, farAddress string
	near, far               *line
}

func (r *rig) newScene(prefix, near, far string) *scene {
	r.Helper()
	return &scene{r, prefix, near, far, r.connect(near).confirming(), r.connect(far)}
}

func (s *scene) name(suffix string) string { return s.prefix + "." + suffix }

func (s *scene) queue(suffix string, args amqp.Table) string {
	s.Helper()
	return s.near.declare(s.name(suffix), args)
}

func (s *scene) exchange(suffix, kind string, args amqp.Table) string {
	s.Helper()
	s.must(s.near.ExchangeDeclare(s.name(suffix), kind, true, false, false, false, args))
	return s.name(suffix)
}

// boundQueue makes a queue with one binding.
func (s *scene) boundQueue(suffix, exchange, key string, args amqp.Table) string {
	s.Helper()
	s.near.bind(s.queue(suffix, nil), exchange, key, args)
	return s.name(suffix)
}

// mortalQueue makes a queue, and another for its dead letters.
func (s *scene) mortalQueue(args amqp.Table) (queue, dead string) {
	s.Helper()
	dead = s.queue("dead", nil)
	args["x-dead-letter-exchange"], args["x-dead-letter-routing-key"] = "", dead
	return s.queue("q", args), dead
}
