package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const topicPollInterval = 50 * time.Millisecond

// Client returns a franz-go client of the cluster.
func (c *Cluster) Client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(c.Brokers()...))...)
}

// CreateTopic makes a topic with a replica on every node, and waits until it is served.
func (c *Cluster) CreateTopic(
	ctx context.Context, topic string, partitions int, configs map[string]*string,
) error {
	client, err := c.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	// Kafka refuses the replication factor until every broker has registered.
	err = Retry(ctx, topicPollInterval, func(ctx context.Context) error {
		_, err := admin.CreateTopic(ctx, int32(partitions), int16(len(c.Nodes)), configs, topic)
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("creating %s: %w", topic, err)
	}
	return c.AwaitTopic(ctx, topic, partitions)
}

// SetConfig changes one of a topic's configs.
func (c *Cluster) SetConfig(ctx context.Context, topic, name, value string) error {
	client, err := c.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	responses, err := kadm.NewClient(client).AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	if err != nil {
		return err
	}
	response, err := responses.On(topic, nil)
	return errors.Join(err, response.Err)
}

// DeleteTopic deletes a topic.
func (c *Cluster) DeleteTopic(ctx context.Context, topic string) error {
	client, err := c.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = kadm.NewClient(client).DeleteTopic(ctx, topic)
	return err
}

// AwaitTopic waits until every node reports that many partitions of the topic, each with a leader and a
// replica in sync on every node. With no partitions, it waits until no node knows the topic.
func (c *Cluster) AwaitTopic(ctx context.Context, topic string, partitions int) error {
	for _, node := range c.Nodes {
		err := Retry(ctx, topicPollInterval, func(ctx context.Context) error {
			described, err := node.Describe(ctx, topic)
			if partitions == 0 && errors.Is(err, kerr.UnknownTopicOrPartition) {
				return nil
			}
			if err != nil {
				return err
			}
			if partitions == 0 || len(described) != partitions {
				return fmt.Errorf("it has %d partitions, want %d", len(described), partitions)
			}
			for _, p := range described {
				if p.Leader < 0 || len(p.ISR) != len(c.Nodes) {
					return fmt.Errorf("partition %d has leader %d, ISR %v", p.Partition, p.Leader, p.ISR)
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("topic %s on node %d: %w", topic, node.ID, err)
		}
	}
	return nil
}

// Describe returns the topic's partitions as this node reports them now.
func (n *Node) Describe(ctx context.Context, topic string) ([]kmsg.MetadataResponseTopicPartition, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(address(kafkaPort + n.offset)))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 {
		return nil, fmt.Errorf("asked about one topic and heard of %d", len(response.Topics))
	}
	return response.Topics[0].Partitions, kerr.ErrorForCode(response.Topics[0].ErrorCode)
}
