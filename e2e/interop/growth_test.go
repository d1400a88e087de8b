package interop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/e2e/cluster"
)

const (
	wideTopic, widePartitions = "wide", 30
	defaultReplicas           = 3
)

// TestGrowAndShrink takes a cluster from one node to three, to five and back to three, under traffic in every protocol.
func TestGrowAndShrink(t *testing.T) {
	r := newTercetRig(t, 1)
	r.client = franzGo
	r.client.codecs = allCodecs[:1]
	nodes := slices.Clone(r.cluster.Nodes)
	for id := int32(2); id <= 5; id++ {
		nodes = append(nodes, r.joiner(id, nodes[id/4])) // the last two join through one that has itself joined
	}
	// AMQP and RocketMQ clients learn of no node by themselves, so they are given all five. Kafka's know only the first.
	everyNode := &cluster.Cluster{Nodes: nodes}

	admin := kadm.NewClient(r.newClient())
	for name, count := range map[string]int32{topic: partitions, wideTopic: widePartitions} {
		_, err := admin.CreateTopic(r.Context(), count, -1, nil, name)
		r.must(err)
	}
	wide := &ledger{r, wideTopic, make([][][]byte, widePartitions)}
	wide.write(20)
	parked := r.connect(nodes[0].AMQPAddress()).confirming()
	parked.send(parked.declare("parked", nil), "a", "b", "c")

	p, m, c := r.startProducer(), r.startMember(eager), r.startCourier(everyNode.AMQPAddresses())
	r.createRoutedTopic("rocket", streamQueues, r.cluster.Nodes)
	s := &stream{agent: r.startAgent(rocketJava4, everyNode.NameServers(), quickPoll), topic: "rocket"}
	for _, mode := range []string{concurrently, inOrder} {
		s.join(s.group(mode), s.topic, "*", mode, endless)
	}
	flow([]*stream{s})
	stopWatching := r.watchMetadata(nodes)

	step := func(name string, change func()) {
		t.Helper()
		start := time.Now()
		change()
		changed := time.Since(start)
		shares := r.awaitEven()
		r.Logf("%s took %v, and was even after %v: %s", name,
			changed.Round(time.Millisecond), time.Since(start).Round(time.Millisecond), shares)
		s.awaitFlowing(time.Now())
		r.awaitProgress("after " + name)
		c.awaitFlowing()
		wide.write(1)
	}
	for _, size := range []int{3, 5} {
		step(fmt.Sprint("growing to ", size), func() {
			r.cluster.Nodes = nodes[:size]
			r.startNodes()
		})
	}
	var exits []time.Time
	step("shrinking to 3", func() {
		for _, leaver := range []*cluster.Node{nodes[3], nodes[0]} {
			r.must(r.cluster.Remove(r.Context(), leaver, nodes[0]))
			exits = append(exits, time.Now())
		}
	})

	stopWatching()
	r.verify(p, m)
	c.verify()
	s.verify(exits)
	wide.check(0, r.cluster.Nodes...)
	r.connect(nodes[4].AMQPAddress()).holds("parked", "a", "b", "c")
	r.checkRemoved(nodes[0])
}

// joiner lays out a node that is yet to start.
func (r *rig) joiner(id int32, seed *cluster.Node) *cluster.Node {
	r.Helper()
	node, err := r.cluster.Joiner(r.Context(), id, seed)
	r.must(err)
	r.Cleanup(node.Kill)
	return node
}

// awaitEven waits until each node says that nothing moves, and shows Kafka clients an even cluster.
func (r *rig) awaitEven() (shares string) {
	r.Helper()
	r.retry(func() error {
		for _, node := range r.cluster.Nodes {
			described, err := node.Describe(r.Context(), wideTopic)
			if err == nil {
				shares, err = r.judgeShares(described)
			}
			if err == nil {
				err = r.judgeMembers(node)
			}
			if err != nil {
				return fmt.Errorf("node %d: %w", node.ID, err)
			}
		}
		return nil
	})
	return shares
}

func (r *rig) judgeShares(described []kmsg.MetadataResponseTopicPartition) (string, error) {
	leaders, replicas := map[int32]int{}, map[int32]int{}
	for _, p := range described {
		if len(p.Replicas) != defaultReplicas || len(p.ISR) != defaultReplicas {
			return "", fmt.Errorf("partition %d has replicas %v, and %v in sync", p.Partition, p.Replicas, p.ISR)
		}
		leaders[p.Leader]++
		for _, id := range p.Replicas {
			replicas[id]++
		}
	}
	shares := fmt.Sprintf("leaders %v, replicas %v", leaders, replicas)
	isFair := func(share, total int) bool {
		scaled := 100 * share * len(r.cluster.Nodes)
		return 80*total <= scaled && scaled <= 120*total
	}
	for _, node := range r.cluster.Nodes {
		if !isFair(leaders[node.ID], widePartitions) || !isFair(replicas[node.ID], defaultReplicas*widePartitions) {
			return "", errors.New("not within 20% of even: " + shares)
		}
	}
	return shares, nil
}

// judgeMembers also speaks for the queues, which have no metadata: they are in the shards that it counts.
func (r *rig) judgeMembers(node *cluster.Node) error {
	list, err := node.Members(r.Context())
	replicas := 0
	for _, member := range list.Nodes {
		replicas += member.Replicas
	}
	if err == nil && (!list.Balanced || len(list.Nodes) != len(r.cluster.Nodes) || replicas != defaultReplicas*shardsInClass) {
		return fmt.Errorf("`node list` gives %+v", list)
	}
	return err
}

// watchMetadata checks what each node that is up tells Kafka clients, until it is stopped.
func (r *rig) watchMetadata(nodes []*cluster.Node) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var watchers sync.WaitGroup
	var seen, moving, leaderless int
	for _, node := range nodes {
		direct := r.direct(node)
		watchers.Go(func() {
			for ticks := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-ticks {
				request := kmsg.NewPtrMetadataRequest()
				request.Topics = []kmsg.MetadataRequestTopic{{Topic: new(wideTopic)}}
				response, err := request.RequestWith(ctx, direct)
				if err != nil {
					continue
				}
				r.mu.Lock()
				if err := checkMetadata(response); err != nil {
					r.fail(fmt.Errorf("the metadata of node %d: %w", node.ID, err))
				}
				for _, p := range response.Topics[0].Partitions {
					if seen++; len(p.ISR) < len(p.Replicas) || len(p.Replicas) > defaultReplicas {
						moving++
					}
					if p.Leader < 0 {
						leaderless++
					}
				}
				r.mu.Unlock()
			}
		})
	}
	r.Cleanup(watchers.Wait)
	return func() {
		cancel()
		watchers.Wait()
		r.Logf("of %d descriptions of a partition, %d showed a move and %d no leader", seen, moving, leaderless)
		if moving == 0 {
			r.Error("the metadata never showed a move")
		}
	}
}

func checkMetadata(response *kmsg.MetadataResponse) error {
	answer := response.Topics[0]
	if answer.ErrorCode == kerr.UnknownTopicOrPartition.Code {
		return errors.New("the topic is unknown")
	}
	for _, p := range answer.Partitions {
		isStranger := func(id int32) bool { return !slices.Contains(p.Replicas, id) }
		isLeader := func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == p.Leader }
		if len(p.Replicas) == 0 || len(slices.Compact(slices.Sorted(slices.Values(p.Replicas)))) < len(p.Replicas) ||
			slices.ContainsFunc(p.ISR, isStranger) ||
			p.Leader >= 0 && (!slices.Contains(p.ISR, p.Leader) || !slices.ContainsFunc(response.Brokers, isLeader)) {
			return fmt.Errorf("partition %d has leader %d, replicas %v and %v in sync, with brokers %v",
				p.Partition, p.Leader, p.Replicas, p.ISR, response.Brokers)
		}
	}
	return nil
}
