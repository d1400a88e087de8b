package nameserver_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"tercet/node"
	"tercet/node/controller"
	"tercet/node/nameserver"
	"tercet/node/remoting"
	"tercet/sim/world"
	"tercet/storage/index"
	"tercet/transport"
)

// alone is the address of the name server that is not in a node.
const alone = "names:9876"

// A site is a simulated world with that name server in it.
type site struct {
	t     *testing.T
	world *world.World
	log   strings.Builder
}

type member struct {
	host   *world.Host
	config node.Config
	node   *node.Node
}

func newSite(t *testing.T) *site {
	s := &site{t: t, world: world.New(1)}
	t.Cleanup(s.world.Close)
	s.world.Host("client").Start()
	s.startNameServer()
	return s
}

func (s *site) logger() *slog.Logger { return slog.New(slog.NewTextHandler(&s.log, nil)) }

func (s *site) startNameServer() {
	process := s.world.Host("names").Start()
	_, err := process.Listen(alone, nameserver.New(process, s.logger()).Accept)
	must(s.t, err)
}

// startCluster returns ready nodes. Their hosts are name1, name2 and so on.
func (s *site) startCluster(name string, size int32, changes ...func(*node.Config)) (members []*member) {
	s.t.Helper()
	peers := map[int32]string{}
	for id := int32(1); id <= size; id++ {
		host := fmt.Sprint(name, id)
		m := &member{host: s.world.Host(host), config: node.DefaultConfig()}
		peers[id] = host + ":7400"
		c := &m.config
		c.NodeID, c.Cluster, c.PeerAddress, c.KafkaAddress, c.KafkaAdvertised = id, peers, peers[id], host+":9092", host+":9092"
		c.RocketMQAddress, c.RocketMQAdvertised, c.NameServerAddress = host+":10911", host+":10911", host+":9876"
		c.NameServers, c.ShardsPerClass, c.SegmentBytes = []string{alone}, 1, 64<<10
		for _, change := range changes {
			change(c)
		}
		members = append(members, m)
	}
	for _, m := range members {
		process, store := m.host.Start(), m.host.Index(index.NewMemory())
		m.node = node.Start(m.config, node.Env{
			Loop: process, Network: process, LogDir: m.host.Disk(), Logger: s.logger(), Fatal: s.world.Fail,
			OpenIndex: func() (index.Store, error) { return store, nil },
		})
	}
	for _, m := range members {
		s.await("the node is ready", func() bool { return m.node.Ready() == nil })
	}
	return members
}

func (s *site) await(what string, condition func() bool) {
	s.t.Helper()
	if err := s.world.RunUntil(condition, time.Minute); err != nil {
		s.t.Fatalf("waiting until %s: %v\n%s", what, err, &s.log)
	}
}

func (s *site) pass(span time.Duration) {
	s.t.Helper()
	must(s.t, s.world.RunFor(span))
}

// change waits for a change of the topics that does not come through RocketMQ.
func (s *site) change(start func(done func(error))) {
	s.t.Helper()
	finished := false
	start(func(err error) {
		if finished = true; err != nil {
			s.world.Fail(err)
		}
	})
	s.await("the topics have changed", func() bool { return finished })
}

func (s *site) createTopic(m *member, name string, partitions int32) {
	s.t.Helper()
	s.change(func(done func(error)) {
		spec := controller.TopicSpec{Name: name, Partitions: partitions, ReplicationFactor: controller.Default}
		m.node.Broker().EnsureTopic(spec, func(_ *controller.Topic, err error) { done(err) })
	})
}

type client struct {
	conn    transport.Conn
	answers []*remoting.Command
	closed  bool
}

func (c *client) Closed(error) { c.closed = true }

func (c *client) Receive(message any, size int) {
	c.conn.Release(size)
	c.answers = append(c.answers, message.(*remoting.Command))
}

func (c *client) listen() { c.conn.Start(remoting.Decoder{}, c, transport.Window{Frames: 1, Bytes: 1}) }

// dial returns a client that reads nothing until it listens.
func (s *site) dial(address string) *client {
	s.t.Helper()
	c := &client{}
	s.world.Host("client").Process().Dial(address, func(conn transport.Conn, _ error) { c.conn = conn })
	s.await("a client has connected", func() bool { return c.conn != nil })
	return c
}

func (s *site) ask(address string, code remoting.Code, fields remoting.Fields) *remoting.Command {
	s.t.Helper()
	c := s.dial(address)
	defer c.conn.Close()
	c.listen()
	c.conn.Send(remoting.NewRequest(code, fields, nil).Frame()...)
	s.await("it answers", func() bool { return len(c.answers) > 0 })
	return c.answers[0]
}

func (s *site) route(address, topic string) *remoting.Command {
	s.t.Helper()
	return s.ask(address, remoting.GetRoute, remoting.Fields{"topic": topic})
}

// brokers lists the addresses that a name server gives out, in this client's order.
func (s *site) brokers(address string) (addresses []string) {
	s.t.Helper()
	var info struct {
		BrokerAddrTable map[string]struct{ BrokerAddrs map[int]string }
	}
	if response := s.ask(address, remoting.GetClusterInfo, nil); response.Code != remoting.Unavailable {
		must(s.t, json.Unmarshal(response.Body, &info))
	}
	for id := range len(info.BrokerAddrTable["tercet"].BrokerAddrs) {
		addresses = append(addresses, info.BrokerAddrTable["tercet"].BrokerAddrs[id])
	}
	return addresses
}

func (s *site) topics(address string) []string {
	s.t.Helper()
	var list struct{ TopicList []string }
	must(s.t, json.Unmarshal(s.ask(address, remoting.ListTopics, nil).Body, &list))
	return list.TopicList
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
