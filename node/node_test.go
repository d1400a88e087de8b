package node_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tercet/node"
	"tercet/storage/batch"
	"tercet/storage/index"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

// wantNeverReady watches the node through many redials and election timeouts.
func (m *member) wantNeverReady() {
	m.t.Helper()
	until := m.world.Now() + 20*time.Second
	m.await("time has passed", func() bool { return m.node.Ready() == nil || m.world.Now() > until })
	if m.node.Ready() == nil {
		m.t.Fatalf("%s became ready:\n%s", m.host.Name(), &m.log)
	}
}

func TestWrongSettingsAreFatalAndHarmless(t *testing.T) {
	for _, test := range []struct {
		name   string
		change func(*node.Config)
		want   string
	}{
		{"another node id", func(c *node.Config) {
			c.NodeID, c.Cluster = 2, map[int32]string{2: c.PeerAddress}
		}, "belongs to node 1, not node 2"},
		{"a longer cluster list", func(c *node.Config) {
			c.Cluster = map[int32]string{1: c.PeerAddress, 2: "node2:7400"}
		}, "formed by nodes [1], but this node is set up for [1 2]"},
		{"an address in use", func(c *node.Config) {
			c.KafkaAddress = c.PeerAddress
		}, "cannot listen for Kafka clients"},
	} {
		for end, finish := range map[string]func(*member){"stop": (*member).stop, "crash": (*member).crash} {
			t.Run(test.name+" after a "+end, func(t *testing.T) {
				m := newCluster(t, newWorld(t, 1), "node", 1)[0]
				startAll(m)
				c := m.dial()
				c.create(plainTopic("kept", 1))
				c.produce("kept", 0, batch.NoProducer, 7)
				finish(m)

				right := m.config
				test.change(&m.config)
				m.start()
				must(t, m.world.RunUntil(func() bool { return m.fatal != nil }, time.Minute))
				wantError(t, m.fatal, test.want)
				m.crash()

				m.config = right
				startAll(m)
				wantEqual(t, "the messages", m.dial().consume("kept", 0), []int64{7})
			})
		}
	}
}

func TestAddressesInTheClusterListMayChange(t *testing.T) {
	members := newCluster(t, newWorld(t, 1), "node", 3)
	startAll(members...)
	members[0].dial().create(plainTopic("kept", 1))
	for _, m := range members {
		m.stop()
		m.config.PeerAddress = m.host.Name() + ":7500"
		m.config.Cluster[m.config.NodeID] = m.config.PeerAddress
	}
	startAll(members...)
	wantEqual(t, "topics", members[2].node.Status().Topics, 1)
}

// closeCounter counts how often the node closes its index.
type closeCounter struct {
	index.Store
	closes int
}

func (c *closeCounter) Close() error {
	c.closes++
	return c.Store.Close()
}

// Between them, the moments cover recovery, founding, the first elections and serving.
func TestStopAtEveryMomentOfStarting(t *testing.T) {
	for _, used := range []bool{false, true} {
		for events, ready := 0, false; !ready; events++ {
			m := newCluster(t, newWorld(t, 1), "node", 1)[0]
			if used {
				startAll(m)
				m.dial().create(plainTopic("kept", 1))
				m.crash()
			}
			counter := &closeCounter{Store: m.data.index}
			m.data.index = counter
			m.start()
			until := m.world.Stats.Events + events
			m.await("the moment", func() bool { return m.world.Stats.Events >= until })
			ready = m.node.Ready() == nil

			stops := 0
			m.node.Stop(func() { stops++ })
			wantError(t, m.node.Ready(), "stopping")
			must(t, m.world.RunFor(10*time.Second))
			must(t, m.fatal)
			moment := fmt.Sprintf("used=%v, after %d events", used, events)
			wantEqual(t, moment+": stops and closes", []int{stops, counter.closes}, []int{1, 1})

			m.crash()
			startAll(m)
			wantEqual(t, moment+": has the topic", m.node.Status().Topics == 1, used)
			m.world.Close()
		}
	}
}

func TestAClusterFormsOnlyWithAllOfItsNodes(t *testing.T) {
	members := newCluster(t, newWorld(t, 1), "node", 3)
	first := members[0]
	first.start()
	wantError(t, first.node.Ready(), "reading its data directory")
	members[1].start()
	first.wantNeverReady()
	wantError(t, first.node.Ready(), "waiting for [3]")
	wantEqual(t, "status", first.node.Status(), node.Status{})

	first.stop()
	startAll(first, members[2])
	first.await("it sees its peers", func() bool { return first.node.Status().PeersUp == 2 })
}

func TestANodeOfAnotherClusterIsKeptOut(t *testing.T) {
	w := newWorld(t, 1)
	members, others := newCluster(t, w, "node", 3), newCluster(t, w, "other", 3)
	startAll(others...)
	for _, m := range others {
		m.stop()
	}
	startAll(members...)
	victim, witness := members[2], members[1]
	witness.dial().create(plainTopic("before", 1))
	victim.stop()

	own := victim.data
	victim.data = others[2].data
	victim.start()
	victim.wantNeverReady()
	wantError(t, victim.node.Ready(), "belongs to cluster")
	wantEqual(t, "the topics it learnt", victim.node.Status().Topics, 0)
	wantEqual(t, "peers up", witness.node.Status().PeersUp, 1)
	wantEqual(t, "refusals logged", strings.Count(witness.log.String(), "node 3 belongs to cluster"), 1)
	witness.dial().create(plainTopic("meanwhile", 1))

	victim.stop()
	victim.data = own
	startAll(victim)
	wantEqual(t, "topics on its own directory", victim.node.Status().Topics, 2)
}
