package broker

import (
	"slices"

	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/shard"
)

// An Outage is a shard that has no leader, and some of whose nodes are absent.
type Outage struct {
	// Shard 0 is the controller.
	Shard shard.ID
	// Live and Absent divide its nodes. With none live, it cannot be recovered.
	Live, Absent []int32
	// Groups is set if it holds consumer groups.
	Groups     bool
	Partitions []TopicPartitions
	// Queues lists those that have a part in it.
	Queues []exchange.Name
}

// TopicPartitions names some partitions of one topic.
type TopicPartitions struct {
	Topic   string
	Indexes []int32
}

// Outages lists the shards that only an unclean recovery, or the return of absent nodes, can restart.
func (b *Broker) Outages() (outages []Outage) {
	shards := append([]controller.Shard{b.metadata.Council()}, b.metadata.Shards()...)
	position := map[shard.ID]int{}
	for _, s := range shards {
		outage := Outage{Shard: s.ID, Groups: controller.IsHome(s.ID, b.host.Genesis())}
		for _, node := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Nodes(), s.Former)))) {
			if b.options.Mesh.Alive(node) {
				outage.Live = append(outage.Live, node)
			} else {
				outage.Absent = append(outage.Absent, node)
			}
		}
		if b.host.Leader(s.ID).Node == 0 && (len(outage.Absent) > 0 || s.ID == shard.ControllerID && b.controller.AwaitsWitness()) {
			position[s.ID], outages = len(outages), append(outages, outage)
		}
	}
	for _, topic := range b.Topics() {
		for index, p := range topic.Partitions {
			at, affected := position[p.Shard]
			if !affected {
				continue
			}
			list := &outages[at].Partitions
			if len(*list) == 0 || (*list)[len(*list)-1].Topic != topic.Name {
				*list = append(*list, TopicPartitions{Topic: topic.Name})
			}
			last := &(*list)[len(*list)-1]
			last.Indexes = append(last.Indexes, int32(index))
		}
	}
	for _, q := range b.metadata.Queues() {
		for _, id := range q.Shards() {
			if at, affected := position[id]; affected {
				outages[at].Queues = append(outages[at].Queues, q.Name)
			}
		}
	}
	return outages
}

// Recover lets the shards go on from their live replicas, losing what only the absent ones have. It is a
// consent that lasts ten seconds: a shard that can elect a leader without it is left alone.
func (b *Broker) Recover(shards []shard.ID) { b.host.Consent(shards) }
