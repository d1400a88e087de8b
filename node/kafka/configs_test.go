package kafka_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
)

const (
	ofTopic  = kmsg.ConfigResourceTypeTopic
	ofBroker = kmsg.ConfigResourceTypeBroker
)

func (w *wire) configs(kind kmsg.ConfigResourceType, name string, names ...string) kmsg.DescribeConfigsResponseResource {
	w.t.Helper()
	return ask[*kmsg.DescribeConfigsResponse](w, &kmsg.DescribeConfigsRequest{
		Version: 4, IncludeSynonyms: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: names}},
	}).Resources[0]
}

// configsFrom lists those of one source, as "name=value".
func configsFrom(source kmsg.ConfigSource, resource kmsg.DescribeConfigsResponseResource) string {
	var listed []string
	for _, config := range resource.Configs {
		if config.Source == source {
			listed = append(listed, config.Name+"="+*config.Value)
		}
	}
	return strings.Join(listed, " ")
}

func (w *wire) wantConfigs(topic, want string) {
	w.t.Helper()
	wantEqual(w.t, "configs", configsFrom(kmsg.ConfigSourceDynamicTopicConfig, w.configs(ofTopic, topic)), want)
}

// editing takes edits such as "set name value" and "delete name".
func editing(kind kmsg.ConfigResourceType, name string, edits ...string) *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, edit := range edits {
		words := strings.Fields(edit)
		op := slices.Index([]string{"set", "delete", "append", "subtract"}, words[0])
		config := kmsg.IncrementalAlterConfigsRequestResourceConfig{Op: kmsg.IncrementalAlterConfigOp(op), Name: words[1]}
		if len(words) > 2 {
			config.Value = &words[2]
		}
		resource.Configs = append(resource.Configs, config)
	}
	return &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
}

func (w *wire) wantEdited(request *kmsg.IncrementalAlterConfigsRequest, want *kerr.Error) {
	w.t.Helper()
	got := ask[*kmsg.IncrementalAlterConfigsResponse](w, request).Resources[0]
	wantCode(w.t, got.ErrorCode, want)
	wantEqual(w.t, "there is a reason", got.ErrorMessage != nil, want != nil)
}

func TestDescribeTopicConfigs(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	created := w.createTopics(newTopic("t", 1, "max.message.bytes=5000", "retention.bytes=-1"))[0]
	w.wantConfigs("t", "max.message.bytes=5000 retention.bytes=-1")
	wantEqual(t, "all configs", len(w.configs(ofTopic, "t").Configs), len(created.Configs))
	var described []string
	for _, config := range w.configs(ofTopic, "t", "max.message.bytes", "cleanup.policy").Configs {
		described = append(described, fmt.Sprint(config.Name, " ", config.ConfigType, config.ReadOnly))
		for _, synonym := range config.ConfigSynonyms {
			described = append(described, fmt.Sprint(synonym.Name, "=", *synonym.Value, " ", synonym.Source))
		}
	}
	wantEqual(t, "configs", strings.Join(described, "; "),
		"cleanup.policy LIST false; log.cleanup.policy=delete DEFAULT_CONFIG; max.message.bytes INT false; "+
			"max.message.bytes=5000 DYNAMIC_TOPIC_CONFIG; message.max.bytes=1048588 DEFAULT_CONFIG")
	wantCode(t, w.configs(ofTopic, "missing").ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, w.configs(kmsg.ConfigResourceTypeClientMetrics, "g").ErrorCode, kerr.InvalidRequest)
}

func TestBrokerConfigs(t *testing.T) {
	t.Parallel()
	w := startNode(t, func(config *node.Config) {
		config.DefaultPartitions, config.AutoCreateTopics, config.Rack, config.AsyncFlush = 7, false, "r", true
	}).dial()
	got := w.configs(ofBroker, "1", "num.partitions", "auto.create.topics.enable", "broker.rack", "log.flush.interval.ms",
		"log.segment.bytes", "message.max.bytes", "min.insync.replicas", "offsets.topic.num.partitions")
	wantEqual(t, "the node's own", configsFrom(kmsg.ConfigSourceStaticBrokerConfig, got),
		"auto.create.topics.enable=false broker.rack=r log.flush.interval.ms=100 log.segment.bytes=4194304 num.partitions=7")
	wantEqual(t, "defaults", configsFrom(kmsg.ConfigSourceDefaultConfig, got),
		"message.max.bytes=1048588 min.insync.replicas=1 offsets.topic.num.partitions=3")
	wantCode(t, w.configs(ofBroker, "2").ErrorCode, kerr.InvalidRequest)
	shared := w.configs(ofBroker, "")
	wantEqual(t, "the cluster's dynamic configs, and the error", fmt.Sprint(shared.Configs, shared.ErrorCode), "[] 0")

	w.wantEdited(editing(ofBroker, "1", "set log.retention.ms 5"), kerr.InvalidRequest)
	w.wantEdited(editing(ofBroker, "", "append log.cleanup.policy compact"), kerr.InvalidRequest)
	w.wantEdited(editing(ofBroker, "1", "delete leader.replication.throttled.rate"), nil)
	w.wantEdited(editing(kmsg.ConfigResourceTypeBrokerLogger, "1", "set root DEBUG"), kerr.InvalidRequest)
}

func TestAlteringConfigs(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	w := n.dial()
	topic := w.createTopic("t", 1, "retention.ms=-1")
	w.wantEdited(editing(ofTopic, "t", "set max.message.bytes 10", "delete retention.ms", "set segment.jitter.ms 5"), nil)
	w.wantRefused(topic.write(0, plain("v")), kerr.MessageTooLarge)
	n.awaitLog("configs=[segment.jitter.ms]")
	w.wantEdited(editing(ofTopic, "t", "delete max.message.bytes"), nil)
	w.wantWritten(topic.write(0, plain("v")), 0)
	w.wantEdited(editing(ofTopic, "t", "append cleanup.policy compact"), nil)
	w.wantEdited(editing(ofTopic, "t", "subtract cleanup.policy delete"), nil)

	for edit, want := range map[string]*kerr.Error{
		"set retention.ms soon":                   kerr.InvalidConfig,
		"set remote.storage.enable true":          kerr.InvalidConfig,
		"set unclean.leader.election.enable true": kerr.InvalidConfig,
		"set retention.ms":                        kerr.InvalidRequest,
		"double retention.ms 1":                   kerr.InvalidRequest,
		"delete segment.jitter.ms":                kerr.InvalidRequest,
		"set retention.ms 1":                      nil,
	} {
		request := editing(ofTopic, "t", "set segment.jitter.ms 6", edit)
		for _, request.ValidateOnly = range []bool{true, want == nil} {
			w.wantEdited(request, want)
		}
	}
	w.wantEdited(editing(ofTopic, "missing", "set segment.jitter.ms 6"), kerr.UnknownTopicOrPartition)
	twice := editing(ofTopic, "t", "set segment.jitter.ms 6")
	twice.Resources = slices.Repeat(twice.Resources, 2)
	w.wantEdited(twice, kerr.InvalidRequest)
	w.wantConfigs("t", "cleanup.policy=compact segment.jitter.ms=5")

	for version := range int16(3) {
		value := fmt.Sprint(version)
		got := ask[*kmsg.AlterConfigsResponse](w, &kmsg.AlterConfigsRequest{
			Version: version, Resources: []kmsg.AlterConfigsRequestResource{{
				ResourceType: ofTopic, ResourceName: "t",
				Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "flush.ms", Value: &value}, {Name: "segment.jitter.ms"}},
			}},
		})
		wantCode(t, got.Resources[0].ErrorCode, nil)
		w.wantConfigs("t", "flush.ms="+value)
	}
}

func TestRacingConfigChangesAllHold(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	nodes[0].dial().createTopic("t", 1)
	const name = "leader.replication.throttled.replicas"
	var wires []*wire
	var want []string
	for i := range 12 {
		wires, want = append(wires, nodes[i%3].dial()), append(want, fmt.Sprint(i+10, ":1"))
	}
	for i, w := range wires {
		w.send(editing(ofTopic, "t", "append "+name+" "+want[i]))
	}
	for _, w := range wires {
		wantCode(t, receive[*kmsg.IncrementalAlterConfigsResponse](w, 1).Resources[0].ErrorCode, nil)
	}
	for _, w := range wires[:3] {
		got := strings.Split(*w.configs(ofTopic, "t", name).Configs[0].Value, ",")
		wantEqual(t, "the list", fmt.Sprint(slices.Sorted(slices.Values(got))), fmt.Sprint(want))
	}
}

func TestListConfigResources(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	w.createTopic("t", 1)
	list := func(version int16, types ...int8) string {
		got := ask[*kmsg.ListConfigResourcesResponse](w, &kmsg.ListConfigResourcesRequest{Version: version, ResourceTypes: types})
		listed := fmt.Sprint(got.ErrorCode)
		for _, resource := range got.ConfigResources {
			listed += fmt.Sprint(" ", resource.Type, ":", resource.Name)
		}
		return listed
	}
	wantEqual(t, "all", list(1), "0 2:t 2:__consumer_offsets 4:1")
	wantEqual(t, "brokers and groups", list(1, 4, 32, 4), "0 4:1")
	wantEqual(t, "client metrics", list(0), "0")
	wantEqual(t, "an unknown type", list(1, 3), fmt.Sprint(kerr.UnsupportedVersion.Code))
}
