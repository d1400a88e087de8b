package interop

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TestKafkaAdmin follows an operator who looks at a cluster, changes a topic, and restarts a node.
func TestKafkaAdmin(t *testing.T) {
	r := newTercetRig(t, 3, "--default-partitions", "5")
	r.createTopic()
	client, err := r.cluster.Client(kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
	r.must(err)
	defer client.Close()
	admin, ctx := kadm.NewClient(client), t.Context()
	config := func(resources kadm.ResourceConfigs, err error) map[string]string {
		r.must(errors.Join(err, resources[0].Err))
		values := map[string]string{}
		for _, c := range resources[0].Configs {
			values[c.Key] = c.MaybeValue() + " " + c.Source.String()
		}
		return values
	}
	want := func(what string, got, want any) {
		t.Helper()
		if got != want {
			r.Fatalf("%s: got %v, want %v", what, got, want)
		}
	}

	want("a node's flag", config(admin.DescribeBrokerConfigs(ctx, 2))["num.partitions"], "5 STATIC_BROKER_CONFIG")
	internal, err := admin.ListEndOffsets(ctx, "__consumer_offsets")
	r.must(errors.Join(err, internal.Error()))
	want("partitions of __consumer_offsets", len(internal["__consumer_offsets"]), shardsInClass)
	_, err = admin.DescribeBrokerConfigs(ctx)
	r.must(err)

	const size = 5000
	r.must(client.ProduceSync(ctx, kgo.SliceRecord(make([]byte, size))).FirstErr())
	for _, node := range r.cluster.Nodes {
		r.await(func() error {
			dirs, err := admin.DescribeBrokerLogDirs(ctx, node.ID, nil)
			if stored := dirs[node.DataDir()].Size(); err != nil || stored < size || stored > size+100 {
				return fmt.Errorf("node %d reports %v, %w", node.ID, dirs, err)
			}
			return nil
		})
	}

	altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.bytes", Value: new("0")}}, topic)
	r.must(errors.Join(err, altered[0].Err))
	r.await(func() error {
		dirs, err := admin.DescribeBrokerLogDirs(ctx, 1, nil)
		if err != nil || dirs.Size() > 0 {
			return fmt.Errorf("retention has left %d bytes, %w", dirs.Size(), err)
		}
		return nil
	})

	r.cluster.Nodes[0].Kill()
	r.startNodes()
	want("a changed config", config(admin.DescribeTopicConfigs(ctx, topic))["retention.bytes"], "0 DYNAMIC_TOPIC_CONFIG")
	r.await(func() error {
		results, err := admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
		for _, result := range results[topic] {
			err = errors.Join(err, result.Err)
		}
		return err
	})
	r.await(func() error {
		request := kmsg.NewPtrDescribeTopicPartitionsRequest()
		request.Topics = []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: topic}}
		described, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		for _, p := range described.Topics[0].Partitions {
			if p.LeaderID != p.Replicas[0] {
				return fmt.Errorf("partition %d on %v is led by %d", p.Partition, p.Replicas, p.LeaderID)
			}
		}
		return kerr.ErrorForCode(described.Topics[0].ErrorCode)
	})
}
