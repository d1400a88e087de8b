package index

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"pgregory.net/rapid"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func scan(t rapid.TB, store Store, from, to []byte, limit int) (pairs []string) {
	must(t, store.Scan(from, to, func(key, value []byte) bool {
		pairs = append(pairs, fmt.Sprintf("%x=%x", key, value))
		return len(pairs) < limit
	}))
	return pairs
}

func within(key string, from, to []byte) bool { return key >= string(from) && key < string(to) }

func TestStoresAgreeWithAMap(t *testing.T) {
	alphabet := rapid.SampledFrom([]byte{0, 1, 'a', 0xff})
	keys, texts := rapid.SliceOfN(alphabet, 1, 3), rapid.SliceOfN(alphabet, 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		files := vfs.NewCrashableMem()
		onDisk, err := OpenPebble("index", PebbleOptions{FS: files})
		must(t, err)
		defer func() {
			if err := onDisk.Close(); err != nil {
				t.Error(err)
			}
		}()
		memory, model := NewMemory(), map[string]string{}

		t.Repeat(map[string]func(*rapid.T){
			"commit": func(t *rapid.T) {
				var batch Batch
				var buffers [][]byte
				for range rapid.IntRange(0, 6).Draw(t, "changes") {
					key, other := keys.Draw(t, "key"), texts.Draw(t, "other")
					buffers = append(buffers, key, other)
					switch rapid.IntRange(0, 5).Draw(t, "change") {
					case 4:
						batch.Delete(key)
						delete(model, string(key))
					case 5:
						batch.DeleteRange(key, other)
						maps.DeleteFunc(model, func(k, _ string) bool { return within(k, key, other) })
					default:
						batch.Set(key, other)
						model[string(key)] = string(other)
					}
				}
				must(t, memory.Commit(&batch))
				must(t, onDisk.Commit(&batch))
				for _, buffer := range buffers {
					clear(buffer)
				}
			},
			"lose power": func(t *rapid.T) {
				if rapid.IntRange(0, 3).Draw(t, "rarely") != 3 {
					return
				}
				files = files.CrashClone(vfs.CrashCloneCfg{})
				must(t, errors.Join(onDisk.Close(), memory.Close()))
				onDisk, err = OpenPebble("index", PebbleOptions{FS: files})
				must(t, err)
			},
			"": func(t *rapid.T) {
				from, to := texts.Draw(t, "from"), texts.Draw(t, "to")
				if rapid.Bool().Draw(t, "unbounded") {
					to = nil
				}
				limit := rapid.IntRange(1, 100).Draw(t, "limit")
				var want []string
				for _, key := range slices.Sorted(maps.Keys(model)) {
					if (within(key, from, to) || to == nil && key >= string(from)) && len(want) < limit {
						want = append(want, fmt.Sprintf("%x=%x", key, model[key]))
					}
				}
				for _, store := range []Store{memory, onDisk} {
					if got := scan(t, store, from, to, limit); !slices.Equal(got, want) {
						t.Fatalf("%T has %v, want %v", store, got, want)
					}
				}
			},
		})
	})
}

func oneKey() *Batch {
	var batch Batch
	batch.Set([]byte("key"), []byte("value"))
	return &batch
}

func TestClosedPebbleRefusesCalls(t *testing.T) {
	store, err := OpenPebble("index", PebbleOptions{FS: vfs.NewMem()})
	must(t, err)
	must(t, store.Close())
	for _, err := range []error{store.Commit(oneKey()), store.Scan(nil, nil, nil), store.Close()} {
		if !errors.Is(err, fs.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}

// A failed store is never closed: like its process, it ends where it stands.
func TestFailedPebbleWritesAreFatal(t *testing.T) {
	for _, suffix := range []string{".log", ".sst"} {
		t.Run(suffix, func(t *testing.T) {
			var broken atomic.Bool
			files := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
				write := op.Kind.ReadOrWrite() == errorfs.OpIsWrite
				if broken.Load() && write && strings.HasSuffix(op.Path, suffix) {
					return errorfs.ErrInjected
				}
				return nil
			}))
			outcome := make(chan error, 2)
			store, err := OpenPebble("index", PebbleOptions{FS: files, Fatal: func(err error) {
				outcome <- err
				select {}
			}})
			must(t, err)
			broken.Store(true)
			go func() { outcome <- errors.Join(store.Commit(oneKey()), store.db.Flush()) }()
			if err := <-outcome; err == nil || !strings.HasPrefix(err.Error(), "the index failed") {
				t.Fatalf("got %v, want a call of Fatal", err)
			}
		})
	}
}

func TestDamagedTableFailsTheScan(t *testing.T) {
	dir := t.TempDir()
	store, err := OpenPebble(dir, PebbleOptions{})
	must(t, err)
	must(t, errors.Join(store.Commit(oneKey()), store.db.Flush(), store.Close()))
	tables, err := filepath.Glob(filepath.Join(dir, "*.sst"))
	must(t, err)
	data, err := os.ReadFile(tables[0])
	must(t, err)
	must(t, os.WriteFile(tables[0], bytes.Replace(data, []byte("value"), []byte("VALUE"), 1), 0o600))

	store, err = OpenPebble(dir, PebbleOptions{})
	must(t, err)
	defer store.Close()
	if err := store.Scan(nil, nil, func(_, _ []byte) bool { return true }); err == nil {
		t.Error("the scan succeeded")
	}
}
