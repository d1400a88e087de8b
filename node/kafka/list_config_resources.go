package kafka

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
)

// listConfigResources lists topics, nodes and the groups that have configs set. Nothing of Kafka's other kinds has
// configs here, and version 0 can ask only for one of those.
func (s *Server) listConfigResources(c *call, request *kmsg.ListConfigResourcesRequest) {
	response := kmsg.NewPtrListConfigResourcesResponse()
	if response.ErrorCode = errorCode(c.check(auth.DescribeConfigs, auth.Cluster())); response.ErrorCode != 0 {
		c.reply(response)
		return
	}
	if slices.ContainsFunc(request.ResourceTypes, isUnknownResourceType) {
		response.ErrorCode = kerr.UnsupportedVersion.Code
		c.reply(response)
		return
	}
	offer := func(kind kmsg.ConfigResourceType, name string) {
		if request.Version > 0 && (len(request.ResourceTypes) == 0 || slices.Contains(request.ResourceTypes, int8(kind))) {
			response.ConfigResources = append(response.ConfigResources,
				kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
		}
	}
	request.ResourceTypes = slices.Compact(slices.Sorted(slices.Values(request.ResourceTypes)))
	for _, topic := range s.allTopics() {
		offer(kmsg.ConfigResourceTypeTopic, topic.Name)
	}
	for _, node := range s.broker.Nodes() {
		offer(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(node.ID)))
	}
	for _, name := range s.shares.Configured() {
		offer(kmsg.ConfigResourceTypeGroupConfig, name)
	}
	c.reply(response)
}

func isUnknownResourceType(number int8) bool {
	return !slices.Contains([]kmsg.ConfigResourceType{
		kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger,
		kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig,
	}, kmsg.ConfigResourceType(number))
}
