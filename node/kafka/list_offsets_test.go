package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/storage/batch"
)

func (topic testTopic) offsetAt(partition int32, millis int64) *kmsg.ListOffsetsRequest {
	wanted := kmsg.ListOffsetsRequestTopicPartition{Partition: partition, Timestamp: millis, CurrentLeaderEpoch: -1}
	return &kmsg.ListOffsetsRequest{Version: 11, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: topic.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}},
	}}
}

func (w *wire) listed(id int32) kmsg.ListOffsetsResponseTopicPartition {
	w.t.Helper()
	return receive[*kmsg.ListOffsetsResponse](w, id).Topics[0].Partitions[0]
}

func TestListOffsets(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := w.createTopic("t", 2)
	for i, times := range [][3]int64{{100, 300, 200}, {150, 900, 400}, {500, 600, 700}} {
		records := []batch.Record{{TimeMillis: times[0]}, {TimeMillis: times[1]}, {TimeMillis: times[2]}}
		w.wantWritten(topic.write(0, batch.Build(batch.NoProducer, records)), int64(3*i))
	}
	epoch := w.describe(false, topic.name).Topics[0].Partitions[0].LeaderEpoch
	for _, c := range []struct {
		partition             int32
		asked, offset, millis int64
	}{
		{0, -1, 9, -1}, {0, -2, 0, -1}, {0, -3, 4, 900}, {0, -4, 0, -1}, {0, -5, -1, -1},
		{0, 0, 0, 100}, {0, 150, 1, 300}, {0, 300, 1, 300}, {0, 500, 4, 900}, {0, 901, -1, -1},
		{1, -1, 0, -1}, {1, -2, 0, -1}, {1, -3, -1, -1}, {1, 0, -1, -1},
	} {
		got := w.listed(w.send(topic.offsetAt(c.partition, c.asked)))
		if got.ErrorCode != 0 || got.Offset != c.offset || got.Timestamp != c.millis ||
			c.partition == 0 && c.offset >= 0 && got.LeaderEpoch != epoch {
			t.Errorf("%+v: got %+v", c, got)
		}
	}

	repeated, fenced := topic.offsetAt(0, -1), topic.offsetAt(0, -2)
	repeated.Topics = append(repeated.Topics, repeated.Topics...)
	fenced.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch - 1
	wantCode(t, w.listed(w.send(repeated)).ErrorCode, kerr.InvalidRequest)
	wantCode(t, w.listed(w.send(fenced)).ErrorCode, kerr.FencedLeaderEpoch)
	wantCode(t, w.listed(w.send(topic.offsetAt(2, -1))).ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, w.listed(w.send(topic.offsetAt(0, -7))).ErrorCode, kerr.UnsupportedVersion)
}

func TestOffsetForLeaderEpoch(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := w.createTopic("t", 1)
	w.wantWritten(topic.write(0, plain("a", "b")), 0)
	epoch := w.describe(false, topic.name).Topics[0].Partitions[0].LeaderEpoch
	got := ask[*kmsg.OffsetForLeaderEpochResponse](w, &kmsg.OffsetForLeaderEpochRequest{
		Version: 2,
		Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: topic.name,
			Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
				{CurrentLeaderEpoch: epoch, LeaderEpoch: epoch},
				{CurrentLeaderEpoch: -1, LeaderEpoch: epoch + 1},
				{CurrentLeaderEpoch: epoch + 1, LeaderEpoch: epoch},
			},
		}},
	}).Topics[0].Partitions
	type outcome struct {
		code  int16
		epoch int32
		end   int64
	}
	for i, want := range []outcome{{0, epoch, 2}, {0, -1, -1}, {kerr.UnknownLeaderEpoch.Code, -1, -1}} {
		wantEqual(t, "answer", outcome{got[i].ErrorCode, got[i].LeaderEpoch, got[i].EndOffset}, want)
	}
}
