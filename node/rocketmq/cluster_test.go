package rocketmq_test

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
	"tercet/node/controller"
	"tercet/sim/world"
	"tercet/storage/batch"
	"tercet/storage/index"
	"tercet/transport"
)

// patience bounds every wait, in simulated time. Only a failing test uses it up.
const patience = time.Minute

// A cluster is whole nodes in a simulated world.
type cluster struct {
	t     testing.TB
	world *world.World
	nodes []*member
	log   strings.Builder
	// certified holds the names in the certificates of client hosts.
	certified map[string]string
}

// A member is one node, through all of its lives. Its host is named by an IP address, which message ids need.
type member struct {
	*cluster
	host   *world.Host
	config node.Config
	index  index.Store
	node   *node.Node
}

// startCluster returns ready nodes, with ids from 1.
func startCluster(t testing.TB, size int32, changes ...func(*node.Config)) *cluster {
	t.Helper()
	c, peers := &cluster{t: t, world: world.New(1), certified: map[string]string{}}, map[int32]string{}
	t.Cleanup(c.world.Close)
	for id := int32(1); id <= size; id++ {
		ip := fmt.Sprint("10.0.0.", id)
		m := &member{cluster: c, host: c.world.Host(ip), config: node.DefaultConfig()}
		m.index, peers[id] = m.host.Index(index.NewMemory()), ip+":7400"
		config := &m.config
		config.NodeID, config.Cluster, config.PeerAddress = id, peers, peers[id]
		config.KafkaAddress, config.KafkaAdvertised = ip+":9092", ip+":9092"
		config.RocketMQAddress, config.RocketMQAdvertised, config.NameServerAddress = ip+":10911", ip+":10911", ip+":9876"
		config.ShardsPerClass, config.SegmentBytes, config.CheckpointInterval = 2, 1<<20, time.Hour
		for _, change := range changes {
			change(config)
		}
		c.nodes = append(c.nodes, m)
	}
	for _, m := range c.nodes {
		m.start()
	}
	for _, m := range c.nodes {
		c.await("the node is whole", func() bool { return m.node.Whole() == nil })
	}
	return c
}

// startNode returns a client of a cluster of one.
func startNode(t testing.TB, changes ...func(*node.Config)) *client {
	t.Helper()
	return startCluster(t, 1, changes...).nodes[0].dial()
}

// onEachSize runs a test with the topic "t", of two queues, on one node, on three, and on one of five that has no
// replica of the first queue.
func onEachSize(t *testing.T, test func(t *testing.T, c *client)) {
	for _, size := range []int32{1, 3, 5} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			cl := startCluster(t, size)
			cl.nodes[0].dial().createTopic("t", 2)
			chosen := cl.leaderOf("t").others()
			switch size {
			case 1:
				chosen = cl.nodes
			case 5:
				replicas := cl.nodes[0].node.Broker().Placement(cl.topic("t").Partitions[0]).Replicas
				chosen = slices.DeleteFunc(chosen, func(m *member) bool { return slices.Contains(replicas, m.config.NodeID) })
			}
			test(t, chosen[0].dial())
		})
	}
}

func (m *member) start() {
	process := m.host.Start()
	m.node = node.Start(m.config, node.Env{
		Loop: process, Network: certifying{process, m.certified}, LogDir: m.host.Disk(), Fatal: m.world.Fail,
		OpenIndex: func() (index.Store, error) { return m.index, nil },
		Logger:    slog.New(slog.NewTextHandler(&m.log, nil)).With("node", m.config.NodeID),
	})
}

func (m *member) crash() { m.host.Process().Crash() }

func (m *member) others() []*member {
	return slices.DeleteFunc(slices.Clone(m.nodes), func(other *member) bool { return other == m })
}

func hostsOf(members ...*member) (hosts []*world.Host) {
	for _, m := range members {
		hosts = append(hosts, m.host)
	}
	return hosts
}

// isolate cuts a node off from the others, but not from clients.
func (m *member) isolate() (heal func()) {
	return m.world.Partition(hostsOf(m), hostsOf(m.others()...))
}

func (c *cluster) topic(name string) *controller.Topic { return c.nodes[0].node.Broker().Topic(name) }

// leaderOf returns that of the topic's first queue.
func (c *cluster) leaderOf(topic string) *member {
	return c.nodes[c.nodes[0].node.Broker().Placement(c.topic(topic).Partitions[0]).Leader-1]
}

func (c *cluster) coordinatorOf(group string) *member {
	found, err := c.nodes[0].node.Broker().CoordinatorNode(group)
	must(c.t, err)
	return c.nodes[found.ID-1]
}

func (m *member) nowMillis() int64 { return m.host.Process().Now().UnixMilli() }

func (c *cluster) await(what string, condition func() bool) {
	c.t.Helper()
	if err := c.world.RunUntil(condition, patience); err != nil {
		c.t.Fatalf("waiting until %s: %v\n%s", what, err, &c.log)
	}
}

// eventually is await for a condition that itself makes requests.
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

func (c *cluster) connect(from, address string) (conn transport.Conn) {
	c.t.Helper()
	host := c.world.Host(from)
	if host.Process() == nil {
		host.Start()
	}
	host.Process().Dial(address, func(made transport.Conn, _ error) { conn = made })
	c.await("a client has connected", func() bool { return conn != nil })
	return conn
}

// kafkaReply takes the one reply of a Kafka connection.
type kafkaReply struct{ body []byte }

func (*kafkaReply) PrefixSize() int                  { return 4 }
func (*kafkaReply) Decode(frame []byte) (any, error) { return frame, nil }
func (*kafkaReply) Closed(error)                     {}
func (k *kafkaReply) Receive(frame any, _ int)       { k.body = frame.([]byte)[8:] }

func (*kafkaReply) FrameSize(prefix []byte) (int, error) {
	return 4 + int(binary.BigEndian.Uint32(prefix)), nil
}

// askKafka sends a request in the version that it holds, which must not be a flexible one.
func askKafka[R kmsg.Response](m *member, request kmsg.Request) R {
	m.t.Helper()
	conn, reply, response := m.connect("kafka-client", m.config.KafkaAddress), &kafkaReply{}, request.ResponseKind()
	conn.Start(reply, reply, transport.Window{Frames: 1, Bytes: 1})
	conn.Send(kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, request, 1))
	m.await("Kafka's "+kmsg.NameForKey(request.Key())+" is answered", func() bool { return reply.body != nil })
	must(m.t, response.ReadFrom(reply.body))
	return response.(R)
}

// produce appends a batch to the topic's first queue, through Kafka.
func (c *cluster) produce(topic string, records []byte) {
	c.t.Helper()
	response := askKafka[*kmsg.ProduceResponse](c.leaderOf(topic), &kmsg.ProduceRequest{
		Version: 7, Acks: -1, TimeoutMillis: 10_000,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}},
	})
	must(c.t, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
}

func kafkaBatch(records ...batch.Record) batch.Batch { return batch.Build(batch.NoProducer, records) }

func (c *cluster) deleteRecords(topic string, before int64) {
	c.t.Helper()
	response := askKafka[*kmsg.DeleteRecordsResponse](c.leaderOf(topic), &kmsg.DeleteRecordsRequest{
		Version: 1, TimeoutMillis: 10_000,
		Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: before}}}},
	})
	must(c.t, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
}

func wantEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %.600s\nwant %.600s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func wantText(t testing.TB, what, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Fatalf("%s: %.600q lacks %q", what, got, part)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
