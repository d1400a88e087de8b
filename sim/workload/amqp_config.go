package workload

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// AMQPConfig is the mix of AMQP clients, which run beside the Kafka ones. Start from [DrawAMQP].
type AMQPConfig struct {
	Enabled bool `toml:"enabled"`

	// Publishers use confirms and TxPublishers use transactions. They send MessagesPerSecond together.
	Publishers        int `toml:"publishers"`
	TxPublishers      int `toml:"tx_publishers"`
	MessagesPerSecond int `toml:"messages_per_second"`

	// Workers compete for one queue, which with Quorum has that type. A consumer settles what it has every
	// HoldMillis on average. It returns RequeuePercent of messages, and rejects RejectPercent.
	Workers        int  `toml:"workers"`
	Quorum         bool `toml:"quorum"`
	HoldMillis     int  `toml:"hold_ms"`
	RequeuePercent int  `toml:"requeue_percent"`
	RejectPercent  int  `toml:"reject_percent"`
	// SlowConsumer adds a worker that stops reading its socket for seconds at a time.
	SlowConsumer bool `toml:"slow_consumer"`
	// LifetimeMillis is how long a channel lasts, on average. At 0 it lasts until it fails.
	LifetimeMillis int `toml:"client_lifetime_ms"`

	// Each of these adds a queue or an exchange, with its clients. Priorities are for the lone consumer's queue.
	Lone          bool   `toml:"lone"`
	Priorities    bool   `toml:"priorities"`
	SingleActive  bool   `toml:"single_active"`
	NoAck         bool   `toml:"no_ack"`
	LateBinding   bool   `toml:"late_binding"`
	TTLMillis     int    `toml:"ttl_ms"`
	Overflow      string `toml:"overflow"`
	DeliveryLimit int    `toml:"delivery_limit"`
	DelayMillis   int    `toml:"max_delay_ms"`
	Requests      bool   `toml:"requests"`
	Stream        bool   `toml:"stream"`
	// Topic has them write to and read from the topic that the other protocols' clients use.
	Topic bool `toml:"topic"`
}

// overflows are the values of [AMQPConfig.Overflow], after "none" in the order of checker.Overflow.
var overflows = []string{"none", "drop-head", "reject-publish", "reject-publish-dlx"}

// DrawAMQP returns a random mix that is not yet enabled.
func DrawAMQP(rng *rand.Rand) AMQPConfig {
	return AMQPConfig{
		Publishers:        between(rng, 1, 2),
		TxPublishers:      pick(rng, 0, 0, 1),
		MessagesPerSecond: between(rng, 10, 14),
		Workers:           pick(rng, 1, 2, 2, 3),
		Quorum:            chance(rng, 30),
		HoldMillis:        pick(rng, 20, 200, 200, 600),
		RequeuePercent:    pick(rng, 0, 5, 15),
		RejectPercent:     pick(rng, 0, 3, 10),
		SlowConsumer:      chance(rng, 20),
		LifetimeMillis:    pick(rng, 0, 6000, 15_000, 15_000),
		Lone:              chance(rng, 60),
		Priorities:        chance(rng, 40),
		SingleActive:      chance(rng, 30),
		NoAck:             chance(rng, 35),
		LateBinding:       chance(rng, 25),
		TTLMillis:         pick(rng, 0, 0, 0, 0, 300, 1500),
		Overflow:          overflows[max(0, between(rng, -4, 3))],
		DeliveryLimit:     pick(rng, 0, 0, 0, 0, 1, 3),
		DelayMillis:       pick(rng, 0, 0, 0, 0, 1000, 5000),
		Requests:          chance(rng, 30),
		Stream:            chance(rng, 40),
		Topic:             chance(rng, 15),
	}
}

func (c AMQPConfig) ranges() []keyRange {
	return []keyRange{
		{"amqp.publishers", c.Publishers, 1, 32},
		{"amqp.tx_publishers", c.TxPublishers, 0, 32},
		{"amqp.messages_per_second", c.MessagesPerSecond, 1, 10_000},
		{"amqp.workers", c.Workers, 1, 16},
		{"amqp.hold_ms", c.HoldMillis, 0, 60_000},
		{"amqp.requeue_percent", c.RequeuePercent, 0, 50},
		{"amqp.reject_percent", c.RejectPercent, 0, 50},
		{"amqp.client_lifetime_ms", c.LifetimeMillis, 0, 3_600_000},
		{"amqp.ttl_ms", c.TTLMillis, 0, 10_000},
		{"amqp.delivery_limit", c.DeliveryLimit, 0, 20},
		{"amqp.max_delay_ms", c.DelayMillis, 0, 20_000},
	}
}

func (c Config) validateAMQP() error {
	switch {
	case !c.AMQP.Enabled:
	case !slices.Contains(overflows, c.AMQP.Overflow):
		return fmt.Errorf("amqp.overflow is %q, but must be one of %q", c.AMQP.Overflow, overflows)
	case c.Lossy:
		return fmt.Errorf("amqp.enabled cannot go with lossy: the checkers of queues excuse no loss")
	}
	return nil
}

// The feats of the AMQP clients. docs/checkers.md describes them.
const (
	confirms         Feat = "confirms"
	txCommits        Feat = "tx-commits"
	returns          Feat = "returns"
	refusals         Feat = "publishes-refused"
	firstDeliveries  Feat = "first-deliveries"
	redeliveries     Feat = "redeliveries"
	gets             Feat = "gets"
	noAckDeliveries  Feat = "no-ack-deliveries"
	vouchedAcks      Feat = "vouched-acks"
	deadRejected     Feat = "dead-rejected"
	deadExpired      Feat = "dead-expired"
	deadOverflowed   Feat = "dead-maxlen"
	deadReturned     Feat = "dead-delivery-limit"
	delayedArrivals  Feat = "delayed-deliveries"
	queuedReplies    Feat = "queued-replies"
	directReplies    Feat = "direct-replies"
	streamDeliveries Feat = "stream-deliveries"
	topicConfirms    Feat = "topic-confirms"
	topicDeliveries  Feat = "topic-deliveries"

	remoteReplies   Feat = "replies-across-nodes"
	secondHolders   Feat = "second-holders"
	unackedAtOutage Feat = "unacked-at-fault"
	acksAfterOutage Feat = "acks-across-fault"
	besideStall     Feat = "deliveries-beside-stall"
)

var amqpFeats = []Feat{
	confirms, txCommits, returns, refusals, firstDeliveries, redeliveries, gets, noAckDeliveries, vouchedAcks,
	deadRejected, deadExpired, deadOverflowed, deadReturned, delayedArrivals, queuedReplies, directReplies,
	streamDeliveries, topicConfirms, topicDeliveries, remoteReplies, secondHolders, unackedAtOutage, acksAfterOutage,
	besideStall,
}

// Minimum is the least that a run must do of each kind of work that is enabled.
func (c AMQPConfig) Minimum() Tally {
	least, need := newMinimum(c.Enabled)
	need(confirms, 150, true)
	need(returns, 1, true)
	need(firstDeliveries, 150, true)
	need(txCommits, 3, c.TxPublishers > 0)
	need(redeliveries, 3, c.RequeuePercent > 0)
	need(gets, 3, c.polls())
	need(noAckDeliveries, 10, c.NoAck)
	need(deadRejected, 1, c.RejectPercent > 0)
	need(deadExpired, 1, c.TTLMillis > 0)
	need(deadOverflowed, 1, c.Overflow == overflows[1] || c.Overflow == overflows[3])
	need(refusals, 1, c.Overflow == overflows[2] || c.Overflow == overflows[3])
	need(deadReturned, 1, c.DeliveryLimit > 0)
	need(delayedArrivals, 5, c.DelayMillis > 0)
	need(queuedReplies, 3, c.Requests)
	need(directReplies, 3, c.Requests)
	need(streamDeliveries, 20, c.Stream)
	need(topicConfirms, 10, c.Topic)
	need(topicDeliveries, 30, c.Topic)
	return least
}

// polls reports whether there is a queue that is read by basic.get alone.
func (c AMQPConfig) polls() bool { return c.TTLMillis > 0 || c.Overflow != overflows[0] }
