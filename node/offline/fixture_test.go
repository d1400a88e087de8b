package offline

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tercet/node"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/partition"
	"tercet/storage/batch"
)

const (
	batches  = 40
	perBatch = 3
	total    = batches * perBatch
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run starts a node with small segments, which takes no checkpoint before it stops.
func run(t *testing.T, dir string, changes ...func(*node.Config)) *writer {
	t.Helper()
	config := writerConfig(1)
	config.SegmentBytes, config.CheckpointInterval, config.Upkeep.CleanInterval = 64<<10, 1<<50, 1<<50
	for _, change := range changes {
		change(&config)
	}
	w, err := startWriter(dir, config)
	must(t, err)
	return w
}

func label(topic string, offset int64) string { return fmt.Sprintf("<%s %04d>", topic, offset) }

func makeBatch(topic string, producer, base int64) batch.Batch {
	records := make([]batch.Record, perBatch)
	for i := range records {
		records[i] = batch.Record{Value: []byte(label(topic, base+int64(i)) + strings.Repeat(".", 500)), TimeMillis: 1}
	}
	return batch.Build(batch.Producer{ID: producer, Sequence: int32(base)}, records)
}

// populate writes topics "a" and "b" in turns, with a checkpoint half-way, and deletes a third. It returns
// the directory after a clean stop, and a copy as a crash would have left it.
func populate(t *testing.T) (stopped, crashed string) {
	stopped, crashed = t.TempDir(), t.TempDir()
	// The elections of many shards would fill the first segment, and the restart would then clean it away.
	w := run(t, stopped, func(config *node.Config) { config.ShardsPerClass = 3 })
	var outs []*partitionWriter
	for _, name := range []string{"a", "b", "gone"} {
		topic, err := w.createTopic(&controller.Topic{
			Name: name, Partitions: make([]controller.Partition, 1), Config: controller.TopicConfig{"retention.ms": "86400000"},
		})
		must(t, err)
		outs = append(outs, &partitionWriter{topic: topic})
	}
	for i := range int64(batches) {
		if i == batches/2 {
			must(t, w.stop())
			w = run(t, stopped)
		}
		for _, out := range outs {
			out.writer = w
			must(t, out.append(i*perBatch, makeBatch(out.topic.Name, 0, i*perBatch)))
		}
		must(t, w.wait())
	}
	outs[1].finish(4, total)
	w.commit("readers", []group.Offset{{Partition: outs[0].topic.Partitions[0].ID, Offset: 110}})
	w.submit(0, func(done func(error)) { w.node.Broker().DeleteTopic(outs[2].topic.ID, writeTimeout, done) })
	must(t, w.wait())
	must(t, os.CopyFS(crashed, os.DirFS(stopped)))
	must(t, w.stop())
	return stopped, crashed
}

// A held is what a node serves of a one-partition topic.
type held struct {
	start, end int64
	config     controller.TopicConfig
	// labels holds the original offset of each batch that it serves, and offsets the present one.
	labels, offsets []int64
	committed       int64
}

func serve(t *testing.T, dir string) map[string]*held {
	w := run(t, dir)
	var topics []*controller.Topic
	must(t, w.until(func() error { topics = w.node.Broker().Topics(); return nil }))
	all := map[string]*held{}
	for _, topic := range topics {
		h := &held{config: topic.Config}
		all[topic.Name] = h
		out, err := w.openPartition(topic, 0)
		must(t, err)
		out.change(0, func(log broker.Log, done func(error)) {
			h.start, h.end = log.Start(), log.End()
			log.Read(partition.Request{Span: partition.Span{From: h.start, To: h.end}, MaxBytes: 1 << 30}, func(stored []partition.Stored, err error) {
				for _, s := range stored {
					var original int64
					_, _ = fmt.Sscanf(string(s.Batch[bytes.Index(s.Batch, []byte(">..."))-4:]), "%4d", &original)
					h.labels, h.offsets = append(h.labels, original), append(h.offsets, s.BaseOffset)
				}
				done(err)
			})
		})
		w.submit(0, func(done func(error)) {
			c, _ := w.node.Broker().Coordinator("readers")
			c.Fetch("readers", func(offsets group.Offsets, err error) {
				o, _ := offsets.Get(topic.Partitions[0].ID)
				h.committed = o.Offset
				done(err)
			})
		})
		must(t, w.wait())
		// A new producer that is given the old one's id must not be taken for it.
		out.end = h.end
		must(t, out.append(h.end, makeBatch("new", 0, 0)))
	}
	must(t, w.wait())
	must(t, w.stop())
	return all
}

// locate finds the segment and the position of the batch that starts with a message, or -1.
func locate(t *testing.T, dir, topic string, offset int64) (path string, at int) {
	paths, _ := filepath.Glob(filepath.Join(dir, "log", "*.log"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(t, err)
		if at := bytes.Index(data, []byte(label(topic, offset))); at >= 0 {
			return path, at
		}
	}
	return "", -1
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(data), 0o600))
}

func digest(t *testing.T, dir string) string {
	sum := sha256.New()
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		fmt.Fprintf(sum, "%s %x", path, sha256.Sum256(data))
		return err
	}))
	return string(sum.Sum(nil))
}

// surviving lists the batches of a topic, from an offset on, whose records are all still in some segment.
func surviving(t *testing.T, dir, topic string, from int64) (bases []int64) {
	var log []byte
	paths, _ := filepath.Glob(filepath.Join(dir, "log", "*.log*"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(t, err)
		log = append(append(log, data...), '|')
	}
	for base := from; base < total; base += perBatch {
		if bytes.Contains(log, makeBatch(topic, 0, base)) {
			bases = append(bases, base)
		}
	}
	return bases
}

func mentions(report *Report, text string) bool {
	return slices.ContainsFunc(report.Problems, func(p Problem) bool { return strings.Contains(p.String(), text) })
}
