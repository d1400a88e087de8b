package storage_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"tercet/storage"
	"tercet/storage/commitlog"
	"tercet/storage/disk"
	"tercet/storage/index"
)

func (r *rig) names() []string {
	names, err := r.host.Disk().List()
	must(r.t, err)
	return names
}

func TestAnInterruptedSetAsideLeavesAllOrNothingOrACondemnedDirectory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, rapid.Uint64().Draw(t, "seed"))
		records, files := threeSegments(r), map[string][]byte{}
		for _, name := range r.names() {
			files[name] = r.read(name)
		}
		callsLeft, dir := rapid.IntRange(0, 10).Draw(t, "calls"), r.disk
		dir.before = func(string, string) error {
			if callsLeft--; callsLeft < 0 {
				return syscall.EIO
			}
			return nil
		}
		setIndexAside := func() error {
			return dir.call("set index aside", "", func() error { r.index = index.NewMemory(); return nil })
		}
		interrupted := storage.SetAside(dir, setIndexAside) != nil
		dir.before = nil
		r.host.Start()
		r.host.LosePower()

		if err := storage.CheckNotCondemned(dir); err != nil {
			if !interrupted || !storage.IsDamage(err) {
				t.Fatalf("interrupted is %v, and the directory gives %v", interrupted, err)
			}
			must(t, storage.SetAside(dir, setIndexAside))
		} else if interrupted && slices.Contains(r.names(), superblockFile) {
			must(t, r.start())
			r.wantReplayed(records)
			return
		}
		clear(dir.created)
		r.options.Fresh.Incarnation++
		must(t, r.start())
		r.wantReplayed(nil)
		for name, want := range files {
			if !bytes.Equal(r.read(name+commitlog.AsideSuffix), want) {
				t.Fatalf("%s was changed", name)
			}
		}
		removed, err := commitlog.RemoveAside(dir)
		if left := strings.Join(r.names(), " "); err != nil || removed != len(files) || strings.Contains(left, commitlog.AsideSuffix) {
			t.Fatalf("%d files were removed, %v, leaving %s", removed, err, left)
		}
	})
}

type measuredDir struct {
	disk.Dir
	free, total int64
}

func (d measuredDir) Space() (free, total int64, err error) { return d.free, d.total, nil }

func TestTheBallastGoesWhenSpaceIsShortAndReturnsWhenThereIsPlenty(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, total := newRig(t, 1), rapid.SampledFrom([]int64{64 << 10, 1 << 30}).Draw(t, "total")
		reserve, present := min(32<<10, total/8), false
		for range 10 {
			free := rapid.SampledFrom([]int64{0, reserve/2 - 1, reserve / 2, 2 * reserve, 2*reserve + 1}).Draw(t, "free")
			present = free > 2*reserve || present && free >= reserve/2
			space, err := storage.CheckSpace(measuredDir{r.host.Disk(), free, total}, 32<<10, 0)
			if err != nil || space != (storage.Space{Free: free, Reserve: reserve, Total: total}) {
				t.Fatalf("got %+v, %v; want a reserve of %d", space, err, reserve)
			}
			if names := r.names(); present != (len(names) == 1) || present && int64(len(r.read(names[0]))) != reserve/2 {
				t.Fatalf("with %d free the files are %v; the ballast should be there: %v", free, names, present)
			}
		}
	})
}

func TestOnlyDamageCallsForARebuild(t *testing.T) {
	for err, want := range map[error]bool{
		commitlog.ErrDamaged: true, storage.ErrIndexDamaged: true, index.ErrCorrupt: true,
		commitlog.ErrNewerFormat: false, syscall.EACCES: false, syscall.ENOSPC: false,
	} {
		if got := storage.IsDamage(errors.Join(err)); got != want {
			t.Errorf("%v: got %v", err, got)
		}
	}
}
