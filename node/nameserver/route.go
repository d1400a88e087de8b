package nameserver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"tercet/node/remoting"
)

// Every queue is under one broker name, with its partition as its id. The alias offers the same queues for
// writing on another node, because a producer retries a failed send only under another name.
const (
	BrokerName = "tercet"
	AliasName  = "tercet-alias"
)

// TemplateQueues is the most queues that a topic gets when a send creates it.
const TemplateQueues = 8

const readWrite = remoting.PermRead | remoting.PermWrite

// Rank orders nodes for one client. Its routes name the first two. Every name server ranks alike, and a node's
// loss moves only the clients that used it.
func Rank[N any](clientHost string, nodes []N, idOf func(N) int32) {
	weight := func(node N) uint64 { return xxhash.Sum64String(clientHost + "/" + strconv.Itoa(int(idOf(node)))) }
	slices.SortFunc(nodes, func(a, b N) int { return cmp.Compare(weight(a), weight(b)) })
}

// servingFor lists the brokers that are fit for clients, in one client's order.
func (v *view) servingFor(clientHost string) []*registered {
	serving := slices.DeleteFunc(slices.Clone(v.brokers), func(b *registered) bool { return !b.serving || v.topics == nil })
	Rank(clientHost, serving, func(b *registered) int32 { return b.node })
	return serving
}

// queuesOf also answers for the topics that clients ask about before they exist, or that never do.
func (v *view) queuesOf(topic string, settings Settings) Queues {
	queues, exists := v.topics[topic]
	switch {
	case exists:
		return queues
	case topic == remoting.TemplateTopic && settings.AutoCreate, topic == settings.Cluster, topic == BrokerName:
		return Queues{Read: TemplateQueues, Write: TemplateQueues, Perm: readWrite | remoting.PermInherit}
	case strings.HasPrefix(topic, remoting.RetryPrefix), topic == remoting.TraceTopic, topic == settings.Cluster+remoting.ReplySuffix:
		return Queues{Read: 1, Write: 1, Perm: readWrite}
	}
	return Queues{}
}

type brokerData struct {
	Addresses map[int]string `json:"brokerAddrs"`
	Name      string         `json:"brokerName"`
	Cluster   string         `json:"cluster"`
}

type queueData struct {
	Name    string `json:"brokerName"`
	Perm    int32  `json:"perm"`
	Read    int32  `json:"readQueueNums"`
	SysFlag int32  `json:"topicSysFlag"`
	Write   int32  `json:"writeQueueNums"`
}

func (v *view) route(request *remoting.Command, serving []*registered) *remoting.Command {
	topic, first := request.Fields["topic"], serving[0]
	queues := v.queuesOf(topic, first.Settings)
	if queues == (Queues{}) {
		return request.Response(remoting.NoTopic, fmt.Sprintf("no route for the topic %.200q", topic))
	}
	brokers := []brokerData{{map[int]string{0: first.address}, BrokerName, first.Cluster}}
	lists := []queueData{{Name: BrokerName, Perm: queues.Perm, Read: queues.Read, Write: queues.Write}}
	if first.Alias && len(serving) > 1 && serving[1].address != first.address {
		alias := queueData{Name: AliasName, Perm: queues.Perm & remoting.PermWrite, Write: queues.Write}
		if topic == remoting.TemplateTopic {
			alias.Read = queues.Read // a producer that borrows this route writes to no more queues than it could read
		}
		brokers, lists = append(brokers, brokerData{map[int]string{0: serving[1].address}, AliasName, first.Cluster}), append(lists, alias)
	}
	return answer(request, map[string]any{"brokerDatas": brokers, "filterServerTable": struct{}{}, "queueDatas": lists})
}

// clusterInfo lists the other nodes as slaves, so that a command for the cluster is sent once.
func clusterInfo(request *remoting.Command, serving []*registered) *remoting.Command {
	data := brokerData{map[int]string{}, BrokerName, serving[0].Cluster}
	for i, b := range serving {
		data.Addresses[i] = b.address
	}
	return answer(request, map[string]any{
		"brokerAddrTable":  map[string]brokerData{BrokerName: data},
		"clusterAddrTable": map[string][]string{data.Cluster: {BrokerName}},
	})
}

func (v *view) listTopics(request *remoting.Command, settings Settings) *remoting.Command {
	names := []string{}
	switch {
	case request.Code == remoting.ListSystemTopics:
		names = append(names, settings.Cluster, BrokerName, settings.Cluster+remoting.ReplySuffix, remoting.TemplateTopic,
			remoting.TraceTopic, remoting.AbandonedTopic)
	case request.Code == remoting.ListTopics || request.Fields["cluster"] == settings.Cluster:
		names = append(names, slices.Sorted(maps.Keys(v.topics))...)
	}
	return answer(request, map[string]any{"topicList": names})
}

func answer(request *remoting.Command, body any) *remoting.Command {
	response := request.Response(remoting.Success, "")
	response.Body = remoting.JSON(body)
	return response
}
