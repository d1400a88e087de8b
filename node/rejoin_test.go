package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/node"
	"tercet/node/amqp091"
	"tercet/node/shard"
	"tercet/storage/batch"
	"tercet/storage/index"
)

// wipe crashes the node and empties its data directory.
func (m *member) wipe() {
	m.crash()
	names, err := m.data.log.List()
	must(m.t, err)
	for _, name := range names {
		must(m.t, m.data.log.Remove(name))
	}
	m.data.index = m.host.Index(index.NewMemory())
}

func awaitWhole(members ...*member) {
	for _, m := range members {
		m.t.Helper()
		m.await("it is whole", func() bool { return m.node.Whole() == nil })
	}
}

// dialLeader connects to whichever of the nodes leads the topic's first partition, once it serves it.
func dialLeader(topic string, members ...*member) *client {
	members[0].t.Helper()
	at := -1
	members[0].await("a node leads "+topic, func() bool {
		at = slices.IndexFunc(members, func(m *member) bool {
			b := m.node.Broker()
			if b == nil || b.Topic(topic) == nil {
				return false
			}
			_, err := b.Led(b.Topic(topic), 0)
			return err == nil && len(b.Placement(b.Topic(topic).Partitions[0]).InSync) >= min(len(members), 2)
		})
		return at >= 0
	})
	return members[at].dial()
}

// startWithMessages returns nodes that all hold the topic "kept", with a record at each of the times.
func startWithMessages(t *testing.T, size int32, keptEntries int) (members []*member, times []int64) {
	members = newCluster(t, newWorld(t, 1), "node", size)
	for _, m := range members {
		m.config.KeptEntries = keptEntries
	}
	startAll(members...)
	members[0].dial().create(plainTopic("kept", 1))
	c := dialLeader("kept", members...)
	for millis := range int64(20) {
		c.produce("kept", 0, batch.NoProducer, millis)
		times = append(times, millis)
	}
	for _, m := range members {
		m.await("it has applied the messages", func() bool {
			return slices.EqualFunc(m.node.Status().Shards, c.node.Status().Shards,
				func(a, b node.ShardStatus) bool { return a.Applied == b.Applied })
		})
	}
	return members, times
}

func (m *member) reformed() bool {
	return slices.ContainsFunc(m.node.Status().Shards, func(s node.ShardStatus) bool { return s.Epoch > 0 })
}

// In the end no node has its first disk, so the messages survive only if each was given them again.
func TestWipedNodesRejoinInTurn(t *testing.T) {
	for by, keptEntries := range map[string]int{"entries": 4096, "snapshot": 1} {
		t.Run("by "+by, func(t *testing.T) {
			members, times := startWithMessages(t, 3, keptEntries)
			for _, m := range members {
				m.wipe()
				m.start()
				awaitWhole(m)
				awaitWhole(members...)
				wantEqual(t, "a shard was reformed", m.reformed(), false)
				if by == "snapshot" && m.node.Status().RepairedBytes == 0 {
					t.Errorf("%s copied no messages", m.host.Name())
				}
			}
			c := dialLeader("kept", members...)
			c.produce("kept", 0, batch.NoProducer, 99)
			wantEqual(t, "the messages", c.consume("kept", 0), append(times, 99))
		})
	}
}

func TestAWipedMajorityReformsFromTheSurvivor(t *testing.T) {
	for survivor := range 3 {
		t.Run(fmt.Sprint("node ", survivor+1), func(t *testing.T) {
			members, times := startWithMessages(t, 3, 4096)
			wiped := slices.Delete(slices.Clone(members), survivor, survivor+1)
			members[survivor].crash()
			for _, m := range wiped {
				m.wipe()
				m.start()
			}
			// Without it, they must not found a new cluster.
			wiped[0].wantNeverReady()
			wantEqual(t, "status", wiped[0].node.Status(), node.Status{})

			members[survivor].start()
			awaitWhole(members...)
			wantEqual(t, "a shard was reformed", wiped[0].reformed(), true)
			members[survivor].crash()
			c := dialLeader("kept", wiped...)
			wantEqual(t, "the next offset", c.produce("kept", 0, batch.NoProducer, 99), int64(len(times)))
			wantEqual(t, "the messages", c.consume("kept", 0), append(times, 99))
		})
	}
}

func TestThePairsSurvivorWaitsForAnOperator(t *testing.T) {
	for at := range 2 {
		t.Run(fmt.Sprint("node ", at+1), func(t *testing.T) {
			members, times := startWithMessages(t, 2, 4096)
			survivor, lost := members[at], members[1-at]
			lost.crash()
			must(t, survivor.world.RunFor(time.Minute))
			wantEqual(t, "it reformed unasked", survivor.reformed(), false)

			var shards []shard.ID
			for _, outage := range survivor.node.Broker().Outages() {
				wantEqual(t, "the absent nodes", outage.Absent, []int32{lost.config.NodeID})
				shards = append(shards, outage.Shard)
			}
			if len(shards) == 0 {
				t.Fatal("no outage is listed")
			}
			survivor.node.Broker().Recover(shards)
			c := dialLeader("kept", survivor)
			c.produce("kept", 0, batch.NoProducer, 99)
			c.create(plainTopic("later", 1))

			lost.start()
			awaitWhole(lost, survivor)
			wantEqual(t, "the topics on the node that came back", lost.node.Status().Topics, 2)
			wantEqual(t, "the messages", dialLeader("kept", members...).consume("kept", 0), append(times, 99))
		})
	}
}

func TestAWipedShardOfOneReplicaComesBackEmpty(t *testing.T) {
	members, times := startWithMessages(t, 3, 4096)
	owner := members[0]
	owner.dial().create(assignedTopic("lone"))
	dialLeader("lone", owner).produce("lone", 0, batch.NoProducer, 1, 2)
	owner.wipe()
	startAll(owner)
	c := dialLeader("lone", owner)
	wantEqual(t, "the first offset", c.produce("lone", 0, batch.NoProducer, 3), 0)
	wantEqual(t, "the messages", c.consume("lone", 0), []int64{3})
	wantEqual(t, "a replicated topic", dialLeader("kept", members...).consume("kept", 0), times)
}

func TestALoneNodeRefusesADamagedLog(t *testing.T) {
	members, _ := startWithMessages(t, 1, 4096)
	m := members[0]
	m.crash()
	before, err := m.data.log.List()
	must(t, err)
	for _, name := range before {
		if strings.HasSuffix(name, ".log") {
			file, err := m.data.log.Open(name)
			must(t, err)
			must(t, file.WriteAt([]byte("rot"), 20))
		}
	}
	m.start()
	must(t, m.world.RunUntil(func() bool { return m.fatal != nil }, time.Minute))
	wantError(t, m.fatal, "tercet storage salvage")
	after, err := m.data.log.List()
	must(t, err)
	wantEqual(t, "the files", after, before)
}

func TestACommitFailsIfAReformHasVoidedItsAck(t *testing.T) {
	members := newCluster(t, newWorld(t, 1), "node", 3)
	survivor := members[0]
	survivor.config.AMQPAddress = "node1:5672"
	startAll(members...)
	r := survivor.dialAMQP()
	r.call(&amqp091.QueueDeclare{Queue: "jobs", Durable: true})
	r.enqueue("jobs", "job")
	r.call(&amqp091.ChannelClose{}, &amqp091.ChannelOpen{}, &amqp091.TxSelect{})
	held := r.get("jobs", false)

	for _, m := range members[1:] {
		m.wipe()
		m.start()
	}
	awaitWhole(members...)
	r.send(&amqp091.BasicAck{Tag: held.Tag})
	r.send(&amqp091.TxCommit{})
	answer := r.method()
	if closing, is := answer.(*amqp091.ConnectionClose); !is || !strings.Contains(closing.Text, "reformed") {
		t.Fatalf("the commit got %T%+[1]v", answer)
	}
	wantEqual(t, "the message that comes again", survivor.dialAMQP().get("jobs", true).body, "job")
}
