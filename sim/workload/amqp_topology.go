package workload

import (
	"slices"

	"tercet/checker"
	"tercet/node/amqp091"
)

const (
	workQueue    = "work"
	deadQueue    = "dead"
	loneQueue    = "ordered"
	singleQueue  = "single"
	noAckQueue   = "fast"
	lateQueue    = "late"
	ttlQueue     = "expiring"
	boundedQueue = "bounded"
	limitedQueue = "limited"
	requestQueue = "requests"
	streamQueue  = "ledger"
	topicQueue   = "bridge"
	// mailbox is the checkers' name for every reply queue.
	mailbox = "mailbox"

	directExchange  = "jobs"
	topicExchange   = "events"
	fanoutExchange  = "everyone"
	headersExchange = "shapes"
	spareExchange   = "spare"
	delayedExchange = "later"
	deadExchange    = "graveyard"
	topicsExchange  = "tercet.topics"

	lateKey     = "pair"
	maxPriority = 3
	maxLength   = 3
	// quorumDeliveryLimit is what a queue of that type has by default.
	quorumDeliveryLimit = 20
)

// An amqpQueue is what the checkers know of a queue, and the arguments that make it so.
type amqpQueue struct {
	checker.Queue
	arguments amqp091.Table
}

func (q amqpQueue) declaration() amqp091.Method {
	return &amqp091.QueueDeclare{Queue: q.Name, Durable: true, Arguments: q.arguments}
}

// table takes names and values in turn.
func table(pairs ...any) (t amqp091.Table) {
	for i := 0; i < len(pairs); i += 2 {
		t = t.With(pairs[i].(string), pairs[i+1])
	}
	return t
}

// amqpBindings has every binding. Those of queues that a run lacks are left out.
var amqpBindings = []amqp091.QueueBind{
	{Exchange: directExchange, Key: lateKey, Queue: workQueue},
	{Exchange: directExchange, Key: lateKey, Queue: loneQueue},
	{Exchange: directExchange, Key: "full", Queue: boundedQueue},
	{Exchange: directExchange, Key: "full", Queue: singleQueue},
	{Exchange: directExchange, Key: "brief", Queue: ttlQueue},
	{Exchange: directExchange, Key: "risky", Queue: limitedQueue},
	{Exchange: directExchange, Key: "risky", Queue: noAckQueue},
	{Exchange: topicExchange, Key: "order.*", Queue: loneQueue},
	{Exchange: topicExchange, Key: "#.eu", Queue: workQueue},
	{Exchange: topicExchange, Key: "order.#", Queue: workQueue},
	{Exchange: topicExchange, Key: "*.alert.#", Queue: noAckQueue},
	{Exchange: fanoutExchange, Queue: workQueue},
	{Exchange: fanoutExchange, Queue: loneQueue},
	{Exchange: fanoutExchange, Queue: singleQueue},
	{Exchange: fanoutExchange, Queue: streamQueue},
	{Exchange: headersExchange, Queue: loneQueue, Arguments: table("shape", "round", "size", int32(1))},
	{Exchange: headersExchange, Queue: workQueue, Arguments: table("x-match", "any", "shape", "round", "color", "red")},
	{Exchange: spareExchange, Queue: noAckQueue},
	{Exchange: delayedExchange, Key: "soon", Queue: workQueue},
	{Exchange: delayedExchange, Key: "soon", Queue: streamQueue},
	{Exchange: deadExchange, Queue: deadQueue},
	{Exchange: deadExchange, Queue: streamQueue},
}

// An amqpRoute is an address, and the queues that it must reach.
type amqpRoute struct {
	exchange, key string
	headers       amqp091.Table
	queues        []string
}

// amqpRoutes gives the answers as a table, so that the checkers share no mistake with a router.
var amqpRoutes = []amqpRoute{
	{"", workQueue, nil, []string{workQueue}},
	{"", loneQueue, table("CC", []any{noAckQueue, "nowhere"}), []string{loneQueue, noAckQueue}},
	{directExchange, lateKey, nil, []string{workQueue, loneQueue}},
	{directExchange, "full", nil, []string{boundedQueue, singleQueue}},
	{directExchange, "brief", nil, []string{ttlQueue}},
	{directExchange, "risky", nil, []string{limitedQueue, noAckQueue}},
	{topicExchange, "order.eu", nil, []string{workQueue, loneQueue}},
	{topicExchange, "order.alert.us", nil, []string{workQueue, noAckQueue}},
	{topicExchange, "all.us", nil, []string{workQueue, loneQueue, singleQueue, streamQueue}},
	{fanoutExchange, "any", nil, []string{workQueue, loneQueue, singleQueue, streamQueue}},
	{headersExchange, "", table("shape", "round", "size", int64(1)), []string{workQueue, loneQueue}},
	{headersExchange, "", table("shape", "flat", "size", int64(1), "color", "red"), []string{workQueue}},
	{headersExchange, "", table("shape", "flat"), []string{noAckQueue}},
	{delayedExchange, "soon", nil, []string{workQueue, streamQueue}},
}

var unroutable = amqpRoute{exchange: topicExchange, key: "orders.us"}

func (a *amqpState) planTopology() {
	add := func(enabled bool, q checker.Queue, arguments ...any) {
		if enabled {
			a.queues = append(a.queues, amqpQueue{q, table(arguments...)})
		}
	}
	add(true, checker.Queue{Name: deadQueue})
	add(a.Stream, checker.Queue{Name: streamQueue, Stream: true}, "x-queue-type", "stream")
	dead := a.existing([]string{deadQueue, streamQueue})
	mortal := func(enabled bool, q checker.Queue, arguments ...any) {
		q.DeadLetters = dead
		add(enabled, q, append(arguments, "x-dead-letter-exchange", deadExchange)...)
	}
	mortal(!a.Quorum, checker.Queue{Name: workQueue})
	mortal(a.Quorum, checker.Queue{Name: workQueue, DeliveryLimit: quorumDeliveryLimit}, "x-queue-type", "quorum")
	mortal(a.Lone && !a.Priorities, checker.Queue{Name: loneQueue, Lone: true})
	mortal(a.Lone && a.Priorities, checker.Queue{Name: loneQueue, Lone: true}, "x-max-priority", int32(maxPriority))
	mortal(a.TTLMillis > 0, checker.Queue{Name: ttlQueue, TTL: millis(a.TTLMillis)}, "x-message-ttl", int32(a.TTLMillis))
	mortal(a.DeliveryLimit > 0, checker.Queue{Name: limitedQueue, DeliveryLimit: a.DeliveryLimit},
		"x-delivery-limit", int32(a.DeliveryLimit))
	overflow := slices.Index(overflows, a.Overflow)
	mortal(overflow > 0, checker.Queue{Name: boundedQueue, MaxLength: maxLength, Overflow: checker.Overflow(overflow - 1)},
		"x-max-length", int32(maxLength), "x-overflow", a.Overflow)
	add(a.SingleActive, checker.Queue{Name: singleQueue, SingleActive: true}, "x-single-active-consumer", true)
	add(a.NoAck, checker.Queue{Name: noAckQueue})
	add(a.LateBinding, checker.Queue{Name: lateQueue})
	add(a.Requests, checker.Queue{Name: requestQueue})
	add(a.Topic, checker.Queue{Name: topicQueue, Topic: a.topic, Lone: true}, "x-topic", a.topic, "x-topic-start", "first")

	for _, route := range amqpRoutes {
		route.queues = a.existing(route.queues)
		if len(route.queues) > 0 && (route.exchange != delayedExchange || a.DelayMillis > 0) {
			a.routes = append(a.routes, route)
		}
	}
}

// queue returns a queue with no name if the run lacks it.
func (a *amqpState) queue(name string) amqpQueue {
	if i := slices.IndexFunc(a.queues, func(q amqpQueue) bool { return q.Name == name }); i >= 0 {
		return a.queues[i]
	}
	return amqpQueue{}
}

func (a *amqpState) existing(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return a.queue(name).Name == "" })
}

// declarations makes all but the topic's queue and the late binding.
func (a *amqpState) declarations() (methods []amqp091.Method) {
	exchange := func(name, kind string, arguments ...any) {
		methods = append(methods, &amqp091.ExchangeDeclare{Exchange: name, Type: kind, Durable: true, Arguments: table(arguments...)})
	}
	exchange(directExchange, "direct")
	exchange(topicExchange, "topic")
	exchange(fanoutExchange, "fanout")
	exchange(spareExchange, "fanout")
	exchange(headersExchange, "headers", "alternate-exchange", spareExchange)
	exchange(delayedExchange, "x-delayed-message", "x-delayed-type", "direct")
	exchange(deadExchange, "fanout")
	methods = append(methods, &amqp091.ExchangeBind{Source: topicExchange, Destination: fanoutExchange, Key: "all.#"})
	for _, q := range a.queues {
		if q.Topic == "" {
			methods = append(methods, q.declaration())
		}
	}
	for _, binding := range amqpBindings {
		if a.queue(binding.Queue).Name != "" {
			methods = append(methods, &binding)
		}
	}
	return methods
}
