package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/controller"
)

var errOnlyTopicConfigs = &refusal{kerr.InvalidRequest, "only topics have configs that can be described"}

// describeConfigs reports topics' configs, as read-only: they are set when a topic is created.
func (s *Server) describeConfigs(c *call, request *kmsg.DescribeConfigsRequest) {
	l := &lookup{broker: s.broker}
	for _, resource := range request.Resources {
		if resource.ResourceType == kmsg.ConfigResourceTypeTopic {
			l.expect(s.broker.Topic(resource.ResourceName), 0)
		}
	}
	l.refresh(func() {
		answers := make([]kmsg.DescribeConfigsResponseResource, len(request.Resources))
		for i, resource := range request.Resources {
			answer := &answers[i]
			answer.ResourceType, answer.ResourceName = resource.ResourceType, resource.ResourceName
			var err error
			switch topic := s.broker.Topic(resource.ResourceName); {
			case len(request.Resources) > maxTopicsPerRequest:
				err = errTooManyTopics
			case resource.ResourceType != kmsg.ConfigResourceTypeTopic:
				err = errOnlyTopicConfigs
			case topic == nil:
				err = l.notFound(topicRef{name: resource.ResourceName})
			default:
				answer.Configs = describeSettings(topic, resource.ConfigNames, request.IncludeSynonyms)
			}
			answer.ErrorCode, answer.ErrorMessage = adminOutcome(err)
		}
		c.reply(&kmsg.DescribeConfigsResponse{Resources: answers})
	})
}

// describeSettings lists the named settings, or all of them if none is named.
func describeSettings(
	topic *controller.Topic, names []string, withSynonyms bool,
) []kmsg.DescribeConfigsResponseResourceConfig {
	var configs []kmsg.DescribeConfigsResponseResourceConfig
	for _, setting := range topic.Settings() {
		if len(names) > 0 && !slices.Contains(names, setting.Name) {
			continue
		}
		config := kmsg.DescribeConfigsResponseResourceConfig{
			Name: setting.Name, Value: new(setting.Value), ReadOnly: true,
			IsDefault: !setting.Explicit, Source: configSource(setting),
		}
		if withSynonyms {
			config.ConfigSynonyms = []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				{Name: config.Name, Value: config.Value, Source: config.Source},
			}
		}
		configs = append(configs, config)
	}
	return configs
}

// configSource matters to Kafka's tools, which show only what the user set.
func configSource(setting controller.Setting) kmsg.ConfigSource {
	if setting.Explicit {
		return kmsg.ConfigSourceDynamicTopicConfig
	}
	return kmsg.ConfigSourceDefaultConfig
}
