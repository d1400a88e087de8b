package kafka

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/controller"
)

var errResourceType = &refusal{kerr.InvalidRequest, "in Tercet only topics, groups and brokers have configs"}

type (
	describedConfig = kmsg.DescribeConfigsResponseResourceConfig
	configSynonym   = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
)

// describeConfigs refreshes for any topic or group, so that a change made through one node shows on the next. Without
// the controller it reports what this node knows.
func (s *Server) describeConfigs(c *call, request *kmsg.DescribeConfigsRequest) {
	l := s.lookup(c, auth.DescribeConfigs)
	l.missing = slices.ContainsFunc(request.Resources, func(r kmsg.DescribeConfigsRequestResource) bool {
		return r.ResourceType == kmsg.ConfigResourceTypeTopic || r.ResourceType == kmsg.ConfigResourceTypeGroupConfig
	})
	l.refresh(func() {
		answers := make([]kmsg.DescribeConfigsResponseResource, len(request.Resources))
		for i, resource := range request.Resources {
			answer := &answers[i]
			answer.ResourceType, answer.ResourceName = resource.ResourceType, resource.ResourceName
			var err error = errTooManyTopics
			if len(request.Resources) <= maxTopicsPerRequest {
				answer.Configs, err = s.configsOf(l, resource)
			}
			answer.ErrorCode, answer.ErrorMessage = adminOutcome(err)
			if len(resource.ConfigNames) > 0 {
				answer.Configs = slices.DeleteFunc(answer.Configs, func(config describedConfig) bool {
					return !slices.Contains(resource.ConfigNames, config.Name)
				})
			}
			for j := 0; j < len(answer.Configs) && !request.IncludeSynonyms; j++ {
				answer.Configs[j].ConfigSynonyms = nil
			}
		}
		c.reply(&kmsg.DescribeConfigsResponse{Resources: answers})
	})
}

func (s *Server) configsOf(l *lookup, resource kmsg.DescribeConfigsRequestResource) ([]describedConfig, error) {
	if err := l.call.check(l.action, configured(resource.ResourceType, resource.ResourceName)); err != nil {
		return nil, err
	}
	ref := topicRef{name: resource.ResourceName}
	switch kind, self := resource.ResourceType, strconv.Itoa(int(s.broker.NodeID())); {
	case kind == kmsg.ConfigResourceTypeTopic && l.topic(ref) == nil:
		return nil, l.notFound(ref)
	case kind == kmsg.ConfigResourceTypeTopic:
		return topicConfigs(l.topic(ref)), nil
	case kind == kmsg.ConfigResourceTypeGroupConfig:
		return describeSettings(s.shares.Settings(resource.ResourceName), kmsg.ConfigSourceGroupConfig, false), nil
	case kind != kmsg.ConfigResourceTypeBroker:
		return nil, errResourceType
	case resource.ResourceName == "":
		return nil, nil // the cluster's dynamic defaults
	case resource.ResourceName != self:
		return nil, &refusal{kerr.InvalidRequest, fmt.Sprintf("this is node %s, which knows only its own configs", self)}
	}
	return s.brokerConfigs(), nil
}

func topicConfigs(topic *controller.Topic) []describedConfig {
	return describeSettings(topic.Settings(), kmsg.ConfigSourceDynamicTopicConfig, topic.ShowsGroups())
}

// describeSettings gives what was set its own source, even if it equals the default. Kafka's tools show, and
// MirrorMaker copies, only those.
func describeSettings(settings []controller.Setting, own kmsg.ConfigSource, readOnly bool) []describedConfig {
	configs := make([]describedConfig, len(settings))
	for i := range settings {
		setting, config := &settings[i], &configs[i]
		*config = describedConfig{
			Name: setting.Name, Value: &setting.Value, ReadOnly: readOnly, IsDefault: !setting.Explicit,
			Source: kmsg.ConfigSourceDefaultConfig, ConfigType: kmsg.ConfigType(setting.Type),
		}
		if setting.Explicit {
			config.Source = own
			config.ConfigSynonyms = []configSynonym{{Name: config.Name, Value: config.Value, Source: config.Source}}
		}
		if setting.BrokerName != "" {
			config.ConfigSynonyms = append(config.ConfigSynonyms,
				configSynonym{Name: setting.BrokerName, Value: &setting.Default, Source: kmsg.ConfigSourceDefaultConfig})
		}
	}
	return configs
}
