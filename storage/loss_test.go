package storage_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/storage/commitlog"
)

func TestAsyncFlushesAnswerInOrderAndAreSyncedSoon(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, rapid.Uint64().Draw(t, "seed"))
		r.options.Async, r.options.SegmentBytes = true, 8*block
		r.world.Tuning.DiskLatency = 200 * time.Microsecond
		must(t, r.start())
		var records []placed
		answered, durable, calls := 0, 0, rapid.IntRange(1, 20).Draw(t, "calls")
		for call := range calls {
			records = append(records, r.append(rapid.IntRange(0, 6000).Draw(t, "size"))...)
			wait, syncs := r.store.Log.Flush, rapid.IntRange(0, 3).Draw(t, "kind") == 0
			if syncs {
				wait = r.store.Log.Sync
			}
			r.process.Do(func() {
				wait(func() {
					if answered++; answered != call+1 {
						r.world.Fail(errors.New("an answer came out of order"))
					}
					if syncs {
						durable = answered
					}
				})
			})
			r.wait(rapid.SampledFrom([]time.Duration{0, 0, time.Millisecond, 50 * time.Millisecond}).Draw(t, "pause"))
		}
		r.await(func() bool { return answered == calls })
		if rapid.Bool().Draw(t, "time to sync") {
			r.wait(100 * time.Millisecond)
			durable = calls
		}
		r.host.LosePower()
		must(t, r.start())
		r.wantReplayed(records[:max(durable, len(r.replayed))])
	})
}

func TestOnlyAnAsyncFlushAnswersBeforeItsSync(t *testing.T) {
	for async, want := range map[bool]int{true: 0, false: 1} {
		r := newRig(t, 1)
		r.options.Async = async
		must(t, r.start())
		before := r.disk.calls["sync"]
		r.append(100)
		if r.call(r.store.Log.Flush); r.disk.calls["sync"]-before != want {
			t.Errorf("async is %v: %d syncs", async, r.disk.calls["sync"]-before)
		}
	}
}

func TestOnlyAnUncleanAsyncStopChangesTheIncarnation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, 1)
		var want commitlog.Identity
		var wantLoss error
		for life := range 6 {
			r.options.Async = rapid.Bool().Draw(t, "async")
			if r.options.Fresh.Incarnation++; life == 0 || wantLoss != nil {
				want = r.options.Fresh
			}
			must(t, r.start())
			if log := r.store.Log; log.Identity() != want || !errors.Is(log.Loss(), wantLoss) {
				t.Fatalf("life %d: %+v, %v; want %+v, %v", life, log.Identity(), log.Loss(), want, wantLoss)
			}
			r.flush(10)
			if wantLoss = nil; rapid.Bool().Draw(t, "clean") {
				r.stop()
			} else if r.host.LosePower(); r.options.Async {
				wantLoss = commitlog.ErrUnsynced
			}
		}
	})
}

func TestAcceptedDamageLeavesAPrefixAndANewIncarnation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, 1)
		records := threeSegments(r)
		victim := rapid.IntRange(0, len(records)-1).Draw(t, "victim")
		place := records[victim].place
		name, at := segmentFile(place.Segment), rapid.Uint32Range(headerOf(records[victim]), place.Offset+place.Length-1).Draw(t, "at")
		least := slices.IndexFunc(records, func(p placed) bool { return p.place.Segment == place.Segment })
		switch rapid.SampledFrom([]string{"flip", "cut", "header", "remove"}).Draw(t, "damage") {
		case "flip":
			r.flip(name, at)
			least = victim
		case "cut":
			r.edit(name, func(data []byte) []byte { return data[:at] })
		case "header":
			r.flip(name, at%56)
		case "remove":
			must(t, errors.Join(r.host.Disk().Remove(name), r.host.Disk().Sync()))
		}
		r.options.AcceptLoss, r.options.Fresh.Incarnation = true, 77
		must(t, r.start())
		r.wantReplayed(records[:min(max(len(r.replayed), least), victim)])
		if log := r.store.Log; log.Identity() != r.options.Fresh || !errors.Is(log.Loss(), commitlog.ErrDamaged) {
			t.Fatalf("the identity is %+v, and the loss %v", log.Identity(), log.Loss())
		}

		// From the next checkpoint on, the damage is not met again.
		kept := r.replayed
		r.checkpoint()
		later := r.flush(50)
		r.host.LosePower()
		r.options.Fresh.Incarnation++
		must(t, r.start())
		r.wantReplayed(later)
		wantStored(t, r.store.Log, kept)
		if log := r.store.Log; log.Identity().Incarnation != 77 || log.Loss() != nil {
			t.Fatalf("later, the identity is %+v, and the loss %v", log.Identity(), log.Loss())
		}
	})
}

func TestRolledSegmentsCanBeRemovedAfterACheckpoint(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	log, old := r.store.Log, r.flush(10)
	r.process.Do(log.Roll)
	kept, segment := r.flush(20, 30), old[0].place.Segment
	if kept[0].place.Segment != segment+1 || kept[1].place.Segment != segment+1 {
		t.Fatalf("after %v, a roll gave %v", old, kept)
	}
	r.checkpoint()
	wantStored(t, log, old)
	open := r.disk.openNow
	must(t, errors.Join(log.Remove(segment), log.Remove(segment)))
	if _, err := log.ReadRecords([]commitlog.Place{old[0].place}); !errors.Is(err, commitlog.ErrDamaged) || r.disk.openNow != open-1 {
		t.Errorf("reading the removed segment gave %v, and %d files were closed", err, open-r.disk.openNow)
	}
	if left, err := log.Segments(); err != nil || len(left) != 1 || left[0].Number != r.store.FirstNeededSegment() {
		t.Errorf("the segments are %v, %v", left, err)
	}
	r.host.LosePower()
	must(t, r.start())
	wantStored(t, r.store.Log, kept)
}
