package amqp_test

import (
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/node"
	"tercet/node/exchange"
	"tercet/sim/world"
	"tercet/storage/index"
)

// patience bounds every wait, in simulated time. Only a failing test uses it up.
const patience = time.Minute

// A cluster is whole nodes in a simulated world. Its test ends with a check that they have kept nothing.
type cluster struct {
	t       *testing.T
	world   *world.World
	nodes   []*member
	clients []*client
	log     strings.Builder
	// certified and clientIP are what the nodes see of the next client, if they are set.
	certified, clientIP string
}

// A member is one node, through all of its lives.
type member struct {
	*cluster
	host   *world.Host
	config node.Config
	index  index.Store
	node   *node.Node
}

// startCluster returns ready nodes, with ids from 1.
func startCluster(t *testing.T, size int32, changes ...func(*node.Config)) *cluster {
	t.Helper()
	c, peers := &cluster{t: t, world: world.New(1)}, map[int32]string{}
	t.Cleanup(c.world.Close)
	t.Cleanup(c.wantNothingKept)
	for id := int32(1); id <= size; id++ {
		name := fmt.Sprint("n", id)
		m := &member{cluster: c, host: c.world.Host(name), config: node.DefaultConfig()}
		m.index, peers[id] = m.host.Index(index.NewMemory()), name+":7400"
		config := &m.config
		config.NodeID, config.Cluster, config.PeerAddress, config.AMQPAddress = id, peers, peers[id], name+":5672"
		config.KafkaAddress, config.KafkaAdvertised = name+":9092", name+":9092"
		config.ShardsPerClass, config.SegmentBytes, config.CheckpointInterval = 2, 1<<20, time.Hour
		for _, change := range changes {
			change(config)
		}
		c.nodes = append(c.nodes, m)
	}
	c.start(c.nodes...)
	return c
}

// startNode returns a channel to a cluster of one.
func startNode(t *testing.T, changes ...func(*node.Config)) *channel {
	t.Helper()
	return startCluster(t, 1, changes...).nodes[0].open()
}

func (c *cluster) start(members ...*member) {
	c.t.Helper()
	for _, m := range members {
		process := m.host.Start()
		m.node = node.Start(m.config, node.Env{
			Loop: process, Network: disguising{Network: process, member: m}, LogDir: m.host.Disk(), Fatal: m.world.Fail,
			OpenIndex: func() (index.Store, error) { return m.index, nil },
			Logger:    slog.New(slog.NewTextHandler(&m.log, nil)).With("node", m.config.NodeID),
		})
	}
	for _, m := range members {
		c.await("the node is whole", func() bool { return m.node.Whole() == nil })
	}
}

func (m *member) crash() { m.host.Process().Crash() }

func (m *member) others() []*member {
	return slices.DeleteFunc(slices.Clone(m.nodes), func(other *member) bool { return other == m })
}

// isolate cuts a node off from the others, but not from clients.
func (m *member) isolate() (heal func()) {
	var others []*world.Host
	for _, other := range m.others() {
		others = append(others, other.host)
	}
	return m.world.Partition([]*world.Host{m.host}, others)
}

// fillDisk returns once the node has noticed.
func (m *member) fillDisk() (empty func()) {
	empty = m.host.Disk().Fill(4 << 20)
	m.await("the disk is known to be full", func() bool { return m.node.Broker().Upkeep().Full })
	m.pass(time.Second)
	return empty
}

func (m *member) knows(queue string) bool {
	return m.node.Broker().Queue(exchange.Name{Vhost: "/", Name: queue}) != nil
}

func (m *member) leaderOf(queue string) (leader *member) {
	m.t.Helper()
	m.await("the queue has a leader", func() bool {
		if id, known := m.node.QueueLeader("/", queue); known {
			leader = m.nodes[id-1]
		}
		return leader != nil
	})
	return leader
}

// sum follows a path of fields from the node, through every element of the maps and slices on the way. It adds up
// the numbers, or the lengths, that it arrives at. A leak shows in nothing that a node exports.
func (m *member) sum(path string) int {
	return sumAt(reflect.ValueOf(m.node), strings.Split(path, "."))
}

func sumAt(v reflect.Value, path []string) (sum int) {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer && v.IsNil():
	case kind == reflect.Pointer:
		return sumAt(v.Elem(), path)
	case len(path) == 0 && v.CanInt():
		return int(v.Int())
	case len(path) == 0:
		return v.Len()
	case kind == reflect.Struct:
		return sumAt(v.FieldByName(path[0]), path[1:])
	default:
		for _, element := range v.Seq2() {
			sum += sumAt(element, path)
		}
	}
	return sum
}

var counters = strings.Fields(`
	amqp.connections amqp.intake.load amqp.intake.partial amqp.intake.assembling amqp.intake.paused amqp.uncommitted
	amqp.requesters amqp.fresh.waiting replies.reading replies.outlets broker.publisher.chutes.parcels broker.publisher.chutes.open
	broker.leases.consumers broker.leases.holdings broker.leases.links.holdings broker.leases.links.sources
	amqp.awaitingRefusedQueue broker.gate.lobbies.pending broker.gate.sessions.len amqp.readAhead broker.leases.links.requests broker.leases.links.afterTell broker.led.dispatcher.reads.bytes broker.led.dispatcher.deferred
	broker.led.dispatcher.sessions.takers broker.led.dispatcher.backlogs.takers broker.led.dispatcher.backlogs.hungry
	broker.led.dispatcher.backlogs.asks broker.led.dispatcher.backlogs.lanes.leases broker.led.dispatcher.backlogs.lanes.leased.Count
	broker.led.dispatcher.backlogs.lanes.leased.Bytes broker.led.dispatcher.backlogs.lanes.doomedBytes`)

// wantNothingKept drops every client, and waits for the counters of the live nodes to return to zero.
func (c *cluster) wantNothingKept() {
	if c.t.Failed() {
		return
	}
	for _, client := range c.clients {
		client.conn.Close()
	}
	for deadline := c.world.Now() + patience; ; c.pass(250 * time.Millisecond) {
		var kept []string
		for _, m := range c.nodes {
			for _, path := range counters {
				if sum := m.sum(path); sum != 0 && m.host.Process() != nil {
					kept = append(kept, fmt.Sprintf("%s of node %d is %d", path, m.config.NodeID, sum))
				}
			}
		}
		if kept == nil {
			return
		} else if c.world.Now() > deadline {
			c.t.Fatalf("with no client left:\n%s\n%s", strings.Join(kept, "\n"), &c.log)
		}
	}
}

func (c *cluster) await(what string, condition func() bool) {
	c.t.Helper()
	if err := c.world.RunUntil(condition, patience); err != nil {
		c.t.Fatalf("waiting until %s: %v\n%s", what, err, &c.log)
	}
}

// eventually is await for a condition that itself makes requests, or is costly.
func (c *cluster) eventually(what string, condition func() bool) {
	c.t.Helper()
	for deadline := c.world.Now() + patience; !condition(); c.pass(20 * time.Millisecond) {
		if c.world.Now() > deadline {
			c.t.Fatalf("gave up waiting until %s\n%s", what, &c.log)
		}
	}
}

// pass lets simulated time go by.
func (c *cluster) pass(span time.Duration) {
	c.t.Helper()
	must(c.t, c.world.RunFor(span))
}

// takes checks how much simulated time something needs.
func (c *cluster) takes(what string, least, most time.Duration, do func()) {
	c.t.Helper()
	start := c.world.Now()
	if do(); c.world.Now()-start < least || c.world.Now()-start > most {
		c.t.Fatalf("%s took %v, and not from %v to %v\n%s", what, c.world.Now()-start, least, most, &c.log)
	}
}

func wantEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %.600s\nwant %.600s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func wantAtMost(t testing.TB, what string, got, most int) {
	t.Helper()
	if got > most {
		t.Fatalf("%s: %d is more than %d", what, got, most)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
