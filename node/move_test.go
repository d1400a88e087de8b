package node_test

import (
	"bytes"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/controller"
	"tercet/sim/world"
	"tercet/storage/batch"
	"tercet/storage/disk"
	"tercet/storage/index"
)

// spoil overwrites the start of the text, wherever the log has it.
func (m *member) spoil(text string) {
	names, err := m.data.log.List()
	must(m.t, err)
	found := false
	for _, name := range names {
		file, err := m.data.log.Open(name)
		must(m.t, err)
		size, err := file.Size()
		must(m.t, err)
		all := make([]byte, size)
		_, _ = file.ReadAt(all, 0) // an empty file has nothing to find
		if at := bytes.Index(all, []byte(text)); at >= 0 {
			must(m.t, file.WriteAt([]byte("XX"), int64(at)))
			must(m.t, file.Sync())
			found = true
		}
		must(m.t, file.Close())
	}
	wantEqual(m.t, "the text was found", found, true)
}

type flakyDir struct {
	disk.Dir
	failing bool
}

type flakyFile struct {
	disk.File
	dir *flakyDir
}

func (d *flakyDir) Open(name string) (disk.File, error) {
	file, err := d.Dir.Open(name)
	return flakyFile{file, d}, err
}

func (f flakyFile) ReadAt(p []byte, at int64) (int, error) {
	if f.dir.failing {
		return 0, syscall.EIO
	}
	return f.File.ReadAt(p, at)
}

func TestAMoveWaitsOutReadErrors(t *testing.T) {
	members := newCluster(t, newWorld(t, 1), "node", 4)
	source := members[0]
	dir := &flakyDir{Dir: source.data.log}
	source.data.log = dir
	startAll(members...)
	createLonely(source)
	atLeader(members, "lonely").produce("lonely", 0, batch.NoProducer, 1, 2)
	source.stop()
	startAll(source)
	source.pass(10 * time.Second)
	dir.failing = true
	must(t, members[1].assign(source, controller.Draining, false))
	source.pass(20 * time.Second)
	dir.failing = false
	awaitBalance(members...)
	wantEqual(t, "the replicas that the source has kept", len(source.node.Status().Shards), 1)
	wantEqual(t, "the messages", atLeader(members, "lonely").consume("lonely", 0), []int64{1, 2})
}

func TestAMessageThatNobodyHasDoesNotBlockARemoval(t *testing.T) {
	members := newLoners(t, newWorld(t, 1), 4)
	first := members[0]
	startAll(first)
	first.dial().create(plainTopic("orders", 1))
	first.dial().produce("orders", 0, batch.NoProducer, 777777)
	first.dial().produce("orders", 0, batch.NoProducer, 2)
	first.stop()
	first.spoil("at 777777")
	startAll(members[:3]...)
	first.await("it has three replicas", func() bool { return first.node.Broker().DefaultTopic().ReplicationFactor == 3 })
	members[1].crash()
	members[3].start()
	first.pass(5 * time.Second)
	must(t, first.assign(members[1], controller.Leaving, false))
	first.pass(5 * time.Minute)
	first.await("the dead node has left", func() bool { return len(first.node.Broker().Members()) == 3 })
}

func TestANodeThatIsAloneAgainDoesNotCutItsLog(t *testing.T) {
	members := grownCluster(t, 2)
	last := members[0]
	last.dismiss(members[1], true)
	last.stop()
	startAll(last)
	last.pass(3 * time.Second)
	last.dial().produce("orders", 0, batch.NoProducer, 777777)
	last.dial().produce("orders", 0, batch.NoProducer, 4)
	last.pass(150 * time.Millisecond)
	last.crash()
	last.spoil("at 777777")
	last.start()
	last.pass(time.Second)
	if last.fatal == nil || !strings.Contains(last.fatal.Error(), "no peers to repair it from") {
		t.Fatalf("it started with %v", last.fatal)
	}
}

func TestARemovedNodeCannotReplaceAnUncleanShard(t *testing.T) {
	members := newCluster(t, newWorld(t, 1), "node", 4)
	startAll(members...)
	topic := plainTopic("orders", 1)
	topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: "unclean.leader.election.enable", Value: new("true")})
	members[1].dial().create(topic)
	atLeader(members, "orders").produce("orders", 0, batch.NoProducer, 1, 2)
	gone, rest := members[0], members[1:]
	gone.pass(2 * time.Second)
	gone.crash()
	rest[0].pass(3 * time.Second)
	must(t, rest[0].assign(gone, controller.Leaving, false))
	awaitBalance(rest...)
	atLeader(rest, "orders").produce("orders", 0, batch.NoProducer, 3, 4)

	heal := gone.world.Partition([]*world.Host{gone.host}, []*world.Host{rest[0].host, rest[1].host, rest[2].host})
	gone.start()
	gone.await("it has reformed the shard", func() bool { return strings.Contains(gone.log.String(), "unclean recovery of a shard") })
	heal()
	gone.await("it has been told", func() bool { return gone.removed })
	gone.pass(5 * time.Second)
	gone.stop()
	wantEqual(t, "the messages", atLeader(rest, "orders").consume("orders", 0), []int64{1, 2, 3, 4})

	// Nor does it count as a new node when it sets its data aside.
	gone.data.index = gone.host.Index(index.NewMemory())
	gone.config.Join = []string{rest[0].config.PeerAddress}
	gone.start()
	gone.await("it has been told again", func() bool { return gone.removed })
}

// A voter that has been removed never answers, and the next reform would wait for it.
func TestANodeThatReformsTheControllerGivesUpItsSeatBeforeItLeaves(t *testing.T) {
	members := newCluster(t, newWorld(t, 1), "node", 4)
	for _, m := range members {
		m.config.AsyncFlush = true
	}
	startAll(members...)
	leaving, rest := members[0], members[1:]
	must(t, leaving.assign(leaving, controller.Draining, false))
	awaitBalance(members...)
	must(t, leaving.assign(leaving, controller.Leaving, false))
	leaving.await("it has no part left", func() bool { own := leaving.node.Broker().Members()[0]; return !own.Voter && own.Replicas == 0 })
	leaving.pass(50 * time.Millisecond)
	crashTogether := func(members []*member) {
		for _, m := range members {
			m.crash()
		}
		for _, m := range members {
			m.start()
		}
	}
	crashTogether(members)
	leaving.await("it has reformed the controller", func() bool { return strings.Contains(leaving.log.String(), "shard=0 last_index") })
	leaving.await("it has been removed", func() bool { return leaving.removed })
	leaving.crash()
	crashTogether(rest)
	awaitBalance(rest...)
}

func TestAWipedFirstNodeWithoutSeedsSaysWhatIsWrong(t *testing.T) {
	first := grownCluster(t, 3)[0]
	first.emptyDisk()
	first.start()
	first.pass(2 * time.Second)
	if err := first.node.Ready(); err == nil || !strings.Contains(err.Error(), "start it with --join") {
		t.Fatalf("its readiness is %v", err)
	}
	c := first.dial()
	c.create(plainTopic("orders", 1))
	answer := ask[*kmsg.ProduceResponse](c, &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{
		Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch.Build(batch.NoProducer, []batch.Record{{}})}},
	}}}).Topics[0].Partitions[0]
	if answer.ErrorMessage == nil || !strings.Contains(*answer.ErrorMessage, "--join") {
		t.Fatalf("a write got %+v", answer)
	}
}

func TestAWipedFounderRejoinsThoughTheOtherFoundersHaveLeft(t *testing.T) {
	w := newWorld(t, 1)
	members := append(newCluster(t, w, "node", 3), newLoners(t, w, 5)[3:]...)
	startAll(members...)
	members[3].dismiss(members[1], false)
	members[3].dismiss(members[2], false)
	members[0].emptyDisk()
	startAll(members[0])
	awaitBalance(members[0], members[3], members[4])
}

func TestADrainAvoidsAFullNode(t *testing.T) {
	members := newCluster(t, newWorld(t, 1), "node", 5)
	for _, m := range members {
		m.config.Upkeep.ReserveBytes, m.config.ShardsPerClass = 4<<20, 1
	}
	startAll(members...)
	members[0].dial().create(plainTopic("kept", 1))
	storeMegabytes(members)
	members[3].host.Disk().Fill(1 << 20)
	members[0].pass(15 * time.Second)
	must(t, members[1].assign(members[0], controller.Draining, false))
	members[1].await("the drain is over", func() bool { return members[1].node.Broker().Balanced() })
	wantEqual(t, "the replicas", slices.Sorted(slices.Values(members[1].dial().topics()["kept"][0])), []int32{2, 3, 5})
}
