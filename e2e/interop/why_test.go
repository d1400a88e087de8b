package interop

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/node/api"
)

// A staging brings one cause about, for a group or a queue that has its name. So has its topic.
type staging struct {
	*rig
	name string
	// options choose a Kafka group's protocol.
	options []kgo.Opt
}

func TestWhyNamesEachCause(t *testing.T) {
	t.Parallel()
	r := newTercetRig(t, 3, "--rocketmq-delay-levels", "100ms 100ms 100ms 100ms 1h").settleLeaders()
	rlog.SetLogLevel("fatal")
	var all sync.WaitGroup
	stage := func(name string, body func(staging), options ...kgo.Opt) {
		all.Go(func() {
			subtest(t, name, func(t *testing.T) { body(staging{&rig{T: t, cluster: r.cluster}, name, options}) })
		})
	}
	stage("queue-unread", staging.queueWithoutConsumer)
	stage("queue-full", staging.queueWithFullPrefetch)
	stage("queue-poisoned", staging.queueWithPoison)
	stage("queue-slow", staging.queueWithSlowConsumer)
	stage("queue-transaction", staging.queueBehindTransaction)
	for protocol, options := range map[string][]kgo.Opt{"classic": nil, "kip848": {kgo.ServerSideBalancer()}} {
		stage(protocol+"-unread", staging.groupThatStops, options...)
		stage(protocol+"-loop", staging.groupThatGoesRound, options...)
		stage(protocol+"-transaction", staging.groupBehindTransaction, options...)
		stage(protocol+"-poisoned", staging.groupWithPoison, options...)
		stage(protocol+"-crowded", staging.groupWithTooManyMembers, options...)
	}
	stage("classic-slow", staging.groupThatFallsBehind)
	stage("share", staging.shareGroup)
	stage("rocketmq-poisoned", staging.rocketMQGroupWithPoison)
	stage("rocketmq-crowded", staging.rocketMQGroupWithTooManyConsumers)
	all.Wait()

	r.cluster.Nodes[1].Kill()
	r.cluster.Nodes[2].Kill()
	for _, name := range []string{"queue-full", "classic-unread"} {
		staging{rig: r, name: name}.expect(api.LostQuorum, "node 1 cannot reach nodes 2, 3", "Start nodes 2, 3")
	}
}

// expect waits until the command, as a person would run it, gives the cause with all of the words.
func (s staging) expect(code api.CauseCode, words ...string) {
	s.Helper()
	s.retry(func() error {
		output, err := s.tercetAt(s.cluster.Nodes[0], "", "why", s.name, "--patience", "1s")
		_, cause, _ := strings.Cut(output, "\n"+string(code)+": ")
		cause, _, _ = strings.Cut(cause, "\n\n")
		if err == nil && (cause == "" || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(cause, word) })) {
			return fmt.Errorf("want %s with %q, got:\n%s", code, words, output)
		}
		return err
	})
}

// expectHealth waits until there is no lag and no cause.
func (s staging) expectHealth() {
	s.Helper()
	s.retry(func() error {
		var why api.Why
		err := s.tercetJSON(&why, "why", s.name, "--patience", "1s")
		if err == nil && (why.Lag != 0 || why.LagSeconds != 0 || len(why.Causes) > 0) {
			return fmt.Errorf("want no lag and no cause, got %+v", why)
		}
		return err
	})
}

func (s staging) refuses(words string, args ...string) {
	s.Helper()
	if _, err := s.tercetAt(s.cluster.Nodes[1], "", args...); err == nil || !strings.Contains(err.Error(), words) {
		s.Fatalf("want a refusal with %q, got %v", words, err)
	}
}

func (s staging) shows(words string, args ...string) {
	s.Helper()
	if output := strings.Join(strings.Fields(s.tercet(args...)), " "); !strings.Contains(output, words) {
		s.Fatalf("%q: want %q, got %s", args, words, output)
	}
}

// fill declares the queue, through another node than the one that is asked.
func (s staging) fill(messages int) *line {
	l := s.connect(s.cluster.Nodes[1].AMQPAddress()).confirming()
	l.declare(s.name, nil)
	var last *amqp.DeferredConfirmation
	for i := range messages {
		last = l.post("", s.name, text(fmt.Sprint(i)))
	}
	same(s.rig, "the last confirm", l.accepted(last), true)
	return l
}

func (s staging) queueWithoutConsumer() {
	l := s.fill(3)
	s.expect(api.NoConsumer, "backlog is 3 messages")
	s.shows("/ queue-unread classic 0 3 0 3 ", "queue", "list", "--match", s.name)
	s.refuses("for a queue, give --queue", "consume", s.name)
	s.refuses("for a queue, give --queue", "trace", s.name, "--offset", "0")
	s.refuses("Drop 3 messages", "queue", "purge", s.name)
	s.shows("Dropped 3 messages", "queue", "purge", s.name, "--yes")
	l.consume(s.name, noAck, nil)
	s.expectHealth()
	s.shows("Deleted", "queue", "delete", s.name, "--yes")
	s.refuses("there is no group or queue", "why", s.name)
}

func (s staging) queueWithFullPrefetch() {
	in := s.fill(5).prefetch(2).consume(s.name, manualAck, nil)
	s.must(in.next().Ack(false))
	s.expect(api.PrefetchFull, in.tag, in.socket.LocalAddr().String(), "on node 2, holds 2 messages, which fills its prefetch", "has had offset 1 for")
	s.shows("2 2 2 has held offset 1 of partition 0", "queue", "describe", s.name)
}

func (s staging) queueWithPoison() {
	in := s.fill(3).prefetch(1).consume(s.name, manualAck, nil)
	s.must(in.next().Ack(false))
	for range 4 {
		s.must(in.expect("1")[0].Nack(false, true))
	}
	s.expect(api.FailingMessage, "offset 1 has been delivered and given back 4 times")
	for _, body := range []string{"1", "2"} {
		s.must(in.expect(body)[0].Ack(false))
	}
	s.expectHealth()
}

// slowly repeats work until the test ends, or the work fails.
func (s staging) slowly(work func() error) {
	go func() {
		for s.Context().Err() == nil && work() == nil {
			time.Sleep(100 * time.Millisecond)
		}
	}()
}

func (s staging) queueWithSlowConsumer() {
	in := s.fill(2000).prefetch(1).consume(s.name, manualAck, nil)
	s.slowly(func() error { return (<-in.deliveries).Ack(false) })
	s.expect(api.SlowConsumers, "The consumers catch up in")
}

func (s staging) kafka(options ...kgo.Opt) *kgo.Client {
	client, err := s.cluster.Client(append(options, kgo.DefaultProduceTopic(s.name), kgo.FetchMaxWait(200*time.Millisecond))...)
	s.must(err)
	s.Cleanup(client.Close)
	return client
}

// write makes the topic, with one partition, unless that exists.
func (s staging) write(client *kgo.Client, messages int) {
	s.must(s.cluster.CreateTopic(s.Context(), s.name, 1, nil))
	records := make([]*kgo.Record, messages)
	for i := range records {
		records[i] = kgo.StringRecord(fmt.Sprint(i))
	}
	s.must(client.ProduceSync(s.Context(), records...).FirstErr())
}

func (s staging) openTransaction() *kgo.Client {
	s.write(s.kafka(), 2)
	producer := s.kafka(kgo.TransactionalID(s.name+"-writer"), kgo.TransactionTimeout(10*time.Minute))
	s.must(producer.BeginTransaction())
	s.write(producer, 3)
	return producer
}

func (s staging) queueBehindTransaction() {
	producer, l := s.openTransaction(), s.connect(s.cluster.Nodes[2].AMQPAddress())
	l.consume(l.declare(s.name, amqp.Table{"x-topic": s.name, "x-topic-start": "first"}), noAck, nil)
	s.expect(api.OpenTransaction, s.name+"-writer", "holds back 3 messages, from offset 2")
	s.must(producer.EndTransaction(s.Context(), kgo.TryCommit))
	s.expectHealth()
}

func (s staging) member(options ...kgo.Opt) *kgo.Client {
	return s.kafka(slices.Concat(s.options, options, []kgo.Opt{
		kgo.ConsumerGroup(s.name), kgo.ConsumeTopics(s.name), kgo.ClientID("worker"), kgo.DisableAutoCommit(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.HeartbeatInterval(100 * time.Millisecond),
	})...)
}

func (s staging) poll(member *kgo.Client, count int) (records []*kgo.Record) {
	s.Helper()
	s.retry(func() error {
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		if records = append(records, member.PollRecords(ctx, count-len(records)).Records()...); len(records) < count {
			return fmt.Errorf("got %d of %d records", len(records), count)
		}
		return nil
	})
	return records
}

func (s staging) finish(member *kgo.Client, count int) {
	s.Helper()
	s.must(member.CommitRecords(s.Context(), s.poll(member, count)...))
}

func (s staging) groupThatStops() {
	s.write(s.kafka(), 5)
	member := s.member()
	s.finish(member, 5)
	s.expectHealth()
	s.refuses("stop them first", "group", "seek", s.name, "--to", "start", "--yes")
	member.Close()
	s.write(s.kafka(), 2)
	s.expect(api.NoConsumer, "backlog is 2 messages")
	s.shows(s.name+" kafka Empty 0 2 ", "group", "list", "--match", s.name)
	s.refuses("give --yes", "group", "seek", s.name, "--to", "start")
	s.shows("0 5 0 repeats 5", "group", "seek", s.name, "--time", "1h", "--dry-run")
	s.shows("0 5 3 repeats 2", "group", "seek", s.name, "--topic", s.name, "--offset", "3", "--yes")
	s.shows(s.name+" 0 3 7 4 ", "group", "describe", s.name)
}

func (s staging) groupThatGoesRound() {
	s.write(s.kafka(), 1)
	steady := s.member()
	s.finish(steady, 1)
	s.slowly(func() error {
		joined := make(chan struct{})
		arrive := sync.OnceFunc(func() { close(joined) })
		restless, err := s.cluster.Client(append(slices.Clone(s.options), kgo.ConsumerGroup(s.name), kgo.ConsumeTopics(s.name), kgo.ClientID("restless"),
			kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { arrive() }))...)
		if err != nil {
			return err
		}
		defer restless.Close()
		select {
		case <-joined:
		case <-time.After(time.Second):
		}
		return nil
	})
	s.expect(api.RebalanceLoop, `"restless" went (asked to leave)`)
}

func (s staging) groupBehindTransaction() {
	producer, member := s.openTransaction(), s.member()
	s.finish(member, 2)
	s.expect(api.OpenTransaction, s.name+"-writer", "holds back 3 messages, from offset 2")
	commits := len(s.options) == 0 // and with the other protocol, it aborts
	if s.must(producer.EndTransaction(s.Context(), kgo.TransactionEndTry(commits))); commits {
		s.finish(member, 3)
	}
	s.expectHealth() // though the group has not committed past the marker, or the aborted messages
}

func (s staging) groupWithPoison() {
	s.write(s.kafka(), 5)
	member := s.member()
	s.finish(member, 2)
	s.slowly(func() error {
		member.SetOffsets(map[string]map[int32]kgo.EpochOffset{s.name: {0: {Epoch: -1, Offset: 2}}})
		return member.PollRecords(s.Context(), 1).Err()
	})
	s.expect(api.FailingMessage, `"worker"`, "has not got past offset 2 in partition 0", "--offset 3")
}

func (s staging) groupWithTooManyMembers() {
	s.write(s.kafka(), 1)
	for range 3 {
		s.member()
	}
	s.expect(api.IdleConsumers, "3 consumers for 1 partition, which leaves 2")
}

func (s staging) groupThatFallsBehind() {
	producer := s.kafka()
	s.write(producer, 100)
	member := s.member()
	s.slowly(func() error {
		for range 5 {
			producer.Produce(s.Context(), kgo.StringRecord("more"), nil)
		}
		return member.CommitRecords(s.Context(), member.PollRecords(s.Context(), 1).Records()...)
	})
	s.expect(api.SlowConsumers, "never catch up; with no new messages it would take")
}

func (s staging) shareGroup() {
	producer := s.kafka()
	s.write(producer, 1)
	member := s.kafka(kgo.ShareGroup(s.name), kgo.ConsumeTopics(s.name), kgo.ClientID("sharer"))
	s.retry(func() error { // it starts at the end, once it has first fetched
		ctx, cancel := context.WithTimeout(s.Context(), 100*time.Millisecond)
		defer cancel()
		var group api.GroupDetail
		member.PollFetches(ctx)
		if err := s.tercetJSON(&group, "group", "describe", s.name); err != nil || len(group.Partitions) == 0 || group.Partitions[0].Offset != 1 {
			return fmt.Errorf("the group is %+v: %w", group, err)
		}
		return nil
	})
	s.write(producer, 1)
	for range 3 {
		s.poll(member, 1)[0].Ack(kgo.AckRelease)
		s.must(member.FlushAcks(s.Context()))
	}
	held := s.poll(member, 1)[0]
	s.expect(api.FailingMessage, "offset 1 in partition 0", "given back 3 times")
	s.expect(api.PrefetchFull, `"sharer"`, "holds 1 message", "has had offset 1")
	held.Ack(kgo.AckAccept)
	s.must(member.FlushAcks(s.Context()))
	s.expectHealth()
	member.Close()
	s.expect(api.NoConsumer)
	s.shows("0 2 0 repeats 2", "group", "seek", s.name, "--to", "start", "--yes")
	s.expect(api.NoConsumer, "backlog is 2 messages")
}

func (s staging) rocketMQConsumer(instance string, handle func(*primitive.MessageExt) consumer.ConsumeResult) rocketmq.PushConsumer {
	c, err := rocketmq.NewPushConsumer(consumer.WithNameServer([]string{s.cluster.Nodes[1].NameServerAddress()}), consumer.WithGroupName(s.name),
		consumer.WithInstance(s.name+instance), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	s.must(err)
	s.must(c.Subscribe(s.name, consumer.MessageSelector{}, func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		return handle(messages[0]), nil
	}))
	s.must(c.Start())
	s.Cleanup(func() { _ = c.Shutdown() }) // its errors say nothing of the broker
	return c
}

func (s staging) rocketMQGroupWithPoison() {
	s.write(s.kafka(), 1)
	s.rocketMQConsumer("", func(*primitive.MessageExt) consumer.ConsumeResult { return consumer.ConsumeRetryLater })
	s.expect(api.FailingMessage, `of "`+s.name+`" has been sent back 3 times`)
}

func (s staging) rocketMQGroupWithTooManyConsumers() {
	s.write(s.kafka(), 2)
	offsets := make(chan int64, 100)
	handle := func(m *primitive.MessageExt) consumer.ConsumeResult {
		offsets <- m.QueueOffset
		return consumer.ConsumeSuccess
	}
	s.rocketMQConsumer("a", handle)
	receive(s.rig, "a message", offsets)
	s.rocketMQConsumer("b", handle)
	s.expect(api.IdleConsumers, "2 consumers for 1 partition, which leaves 1")
	s.shows(s.name+" rocketmq Stable 2 ", "group", "list", "--match", s.name)
	s.shows("Moved group", "group", "seek", s.name, "--topic", s.name, "--offset", "1", "--yes")
	var group api.GroupDetail
	s.must(s.tercetJSON(&group, "group", "describe", s.name))
	// Their commits leave the offset alone until one of them has read from there, which the Go client is slow to do.
	if p := group.Partitions[len(group.Partitions)-1]; p.Offset != 1 && len(offsets) < 2 {
		s.Fatalf("after the seek, nothing came again, and the group is at %+v", p)
	}
}
