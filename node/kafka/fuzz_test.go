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

// An input is all that a client sends before it has logged in.
func FuzzBeforeLogin(f *testing.F) {
	token := []byte("\x00user\x00password")
	handshake := func(version int16) []byte {
		return frameOf(&kmsg.SASLHandshakeRequest{Mechanism: plainMechanism}, version, 1)
	}
	fuzzseed.Add(f, slices.Concat(handshake(0), []byte{0, 0, 0, byte(len(token))}, token),
		slices.Concat(handshake(1), frameOf(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: token}, 2, 2)),
		frameOf(kmsg.NewPtrMetadataRequest(), 12, 1))
	f.Fuzz(func(t *testing.T, input []byte) {
		for d := (&decoder{apis: testAPIs, beforeLogin: true}); len(input) >= d.PrefixSize(); {
			size, err := d.FrameSize(input[:d.PrefixSize()])
			if size > lengthSize+loginFrameBytes {
				t.Fatalf("a frame of %d bytes was accepted", size)
			}
			if err != nil || size > len(input) {
				return
			}
			message, err := d.Decode(input[:size])
			if input = input[size:]; err != nil {
				return
			}
			c := message.(*call)
			if !c.api.beforeLogin {
				t.Fatalf("%s was decoded", c.api.key.Name())
			}
			if request, isToken := c.request.(*kmsg.SASLAuthenticateRequest); isToken {
				user, password, err := parsePlain(request.SASLAuthBytes)
				if err == nil && !bytes.HasSuffix(request.SASLAuthBytes, []byte("\x00"+user+"\x00"+password)) {
					t.Fatalf("%q was read as %q and %q", request.SASLAuthBytes, user, password)
				}
			}
		}
	})
}
