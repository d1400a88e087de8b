package kafka_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
)

const builtInTopics = 1

// describe asks for the named topics, or for all.
func (w *wire) describe(mayCreate bool, names ...string) *kmsg.MetadataResponse {
	w.t.Helper()
	request := &kmsg.MetadataRequest{Version: 13, AllowAutoTopicCreation: mayCreate}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return ask[*kmsg.MetadataResponse](w, request)
}

func (w *wire) deleteTopic(topic kmsg.DeleteTopicsRequestTopic) int16 {
	w.t.Helper()
	request := &kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{topic}}
	return ask[*kmsg.DeleteTopicsResponse](w, request).Topics[0].ErrorCode
}

func TestMetadata(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	w := n.dial()
	topic := w.createTopic("t", 3)

	all := w.describe(false)
	wantEqual(t, "address", fmt.Sprint(all.Brokers[0].Host, ":", all.Brokers[0].Port), n.address)
	wantEqual(t, "controller", all.ControllerID, 1)
	wantEqual(t, "topic id", all.Topics[0].TopicID, topic.id)
	last := all.Topics[0].Partitions[2]
	wantEqual(t, "placement", fmt.Sprint(last.Partition, last.Leader, last.Replicas, last.ISR), "2 1 [1] [1]")
	cluster := ask[*kmsg.DescribeClusterResponse](w, new(kmsg.DescribeClusterRequest))
	wantEqual(t, "cluster id", cluster.ClusterID, *all.ClusterID)
	wantEqual(t, "port", cluster.Brokers[0].Port, all.Brokers[0].Port)

	none := []kmsg.MetadataRequestTopic{}
	for version, want := range []int{1 + builtInTopics, 0} {
		got := ask[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{Version: int16(version), Topics: none})
		wantEqual(t, "topics for an empty list", len(got.Topics), want)
	}
	wantEqual(t, "topics for a repeated name", len(w.describe(false, "t", "t").Topics), 1)
	byID := ask[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{
		Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: topic.id}, {TopicID: [16]byte{1}}},
	})
	wantEqual(t, "name", *byID.Topics[0].Topic, "t")
	wantCode(t, byID.Topics[1].ErrorCode, kerr.UnknownTopicID)
}

func TestAutoCreation(t *testing.T) {
	t.Parallel()
	w := startNode(t, func(config *node.Config) { config.DefaultPartitions = 2 }).dial()
	wantCode(t, w.describe(false, "t").Topics[0].ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, w.describe(true, "a/b").Topics[0].ErrorCode, kerr.InvalidTopicException)
	wantEqual(t, "partitions", len(w.describe(true, "t").Topics[0].Partitions), 2)
	old := &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{{Topic: new("old")}}}
	wantEqual(t, "partitions", len(ask[*kmsg.MetadataResponse](w, old).Topics[0].Partitions), 2)

	var names []string
	for i := range 101 {
		names = append(names, fmt.Sprint("t", i))
	}
	wantCode(t, w.describe(true, names...).Topics[100].ErrorCode, kerr.LeaderNotAvailable)
	wantCode(t, w.describe(true, names...).Topics[100].ErrorCode, nil)

	w = startNode(t, func(config *node.Config) { config.AutoCreateTopics = false }).dial()
	wantCode(t, w.describe(true, names...).Topics[100].ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestCreateTopics(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	w.createTopic("taken", 1)
	assigned := func(name string, count, partition, replica int32) kmsg.CreateTopicsRequestTopic {
		topic := newTopic(name, count)
		topic.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{
			{Partition: partition, Replicas: []int32{replica}},
		}
		return topic
	}
	cases := []struct {
		topic kmsg.CreateTopicsRequestTopic
		want  *kerr.Error
	}{
		{newTopic("default", -1), nil},
		{assigned("assigned", -1, 0, 1), nil},
		{newTopic("taken", 1), kerr.TopicAlreadyExists},
		{newTopic("a b", 1), kerr.InvalidTopicException},
		{newTopic("empty", 0), kerr.InvalidPartitions},
		{kmsg.CreateTopicsRequestTopic{Topic: "wide", NumPartitions: 1, ReplicationFactor: 3}, kerr.InvalidReplicationFactor},
		{newTopic("odd", 1, "no.such.config=1"), kerr.InvalidConfig},
		{newTopic("twice", 1), kerr.InvalidRequest},
		{newTopic("twice", 2), kerr.InvalidRequest},
		{assigned("counted", 1, 0, 1), kerr.InvalidRequest},
		{assigned("gap", -1, 1, 1), kerr.InvalidReplicaAssignment},
		{assigned("elsewhere", -1, 0, 9), kerr.InvalidReplicaAssignment},
	}
	var topics []kmsg.CreateTopicsRequestTopic
	for _, c := range cases {
		topics = append(topics, c.topic)
	}
	for i, got := range w.createTopics(topics...) {
		if want := cases[i].want; kerr.TypedErrorForCode(got.ErrorCode) != want || (got.ErrorMessage == nil) != (want == nil) {
			t.Errorf("got %+v, want %v", got, want)
		}
	}

	trial := ask[*kmsg.CreateTopicsResponse](w, &kmsg.CreateTopicsRequest{
		Version: 7, ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{newTopic("trial", 4)},
	}).Topics[0]
	wantCode(t, trial.ErrorCode, nil)
	wantEqual(t, "partitions", trial.NumPartitions, 4)
	wantEqual(t, "topics", len(w.describe(false).Topics), 3+builtInTopics)
}

func TestGrowingAndDeletingATopic(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := w.createTopic("t", 2)
	grow := func(name string, count int32, validateOnly bool) int16 {
		return ask[*kmsg.CreatePartitionsResponse](w, &kmsg.CreatePartitionsRequest{
			ValidateOnly: validateOnly, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: count}},
		}).Topics[0].ErrorCode
	}
	wantCode(t, grow("t", 2, false), kerr.InvalidPartitions)
	wantCode(t, grow("missing", 3, false), kerr.UnknownTopicOrPartition)
	wantCode(t, grow("t", 9, true), nil)
	wantCode(t, grow("t", 3, false), nil)
	w.wantWritten(topic.write(2, plain("v")), 0)

	type doomed = kmsg.DeleteTopicsRequestTopic
	wantCode(t, w.deleteTopic(doomed{Topic: &topic.name, TopicID: topic.id}), kerr.InvalidRequest)
	wantCode(t, w.deleteTopic(doomed{TopicID: topic.id}), nil)
	wantCode(t, w.deleteTopic(doomed{TopicID: topic.id}), kerr.UnknownTopicID)
	wantCode(t, w.deleteTopic(doomed{Topic: &topic.name}), kerr.UnknownTopicOrPartition)

	again := w.createTopic("t", 3)
	wantEqual(t, "the id is reused", again.id == topic.id, false)
	w.wantWritten(again.write(2, plain("v")), 0)
	old := ask[*kmsg.DeleteTopicsResponse](w, &kmsg.DeleteTopicsRequest{Version: 1, TopicNames: []string{"t"}})
	wantCode(t, old.Topics[0].ErrorCode, nil)
	wantEqual(t, "topics", len(w.describe(false).Topics), builtInTopics)
}
