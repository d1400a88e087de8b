package amqp

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/storage/batch"
)

// An operator's messages go straight to one queue, which has partitions of its own. These run off the loop.

// A Letter is a message in its stored form, and the partition that it is for.
type Letter struct {
	Content batch.Content
	Target  broker.Target
}

func (m *message) letterTo(q *controller.Queue) Letter {
	return Letter{Content: m.content(), Target: broker.Target{Queue: q, Partition: q.Partitions[laneOf(q, m.properties.Priority)]}}
}

// Compose undoes [Describe], and makes the message that the sender would publish to the queue by its name.
func Compose(q *controller.Queue, record batch.Record, sender auth.Principal) (Letter, error) {
	p := amqp091.Properties{DeliveryMode: persistent}
	if record.Key != nil {
		record.Headers = slices.Insert(slices.Clone(record.Headers), 0, batch.Header{Key: keyHeader, Value: record.Key})
	}
	for _, h := range record.Headers {
		if err := setFromHeader(&p, h); err != nil {
			return Letter{}, err
		}
	}
	if p.Headers = p.Headers.Sorted(); p.Expiration != "" {
		p.Flags |= amqp091.HasExpiration // so that it is checked
	}
	raw := p.Append(nil)
	if len(raw) > maxCarriedHeaders || len(record.Value) > maxBodyBytes {
		return Letter{}, fmt.Errorf("a queue takes %d KiB of key and headers, and a body of %d MiB", maxCarriedHeaders>>10, maxBodyBytes>>20)
	}
	m, refusal := newMessage(routingOf(&amqp091.BasicPublish{Key: q.Name.Name}), p, raw, record.Value)
	if refusal != nil {
		return Letter{}, errors.New(refusal.Cause)
	}
	m.senders, m.stored = sendersOf(sender), nil
	return m.letterTo(q), nil
}

func setFromHeader(p *amqp091.Properties, h batch.Header) error {
	name, isProperty := strings.CutPrefix(h.Key, propertyPrefix)
	properties := textProperties(p)
	at := slices.IndexFunc(properties, func(t textProperty) bool { return t.name == name })
	switch {
	case len(h.Key) > amqp091.MaxShortString || isProperty && len(h.Value) > amqp091.MaxShortString:
		return fmt.Errorf("header %.40q: in a queue a name, or the value of a property, has at most %d bytes", h.Key, amqp091.MaxShortString)
	case isProperty && at >= 0:
		*properties[at].value = string(h.Value)
	case isProperty && name == "priority":
		priority, err := strconv.ParseUint(string(h.Value), 10, 8)
		if err != nil {
			return fmt.Errorf("header %s: give a number from 0 to 255", h.Key)
		}
		p.Priority = uint8(priority)
	case isProperty && (name == "exchange" || name == "routing-key"): // it takes a new route
	default:
		p.Headers = append(p.Headers, amqp091.Field{Name: h.Key, Value: headerValue(h.Value)})
	}
	return nil
}

// Revive makes a dead letter the message that its queue gave up, with that exchange and those keys. It keeps x-death,
// so that further deaths are counted, and its senders, who still answer for where it goes.
func Revive(origin *controller.Queue, content batch.Content) Letter {
	m := messageOf(content)
	death := m.lastDeath()
	m.senders = senders(content.Header(sendersHeader))
	m.exchange, _ = death.Get("exchange").(string)
	if keys := appendKeys(nil, death.Get("routing-keys")); len(keys) > 0 {
		m.keys = keys
	}
	return m.letterTo(origin)
}
