package workload

import (
	"math/rand/v2"
	"time"
)

// The brokers' settings that the RocketMQ clients count on. They are RocketMQ's, scaled down to fit a run.
const (
	LockLife      = 9 * time.Second
	MemberLife    = 16 * time.Second
	CheckAfter    = time.Second
	CheckInterval = 700 * time.Millisecond
	MaxChecks     = 4
)

// DelayLevels returns the delays of levels 1 and up.
func DelayLevels() []time.Duration {
	return []time.Duration{millis(100), millis(300), millis(500), millis(1200), millis(2000), millis(4000)}
}

// RocketConfig is the mix of RocketMQ clients, which run beside the Kafka ones. Start from [DrawRocket].
type RocketConfig struct {
	Enabled bool `toml:"enabled"`

	// NameServers is the number of standalone ones. Clients list them all and, with ListEmbedded or if there
	// are none, the nodes' own.
	NameServers     int  `toml:"name_servers"`
	ListEmbedded    bool `toml:"list_embedded"`
	HeartbeatMillis int  `toml:"name_server_heartbeat_ms"`
	Alias           bool `toml:"alias"`
	RoutePollMillis int  `toml:"route_poll_ms"`
	// SilenceBroker ends the run by pausing one of three or more nodes, which the name servers must then drop.
	SilenceBroker bool `toml:"silence_broker"`

	// Producers send MessagesPerSecond together. The percentages are of their sends, and the rest are plain.
	Producers          int `toml:"producers"`
	MessagesPerSecond  int `toml:"messages_per_second"`
	BatchPercent       int `toml:"batch_percent"`
	TimerPercent       int `toml:"timer_percent"`
	TransactionPercent int `toml:"transaction_percent"`
	RequestPercent     int `toml:"request_percent"`
	MaxDelayMillis     int `toml:"max_delay_ms"`
	// LatePercent of transactions get a second decision, against the first.
	LatePercent int `toml:"late_percent"`

	// Groups consume concurrently and OrderlyGroups under locks, with GroupMembers each. They fail to handle
	// FailPercent of RocketMQ's messages, and begin at ConsumersStartMillis.
	Groups               int `toml:"groups"`
	OrderlyGroups        int `toml:"orderly_groups"`
	GroupMembers         int `toml:"group_members"`
	FailPercent          int `toml:"fail_percent"`
	ConsumersStartMillis int `toml:"consumers_start_ms"`
	// MovingGroup adds a group that takes turns on RocketMQ and on Kafka.
	MovingGroup bool `toml:"moving_group"`
	// LifetimeMillis is how long a client's process lasts, on average. At 0 it lasts for good.
	LifetimeMillis int `toml:"client_lifetime_ms"`
}

// DrawRocket returns a random mix that is not yet enabled.
func DrawRocket(rng *rand.Rand) RocketConfig {
	c := RocketConfig{
		NameServers:        pick(rng, 0, 0, 1, 2),
		ListEmbedded:       chance(rng, 50),
		HeartbeatMillis:    pick(rng, 500, 1000, 2000, 2000),
		Alias:              chance(rng, 80),
		RoutePollMillis:    pick(rng, 2000, 5000, 8000),
		Producers:          between(rng, 1, 2),
		MessagesPerSecond:  between(rng, 5, 8),
		BatchPercent:       pick(rng, 0, 10, 10),
		TimerPercent:       pick(rng, 0, 15, 15, 35),
		TransactionPercent: pick(rng, 0, 15, 15, 35),
		RequestPercent:     pick(rng, 0, 10),
		MaxDelayMillis:     pick(rng, 1500, 4000, 10_000),
		LatePercent:        pick(rng, 0, 20, 50),
		Groups:             pick(rng, 0, 1, 1),
		OrderlyGroups:      pick(rng, 0, 0, 0, 1),
		GroupMembers:       pick(rng, 1, 2, 2, 2, 2, 3),
		FailPercent:        pick(rng, 0, 5, 5, 15),
		MovingGroup:        chance(rng, 20),
		SilenceBroker:      chance(rng, 20),
		LifetimeMillis:     pick(rng, 0, 8000, 20_000),
	}
	if c.Groups == 0 {
		c.OrderlyGroups = 1
	}
	return c
}

func (c RocketConfig) ranges() []keyRange {
	const hour = 3_600_000
	return []keyRange{
		{"rocketmq.name_servers", c.NameServers, 0, 5},
		{"rocketmq.name_server_heartbeat_ms", c.HeartbeatMillis, 100, 5000},
		{"rocketmq.route_poll_ms", c.RoutePollMillis, 100, 60_000},
		{"rocketmq.producers", c.Producers, 1, 32},
		{"rocketmq.messages_per_second", c.MessagesPerSecond, 1, 10_000},
		{"rocketmq.batch_percent", c.BatchPercent, 0, 100},
		{"rocketmq.timer_percent", c.TimerPercent, 0, 100},
		{"rocketmq.transaction_percent", c.TransactionPercent, 0, 100},
		{"rocketmq.request_percent", c.RequestPercent, 0, 100},
		{"rocketmq.max_delay_ms", c.MaxDelayMillis, 1, 60_000},
		{"rocketmq.late_percent", c.LatePercent, 0, 100},
		{"rocketmq.groups", c.Groups, 0, 8},
		{"rocketmq.orderly_groups", c.OrderlyGroups, 0, 8},
		{"rocketmq.group_members", c.GroupMembers, 1, 16},
		{"rocketmq.fail_percent", c.FailPercent, 0, 50},
		{"rocketmq.consumers_start_ms", c.ConsumersStartMillis, 0, hour},
		{"rocketmq.client_lifetime_ms", c.LifetimeMillis, 0, hour},
	}
}
