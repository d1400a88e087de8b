package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

func checkPull(s *scene) {
	queue := s.createTopic(1)[0]
	bodies := s.sendNumbered("pulled", 40)
	c := must(rocketmq.NewPullConsumer(s.memberOptions(s.far)...))
	succeed(c.Subscribe(s.topic, consumer.MessageSelector{}))
	succeed(c.Start())
	var in inbox
	await("every message", func() bool {
		if polled, err := c.Poll(ctx, time.Second); err == nil {
			for _, message := range polled.GetMsgList() {
				in.take(message)
			}
			c.ACK(ctx, polled, consumer.ConsumeSuccess)
		}
		return len(in.all()) >= len(bodies)
	})
	same("bodies", sorted(in.bodies()), bodies)
	again := must(c.PullFrom(ctx, queue, 37, 2)).GetMessageExts()
	same("messages from an offset", len(again), 2)
	same("body at an offset", string(again[0].Body), bodies[37])
	same("offset at time 0", must(c.OffsetForTimestamp(queue, 0)), 0)
}

// awake returns a reader that is known to be pulling, so that the times of arrival mean something.
func awake(s *scene) *inbox {
	s.createTopic(1)
	in := s.read(member{})
	s.send(s.message("awake"))
	in.await("awake")
	return in
}

func checkLongPoll(s *scene) {
	in := awake(s)
	settle()
	s.send(s.message("wake"))
	got := in.await("wake")
	lag := got.at.Sub(time.UnixMilli(got.StoreTimestamp))
	require(lag < 4*time.Second, "a held pull was answered %v after the message came", lag)
}

// awaitShared sends rounds of one message to each of four queues, until each of two members gets half of a round.
func awaitShared(s *scene, first, second *inbox) (sent []string) {
	count := func(in *inbox, round []string) int {
		return len(slices.DeleteFunc(in.bodies(), func(body string) bool { return !slices.Contains(round, body) }))
	}
	await("the members to share the queues", func() bool {
		round := s.sendNumbered(fmt.Sprint("probe", len(sent)), 4)
		sent = append(sent, round...)
		await("a round", func() bool { return count(first, round)+count(second, round) >= 4 })
		return count(first, round) == 2 && count(second, round) == 2
	})
	return sent
}

func checkRebalance(s *scene) {
	s.createTopic(4)
	first := s.read(member{near: true})
	first.expect(s.sendNumbered("first", 4)...)
	second := s.read(member{})
	awaitShared(s, first, second)
	succeed(second.consumer.Shutdown())
	for _, body := range s.sendNumbered("alone", 20) {
		first.await(body)
	}
}

func checkBroadcast(s *scene) {
	s.createTopic(3)
	options := []consumer.Option{consumer.WithConsumerModel(consumer.BroadCasting)}
	first, second := s.read(member{near: true, options: options}), s.read(member{options: options})
	bodies := s.sendNumbered("all", 30)
	first.expect(bodies...)
	second.expect(bodies...)
}

func checkRestart(s *scene) {
	s.createTopic(3)
	before := s.read(member{near: true})
	before.expect(s.sendNumbered("before", 30)...)
	succeed(before.consumer.Shutdown())
	missed := s.sendNumbered("after", 30)
	s.read(member{}).expect(missed...)
}

// A second member takes over midway, and every tenth message fails once. The two do not overlap, because this client
// never unlocks a queue that a rebalance takes from it, and the lock lasts a minute.
func checkOrderly(s *scene) {
	s.createTopic(4)
	var done inbox
	succeeds := func(d delivery) bool {
		if d.QueueOffset%10 == 5 && d.retries == 0 {
			return false
		}
		done.take(d.MessageExt)
		return true
	}
	first := s.read(member{near: true, orderly: true, succeeds: succeeds})
	bodies := s.sendNumbered("a", 80)
	done.await(bodies[79])
	succeed(first.consumer.Shutdown())
	bodies = append(bodies, s.sendNumbered("b", 80)...)
	s.read(member{orderly: true, succeeds: succeeds})
	for _, body := range append(bodies, s.sendNumbered("c", 80)...) {
		done.await(body)
	}
	var next [4]int64
	for _, d := range done.all() {
		// A message may come again after a rebalance, but never before the one ahead of it.
		queue := d.Queue.QueueId
		require(d.QueueOffset <= next[queue], "queue %d gave %d before %d", queue, d.QueueOffset, next[queue])
		next[queue] = d.QueueOffset + 1
	}
}

// checkFilter sends 60 messages, of which number i has tag "T" + i%3 and property n = i.
func checkFilter(s *scene, selector consumer.MessageSelector, wanted func(int) bool) {
	s.createTopic(2)
	in := s.read(member{selector: selector})
	var bodies []string
	for i, body := range numbered("m", 60) {
		message := primitive.NewMessage(s.topic, []byte(body)).WithTag(fmt.Sprint("T", i%3))
		message.WithProperty("n", fmt.Sprint(i))
		s.send(message)
		if wanted(i) {
			bodies = append(bodies, body)
		}
	}
	in.expect(bodies...)
}

func checkTagFilter(s *scene) {
	checkFilter(s, consumer.MessageSelector{Type: consumer.TAG, Expression: "T0 || T1"},
		func(i int) bool { return i%3 != 2 })
}

func checkSQLFilter(s *scene) {
	checkFilter(s, consumer.MessageSelector{Type: consumer.SQL92, Expression: "n BETWEEN 10 AND 40 AND TAGS <> 'T1'"},
		func(i int) bool { return i >= 10 && i <= 40 && i%3 != 1 })
}
