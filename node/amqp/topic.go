package amqp

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/node/amqp091"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/storage/batch"
)

// In a topic, a message also has its key and headers where the other protocols look for them.

const (
	keyHeader = "x-key"
	// reservedPrefix starts the record headers that only Tercet reads.
	reservedPrefix = "tercet."
	// maxCarriedHeaders leaves a header frame room for the rest.
	maxCarriedHeaders = 100 << 10
	persistent        = 2
	// stickyMillis is how long messages without a key go to one partition, so that they share batches.
	stickyMillis = 10
)

// keyPartitioner chooses as Kafka's clients do. It keeps no state for a record that has a key.
var keyPartitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")

// flatten gives a header's value as text. A table or an array has none.
func flatten(value any) (text []byte, has bool) {
	switch v := value.(type) {
	case nil:
		return nil, true
	case string:
		return append([]byte{}, v...), true
	case []byte:
		return append([]byte{}, v...), true
	case amqp091.Table, []any:
		return nil, false
	case amqp091.Decimal:
		return []byte(strconv.Itoa(int(int32(v.Value))) + "e-" + strconv.Itoa(int(v.Scale))), true
	}
	return fmt.Append(nil, value), true
}

func (m *message) key() []byte {
	key, _ := flatten(m.properties.Headers.Get(keyHeader))
	return key
}

func (m *message) topicContent() batch.Content {
	var headers []batch.Header
	for _, f := range m.properties.Headers {
		if text, has := flatten(f.Value); has && f.Name != keyHeader && !strings.HasPrefix(f.Name, reservedPrefix) {
			headers = append(headers, batch.Header{Key: f.Name, Value: text})
		}
	}
	return m.encode(m.key(), m.keys[:1], m.properties.Append(nil), headers...)
}

func (s *Server) topicTarget(topic *controller.Topic, key []byte) broker.Target {
	return broker.Target{Topic: topic, Partition: topic.Partitions[s.PartitionFor(topic, key)]}
}

// PartitionFor chooses where a message goes. Its key may be nil.
func (s *Server) PartitionFor(topic *controller.Topic, key []byte) int {
	count := len(topic.Partitions)
	if key != nil {
		return keyPartitioner.Partition(&kgo.Record{Key: key}, count)
	}
	return int(s.Loop.Uptime().Milliseconds() / stickyMillis % int64(count))
}

// read makes a message of any record in a queue.
func (s *Server) read(q *controller.Queue, content batch.Content, millis int64) *message {
	m := messageOf(content)
	if m != nil && q.Topic == nil {
		return m
	}
	name := q.Name.Name
	if q.Topic != nil {
		if topic := s.Broker.TopicByID(*q.Topic); topic != nil {
			name = topic.Name
		}
	}
	return fromTopic(m, content.Record(), name, millis)
}

// fromTopic believes the record where its envelope, if it has one, says otherwise: some program may have changed
// it on the way. What AMQP cannot carry is left out, and a header says so.
func fromTopic(m *message, record batch.Record, topic string, millis int64) *message {
	if m == nil {
		m = &message{exchange: exchange.Topics, keys: []string{topic}, body: record.Value}
		m.properties = amqp091.Properties{DeliveryMode: persistent, Timestamp: uint64(max(millis, 0) / 1000)}
	}
	typed := make(map[string]any, len(m.properties.Headers))
	for _, f := range m.properties.Headers {
		typed[f.Name] = f.Value
	}
	var headers amqp091.Table
	room, omitted := maxCarriedHeaders, 0
	carry := func(name string, text []byte) {
		if value, found := typed[name]; found {
			if flat, _ := flatten(value); bytes.Equal(flat, text) {
				return
			}
		}
		size := len(name) + len(text) + 6
		if size > room || len(name) > amqp091.MaxShortString || !utf8.ValidString(name) {
			omitted++
			return
		}
		room, headers = room-size, append(headers, amqp091.Field{Name: name, Value: headerValue(text)})
	}
	if record.Key != nil {
		carry(keyHeader, record.Key)
	}
	for _, h := range record.Headers {
		if !strings.HasPrefix(h.Key, reservedPrefix) {
			carry(h.Key, h.Value)
		}
	}
	m.properties.Headers = append(headers, m.properties.Headers...).Sorted()
	if omitted > 0 {
		m.setHeader(batch.OmittedHeader, fmt.Sprintf("%d headers", omitted))
	}
	return m
}

func headerValue(text []byte) any {
	switch {
	case text == nil:
		return nil
	case utf8.Valid(text):
		return string(text)
	}
	return text
}
