package workload

import (
	"encoding/hex"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

const (
	scratchTopic = "scratch"
	// scratchLife is the mean time for which each incarnation of it lasts.
	scratchLife = 8 * time.Second
	// fetchByID is the first version of Fetch that names topics by id.
	fetchByID = 13
)

// runScratch creates, fills, reads and deletes one topic, again and again.
//
// By name, a node that has not heard of a deletion may still serve the old topic, as in Kafka. So this
// client reads by id, and the checker looks for a message under two ids.
func runScratch(c *client) {
	c.versions = newestVersionCaps()
	c.awaitPartitions()
	var earlier [][16]byte
	for c.w.phase == running {
		id := c.createTopic(scratchTopic, 1, c.w.config.ReplicationFactor)
		if id != ([16]byte{}) && slices.Contains(earlier, id) {
			c.symptom("topic %s was created again under its old id, %x", scratchTopic, id)
		}
		earlier = append(earlier, id)
		var pace backoff
		for tries := 0; tries < 6 && !c.useScratch(); tries++ {
			c.sleep(pace.next(c.rng))
		}
		c.sleep(around(c.rng, scratchLife))
		c.deleteScratch()
	}
}

// useScratch writes one batch, without retrying it, and reads the topic from its start.
func (c *client) useScratch() bool {
	partition := checker.Partition{Topic: scratchTopic}
	delete(c.cluster.routes, partition) // epochs start again with each incarnation
	c.learn(c.ask(c.anyNode(), metadataRequest(scratchTopic), 0))
	leader, id := endpoint{address: c.leader(partition)}, c.topicID(scratchTopic)
	if leader.address == "" {
		return false
	}
	_, records := c.w.newBatch(2, unstamped, codecNone)
	produce := kmsg.NewPtrProduceRequest()
	produce.Acks, produce.TimeoutMillis = -1, int32(c.timeout().Milliseconds())
	produce.Topics = []kmsg.ProduceRequestTopic{{
		Topic: scratchTopic, TopicID: id, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}},
	}}
	if c.ask(leader, produce, 0).err != nil {
		return false
	}

	f := fetcher{client: c, maxBytes: c.w.env.FetchBytes, partitionBytes: c.w.env.FetchBytes}
	k := c.ask(leader, f.request([]*cursor{newCursor(partition, 0, -1)}), 0)
	if k.err != nil {
		return false
	}
	if k.request.GetVersion() < fetchByID {
		c.fault("%s cannot name a topic by id, so a re-created topic cannot be told from the old one", k)
	}
	topics := k.response.(*kmsg.FetchResponse).Topics
	if len(topics) == 0 || len(topics[0].Partitions) == 0 {
		return false
	}
	answer := topics[0].Partitions[0]
	if !k.accepted(answer.ErrorCode, fetchErrors) {
		return false
	}
	read, err := c.w.readBatches(answer.RecordBatches, 0)
	if err != nil {
		c.fault("%s for %s: %v", k, partition, err)
	}
	for i, record := range read {
		if record.Offset != int64(i) {
			c.fault("%s found offset %d of the new %s where %d was due", k, record.Offset, partition, i)
		}
		c.history.RecordSighting(checker.Sighting{
			At: k.End, Topic: scratchTopic, Incarnation: hex.EncodeToString(id[:]), ID: record.ID,
		})
	}
	c.note("read %d messages from %s with id %x", len(read), scratchTopic, id)
	return len(read) > 0
}

func (c *client) deleteScratch() {
	name := scratchTopic
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.Topics = []string{name}, []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
	c.versions[kmsg.DeleteTopics] = int16(between(c.rng, 1, int(request.MaxVersion())))
	// A delayed request from an earlier round may have deleted it.
	c.administer(request, kerr.UnknownTopicOrPartition, true, func(response kmsg.Response) int16 {
		for _, topic := range response.(*kmsg.DeleteTopicsResponse).Topics {
			return topic.ErrorCode
		}
		return kerr.UnknownServerError.Code
	})
	c.note("deleted %s", name)
}
