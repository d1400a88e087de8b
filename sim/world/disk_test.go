package world_test

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/sim/world"
	"tercet/storage/disk"
	"tercet/storage/index"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func write(f disk.File, fill byte, size int, offset int64) {
	check(f.WriteAt(bytes.Repeat([]byte{fill}, size), offset))
}

func contents(d disk.Dir, name string) []byte {
	f := must(d.Open(name))
	data := bytes.Repeat([]byte{0xee}, int(must(f.Size())))
	must(f.ReadAt(data, 0))
	return data
}

func wantOutcomes(t *testing.T, got map[string]bool, want ...string) {
	t.Helper()
	slices.Sort(want)
	if outcomes := slices.Sorted(maps.Keys(got)); !slices.Equal(outcomes, want) {
		t.Fatalf("outcomes %q, want %q", outcomes, want)
	}
}

func TestFileMatchesASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		host := world.New(rapid.Uint64().Draw(t, "seed")).Host("a")
		f, model := must(host.Disk().Create("f")), []byte{}
		for range rapid.IntRange(1, 20).Draw(t, "writes") {
			offset, size := rapid.IntRange(0, 20000).Draw(t, "offset"), rapid.IntRange(1, 9000).Draw(t, "size")
			fill := rapid.ByteMax(2).Draw(t, "fill")
			write(f, fill, size, int64(offset))
			model = append(model, make([]byte, max(0, offset+size-len(model)))...)
			copy(model[offset:], bytes.Repeat([]byte{fill}, size))
		}
		check(errors.Join(f.Sync(), host.Disk().Sync()))
		host.LosePower()
		if !bytes.Equal(contents(host.Disk(), "f"), model) {
			t.Fatal("the file differs")
		}
	})
}

func TestAllocateIsSparse(t *testing.T) {
	f := must(newWorld(t, 1).Host("a").Disk().Create("f"))
	check(f.Allocate(1 << 50))
	if n, err := f.ReadAt(make([]byte, 8), 1<<50-3); n != 3 || !errors.Is(err, io.EOF) {
		t.Fatalf("read %d bytes: %v", n, err)
	}
}

func TestPowerLossTreatsEachPageAlone(t *testing.T) {
	outcomes := map[string]bool{}
	for seed := range uint64(300) {
		host := newWorld(t, seed).Host("a")
		f := must(host.Disk().Create("f"))
		write(f, 1, 3*4096, 0)
		check(errors.Join(f.Sync(), host.Disk().Sync()))
		write(f, 2, 3*4096, 4096)
		host.LosePower()
		data := contents(host.Disk(), "f")
		fate := func(page int) string {
			switch page := data[page*4096:][:4096]; 4096 {
			case bytes.Count(page, []byte{1}):
				return "old"
			case bytes.Count(page, []byte{2}):
				return "new"
			}
			return "torn"
		}
		if fate(0) != "old" {
			t.Fatalf("seed %d damaged a synced page", seed)
		}
		outcomes[fate(1)+" "+fate(2)] = true
		outcomes[map[bool]string{true: "grown", false: "short"}[len(data) == 4*4096]] = true
	}
	wantOutcomes(t, outcomes, "grown", "short", "old old", "old new", "old torn",
		"new old", "new new", "new torn", "torn old", "torn new", "torn torn")
}

func TestPowerLossMayUndoDirectoryChanges(t *testing.T) {
	outcomes := map[string]bool{}
	for seed := range uint64(50) {
		host := newWorld(t, seed).Host("a")
		d := host.Disk()
		must(d.Create("a"))
		check(errors.Join(d.Sync(), d.Rename("a", "b")))
		must(d.Create("c"))
		host.LosePower()
		outcomes[strings.Join(must(d.List()), "")] = true
	}
	wantOutcomes(t, outcomes, "a", "b", "ac", "bc")
}

func TestCrashLandsBetweenCallsAndKeepsThePageCache(t *testing.T) {
	outcomes := map[string]bool{}
	for seed := range uint64(200) {
		w := newWorld(t, seed)
		p, d := w.Host("a").Start(), w.Host("a").Disk()
		f := must(d.Create("f"))
		p.Offload(func() {
			defer write(f, 'c', 1, 2)
			write(f, 'a', 1, 0)
			write(f, 'b', 1, 1)
		}, func() {})
		run(t, w, time.Duration(seed)*3*time.Microsecond)
		p.Crash()
		atCrash := string(contents(d, "f"))
		run(t, w, time.Second)
		if later := string(contents(d, "f")); later != atCrash {
			t.Fatalf("a dead job turned %q into %q", atCrash, later)
		}
		outcomes[atCrash] = true
	}
	wantOutcomes(t, outcomes, "", "a", "ab", "abc")
}

func TestSyncCoversOnlyWhatCameBeforeIt(t *testing.T) {
	for name, test := range map[string]struct {
		cutShort, lie bool
		want          []string
	}{
		"whole":       {want: []string{"both", "first"}},
		"interrupted": {cutShort: true, want: []string{"both", "first", "lost"}},
		"lying":       {lie: true, want: []string{"both", "first", "lost"}},
	} {
		t.Run(name, func(t *testing.T) {
			outcomes := map[string]bool{}
			for seed := range uint64(100) {
				w := newWorld(t, seed)
				host := w.Host("a")
				f := must(host.Disk().Create("f"))
				check(host.Disk().Sync())
				write(f, 'a', 1, 0)
				host.Disk().IgnoreSync = test.lie
				host.Disk().OnSync = func() {
					w.After(0, func() { write(f, 'b', 1, 1) })
					if test.cutShort {
						w.After(0, host.LosePower)
					}
				}
				host.Start().Offload(func() { check(f.Sync()) }, host.LosePower)
				run(t, w, time.Second)
				switch data := string(contents(host.Disk(), "f")); {
				case data == "ab":
					outcomes["both"] = true
				case strings.HasPrefix(data, "a"):
					outcomes["first"] = true
				default:
					outcomes["lost"] = true
				}
			}
			wantOutcomes(t, outcomes, test.want...)
		})
	}
}

func TestSlowDisk(t *testing.T) {
	w := newWorld(t, 1)
	p, d := w.Host("a").Start(), w.Host("a").Disk()
	timeSync := func() (took time.Duration) {
		began := w.Now()
		p.Offload(func() { check(d.Sync()) }, func() { took = w.Now() - began })
		run(t, w, 10*time.Second)
		return took
	}
	d.Slow(2*time.Second, 5*time.Second)
	if during, after := timeSync(), timeSync(); during < time.Second || after > 2*time.Millisecond {
		t.Fatalf("a sync took %v during the spell and %v after it", during, after)
	}
}

func TestInterruptedIndexCommitIsWholeOrAbsent(t *testing.T) {
	outcomes := map[string]bool{}
	for seed := range uint64(50) {
		w := newWorld(t, seed)
		p, store := w.Host("a").Start(), w.Host("a").Index(index.NewMemory())
		var batch index.Batch
		batch.Set([]byte("a"), nil)
		batch.Set([]byte("b"), nil)
		outcome := ""
		p.Offload(func() { check(store.Commit(&batch)) }, func() { outcome = "answered " })
		run(t, w, time.Duration(seed)*40*time.Microsecond)
		p.Crash()
		run(t, w, time.Second)
		check(store.Scan([]byte("a"), []byte("z"), func(key, _ []byte) bool {
			outcome += string(key)
			return true
		}))
		outcomes[outcome] = true
	}
	wantOutcomes(t, outcomes, "", "ab", "answered ab")
}
