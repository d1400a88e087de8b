package kafka_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/storage/batch"
)

func (w *wire) deleteBefore(version int16, topic testTopic, partition int32, offset int64) kmsg.DeleteRecordsResponseTopicPartition {
	w.t.Helper()
	wanted := []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}}
	return ask[*kmsg.DeleteRecordsResponse](w, &kmsg.DeleteRecordsRequest{
		Version: version, TimeoutMillis: 10_000, Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: topic.name, Partitions: wanted}},
	}).Topics[0].Partitions[0]
}

func (w *wire) earliest(topic testTopic) int64 { return w.listed(w.send(topic.offsetAt(0, -2))).Offset }

func TestDeleteRecordsInEveryVersion(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	for version := range int16(3) {
		topic := w.createTopic(fmt.Sprint("v", version), 1)
		for i := range int64(3) {
			w.wantWritten(topic.write(0, plain("a", "b")), 2*i)
		}
		for _, step := range []struct {
			offset, start int64
			batches       string
		}{{0, 0, "[[0 2 4]]"}, {3, 3, "[[2 4]]"}, {1, 3, "[[2 4]]"}, {4, 4, "[[4]]"}, {-1, 6, "[[]]"}} {
			answer := w.deleteBefore(version, topic, 0, step.offset)
			wantCode(t, answer.ErrorCode, nil)
			wantEqual(t, "the low watermark", answer.LowWatermark, step.start)
			wantEqual(t, "the earliest offset", w.earliest(topic), step.start)

			request := topic.read(step.start)
			request.MaxWaitMillis = 0
			fetched := w.fetched(w.send(request))
			wantEqual(t, "the batches", baseOffsets(t, fetched), step.batches)
			wantEqual(t, "a fetch's log start", fetched[0].LogStartOffset, step.start)
			wantCode(t, w.fetched(w.send(topic.read(step.start - 1)))[0].ErrorCode, kerr.OffsetOutOfRange)
		}
		w.wantWritten(topic.write(0, plain("c")), 6)
	}
}

func TestRefusedDeletionsDeleteNothing(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic, compacted := w.createTopic("t", 1), w.createTopic("c", 1, "cleanup.policy=compact")
	w.wantWritten(topic.write(0, plain("a", "b")), 0)
	w.wantWritten(compacted.write(0, keyed("a=1", "b=1")), 0)
	for _, c := range []struct {
		topic     testTopic
		partition int32
		offset    int64
		want      *kerr.Error
	}{
		{topic, 0, 3, kerr.OffsetOutOfRange}, {topic, 0, -2, kerr.OffsetOutOfRange},
		{topic, 1, 1, kerr.UnknownTopicOrPartition}, {testTopic{name: "absent"}, 0, 1, kerr.UnknownTopicOrPartition},
		{compacted, 0, 1, kerr.PolicyViolation},
	} {
		answer := w.deleteBefore(2, c.topic, c.partition, c.offset)
		wantCode(t, answer.ErrorCode, c.want)
		wantEqual(t, "the low watermark", answer.LowWatermark, -1)
	}
	wantEqual(t, "the starts", [2]int64{w.earliest(topic), w.earliest(compacted)}, [2]int64{})
}

func TestRetentionTrimsByAgeAndBySize(t *testing.T) {
	t.Parallel()
	w, written := startNode(t).dial(), batch.Build(batch.NoProducer, []batch.Record{{Key: []byte("k"), Value: []byte("a")}})
	// Those that must stay are written first, so a wrong trim would come no later than the right ones.
	starts := []struct {
		topic testTopic
		want  int64
	}{
		{w.createTopic("default", 1), 0},
		{w.createTopic("compacted", 1, "cleanup.policy=compact", "retention.ms=1"), 0},
		{w.createTopic("aged", 1, "retention.ms=1"), 5},
		{w.createTopic("sized", 1, fmt.Sprint("retention.bytes=", 2*len(written))), 3},
	}
	for _, s := range starts {
		for offset := range int64(5) {
			w.wantWritten(s.topic.write(0, written), offset)
		}
	}
	for _, s := range starts {
		eventually(t, s.topic.name+" is trimmed", func() bool { return w.earliest(s.topic) >= s.want })
	}
	for _, s := range starts {
		wantEqual(t, "the start of "+s.topic.name, w.earliest(s.topic), s.want)
	}
}
