package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// The timestamps that ask [Direct.Offset] for either end of a partition.
const (
	End   = -1
	Start = -2
)

var errShape = errors.New("the answer is not about the one partition that was asked for")

// Direct sends each request once, to one node. It shows what a client's routing and retries would hide.
type Direct struct{ client *kgo.Client }

// Direct connects when it is first used, and again after a failure.
func (n *Node) Direct() (*Direct, error) {
	// These versions name topics, where later ones need their ids.
	client, err := kgo.NewClient(kgo.SeedBrokers(address(kafkaPort+n.offset)), kgo.MaxVersions(kversion.V2_8_0()))
	return &Direct{client}, err
}

// Close drops the connections.
func (d *Direct) Close() { d.client.Close() }

// Request makes Direct a [kmsg.Requestor].
func (d *Direct) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	return d.client.SeedBrokers()[0].Request(ctx, request)
}

// Fetch returns some records from an offset on, without waiting for any.
func (d *Direct) Fetch(ctx context.Context, topic string, partition int32, from int64) (kgo.FetchPartition, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, from, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, d)
	if err != nil {
		return kgo.FetchPartition{}, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return kgo.FetchPartition{}, errShape
	}
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from, Topic: topic, Partition: partition},
		&response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	return fetched, fetched.Err
}

// Offset returns the first offset at or after a time in milliseconds, with its time; or the [Start] or [End].
func (d *Direct) Offset(ctx context.Context, topic string, partition int32, at int64) (offset, stamp int64, err error) {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = partition, at
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}},
	}
	response, err := request.RequestWith(ctx, d)
	if err != nil {
		return 0, 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, 0, errShape
	}
	found := response.Topics[0].Partitions[0]
	return found.Offset, found.Timestamp, kerr.ErrorForCode(found.ErrorCode)
}
