package kafka

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"tercet/node/partition"
	"tercet/storage/batch"
)

// drawFetched returns one partition's result, and the same as kmsg would hold it.
func drawFetched(t *rapid.T) (fetchedPartition, kmsg.FetchResponseTopicPartition) {
	p := fetchedPartition{
		wanted:    &kmsg.FetchRequestTopicPartition{Partition: rapid.Int32().Draw(t, "partition")},
		errorCode: rapid.Int16().Draw(t, "error"),
		start:     rapid.Int64().Draw(t, "start"), end: rapid.Int64().Draw(t, "end"), stable: rapid.Int64().Draw(t, "stable"),
	}
	want := kmsg.NewFetchResponseTopicPartition()
	want.Partition, want.ErrorCode = p.wanted.Partition, p.errorCode
	want.HighWatermark, want.LastStableOffset, want.LogStartOffset = p.end, p.stable, p.start
	want.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	for _, number := range rapid.SliceOfN(rapid.Int64(), 0, 3).Draw(t, "aborted") {
		p.aborted = append(p.aborted, partition.Aborted{Producer: number, First: ^number})
		want.AbortedTransactions = append(want.AbortedTransactions,
			kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: number, FirstOffset: ^number})
	}
	want.RecordBatches = []byte{}
	for _, size := range rapid.SliceOfN(rapid.IntRange(0, 20_000), 0, 3).Draw(t, "sizes") {
		stored := partition.Stored{
			BaseOffset: rapid.Int64().Draw(t, "offset"), Epoch: rapid.Int32().Draw(t, "epoch"),
			Batch: batch.Build(batch.NoProducer, []batch.Record{{Value: bytes.Repeat([]byte{7}, size)}}),
		}
		var stamped kmsg.RecordBatch
		if err := stamped.ReadFrom(stored.Batch); err != nil {
			t.Fatal(err)
		}
		stamped.FirstOffset, stamped.PartitionLeaderEpoch = stored.BaseOffset, stored.Epoch
		p.batches, want.RecordBatches = append(p.batches, stored), stamped.AppendTo(want.RecordBatches)
	}
	return p, want
}

func TestFetchReplyAgreesWithKmsg(t *testing.T) {
	served := testAPIs.find(kmsg.Fetch)
	rapid.Check(t, func(t *rapid.T) {
		request, want := new(kmsg.FetchRequest), &kmsg.FetchResponse{SessionID: rapid.Int32().Draw(t, "session")}
		want.ThrottleMillis = rapid.Int32().Draw(t, "throttle")
		var partitions []fetchedPartition
		for i := range rapid.IntRange(0, 3).Draw(t, "topics") {
			topic := kmsg.FetchResponseTopic{Topic: rapid.StringN(0, 200, -1).Draw(t, "name"), TopicID: [16]byte{byte(i)}}
			for range rapid.IntRange(1, 3).Draw(t, "partitions") {
				p, answer := drawFetched(t)
				p.ref = &topicRef{name: topic.Topic, id: topic.TopicID}
				partitions, topic.Partitions = append(partitions, p), append(topic.Partitions, answer)
			}
			want.Topics = append(want.Topics, topic)
		}
		for version := served.minVersion; version <= served.maxVersion; version++ {
			request.Version, want.Version = version, version
			frame := slices.Concat(encodeFetchReply(42, want.SessionID, want.ThrottleMillis, request, partitions)...)
			header := appendReplyHeader(nil, 42, want.IsFlexible())
			binary.BigEndian.PutUint32(header, uint32(len(frame)-lengthSize))
			if !bytes.Equal(frame, want.AppendTo(header)) {
				t.Fatalf("version %d differs from kmsg's encoding", version)
			}
			got := &kmsg.FetchResponse{Version: version}
			if err := got.ReadFrom(frame[len(header):]); err != nil || len(got.Topics) != len(want.Topics) {
				t.Fatalf("version %d: kmsg read %d topics, %v", version, len(got.Topics), err)
			}
		}
	})
}

func TestFetchReplySharesLargeBatches(t *testing.T) {
	large := batch.Build(batch.NoProducer, []batch.Record{{Value: make([]byte, 1000)}})
	small := batch.Build(batch.NoProducer, []batch.Record{{}})
	request := &kmsg.FetchRequest{Version: 12}
	partitions := []fetchedPartition{unanswered(&topicRef{name: "t"}, new(kmsg.FetchRequestTopicPartition))}
	partitions[0].batches = []partition.Stored{{Batch: small}, {Batch: large}}
	var parts [][]byte
	allocations := testing.AllocsPerRun(10, func() { parts = encodeFetchReply(1, 0, 0, request, partitions) })
	if len(parts) != 3 || &parts[1][0] != &large[batch.PrefixSize] || allocations > 2 {
		t.Fatalf("%d parts, from %v allocations", len(parts), allocations)
	}
}
