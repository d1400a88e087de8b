package amqp

import (
	"slices"
	"strconv"

	"tercet/node/amqp091"
	"tercet/node/lease"
	"tercet/storage/batch"
	"tercet/storage/codec"
)

// A message is stored as a record whose value is its body. One header has the rest:
//
//	version | died | exchange | count x routing key | properties, as in a header frame
//
// and another its expiration, in the form that the core reads.
const (
	envelopeHeader  = "tercet.amqp"
	envelopeVersion = 1
)

const (
	// maxTTLMillis is ten years. It bounds delays and lifetimes too.
	maxTTLMillis = 315_360_000_000
	// maxKeys bounds CC and BCC together.
	maxKeys = 1024
)

// A message is one that is being routed.
type message struct {
	exchange string
	// keys has the routing key, and then those of CC and BCC.
	keys       []string
	properties amqp091.Properties
	body       []byte
	// died says that its x-death is the server's, and not one that a client has published.
	died bool
	// senders are those who answer for where it goes. They are set only when it is sent.
	senders senders
	// stored is its content in a queue, or nil until that is needed.
	stored batch.Content
}

// newMessage checks what a client has published, off the loop. raw is the encoded properties.
func newMessage(r *routing, properties amqp091.Properties, raw, body []byte) (*message, *amqp091.Error) {
	msg := &message{exchange: r.Exchange, keys: r.key[:], properties: properties, body: body}
	if properties.Flags&amqp091.HasExpiration != 0 {
		if ttl, err := strconv.ParseInt(properties.Expiration, 10, 64); err != nil || ttl < 0 || ttl > maxTTLMillis {
			return nil, amqp091.PreconditionFailed.Errorf("invalid expiration '%s': give milliseconds from 0 to %d", properties.Expiration, maxTTLMillis)
		}
	}
	for _, name := range [...]string{"CC", "BCC"} {
		value, found := properties.Headers.Lookup(name)
		if _, isArray := value.([]any); found && !isArray {
			return nil, amqp091.PreconditionFailed.Errorf("invalid message: the header %s must be an array", name)
		}
		if msg.keys = appendKeys(msg.keys, value); len(msg.keys) > maxKeys {
			return nil, amqp091.PreconditionFailed.Errorf("invalid message: it has more than %d routing keys", maxKeys)
		}
		if found && name == "BCC" {
			msg.properties.Headers = properties.Headers.Without(name)
			raw = msg.properties.Append(nil)
		}
	}
	msg.stored = msg.encode(nil, msg.keys, raw)
	msg.body = msg.stored.Value() // so that the frames can go
	if err := msg.checkReplies(); err != nil {
		return nil, err
	}
	return msg, nil
}

// appendKeys adds the new strings of an array, and stops just beyond the limit.
func appendKeys(keys []string, array any) []string {
	items, _ := array.([]any)
	for _, item := range items {
		if key, is := item.(string); is && len(key) <= amqp091.MaxShortString && len(keys) <= maxKeys && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// encode makes a record with that key, whose envelope has those routing keys and properties.
func (m *message) encode(key []byte, keys []string, properties []byte, more ...batch.Header) batch.Content {
	w := codec.Writer{Buf: append(make([]byte, 0, 16+len(m.exchange)+len(keys[0])+len(properties)), envelopeVersion)}
	w.Bool(m.died)
	w.Text(m.exchange)
	w.Count(len(keys))
	for _, key := range keys {
		w.Text(key)
	}
	w.Bytes(properties)
	record := batch.Record{Key: key, Value: m.body, Headers: []batch.Header{{Key: envelopeHeader, Value: w.Buf}}}
	if record.Value == nil {
		record.Value = []byte{} // a null would be a tombstone
	}
	if m.properties.Expiration != "" {
		record.Headers = append(record.Headers, batch.Header{Key: lease.TTLHeader, Value: []byte(m.properties.Expiration)})
	}
	record.Headers = append(record.Headers, more...)
	return record.Content()
}

func (m *message) content() batch.Content {
	if m.stored == nil {
		var more []batch.Header
		if m.senders != "" {
			more = []batch.Header{{Key: sendersHeader, Value: []byte(m.senders)}}
		}
		m.stored = m.encode(nil, m.keys, m.properties.Append(nil), more...)
	}
	return m.stored
}

func (m *message) setHeader(name string, value any) {
	m.properties.Headers, m.stored = m.properties.Headers.With(name, value), nil
}

// An envelope is that header, decoded, with the body.
type envelope struct {
	view
	moreKeys []string
	died     bool
}

func openEnvelope(content batch.Content) (e envelope, ok bool) {
	r := codec.NewReader(content.Header(envelopeHeader))
	r.Version(envelopeVersion)
	e.died, e.exchange = r.Bool(), r.Bytes()
	count := r.Count()
	e.key = r.Bytes()
	for i := 1; i < min(count, maxKeys); i++ {
		e.moreKeys = append(e.moreKeys, r.Text())
	}
	e.properties, e.body = r.Bytes(), content.Value()
	return e, r.Finish() == nil
}

// messageOf reads a stored message. It is nil if the record has no envelope, or a bad one.
func messageOf(content batch.Content) *message {
	e, ok := openEnvelope(content)
	if !ok || len(e.properties) > 2*maxFrame {
		return nil
	}
	properties, err := amqp091.ParseProperties(e.properties)
	if err != nil {
		return nil
	}
	return &message{
		exchange: string(e.exchange), keys: append([]string{string(e.key)}, e.moreKeys...), properties: properties, body: e.body, died: e.died,
	}
}
