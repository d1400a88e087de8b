package interop

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/e2e/cluster"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	valueBytes = 4 * kib
)

// newStorageRig lays out nodes whose files are small, so that a test spans many. It does not start them.
func newStorageRig(t *testing.T, nodes int, flags ...string) *rig {
	if *againstKafka {
		t.Skip("this tests Tercet's own storage")
	}
	flags = append([]string{"--segment-size", "1MiB"}, flags...)
	return layOutRig(t, cluster.Tercet{Binary: *binary, Flags: flags}, nodes)
}

// together runs subtests, several at once. They mostly wait, so t.Parallel's one for each core is too few.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	slots := make(chan struct{}, 7)
	var group sync.WaitGroup
	for name, test := range tests {
		slots <- struct{}{}
		group.Go(func() { subtest(t, name, test); <-slots })
	}
	group.Wait()
}

// A ledger is a topic, and the value that was acknowledged at each offset of each partition.
type ledger struct {
	*rig
	topic  string
	values [][][]byte
}

// newLedger creates a topic. Each config is NAME=VALUE.
func (r *rig) newLedger(topic string, partitions int, configs ...string) *ledger {
	r.Helper()
	byName := map[string]*string{}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		byName[name] = &value
	}
	r.must(r.cluster.CreateTopic(r.Context(), topic, partitions, byName))
	return &ledger{r, topic, make([][][]byte, partitions)}
}

func (r *rig) newClient(options ...kgo.Opt) *kgo.Client {
	r.Helper()
	client, err := r.cluster.Client(append(options, kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))...)
	r.must(err)
	r.Cleanup(client.Close)
	return client
}

func (r *rig) direct(node *cluster.Node) *cluster.Direct {
	r.Helper()
	direct, err := node.Direct()
	r.must(err)
	r.Cleanup(direct.Close)
	return direct
}

func randomValue() []byte {
	value := make([]byte, valueBytes)
	_, _ = rand.Read(value) // never fails
	return value
}

// write adds that many records to each partition, in batches of a few.
func (l *ledger) write(count int) {
	l.Helper()
	client := l.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(32*kib),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.UnknownTopicRetries(-1))
	defer client.Close()
	ctx, cancel := context.WithTimeout(l.Context(), cluster.Patience)
	defer cancel()
	defer context.AfterFunc(ctx, client.Close)() // a record in flight outlasts its context
	var records []*kgo.Record
	for range count {
		for partition := range l.values {
			records = append(records, &kgo.Record{Topic: l.topic, Partition: int32(partition), Value: randomValue()})
		}
	}
	l.must(client.ProduceSync(ctx, records...).FirstErr())
	for _, record := range records {
		if want := len(l.values[record.Partition]); record.Offset != int64(want) {
			l.Fatalf("partition %d acknowledged offset %d, want %d", record.Partition, record.Offset, want)
		}
		l.values[record.Partition] = append(l.values[record.Partition], record.Value)
	}
}

// compare reads a partition from an offset to its end. It returns the first error that a fetch meets and the
// offset of that fetch, and fails the test on a wrong or missing record.
func (l *ledger) compare(direct *cluster.Direct, partition int, from int64) (int64, error) {
	l.Helper()
	values := l.values[partition]
	for from < int64(len(values)) {
		fetched, err := direct.Fetch(l.Context(), l.topic, int32(partition), from)
		if err != nil {
			return from, err
		}
		if len(fetched.Records) == 0 {
			return from, fmt.Errorf("partition %d ends at %d, want %d", partition, fetched.HighWatermark, len(values))
		}
		for _, record := range fetched.Records {
			if record.Offset != from || from >= int64(len(values)) || !bytes.Equal(record.Value, values[from]) {
				l.Fatalf("partition %d: the record at %d is not what was acknowledged at %d", partition, record.Offset, from)
			}
			from++
		}
	}
	return from, nil
}

// check reads every partition from an offset on, from whichever of the nodes leads it.
func (l *ledger) check(from int64, nodes ...*cluster.Node) {
	l.Helper()
	var directs []*cluster.Direct
	for _, node := range nodes {
		directs = append(directs, l.direct(node))
	}
	for partition := range l.values {
		l.await(func() (failures error) {
			for i, direct := range directs {
				at, err := l.compare(direct, partition, from)
				if err == nil {
					return nil
				}
				failures = errors.Join(failures, fmt.Errorf("node %d, %s/%d at %d: %w", nodes[i].ID, l.topic, partition, at, err))
			}
			return failures
		})
	}
}

// checkEachAsLeader reads everything from each of three nodes. A node is made the leader by leaving it with
// one peer that has missed a write.
func (l *ledger) checkEachAsLeader() {
	l.Helper()
	nodes := l.cluster.Nodes
	l.must(nodes[0].Stop())
	for i, behind := range nodes {
		l.write(1)
		l.must(nodes[(i+1)%3].Stop())
		l.must(behind.Launch())
		l.check(0, nodes[(i+2)%3])
	}
	l.startNodes()
}

// awaitLogged waits for a line that has all the parts, and returns it.
func (r *rig) awaitLogged(node *cluster.Node, parts ...string) (found string) {
	r.Helper()
	r.await(func() error {
	lines:
		for found = range strings.Lines(node.Log()) {
			for _, part := range parts {
				if !strings.Contains(found, part) {
					continue lines
				}
			}
			return nil
		}
		return fmt.Errorf("node %d has logged no line with %q", node.ID, parts)
	})
	return found
}
