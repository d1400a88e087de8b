package storage_test

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/storage/commitlog"
	"tercet/storage/index"
)

func TestSyncsShareFlushesAndAnswerInOrder(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	clear(r.disk.calls)
	var answered []int
	asked := 0
	turn := func(syncs int) {
		r.process.Do(func() {
			for range syncs {
				asked++
				n, before := asked, len(answered)
				if n%3 != 0 {
					r.store.Log.Append(record(n, 100))
				}
				r.store.Log.Sync(func() { answered = append(answered, n) })
				if len(answered) != before {
					t.Error("Sync called back before it returned")
				}
			}
		})
	}
	turn(10)
	for range 20 { // behind the flush in flight
		turn(1)
	}
	r.await(func() bool { return len(answered) == asked })
	turn(2)
	r.await(func() bool { return len(answered) == asked })
	turn(1) // appends nothing
	r.await(func() bool { return len(answered) == asked })
	want := map[string]int{"write": 3, "direct": 3, "sync": 3}
	if !slices.IsSorted(answered) || !maps.Equal(r.disk.calls, want) {
		t.Errorf("answered %v with the calls %v, want %v", answered, r.disk.calls, want)
	}
}

func TestIdleLogDoesNothing(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	r.flush(10)
	r.checkpoint()
	r.wait(100 * time.Millisecond)
	events := r.world.Stats.Events
	if r.wait(time.Hour); r.world.Stats.Events != events {
		t.Errorf("%d events in an idle hour", r.world.Stats.Events-events)
	}
}

func TestSyncDoesNotWaitForTheSuperblock(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	stalled := false
	r.disk.before = func(operation, name string) error {
		if operation == "sync" && name == superblockFile {
			stalled = true
			r.host.Disk().Slow(time.Hour, time.Hour)
		}
		return nil
	}
	r.flush(10)
	r.await(func() bool { return stalled })
	r.host.Disk().Slow(0, 0)
	r.flush(10) // gives up after a minute
}

func TestAppendAloneWritesOnceItIsLarge(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	records := r.append(600<<10, 600<<10)
	r.wait(time.Second)
	r.host.LosePower()
	must(t, r.start())
	r.wantReplayed(records)
}

func TestLargestBodyFitsTheSmallestSegment(t *testing.T) {
	r := newRig(t, 1)
	r.options.SegmentBytes = block
	must(t, r.start())
	records := r.append(10)
	large := commitlog.Record{Kind: 1, Body: bytes.Repeat(noise, commitlog.MaxBodyBytes/len(noise))}
	r.process.Do(func() { records = append(records, placed{large, r.store.Log.Append(large)}) })
	records = append(records, r.flush(10)...)
	r.stop()
	must(t, r.start())
	r.wantReplayed(records)
	wantStored(t, r.store.Log, records)
}

func TestTailKeepsTheNewestAndTheUnsynced(t *testing.T) {
	r := newRig(t, 1)
	r.options.TailBytes = 2500
	must(t, r.start())
	records := r.append(1000, 1000, 1000, 1000)
	wantCached := func(from int) {
		t.Helper()
		for i, p := range records {
			got, ok := r.store.Log.Cached(p.place.Slice(10, 900))
			if ok != (i >= from) || ok && !bytes.Equal(got, p.Body[10:910]) {
				t.Fatalf("%v: cached is %v, or the bytes differ", p, ok)
			}
		}
	}
	wantCached(0)
	last := records[3]
	if got, _ := r.store.Log.Cached(last.place); &got[0] != &last.Body[0] {
		t.Error("the body was copied")
	}
	for _, outside := range []commitlog.Place{
		{Segment: last.place.Segment, Offset: last.place.Offset + 1, Length: last.place.Length},
		{Segment: last.place.Segment + 1, Offset: last.place.Offset, Length: 1},
	} {
		if _, ok := r.store.Log.Cached(outside); ok {
			t.Errorf("%+v is cached, but lies in no body", outside)
		}
	}
	r.call(r.store.Log.Sync)
	wantCached(2)
	r.stop()
	must(t, r.start())
	wantCached(4) // no reader has asked for them in this boot

	records = r.flush(1000, 1000, 1000, 1000)
	wantCached(2)
	r.flush(make([]int, 100)...) // empty bodies cost memory too
	wantCached(4)
}

func TestABodyInPartsIsStoredAndCachedAsOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, 1)
		must(t, r.start())
		whole := record(1, 3*block)
		parted, rest := whole, whole.Body
		for _, size := range rapid.SliceOfN(rapid.IntRange(1, block-1), 1, 3).Draw(t, "sizes") {
			parted.More, rest = append(parted.More, commitlog.Part{Bytes: rest[:size]}), rest[size:]
		}
		parted.Body, parted.More = parted.More[0].Bytes, append(parted.More[1:], commitlog.Part{Bytes: rest})
		p := placed{Record: whole}
		r.process.Do(func() { p.place = r.store.Log.Append(parted) })
		all := append([]placed{p}, r.append(10)...)

		from := rapid.IntRange(0, len(whole.Body)-1).Draw(t, "from")
		to := rapid.IntRange(from, len(whole.Body)).Draw(t, "to")
		if got, ok := r.store.Log.Cached(p.place.Slice(from, to-from)); !ok || !bytes.Equal(got, whole.Body[from:to]) {
			t.Fatalf("cached is %v, or the bytes differ", ok)
		}
		if got, _ := r.store.Log.Cached(p.place.Slice(len(whole.Body)-len(rest), len(rest))); &got[0] != &rest[0] {
			t.Fatal("a part was copied")
		}
		overlong := p.place
		overlong.Length += commitlog.RecordOverhead + 10
		if _, ok := r.store.Log.Cached(overlong); ok {
			t.Fatal("two records were joined")
		}
		r.call(r.store.Log.Sync)
		r.stop()
		must(t, r.start())
		r.wantReplayed(all)
	})
}

func TestTheTailFollowsItsReaders(t *testing.T) {
	r := newRig(t, 1)
	r.options.TailBytes = 64 * block
	must(t, r.start())
	// Each record fills a block.
	reaches := func(depth int) bool {
		var records []placed
		for range depth {
			records = append(records, r.flush(block-commitlog.RecordOverhead)...)
		}
		_, ok := r.store.Log.Cached(records[0].place)
		return ok
	}
	if reaches(20) || !reaches(20) {
		t.Error("want a miss, and then a tail that has grown for that reader")
	}
	for range 64 {
		if !reaches(4) {
			t.Fatal("a reader close behind missed")
		}
	}
	if reaches(20) {
		t.Error("the tail has not shrunk again")
	}
}

func TestWritesBypassTheCacheUnlessAReaderIsBehind(t *testing.T) {
	r := newRig(t, 1)
	r.options.SegmentBytes = 64 << 20
	must(t, r.start())
	before := r.disk.calls["direct"]
	wantDirect := func(want int) {
		t.Helper()
		if got := r.disk.calls["direct"] - before; got != want {
			t.Fatalf("%d direct writes, want %d", got, want)
		}
	}
	all := r.flush(100 << 10)
	wantDirect(1)
	all = append(all, r.flush(slices.Repeat([]int{512 << 10}, 18)...)...) // two steps
	wantDirect(3)
	for _, p := range all[:4] {
		r.store.Log.Cached(p.place)
	}
	all = append(all, r.flush(300<<10)...)
	wantDirect(3)
	all = append(all, r.flush(slices.Repeat([]int{512 << 10}, 8)...)...)
	wantDirect(4)
	r.stop()
	must(t, r.start())
	r.wantReplayed(all)
}

func TestReadRangesReturnsWhatWasAppended(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, 1)
		r.options.SegmentBytes = 8 * block
		must(t, r.start())
		var records []placed
		for range 4 {
			sizes := rapid.SliceOfN(rapid.IntRange(0, 4*block), 1, 4).Draw(t, "sizes")
			records = append(records, r.flush(sizes...)...)
		}
		picks := rapid.SliceOf(rapid.IntRange(0, len(records)-1)).Draw(t, "picks")
		if rapid.Bool().Draw(t, "ascending") {
			slices.Sort(picks)
		}
		var places []commitlog.Place
		var want [][]byte
		for _, pick := range picks {
			body := records[pick].Body
			from := rapid.IntRange(0, len(body)).Draw(t, "from")
			to := rapid.IntRange(from, len(body)).Draw(t, "to")
			places = append(places, records[pick].place.Slice(from, to-from))
			want = append(want, body[from:to])
		}
		got, err := r.store.Log.ReadRanges(places)
		if err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("the ranges at %+v differ: %v", places, err)
		}
	})
}

func TestNeighboursShareARead(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	records := slices.Concat(r.flush(10, 2000), r.flush(10), r.flush(5000))
	clear(r.disk.calls)
	if wantStored(t, r.store.Log, records); r.disk.calls["read"] != 1 {
		t.Errorf("%d reads", r.disk.calls["read"])
	}
}

func TestWrongPlacesAreRefused(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	good := r.flush(100)[0].place
	for _, place := range []commitlog.Place{
		{}, good.Slice(1, 99), good.Slice(0, 99),
		{Segment: good.Segment, Offset: good.Offset, Length: 1<<32 - 1},
		{Segment: good.Segment, Offset: 1<<32 - 1, Length: 1},
	} {
		_, err := r.store.Log.ReadRecords([]commitlog.Place{place})
		if !errors.Is(err, commitlog.ErrDamaged) {
			t.Errorf("reading %+v: %v", place, err)
		}
	}
}

func TestOpenFilesAreBoundedAndClosed(t *testing.T) {
	r := newRig(t, 1)
	r.options.SegmentBytes = block
	must(t, r.start())
	records := r.flush(slices.Repeat([]int{block}, 200)...)
	readers := 0
	for range 4 {
		readers++
		r.process.Do(func() {
			r.process.Offload(func() { wantStored(t, r.store.Log, records) }, func() { readers-- })
		})
	}
	if r.await(func() bool { return readers == 0 }); r.disk.openNow > 64+2 {
		t.Errorf("%d files are open", r.disk.openNow)
	}
	if r.stop(); r.disk.openNow != 0 {
		t.Errorf("%d files are open after Close", r.disk.openNow)
	}
	if _, err := r.store.Log.ReadRanges([]commitlog.Place{records[0].place}); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("reading after Close: %v", err)
	}
}

func TestFailedCallIsFatalAndNeverRetried(t *testing.T) {
	for _, failing := range []string{"create", "write", "sync", "rename", "sync directory"} {
		r := newRig(t, 1)
		r.options.SegmentBytes = block
		must(t, r.start())
		r.flush(10)
		failed := false
		r.disk.before = func(operation, name string) error {
			if failed {
				t.Errorf("%s of %s follows the failed %s", operation, name, failing)
			} else if failed = operation == failing; failed {
				return syscall.ENOSPC
			}
			return nil
		}
		for range 2 {
			r.append(10)
			r.process.Do(func() { r.store.Log.Sync(func() { t.Error("synced despite", failing) }) })
			r.wait(time.Second)
		}
		r.process.Do(func() { r.store.Close(func() { t.Error("closed cleanly") }) })
		if r.wait(time.Second); len(r.fatal) != 1 || !errors.Is(r.fatal[0], syscall.ENOSPC) {
			t.Errorf("after the failed %s, Fatal heard %v", failing, r.fatal)
		}
	}
}

func TestFailedSuperblockUpdateIsFatal(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	r.flush(10)
	r.disk.before = func(string, string) error { return syscall.EIO }
	if r.wait(time.Second); len(r.fatal) != 1 {
		t.Errorf("Fatal heard %v", r.fatal)
	}
}

type failingIndex struct{ index.Store }

func (failingIndex) Commit(*index.Batch) error { return syscall.EIO }

func TestFailedCheckpointIsFatal(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	r.store.Index = failingIndex{}
	r.process.Do(func() { r.store.Checkpoint(new(index.Batch), func() { t.Error("reported done") }) })
	if r.wait(time.Second); len(r.fatal) != 1 || !errors.Is(r.fatal[0], syscall.EIO) {
		t.Errorf("Fatal heard %v", r.fatal)
	}
}

func TestBytesSinceCheckpoint(t *testing.T) {
	r := newRig(t, 1)
	want := func(size int) {
		t.Helper()
		if got := r.store.BytesSinceCheckpoint(); got != size {
			t.Errorf("got %d, want %d", got, size)
		}
	}
	must(t, r.start())
	want(0)
	r.append(100, 0)
	want(100 + 2*commitlog.RecordOverhead)
	r.checkpoint()
	want(0)
	r.append(7)
	r.stop()
	must(t, r.start())
	want(7 + commitlog.RecordOverhead)
}

func TestCheckpointKeysAreBounded(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	for range 5000 {
		r.checkpoint()
	}
	r.stop()
	must(t, r.start())
	keys := 0
	must(t, r.index.Scan(nil, nil, func(_, _ []byte) bool { keys++; return true }))
	if keys != 4096+1 {
		t.Errorf("%d keys", keys)
	}
}

func TestRestartsWasteLittleDisk(t *testing.T) {
	r := newRig(t, 1)
	r.options.SegmentBytes = 128 << 20
	used := func() (total int) {
		names, err := r.disk.List()
		must(t, err)
		for _, name := range names {
			total += len(r.read(name))
		}
		return total
	}
	for range 50 {
		must(t, r.start())
		r.flush(10)
		r.process.Crash()
	}
	before := used()
	if before != (2+50*2)*block {
		t.Errorf("50 short lives use %d bytes", before)
	}
	must(t, r.start())
	for range 40 {
		r.flush(100 << 10)
	}
	if written, grown := 40*104<<10, used()-before; grown <= written+block || grown > written*5/4+block {
		t.Errorf("writing %d bytes took %d, want up to a quarter more, allocated ahead", written, grown)
	}
}

func TestBadSizesAreRefused(t *testing.T) {
	for _, sizes := range [][2]int{{block - 1, 0}, {commitlog.MaxSegmentBytes + 1, 0}, {block, -1}} {
		r := newRig(t, 1)
		r.options.SegmentBytes, r.options.TailBytes = sizes[0], sizes[1]
		if err := r.start(); err == nil || !strings.Contains(err.Error(), "size is") {
			t.Errorf("sizes %v: %v", sizes, err)
		}
	}
}
