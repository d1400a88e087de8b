package amqp

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"tercet/node/amqp091"
	"tercet/storage/batch"
)

// Operators see a message of any protocol as a key, headers and a body.

// propertyPrefix starts the headers that stand for a message's route and properties.
const propertyPrefix = "amqp."

// A Description is what a record holds besides its body.
type Description struct {
	ID      string
	Key     []byte
	Headers []batch.Header
	// Death is the latest, if the server has dead-lettered it. In a topic, any writer could have made it up.
	Death *Death
}

// A Death is an entry of x-death.
type Death struct {
	Queue, Reason string
	Count         int64
}

// A textProperty is one that an operator can set too.
type textProperty struct {
	name  string
	value *string
}

func textProperties(p *amqp091.Properties) []textProperty {
	return []textProperty{
		{"content-type", &p.ContentType}, {"content-encoding", &p.ContentEncoding}, {"correlation-id", &p.CorrelationID},
		{"expiration", &p.Expiration}, {"message-id", &p.MessageID}, {"type", &p.Type}, {"app-id", &p.AppID},
	}
}

// IsReserved reports whether a record's header is one that only Tercet reads.
func IsReserved(name string) bool { return strings.HasPrefix(name, reservedPrefix) }

// Describe takes a record of any protocol, and may be called off the loop. The result may point into the content.
func Describe(content batch.Content) (d Description) {
	record, named := content.Record(), map[string]bool{keyHeader: true}
	for _, h := range record.Headers {
		if !IsReserved(h.Key) {
			d.Headers, named[h.Key] = append(d.Headers, h), true
		}
	}
	m := messageOf(content)
	if d.Key = record.Key; m == nil {
		return d
	}
	if d.ID, d.Death = m.properties.MessageID, m.describeDeath(); d.Key == nil {
		d.Key = m.key()
	}
	for _, f := range m.properties.Headers {
		if !named[f.Name] {
			d.Headers = append(d.Headers, batch.Header{Key: f.Name, Value: headerText(f.Value)})
		}
	}
	d.Headers = append(d.Headers, m.describeProperties()...)
	return d
}

func (m *message) describeProperties() (headers []batch.Header) {
	p := &m.properties
	all := append(textProperties(p),
		textProperty{"exchange", &m.exchange}, textProperty{"routing-key", &m.keys[0]},
		textProperty{"reply-to", &p.ReplyTo}, textProperty{"user-id", &p.UserID})
	if p.Priority != 0 {
		all = append(all, textProperty{"priority", new(strconv.Itoa(int(p.Priority)))})
	}
	if p.Timestamp != 0 {
		all = append(all, textProperty{"timestamp", new(strconv.FormatUint(p.Timestamp, 10))})
	}
	for _, property := range all {
		if *property.value != "" {
			headers = append(headers, batch.Header{Key: propertyPrefix + property.name, Value: []byte(*property.value)})
		}
	}
	return headers
}

// lastDeath is nil unless the server wrote it.
func (m *message) lastDeath() amqp091.Table {
	deaths, _ := m.properties.Headers.Get(deathsHeader).([]any)
	if !m.died || len(deaths) == 0 {
		return nil
	}
	death, _ := deaths[0].(amqp091.Table)
	return death
}

func (m *message) describeDeath() *Death {
	last := m.lastDeath()
	if last == nil {
		return nil
	}
	var d Death
	d.Queue, _ = last.Get("queue").(string)
	d.Reason, _ = last.Get("reason").(string)
	d.Count, _ = amqp091.Integer(last.Get("count"))
	return &d
}

// headerText gives a table or an array as JSON.
func headerText(value any) []byte {
	if text, has := flatten(value); has {
		return text
	}
	text, err := json.Marshal(nested(value))
	if err != nil { // JSON has no NaN
		return fmt.Append(nil, value)
	}
	return text
}

func nested(value any) any {
	switch v := value.(type) {
	case amqp091.Table:
		fields := make(map[string]any, len(v))
		for _, f := range v {
			fields[f.Name] = nested(f.Value)
		}
		return fields
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = nested(item)
		}
		return items
	}
	return value
}
