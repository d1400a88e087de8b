package node_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/sim/world"
	"tercet/storage/batch"
	"tercet/storage/index"
)

func (m *member) loseIndex() {
	m.stop()
	m.data.index = m.host.Index(index.NewMemory())
}

func (m *member) countFiles(suffix string) int {
	names, err := m.data.log.List()
	must(m.t, err)
	return len(slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, suffix) }))
}

func createLonely(m *member) {
	topic := plainTopic("lonely", -1)
	topic.ReplicationFactor = -1
	topic.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{m.config.NodeID}}}
	m.dial().create(topic)
}

func TestNodesThatAllSetTheirDataAsideFoundNothingAndDeleteNothing(t *testing.T) {
	members, _ := startWithMessages(t, 3, 4096)
	for _, m := range members {
		m.loseIndex()
	}
	for _, m := range members {
		m.start()
	}
	must(t, members[0].world.RunFor(time.Minute))
	for _, m := range members {
		wantError(t, m.node.Ready(), "salvage --set-aside")
		wantEqual(t, "segments are kept", m.countFiles(".log.damaged") > 0, true)
	}
}

func TestASecondRebuildKeepsWhatTheFirstSetAside(t *testing.T) {
	members, _ := startWithMessages(t, 3, 4096)
	m := members[2]
	createLonely(m)
	var first int
	for range 2 {
		first = m.countFiles(".damaged")
		m.loseIndex()
		m.start()
		awaitWhole(m)
	}
	wantEqual(t, "the first rebuild kept files", first > 0, true)
	wantEqual(t, "files of the first rebuild", m.countFiles(".damaged-1"), first)
}

func TestARebuildThatLosesItsPeersForAWhileIsNotTakenForDone(t *testing.T) {
	members, _ := startWithMessages(t, 3, 1)
	m := members[2]
	m.wipe()
	m.start()
	m.await("it lacks messages", func() bool { return m.node.Status().MissingOffsets > 0 })
	for _, peer := range members[:2] {
		peer.host.Process().Pause()
	}
	must(t, m.world.RunFor(10*time.Second))
	wantEqual(t, "it still lacks them", m.node.Status().MissingOffsets > 0, true)
	for _, peer := range members[:2] {
		peer.host.Process().Resume()
	}
	m.await("it is ready", func() bool { return m.node.Ready() == nil })
	wantEqual(t, "missing offsets", m.node.Status().MissingOffsets, 0)
}

func TestAStartOnAnEmptyDirectoryIsUndoneByOneOnTheRealOne(t *testing.T) {
	members, _ := startWithMessages(t, 3, 4096)
	m := members[2]
	createLonely(m)
	m.stop()
	own, spare := m.data, m.world.Host("spare")
	for _, m.data = range []dataDir{{spare.Disk(), spare.Index(index.NewMemory())}, own} {
		m.start()
		awaitWhole(m)
		members[0].await("it knows the leader", func() bool {
			_, known := members[0].node.Leader("lonely", 0)
			return known
		})
		m.stop()
		must(t, m.world.RunFor(2*time.Second))
	}
}

func TestOneWrongClockExpiresNothing(t *testing.T) {
	members, _ := startWithMessages(t, 3, 4096)
	members[0].dial().create(kmsg.CreateTopicsRequestTopic{Topic: "week", NumPartitions: 1, ReplicationFactor: 3})
	must(t, members[0].world.RunFor(time.Minute)) // until each shard is with its preferred leader
	c := dialLeader("week", members...)
	c.produce("week", 0, batch.NoProducer, 1)
	start := func() int64 {
		must(t, c.world.RunFor(5*time.Second))
		b := c.node.Broker()
		log, err := b.Led(b.Topic("week"), 0)
		must(t, err)
		return log.Start()
	}
	c.host.JumpClock(8 * 24 * time.Hour)
	wantEqual(t, "the start with one clock ahead", start(), 0)
	for _, m := range members {
		m.host.JumpClock(8 * 24 * time.Hour)
	}
	wantEqual(t, "the start with all ahead", start(), 1)
}

// storeMegabytes writes about 8 MB to "kept".
func storeMegabytes(members []*member) {
	c := dialLeader("kept", members...)
	for range 100 {
		c.produce("kept", 0, batch.NoProducer, make([]int64, 5000)...)
	}
}

func TestARebuildTakesTheRoomOfWhatItSetAside(t *testing.T) {
	for _, keptEntries := range []int{1, 4096} {
		members, _ := startWithMessages(t, 3, keptEntries)
		storeMegabytes(members)
		m := members[2]
		m.loseIndex()
		m.config.Upkeep.ReserveBytes = 4 << 20
		must(t, m.data.log.Remove("BALLAST"))
		m.host.Disk().Fill(5 << 20)
		m.start()
		awaitWhole(m)
		wantEqual(t, "the disk was full", strings.Contains(m.log.String(), "the disk is full"), true)
		wantEqual(t, "files set aside", m.countFiles(".damaged"), 0)
	}
}

func TestAFollowerWithNoRoomForItsBacklogStopsNothing(t *testing.T) {
	members, _ := startWithMessages(t, 3, 4096)
	m := members[2]
	m.stop()
	storeMegabytes(members[:2])
	m.config.Upkeep.ReserveBytes = 4 << 20
	must(t, m.data.log.Remove("BALLAST"))
	makeRoom := m.host.Disk().Fill(3 << 20)
	m.start()
	must(t, m.world.RunFor(20*time.Second))
	must(t, m.fatal)
	dialLeader("kept", members[:2]...).produce("kept", 0, batch.NoProducer, 1)
	makeRoom()
	awaitWhole(m)
}

// The voter that can win stands while the other still trusts the dead leader, and the other then stands in vain. With no
// time to settle, the leader also dies before each voter's turn in the first election has come.
func TestAnElectionIsQuickThoughTheVoterThatIsBehindNoticesLate(t *testing.T) {
	for _, c := range []struct {
		behind   int
		settling time.Duration
	}{{1, 0}, {2, 0}, {1, time.Second}, {2, time.Second}} {
		w := newWorld(t, 1)
		members := newCluster(t, w, "n", 3)
		startAll(members...)
		must(t, w.RunFor(c.settling))
		leadsController := func(m *member) bool { return m.node.Status().Shards[0].Leading }
		at := slices.IndexFunc(members, leadsController)
		leader, behind, ahead := members[at], members[(at+c.behind)%3], members[(at+3-c.behind)%3]

		heal := w.Cut([]*world.Host{leader.host}, []*world.Host{behind.host})
		ahead.dial().create(plainTopic("late", 1))
		leader.crash()
		began := w.Now()
		must(t, w.RunFor(20*time.Millisecond))
		behind.host.Process().ResetConnections([]*world.Host{leader.host}) // what was on its way is lost
		heal()
		ahead.await("it leads", func() bool { return leadsController(ahead) })
		if took := w.Now() - began; took > 280*time.Millisecond {
			t.Errorf("%+v: the election took %v", c, took)
		}
	}
}
