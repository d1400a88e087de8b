package nameserver_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/node"
	"tercet/node/nameserver"
	"tercet/node/remoting"
	"tercet/sim/world"
)

// The Go client splits brokerAddrs as text, and orderTopicConf would make producers ignore permissions.
func TestEveryNameServerGivesTheSameExactRoute(t *testing.T) {
	s := newSite(t)
	members := s.startCluster("n", 3)
	s.createTopic(members[0], "t", 3)
	s.pass(100 * time.Millisecond)
	wantEqual(t, "updateTopic -o", s.ask(alone, remoting.PutKeyValue, remoting.Fields{"namespace": "ORDER_TOPIC_CONFIG", "key": "t"}).Code, remoting.Success)
	ranked := s.brokers(alone)
	wantEqual(t, "the brokers", slices.Sorted(slices.Values(ranked)), []string{"n1:10911", "n2:10911", "n3:10911"})
	for _, address := range []string{alone, "n1:9876", "n2:9876", "n3:9876"} {
		wantEqual(t, address, string(s.route(address, "t").Body), fmt.Sprintf(`{"brokerDatas":[`+
			`{"brokerAddrs":{"0":%q},"brokerName":"tercet","cluster":"DefaultCluster"},`+
			`{"brokerAddrs":{"0":%q},"brokerName":"tercet-alias","cluster":"DefaultCluster"}],"filterServerTable":{},"queueDatas":[`+
			`{"brokerName":"tercet","perm":6,"readQueueNums":3,"topicSysFlag":0,"writeQueueNums":3},`+
			`{"brokerName":"tercet-alias","perm":2,"readQueueNums":0,"topicSysFlag":0,"writeQueueNums":3}]}`, ranked[0], ranked[1]))
	}
}

func TestThereIsNoAliasWithoutASecondAddressOrWhenItIsOff(t *testing.T) {
	for _, change := range []func(*node.Config){
		func(c *node.Config) { c.RocketMQ.Alias = false },
		func(c *node.Config) { c.RocketMQAdvertised = "balancer:10911" },
	} {
		s := newSite(t)
		s.startCluster("n", 3, change)
		wantEqual(t, "names in the route", strings.Count(string(s.route(alone, "%RETRY%g").Body), "brokerAddrs"), 1)
	}
}

func TestSomeTopicsHaveRoutesBeforeTheyExist(t *testing.T) {
	s := newSite(t)
	m := s.startCluster("n", 1, func(c *node.Config) { c.RocketMQ.Cluster = "Mine" })[0]
	s.createTopic(m, "%RETRY%wide", 3)
	s.createTopic(m, strings.Repeat("t", 128), 1)
	s.pass(100 * time.Millisecond)
	for topic, want := range map[string][2]int{
		"TBW102": {7, 8}, "Mine": {7, 8}, "tercet": {7, 8}, "Mine_REPLY_TOPIC": {6, 1}, "RMQ_SYS_TRACE_TOPIC": {6, 1},
		"%RETRY%g": {6, 1}, "%RETRY%wide": {6, 3},
	} {
		if got := string(s.route(alone, topic).Body); !strings.Contains(got, fmt.Sprintf(`"perm":%d,"readQueueNums":%d`, want[0], want[1])) {
			t.Errorf("%s: got %s, want %v", topic, got, want)
		}
	}
	for _, topic := range []string{"", "DefaultCluster", "%DLQ%g", strings.Repeat("t", 128)} {
		wantEqual(t, topic, s.route(alone, topic).Code, remoting.NoTopic)
	}
}

func TestRoutesFollowTopicsWithoutWaitingForAHeartbeat(t *testing.T) {
	s := newSite(t)
	m := s.startCluster("n", 3, func(c *node.Config) { c.NameServerHeartbeat = time.Minute })[0]
	b, forget := m.node.Broker(), remoting.Fields{"topic": "gone"}
	s.createTopic(m, "gone", 1)
	s.createTopic(m, "grown", 1)
	wantEqual(t, "deleting only a route", s.ask(alone, remoting.DeleteRoute, forget).Code, remoting.SystemError)
	s.change(func(done func(error)) { b.GrowTopic("grown", 5, nil, false, time.Second, done) })
	s.change(func(done func(error)) { b.DeleteTopic(b.Topic("gone").ID, time.Second, done) })
	s.pass(100 * time.Millisecond)
	for _, address := range []string{alone, "n2:9876"} {
		wantEqual(t, "the topics", s.topics(address), []string{"grown"})
		wantEqual(t, "it has grown", strings.Contains(string(s.route(address, "grown").Body), `"readQueueNums":5`), true)
		wantEqual(t, "deleting the route too", s.ask(address, remoting.DeleteRoute, forget).Code, remoting.Success)
	}
}

func TestARestartedNameServerSendsClientsAwayUntilItKnowsEverything(t *testing.T) {
	s := newSite(t)
	members := s.startCluster("n", 3)
	s.createTopic(members[0], "before", 1)
	s.world.Host("names").Process().Crash()
	s.createTopic(members[0], "during", 1)
	s.startNameServer()
	c := s.dial(alone)
	c.listen()
	c.conn.Send(remoting.NewRequest(remoting.GetRoute, remoting.Fields{"topic": "before"}, nil).Frame()...)
	s.await("it closes the connection", func() bool { return c.closed })
	wantEqual(t, "its answer", c.answers[0].Code, remoting.Unavailable)
	for since := s.world.Now(); s.route(alone, "before").Code == remoting.Unavailable; {
		wantEqual(t, "it takes over two heartbeats", s.world.Now()-since > 2*time.Second, false)
	}
	wantEqual(t, "its first view", s.topics(alone), []string{"before", "during"})
}

func TestABrokerLeavesTheRoutesWhenItIsSilentCutOffOrDead(t *testing.T) {
	s := newSite(t)
	members := s.startCluster("n", 3)
	all := s.brokers(alone)
	first := members[slices.IndexFunc(members, func(m *member) bool { return m.config.RocketMQAdvertised == all[0] })]
	var others []*world.Host
	for _, m := range members {
		if m != first {
			others = append(others, m.host)
		}
	}
	wantAfter := func(span time.Duration, what string, want []string) {
		t.Helper()
		s.pass(span)
		wantEqual(t, what, s.brokers(alone), want)
	}
	heal := s.world.Partition([]*world.Host{first.host}, []*world.Host{s.world.Host("names")})
	wantAfter(1900*time.Millisecond, "after one missed heartbeat", all)
	wantAfter(1200*time.Millisecond, "after three", all[1:])
	heal()
	wantAfter(2*time.Second, "when it is heard again", all)

	heal = s.world.Partition([]*world.Host{first.host}, others)
	wantAfter(3*time.Second, "when it is in a minority", all[1:])
	wantEqual(t, "by its own name server", s.brokers(first.config.NameServerAddress), nil)
	heal()
	wantAfter(3*time.Second, "when it is back", all)

	first.host.Process().Crash()
	wantAfter(10*time.Millisecond, "when its connection closes", all[1:])
	s.pass(time.Second)
	wantEqual(t, "by another node's name server", s.brokers(others[0].Name()+":9876"), all[1:])
}

func TestANameServerServesOneClusterAtATime(t *testing.T) {
	s := newSite(t)
	first := s.startCluster("a", 1)[0]
	s.createTopic(first, "first", 1)
	s.createTopic(s.startCluster("b", 1)[0], "second", 1)
	s.pass(2 * time.Second)
	wantEqual(t, "the view", [][]string{s.brokers(alone), s.topics(alone)}, [][]string{{"a1:10911"}, {"first"}})
	wantEqual(t, "warnings", strings.Count(s.log.String(), "give each cluster its own"), 1)
	first.host.Process().Crash()
	s.pass(2 * time.Second)
	wantEqual(t, "the next view", [][]string{s.brokers(alone), s.topics(alone)}, [][]string{{"b1:10911"}, {"second"}})
}

func TestAClientThatDoesNotReadIsNotReadEither(t *testing.T) {
	const count = 5000
	s := newSite(t)
	s.startCluster("n", 1)
	s.world.Tuning.SocketBytes = 4 << 10
	c := s.dial(alone)
	for range count {
		c.conn.Send(remoting.NewRequest(remoting.GetClusterInfo, nil, nil).Frame()...)
	}
	s.pass(time.Second)
	wantEqual(t, "its requests are held back", c.conn.Unsent() > 0, true)
	wantEqual(t, "another client's answer", s.brokers(alone), []string{"n1:10911"})
	c.listen()
	s.await("all are answered", func() bool { return len(c.answers) == count })
}

func TestAnIdleConnectionIsClosed(t *testing.T) {
	s := newSite(t)
	c := s.dial(alone)
	c.listen()
	s.pass(nameserver.MaxHeartbeat + time.Minute)
	wantEqual(t, "closed within the longest heartbeat", c.closed, false)
	s.pass(nameserver.MaxHeartbeat)
	wantEqual(t, "closed", c.closed, true)
}

func ranked(host string, nodes []int32) []int32 {
	nodes = slices.Clone(nodes)
	nameserver.Rank(host, nodes, func(id int32) int32 { return id })
	return nodes
}

func TestLosingANodeKeepsTheOrderOfTheRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		host, nodes := rapid.String().Draw(t, "host"), rapid.SliceOfNDistinct(rapid.Int32Range(1, 100), 2, 9, rapid.ID).Draw(t, "nodes")
		want := slices.DeleteFunc(ranked(host, nodes), func(id int32) bool { return id == nodes[0] })
		if got := ranked(host, rapid.Permutation(nodes[1:]).Draw(t, "rest")); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestClientsAreSpreadOverTheNodes(t *testing.T) {
	var firsts [3]int
	for i := range 900 {
		firsts[ranked(fmt.Sprintf("10.0.%d.%d", i/250, i%250), []int32{1, 2, 3})[0]-1]++
	}
	if slices.Min(firsts[:]) < 250 {
		t.Errorf("the nodes come first for %v clients", firsts)
	}
}
