package broker

import (
	"bytes"
	"testing"
	"time"

	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage/batch"
)

func largeBatch(size int) batch.Batch {
	return batch.Build(batch.NoProducer, []batch.Record{{Value: bytes.Repeat([]byte("large"), size/5)}})
}

// appendFrom reports whether readers then get the batch from the buffer that it was given in.
func (b *testBroker) appendFrom(l Log, requestBytes int, written batch.Batch) (shared bool) {
	b.t.Helper()
	offset, err := call(b, func(done func(int64, error)) {
		b.AppendFrom(requestBytes, func() { l.Append(written, 5*time.Second, done) })
	})
	must(b.t, err)
	stored, err := call(b, func(done func([]partition.Stored, error)) {
		l.Read(partition.Request{Span: partition.Span{From: offset, To: offset + 1}, AtLeastOne: true}, done)
	})
	must(b.t, err)
	if len(stored) != 1 || !bytes.Equal(stored[0].Batch, written) {
		b.t.Fatalf("offset %d reads back as %d batches, or with other bytes", offset, len(stored))
	}
	return &stored[0].Batch[0] == &written[0]
}

func TestALargeBatchIsCopiedOnlyIfItWouldPinALargerRequest(t *testing.T) {
	b := startCluster(t, 3)[0]
	l, written := b.create("t", nil)[0], largeBatch(10_000)
	if !b.appendFrom(l, len(written)+100, written) {
		t.Error("a batch that fills its request was copied")
	}
	if b.appendFrom(l, 2*len(written), written) {
		t.Error("a batch keeps a request of twice its size in memory")
	}
}

func TestRaftSeesTrueSizesWhileAFollowerIsFarBehind(t *testing.T) {
	t.Run("with the default memory", func(t *testing.T) { leaveFollowerBehind(t, 256<<20, 8) })
	t.Run("with the least", func(t *testing.T) { leaveFollowerBehind(t, 64<<20, 2) })
}

func leaveFollowerBehind(t *testing.T, pendingBytes, farMB int) {
	brokers := startCluster(t, 3)
	b := brokers[0]
	l, written := b.create("t", nil)[0], largeBatch(1_000_000)
	b.host.PendingBytes = pendingBytes
	brokers[2].machine.LosePower()
	for i := range 10 {
		if shared := b.appendFrom(l, len(written), written); shared != (i < farMB) {
			t.Fatalf("with the follower %d MB behind, shared is %v", i, shared)
		}
	}
	startAll(brokers[2])
	b.until("the follower has caught up", func() bool {
		return brokers[2].host.Replica(l.shard.replica.ID()).Applied() == l.shard.replica.Applied()
	})
	must(t, b.world.RunFor(shard.TickInterval)) // for its sync, and for the leader to hear of that
	if !b.appendFrom(l, len(written), written) {
		t.Error("a batch was copied though no follower is behind")
	}
}

func TestALogThatTookABatchsChecksumReplays(t *testing.T) {
	b := startCluster(t, 1)[0]
	written := largeBatch(50_000)
	l := b.create("t", nil)[0]
	if !b.appendFrom(l, len(written), written) {
		t.Fatal("the batch was copied")
	}
	b.machine.LosePower()
	startAll(b)
	b.until("it leads", func() bool {
		again, err := b.Led(l.topic, 0)
		return err == nil && again.End() == 1
	})
}

func TestALeaderWhoseDiskLagsHoldsItsFollowersClientsBack(t *testing.T) {
	brokers := startCluster(t, 3)
	leader, follower := brokers[0], brokers[1]
	l, written := leader.create("t", nil)[0], largeBatch(100_000)
	_, err := leader.append(l)
	must(t, err)
	leader.machine.Disk().Slow(time.Minute, 1500*time.Millisecond)
	const count = 100
	stored, most, log := 0, int64(0), leader.host.Store.Log
	var next func()
	next = func() {
		follower.Append(l.topic, 0, written, 5*time.Second, func(_ int64, err error) {
			must(t, err)
			if stored, most = stored+1, max(most, log.Bytes()-log.WrittenBytes()); stored < count {
				next()
			}
		})
	}
	follower.await(func(done func()) { next(); done() })
	follower.until("all are stored", func() bool { return stored == count })
	if limit := int64(leader.host.PendingBytes); most < limit/2 || most > limit+2*int64(len(written)) {
		t.Errorf("the leader had %d bytes unwritten, and its limit is %d", most, limit)
	}
}
