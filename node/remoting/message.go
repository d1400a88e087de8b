package remoting

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"math"
	"net/netip"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
)

// What the layout of a message has room for.
const (
	MaxTopicBytes      = 127
	MaxPropertiesBytes = math.MaxInt16

	messageMagic = 0xDAA320A7
	// fixedMessageBytes is the size of a message with IPv6 hosts, and no body, topic or properties.
	fixedMessageBytes = 115
)

// compressedNothing is how an empty body travels, in zlib. The Java client reads a plain one as null, on which 4.9
// fails the whole pull and stops reading the queue.
var compressedNothing = []byte{0x78, 0x9c, 0x03, 0x00, 0x00, 0x00, 0x00, 0x01}

// A Message is one of those that lie end to end in the body of a pull's or a query's response:
//
//	size 4 | magic 4 | body's CRC-32 4 | queue id 4 | flag 4 | queue offset 8 | locator 8 | sysFlag 4 |
//	born time 8 | born host | store time 8 | store host | retries 4 | zero 8 | body 4+n | topic 1+n | properties 2+n
//
// A host is 4 or 16 bytes and a port of 4.
type Message struct {
	Topic       string
	QueueID     int32
	QueueOffset int64
	// Locator is what RocketMQ calls the commit log offset.
	Locator                 int64
	Flag, SysFlag, Retries  int32
	BornMillis, StoreMillis int64
	BornHost, StoreHost     netip.AddrPort
	Properties              Properties
	Body                    []byte
}

// Encode lays out a message whose topic and properties are within their limits.
func (m *Message) Encode() []byte {
	if len(m.Topic) > MaxTopicBytes || len(m.Properties) > MaxPropertiesBytes {
		panic(fmt.Sprintf("remoting: a topic of %d bytes and properties of %d", len(m.Topic), len(m.Properties)))
	}
	sysFlag, body := m.SysFlag, m.Body
	if len(body) == 0 && sysFlag&SysCompressed == 0 {
		sysFlag, body = sysFlag|SysCompressed, compressedNothing
	}
	if m.BornHost.Addr().Is6() {
		sysFlag |= sysBornHostV6
	}
	if m.StoreHost.Addr().Is6() {
		sysFlag |= sysStoreHostV6
	}
	dst := make([]byte, 4, fixedMessageBytes+len(body)+len(m.Topic)+len(m.Properties))
	dst = kbin.AppendUint32(kbin.AppendUint32(dst, messageMagic), crc32.ChecksumIEEE(body)&math.MaxInt32)
	dst = kbin.AppendInt32(kbin.AppendInt32(dst, m.QueueID), m.Flag)
	dst = kbin.AppendInt64(kbin.AppendInt64(dst, m.QueueOffset), m.Locator)
	dst = appendHost(kbin.AppendInt64(kbin.AppendInt32(dst, sysFlag), m.BornMillis), m.BornHost)
	dst = appendHost(kbin.AppendInt64(dst, m.StoreMillis), m.StoreHost)
	dst = kbin.AppendBytes(kbin.AppendInt64(kbin.AppendInt32(dst, m.Retries), 0), body)
	dst = append(append(dst, byte(len(m.Topic))), m.Topic...)
	dst = kbin.AppendString(dst, string(m.Properties))
	binary.BigEndian.PutUint32(dst, uint32(len(dst)))
	return dst
}

// appendHost writes a host that has no IP address as 0.0.0.0.
func appendHost(dst []byte, host netip.AddrPort) []byte {
	if address := host.Addr(); address.IsValid() {
		dst = append(dst, address.AsSlice()...)
	} else {
		dst = append(dst, 0, 0, 0, 0)
	}
	return kbin.AppendInt32(dst, int32(host.Port()))
}

func readHost(r *kbin.Reader, v6 bool) netip.AddrPort {
	size := 4
	if v6 {
		size = 16
	}
	address, _ := netip.AddrFromSlice(r.Span(size)) // the reader keeps the failure
	return netip.AddrPortFrom(address, uint16(r.Int32()))
}

// DecodeMessages reads a body as a client does. The messages point into it.
func DecodeMessages(body []byte) (messages []Message, err error) {
	for all := (kbin.Reader{Src: body}); len(all.Src) > 0; {
		r := kbin.Reader{Src: all.Span(int(all.Int32()) - 4)}
		magic, checksum := r.Uint32(), r.Uint32()
		m := Message{QueueID: r.Int32(), Flag: r.Int32(), QueueOffset: r.Int64(), Locator: r.Int64(), SysFlag: r.Int32()}
		m.BornMillis, m.BornHost = r.Int64(), readHost(&r, m.SysFlag&sysBornHostV6 != 0)
		m.StoreMillis, m.StoreHost = r.Int64(), readHost(&r, m.SysFlag&sysStoreHostV6 != 0)
		m.SysFlag &^= sysBornHostV6 | sysStoreHostV6
		m.Retries, _, m.Body = r.Int32(), r.Int64(), r.Bytes()
		m.Topic, m.Properties = string(r.Span(int(r.Int8()))), Properties(r.String())
		if !r.Ok() || len(r.Src) > 0 || magic != messageMagic || checksum != crc32.ChecksumIEEE(m.Body)&math.MaxInt32 {
			return nil, fmt.Errorf("%w: message %d is malformed", ErrBadRequest, len(messages))
		}
		if m.SysFlag&SysCompressed != 0 && bytes.Equal(m.Body, compressedNothing) {
			m.SysFlag, m.Body = m.SysFlag&^SysCompressed, m.Body[:0]
		}
		messages = append(messages, m)
	}
	return messages, nil
}

// AppendBatchEntry adds a message's flag, body and properties to the body of a [SendBatch]:
//
//	size 4 | zero 8 | flag 4 | body 4+n | properties 2+n
func (m *Message) AppendBatchEntry(dst []byte) []byte {
	const fixedBytes = 22
	dst = kbin.AppendInt64(kbin.AppendInt32(dst, int32(fixedBytes+len(m.Body)+len(m.Properties))), 0)
	return kbin.AppendString(kbin.AppendBytes(kbin.AppendInt32(dst, m.Flag), m.Body), string(m.Properties))
}

// DecodeBatch reads at most limit entries. They point into the body.
func DecodeBatch(body []byte, limit int) (messages []Message, err error) {
	for r := (kbin.Reader{Src: body}); len(r.Src) > 0; {
		if len(messages) == limit {
			return nil, fmt.Errorf("%w: a batch holds at most %d messages", ErrBadRequest, limit)
		}
		r.Span(12)
		messages = append(messages, Message{Flag: r.Int32(), Body: r.Bytes(), Properties: Properties(r.String())})
		if !r.Ok() {
			return nil, fmt.Errorf("%w: the batch ends within message %d", ErrBadRequest, len(messages))
		}
	}
	return messages, nil
}

// MessageID is what RocketMQ calls the offset message id: where to ask for a message, and how.
func MessageID(host netip.AddrPort, locator int64) string {
	const digits = "0123456789ABCDEF"
	id := make([]byte, 0, 56)
	for _, b := range kbin.AppendInt64(appendHost(make([]byte, 0, 28), host), locator) {
		id = append(id, digits[b>>4], digits[b&15])
	}
	return string(id)
}

// Properties is a message's named values, each as: name, byte 1, value, byte 2. Nothing is escaped.
type Properties string

// The properties that have a meaning to clients or to the broker.
const (
	PropertyKeys           = "KEYS"
	PropertyTags           = "TAGS"
	PropertyUniqueKey      = "UNIQ_KEY"
	PropertyWait           = "WAIT"
	PropertyCluster        = "CLUSTER"
	PropertyRegion         = "MSG_REGION"
	PropertyDelayLevel     = "DELAY"
	PropertyDelaySeconds   = "TIMER_DELAY_SEC"
	PropertyDelayMillis    = "TIMER_DELAY_MS"
	PropertyDeliverMillis  = "TIMER_DELIVER_MS"
	PropertyHalf           = "TRAN_MSG"
	PropertyProducerGroup  = "PGROUP"
	PropertyCheckAfter     = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	PropertyCheckTimes     = "TRANSACTION_CHECK_TIMES"
	PropertyRealTopic      = "REAL_TOPIC"
	PropertyRetryTopic     = "RETRY_TOPIC"
	PropertyOriginID       = "ORIGIN_MESSAGE_ID"
	PropertyReplyTo        = "REPLY_TO_CLIENT"
	PropertyReplyPushedAt  = "PUSH_REPLY_TIME"
	nameEnd, valueEnd      = "\x01", "\x02"
	propertySeparatorBytes = 2
)

// All yields the properties in order. Like the clients, it passes over a piece that has no name or no value.
func (p Properties) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for piece, rest := "", string(p); rest != ""; {
			piece, rest, _ = strings.Cut(rest, valueEnd)
			if name, value, _ := strings.Cut(piece, nameEnd); name != "" && value != "" && !yield(name, value) {
				return
			}
		}
	}
}

// Get returns the last value of that name, which is the one that a client keeps, or "".
func (p Properties) Get(name string) (value string) {
	for candidate, its := range p.All() {
		if candidate == name {
			value = its
		}
	}
	return value
}

// With adds a property that passes [CanCarry].
func (p Properties) With(name, value string) Properties {
	if p != "" && !strings.HasSuffix(string(p), valueEnd) {
		p += valueEnd // Java 4.9 leaves the last one open
	}
	return Properties(AppendProperty([]byte(p), name, value))
}

// Without removes every property of that name.
func (p Properties) Without(name string) Properties {
	var kept []byte
	for other, value := range p.All() {
		if other != name {
			kept = AppendProperty(kept, other, value)
		}
	}
	return Properties(kept)
}

// AppendProperty is [Properties.With] for those who build many.
func AppendProperty[V string | []byte](dst []byte, name string, value V) []byte {
	return append(append(append(append(dst, name...), nameEnd...), value...), valueEnd...)
}

// CanCarry reports whether a property reads back as it was written, and takes no more than room bytes.
func CanCarry(name string, value []byte, room int) bool {
	return name != "" && len(name)+len(value)+propertySeparatorBytes <= room &&
		!strings.Contains(name, nameEnd) && !strings.Contains(name, valueEnd) &&
		bytes.IndexByte(value, nameEnd[0]) < 0 && bytes.IndexByte(value, valueEnd[0]) < 0
}
