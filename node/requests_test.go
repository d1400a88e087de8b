package node_test

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/storage/batch"
)

// plainTopic keeps its messages for ever.
func plainTopic(name string, partitions int32) kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: partitions, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: new("-1")}},
	}
}

func (c *client) create(topics ...kmsg.CreateTopicsRequestTopic) {
	c.t.Helper()
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 5000, Topics: topics}
	for _, topic := range ask[*kmsg.CreateTopicsResponse](c, request).Topics {
		c.wantNoError(topic.ErrorCode)
	}
}

func (c *client) delete(topic string) {
	c.t.Helper()
	request := &kmsg.DeleteTopicsRequest{Version: 4, TimeoutMillis: 5000, TopicNames: []string{topic}}
	c.wantNoError(ask[*kmsg.DeleteTopicsResponse](c, request).Topics[0].ErrorCode)
}

func (c *client) grow(topic string, total int32) {
	c.t.Helper()
	c.wantNoError(ask[*kmsg.CreatePartitionsResponse](c, &kmsg.CreatePartitionsRequest{
		TimeoutMillis: 5000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: total}},
	}).Topics[0].ErrorCode)
}

// topics maps each topic to the replicas of its partitions.
func (c *client) topics() map[string][][]int32 {
	c.t.Helper()
	topics := map[string][][]int32{}
	for _, topic := range ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{Version: 9}).Topics {
		if *topic.Topic == "__consumer_offsets" {
			continue
		}
		for _, p := range topic.Partitions {
			topics[*topic.Topic] = append(topics[*topic.Topic], p.Replicas)
		}
	}
	return topics
}

func (c *client) explicitConfigs(topic string) (configs []string) {
	c.t.Helper()
	resource := kmsg.DescribeConfigsRequestResource{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
	}
	request := &kmsg.DescribeConfigsRequest{Version: 4}
	request.Resources = append(request.Resources, resource)
	for _, config := range ask[*kmsg.DescribeConfigsResponse](c, request).Resources[0].Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			configs = append(configs, config.Name+"="+*config.Value)
		}
	}
	return configs
}

func (c *client) newProducerID() int64 {
	c.t.Helper()
	response := ask[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{Version: 1})
	c.wantNoError(response.ErrorCode)
	return response.ProducerID
}

// produce writes one batch, with a record for each time, and returns its offset.
func (c *client) produce(topic string, partition int32, producer batch.Producer, times ...int64) int64 {
	c.t.Helper()
	var records []batch.Record
	for _, millis := range times {
		records = append(records, batch.Record{Key: fmt.Append(nil, millis), Value: fmt.Append(nil, "at ", millis), TimeMillis: millis})
	}
	written := kmsg.ProduceRequestTopicPartition{Partition: partition}
	written.Records = batch.Build(producer, records)
	answer := ask[*kmsg.ProduceResponse](c, &kmsg.ProduceRequest{
		Version: 9, Acks: -1, TimeoutMillis: 5000,
		Topics: []kmsg.ProduceRequestTopic{
			{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{written}},
		},
	}).Topics[0].Partitions[0]
	c.wantNoError(answer.ErrorCode)
	return answer.BaseOffset
}

// consume returns the times of the records that produce wrote, in offset order from the start.
func (c *client) consume(topic string, partition int32) (times []int64) {
	c.t.Helper()
	next, _ := c.listOffset(topic, partition, earliest)
	for {
		wanted, request := kmsg.NewFetchRequestTopicPartition(), kmsg.NewPtrFetchRequest()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, next, 1<<20
		request.Version = 11
		request.Topics = []kmsg.FetchRequestTopic{
			{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
		}
		answer := ask[*kmsg.FetchResponse](c, request).Topics[0].Partitions[0]
		options := kgo.ProcessFetchPartitionOpts{Offset: wanted.FetchOffset}
		fetched, _ := kgo.ProcessFetchPartition(options, &answer, kgo.DefaultDecompressor(), nil)
		must(c.t, fetched.Err)
		if len(fetched.Records) == 0 {
			wantEqual(c.t, "the end of "+topic, answer.HighWatermark, next)
			return times
		}
		for _, record := range fetched.Records {
			millis := record.Timestamp.UnixMilli()
			if record.Offset != next || string(record.Value) != fmt.Sprint("at ", millis) {
				c.t.Fatalf("record %d of %s is %q, at %d", next, topic, record.Value, record.Offset)
			}
			times, next = append(times, millis), next+1
		}
	}
}

func (c *client) deleteBefore(topic string, offset int64) {
	c.t.Helper()
	c.wantNoError(ask[*kmsg.DeleteRecordsResponse](c, &kmsg.DeleteRecordsRequest{
		TimeoutMillis: 5000,
		Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}},
		},
	}).Topics[0].Partitions[0].ErrorCode)
}

// earliest, as a time, asks for a partition's start.
const earliest = -2

func (c *client) listOffset(topic string, partition int32, millis int64) (offset int64, epoch int32) {
	c.t.Helper()
	wanted := kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: millis}
	answer := ask[*kmsg.ListOffsetsResponse](c, &kmsg.ListOffsetsRequest{
		Version: 7, ReplicaID: -1,
		Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}},
		},
	}).Topics[0].Partitions[0]
	c.wantNoError(answer.ErrorCode)
	return answer.Offset, answer.LeaderEpoch
}

// A consumer is a member of a group.
type consumer struct {
	group, member string
	generation    int32
}

// joinAlone makes a stable group of one member.
func (c *client) joinAlone(group, assignment string) consumer {
	c.t.Helper()
	joined := ask[*kmsg.JoinGroupResponse](c, &kmsg.JoinGroupRequest{
		Version: 3, Group: group, SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
	})
	c.wantNoError(joined.ErrorCode)
	c.wantNoError(ask[*kmsg.SyncGroupResponse](c, &kmsg.SyncGroupRequest{
		Group: group, Generation: joined.Generation, MemberID: joined.MemberID,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{
			{MemberID: joined.MemberID, MemberAssignment: []byte(assignment)},
		},
	}).ErrorCode)
	return consumer{group, joined.MemberID, joined.Generation}
}

func (c *client) describeGroup(group string) string {
	c.t.Helper()
	request := &kmsg.DescribeGroupsRequest{Groups: []string{group}}
	described := ask[*kmsg.DescribeGroupsResponse](c, request).Groups[0]
	c.wantNoError(described.ErrorCode)
	text := fmt.Sprint(described.State, " ", described.ProtocolType, " ", described.Protocol)
	for _, m := range described.Members {
		text += fmt.Sprintf(", %s has %s", m.ClientID, m.MemberAssignment)
	}
	return text
}

func (c *client) commit(as consumer, topic string, partition int32, offset int64, metadata string) {
	c.t.Helper()
	committed := kmsg.OffsetCommitRequestTopicPartition{
		Partition: partition, Offset: offset, LeaderEpoch: 1, Metadata: &metadata,
	}
	c.wantNoError(ask[*kmsg.OffsetCommitResponse](c, &kmsg.OffsetCommitRequest{
		Version: 7, Group: as.group, MemberID: as.member, Generation: as.generation,
		Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{committed}},
		},
	}).Topics[0].Partitions[0].ErrorCode)
}

// committed maps "topic/partition" to "offset epoch metadata".
func (c *client) committed(group string) map[string]string {
	c.t.Helper()
	response := ask[*kmsg.OffsetFetchResponse](c, &kmsg.OffsetFetchRequest{Version: 5, Group: group})
	c.wantNoError(response.ErrorCode)
	offsets := map[string]string{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			key := fmt.Sprint(topic.Topic, "/", p.Partition)
			offsets[key] = fmt.Sprint(p.Offset, p.LeaderEpoch, " ", *p.Metadata)
		}
	}
	return offsets
}
