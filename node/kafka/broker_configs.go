package kafka

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/txn"
)

// asyncFlushMillis is how long the log leaves an acknowledged write unsynced, if it may.
const asyncFlushMillis = 100

// Settings are those of the node's that the server reports, and has no other use for.
type Settings struct {
	DataDir, Rack       string
	Address, Advertised string
	// Protocol is the listener's security.protocol. Empty is PLAINTEXT.
	Protocol     string
	SegmentBytes int
	AsyncFlush   bool
}

// brokerConfigs lists, by name, what is true of this node under Kafka's names. What the node's own settings decide
// is static, and the rest is a default. Nothing can be changed while it runs.
func (s *Server) brokerConfigs() []describedConfig {
	configs := map[string]describedConfig{}
	from := func(source kmsg.ConfigSource) func(string, controller.ConfigType, any) {
		return func(name string, kind controller.ConfigType, value any) {
			text := new(fmt.Sprint(value))
			configs[name] = describedConfig{
				Name: name, Value: text, ReadOnly: true, IsDefault: source == kmsg.ConfigSourceDefaultConfig, Source: source,
				ConfigType: kmsg.ConfigType(kind), ConfigSynonyms: []configSynonym{{Name: name, Value: text, Source: source}},
			}
		}
	}
	fixed, static := from(kmsg.ConfigSourceDefaultConfig), from(kmsg.ConfigSourceStaticBrokerConfig)
	b, own, topic := s.broker, &s.settings, s.broker.DefaultTopic()
	for _, setting := range topic.Settings() {
		if setting.BrokerName != "" {
			fixed(setting.BrokerName, setting.Type, setting.Default)
		}
	}
	fixed("connections.max.idle.ms", controller.LongConfig, idleTimeout.Milliseconds())
	fixed("default.replication.factor", controller.IntConfig, topic.ReplicationFactor)
	fixed("delete.topic.enable", controller.BooleanConfig, true)
	fixed("auto.leader.rebalance.enable", controller.BooleanConfig, true)
	fixed("fetch.max.bytes", controller.IntConfig, maxFetchBytes)
	fixed("group.max.session.timeout.ms", controller.IntConfig, group.MaxSessionTimeout.Milliseconds())
	fixed("group.max.size", controller.IntConfig, group.MaxMembers)
	fixed("log.cleaner.enable", controller.BooleanConfig, true)
	fixed("log.retention.hours", controller.IntConfig, topic.Retention().Millis/time.Hour.Milliseconds())
	fixed("max.incremental.fetch.session.cache.slots", controller.IntConfig, maxSessions)
	fixed("max.request.partition.size.limit", controller.IntConfig, maxDescribedPartitions)
	fixed("offset.metadata.max.bytes", controller.IntConfig, group.MaxOffsetMetadataBytes)
	fixed("offsets.topic.num.partitions", controller.IntConfig, b.HomeCount())
	fixed("offsets.topic.replication.factor", controller.ShortConfig, topic.ReplicationFactor)
	fixed("remote.log.storage.system.enable", controller.BooleanConfig, false)
	fixed("socket.request.max.bytes", controller.IntConfig, produceFrameBytes)
	fixed("transaction.max.timeout.ms", controller.IntConfig, txn.MaxTimeout.Milliseconds())
	fixed("transaction.state.log.num.partitions", controller.IntConfig, b.HomeCount())
	fixed("transaction.state.log.replication.factor", controller.ShortConfig, topic.ReplicationFactor)
	fixed("transactional.id.expiration.ms", controller.IntConfig, txn.IdleLife.Milliseconds())

	scheme := cmp.Or(own.Protocol, "PLAINTEXT") + "://"
	static("advertised.listeners", controller.ListConfig, scheme+own.Advertised)
	static("auto.create.topics.enable", controller.BooleanConfig, b.AutoCreates())
	static("broker.id", controller.IntConfig, b.NodeID())
	static("group.consumer.session.timeout.ms", controller.IntConfig, b.GroupConfig().ConsumerSessionTimeout.Milliseconds())
	static("group.initial.rebalance.delay.ms", controller.IntConfig, b.GroupConfig().InitialRebalanceDelay.Milliseconds())
	static("group.min.session.timeout.ms", controller.IntConfig, b.GroupConfig().MinSessionTimeout.Milliseconds())
	static("listeners", controller.ListConfig, scheme+own.Address)
	static("log.dirs", controller.ListConfig, own.DataDir)
	static("log.segment.bytes", controller.IntConfig, own.SegmentBytes)
	static("node.id", controller.IntConfig, b.NodeID())
	static("num.partitions", controller.IntConfig, b.PartitionsOf(controller.TopicSpec{Partitions: controller.Default}))
	static("offsets.retention.minutes", controller.IntConfig, int64(b.GroupConfig().OffsetRetention/time.Minute))
	if own.Rack != "" {
		static("broker.rack", controller.StringConfig, own.Rack)
	}
	if own.AsyncFlush {
		static("log.flush.interval.messages", controller.LongConfig, int64(math.MaxInt64))
		static("log.flush.interval.ms", controller.LongConfig, asyncFlushMillis)
	}
	var sorted []describedConfig
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		sorted = append(sorted, configs[name])
	}
	return sorted
}
