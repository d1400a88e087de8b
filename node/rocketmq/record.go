package rocketmq

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"tercet/node/lease"
	"tercet/node/remoting"
	"tercet/storage/batch"
)

// A message is stored as a record: its body as the value, KEYS as the key, and its other properties as headers.
// One more header has what is left, as text:
//
//	born time, flag, retries, born host
const originHeader = "tercet.rocketmq"

// ownHeaders are those that a front end adds for itself.
var ownHeaders = []string{originHeader, "tercet.amqp", lease.TTLHeader}

const (
	// maxSentProperties leaves room for those that are added to a message on its way.
	maxSentProperties = 32_000
	// maxCarriedProperties leaves room for those that are added on delivery.
	maxCarriedProperties = remoting.MaxPropertiesBytes - 400
	// maxCarriedBody fits a frame, with its properties.
	maxCarriedBody = 15 << 20

	region = "DefaultRegion"
)

// instructions are the properties that tell a broker what to do with one send, or that it adds itself. Stored,
// they would act again when an application forwards the message.
var instructions = []string{
	remoting.PropertyWait, remoting.PropertyDelayLevel, remoting.PropertyDelaySeconds, remoting.PropertyDelayMillis,
	remoting.PropertyDeliverMillis, remoting.PropertyHalf, remoting.PropertyCluster, remoting.PropertyRegion,
}

// An origin is what a message has besides its body and properties.
type origin struct {
	bornMillis    int64
	flag, retries int32
	bornHost      string
}

func (o origin) header() batch.Header {
	text := make([]byte, 0, 48)
	for _, number := range [...]int64{o.bornMillis, int64(o.flag), int64(o.retries)} {
		text = append(strconv.AppendInt(text, number, 10), ',')
	}
	return batch.Header{Key: originHeader, Value: append(text, o.bornHost...)}
}

// originOf gives a record from another protocol its own time, and zeros.
func originOf(record batch.Record) origin {
	rest, whole := headerOf(record, originHeader), true
	number := func() int64 {
		var text []byte
		text, rest, whole = bytes.Cut(rest, []byte{','})
		value, _ := strconv.ParseInt(string(text), 10, 64) // a Kafka producer may have written anything
		return value
	}
	if rest != nil {
		if born, flag, retries := number(), number(), number(); whole {
			return origin{bornMillis: born, flag: int32(flag), retries: int32(retries), bornHost: string(rest)}
		}
	}
	return origin{bornMillis: record.TimeMillis}
}

func headerOf(record batch.Record, name string) []byte {
	if at := slices.IndexFunc(record.Headers, func(h batch.Header) bool { return h.Key == name }); at >= 0 {
		return record.Headers[at].Value
	}
	return nil
}

// contentOf is the stored form of a message.
func contentOf(from origin, properties remoting.Properties, body []byte) batch.Content {
	record := batch.Record{Value: body, Headers: append(make([]batch.Header, 0, 8), from.header())}
	values := make([]byte, 0, 256) // one buffer for them all
	for name, value := range properties.All() {
		values = append(values[len(values):], value...)
		if name == remoting.PropertyKeys {
			record.Key = values
		} else if !slices.Contains(instructions, name) {
			record.Headers = append(record.Headers, batch.Header{Key: name, Value: values})
		}
	}
	return record.Content()
}

// A translator makes messages of one queue's records. It may be used off the loop.
type translator struct {
	queue     queue
	cluster   string
	storeHost netip.AddrPort
}

func (s *Server) translatorFor(q queue) translator {
	return translator{queue: q, cluster: s.Cluster, storeHost: s.Host}
}

// message always succeeds, because a client that cannot decode one message skips the rest of its pull. What
// RocketMQ cannot carry is left out, and a property says so.
func (t translator) message(offset int64, record batch.Record) remoting.Message {
	from := originOf(record)
	m := remoting.Message{
		Topic: t.queue.topic.Name, QueueID: t.queue.index, QueueOffset: offset, Locator: locate(t.queue.id(), offset),
		Flag: from.flag, Retries: from.retries, BornMillis: from.bornMillis, StoreMillis: record.TimeMillis,
		StoreHost: t.storeHost, Body: record.Value,
	}
	m.BornHost, _ = netip.ParseAddrPort(from.bornHost) // it may have none

	var omitted []string
	properties, lostHeaders := make([]byte, 0, 256), 0
	carry := func(name string, value []byte) bool {
		fits := remoting.CanCarry(name, value, maxCarriedProperties-len(properties))
		if fits && len(value) > 0 {
			properties = remoting.AppendProperty(properties, name, value)
		}
		return fits
	}
	if !carry(remoting.PropertyKeys, record.Key) {
		omitted = append(omitted, "the key")
	}
	for _, h := range record.Headers {
		if !slices.Contains(ownHeaders, h.Key) && (h.Key != remoting.PropertyKeys || len(record.Key) == 0) && !carry(h.Key, h.Value) {
			lostHeaders++
		}
	}
	if len(record.Headers) == batch.MaxDecodedHeaders {
		omitted = append(omitted, "many headers")
	} else if lostHeaders > 0 {
		omitted = append(omitted, fmt.Sprintf("%d of %d headers", lostHeaders, len(record.Headers)))
	}
	if len(m.Body) > maxCarriedBody {
		omitted, m.Body = append(omitted, fmt.Sprintf("a body of %d bytes", len(m.Body))), nil
	}
	if len(omitted) > 0 {
		properties = remoting.AppendProperty(properties, batch.OmittedHeader, strings.Join(omitted, ", "))
	}
	// A reply needs the first, and a trace the second.
	properties = remoting.AppendProperty(properties, remoting.PropertyCluster, t.cluster)
	m.Properties = remoting.Properties(remoting.AppendProperty(properties, remoting.PropertyRegion, region))
	return m
}
