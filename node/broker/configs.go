package broker

import (
	"errors"
	"time"

	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/peer"
	"tercet/node/shard"
)

// ErrConfigsFixed is definite.
var ErrConfigsFixed = errors.New("configs cannot be changed until every node has been upgraded")

// DefaultTopic is what a topic that asks for nothing gets, without a name or partitions.
func (b *Broker) DefaultTopic() *controller.Topic {
	return &controller.Topic{ReplicationFactor: b.metadata.DefaultReplication()}
}

// GroupConfig is what this node's coordinators go by.
func (b *Broker) GroupConfig() group.Config { return b.options.Groups }

// ConfigureTopic changes a topic's configs, wholly or not at all. If another change overtakes it, it is made
// again on top of that one.
func (b *Broker) ConfigureTopic(name string, change controller.ConfigChange, validateOnly bool, timeout time.Duration,
	done func(error),
) {
	deadline := b.loop.Uptime() + timeout
	b.Refresh(func(err error) {
		var command controller.Command
		if err == nil {
			command.Configure, err = b.reconfiguration(name, change)
		}
		if err != nil || validateOnly {
			done(err)
			return
		}
		b.submitChange(command, timeout, func(err error) {
			switch left := deadline - b.loop.Uptime(); {
			case err == nil:
				b.options.Logger.Info("changed a topic's configs", "topic", name, "configs", command.Configure.To)
				b.warnOfInert(name, command.Configure.To)
				done(nil)
			case !errors.Is(err, controller.ErrConfigChanged):
				done(err)
			case left <= 0:
				done(shard.ErrTimeout)
			default:
				b.ConfigureTopic(name, change, false, left, done)
			}
		})
	})
}

func (b *Broker) reconfiguration(name string, change controller.ConfigChange) (*controller.Reconfiguration, error) {
	switch topic := b.Topic(name); {
	case !b.Supports(peer.LevelTransactions):
		return nil, ErrConfigsFixed
	case topic != nil:
		return topic.Reconfigure(change)
	case name == controller.OffsetsTopicName:
		return nil, controller.ErrOffsetsTopic
	}
	return nil, controller.ErrUnknownTopic
}

func (b *Broker) warnOfInert(topic string, config controller.TopicConfig) {
	if inert := config.Inert(); len(inert) > 0 {
		b.options.Logger.Warn("these configs have no effect", "topic", topic, "configs", inert)
	}
}
