package kafka

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/storage/batch"
	"tercet/transport/fuzzseed"
)

// An input is a frame without its length.
func FuzzFrame(f *testing.F) {
	var seeds [][]byte
	for _, served := range testAPIs {
		for _, version := range []int16{served.minVersion, served.maxVersion} {
			seeds = append(seeds, frameOf(served.key.Request(), version, 1)[lengthSize:])
		}
	}
	fuzzseed.Add(f, seeds...)
	f.Fuzz(func(t *testing.T, input []byte) {
		if len(input) < prefixSize-lengthSize {
			return
		}
		var c *call
		var err error
		spent := fuzzseed.Allocated(func() { c, err = decodeFrame(append(make([]byte, lengthSize), input...)) })
		if spent > 1<<20+400*len(input) || err != nil && !errors.Is(err, errBadRequest) {
			t.Fatalf("%d bytes took %d to decode, and gave %v", len(input), spent, err)
		}
		if err != nil {
			return
		}
		if version := c.request.GetVersion(); version < c.api.minVersion || version > c.api.maxVersion && c.api.key != kmsg.ApiVersions {
			t.Fatalf("%s version %d was accepted", c.api.key.Name(), version)
		}
	})
}

// An input is a version, in one byte, and a body. kmsg is the reference.
func FuzzProduce(f *testing.F) {
	records := batch.Build(batch.NoProducer, []batch.Record{{Value: []byte("value")}})
	sent := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 1000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "a", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}, {Partition: 1}}}, {Topic: "b"},
	}}
	var seeds [][]byte
	for _, sent.Version = range []int16{2, 3, 8, 9, 13} {
		seeds = append(seeds, sent.AppendTo([]byte{byte(sent.Version)}))
	}
	fuzzseed.Add(f, seeds...)
	f.Fuzz(func(t *testing.T, input []byte) {
		if len(input) == 0 {
			return
		}
		want := kmsg.ProduceRequest{Version: int16(input[0] % 14)}
		got, body := &produceRequest{ProduceRequest: want}, slices.Clone(input[1:])
		// The same bytes, since validation may correct a batch in place.
		if got.ReadFrom(body) != nil || want.ReadFrom(body) != nil {
			return
		}
		samePartition := func(got producePartition, want kmsg.ProduceRequestTopicPartition) bool {
			return got.index == want.Partition && (got.err != nil || bytes.Equal(got.batch, want.Records) && got.batch.Verify() == nil)
		}
		sameTopic := func(got produceTopic, want kmsg.ProduceRequestTopic) bool {
			return got.ref.name == want.Topic && got.ref.id == want.TopicID && slices.EqualFunc(got.partitions, want.Partitions, samePartition)
		}
		if got.Acks != want.Acks || got.TimeoutMillis != want.TimeoutMillis || !slices.EqualFunc(got.topics, want.Topics, sameTopic) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}
