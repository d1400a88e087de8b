package interop

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/e2e/cluster"
)

func TestSpaceComesBack(t *testing.T) {
	t.Parallel()
	const records, kept = 3000, 100 // about 12 MiB and 400 KiB
	trimWith := func(c client) func(*ledger) {
		return func(l *ledger) { l.client = c; l.administer("trim", "0", fmt.Sprint(records-kept)) }
	}
	cases := map[string]struct {
		config string
		free   func(*ledger)
		// The partition must come to start within these offsets, unless it is gone.
		minStart, maxStart int64
	}{
		"age":                 {"retention.ms=2000", func(*ledger) {}, records, records},
		"size":                {"retention.bytes=1048576", func(*ledger) {}, records - 512, records - 240},
		"delete-records":      {"retention.ms=-1", func(l *ledger) { l.trim(records - kept) }, records - kept, records - kept},
		"delete-records-java": {"retention.ms=-1", trimWith(java), records - kept, records - kept},
		"delete-records-c":    {"retention.ms=-1", trimWith(librdkafka), records - kept, records - kept},
		"delete-topic": {config: "retention.ms=-1", free: func(l *ledger) {
			l.must(l.cluster.DeleteTopic(l.Context(), l.topic))
		}},
	}
	tests := map[string]func(*testing.T){}
	for name, c := range cases {
		tests[name] = func(t *testing.T) {
			r := newStorageRig(t, 3, "--disk-reserve", "1MiB") // which keeps the ballast small
			r.startNodes()
			large, small := r.newLedger(topic, 1, c.config), r.newLedger("kept", 1, "retention.ms=-1")
			for range 12 { // so that every segment holds something that must stay
				large.write(records / 12)
				small.write(1)
			}
			c.free(large)
			if c.minStart > 0 {
				large.check(large.awaitStart(c.minStart, c.maxStart), r.cluster.Nodes...)
			}
			r.awaitDiskUnder(8 * mib) // of which the index allocates 4.5 MiB ahead
			small.check(0, r.cluster.Nodes...)
		}
	}
	together(t, tests)
}

// trim is DeleteRecords on the first partition.
func (l *ledger) trim(before int64) {
	l.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(l.topic, 0, before, -1)
	deleted, err := kadm.NewClient(l.newClient()).DeleteRecords(l.Context(), offsets)
	l.must(errors.Join(err, deleted.Error()))
}

func (l *ledger) awaitStart(least, most int64) int64 {
	l.Helper()
	admin := kadm.NewClient(l.newClient())
	var start int64
	l.await(func() error {
		listed, err := admin.ListStartOffsets(l.Context(), l.topic)
		if start = listed[l.topic][0].Offset; start < least {
			return errors.Join(fmt.Errorf("the partition starts at %d, want %d", start, least), err, listed.Error())
		}
		return nil
	})
	if start > most {
		l.Fatalf("the partition starts at %d, want at most %d", start, most)
	}
	return start
}

func (r *rig) awaitDiskUnder(limit int64) {
	r.Helper()
	for _, node := range r.cluster.Nodes {
		r.await(func() error {
			used, err := node.DiskBytes()
			if err == nil && used >= limit {
				return fmt.Errorf("node %d takes %d KiB, want under %d", node.ID, used/kib, limit/kib)
			}
			return err
		})
	}
}

const (
	// namespaceVariable tells the test binary that it runs where it may mount.
	namespaceVariable = "INTEROP_IN_NAMESPACE"
	smallDiskBytes    = 64 * mib
)

// rerunInNamespace runs the calling test again, with mounts of its own.
func rerunInNamespace(t *testing.T) {
	probe := exec.Command("unshare", "-Urm", "mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", t.TempDir())
	if output, err := probe.CombinedOutput(); err != nil {
		t.Skipf("a small disk needs a tmpfs in a user namespace, which this system refuses: %v: %s", err, output)
	}
	cmd := exec.CommandContext(t.Context(), "unshare", "-Urm", os.Args[0], "-test.run=^"+t.Name()+"$",
		"-test.timeout=10m", "-tercet="+*binary, fmt.Sprint("-kafka=", *againstKafka))
	cmd.Env = append(os.Environ(), namespaceVariable+"=1")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// newSmallDiskRig starts one node on a disk of its own. The test must be in its namespace.
func newSmallDiskRig(t *testing.T) (*rig, *cluster.Node) {
	r := newStorageRig(t, 1)
	node := r.cluster.Nodes[0]
	r.must(os.Mkdir(node.DataDir(), 0o700))
	r.must(syscall.Mount("tmpfs", node.DataDir(), "tmpfs", 0, fmt.Sprint("size=", smallDiskBytes)))
	t.Cleanup(func() { r.must(syscall.Unmount(node.DataDir(), syscall.MNT_DETACH)) })
	r.startNodes()
	return r, node
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	if os.Getenv(namespaceVariable) == "" {
		rerunInNamespace(t)
		return
	}
	r, node := newSmallDiskRig(t)
	kept, filler := r.newLedger("kept", 1), r.newLedger("filler", 1)
	kept.write(100)
	admin, direct := kadm.NewClient(r.newClient()), r.direct(node)

	stillWorks := func(commit int64, allowedRestarts int) {
		r.Helper()
		r.await(func() error {
			message, err := filler.publishOnce(direct)
			if !errors.Is(err, kerr.KafkaStorageError) || !strings.Contains(message, "full") {
				return fmt.Errorf("a publish got %w and %q, want a storage error that says full", err, message)
			}
			return nil
		})
		kept.check(0, node)
		var offsets kadm.Offsets
		offsets.AddOffset(kept.topic, 0, commit, -1)
		r.retry(func() error {
			err := admin.CommitAllOffsets(r.Context(), "group", offsets)
			if restarts := strings.Count(node.Log(), "msg=restarting"); restarts > allowedRestarts || restarts == 0 && err != nil {
				r.Fatalf("the commit got %v, and the node has restarted itself %d times", err, restarts)
			}
			return err
		})
		r.must(node.Stop())
		r.startNodes()
		node.Kill()
		r.startNodes()
		kept.check(0, node)
		stored, err := admin.FetchOffsets(r.Context(), "group")
		if r.must(err); stored[kept.topic][0].At != commit {
			r.Fatalf("the group's offset is %+v, want %d", stored, commit)
		}
	}

	r.Log("messages fill the disk")
	for written := 0; ; written += publishBytes {
		if _, err := filler.publishOnce(direct); err != nil {
			break
		}
		if written > smallDiskBytes {
			r.Fatal("the disk took more than it holds")
		}
	}
	stillWorks(1, 0)
	r.awaitLogged(node, "the disk is full")
	r.awaitCheck(node, "alarms", "failed")
	r.awaitCheck(node, "local-alarms", "failed")
	filler.trim(10)
	r.must(r.cluster.DeleteTopic(r.Context(), filler.topic))
	kept.write(10)
	r.awaitDiskUnder(smallDiskBytes / 4)

	r.Log("another program fills the disk to its last byte")
	filler = r.newLedger("second-filler", 1)
	r.await(func() error {
		ballast, err := os.Stat(filepath.Join(node.DataDir(), "log", "BALLAST"))
		if err == nil && ballast.Size() == 0 {
			return errors.New("the ballast is empty")
		}
		return err
	})
	// The node is paused, or what it frees meanwhile would be filled too.
	r.must(node.Process.Signal(syscall.SIGSTOP))
	foreign := filepath.Join(node.DataDir(), "foreign")
	if err := os.WriteFile(foreign, make([]byte, smallDiskBytes), 0o600); !errors.Is(err, syscall.ENOSPC) {
		r.Fatalf("filling the disk: %v", err)
	}
	r.must(node.Process.Signal(syscall.SIGCONT))
	stillWorks(2, 1) // a write may fail before the node has deleted its ballast
	r.must(os.Remove(foreign))
	kept.write(10)
	kept.check(0, node)
}

const publishBytes = 256 * kib

// publishOnce sends one batch outside the ledger. Clients retry a storage error and drop its message.
func (l *ledger) publishOnce(direct *cluster.Direct) (message string, err error) {
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = -1, 2000
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: l.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchOf(make([]byte, publishBytes))}},
	}}
	response, err := request.RequestWith(l.Context(), direct)
	if err != nil {
		return "", err
	}
	answer := response.Topics[0].Partitions[0]
	if answer.ErrorMessage != nil {
		message = *answer.ErrorMessage
	}
	return message, kerr.ErrorForCode(answer.ErrorCode)
}

func batchOf(value []byte) []byte {
	const lengthEnd, checksumEnd = 12, 21
	record := kmsg.Record{Value: value}
	record.Length = int32(len(record.AppendTo(nil)) - 1) // a length of zero takes one byte
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		Magic: 2, FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: 1, Records: record.AppendTo(nil),
	}
	draft := batch.AppendTo(nil)
	batch.Length = int32(len(draft) - lengthEnd)
	batch.CRC = int32(crc32.Checksum(draft[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return batch.AppendTo(nil)
}
