package workload

import (
	"slices"
	"time"

	"tercet/node/remoting"
)

const (
	rebalanceInterval = 4 * time.Second
	persistInterval   = 3 * time.Second
)

// A subscription is a group of RocketMQ push consumers.
type subscription struct {
	name   string
	topics []string
	filter filter
	// fromLast starts a queue that has no stored offset at its end.
	orderly, fromLast       bool
	maxRetries, failPercent int
	replies, commitsOnPulls bool
	// shared is set if Kafka members use the group too, and so may keep these out.
	shared bool
}

func (s *subscription) retryTopic() string { return remoting.RetryPrefix + s.name }

func (s *subscription) allTopics() []string { return append(slices.Clone(s.topics), s.retryTopic()) }

func (s *subscription) reads(topic string) bool { return slices.Contains(s.topics, topic) }

// legal has the codes with which a heartbeat or a commit may fail.
func (s *subscription) legal() []remoting.Code {
	if s.shared {
		return append(slices.Clone(away), remoting.NoPermission)
	}
	return away
}

// A consumer is one life of a member.
type consumer struct {
	*subscription
	queues []*queue
	// unsettled asks for a rebalance.
	unsettled bool
	greeting  []byte
	// batch is the most messages that it pulls at once, and rest its mean pause after a pull.
	batch int
	rest  time.Duration
	// handled counts messages.
	handled int
}

type consumerData struct {
	Group         string             `json:"groupName"`
	ConsumeType   string             `json:"consumeType"`
	Model         string             `json:"messageModel"`
	From          string             `json:"consumeFromWhere"`
	Subscriptions []subscriptionData `json:"subscriptionDataSet"`
}

type subscriptionData struct {
	Topic      string `json:"topic"`
	Expression string `json:"subString"`
	Kind       string `json:"expressionType"`
	Version    int64  `json:"subVersion"`
}

// runSubscriber is a member, through all of its lives.
func runSubscriber(c *client, s *subscription) {
	c.awaitTopic(c.w.rocket.topic)
	c.sleep(millis(c.w.rocket.ConsumersStartMillis) - c.now())
	for {
		t, member := c.startConsumer(s)
		if c.awaitFor(c.drawDeath()-c.now(), func() bool { return c.w.phase > running }); c.w.phase > running {
			return
		}
		if chance(c.rng, 30) {
			member.shutDown(t)
		} else {
			c.note("crashes")
			member.end(t, chance(c.rng, 30))
		}
		c.sleep(around(c.rng, time.Second))
	}
}

func (c *client) startConsumer(s *subscription) (thread, *consumer) {
	t := c.newApp(s.allTopics()...)
	member := &consumer{
		subscription: s, unsettled: true, batch: pick(c.rng, 8, 32, 32), rest: millis(pick(c.rng, 100, 400, 800)),
	}
	c.w.rocket.consumers = append(c.w.rocket.consumers, member)
	data := consumerData{Group: s.name, ConsumeType: "CONSUME_PASSIVELY", Model: "CLUSTERING", From: "CONSUME_FROM_FIRST_OFFSET"}
	if s.fromLast {
		data.From = "CONSUME_FROM_LAST_OFFSET"
	}
	version := c.w.env.Loop.Now().UnixMilli()
	for _, topic := range s.topics {
		data.Subscriptions = append(data.Subscriptions, subscriptionData{topic, s.filter.expression, s.filter.kind, version})
	}
	data.Subscriptions = append(data.Subscriptions, subscriptionData{s.retryTopic(), everything.expression, everything.kind, version})
	member.greeting = remoting.JSON(heartbeatBody{ClientID: t.id, Consumers: []consumerData{data}})

	t.serve = func(ch *channel, got *command) {
		if got.Code != remoting.ConsumersChanged || got.Fields["consumerGroup"] != s.name {
			t.fault("%s sent a consumer request %d with %q", ch.address, got.Code, got.Fields)
		}
		member.unsettle(t)
	}
	t.pollRoutes()
	t.every(heartbeatInterval, member.heartbeat)
	t.every(persistInterval, member.persistAll)
	if s.orderly {
		t.every(renewInterval, member.renewLocks)
	}
	t.fork(member.balance)
	return t, member
}

func (c *consumer) heartbeat(t thread) { t.heartbeat(c.greeting, c.legal()) }

func (c *consumer) unsettle(t thread) {
	c.unsettled = true
	t.nudge()
}

// shutDown stores the offsets, gives up the locks and leaves, without waiting for any of that to work.
func (c *consumer) shutDown(t thread) {
	t.note("shuts down")
	t.halt()
	for _, q := range c.queues {
		c.release(t, q)
	}
	for _, name := range t.brokerNames() {
		args := fields{"clientID": t.id, "consumerGroup": c.name}
		t.succeeded(t.invoke(t.masters[name], remoting.Unregister, args, nil, t.timeout()))
	}
	c.end(t, false)
}

func (c *consumer) end(t thread, silent bool) {
	t.exit(silent)
	t.w.rocket.consumers = slices.DeleteFunc(t.w.rocket.consumers, func(other *consumer) bool { return other == c })
}

func (c *consumer) balance(t thread) {
	t.route(c.topics[len(c.topics)-1])
	for c.heartbeat(t); t.w.phase < finishing; t.awaitFor(rebalanceInterval, func() bool { return c.unsettled }) {
		c.unsettled = false
		if share, known := c.share(t); known && c.adopt(t, share) {
			c.heartbeat(t)
		}
	}
}

// share deals the queues out evenly among the members that a broker lists.
func (c *consumer) share(t thread) (share []messageQueue, known bool) {
	for _, topic := range t.watched {
		t.route(topic)
	}
	if len(t.masters) == 0 {
		return nil, false
	}
	x := t.invoke(t.masters[pick(t.rng, t.brokerNames()...)], remoting.ListConsumers, fields{"consumerGroup": c.name}, nil, t.timeout())
	var body struct {
		Members []string `json:"consumerIdList"`
	}
	// The Go client takes any answer for a list.
	if listed := t.succeeded(x, away...) && t.decode(x, &body); !listed {
		return nil, t.dialect == golang && x.answer != nil
	}
	slices.Sort(body.Members)
	if len(slices.Compact(slices.Clone(body.Members))) < len(body.Members) {
		t.fault("%s lists a member twice: %q", x, body.Members)
	}
	own, members := slices.Index(body.Members, t.id), len(body.Members)
	for i := 0; own >= 0 && i < len(t.watched); i++ {
		queues := t.routes[t.watched[i]].readable
		each, spare := len(queues)/members, len(queues)%members
		share = append(share, queues[own*each+min(own, spare):(own+1)*each+min(own+1, spare)]...)
	}
	return share, true
}

// adopt drops the queues that are no longer the member's and starts on the new, and reports whether there were any.
func (c *consumer) adopt(t thread, share []messageQueue) (changed bool) {
	for _, q := range slices.Clone(c.queues) {
		if q.dropped || !slices.Contains(share, q.messageQueue) {
			q.dropped, changed = true, true
			c.queues = slices.DeleteFunc(c.queues, func(other *queue) bool { return other == q })
			c.release(t, q)
		}
	}
	for _, wanted := range share {
		if slices.ContainsFunc(c.queues, func(q *queue) bool { return q.messageQueue == wanted }) {
			continue
		}
		q := &queue{messageQueue: wanted, recorded: -1}
		if c.orderly && !c.lock(t, q) || !c.resume(t, q) {
			continue
		}
		t.note("takes %s from offset %d", q.partition(), q.next)
		c.queues, changed = append(c.queues, q), true
		t.fork(func(t thread) { c.follow(t, q) })
	}
	return changed
}

func (c *consumer) release(t thread, q *queue) {
	t.note("drops %s at offset %d", q.partition(), q.next)
	if c.persist(t, q); c.orderly {
		c.unlock(t, q)
	}
}
