package storage_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"tercet/storage"
	"tercet/storage/commitlog"
	"tercet/storage/disk"
	"tercet/storage/index"
	"tercet/transport/realtime"
)

// A realStore runs on real files, Pebble and the real loop.
type realStore struct {
	*storage.Store
	loop     *realtime.Loop
	replayed []placed
}

func openReal(t testing.TB, path string, segmentBytes int) *realStore {
	dir, err := disk.OpenDir(filepath.Join(path, "log"))
	must(t, err)
	pebble, err := index.OpenPebble(filepath.Join(path, "index"), index.PebbleOptions{})
	must(t, err)
	s := &realStore{loop: realtime.New()}
	s.Store, err = storage.Open(storage.Options{
		Loop: s.loop, Dir: dir, Index: pebble, Fresh: identity, SegmentBytes: segmentBytes,
		Fatal: func(err error) { panic(err) },
	})
	must(t, err)
	must(t, s.Replay(func(record commitlog.Record, place commitlog.Place) error {
		s.replayed = append(s.replayed, placed{record, place})
		return nil
	}))
	go s.loop.Run()
	return s
}

func (s *realStore) call(operation func(done func())) {
	finished := make(chan struct{})
	s.loop.Post(func() { operation(func() { close(finished) }) })
	<-finished
}

// flush appends records of the sizes, numbered from first, and waits until they are durable.
func (s *realStore) flush(first int, sizes ...int) (records []placed) {
	s.call(func(done func()) {
		for i, size := range sizes {
			next := record(first+i, size)
			records = append(records, placed{next, s.Log.Append(next)})
		}
		s.Log.Sync(done)
	})
	return records
}

func (s *realStore) stop() {
	s.call(s.Close)
	s.loop.Stop()
}

// Readers at the log's end pull allocated zeros into the page cache, which large writes bypass.
func TestReadsKeepUpWithWritesOnRealFiles(t *testing.T) {
	path := t.TempDir()
	s := openReal(t, path, 8<<20)
	flushed := make(chan []placed)
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for records := range flushed {
				got, err := s.Log.ReadRecords([]commitlog.Place{records[1].place})
				if err != nil || !bytes.Equal(got[0].Body, records[1].Body) {
					t.Errorf("%v differs: %v", records[1], err)
				}
			}
		})
	}
	var all []placed
	for i := range 120 {
		records := s.flush(2*i, 10, []int{100, 200 << 10, 20 << 10, 500 << 10}[i%4])
		all = append(all, records...)
		flushed <- records
	}
	close(flushed)
	readers.Wait()
	s.stop()

	s = openReal(t, path, 8<<20)
	defer s.stop()
	if !slices.EqualFunc(s.replayed, all, placed.equal) {
		t.Errorf("replayed %d records, which differ from the %d written", len(s.replayed), len(all))
	}
}

var writeGolden = flag.String("write-golden", "", "write the golden data directory to this new path")

const (
	goldenPath         = "testdata/format-v1"
	goldenSegmentBytes = 4 * block
)

// makeGolden writes two boots, a segment roll, a checkpoint and an empty body. It returns all the
// records, and how many the checkpoint covers.
func makeGolden(t *testing.T, path string) (records []placed, covered int) {
	s := openReal(t, path, goldenSegmentBytes)
	records = slices.Concat(s.flush(1, 10, 0, 300), s.flush(4, 5000))
	covered = len(records)
	var batch index.Batch
	batch.Set([]byte("key"), []byte("value"))
	s.call(func(done func()) { s.Checkpoint(&batch, done) })
	records = append(records, s.flush(5, 20, 30)...)
	s.stop()

	s = openReal(t, path, goldenSegmentBytes)
	defer s.stop()
	return append(records, s.flush(7, 40)...), covered
}

// Every later release must read this directory. Add another for a new version; never change it.
func TestFormatVersion1(t *testing.T) {
	if *writeGolden != "" {
		makeGolden(t, *writeGolden)
	}
	fresh := t.TempDir()
	records, covered := makeGolden(t, fresh)

	segments, err := filepath.Glob(filepath.Join(goldenPath, "log", "*.log"))
	if err != nil || len(segments) != 3 {
		t.Fatalf("the golden segments are %v: %v", segments, err)
	}
	for _, path := range segments {
		want, err := os.ReadFile(path)
		must(t, err)
		got, err := os.ReadFile(filepath.Join(fresh, "log", filepath.Base(path)))
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is no longer written the same way: %v", path, err)
		}
	}

	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(goldenPath)))
	s := openReal(t, copied, goldenSegmentBytes)
	defer s.stop()
	if s.Log.Identity() != identity || s.Log.Boot() != 3 {
		t.Errorf("boot %d of %+v", s.Log.Boot(), s.Log.Identity())
	}
	if !slices.EqualFunc(s.replayed, records[covered:], placed.equal) {
		t.Errorf("replayed %v, want %v", s.replayed, records[covered:])
	}
	wantStored(t, s.Log, records)
	var pairs []string
	must(t, s.Index.Scan([]byte{1}, nil, func(key, value []byte) bool {
		pairs = append(pairs, fmt.Sprintf("%s=%s", key, value))
		return true
	}))
	if !slices.Equal(pairs, []string{"key=value"}) {
		t.Errorf("the index holds %v", pairs)
	}
}

// BenchmarkSyncedAppends keeps a number of bodies in flight, as that many producers would.
func BenchmarkSyncedAppends(b *testing.B) {
	const segmentBytes = 128 << 20
	for _, load := range []struct{ size, inFlight int }{
		{1 << 10, 1}, {16 << 10, 1}, {16 << 10, 16}, {16 << 10, 128}, {1 << 20, 1}, {1 << 20, 16},
	} {
		b.Run(fmt.Sprintf("%dKiBx%d", load.size>>10, load.inFlight), func(b *testing.B) {
			path := b.TempDir()
			s := openReal(b, path, segmentBytes)
			defer s.stop()
			b.SetBytes(int64(load.size))
			b.ReportAllocs()
			b.ResetTimer()
			s.call(func(done func()) {
				left, producers := b.N, load.inFlight
				var produce func()
				produce = func() {
					if left--; left >= 0 {
						place := s.Log.Append(record(left, load.size))
						s.Log.Sync(produce)
						if place.Offset < block { // a new segment: keep the disk from filling
							old := filepath.Join(path, "log", segmentFile(place.Segment-2))
							go os.Remove(old)
						}
					} else if producers--; producers == 0 {
						done()
					}
				}
				for range load.inFlight {
					produce()
				}
			})
			b.StopTimer()
		})
	}
}

// BenchmarkSimulatedFlush is what one small flush costs a simulation, its disk included.
func BenchmarkSimulatedFlush(b *testing.B) {
	for _, segmentBytes := range []int{block, 1 << 20} {
		b.Run(fmt.Sprintf("%dKiBSegments", segmentBytes>>10), func(b *testing.B) {
			b.ReportAllocs()
			for left := b.N; left > 0; {
				r := newRig(b, 1)
				r.options.SegmentBytes, r.options.Dir = segmentBytes, r.host.Disk()
				must(b, r.start())
				for range min(left, 2000) {
					r.flush(100)
					left--
				}
				r.stop()
			}
		})
	}
}
