package partition

import (
	"fmt"
	"slices"
	"time"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/sim/world"
	"tercet/storage"
	"tercet/storage/batch"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// tester is what *testing.T and *rapid.T share.
type tester interface {
	rapid.TB
	Cleanup(func())
}

const statePrefix = "\x03state"

// A replica drives a machine as a shard would, with no disk: places are made up.
type replica struct {
	*Machine
	t         tester
	index     index.Store
	at        shard.Applying
	placeNext func(command []byte) commitlog.Place
}

func newReplica(t tester, ids ...controller.PartitionID) *replica {
	r := &replica{Machine: NewMachine(), t: t, index: index.NewMemory(), at: shard.Applying{Term: 1}}
	r.placeNext = func(command []byte) commitlog.Place {
		return commitlog.Place{Length: uint32(len(command))}
	}
	r.order(controller.OrderEnsure, ids...)
	return r
}

func (r *replica) apply(command []byte) []byte {
	r.at.Index++
	r.at.Place = r.placeNext(command)
	return r.Apply(&r.at, command)
}

func (r *replica) order(verb byte, ids ...controller.PartitionID) {
	r.apply(controller.EncodeOrder(verb, ids))
}

func appendCommand(id controller.PartitionID, b batch.Batch) []byte {
	return slices.Concat(AppendHead(id), b)
}

func (r *replica) append(id controller.PartitionID, b batch.Batch) (int64, error) {
	return DecodeResult(r.apply(appendCommand(id, b)))
}

func (r *replica) mustAppend(id controller.PartitionID, b batch.Batch) int64 {
	r.t.Helper()
	offset, err := r.append(id, b)
	must(r.t, err)
	return offset
}

// beginSave returns the steps that are left: the commit, and the machine's hearing of it.
func (r *replica) beginSave() (steps []func()) {
	changes := new(index.Batch)
	steps = []func(){func() { must(r.t, r.index.Commit(changes)) }}
	r.Save(shard.StateWriter{
		Batch: changes, Prefix: []byte(statePrefix),
		AfterCommit: func(fn func()) { steps = append(steps, fn) },
	})
	return steps
}

func (r *replica) save() {
	for _, step := range r.beginSave() {
		step()
	}
}

// restart saves, and carries on with a machine that is restored from the index.
func (r *replica) restart() {
	r.save()
	limit, prefix := r.maxProducers, []byte(statePrefix)
	r.Machine = NewMachine()
	r.maxProducers = limit
	must(r.t, r.index.Scan(prefix, index.PrefixEnd(prefix), func(key, value []byte) bool {
		must(r.t, r.Restore(key[len(prefix):], value))
		return true
	}))
}

// dump saves, and lists the keys and values in [from, to).
func (r *replica) dump(from, to []byte) (pairs []string) {
	r.save()
	must(r.t, r.index.Scan(from, to, func(key, value []byte) bool {
		pairs = append(pairs, fmt.Sprintf("%x=%x", key, value))
		return true
	}))
	return pairs
}

// A storedReplica has a real commit log on a simulated disk, and one partition, number 1.
type storedReplica struct {
	*replica
	world  *world.World
	disk   *world.Disk
	reader *Reader
}

func newStoredReplica(t tester, tailBytes int) *storedReplica {
	w := world.New(1)
	t.Cleanup(w.Close)
	host, r := w.Host("node"), newReplica(t, 1)
	process := host.Start()
	store, err := storage.Open(storage.Options{
		Loop: process, Dir: host.Disk(), Index: r.index,
		Fresh:        commitlog.Identity{NodeID: 1, Incarnation: 1},
		SegmentBytes: 32 << 10, TailBytes: tailBytes, Fatal: w.Fail,
	})
	must(t, err)
	must(t, store.Replay(nil))
	r.placeNext = func(command []byte) commitlog.Place {
		return store.Log.Append(commitlog.Record{Kind: 1, Body: command})
	}
	reader := &Reader{Loop: process, Store: store}
	return &storedReplica{replica: r, world: w, disk: host.Disk(), reader: reader}
}

func (s *storedReplica) await(start func(done func())) {
	s.t.Helper()
	finished := false
	start(func() { finished = true })
	must(s.t, s.world.RunUntil(func() bool { return finished }, time.Minute))
}

func (s *storedReplica) sync() { s.await(s.reader.Store.Log.Sync) }

func (s *storedReplica) read(offset int64, maxBytes int, atLeastOne bool) (batches []Stored, err error) {
	s.await(func(done func()) {
		p := s.Partition(1)
		request := Request{Span: Span{From: offset, To: p.End()}, MaxBytes: maxBytes, AtLeastOne: atLeastOne}
		s.reader.Read(p, request, func(got Bundle, failure error) {
			batches, err = append(batches, got.Batches()...), failure
			done()
		})
	})
	return batches, err
}

func (s *storedReplica) findTime(millis int64) (found Found, err error) {
	s.await(func(done func()) {
		s.reader.FindTime(s.Partition(1), millis, func(got Found, failure error) {
			found, err = got, failure
			done()
		})
	})
	return found, err
}

func (s *storedReplica) findLatest() (found Found, err error) {
	s.await(func(done func()) {
		s.reader.FindLatest(s.Partition(1), func(got Found, failure error) {
			found, err = got, failure
			done()
		})
	})
	return found, err
}

// timed makes a batch with a record for each time.
func timed(times ...int64) batch.Batch {
	records := make([]batch.Record, len(times))
	for i, millis := range times {
		records[i].TimeMillis = millis
	}
	return batch.Build(batch.NoProducer, records)
}

func sent(id int64, epoch int16, sequence int32, count int) batch.Batch {
	return batch.Build(batch.Producer{ID: id, Epoch: epoch, Sequence: sequence}, make([]batch.Record, count))
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
