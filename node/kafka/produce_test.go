package kafka_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/storage/batch"
)

func batchOf(producer batch.Producer, values ...string) batch.Batch {
	var records []batch.Record
	for _, value := range values {
		records = append(records, batch.Record{Value: []byte(value), TimeMillis: 1})
	}
	return batch.Build(producer, records)
}

func plain(values ...string) batch.Batch { return batchOf(batch.NoProducer, values...) }

// keyed makes a batch from words such as "key=value", and "key" for a tombstone.
func keyed(words ...string) batch.Batch {
	records := make([]batch.Record, len(words))
	for i, word := range words {
		key, value, found := strings.Cut(word, "=")
		if records[i] = (batch.Record{Key: []byte(key), TimeMillis: 1}); found {
			records[i].Value = []byte(value)
		}
	}
	return batch.Build(batch.NoProducer, records)
}

func (topic testTopic) write(partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 12, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic.name, TopicID: topic.id,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
	}}}
}

func (w *wire) written(id int32) kmsg.ProduceResponseTopicPartition {
	w.t.Helper()
	return receive[*kmsg.ProduceResponse](w, id).Topics[0].Partitions[0]
}

func (w *wire) wantWritten(request *kmsg.ProduceRequest, offset int64) {
	w.t.Helper()
	answer := w.written(w.send(request))
	wantCode(w.t, answer.ErrorCode, nil)
	wantEqual(w.t, "offset", answer.BaseOffset, offset)
}

func (w *wire) wantRefused(request *kmsg.ProduceRequest, want *kerr.Error) {
	w.t.Helper()
	answer := w.written(w.send(request))
	wantCode(w.t, answer.ErrorCode, want)
	wantEqual(w.t, "offset", answer.BaseOffset, -1)
}

func TestFranzGoRoundTripsEveryCodec(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for number, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		topic := fmt.Sprint("codec-", number)
		client := n.client(kgo.ProducerBatchCompression(codec), kgo.AllowAutoTopicCreation(), kgo.FetchMaxWait(patience))
		var sent, got []*kgo.Record
		for i := range 100 {
			sent = append(sent, &kgo.Record{
				Topic: topic, Key: fmt.Append(nil, i), Value: bytes.Repeat([]byte("value "), 50+i),
				Headers: []kgo.RecordHeader{{Key: "h", Value: []byte{byte(i)}}},
			})
		}
		must(t, client.ProduceSync(ctx, sent...).FirstErr())
		client.AddConsumeTopics(topic)
		for len(got) < len(sent) {
			fetches := client.PollFetches(ctx)
			must(t, fetches.Err())
			got = append(got, fetches.Records()...)
		}
		for i, record := range got {
			if record.Offset != int64(i) || int(record.Attrs.CompressionType()) != number ||
				!bytes.Equal(record.Key, sent[i].Key) || !bytes.Equal(record.Value, sent[i].Value) ||
				record.Headers[0].Value[0] != byte(i) {
				t.Fatalf("%s: record %d is %+v", topic, i, record)
			}
		}
	}
}

func TestProduceInEveryVersion(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := w.createTopic("t", 1)
	for version := range int16(14) {
		request := topic.write(0, plain("v"))
		if request.Version = version; version < 3 {
			w.wantRefused(request, kerr.UnsupportedVersion)
		} else {
			w.wantWritten(request, int64(version-3))
		}
	}
}

func TestAcks(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	w := n.dial()
	topic := w.createTopic("t", 1)
	withAcks := func(acks int16, partition int32) *kmsg.ProduceRequest {
		request := topic.write(partition, plain("v"))
		request.Acks = acks
		return request
	}
	w.send(withAcks(0, 0)) // A reply to this would be taken for the next one's.
	w.wantWritten(withAcks(1, 0), 1)
	w.wantRefused(withAcks(2, 0), kerr.InvalidRequiredAcks)
	w.wantWritten(withAcks(-1, 0), 2)

	w.send(withAcks(0, 1))
	w.wantClosed()
	n.awaitLog("acks=0 failed")
}

func TestPipelinedRequestsTakeEffectInOrder(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := w.createTopic("t", 1)
	// The first request needs a refresh before it can write to the topic that exists.
	first := topic.write(0, plain("v"))
	first.Topics = append(first.Topics, testTopic{name: "missing"}.write(0, plain("v")).Topics...)
	requests := []kmsg.Request{first}
	const count = 200
	for range count - 1 {
		requests = append(requests, topic.write(0, plain("v")))
	}
	id := w.send(append(requests, topic.offsetAt(0, -1), topic.write(0, plain("v")))...)
	for i := range int32(count) {
		wantEqual(t, "offset", w.written(id+i).BaseOffset, int64(i))
	}
	wantEqual(t, "latest", w.listed(id+count).Offset, count)
	wantEqual(t, "offset", w.written(id+count+1).BaseOffset, count)
}

func TestIdempotence(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := w.createTopic("t", 1)
	granted := ask[*kmsg.InitProducerIDResponse](w, &kmsg.InitProducerIDRequest{Version: 5, ProducerID: -1})
	wantCode(t, granted.ErrorCode, nil)
	if other := ask[*kmsg.InitProducerIDResponse](w, new(kmsg.InitProducerIDRequest)); other.ErrorCode != 0 ||
		other.ProducerID == granted.ProducerID {
		t.Fatalf("a second producer got %+v", other)
	}
	write := func(epoch int16, sequence int32) *kmsg.ProduceRequest {
		return topic.write(0, batchOf(batch.Producer{ID: granted.ProducerID, Epoch: epoch, Sequence: sequence}, "a", "b"))
	}
	w.wantRefused(write(0, 2), kerr.UnknownProducerID)
	w.wantRefused(topic.write(9, plain("v")), kerr.UnknownTopicOrPartition)
	w.wantRefused(write(0, 2), kerr.OutOfOrderSequenceNumber)
	w.wantWritten(write(0, 0), 0)
	w.wantWritten(write(0, 2), 2)
	w.wantWritten(write(0, 0), 0)
	w.wantRefused(write(0, 5), kerr.OutOfOrderSequenceNumber)
	w.wantRefused(write(1, 4), kerr.OutOfOrderSequenceNumber)
	w.wantWritten(write(1, 0), 4)
	w.wantRefused(write(0, 4), kerr.InvalidProducerEpoch)
	wantEqual(t, "latest", w.listed(w.send(topic.offsetAt(0, -1))).Offset, 6)
}

func TestRefusedWritesLeaveNothing(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := w.createTopic("t", 1, "max.message.bytes=1000")
	damaged := plain("v")
	damaged[len(damaged)-2]++
	unknownID := testTopic{id: [16]byte{1}}.write(0, plain("v"))
	unknownID.Version = 13

	w.wantRefused(topic.write(0, damaged), kerr.CorruptMessage)
	w.wantRefused(topic.write(0, nil), kerr.InvalidRecord)
	w.wantRefused(topic.write(0, slices.Concat(plain("a"), plain("b"))), kerr.InvalidRecord)
	w.wantRefused(topic.write(0, plain(strings.Repeat("v", 1000))), kerr.MessageTooLarge)
	w.wantRefused(topic.write(1, plain("v")), kerr.UnknownTopicOrPartition)
	w.wantRefused(topic.write(-1, plain("v")), kerr.UnknownTopicOrPartition)
	w.wantRefused(testTopic{name: "missing"}.write(0, plain("v")), kerr.UnknownTopicOrPartition)
	w.wantRefused(unknownID, kerr.UnknownTopicID)
	w.wantWritten(topic.write(0, plain("v")), 0)
}

func TestTheLargestBatch(t *testing.T) {
	t.Parallel()
	const limit = 16 << 20
	w := startNode(t).dial()
	topic := w.createTopic("t", 1, fmt.Sprint("max.message.bytes=", limit))
	value := strings.Repeat("v", limit-batch.HeaderSize-13)
	largest := plain(value)
	wantEqual(t, "size", len(largest), limit)

	w.wantRefused(topic.write(0, plain(value+"v")), kerr.MessageTooLarge)
	w.wantWritten(topic.write(0, largest), 0)
	if got := w.fetched(w.send(topic.read(0)))[0].RecordBatches; len(got) != limit ||
		!bytes.Equal(got[batch.PrefixSize:], largest[batch.PrefixSize:]) {
		t.Fatalf("fetched %d other bytes", len(got))
	}
}

func TestFollowersSendClientsToTheLeader(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	topic := nodes[0].dial().createTopic("t", 1)
	var placed kmsg.MetadataResponseTopicPartition
	var follower *wire
	eventually(t, "a follower knows the leader", func() bool {
		for i, n := range nodes {
			follower = n.dial()
			described := follower.describe(false, topic.name).Topics[0]
			if described.ErrorCode == 0 {
				if placed = described.Partitions[0]; placed.Leader > 0 && placed.Leader != int32(i+1) {
					return true
				}
			}
		}
		return false
	})
	response := ask[*kmsg.ProduceResponse](follower, topic.write(0, plain("v")))
	answer := response.Topics[0].Partitions[0]
	wantCode(t, answer.ErrorCode, kerr.NotLeaderForPartition)
	wantEqual(t, "hinted node", response.Brokers[0].NodeID, answer.CurrentLeader.LeaderID)
	leader := nodes[answer.CurrentLeader.LeaderID-1]
	wantEqual(t, "hinted address", fmt.Sprint(response.Brokers[0].Host, ":", response.Brokers[0].Port), leader.address)
	wantCode(t, follower.fetched(follower.send(topic.read(5)))[0].ErrorCode, kerr.NotLeaderForPartition)
	wantCode(t, follower.listed(follower.send(topic.offsetAt(0, -1))).ErrorCode, kerr.NotLeaderForPartition)
	leader.dial().wantWritten(topic.write(0, plain("v")), 0)
}
