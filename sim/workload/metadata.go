package workload

import (
	"cmp"
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

// A clusterView is what one client has learnt from Metadata. It may be stale.
type clusterView struct {
	routes map[checker.Partition]route
	topics map[string]topicView
	// formerNames names the ids of topics that were forgotten and created again.
	formerNames map[[16]byte]string
	// informant is the node that answered last.
	informant string
	// pace spaces out refreshes that come close together; the next is due at nextRefresh.
	pace        backoff
	nextRefresh time.Duration
}

// A route is the way to a partition's leader.
type route struct {
	// address is empty if the leader is unknown.
	address string
	// epoch is -1 if the client's version of Metadata has none.
	epoch int32
}

type topicView struct {
	id         [16]byte
	partitions int
}

func newClusterView() clusterView {
	return clusterView{
		routes: map[checker.Partition]route{}, topics: map[string]topicView{}, formerNames: map[[16]byte]string{},
	}
}

func (c *client) leader(partition checker.Partition) string {
	return c.cluster.routes[partition].address
}

func (c *client) topicID(topic string) [16]byte { return c.cluster.topics[topic].id }

// forgetLeader makes the client ask again before it uses the partition.
func (c *client) forgetLeader(partition checker.Partition) {
	if known, ok := c.cluster.routes[partition]; ok {
		c.cluster.routes[partition] = route{epoch: known.epoch}
	}
}

// anyNode prefers the node that answered last.
func (c *client) anyNode() endpoint {
	if c.cluster.informant != "" && chance(c.rng, 60) {
		return endpoint{address: c.cluster.informant}
	}
	return endpoint{address: pick(c.rng, c.w.env.Bootstrap...)}
}

// createdTopics lists the topics that are safe to ask about: old versions of Metadata create the others.
func (w *Workload) createdTopics() []string { return topicsOf(w.partitions) }

// orAll returns the given partitions or, if there are none, the workload's.
func (w *Workload) orAll(partitions []checker.Partition) []checker.Partition {
	if partitions == nil {
		return w.partitions
	}
	return partitions
}

func topicsOf(partitions []checker.Partition) []string {
	var topics []string
	for _, partition := range partitions {
		if partition.Index == 0 {
			topics = append(topics, partition.Topic)
		}
	}
	return topics
}

// refresh waits for its turn and asks a node for the leaders.
func (c *client) refresh() {
	if wait := c.cluster.nextRefresh - c.now(); wait > 0 {
		c.sleep(wait)
	}
	k := c.startRefresh(nil)
	c.await(func() bool { return k.done })
}

// startRefresh asks a node for the leaders, and calls then, if set, once the view is updated.
func (c *client) startRefresh(then func()) *call {
	view := &c.cluster
	if c.now() > view.nextRefresh+2*time.Second {
		view.pace = backoff{}
	}
	view.nextRefresh = c.now() + view.pace.next(c.rng)
	return c.connect(c.anyNode()).send(metadataRequest(topicsOf(c.w.orAll(c.own))...), 0, func(k *call) {
		c.learn(k)
		if then != nil {
			then()
		}
	})
}

func metadataRequest(topics ...string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	for i := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topics[i]})
	}
	return request
}

// learn updates the view from a finished Metadata call.
func (c *client) learn(k *call) {
	c.cluster.informant = ""
	if k.err != nil {
		return
	}
	c.cluster.informant = k.conn.address
	response := k.response.(*kmsg.MetadataResponse)
	for _, topic := range response.Topics {
		if !k.accepted(topic.ErrorCode, metadataErrors) || topic.Topic == nil {
			continue
		}
		name := *topic.Topic
		if known, ok := c.cluster.topics[name]; ok && known.id != topic.TopicID && name != scratchTopic {
			c.symptom("%s gave topic %s the id %x, but it had %x and was never deleted",
				k, name, topic.TopicID, known.id)
			c.replaceTopic(name, known)
		}
		c.cluster.topics[name] = topicView{topic.TopicID, len(topic.Partitions)}
		for _, listed := range topic.Partitions {
			partition := checker.Partition{Topic: name, Index: listed.Partition}
			// Like the Java client, ignore news of an older epoch.
			known, ok := c.cluster.routes[partition]
			// A partition that was forgotten and added again has the epochs of another shard. A real client
			// would have to be restarted.
			ok = ok && (!c.w.config.Lossy || int(listed.Partition) < c.w.config.Partitions)
			if !k.accepted(listed.ErrorCode, metadataErrors) || ok && listed.LeaderEpoch < known.epoch {
				continue
			}
			next := route{epoch: listed.LeaderEpoch}
			for _, broker := range response.Brokers {
				if broker.NodeID == listed.Leader {
					next.address = hostPort(broker.Host, broker.Port)
				}
			}
			c.cluster.routes[partition] = next
		}
	}
}

func hostPort(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

// named returns the partition that an answer names, by its topic's name or id.
func (c *client) named(topic string, id [16]byte, index int32) checker.Partition {
	for i := 0; topic == "" && i < len(c.w.topics); i++ {
		if c.topicID(c.w.topics[i]) == id {
			topic = c.w.topics[i]
		}
	}
	for i := 0; topic == "" && i < len(c.own); i++ {
		if c.topicID(c.own[i].Topic) == id {
			topic = c.own[i].Topic
		}
	}
	return checker.Partition{Topic: cmp.Or(topic, c.cluster.formerNames[id]), Index: index}
}

// byTopic sorts items, each of one partition, into the per-topic lists that requests are made of.
func byTopic[Item any](items []Item, topicOf func(Item) string) [][]Item {
	var lists [][]Item
next:
	for _, item := range items {
		for i, list := range lists {
			if topicOf(list[0]) == topicOf(item) {
				lists[i] = append(list, item)
				continue next
			}
		}
		lists = append(lists, []Item{item})
	}
	return lists
}

func topicOf(partition checker.Partition) string { return partition.Topic }
