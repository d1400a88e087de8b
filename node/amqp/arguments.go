package amqp

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"tercet/node/amqp091"
	"tercet/node/controller"
	"tercet/node/exchange"
)

// The arguments of a queue that more than one place reads.
const (
	argQueueType       = "x-queue-type"
	argOverflow        = "x-overflow"
	argConsumerTimeout = "x-consumer-timeout"
	argTopic           = "x-topic"
	argTopicStart      = "x-topic-start"
	argMaxLength       = "x-max-length"
	argMaxBytes        = "x-max-length-bytes"
	argMaxPriority     = "x-max-priority"
	argSingleActive    = "x-single-active-consumer"
	argMessageTTL      = "x-message-ttl"
	argExpires         = "x-expires"
	argDeadExchange    = "x-dead-letter-exchange"
	argDeadKey         = "x-dead-letter-routing-key"
	argDeliveryLimit   = "x-delivery-limit"
	argMaxAge          = "x-max-age"

	classic, quorum, stream = "classic", "quorum", "stream"
	overflowRejectToDLX     = "reject-publish-dlx"
	quorumDeliveryLimit     = 20
)

// arguments reads a table, and keeps the first thing that is wrong with it.
type arguments struct {
	table amqp091.Table
	// of says what they are for.
	of string
	// known gathers those that have been read, and were there.
	known amqp091.Table
	err   *amqp091.Error
}

func (a *arguments) refuse(name, format string, args ...any) {
	if a.err == nil {
		a.err = amqp091.PreconditionFailed.Errorf("invalid arg '%s' for %s: %s", name, a.of, fmt.Sprintf(format, args...))
	}
}

func (a *arguments) integer(name string, least, most int64) *int64 {
	value, found := a.table.Lookup(name)
	if !found {
		return nil
	}
	number, is := amqp091.Integer(value)
	if !is || number < least || number > most {
		a.refuse(name, "give a whole number from %d to %d", least, most)
		return nil
	}
	a.known = append(a.known, amqp091.Field{Name: name, Value: number})
	return &number
}

// text takes any short text, unless there are choices.
func (a *arguments) text(name string, choices ...string) *string {
	value, found := a.table.Lookup(name)
	switch text, is := amqp091.Text(value); {
	case !found:
	case len(choices) > 0 && !slices.Contains(choices, text):
		a.refuse(name, "give one of %s", strings.Join(choices, ", "))
	case !is || len(text) > amqp091.MaxShortString || !utf8.ValidString(text):
		a.refuse(name, "give a string of UTF-8, of %d bytes at most", amqp091.MaxShortString)
	default:
		a.known = append(a.known, amqp091.Field{Name: name, Value: text})
		return &text
	}
	return nil
}

// choice is the first of the choices unless the table has another.
func (a *arguments) choice(name string, choices ...string) string {
	if chosen := a.text(name, choices...); chosen != nil {
		return *chosen
	}
	return choices[0]
}

func (a *arguments) flag(name string) bool {
	value, found := a.table.Lookup(name)
	on, is := value.(bool)
	if found && !is {
		a.refuse(name, "give true or false")
	} else if found {
		a.known = append(a.known, amqp091.Field{Name: name, Value: on})
	}
	return on
}

func (a *arguments) forbid(why string, names ...string) {
	for _, name := range names {
		if value, found := a.table.Lookup(name); found && value != any(false) {
			a.refuse(name, "%s", why)
		}
	}
}

// argumentsOf returns those that mean something.
func argumentsOf(q *controller.Queue) amqp091.Table {
	table, _ := amqp091.ParseTable(q.Arguments) // with none, it has no bytes
	return table
}

var ageUnits = map[byte]int64{'s': 1, 'm': 60, 'h': 3600, 'D': 86400, 'M': 30 * 86400, 'Y': 365 * 86400}

func parseAge(text string) (millis int64, ok bool) {
	if text == "" {
		return 0, false
	}
	count, err := strconv.ParseUint(text[:len(text)-1], 10, 28)
	unit := ageUnits[text[len(text)-1]]
	return int64(count) * unit * 1000, err == nil && unit != 0
}

// specify translates a declaration. If the queue is to read a topic, the caller finds that.
func specify(name exchange.Name, m *amqp091.QueueDeclare) (spec controller.QueueSpec, topic *string, err *amqp091.Error) {
	a := &arguments{table: m.Arguments, of: describe("queue", name)}
	spec = controller.QueueSpec{Name: name, Lanes: 1, Durable: m.Durable && !m.Exclusive}
	kind := a.choice(argQueueType, classic, quorum, stream)
	if kind == classic {
		a.known = nil // so that leaving it out is the same
	} else if property := forbiddenProperty(m); property != "" {
		return spec, nil, amqp091.PreconditionFailed.Errorf("invalid property '%s' for %s", property, a.of)
	}
	for _, arg := range [...]string{"x-quorum-initial-group-size", "x-initial-cluster-size"} {
		if size := a.integer(arg, 1, math.MaxInt32); size != nil {
			spec.Replicas = int(*size)
		}
	}
	a.integer(argConsumerTimeout, 1, maxTTLMillis)
	if kind == stream {
		specifyStream(a, &spec)
	} else {
		specifyPolicy(a, &spec, kind)
		topic = specifyTopic(a, &spec)
	}
	if spec.Policy.AutoDelete = m.AutoDelete; len(a.known) > 0 {
		spec.Arguments = a.known.Sorted().Append(nil)
	}
	return spec, topic, a.err
}

func forbiddenProperty(m *amqp091.QueueDeclare) string {
	switch {
	case m.Exclusive:
		return "exclusive-owner"
	case m.AutoDelete:
		return "auto-delete"
	case !m.Durable:
		return "non-durable"
	case m.Queue == "":
		return "server-named"
	}
	return ""
}

func specifyStream(a *arguments, spec *controller.QueueSpec) {
	a.forbid("a stream does not take it", argMessageTTL, argExpires, argMaxLength, argMaxPriority, argOverflow, argSingleActive,
		argDeadExchange, argDeadKey, argDeliveryLimit, argTopic, argTopicStart)
	spec.Stream = &controller.Retention{Millis: -1, Bytes: -1}
	if size := a.integer(argMaxBytes, 0, math.MaxInt64); size != nil {
		spec.Stream.Bytes = *size
	}
	if age := a.text(argMaxAge); age != nil {
		var ok bool
		if spec.Stream.Millis, ok = parseAge(*age); !ok {
			a.refuse(argMaxAge, "give a number and one of Y, M, D, h, m and s")
		}
	}
}

func specifyPolicy(a *arguments, spec *controller.QueueSpec, kind string) {
	a.forbid("only a stream takes it", argMaxAge)
	p := &spec.Policy
	p.TTLMillis, p.IdleMillis = a.integer(argMessageTTL, 0, maxTTLMillis), a.integer(argExpires, 1, maxTTLMillis)
	p.MaxLength, p.MaxBytes = a.integer(argMaxLength, 0, math.MaxInt64), a.integer(argMaxBytes, 0, math.MaxInt64)
	p.RefusesOverflow = a.choice(argOverflow, "drop-head", "reject-publish", overflowRejectToDLX) != "drop-head" && p.Limited()
	p.SingleActive = a.flag(argSingleActive)
	if p.MaxReturns = a.integer(argDeliveryLimit, -1, math.MaxInt64); p.MaxReturns != nil && *p.MaxReturns < 0 {
		*p.MaxReturns = math.MaxInt64 // it still counts them
	}
	if highest := a.integer(argMaxPriority, 0, controller.MaxLanes-1); highest != nil {
		spec.Lanes = int(*highest) + 1
	}
	if kind == quorum {
		a.forbid("a quorum queue has two priorities without it", argMaxPriority)
		if spec.Lanes, p.Order = 2, controller.TwoToOne; p.MaxReturns == nil {
			p.MaxReturns = new(int64(quorumDeliveryLimit))
		}
	}
	to, key := a.text(argDeadExchange), a.text(argDeadKey)
	insists := a.choice("x-dead-letter-strategy", "at-most-once", "at-least-once") == "at-least-once"
	if to != nil {
		spec.DeadLetter = &controller.DeadLetter{Exchange: *to, Key: key, Insist: insists}
	} else if key != nil {
		a.refuse(argDeadKey, "routing_key_but_no_dlx_defined")
	}
}

func specifyTopic(a *arguments, spec *controller.QueueSpec) (topic *string) {
	if topic = a.text(argTopic); topic == nil {
		a.forbid("it needs "+argTopic, argTopicStart)
		return nil
	}
	if spec.Vhost != exchange.TopicsVhost {
		a.refuse(argTopic, "topics are in vhost '%s' only", exchange.TopicsVhost)
	} else if err := controller.CheckTopicName(*topic); err != nil {
		a.refuse(argTopic, "%v", err)
	}
	a.forbid("a queue that reads a topic does not take it", argMaxLength, argMaxBytes, argMaxPriority, argSingleActive)
	spec.Lanes, spec.Policy.Order, spec.FromStart = 0, controller.InTurn, a.choice(argTopicStart, "next", "first") == "first"
	return topic
}

func inequivalent(name, of string, received, current any) *amqp091.Error {
	show := func(value any) string {
		if value == nil {
			return "none"
		}
		return fmt.Sprintf("'%v'", value)
	}
	return amqp091.PreconditionFailed.Errorf("inequivalent arg '%s' for %s: received %s but current is %s", name, of, show(received), show(current))
}

// compareQueue is nil if a declaration asks for the queue as it is.
func compareQueue(q *controller.Queue, wanted controller.QueueSpec) *amqp091.Error {
	of := describe("queue", q.Name)
	switch {
	case q.Durable != wanted.Durable:
		return inequivalent("durable", of, wanted.Durable, q.Durable)
	case q.Policy.AutoDelete != wanted.Policy.AutoDelete:
		return inequivalent("auto_delete", of, wanted.Policy.AutoDelete, q.Policy.AutoDelete)
	case bytes.Equal(q.Arguments, wanted.Arguments):
		return nil
	}
	current, received := argumentsOf(q), argumentsOf(&controller.Queue{QueueSpec: wanted})
	for _, f := range slices.Concat(received, current) {
		if received.Get(f.Name) != current.Get(f.Name) {
			return inequivalent(f.Name, of, received.Get(f.Name), current.Get(f.Name))
		}
	}
	return nil
}
