package main

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

const (
	// patience is a guard against hangs, not a target.
	patience = 80 * time.Second
	// sendTimeout replaces the usual 3 s, which would measure the machine while every check starts at once.
	sendTimeout = 20 * time.Second
)

var (
	ctx       = context.Background()
	instances atomic.Int32
)

// A check fails by panicking, so that it reads as a straight line.
func require(condition bool, format string, args ...any) {
	if !condition {
		panic(fmt.Sprintf(format, args...))
	}
}

func succeed(err error) { require(err == nil, "%v", err) }

func must[T any](value T, err error) T {
	succeed(err)
	return value
}

func same[T any](what string, got, want T) {
	require(reflect.DeepEqual(got, want), "%s: got %v, want %v", what, got, want)
}

func await(what string, condition func() bool) {
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(50 * time.Millisecond) {
		require(time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// settle gives a message that must not arrive the time to do so. No condition can stand for that.
func settle() { time.Sleep(2 * time.Second) }

func sorted(bodies []string) []string { return slices.Sorted(slices.Values(bodies)) }

func numbered(prefix string, count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprintf("%s-%03d", prefix, i))
	}
	return bodies
}

// newInstance names a client that has its own connections, as if it were a process of its own.
func newInstance() string { return fmt.Sprint(os.Getpid(), "-", instances.Add(1)) }

// target is the cluster under test.
type target struct {
	near, far []string
	levels    []time.Duration
	admin     admin.Admin
	broker    string
}

func connect(near, far, levels string) target {
	t := target{near: strings.Split(near, ";"), far: strings.Split(far, ";")}
	for level := range strings.SplitSeq(levels, ",") {
		t.levels = append(t.levels, must(time.ParseDuration(level+"ms")))
	}
	t.admin = must(admin.NewAdmin(admin.WithResolver(primitive.NewPassthroughResolver(t.near))))
	// This client's admin wants a broker's address and cannot ask for one, but a message's id holds it.
	s := scene{target: t, topic: "address-" + newInstance(), group: "address"}
	id := must(primitive.UnmarshalMsgID([]byte(s.send(s.message("where")).OffsetMsgID)))
	t.broker = fmt.Sprint(id.Addr, ":", id.Port)
	return t
}

// scene is one check's own topic, group and clients. They last as long as the process.
type scene struct {
	target
	topic, group string
	sender       rocketmq.Producer
}

func (s *scene) createTopic(queues int) []*primitive.MessageQueue {
	succeed(s.admin.CreateTopic(ctx, admin.WithTopicCreate(s.topic), admin.WithBrokerAddrCreate(s.broker),
		admin.WithReadQueueNums(queues), admin.WithWriteQueueNums(queues)))
	return s.awaitRoute(s.topic)[:queues]
}

func (s *scene) awaitRoute(topic string) (queues []*primitive.MessageQueue) {
	await("a route to "+topic, func() bool {
		queues, _ = s.admin.FetchPublishMessageQueues(ctx, topic)
		return len(queues) > 0
	})
	return queues
}

func (s *scene) producerOptions(nameServers []string, more ...producer.Option) []producer.Option {
	return append([]producer.Option{
		producer.WithNameServer(nameServers), producer.WithGroupName(s.group),
		producer.WithInstanceName(newInstance()), producer.WithSendMsgTimeout(sendTimeout),
	}, more...)
}

func (s *scene) producer(nameServers []string, options ...producer.Option) rocketmq.Producer {
	p := must(rocketmq.NewProducer(s.producerOptions(nameServers, options...)...))
	succeed(p.Start())
	return p
}

func (s *scene) message(body string) *primitive.Message {
	return primitive.NewMessage(s.topic, []byte(body))
}

// send takes the queues in turn, so a multiple of their number gives each as many.
func (s *scene) send(messages ...*primitive.Message) *primitive.SendResult {
	if s.sender == nil {
		s.sender = s.producer(s.near)
	}
	result := must(s.sender.SendSync(ctx, messages...))
	same("send status", result.Status, primitive.SendOK)
	return result
}

func (s *scene) sendNumbered(prefix string, count int) []string {
	bodies := numbered(prefix, count)
	for _, body := range bodies {
		s.send(s.message(body))
	}
	return bodies
}

func (s *scene) memberOptions(nameServers []string, more ...consumer.Option) []consumer.Option {
	return append([]consumer.Option{
		consumer.WithNameServer(nameServers), consumer.WithGroupName(s.group), consumer.WithInstance(newInstance()),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
	}, more...)
}

// member is how an inbox is filled. The zero value is a concurrent member, far away, that takes the scene's topic.
type member struct {
	near     bool
	topic    string
	selector consumer.MessageSelector
	orderly  bool
	options  []consumer.Option
	succeeds func(delivery) bool
}

// delivery copies the count of retries, because an orderly consumer raises it in the message itself.
type delivery struct {
	*primitive.MessageExt
	body    string
	retries int32
	at      time.Time
}

// inbox records what a consumer is given, in the order of arrival.
type inbox struct {
	consumer   rocketmq.PushConsumer
	mu         sync.Mutex
	deliveries []delivery
}

func (s *scene) read(m member) *inbox {
	nameServers, topic := s.far, s.topic
	if m.near {
		nameServers = s.near
	}
	if m.topic != "" {
		topic, m.options = m.topic, append(m.options, consumer.WithGroupName(s.group+"-reader"))
	}
	in := &inbox{}
	in.consumer = must(listen(s.memberOptions(nameServers, m.options...), topic, m.selector, m.orderly,
		func(message *primitive.MessageExt) bool {
			d := in.take(message)
			return m.succeeds == nil || m.succeeds(d)
		}))
	return in
}

func listen(
	options []consumer.Option, topic string, selector consumer.MessageSelector, orderly bool,
	succeeds func(*primitive.MessageExt) bool,
) (rocketmq.PushConsumer, error) {
	c := must(rocketmq.NewPushConsumer(append(options,
		consumer.WithConsumerOrder(orderly), consumer.WithSuspendCurrentQueueTimeMillis(50*time.Millisecond))...))
	succeed(c.Subscribe(topic, selector, func(_ context.Context, got ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		switch {
		case succeeds(got[0]):
			return consumer.ConsumeSuccess, nil
		case orderly:
			return consumer.SuspendCurrentQueueAMoment, nil
		}
		return consumer.ConsumeRetryLater, nil
	}))
	return c, c.Start()
}

func (in *inbox) take(message *primitive.MessageExt) delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	d := delivery{message, string(message.Body), message.ReconsumeTimes, time.Now()}
	in.deliveries = append(in.deliveries, d)
	return d
}

func (in *inbox) all() []delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.deliveries)
}

func (in *inbox) bodies() (bodies []string) {
	for _, d := range in.all() {
		bodies = append(bodies, d.body)
	}
	return bodies
}

func (in *inbox) of(body string) []delivery {
	return slices.DeleteFunc(in.all(), func(d delivery) bool { return d.body != body })
}

func (in *inbox) await(body string) delivery {
	await(fmt.Sprintf("%.40q", body), func() bool { return len(in.of(body)) > 0 })
	return in.of(body)[0]
}

// expect requires these bodies in any order, and no more.
func (in *inbox) expect(bodies ...string) {
	await(fmt.Sprint(len(bodies), " messages"), func() bool { return len(in.all()) >= len(bodies) })
	settle()
	same("bodies", sorted(in.bodies()), sorted(bodies))
}
