package node_test

import (
	"archive/zip"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
	"tercet/storage/batch"
	"tercet/storage/disk"
	"tercet/storage/index"
)

var writeGolden = flag.String("write-golden", "", "write a zipped data directory to this new path")

// goldenProducer is the first id that a cluster gives out.
const goldenProducer = 0

func sequence(number int32) batch.Producer {
	return batch.Producer{ID: goldenProducer, Epoch: 3, Sequence: number}
}

// openFiles starts a node on real files and Pebble, in simulated time. Each life needs its own
// seed, or it would draw the same topic ids again.
func openFiles(t *testing.T, path string, life uint64, changes ...func(*node.Config)) *client {
	t.Helper()
	m := newCluster(t, newWorld(t, life), "node", 1)[0]
	for _, change := range changes {
		change(&m.config)
	}
	m.openFiles(path)
	return m.dial()
}

func (m *member) openFiles(path string) {
	t := m.t
	t.Helper()
	dir, err := disk.OpenDir(filepath.Join(path, "log"))
	must(t, err)
	pebble, err := index.OpenPebble(filepath.Join(path, "index"), index.PebbleOptions{})
	must(t, err)
	m.data = dataDir{dir, pebble}
	startAll(m)
}

// makeGolden runs three lives. The first ends with a checkpoint, and the last with a crash, so
// each kind of change is there both as saved state and as an entry to replay.
func makeGolden(t *testing.T, path string) {
	c := openFiles(t, path, 1)
	orders := plainTopic("orders", 2)
	orders.Configs = append(orders.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: "max.message.bytes", Value: new("5000")})
	c.create(orders, assignedTopic("pinned"), plainTopic("gone", 1), plainTopic("doomed", 1))
	wantEqual(t, "the first producer id", c.newProducerID(), goldenProducer)
	c.produce("orders", 0, sequence(0), 1000, 3000)
	c.produce("orders", 0, sequence(2), 2000)
	c.produce("orders", 1, sequence(0), 10, 20)
	for _, topic := range []string{"pinned", "gone", "doomed"} {
		c.produce(topic, 0, batch.NoProducer, 1)
	}
	billing := c.joinAlone("billing", "everything")
	c.commit(billing, "orders", 0, 2, "replaced")
	c.commit(billing, "orders", 1, 1, "saved")
	c.commit(billing, "gone", 0, 1, "")
	c.commit(billing, "doomed", 0, 1, "")
	c.delete("gone")
	c.create(plainTopic("trimmed", 1))
	c.produce("trimmed", 0, batch.NoProducer, 40, 41, 42)
	c.deleteBefore("trimmed", 1)
	// The segments are mostly padding, so the cleaner moves their batches into bundles.
	c.await("the cleaner has moved batches", func() bool { return c.node.Status().MovedBytes > 0 })
	moved := c.node.Status().FreedBytes
	c.await("their old segments are gone", func() bool { return c.node.Status().FreedBytes > moved })
	c.stop()

	// A crash with asynchronous flushes makes the next life reform every shard.
	c = openFiles(t, path, 2, func(config *node.Config) { config.AsyncFlush = true })
	c.crash()
	must(t, c.data.index.Close())

	c = openFiles(t, path, 3)
	c.deleteBefore("trimmed", 2)
	c.produce("trimmed", 0, batch.NoProducer, 43)
	late := assignedTopic("late")
	late.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: new("compact")}}
	c.create(late)
	c.grow("orders", 3)
	c.produce("orders", 0, sequence(3), 4000, 5000)
	c.produce("orders", 2, batch.NoProducer, 30)
	c.produce("late", 0, batch.NoProducer, 2)
	c.delete("doomed")
	c.commit(billing, "orders", 0, 4, "replayed")
	c.commit(c.joinAlone("audit", "a share"), "late", 0, 1, "new")
	c.crash()
	must(t, c.data.index.Close())
}

func assignedTopic(name string) kmsg.CreateTopicsRequestTopic {
	topic := plainTopic(name, -1)
	topic.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1}}}
	return topic
}

// checkGolden finds all that makeGolden wrote. It changes nothing unless a repeat goes unnoticed.
func checkGolden(t *testing.T, c *client) {
	wantEqual(t, "topics", c.topics(),
		map[string][][]int32{"orders": {{1}, {1}, {1}}, "pinned": {{1}}, "late": {{1}}, "trimmed": {{1}}})
	wantEqual(t, "shards: the controller, a class, an assignment", len(c.node.Status().Shards), 4)
	wantEqual(t, "saved configs", c.explicitConfigs("orders"),
		[]string{"max.message.bytes=5000", "retention.ms=-1"})
	wantEqual(t, "replayed configs", c.explicitConfigs("late"), []string{"cleanup.policy=compact"})

	wantEqual(t, "a repeat of a saved batch", c.produce("orders", 0, sequence(2), 2000), 2)
	wantEqual(t, "a repeat of a replayed batch", c.produce("orders", 0, sequence(3), 4000, 5000), 3)
	wantEqual(t, "a repeat in a partition with no replay", c.produce("orders", 1, sequence(0), 10, 20), 0)

	wantEqual(t, "orders/0", c.consume("orders", 0), []int64{1000, 3000, 2000, 4000, 5000})
	wantEqual(t, "orders/1", c.consume("orders", 1), []int64{10, 20})
	wantEqual(t, "orders/2", c.consume("orders", 2), []int64{30})
	wantEqual(t, "pinned", c.consume("pinned", 0), []int64{1})
	wantEqual(t, "trimmed", c.consume("trimmed", 0), []int64{42, 43})
	wantEqual(t, "late", c.consume("late", 0), []int64{2})

	for _, s := range c.node.Status().Shards {
		wantEqual(t, "a shard was reformed", s.Epoch > 0, true)
	}
	_, reformed := c.listOffset("orders", 0, 4000)
	wantEqual(t, "a leader epoch after the reform is later", reformed > 1024, true)
	for _, want := range []struct {
		millis, offset int64
		epoch          int32
	}{{0, 0, 1}, {2000, 1, 1}, {3001, 3, reformed}, {5000, 4, reformed}, {5001, -1, -1}} {
		got := want
		got.offset, got.epoch = c.listOffset("orders", 0, want.millis)
		wantEqual(t, "a look-up by time", got, want)
	}

	wantEqual(t, "a saved group", c.describeGroup("billing"), "Stable consumer range, test has everything")
	wantEqual(t, "a replayed group", c.describeGroup("audit"), "Stable consumer range, test has a share")
	wantEqual(t, "billing's offsets", c.committed("billing"),
		map[string]string{"orders/0": "4 1 replayed", "orders/1": "1 1 saved"})
	wantEqual(t, "audit's offsets", c.committed("audit"), map[string]string{"late/0": "1 1 new"})
}

func checkAndContinue(t *testing.T, path string) {
	c := openFiles(t, path, 4)
	checkGolden(t, c)
	c.stop()

	// By now this release has saved what it replayed.
	c = openFiles(t, path, 5)
	checkGolden(t, c)
	wantEqual(t, "the producer's next batch", c.produce("orders", 0, sequence(5), 6000), 5)
	if id := c.newProducerID(); id == goldenProducer {
		t.Errorf("producer id %d was given out again", id)
	}
	for _, topic := range []string{"gone", "doomed"} {
		c.create(plainTopic(topic, 1))
		wantEqual(t, "a new topic named "+topic, c.consume(topic, 0), nil)
	}
	c.stop()
}

// Every later release must read these directories. Add another for a new version; never change one.
// They are zipped because the log pads each write to a block.
func unzipGolden(t *testing.T, name string) (path string) {
	archive, err := zip.OpenReader(filepath.Join("testdata", name))
	must(t, err)
	defer archive.Close()
	path = t.TempDir()
	must(t, os.CopyFS(path, archive))
	return path
}

func keepIfAsked(t *testing.T, path string) {
	if *writeGolden == "" {
		return
	}
	file, err := os.OpenFile(*writeGolden, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	must(t, err)
	archive := zip.NewWriter(file)
	must(t, archive.AddFS(os.DirFS(path)))
	must(t, archive.Close())
	must(t, file.Close())
}

func TestFormatVersion1(t *testing.T) { checkAndContinue(t, unzipGolden(t, "format-v1.zip")) }

// To keep a new version: go test ./node -run CurrentFormat -write-golden testdata/format-vN.zip
func TestCurrentFormat(t *testing.T) {
	path := t.TempDir()
	makeGolden(t, path)
	keepIfAsked(t, path)
	checkAndContinue(t, path)
}
