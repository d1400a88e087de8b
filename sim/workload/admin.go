package workload

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

// growAfter is the mean time before the first topic grows.
const growAfter = 20 * time.Second

// runAdmin creates the topics, and later grows one.
func runAdmin(c *client) {
	w := c.w
	for i, name := range w.topics {
		c.goal = "create topic " + name
		partitions, replicas := w.config.Partitions, w.config.ReplicationFactor
		if i > 0 && w.config.MixedReplication {
			replicas = between(c.rng, 1, replicas)
		}
		if w.config.AutoCreate && i == len(w.topics)-1 && !w.trims(name) && !w.config.Unclean {
			partitions = c.autoCreate(name)
		} else {
			c.createTopic(name, partitions, replicas)
		}
		w.addPartitions(name, 0, partitions)
	}
	if w.config.Grow {
		if w.phase == running {
			c.sleep(around(c.rng, growAfter))
		}
		c.goal = "add a partition to topic " + w.topics[0]
		c.grow(w.topics[0])
	}
	w.writerEnded()
}

func (w *Workload) addPartitions(topic string, from, to int) {
	for index := from; index < to; index++ {
		w.partitions = append(w.partitions, checker.Partition{Topic: topic, Index: int32(index)})
	}
	w.wakeAll()
}

// administer repeats a request until it succeeds, and returns the last call. The code function finds the
// error in an answer. The repeated error is legal, and means success, only if an earlier try may have worked.
func (c *client) administer(
	request kmsg.Request, repeated *kerr.Error, undecided bool, code func(kmsg.Response) int16,
) *call {
	request.(kmsg.SetTimeoutRequest).SetTimeout(int32(c.timeout().Milliseconds()))
	// A node may not have heard of the topic yet.
	legal := slices.Concat(adminErrors, metadataErrors)
	for pace := (backoff{}); ; c.sleep(pace.next(c.rng)) {
		k := c.ask(c.anyNode(), request, c.timeout())
		if k.err == nil {
			if got := code(k.response); undecided && got == repeated.Code || k.accepted(got, legal) {
				return k
			}
		}
		undecided = undecided || k.written
	}
}

// createTopic returns the topic's id if this very request created it and the version gives one.
func (c *client) createTopic(name string, partitions, replicas int) (id [16]byte) {
	minInsync := min(c.w.config.MinInsyncReplicas, replicas)
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: int32(partitions), ReplicationFactor: int16(replicas),
		Configs: c.w.topicConfigs(name, minInsync),
	}}
	if c.w.config.FollowDefault {
		request.Topics[0].ReplicationFactor = -1
	}
	// A delayed request from an earlier round may have created the scratch topic.
	mayExist := name == scratchTopic || c.w.config.Lossy
	c.administer(request, kerr.TopicAlreadyExists, mayExist, func(response kmsg.Response) int16 {
		topics := response.(*kmsg.CreateTopicsResponse).Topics
		if len(topics) != 1 {
			return kerr.UnknownServerError.Code
		}
		if topics[0].ErrorCode == 0 {
			id = topics[0].TopicID
		}
		return topics[0].ErrorCode
	})
	c.note("created %s: %d partitions, %d replicas, at least %d in sync", name, partitions, replicas, minInsync)
	return id
}

// autoCreate asks about a topic until it exists, and returns its number of partitions.
func (c *client) autoCreate(name string) int {
	for pace := (backoff{}); ; c.sleep(pace.next(c.rng)) {
		request := metadataRequest(name)
		request.AllowAutoTopicCreation = true
		c.learn(c.ask(c.anyNode(), request, 0))
		if partitions := c.cluster.topics[name].partitions; partitions > 0 {
			c.note("created %s by asking for it: %d partitions", name, partitions)
			return partitions
		}
	}
}

func (w *Workload) countPartitions(topic string) (count int) {
	for _, partition := range w.partitions {
		if partition.Topic == topic {
			count++
		}
	}
	return count
}

func (c *client) grow(name string) {
	had := c.w.countPartitions(name)
	for !c.growTo(name, had+1) {
		c.sleep(around(c.rng, restorePause))
	}
	c.w.addPartitions(name, had, had+1)
}

// growTo gives up only if the cluster may have forgotten the topic.
func (c *client) growTo(name string, count int) (grown bool) {
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: int32(count)}}
	c.administer(request, kerr.InvalidPartitions, c.w.config.Lossy, func(response kmsg.Response) int16 {
		topics := response.(*kmsg.CreatePartitionsResponse).Topics
		if len(topics) != 1 {
			return kerr.UnknownServerError.Code
		}
		if grown = !c.w.config.Lossy || topics[0].ErrorCode != kerr.UnknownTopicOrPartition.Code; !grown {
			return 0
		}
		return topics[0].ErrorCode
	})
	if grown {
		c.note("grew %s to %d partitions", name, count)
	}
	return grown
}
