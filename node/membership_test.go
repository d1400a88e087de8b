package node_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/node"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/sim/world"
	"tercet/storage/batch"
	"tercet/storage/index"
)

// newLoners returns nodes of which the first founds a cluster alone, and the others join it.
func newLoners(t *testing.T, w *world.World, count int32) []*member {
	members := newCluster(t, w, "node", count)
	for _, m := range members {
		m.config.Cluster = map[int32]string{m.config.NodeID: m.config.PeerAddress}
		if m != members[0] {
			m.config.Join = []string{members[0].config.PeerAddress}
		}
	}
	return members
}

func awaitBalance(members ...*member) {
	members[0].t.Helper()
	members[0].await("the nodes agree that all is in place", func() bool {
		return !slices.ContainsFunc(members, func(m *member) bool {
			return m.node.Whole() != nil || !m.node.Broker().Balanced() || len(m.node.Broker().Members()) < len(members)
		})
	})
}

func (m *member) assign(target *member, duty controller.Duty, shrink bool) (err error) {
	answered := false
	m.node.Broker().AssignDuty(controller.Assignment{Node: target.config.NodeID, Duty: duty, Shrink: shrink}, func(e error) { err, answered = e, true })
	m.await("the duty is decided", func() bool { return answered })
	return err
}

func (m *member) dismiss(target *member, shrink bool) {
	must(m.t, m.assign(target, controller.Leaving, shrink))
	m.await("the node has been removed", func() bool { return target.removed })
	target.stop()
}

func (m *member) emptyDisk() {
	m.crash()
	m.host.Disk().Wipe()
	m.data.index = m.host.Index(index.NewMemory())
}

// atLeader returns a client of whichever of the members leads the topic's first partition.
func atLeader(members []*member, topic string) (c *client) {
	members[0].t.Helper()
	var leader *member
	members[0].await("the partition has a leader", func() bool {
		for _, m := range members {
			if id, known := m.node.Leader(topic, 0); known && id == m.config.NodeID {
				leader = m
			}
		}
		return leader != nil
	})
	return leader.dial()
}

func grownCluster(t *testing.T, count int32) []*member {
	members := newLoners(t, newWorld(t, 1), count)
	startAll(members[0])
	c := members[0].dial()
	c.create(plainTopic("orders", 1))
	c.produce("orders", 0, batch.NoProducer, 1, 2)
	startAll(members[1:]...)
	awaitBalance(members...)
	return members
}

func TestAClusterShrinksBackToAnotherOneNode(t *testing.T) {
	members := grownCluster(t, 3)
	last := members[2]
	wantEqual(t, "the replicas", len(last.dial().topics()["orders"][0]), 3)
	if err := last.assign(members[0], controller.Leaving, false); !errors.Is(err, controller.ErrTooFewNodes) {
		t.Fatalf("removing one of three gave %v", err)
	}
	last.dismiss(members[0], true)
	last.dismiss(members[1], true)
	if err := last.assign(last, controller.Draining, true); !errors.Is(err, controller.ErrTooFewNodes) {
		t.Fatalf("draining the last node gave %v", err)
	}
	// It has no peer now, and must get past a new incarnation by itself.
	last.stop()
	last.config.Join, last.config.AsyncFlush = nil, true
	startAll(last)
	last.crash()
	startAll(last)
	wantEqual(t, "the replicas", last.dial().topics()["orders"], [][]int32{{3}})
	wantEqual(t, "the messages", last.dial().consume("orders", 0), []int64{1, 2})
	wantEqual(t, "what the first node kept", len(members[0].node.Status().Shards), 1)

	members[0].start()
	last.await("the removed node is told again", func() bool { return members[0].removed })
	members[0].emptyDisk()
	members[0].config.Join = []string{last.config.PeerAddress}
	startAll(members[0])
	awaitBalance(last, members[0])
	wantEqual(t, "the replicas once its id is used again", len(last.dial().topics()["orders"][0]), 2)
}

// The genesis says that the first node is the only voter, which is all that it knows after a wipe.
func TestTheWipedFirstNodeDoesNotStartOver(t *testing.T) {
	members := grownCluster(t, 3)
	first := members[0]
	first.emptyDisk()
	first.config.Join = []string{members[1].config.PeerAddress}
	first.log.Reset()
	first.start()
	first.await("it has the genesis", func() bool { return first.node.Broker() != nil })
	heal := first.world.Partition([]*world.Host{first.host}, []*world.Host{members[1].host, members[2].host})
	first.pass(20 * time.Second)
	heal()
	awaitBalance(members...)
	for _, s := range first.node.Status().Shards {
		wantEqual(t, fmt.Sprint("the epoch of shard ", s.ID), s.Epoch, 0)
	}
	wantEqual(t, "the messages", atLeader(members, "orders").consume("orders", 0), []int64{1, 2})
}

func TestADeadNodesReplicasAreRebuilt(t *testing.T) {
	members := newCluster(t, newWorld(t, 1), "node", 4)
	for _, m := range members {
		m.config.RebuildAfter = 10 * time.Second
	}
	startAll(members...)
	members[0].dial().create(plainTopic("orders", 1))
	atLeader(members, "orders").produce("orders", 0, batch.NoProducer, 1, 2)
	replicas := func() []int32 { return slices.Sorted(slices.Values(members[3].dial().topics()["orders"][0])) }
	wantEqual(t, "the replicas at first", replicas(), []int32{1, 2, 3})
	members[0].crash()
	members[1].pass(9 * time.Second)
	wantEqual(t, "the replicas before its time is up", replicas(), []int32{1, 2, 3})
	if err := members[1].assign(members[2], controller.Draining, false); !errors.Is(err, broker.ErrNoQuorum) {
		t.Fatalf("draining a second node gave %v", err)
	}
	members[1].pass(5 * time.Second)
	awaitBalance(members[1:]...)
	wantEqual(t, "the replicas afterwards", replicas(), []int32{2, 3, 4})
	members[1].crash()
	members[2].pass(2 * time.Second)
	wantEqual(t, "the messages after a second death", atLeader(members[2:], "orders").consume("orders", 0), []int64{1, 2})
}

// It still hears the leaders' announcements afterwards, and no term changes.
func TestANodeThatWasRemovedWhileCutOffFindsOut(t *testing.T) {
	members := grownCluster(t, 4)
	gone := members[3]
	heal := gone.world.Partition([]*world.Host{gone.host}, []*world.Host{members[0].host, members[1].host, members[2].host})
	gone.pass(2 * time.Second)
	must(t, members[0].assign(gone, controller.Leaving, false))
	awaitBalance(members[:3]...)
	gone.pass(time.Second)
	gone.host.Process().ResetConnections([]*world.Host{members[0].host, members[1].host, members[2].host})
	heal()
	gone.await("it has been told", func() bool { return gone.removed })
}

func TestANodeComesBackOnANewAddress(t *testing.T) {
	members := grownCluster(t, 3)
	moved := members[1]
	moved.stop()
	moved.config.PeerAddress, moved.config.Join = "node2:7500", nil
	moved.config.Cluster = map[int32]string{2: moved.config.PeerAddress}
	startAll(moved)
	// With the first node gone, the third can only know the address from its own disk.
	members[2].await("the address is recorded", func() bool { return members[2].node.Whole() == nil && moved.node.Whole() == nil })
	moved.pass(2 * time.Second)
	members[0].crash()
	members[2].stop()
	startAll(members[2])
	wantEqual(t, "the messages", atLeader(members[1:], "orders").consume("orders", 0), []int64{1, 2})
}

func TestJoinsThatAreRefusedSayWhy(t *testing.T) {
	for want, prepare := range map[string]func(cluster []*member, stranger *member){
		"node 2 is already running": func(_ []*member, m *member) {
			m.config.NodeID, m.config.Cluster = 2, map[int32]string{2: m.config.PeerAddress}
		},
		"belongs to cluster": func(_ []*member, m *member) {
			seeds := m.config.Join
			m.config.Join = nil
			startAll(m)
			m.stop()
			m.config.Join = seeds
		},
		"until every node of the cluster has been upgraded": func(cluster []*member, _ *member) {
			for _, m := range cluster {
				m.emptyDisk()
				m.config.FeatureLevel = 4
			}
			startAll(cluster...)
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t, 1)
			cluster, stranger := newCluster(t, w, "node", 3), newLoners(t, w, 4)[3]
			startAll(cluster...)
			prepare(cluster, stranger)
			stranger.start()
			stranger.await("it has been told", func() bool { return strings.Contains(stranger.log.String(), want) })
			stranger.pass(5 * time.Second)
			wantEqual(t, "the nodes", len(cluster[0].node.Broker().Members()), 3)
			wantEqual(t, "the cluster is whole", errors.Join(cluster[0].node.Whole(), cluster[1].node.Whole()), nil)
		})
	}
}

// With -v this gives the figures of docs/clustering.md.
func TestIdleMessagesPerNodeGrowOnlyWithTheNodes(t *testing.T) {
	const span = 4
	for _, size := range []int32{3, 15, 50} {
		members := newCluster(t, newWorld(t, 1), "node", size)
		for _, m := range members {
			m.config.ShardsPerClass = node.DefaultConfig().ShardsPerClass
		}
		startAll(members...)
		members[0].pass(time.Second)
		members[0].dial().create(plainTopic("orders", 200))
		members[0].pass(3 * time.Second)
		awaitBalance(members...)
		rates := make([]uint64, size)
		for i, m := range members {
			rates[i] = m.node.Status().PeerMessages
		}
		members[0].pass(span * time.Second)
		for i, m := range members {
			rates[i] = (m.node.Status().PeerMessages - rates[i]) / span
		}
		slices.Sort(rates)
		median, most := rates[size/2], rates[size-1]
		t.Logf("%d nodes, %d shards: a node sends %d messages a second, and the busiest %d", size, len(members[0].node.Broker().Shards()), median, most)
		if median == 0 || most > 300+20*uint64(size) {
			t.Errorf("%d nodes send %v", size, rates)
		}
	}
}
