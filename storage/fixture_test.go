package storage_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"tercet/sim/world"
	"tercet/storage"
	"tercet/storage/commitlog"
	"tercet/storage/disk"
	"tercet/storage/index"
)

const block = 4096

var identity = commitlog.Identity{NodeID: 3, Incarnation: 0xfeedbeef}

// noise supplies bodies. Go's ChaCha8 is a fixed algorithm, so the golden files can rely on it.
var noise = func() []byte {
	buf := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(buf)
	return buf
}()

// record returns the nth of a series of distinct records.
func record(n, size int) commitlog.Record {
	return commitlog.Record{
		Kind: uint8(1 + n%127), Shard: uint32(n % 5), Term: uint64(n / 3), Index: uint64(n),
		Body: noise[n*61%(1<<20):][:size:size],
	}
}

type placed struct {
	commitlog.Record
	place commitlog.Place
}

func (p placed) String() string { return fmt.Sprintf("record %d at %+v", p.Index, p.place) }

func (p placed) equal(q placed) bool {
	return p.place == q.place && p.Kind == q.Kind && p.Shard == q.Shard && p.Term == q.Term &&
		p.Index == q.Index && bytes.Equal(p.Body, q.Body)
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig runs one store, life after life, on a simulated host.
type rig struct {
	t       rapid.TB
	world   *world.World
	host    *world.Host
	disk    *watchedDir
	index   *index.Memory
	options storage.Options

	process  *world.Process
	store    *storage.Store // nil until recovery has succeeded
	startErr error
	replayed []placed
	fatal    []error
	serial   int
}

func newRig(t interface {
	rapid.TB
	Cleanup(func())
}, seed uint64) *rig {
	w := world.New(seed)
	t.Cleanup(w.Close)
	r := &rig{t: t, world: w, host: w.Host("n1"), index: index.NewMemory()}
	r.disk = &watchedDir{Dir: r.host.Disk(), calls: map[string]int{}, created: map[string]bool{}}
	r.options = storage.Options{
		Dir: r.disk, Fresh: identity, SegmentBytes: 1 << 20, TailBytes: 1 << 20,
		Fatal: func(err error) { r.fatal = append(r.fatal, err) },
	}
	return r
}

// begin starts a process and its recovery.
func (r *rig) begin() {
	r.process, r.store, r.startErr, r.replayed = r.host.Start(), nil, nil, nil
	options := r.options
	options.Loop, options.Index = r.process, r.host.Index(r.index)
	var store *storage.Store
	var err error
	r.process.Do(func() {
		r.process.Offload(func() {
			if store, err = storage.Open(options); err == nil {
				err = store.Replay(func(record commitlog.Record, place commitlog.Place) error {
					r.replayed = append(r.replayed, placed{record, place})
					return nil
				})
			}
		}, func() {
			if r.startErr = err; err == nil {
				r.store = store
			}
		})
	})
}

func (r *rig) start() error {
	r.t.Helper()
	r.begin()
	r.await(func() bool { return r.store != nil || r.startErr != nil })
	return r.startErr
}

func (r *rig) await(done func() bool) {
	r.t.Helper()
	must(r.t, r.world.RunUntil(done, time.Minute))
}

func (r *rig) wait(span time.Duration) { must(r.t, r.world.RunFor(span)) }

// call runs an operation on the loop, and waits for its callback.
func (r *rig) call(operation func(done func())) {
	r.t.Helper()
	finished := false
	r.process.Do(func() { operation(func() { finished = true }) })
	r.await(func() bool { return finished })
}

// append adds a record of each size, in one turn.
func (r *rig) append(sizes ...int) (records []placed) {
	r.process.Do(func() {
		for _, size := range sizes {
			r.serial++
			next := record(r.serial, size)
			records = append(records, placed{next, r.store.Log.Append(next)})
		}
	})
	return records
}

// flush appends and waits until that is durable.
func (r *rig) flush(sizes ...int) []placed {
	records := r.append(sizes...)
	r.call(r.store.Log.Sync)
	return records
}

func (r *rig) checkpoint() {
	r.call(func(done func()) { r.store.Checkpoint(new(index.Batch), done) })
}

func (r *rig) stop() {
	r.call(r.store.Close)
	r.process.Crash()
}

func (r *rig) wantReplayed(want []placed) {
	r.t.Helper()
	if len(r.replayed) != len(want) {
		r.t.Fatalf("replayed %v, want %v", r.replayed, want)
	}
	for i := range want {
		if !r.replayed[i].equal(want[i]) {
			r.t.Fatalf("replayed %v, want %v with the same contents", r.replayed[i], want[i])
		}
	}
}

func wantStored(t rapid.TB, log *commitlog.Log, want []placed) {
	t.Helper()
	places := make([]commitlog.Place, len(want))
	for i := range want {
		places[i] = want[i].place
	}
	got, err := log.ReadRecords(places)
	must(t, err)
	for i := range want {
		if !want[i].equal(placed{got[i], places[i]}) {
			t.Fatalf("%v reads back as record %d, or with other contents", want[i], got[i].Index)
		}
	}
}

func segmentFile(number uint64) string { return fmt.Sprintf("%016d.log", number) }

func (r *rig) read(name string) []byte {
	file, err := r.host.Disk().Open(name)
	must(r.t, err)
	data, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
	must(r.t, err)
	return data
}

// edit replaces a file with what change makes of its contents.
func (r *rig) edit(name string, change func([]byte) []byte) {
	data := change(r.read(name))
	must(r.t, r.host.Disk().Remove(name))
	r.put(name, data)
}

func (r *rig) put(name string, data []byte) {
	file, err := r.host.Disk().Create(name)
	must(r.t, err)
	must(r.t, errors.Join(file.WriteAt(data, 0), file.Sync(), r.host.Disk().Sync()))
}

func (r *rig) flip(name string, offset uint32) {
	r.edit(name, func(data []byte) []byte {
		data[offset] ^= 0x10
		return data
	})
}

// A watchedDir counts calls, lets a test act before each, and holds the log to its promises never
// to rewrite a block of a segment, and never to use a segment's number twice.
type watchedDir struct {
	disk.Dir
	// before may return an error in place of the call.
	before  func(operation, name string) error
	calls   map[string]int
	created map[string]bool
	openNow int
}

func (d *watchedDir) call(operation, name string, do func() error) error {
	d.calls[operation]++
	if d.before != nil {
		if err := d.before(operation, name); err != nil {
			return err
		}
	}
	return do()
}

func (d *watchedDir) watch(operation, name string, open func(string) (disk.File, error)) (disk.File, error) {
	watched := &watchedFile{dir: d, name: name, created: operation == "create"}
	err := d.call(operation, name, func() (err error) {
		watched.File, err = open(name)
		return err
	})
	if err != nil {
		return nil, err
	}
	d.openNow++
	return watched, nil
}

func (d *watchedDir) Create(name string) (disk.File, error) {
	if d.created[name] && strings.Contains(name, ".log") {
		panic(name + " is created twice")
	}
	d.created[name] = true
	return d.watch("create", name, d.Dir.Create)
}

func (d *watchedDir) Open(name string) (disk.File, error) { return d.watch("open", name, d.Dir.Open) }
func (d *watchedDir) Sync() error                         { return d.call("sync directory", "", d.Dir.Sync) }

func (d *watchedDir) Rename(from, to string) error {
	return d.call("rename", to, func() error { return d.Dir.Rename(from, to) })
}

type watchedFile struct {
	disk.File
	dir     *watchedDir
	name    string
	created bool
	end     int64
}

func (f *watchedFile) WriteDirect(p []byte, offset int64) error {
	if len(p)%block != 0 || uintptr(unsafe.Pointer(&p[0]))%block != 0 {
		panic("a direct write is not aligned")
	}
	f.dir.calls["direct"]++
	return f.WriteAt(p, offset)
}

func (f *watchedFile) WriteAt(p []byte, offset int64) error {
	if strings.Contains(f.name, ".log") && (!f.created || offset < f.end || offset%block != 0) {
		panic(fmt.Sprintf("a write at %d touches a block of %s that was written before", offset, f.name))
	}
	f.end = offset + int64(len(p))
	return f.dir.call("write", f.name, func() error { return f.File.WriteAt(p, offset) })
}

func (f *watchedFile) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.dir.call("read", f.name, func() error {
		n, err = f.File.ReadAt(p, offset)
		return err
	})
	return n, err
}

func (f *watchedFile) Sync() error { return f.dir.call("sync", f.name, f.File.Sync) }

func (f *watchedFile) Close() error {
	f.dir.openNow--
	return f.File.Close()
}
