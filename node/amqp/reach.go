package amqp

import (
	"errors"
	"fmt"
	"slices"

	"tercet/node/amqp091"
	"tercet/node/exchange"
)

// A Reach is where a message would go, by name.
type Reach struct {
	Queues, Topics []string
	// MissingTopics do not exist. They would be made for it, if topics are on first use.
	MissingTopics []string
	// Delayed is set if it would wait on the way.
	Delayed bool
}

// Reach routes a message as a publish does, and sends nothing. The headers are as package json decodes them.
func (s *Server) Reach(from exchange.Name, key string, headers map[string]any) (reach Reach, _ error) {
	properties := amqp091.Properties{Headers: amqp091.FromPlain(headers)}
	tooLong := func(f amqp091.Field) bool { return len(f.Name) > amqp091.MaxShortString }
	if len(key) > amqp091.MaxShortString || slices.ContainsFunc(properties.Headers, tooLong) {
		return reach, fmt.Errorf("a routing key or a header's name has at most %d bytes", amqp091.MaxShortString)
	}
	m, refusal := newMessage(routingOf(&amqp091.BasicPublish{Exchange: from.Name, Key: key}), properties, nil, nil)
	if refusal != nil {
		return reach, errors.New(refusal.Cause)
	}
	var to destinations
	if s.route(from, m, &to, nil); to.delayed {
		m.setHeader(delayHeader, -m.delayMillis())
		reach.Delayed, to = true, destinations{}
		s.route(from, m, &to, nil)
	}
	for _, target := range to.queues {
		reach.Queues = append(reach.Queues, target.Queue.Name.Name)
	}
	for _, topic := range to.topics {
		reach.Topics = append(reach.Topics, topic.Name)
	}
	reach.MissingTopics = to.missingTopics
	slices.Sort(reach.Queues)
	slices.Sort(reach.Topics)
	return reach, nil
}

// BindingArguments is what a binding was made with, in values that JSON can carry. It may be called off the loop.
func BindingArguments(b *exchange.Binding) map[string]any {
	if len(b.Arguments) == 0 {
		return nil
	}
	table, _ := amqp091.ParseTable(b.Arguments) // it was encoded here
	return table.Plain()
}
