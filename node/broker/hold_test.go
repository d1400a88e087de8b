package broker

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"tercet/node/partition"
	"tercet/storage/batch"
)

func (q solo) tryHold(written batch.Batch, hold partition.Hold) (HoldID, error) {
	return call(q.testBroker, func(done func(HoldID, error)) { q.Hold(q.topic, 0, written, hold, 5*time.Second, done) })
}

func (q solo) hold(value string, hold partition.Hold) HoldID {
	q.t.Helper()
	id, err := q.tryHold(text(1, value), hold)
	must(q.t, err)
	return id
}

func (q solo) decide(id HoldID, commit bool) (err error) {
	q.await(func(done func()) {
		q.Decide(id, 7, commit, 5*time.Second, func(failure error) { err = failure; done() })
	})
	return err
}

func TestTimersFireOnceWheneverTheirLeaderCrashes(t *testing.T) {
	for _, releasedFirst := range []int64{0, 1, 10} {
		brokers := startCluster(t, 3)
		q := brokers[1].newSolo(1, 2, 3)
		due := q.NowMillis() + 2000
		var want []string
		for i := range int64(20) {
			want = slices.Insert(want, 0, fmt.Sprint(i))
			q.hold(want[0], partition.Hold{DueMillis: due - 10*i})
		}
		led := brokers[q.host.Leader(q.Shard).Node-1].led[q.Shard]
		q.until("a round is under way", func() bool { return led.releaser.busy && led.partitions.Partition(q.ID).End() >= releasedFirst })
		crashed, other := crashLeader(brokers, q.Shard)
		q.pass(5 * time.Second)
		startAll(crashed)
		q.pass(10 * time.Second)
		for _, b := range brokers {
			if q.through(b).wantTexts(want...); b.HeldMessages() != 0 {
				t.Errorf("node %d still holds %d", b.id, b.HeldMessages())
			}
		}
		fetched, _ := q.through(other).fetch(0)
		for i, stored := range fetched.Batches {
			if early := due - 10*int64(len(want)-1-i) - stored.Batch.MaxTimestamp(); early > 0 {
				t.Errorf("timer %d is stamped %d ms early", i, early)
			}
		}
	}
}

func TestAHalfMessageIsAskedAboutUntilItIsDecided(t *testing.T) {
	brokers := startCluster(t, 4)
	q, half := brokers[3].newSolo(1, 2, 3), partition.Hold{Undecided: true, Token: 7, DelayMillis: 1000}
	var asked []string
	for _, b := range brokers {
		b.OnUndecided(func(m HeldMessage) (time.Duration, bool) {
			asked = append(asked, fmt.Sprint(textOf(m.Batch), " ", m.Checks))
			return 3 * time.Second, true
		})
	}
	kept, dropped := q.hold("kept", half), q.hold("dropped", half)
	must(t, q.decide(dropped, false))
	q.pass(2 * time.Second)
	crashLeader(brokers, q.Shard)
	q.pass(3 * time.Second)
	held, err := call(q.testBroker, func(done func(HeldMessage, error)) { q.ReadHeld(kept, done) })
	if q.wantTexts(); err != nil || held.Target != q.ID || held.Checks != 2 || textOf(held.Batch) != "kept" {
		t.Fatalf("it holds %+v, %v", held, err)
	}
	must(t, q.decide(kept, true))
	wantError(t, q.decide(kept, false), partition.ErrNotHeld)
	wantError(t, q.decide(dropped, true), partition.ErrNotHeld)
	q.pass(10 * time.Second)
	if q.wantTexts("kept"); !slices.Equal(asked, []string{"kept 0", "kept 1"}) {
		t.Errorf("it asked about %q", asked)
	}
	_, err = call(q.testBroker, func(done func(HeldMessage, error)) { q.ReadHeld(kept, done) })
	wantError(t, err, partition.ErrNotHeld)
}

func TestAClockThatWasAheadDelaysNothing(t *testing.T) {
	q := startCluster(t, 1)[0].newSolo(1)
	q.machine.JumpClock(24 * time.Hour)
	q.pass(time.Second)
	_, err := q.send(0, "from tomorrow")
	must(t, err)
	q.machine.JumpClock(-24 * time.Hour)
	q.pass(time.Second)
	q.hold("delayed", partition.Hold{DelayMillis: 1000})
	must(t, q.decide(q.hold("committed", partition.Hold{Undecided: true, Token: 7, DelayMillis: 6000}), true))
	q.pass(500 * time.Millisecond)
	q.wantTexts("from tomorrow", "committed")
	q.pass(time.Second)
	q.wantTexts("from tomorrow", "committed", "delayed")
}

func TestALongTimerIsMovedOutOfTheWay(t *testing.T) {
	q := startCluster(t, 1)[0].newSolo(1)
	q.hold("long", partition.Hold{DelayMillis: 30_000})
	bulk := text(1, string(make([]byte, 512<<10)))
	for range 40 {
		id, err := q.tryHold(bulk, partition.Hold{Undecided: true, Token: 7, DelayMillis: 60_000})
		must(t, err)
		must(t, q.decide(id, false))
	}
	if holding := q.led[q.Shard].partitions.Partition(partition.HoldingID(q.Shard)); holding.Start() == 0 || holding.End() != 42 {
		t.Errorf("the holding log runs from %d to %d", holding.Start(), holding.End())
	}
	q.pass(30 * time.Second)
	q.wantTexts("long")
}

func TestANodeHoldsOnlyWhatItHasRoomFor(t *testing.T) {
	q := startCluster(t, 1)[0].newSolo(1)
	q.options.MaxHeld = 1
	q.hold("first", partition.Hold{DelayMillis: 1000})
	_, err := q.tryHold(oneRecord, partition.Hold{DelayMillis: 1000})
	wantError(t, err, partition.ErrTooManyHeld)
	q.pass(2 * time.Second)
	q.hold("second", partition.Hold{DelayMillis: 1000})
}

// spoil changes every copy of the text on the node's disk.
func (b *testBroker) spoil(text string) {
	names, err := b.machine.Disk().List()
	must(b.t, err)
	for _, name := range names {
		file, err := b.machine.Disk().Open(name)
		must(b.t, err)
		size, err := file.Size()
		must(b.t, err)
		if contents := make([]byte, min(size, 1<<20)); size > 0 {
			_, err = file.ReadAt(contents, 0)
			must(b.t, err)
			must(b.t, file.WriteAt(bytes.ReplaceAll(contents, []byte(text), make([]byte, len(text))), 0))
		}
		must(b.t, errors.Join(file.Sync(), file.Close()))
	}
}

func TestALostTimerIsGivenUpOnlyAfterItsTopicsRetention(t *testing.T) {
	q := startCluster(t, 1)[0].newSolo(1)
	q.hold("to be damaged", partition.Hold{DelayMillis: 20_000})
	q.hold("behind it", partition.Hold{DelayMillis: 20_000})
	q.await(q.host.Stop)
	q.machine.Process().Crash()
	q.spoil("to be damaged")
	startAll(q.testBroker)

	const day = 24 * time.Hour
	q.machine.JumpClock(6 * day)
	q.pass(5 * time.Second)
	q.wantTexts("behind it")
	if held := q.HeldMessages(); held != 1 {
		t.Fatalf("%d are held within the retention", held)
	}
	q.machine.JumpClock(2 * day)
	holding := q.led[q.Shard].partitions.Partition(partition.HoldingID(q.Shard))
	q.until("the holding log is empty", func() bool { return q.HeldMessages() == 0 && holding.Start() == holding.End() })
	q.wantTexts("behind it")
}
