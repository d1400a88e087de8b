package node_test

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tercet/node/peer"
	"tercet/node/remoting"
	"tercet/transport/probe"
)

// A mover has a leader move its oldest held message, once.
type mover struct{ wanted bool }

func (*mover) Reached(probe.Mark)             {}
func (*mover) Voted(uint32, uint64, uint64)   {}
func (*mover) Resumed(uint32, uint64, uint64) {}

func (m *mover) Forces(s probe.Switch) bool {
	forced := m.wanted && s == probe.MoveHeld
	m.wanted = m.wanted && !forced
	return forced
}

// openForRocketMQ is openFiles for a node that takes no checkpoint while it runs. Its clock starts at the same
// time in every life.
func openForRocketMQ(t *testing.T, path string, life uint64) *rocket {
	t.Helper()
	m := newCluster(t, newWorld(t, life), "node", 1)[0]
	c := &m.config
	c.RocketMQAddress, c.RocketMQAdvertised, c.RocketMQHost = "node1:10911", "node1:10911", netip.MustParseAddrPort("127.0.0.1:10911")
	c.SegmentBytes, c.Upkeep.CleanInterval, m.probe.Hook = 4<<20, 24*time.Hour, new(mover)
	m.openFiles(path)
	m.await("it is at level 2", func() bool { return m.node.Broker().Supports(peer.LevelRocketMQ) })
	return &rocket{client: m.dialTo(c.RocketMQAddress)}
}

func (m *member) pass(span time.Duration) { must(m.t, m.world.RunFor(span)) }

func (m *member) loseProcess() {
	m.crash()
	must(m.t, m.data.index.Close())
}

// A stage is what one life writes. Its name is that of a topic and of a group, and starts each body.
type stage struct {
	name string
	// The message ids, which applications keep.
	plain, undecided, committed string
}

var stages = []stage{
	{"saved", "7F00000100002A9F0000010000000000", "7F00000100002A9F4008000000000005", "7F00000100002A9F4008000000000007"},
	{"replayed", "7F00000100002A9F0000010000000002", "7F00000100002A9F400800000000000D", "7F00000100002A9F400800000000000F"},
}

// ledger takes the messages of both stages, so that the second can move one of the first's.
const ledger = "ledger%1"

func (s stage) write(r *rocket, minutes int) {
	t, body := r.t, func(text string) string { return s.name + " " + text }
	got := stage{name: s.name, plain: r.send(ledger, body("plain"), "TAGS", "tag", "KEYS", "k1 k2", "colour", "red")}
	r.send(ledger, body("released"), remoting.PropertyDelayMillis, "10")
	r.pass(time.Second)

	// The first stage moves its first timer, and the second stage moves the one after that.
	r.send(ledger, body("first timer"), remoting.PropertyDelaySeconds, fmt.Sprint(60*minutes))
	r.send(ledger, body("second timer"), remoting.PropertyDeliverMillis, fmt.Sprint(r.node.Broker().NowMillis()+int64(minutes+1)*60_000))
	r.send(ledger, body("third timer"), remoting.PropertyDelaySeconds, fmt.Sprint(60*(minutes+2)))
	r.probe.Hook.(*mover).wanted = true
	r.await("a message is being moved", func() bool { return !r.probe.Hook.(*mover).wanted })

	got.undecided = r.sendHalf(ledger, body("undecided"))
	wantEqual(t, "a rollback", r.decide(r.sendHalf(ledger, body("rolled back")), body("rolled back"), remoting.SysRollback), remoting.Success)
	r.pass(r.config.RocketMQ.CheckAfter + time.Second) // a check-back postpones it

	// A commit is due by the clock that stamped it, so it waits if that clock then goes back.
	got.committed = r.sendHalf(ledger, body("committed"))
	ahead := time.Duration(30+minutes) * time.Second
	r.host.JumpClock(ahead)
	r.onApply = func() {
		r.host.JumpClock(-ahead)
		r.onApply = nil
	}
	wantEqual(t, "a commit", r.decide(got.committed, body("committed"), remoting.SysCommit), remoting.Success)
	wantEqual(t, "the message ids", got, s)

	r.mustCall(remoting.UpdateTopic, remoting.Fields{"topic": s.name, "readQueueNums": "2", "writeQueueNums": "1", "perm": "4"}, nil)
	r.mustCall(remoting.UpdateGroup, nil, remoting.JSON(map[string]any{"groupName": s.name, "retryMaxTimes": 3}))
	r.mustCall(remoting.CommitOffset, remoting.Fields{"consumerGroup": s.name, "topic": s.name, "queueId": "1", "commitOffset": "0"}, nil)
	r.mustCall(remoting.ResetOffset, remoting.Fields{"group": s.name, "topic": ledger, "timestamp": "0", "queueId": "0", "offset": "1"}, nil)
	r.changeLock(remoting.Lock, s.name, "holder", ledger)
	r.changeLock(remoting.Lock, s.name, "holder", s.name)
	r.changeLock(remoting.Unlock, s.name, "holder", s.name)
}

func (m *member) dumpIndex() string {
	var dump strings.Builder
	must(m.t, m.data.index.Scan(nil, nil, func(key, value []byte) bool {
		fmt.Fprintf(&dump, "%x=%x\n", key, value)
		return true
	}))
	return dump.String()
}

// makeLevel2 runs two lives. The first ends with a checkpoint and the second with a crash.
func makeLevel2(t *testing.T, path string) {
	r := openForRocketMQ(t, path, 1)
	r.mustCall(remoting.UpdateTopic, remoting.Fields{"topic": ledger, "readQueueNums": "1", "writeQueueNums": "1", "perm": "6"}, nil)
	stages[0].write(r, 10)
	r.stop()

	r = openForRocketMQ(t, path, 2)
	r.pass(time.Second)
	saved := r.dumpIndex()
	stages[1].write(r, 20)
	wantEqual(t, "the second stage is only in the log", r.dumpIndex() == saved, true)
	r.loseProcess()
}

// check changes nothing but the holder of one lock.
func (s stage) check(r *rocket) {
	t, m := r.t, r.view(s.plain)
	wantEqual(t, "a message, by its id",
		fmt.Sprintf("%s %s %s %d %d %d %v", remoting.MessageID(m.StoreHost, m.Locator), m.Topic, m.Body, m.BornMillis, m.Flag, m.Retries,
			[]string{m.Properties.Get("TAGS"), m.Properties.Get("KEYS"), m.Properties.Get("colour"), m.Properties.Get("UNIQ_KEY")}),
		fmt.Sprintf("%s %s %s plain 1234 5 2 [tag k1 k2 red %[3]s plain]", s.plain, ledger, s.name))
	wantEqual(t, "a half message, by its id", string(r.view(s.undecided).Body), s.name+" undecided")
	wantEqual(t, "a rollback after a commit", r.decide(s.committed, s.name+" committed", remoting.SysRollback), remoting.NotFound)

	wantEqual(t, "a topic's note",
		r.settings(remoting.GetTopicConfig, remoting.Fields{"topic": s.name}, "readQueueNums", "writeQueueNums", "perm"), []any{2., 1., 4.})
	wantEqual(t, "a group's note", r.settings(remoting.GetGroupConfig, remoting.Fields{"group": s.name}, "retryMaxTimes"), []any{3.})
	r.mustCall(remoting.CommitOffset, remoting.Fields{"consumerGroup": s.name, "topic": ledger, "queueId": "0", "commitOffset": "3"}, nil)
	wantEqual(t, "offsets, of which the one that was reset ignores commits", r.dial().committed(s.name),
		map[string]string{ledger + "/0": "1 -1 tercet: reset", s.name + "/1": "0 -1 "})

	r.opaque = 0
	r.changeLock(remoting.Unlock, s.name, "holder", ledger) // it is older than the lock
	wantEqual(t, "a rival gets a lock that is held", r.changeLock(remoting.Lock, s.name, "rival", ledger), false)
	wantEqual(t, "a rival gets one that was given up", r.changeLock(remoting.Lock, s.name, "rival", s.name), true)
}

func checkLevel2(t *testing.T, path string) {
	want := []string{"saved plain", "saved released", "replayed plain", "replayed released"}
	var r *rocket
	for life := range uint64(2) { // by the second, this release has saved what it replayed
		if r != nil {
			r.stop()
		}
		r = openForRocketMQ(t, path, 3+life)
		for _, s := range stages {
			s.check(r)
		}
		wantEqual(t, "held messages", r.node.Status().HeldMessages, 10)
		wantEqual(t, "the queue", r.bodies(ledger), want)
	}

	after := func(span time.Duration, more ...string) {
		t.Helper()
		r.host.JumpClock(span)
		r.pass(time.Second)
		want = append(want, more...)
		wantEqual(t, fmt.Sprint("the queue, after another ", span), r.bodies(ledger), want)
	}
	after(9*time.Minute+30*time.Second, "saved committed", "replayed committed")
	for _, s := range stages {
		after(time.Minute, s.name+" first timer")
		after(2*time.Minute, s.name+" second timer", s.name+" third timer")
		wantEqual(t, "a commit with another key", r.decide(s.undecided, "another", remoting.SysCommit), remoting.NotFound)
		wantEqual(t, "a commit", r.decide(s.undecided, s.name+" undecided", remoting.SysCommit), remoting.Success)
		after(7*time.Minute, s.name+" undecided")
	}
	wantEqual(t, "held messages", r.node.Status().HeldMessages, 0)
	r.stop()
}

func TestFormatVersion2(t *testing.T) { checkLevel2(t, unzipGolden(t, "format-v2.zip")) }

// To keep a new version: go test ./node -run CurrentLevel2 -write-golden testdata/format-vN.zip
func TestCurrentLevel2(t *testing.T) {
	path := t.TempDir()
	makeLevel2(t, path)
	keepIfAsked(t, path)
	checkLevel2(t, path)
}

func TestVersion1RisesToLevel2(t *testing.T) {
	path := unzipGolden(t, "format-v1.zip")
	r := openForRocketMQ(t, path, 4)
	r.send("pinned", "later", remoting.PropertyDelaySeconds, "30")
	const rise = "older releases can no longer join"
	wantEqual(t, "it has risen", strings.Count(r.log.String(), rise), 1)
	r.pass(time.Second)
	r.loseProcess()
	wantShutToFirstRelease(t, path)

	r = openForRocketMQ(t, path, 5)
	checkGolden(t, r.dial())
	r.pass(time.Minute)
	wantEqual(t, "the queue", r.bodies("pinned"), []string{"at 1", "later"})
	wantEqual(t, "it has risen again", strings.Count(r.log.String(), rise), 0)
	r.stop()
	wantShutToFirstRelease(t, path)
}

// The first release refuses a flag that it does not know, in the newer copy of the superblock.
func wantShutToFirstRelease(t *testing.T, path string) {
	t.Helper()
	const blockBytes, sequenceAt, flagsAt, upgraded = 4096, 16, 76, 2
	newest, err := os.ReadFile(filepath.Join(path, "log", "SUPERBLOCK"))
	must(t, err)
	if other := newest[blockBytes:]; binary.LittleEndian.Uint64(other[sequenceAt:]) > binary.LittleEndian.Uint64(newest[sequenceAt:]) {
		newest = other
	}
	wantEqual(t, "the superblock's flags", newest[flagsAt], upgraded)
}
