package standin

import (
	"encoding/binary"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kafka is a cluster of one broker, in which any topic has the partitions of the last one that was created.
type kafka struct{ partitions, lastProducer atomic.Int32 }

// kafkaAPIs name topics, where later versions need their ids.
var kafkaAPIs = []kmsg.ApiVersionsResponseApiKey{
	{ApiKey: kmsg.Produce.Int16(), MaxVersion: 11},
	{ApiKey: kmsg.Metadata.Int16(), MaxVersion: 9},
	{ApiKey: kmsg.ApiVersions.Int16(), MaxVersion: 3},
	{ApiKey: kmsg.CreateTopics.Int16(), MaxVersion: 5},
	{ApiKey: kmsg.InitProducerID.Int16(), MaxVersion: 4},
}

func (k *kafka) answer(conn net.Conn) error {
	sizeOf := func(prefix []byte) (int, error) { return 4 + int(binary.BigEndian.Uint32(prefix)), nil }
	return answerFrames(conn, 4, sizeOf, func(out, frame []byte) ([]byte, error) {
		header := kbin.Reader{Src: frame[4:]}
		key, version, correlation, _ := header.Int16(), header.Int16(), header.Int32(), header.NullableString()
		request := kmsg.RequestForKey(key)
		if request == nil {
			return nil, fmt.Errorf("no Kafka request has the key %d", key)
		}
		if request.SetVersion(version); request.IsFlexible() {
			kmsg.SkipTags(&header)
		}
		if err := request.ReadFrom(header.Src); err != nil {
			return nil, err
		}
		body := kbin.AppendInt32(nil, correlation)
		if request.IsFlexible() && key != kmsg.ApiVersions.Int16() {
			body = append(body, 0) // no tags
		}
		return kbin.AppendBytes(out, k.respond(request, conn.LocalAddr().(*net.TCPAddr)).AppendTo(body)), nil
	})
}

func (k *kafka) respond(request kmsg.Request, self *net.TCPAddr) kmsg.Response {
	response := request.ResponseKind()
	switch r := response.(type) {
	case *kmsg.ApiVersionsResponse:
		r.ApiKeys = kafkaAPIs
	case *kmsg.InitProducerIDResponse:
		r.ProducerID = int64(k.lastProducer.Add(1))
	case *kmsg.CreateTopicsResponse:
		for _, topic := range request.(*kmsg.CreateTopicsRequest).Topics {
			k.partitions.Store(topic.NumPartitions)
			r.Topics = append(r.Topics, kmsg.CreateTopicsResponseTopic{Topic: topic.Topic})
		}
	case *kmsg.MetadataResponse:
		r.ControllerID = 0
		r.Brokers = []kmsg.MetadataResponseBroker{{Host: self.IP.String(), Port: int32(self.Port)}}
		partitions := make([]kmsg.MetadataResponseTopicPartition, k.partitions.Load())
		for i := range partitions {
			partitions[i] = kmsg.MetadataResponseTopicPartition{Partition: int32(i), Replicas: []int32{0}, ISR: []int32{0}}
		}
		for _, topic := range request.(*kmsg.MetadataRequest).Topics {
			r.Topics = append(r.Topics, kmsg.MetadataResponseTopic{Topic: topic.Topic, Partitions: partitions})
		}
	case *kmsg.ProduceResponse:
		for _, topic := range request.(*kmsg.ProduceRequest).Topics {
			partitions := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
			for i, partition := range topic.Partitions {
				partitions[i].Default()
				partitions[i].Partition = partition.Partition
			}
			r.Topics = append(r.Topics, kmsg.ProduceResponseTopic{Topic: topic.Topic, Partitions: partitions})
		}
	}
	return response
}
