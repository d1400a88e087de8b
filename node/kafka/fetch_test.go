package kafka_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/storage/batch"
)

// forever outlasts a test's patience, so a fetch that is answered did not wait it out.
const forever = math.MaxInt32

// read fetches from one offset in each partition, counting from partition 0.
func (topic testTopic) read(offsets ...int64) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes, request.MaxWaitMillis = 12, 1, forever
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic.name, TopicID: topic.id}}
	for i, offset := range offsets {
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = int32(i), offset, 1<<20
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, wanted)
	}
	return request
}

func (w *wire) fetched(id int32) []kmsg.FetchResponseTopicPartition {
	w.t.Helper()
	return receive[*kmsg.FetchResponse](w, id).Topics[0].Partitions
}

// baseOffsets lists the batches of each partition, as in "[[0 2] []]".
func baseOffsets(t *testing.T, partitions []kmsg.FetchResponseTopicPartition) string {
	t.Helper()
	offsets := make([][]int64, len(partitions))
	for i, partition := range partitions {
		wantCode(t, partition.ErrorCode, nil)
		for rest := partition.RecordBatches; len(rest) > 0; {
			size := 12 + binary.BigEndian.Uint32(rest[8:])
			must(t, batch.Batch(rest[:size]).Verify())
			offsets[i], rest = append(offsets[i], int64(binary.BigEndian.Uint64(rest))), rest[size:]
		}
	}
	return fmt.Sprint(offsets)
}

// startPoll gives a fetch a head start, by awaiting the reply to a request that is sent with it.
func (w *wire) startPoll(request *kmsg.FetchRequest) int32 {
	id := w.send(new(kmsg.ApiVersionsRequest), request)
	w.frame(id)
	return id + 1
}

func TestFetchInEveryVersion(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := w.createTopic("t", 2)
	for i := range int64(3) {
		w.wantWritten(topic.write(0, plain("a", strings.Repeat("b", int(200*i)))), 2*i)
	}
	for version := int16(4); version <= 18; version++ {
		request := topic.read(3, 0)
		request.Version = version
		got := w.fetched(w.send(request))
		wantEqual(t, "batches", baseOffsets(t, got), "[[2 4] []]")
		wantEqual(t, "high watermark", got[0].HighWatermark, 6)
		wantEqual(t, "last stable offset", got[0].LastStableOffset, 6)
		wantEqual(t, "records are null", got[1].RecordBatches == nil, false)
	}
}

func TestLongPolls(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	producer, consumer := n.dial(), n.dial()
	topic := producer.createTopic("t", 2)

	brief := topic.read(0, 0)
	brief.MaxWaitMillis = 30
	began := time.Now()
	wantEqual(t, "batches", baseOffsets(t, consumer.fetched(consumer.send(brief))), "[[] []]")
	if waited := time.Since(began); waited < 30*time.Millisecond {
		t.Fatalf("an empty fetch waited only %v", waited)
	}

	id := consumer.startPoll(topic.read(0, 0))
	producer.wantWritten(topic.write(1, plain("v")), 0)
	wantEqual(t, "batches", baseOffsets(t, consumer.fetched(id)), "[[] [0]]")

	hungry := topic.read(0, 1)
	hungry.MinBytes = int32(3 * len(plain("v")))
	id = consumer.startPoll(hungry)
	producer.wantWritten(topic.write(0, plain("v")), 0)
	producer.wantWritten(topic.write(1, plain("v")), 1)
	producer.wantWritten(topic.write(0, plain("v")), 1)
	wantEqual(t, "batches", baseOffsets(t, consumer.fetched(id)), "[[0 1] [1]]")

	leaver := n.dial()
	leaver.startPoll(topic.read(2, 2))
	must(t, leaver.Close())
	eventually(t, "the connection is forgotten", func() bool { return n.status().Connections == 2 })

	id = consumer.startPoll(topic.read(2))
	wantCode(t, producer.deleteTopic(kmsg.DeleteTopicsRequestTopic{Topic: &topic.name}), nil)
	if code := consumer.fetched(id)[0].ErrorCode; code != kerr.NotLeaderForPartition.Code {
		wantCode(t, code, kerr.UnknownTopicOrPartition)
	}
}

func TestFetchLimits(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := w.createTopic("t", 2)
	size := int32(len(plain("v")))
	for i := range int32(6) {
		w.wantWritten(topic.write(i%2, plain("v")), int64(i/2))
	}
	outcomes := func(total, each int32) map[string]bool {
		request := topic.read(0, 0)
		request.MaxBytes = total
		request.Topics[0].Partitions[0].PartitionMaxBytes = each
		request.Topics[0].Partitions[1].PartitionMaxBytes = each
		seen := make(map[string]bool)
		for range 40 {
			seen[baseOffsets(t, w.fetched(w.send(request)))] = true
		}
		return seen
	}
	for _, c := range []struct {
		total, each int32
		want        string
	}{
		{100 * size, 3*size - 1, "map[[[0 1] [0 1]]:true]"},
		{4 * size, 100 * size, "map[[[0 1 2] [0]]:true [[0] [0 1 2]]:true]"},
		// One batch is sent whatever the limits, and each partition gets its turn.
		{0, 100 * size, "map[[[0] []]:true [[] [0]]:true]"},
		{100 * size, 0, "map[[[0] []]:true [[] [0]]:true]"},
	} {
		wantEqual(t, fmt.Sprint("limits ", c.total, c.each), fmt.Sprint(outcomes(c.total, c.each)), c.want)
	}
}

func TestFetchErrorsAreAnsweredAtOnce(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := w.createTopic("t", 1)
	w.wantWritten(topic.write(0, plain("v")), 0)
	epoch := w.describe(false, topic.name).Topics[0].Partitions[0].LeaderEpoch
	inEpoch := func(epoch int32) *kmsg.FetchRequest {
		request := topic.read(0)
		request.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		return request
	}
	unknownID := testTopic{id: [16]byte{1}}.read(0)
	unknownID.Version = 13
	for _, c := range []struct {
		request *kmsg.FetchRequest
		want    *kerr.Error
	}{
		{topic.read(2), kerr.OffsetOutOfRange},
		{topic.read(-1), kerr.OffsetOutOfRange},
		{topic.read(1, 0), kerr.UnknownTopicOrPartition},
		{testTopic{name: "missing"}.read(0), kerr.UnknownTopicOrPartition},
		{unknownID, kerr.UnknownTopicID},
		{inEpoch(epoch - 1), kerr.FencedLeaderEpoch},
		{inEpoch(epoch + 1), kerr.UnknownLeaderEpoch},
		{inEpoch(epoch), nil},
	} {
		got := w.fetched(w.send(c.request))
		wantCode(t, got[len(got)-1].ErrorCode, c.want)
		wantEqual(t, "records are null", got[len(got)-1].RecordBatches == nil, false)
	}
}

// A session is a consumer's side of a fetch session.
type session struct {
	*wire
	version   int16
	id, epoch int32
}

func (s *session) start(request *kmsg.FetchRequest) int32 {
	request.Version, request.SessionID, request.SessionEpoch = s.version, s.id, s.epoch
	s.epoch++
	return s.startPoll(request)
}

// hear lists a reply's partitions as "index:start-stable-end", with a "+" for records, or as "index:code".
func (s *session) hear(id int32) string {
	s.t.Helper()
	response := receive[*kmsg.FetchResponse](s.wire, id)
	if s.id = response.SessionID; response.ErrorCode != 0 {
		return kerr.TypedErrorForCode(response.ErrorCode).Message
	}
	var listed []string
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			text := fmt.Sprint(p.LogStartOffset, "-", p.LastStableOffset, "-", p.HighWatermark, strings.Repeat("+", min(1, len(p.RecordBatches))))
			if p.ErrorCode != 0 {
				text = kerr.TypedErrorForCode(p.ErrorCode).Message
			}
			listed = append(listed, fmt.Sprint(p.Partition, ":", text))
		}
	}
	return strings.Join(listed, " ")
}

func (s *session) want(request *kmsg.FetchRequest, want string) {
	s.t.Helper()
	request.MaxWaitMillis = 0
	wantEqual(s.t, fmt.Sprint("the reply in version ", s.version), s.hear(s.start(request)), want)
}

func TestAFetchSessionListsOnlyNews(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	w := n.dial()
	for _, version := range []int16{7, 12, 13, 18} {
		topic, s := w.createTopic(fmt.Sprint("t", version), 3), &session{wire: n.dial(), version: version}
		s.want(topic.read(0, 0), "0:0-0-0 1:0-0-0")
		s.want(topic.read(), "")

		id := s.start(topic.read())
		w.wantWritten(topic.write(1, plain("a", "b")), 0)
		wantEqual(t, "a long poll", s.hear(id), "1:0-2-2+")
		s.want(topic.read(), "1:0-2-2+")
		s.want(topic.read(0, 2, 0), "2:0-0-0")

		ask[*kmsg.DeleteRecordsResponse](w, &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: topic.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: 1, Offset: 1}}},
		}})
		s.want(topic.read(9), "0:OFFSET_OUT_OF_RANGE 1:1-2-2")
		s.wire = n.dial()
		s.want(topic.read(), "0:OFFSET_OUT_OF_RANGE")
		s.want(topic.read(0), "0:0-0-0")

		w.wantWritten(topic.write(2, plain("v")), 0)
		forgetting := topic.read()
		forgetting.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: topic.name, TopicID: topic.id, Partitions: []int32{2, 2, 7}}}
		s.want(forgetting, "")
		s.want(topic.read(0, 2, 1), "2:0-1-1")
	}
}

func TestAFetchHearsOfTheDeletionOfAPartitionThatRests(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	w := n.dial()
	topic, s := w.createTopic("t", 1), &session{wire: n.dial(), version: 12}
	s.want(topic.read(0), "0:0-0-0")
	id := s.start(topic.read())
	ask[*kmsg.DeleteTopicsResponse](w, &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{topic.name}})
	wantEqual(t, "a long poll", s.hear(id), "0:UNKNOWN_TOPIC_OR_PARTITION")
}

func TestAFetchThatIsOvertakenIsAnsweredAtOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	w := n.dial()
	topic := w.createTopic("t", 1)
	// The session goes on, is replaced, or is closed, on another connection.
	for _, epoch := range []int32{2, 0, -1} {
		s := &session{wire: n.dial(), version: 12}
		s.want(topic.read(0), "0:0-0-0")
		id := s.start(topic.read())
		(&session{w, 12, s.id, epoch}).want(topic.read(), "")
		if got := s.hear(id); got != "" && got != "0:0-0-0" {
			t.Errorf("overtaken by epoch %d, it heard %q", epoch, got)
		}
	}
}

func TestFetchSessionsAreKeptInStep(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic, s := w.createTopic("t", 1), &session{wire: w, version: 12}
	s.want(topic.read(0), "0:0-0-0")
	first := s.id
	(&session{w, 12, first, 2}).want(topic.read(), "INVALID_FETCH_SESSION_EPOCH")
	(&session{w, 13, first, 1}).want(topic.read(), "FETCH_SESSION_TOPIC_ID_ERROR")
	(&session{w, 12, first + 1, 1}).want(topic.read(), "FETCH_SESSION_ID_NOT_FOUND")
	s.want(topic.read(), "")

	for _, epoch := range []int32{0, -1} {
		old := *s
		s.epoch = epoch
		s.want(topic.read(0), "0:0-0-0")
		wantEqual(t, "another session is open", s.id != 0, epoch == 0)
		old.want(topic.read(), "FETCH_SESSION_ID_NOT_FOUND")
	}
}

func TestAConsumerThatDoesNotReadIsNotServed(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	w, other := n.dial(), n.dial()
	topic := w.createTopic("t", 1)
	const size, count = 900_000, 60
	w.wantWritten(topic.write(0, plain(strings.Repeat("v", size))), 0)
	var requests []kmsg.Request
	for range count {
		requests = append(requests, topic.read(0))
	}
	id := w.send(requests...)
	eventually(t, "a fetch is served", func() bool { return n.status().FetchedBytes > 0 })
	other.wantWritten(other.createTopic("other", 1).write(0, plain("v")), 0)
	if served := n.status().FetchedBytes / size; served > count/2 {
		t.Fatalf("%d fetches were served before any was read", served)
	}
	for i := range int32(count) {
		wantEqual(t, "batches", baseOffsets(t, w.fetched(id+i)), "[[0]]")
	}
}
