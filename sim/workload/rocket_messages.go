package workload

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"strconv"

	"github.com/klauspost/compress/zlib"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
	"tercet/node/remoting"
)

const (
	// bornHeader is how a Kafka reader knows a message that came through RocketMQ.
	bornHeader = "tercet.rocketmq"
	sizeName   = "size"
	requestTag = "ask"
)

// Filters tell messages apart by their tag, and by whether the property size is large. Class 0 has neither,
// as Kafka's messages do.
var tags = []string{"red", "green", "blue", requestTag}

func classOf(tag string, large bool) uint8 {
	class := uint8(1 + 2*slices.Index(tags, tag))
	if large {
		class++
	}
	return class
}

// A filter is an expression, and what it should mean. Each lets requests through.
type filter struct {
	kind, expression string
	matches          func(tag string, large bool) bool
}

var (
	everything = filter{"TAG", "*", func(string, bool) bool { return true }}
	filters    = []filter{
		everything, everything,
		{"TAG", "red || blue ||ask", func(tag string, _ bool) bool { return tag != "" && tag != "green" }},
		{"SQL92", "size >= 50 OR TAGS = 'ask'", func(tag string, large bool) bool { return large || tag == requestTag }},
		{"SQL92", "TAGS IS NULL OR TAGS IN ('green', 'ask')", func(tag string, _ bool) bool { return tag != "red" && tag != "blue" }},
		// With no size the comparison is unknown, and so is its negation.
		{"SQL92", "NOT (size BETWEEN 50 AND 99 AND TAGS <> 'ask')", func(tag string, large bool) bool {
			return tag != "" && !large || tag == requestTag
		}},
	}
)

func (f filter) classes() (classes uint64) {
	if f.matches("", false) {
		classes = 1
	}
	for _, tag := range tags {
		for _, large := range []bool{false, true} {
			if f.matches(tag, large) {
				classes |= 1 << classOf(tag, large)
			}
		}
	}
	return classes
}

// portable digests what both protocols carry of a message. RocketMQ cannot tell an empty key from none.
func portable(key, body []byte, tag, size string) uint64 {
	labels := crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, []byte("/"+tag+"/"+size))
	return uint64(labels)<<32 | uint64(crc32.Checksum(body, castagnoli))
}

// newMessage draws a message. Every attempt at a send gets its own, so that each copy has a known origin.
func (w *Workload) newMessage(tag string, more remoting.Properties) (remoting.Message, checker.Message) {
	record, size := w.newRecord(), w.rng.IntN(100)
	properties := more.With(remoting.PropertyTags, tag).With(sizeName, strconv.Itoa(size))
	if len(record.Key) > 0 {
		properties = properties.With(remoting.PropertyKeys, string(record.Key))
	}
	sum := portable(record.Key, record.Value, tag, strconv.Itoa(size))
	return remoting.Message{Body: record.Value, Properties: properties},
		checker.Message{ID: w.lastMessage, Digest: sum, Portable: sum, Class: classOf(tag, size >= 50)}
}

func idOf(body []byte) uint64 {
	if len(body) < idBytes {
		return 0
	}
	return binary.BigEndian.Uint64(body)
}

func deliveryOf(m *remoting.Message) checker.Delivery {
	key, tag := m.Properties.Get(remoting.PropertyKeys), m.Properties.Get(remoting.PropertyTags)
	return checker.Delivery{
		Offset: m.QueueOffset, ID: idOf(m.Body), Retries: int(m.Retries),
		Portable: portable([]byte(key), m.Body, tag, m.Properties.Get(sizeName)),
	}
}

// rocketDigest is a Kafka reader's digest of a record, if that came through RocketMQ or AMQP.
func rocketDigest(record *kmsg.Record) (sum uint64, born bool) {
	var tag, size string
	for _, header := range record.Headers {
		switch header.Key {
		case remoting.PropertyTags:
			tag = string(header.Value)
		case sizeName:
			size = string(header.Value)
		case bornHeader, amqpBornHeader:
			born = true
		}
	}
	if !born {
		return 0, false
	}
	return portable(record.Key, record.Value, tag, size), true
}

// inflated returns the body of a reply, which a broker passes on as it came, or nil if that is damaged.
func inflated(reply *command) []byte {
	if args := (remoting.Args{Fields: reply.Fields}); args.Int("sysFlag")&remoting.SysCompressed == 0 {
		return reply.Body
	}
	reader, err := zlib.NewReader(bytes.NewReader(reply.Body))
	if err != nil {
		return nil
	}
	body, err := io.ReadAll(reader)
	if err != nil {
		return nil
	}
	return body
}

func (r *rocket) deflate(body []byte) []byte {
	var packed bytes.Buffer
	if r.deflater == nil {
		r.deflater = must(zlib.NewWriterLevel(nil, zlib.BestSpeed))
	}
	r.deflater.Reset(&packed)
	must(r.deflater.Write(body))
	check(r.deflater.Close())
	return packed.Bytes()
}
