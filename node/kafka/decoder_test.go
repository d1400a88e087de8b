package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"tercet/storage/batch"
)

var testAPIs = newAPITable(servedAPIs())

func frameOf(request kmsg.Request, version int16, correlationID int32) []byte {
	request.SetVersion(version)
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester")).AppendRequest(nil, request, correlationID)
}

// decodeFrame does what a connection does, after making the frame's length true.
func decodeFrame(frame []byte) (*call, error) {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthSize))
	d := &decoder{apis: testAPIs}
	if _, err := d.FrameSize(frame[:d.PrefixSize()]); err != nil {
		return nil, err
	}
	message, err := d.Decode(frame)
	if err != nil {
		return nil, err
	}
	return message.(*call), nil
}

func TestEveryAdvertisedVersionDecodes(t *testing.T) {
	for _, served := range testAPIs {
		if most := served.newRequest().MaxVersion(); served.maxVersion > most {
			t.Errorf("%s: kmsg stops at version %d", served.key.Name(), most)
		}
		for version := served.minVersion; version <= served.maxVersion; version++ {
			frame := frameOf(served.key.Request(), version, 77)
			c, err := decodeFrame(frame)
			if err != nil || c.api.key != served.key || c.request.GetVersion() != version ||
				c.correlationID != 77 || c.clientID != "tester" {
				t.Fatalf("%s version %d: %+v, %v", served.key.Name(), version, c, err)
			}
			if _, err := decodeFrame(frame[:len(frame)-1]); !errors.Is(err, errBadRequest) {
				t.Errorf("%s version %d without its last byte: %v", served.key.Name(), version, err)
			}
		}
	}
}

func TestFramesAreRefusedByTheirPrefix(t *testing.T) {
	prefix := func(size uint32, key kmsg.Key) []byte {
		return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, size), uint16(key))
	}
	d := &decoder{apis: testAPIs}
	for _, c := range []struct {
		prefix []byte
		want   string
	}{
		{prefix(0, kmsg.Metadata), "too few"},
		{prefix(1<<31, kmsg.Produce), "over the limit"},
		{prefix(produceFrameBytes+1, kmsg.Produce), "over the limit"},
		{prefix(defaultFrameBytes+1, kmsg.Fetch), "over the limit"},
		{prefix(smallFrameBytes+1, kmsg.ApiVersions), "over the limit"},
		{prefix(100, kmsg.Vote), "(Vote) is not supported"},
		{[]byte("GET / "), `"GET / "`},
	} {
		if _, err := d.FrameSize(c.prefix); !errors.Is(err, errBadRequest) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%x: got %v, want %q", c.prefix, err, c.want)
		}
	}
	if size, err := d.FrameSize(prefix(produceFrameBytes, kmsg.Produce)); size != produceFrameBytes+4 || err != nil {
		t.Errorf("the largest Produce: %d, %v", size, err)
	}
}

func TestUnservedVersionsAreRefused(t *testing.T) {
	for _, version := range []int16{-1, 3, 19} {
		_, err := decodeFrame(frameOf(kmsg.NewPtrFetchRequest(), version, 1))
		if !errors.Is(err, errBadRequest) || !strings.Contains(err.Error(), "only 4 to 18") {
			t.Errorf("version %d: %v", version, err)
		}
	}
}

func TestArbitraryBodiesDecodeOrAreRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		served := testAPIs[rapid.IntRange(0, len(testAPIs)-1).Draw(t, "api")]
		version := rapid.Int16Range(served.minVersion, served.maxVersion).Draw(t, "version")
		frame := frameOf(served.key.Request(), version, 1)
		frame = frame[:rapid.IntRange(12, len(frame)).Draw(t, "kept")]
		frame = append(frame, rapid.SliceOfN(rapid.Byte(), 0, 60).Draw(t, "rest")...)
		if _, err := decodeFrame(frame); err != nil && !errors.Is(err, errBadRequest) {
			t.Fatal(err)
		}
	})
}

func TestProduceDecoderAgreesWithKmsg(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tags := func() (tags kmsg.Tags) {
			if rapid.Bool().Draw(t, "tagged") {
				tags.Set(90, []byte("unknown"))
			}
			return tags
		}
		sent := &kmsg.ProduceRequest{
			TransactionID: rapid.Ptr(rapid.String(), true).Draw(t, "transaction"), UnknownTags: tags(),
			Acks: rapid.Int16Range(-1, 1).Draw(t, "acks"), TimeoutMillis: rapid.Int32().Draw(t, "timeout"),
		}
		version := rapid.Int16Range(produceRecordBatches, 13).Draw(t, "version")
		var want []produceTopic
		for i := range rapid.IntRange(0, 3).Draw(t, "topics") {
			topic := kmsg.ProduceRequestTopic{
				Topic: rapid.String().Draw(t, "name"), TopicID: [16]byte{byte(i)}, UnknownTags: tags(),
			}
			expected := produceTopic{ref: topicRef{name: topic.Topic}}
			if version >= produceTopicIDs {
				expected.ref = topicRef{id: topic.TopicID, byID: true}
			}
			for range rapid.IntRange(0, 3).Draw(t, "partitions") {
				p := producePartition{index: rapid.Int32().Draw(t, "index"), err: batch.ErrInvalid}
				if value := rapid.SliceOf(rapid.Byte()).Draw(t, "value"); len(value) > 0 {
					p.batch, p.err = batch.Build(batch.NoProducer, []batch.Record{{Value: value}}), nil
				}
				expected.partitions = append(expected.partitions, p)
				topic.Partitions = append(topic.Partitions,
					kmsg.ProduceRequestTopicPartition{Partition: p.index, Records: p.batch, UnknownTags: tags()})
			}
			sent.Topics, want = append(sent.Topics, topic), append(want, expected)
		}

		c, err := decodeFrame(frameOf(sent, version, 1))
		if err != nil {
			t.Fatal(err)
		}
		got := c.request.(*produceRequest)
		samePartition := func(got, want producePartition) bool {
			return got.index == want.index && bytes.Equal(got.batch, want.batch) && errors.Is(got.err, want.err)
		}
		sameTopic := func(got, want produceTopic) bool {
			return got.ref == want.ref && slices.EqualFunc(got.partitions, want.partitions, samePartition)
		}
		if got.Acks != sent.Acks || got.TimeoutMillis != sent.TimeoutMillis ||
			!slices.EqualFunc(got.topics, want, sameTopic) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func TestProduceOfEmptyItemsCostsLittle(t *testing.T) {
	many := make([]kmsg.ProduceRequestTopicPartition, maxProduceItems+1)
	for _, topics := range [][]kmsg.ProduceRequestTopic{
		make([]kmsg.ProduceRequestTopic, maxProduceItems+1),
		{{Partitions: many[:1]}, {Partitions: many[1:]}},
	} {
		frame := frameOf(&kmsg.ProduceRequest{Topics: topics}, 9, 1)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decodeFrame(frame)
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, errTooManyItems) || spent > uint64(len(frame)) {
			t.Errorf("%d topics: %v, after %d bytes", len(topics), err, spent)
		}
	}
}
