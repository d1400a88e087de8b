package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func requireAsAcknowledged(got delivery, result *primitive.SendResult) {
	same("id", got.MsgId, result.MsgID)
	same("queue", got.Queue.QueueId, result.MessageQueue.QueueId)
	same("offset", got.QueueOffset, result.QueueOffset)
}

func checkSync(s *scene) {
	s.createTopic(4)
	bodies, results := numbered("héllo", 24), map[string]*primitive.SendResult{}
	for _, body := range bodies {
		message := s.message(body).WithTag("tag-" + body).WithKeys([]string{"key-" + body, "shared"})
		message.Flag = 7
		message.WithProperty("colour", "青 "+body)
		results[body] = s.send(message)
	}
	in := s.read(member{})
	in.expect(bodies...)
	for _, got := range in.all() {
		requireAsAcknowledged(got, results[got.body])
		same("tag", got.GetTags(), "tag-"+got.body)
		same("keys", strings.Fields(got.GetKeys()), []string{"key-" + got.body, "shared"})
		same("flag", got.Flag, 7)
		same("property", got.GetProperty("colour"), "青 "+got.body)
	}
}

func checkAsync(s *scene) {
	s.createTopic(4)
	p, bodies := s.producer(s.near), numbered("async", 200)
	var answered sync.WaitGroup
	results, failures := make([]*primitive.SendResult, len(bodies)), make([]error, len(bodies))
	for i, body := range bodies {
		answered.Add(1)
		succeed(p.SendAsync(ctx, func(_ context.Context, result *primitive.SendResult, err error) {
			results[i], failures[i] = result, err
			answered.Done()
		}, s.message(body)))
	}
	answered.Wait()
	in := s.read(member{})
	in.expect(bodies...)
	for i, body := range bodies {
		requireAsAcknowledged(in.await(body), must(results[i], failures[i]))
	}
}

func checkOneWay(s *scene) {
	s.createTopic(2)
	p, bodies := s.producer(s.near), numbered("one-way", 50)
	for _, body := range bodies {
		succeed(p.SendOneWay(ctx, s.message(body)))
	}
	s.read(member{}).expect(bodies...)
}

func checkBatch(s *scene) {
	s.createTopic(1)
	s.send(s.message("before"))
	bodies := numbered("batch", 30)
	var batch []*primitive.Message
	for _, body := range bodies {
		batch = append(batch, s.message(body).WithTag("tag-"+body))
	}
	same("first offset", s.send(batch...).QueueOffset, 1)
	in := s.read(member{})
	in.expect(append(bodies, "before")...)
	for i, body := range bodies {
		same("offset", in.await(body).QueueOffset, int64(1+i))
		same("tag", in.await(body).GetTags(), "tag-"+body)
	}
}

func checkSelector(s *scene) {
	s.createTopic(3)
	s.sender = s.producer(s.near, producer.WithQueueSelector(producer.NewHashQueueSelector()))
	bodies, keys := numbered("order", 36), numbered("customer", 9)
	for i, body := range bodies {
		s.send(s.message(body).WithShardingKey(keys[i%len(keys)]))
	}
	in := s.read(member{})
	in.expect(bodies...)
	for i, body := range bodies[len(keys):] {
		earlier, later := in.await(bodies[i]), in.await(body)
		same("queue of a key", later.Queue.QueueId, earlier.Queue.QueueId)
		require(earlier.QueueOffset < later.QueueOffset, "%s is ahead of %s", body, bodies[i])
	}
}

func checkCompressed(s *scene) {
	s.createTopic(1)
	body := strings.Join(numbered("zlib", 20_000), " ")
	message := s.message(body)
	s.send(message)
	require(message.Compress, "the client did not compress")
	s.read(member{}).await(body)
}

func checkLargestBody(s *scene) {
	s.createTopic(1)
	noise := make([]byte, 4<<20)
	must(rand.NewChaCha8([32]byte{}).Read(noise))
	s.sender = s.producer(s.near, producer.WithCompressMsgBodyOverHowmuch(2*len(noise)))
	s.send(s.message(string(noise)))
	s.read(member{}).await(string(noise))
}

func checkAutoCreation(s *scene) {
	bodies := s.sendNumbered("auto", 16)
	last := slices.MaxFunc(s.awaitRoute(s.topic), func(a, b *primitive.MessageQueue) int { return a.QueueId - b.QueueId })
	same("last queue", last.QueueId, 3)
	s.read(member{}).expect(bodies...)
}

// Replies go to each of the replier's queues in turn, and so through a node that the requester does not use.
func checkRequestReply(s *scene) {
	s.createTopic(2)
	replier := s.producer(s.far, producer.WithRetry(0))
	s.read(member{succeeds: func(request delivery) bool {
		reply := must(consumer.CreateReplyMessage(request.MessageExt, nil))
		reply.Body = []byte("re: " + request.body) // the call above drops a body
		_, err := replier.SendSync(ctx, reply)
		return err == nil
	}})
	requester := s.producer(s.near)
	for _, body := range numbered("question", 20) {
		same("reply", string(must(requester.Request(ctx, 2*sendTimeout, s.message(body))).Body), "re: "+body)
	}
}

func checkTrace(s *scene) {
	s.createTopic(1)
	config := &primitive.TraceConfig{NamesrvAddrs: s.near, GroupName: s.group}
	s.sender = s.producer(s.near, producer.WithTrace(config))
	s.read(member{near: true, options: []consumer.Option{consumer.WithTrace(config)}})
	id := s.send(s.message("traced")).MsgID
	traces := s.read(member{topic: "RMQ_SYS_TRACE_TOPIC"})
	for _, kind := range []string{"Pub", "SubBefore", "SubAfter"} {
		await("a trace record of type "+kind, func() bool {
			return slices.ContainsFunc(strings.Split(strings.Join(traces.bodies(), ""), "\x02"), func(record string) bool {
				return strings.HasPrefix(record, kind+"\x01") && strings.Contains(record, id)
			})
		})
	}
}

func checkAdmin(s *scene) {
	listed := func() bool { return slices.Contains(must(s.admin.FetchAllTopicList(ctx)).TopicList, s.topic) }
	s.createTopic(2)
	await("the topic to be listed", listed)
	same("clusters", must(s.admin.FetchClusterList(s.topic))[0], "DefaultCluster")
	s.read(member{}).expect(s.sendNumbered("m", 2)...)
	_, known := must(s.admin.GetAllSubscriptionGroup(ctx, s.broker, sendTimeout)).SubscriptionGroupTable[s.group]
	require(known, "the group is not listed")
	succeed(s.admin.DeleteTopic(ctx, admin.WithTopicDelete(s.topic), admin.WithBrokerAddrDelete(s.broker)))
	await("the topic to go", func() bool { return !listed() })
}
