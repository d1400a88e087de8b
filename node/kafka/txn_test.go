package kafka_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/storage/batch"
)

// A transactor speaks for one transactional producer.
type transactor struct {
	*wire
	name  string
	id    int64
	epoch int16
}

func (w *wire) claim(name string, timeout time.Duration) *transactor {
	w.t.Helper()
	got := ask[*kmsg.InitProducerIDResponse](w, &kmsg.InitProducerIDRequest{
		Version: 5, TransactionalID: &name, TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: -1, ProducerEpoch: -1,
	})
	wantCode(w.t, got.ErrorCode, nil)
	return &transactor{wire: w, name: name, id: got.ProducerID, epoch: got.ProducerEpoch}
}

func (p *transactor) write(version int16, topic testTopic, partition, sequence int32) *kmsg.ProduceRequest {
	b := batchOf(batch.Producer{ID: p.id, Epoch: p.epoch, Sequence: sequence}, "v")
	var decoded kmsg.RecordBatch
	must(p.t, decoded.ReadFrom(b))
	decoded.Attributes |= 0x10
	marked := batch.Batch(decoded.AppendTo(nil)).Restamped(1) // for the checksum
	request := topic.write(partition, marked)
	request.Version, request.TransactionID = version, &p.name
	return request
}

func (p *transactor) add(topic testTopic, partitions ...int32) int16 {
	return ask[*kmsg.AddPartitionsToTxnResponse](p.wire, &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic.name, Partitions: partitions}},
	}).Topics[0].Partitions[0].ErrorCode
}

func (p *transactor) end(version int16, commit bool) int16 {
	got := ask[*kmsg.EndTxnResponse](p.wire, &kmsg.EndTxnRequest{
		Version: version, TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit,
	})
	if version >= 5 && got.ErrorCode == 0 {
		p.id, p.epoch = got.ProducerID, got.ProducerEpoch
	}
	return got.ErrorCode
}

func (p *transactor) stage(version int16, topic testTopic, offset int64) int16 {
	return ask[*kmsg.TxnOffsetCommitResponse](p.wire, &kmsg.TxnOffsetCommitRequest{
		Version: version, TransactionalID: p.name, Group: "g", ProducerID: p.id, ProducerEpoch: p.epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic.name, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func (w *wire) stableOffset(topic testTopic) kmsg.OffsetFetchResponseTopicPartition {
	return ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{
		Version: 7, Group: "g", RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic.name, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0]
}

// awaitCommitted waits until a reader of committed records gets this from partition 0.
func (w *wire) awaitCommitted(topic testTopic, want string) {
	w.t.Helper()
	eventually(w.t, "a fetch gives "+want, func() bool {
		request := topic.read(0)
		request.IsolationLevel, request.MaxWaitMillis = 1, 0
		got := w.fetched(w.send(request))
		var aborted []int64
		for _, a := range got[0].AbortedTransactions {
			aborted = append(aborted, a.FirstOffset)
		}
		return fmt.Sprintf("%d of %d, aborted %v, %d bytes", got[0].LastStableOffset, got[0].HighWatermark, aborted, min(len(got[0].RecordBatches), 1)) == want
	})
}

func TestTransactionsInBothVersions(t *testing.T) {
	t.Parallel()
	for _, v := range []struct{ produce, others int16 }{{11, 3}, {12, 5}} {
		w := startNode(t).dial()
		topic, p := w.createTopic("t", 2), w.claim("p", time.Minute)
		begin := func() {
			if v.others < 5 {
				wantCode(t, p.add(topic, 0, 1), nil)
				wantCode(t, ask[*kmsg.AddOffsetsToTxnResponse](w, &kmsg.AddOffsetsToTxnRequest{
					TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: "g",
				}).ErrorCode, nil)
			}
		}
		if v.others < 5 {
			w.wantRefused(p.write(v.produce, topic, 0, 0), kerr.InvalidTxnState)
			wantCode(t, p.stage(v.others, topic, 1), kerr.InvalidTxnState)
			wantCode(t, p.add(topic, 0, 2), kerr.OperationNotAttempted)
		}
		begin()
		w.wantWritten(p.write(v.produce, topic, 0, 0), 0)
		wantCode(t, p.stage(v.others, topic, 7), nil)
		w.awaitCommitted(topic, "0 of 1, aborted [], 0 bytes")
		wantCode(t, w.stableOffset(topic).ErrorCode, kerr.UnstableOffsetCommit)
		latest := topic.offsetAt(0, -1)
		latest.IsolationLevel = 1
		wantEqual(t, "latest", w.listed(w.send(latest)).Offset, 0)
		late := p.write(v.produce, topic, 0, 1)
		wantCode(t, p.end(v.others, true), nil)
		w.awaitCommitted(topic, "2 of 2, aborted [], 1 bytes")
		if w.written(w.send(late)).ErrorCode == 0 {
			t.Error("a write came after its transaction's end")
		}

		begin()
		sequence := int32(1)
		if v.others >= 5 {
			sequence = 0
		}
		w.wantWritten(p.write(v.produce, topic, 0, sequence), 2)
		wantCode(t, p.stage(v.others, topic, 9), nil)
		w.claim("p", time.Minute)
		w.awaitCommitted(topic, "4 of 4, aborted [2], 1 bytes")
		wantEqual(t, "the group's offset", w.stableOffset(topic).Offset, 7)
		wantCode(t, p.end(v.others, true), kerr.ProducerFenced)
		w.wantRefused(p.write(v.produce, topic, 1, 0), kerr.InvalidProducerEpoch)
		wantEqual(t, "the end of a partition that took no record", w.listed(w.send(topic.offsetAt(1, -1))).Offset, 0)
	}
}

func TestATransactionTimesOut(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic, p := w.createTopic("t", 1), w.claim("p", time.Second)
	w.wantWritten(p.write(12, topic, 0, 0), 0)
	w.awaitCommitted(topic, "2 of 2, aborted [0], 1 bytes")
	wantCode(t, p.end(1, true), kerr.InvalidProducerEpoch)
	for timeout, want := range map[int32]*kerr.Error{0: kerr.InvalidTransactionTimeout, 900_001: kerr.InvalidTransactionTimeout, 900_000: nil} {
		request := &kmsg.InitProducerIDRequest{TransactionalID: new("q"), TransactionTimeoutMillis: timeout}
		wantCode(t, ask[*kmsg.InitProducerIDResponse](w, request).ErrorCode, want)
	}
}

func TestAnOperatorFindsAndAbortsATransaction(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic, p := w.createTopic("t", 2), w.claim("stuck", time.Minute)
	w.claim("idle", time.Minute)
	w.wantWritten(p.write(12, topic, 0, 0), 0)
	w.wantWritten(p.write(12, topic, 1, 0), 0)

	for _, filter := range []kmsg.ListTransactionsRequest{
		{StateFilters: []string{"Ongoing", "Odd"}}, {ProducerIDFilters: []int64{p.id}}, {TransactionalIDPattern: new("st.*")},
	} {
		filter.Version, filter.DurationFilterMillis = 2, -1
		listed := ask[*kmsg.ListTransactionsResponse](w, &filter).TransactionStates
		wantEqual(t, "listed", fmt.Sprint(len(listed), listed[0].TransactionalID, listed[0].TransactionState), "1stuckOngoing")
	}
	described := ask[*kmsg.DescribeTransactionsResponse](w, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"stuck", "none"}}).TransactionStates
	wantEqual(t, "partitions", fmt.Sprint(described[0].Topics[0].Partitions), "[0 1]")
	wantCode(t, described[1].ErrorCode, kerr.TransactionalIDNotFound)
	active := ask[*kmsg.DescribeProducersResponse](w, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: []int32{1}}},
	}).Topics[0].Partitions[0].ActiveProducers
	wantEqual(t, "producer", fmt.Sprint(active[0].ProducerID, active[0].CurrentTxnStartOffset), fmt.Sprint(p.id, 0))

	mark := func(commit bool) int16 {
		return ask[*kmsg.WriteTxnMarkersResponse](w, &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: p.id, ProducerEpoch: p.epoch, Committed: commit,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{1}}},
		}}}).Markers[0].Topics[0].Partitions[0].ErrorCode
	}
	wantCode(t, mark(true), kerr.InvalidRequest)
	wantCode(t, mark(false), nil)
	w.awaitCommitted(topic, "2 of 2, aborted [0], 1 bytes")
	wantCode(t, p.end(5, true), kerr.ProducerFenced)
}

// readAll consumes partition 0 up to the record whose key is "end".
func (n *testNode) readAll(t *testing.T, topic testTopic) (records []*kgo.Record) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	client := n.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic.name: {0: kgo.NewOffset().AtStart()}}))
	defer client.Close()
	for len(records) == 0 || string(records[len(records)-1].Key) != "end" {
		fetches := client.PollFetches(ctx)
		must(t, cmp.Or(ctx.Err(), fetches.Err()))
		records = append(records, fetches.Records()...)
	}
	return records
}

func TestACompactedTopicKeepsLastValues(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	w := n.dial()
	topic := w.createTopic("t", 1, "cleanup.policy=compact", "max.compaction.lag.ms=1", "delete.retention.ms=0", "compression.type=lz4")
	w.wantRefused(topic.write(0, plain("v")), kerr.InvalidRecord)
	w.wantWritten(topic.write(0, keyed("a=1", "b=1", "c=1", "a=2", "d=1")), 0)
	w.wantWritten(topic.write(0, keyed("d", "c=2", "end=1")), 5)
	eventually(t, "the topic is compacted", func() bool {
		var got []string
		for _, r := range n.readAll(t, topic) {
			got = append(got, fmt.Sprintf("%d:%s=%s", r.Offset, r.Key, r.Value))
		}
		return strings.Join(got, " ") == "1:b=1 3:a=2 6:c=2 7:end=1"
	})
}

func TestATopicSetsItsCodecAndItsTimes(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	w := n.dial()
	for codec, name := range []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"} {
		topic := w.createTopic(name, 1, "compression.type="+name, "message.timestamp.type=LogAppendTime")
		sent, err := keyed("a=1", "end=2").Recompressed(batch.Codec((codec+1)%4), 1<<20)
		must(t, err)
		stamp := w.written(w.send(topic.write(0, sent))).LogAppendTime
		for _, r := range n.readAll(t, topic) {
			wantEqual(t, name, fmt.Sprint(r.Attrs.CompressionType(), r.Attrs.TimestampType(), r.Timestamp.UnixMilli()), fmt.Sprint(codec, 1, stamp))
		}
		wantEqual(t, "the offset at that time", w.listed(w.send(topic.offsetAt(0, stamp))).Offset, 0)
	}
}
