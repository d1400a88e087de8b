package partition

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/node/txn"
	"tercet/storage/batch"
)

// eager compacts whenever there is anything new.
var eager = &controller.Compaction{}

// within makes a batch part of a transaction.
func within(b batch.Batch) batch.Batch {
	b[22] |= 0x10
	return b.WithAppendTime(1) // for the checksum
}

func (r *replica) appendWithin(ticket txn.Ticket, sequence int32, records ...batch.Record) (int64, error) {
	b := within(batch.Build(batch.Producer{ID: ticket.ID, Epoch: ticket.Epoch, Sequence: sequence}, records))
	return DecodeResult(r.apply(slices.Concat(AppendHeadWithin(1, ticket), b)))
}

func markerOf(ticket txn.Ticket, commit bool) []byte {
	return txn.Marker{Producer: ticket.Producer, Serial: ticket.Serial, Commit: commit, Partitions: []controller.PartitionID{1}}.Command(1, 1)
}

func ticketOf(producer int64, epoch int16, serial int64) txn.Ticket {
	return txn.Ticket{Name: "t", Producer: txn.Producer{ID: producer, Epoch: epoch}, Serial: serial}
}

func TestAWriteCannotOutliveItsTransaction(t *testing.T) {
	r, first, second := newReplica(t, 1), ticketOf(7, 0, 1), ticketOf(7, 0, 2)
	want := func(ticket txn.Ticket, sequence int32, refusal error, stable, end int64) {
		t.Helper()
		_, err := r.appendWithin(ticket, sequence, batch.Record{})
		if r.restart(); !errors.Is(err, refusal) || r.Partition(1).Stable() != stable || r.Partition(1).End() != end {
			t.Fatalf("got %v, stable at %d of %d", err, r.Partition(1).Stable(), r.Partition(1).End())
		}
	}
	r.apply(markerOf(first, false))
	want(first, 0, txn.ErrEnded, 0, 0)
	want(second, 0, nil, 0, 1)
	r.apply(markerOf(first, true))
	want(ticketOf(7, 0, 3), 1, txn.ErrEnded, 0, 1)
	if _, err := r.append(1, sent(7, 0, 1, 1)); !errors.Is(err, txn.ErrInvalidState) {
		t.Errorf("a plain write inside a transaction got %v", err)
	}
	r.apply(markerOf(ticketOf(7, 1, 2), true))
	want(ticketOf(7, 0, 3), 1, ErrStaleProducerEpoch, 2, 2)
	want(ticketOf(7, 1, 3), 0, nil, 2, 3)
}

// A ledger is a partition, and a model of all that was ever written to it.
type ledger struct {
	*storedReplica
	entries []entry
	// pending has each open transaction's entries, by producer.
	pending   map[int64][]int
	sequences [2]int32
	serials   [2]int64
}

type entry struct {
	offset     int64
	key, value string // no value is a tombstone
	aborted    bool
}

func (l *ledger) write(t *rapid.T) {
	first := len(l.entries)
	records := make([]batch.Record, rapid.IntRange(1, 4).Draw(t, "records"))
	for i := range records {
		e := entry{offset: l.Partition(1).End() + int64(i), key: rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "key")}
		if records[i].Key = []byte(e.key); rapid.IntRange(0, 3).Draw(t, "kind") > 0 {
			e.value = fmt.Sprint(e.offset)
			records[i].Value = []byte(e.value)
		}
		l.entries = append(l.entries, e)
	}
	producer := rapid.Int64Range(-1, 1).Draw(t, "producer")
	if producer < 0 {
		l.mustAppend(1, batch.Build(batch.NoProducer, records))
		return
	}
	_, err := l.appendWithin(ticketOf(producer, 0, l.serials[producer]+1), l.sequences[producer], records...)
	must(t, err)
	l.sequences[producer] += int32(len(records))
	for i := range records {
		l.pending[producer] = append(l.pending[producer], first+i)
	}
}

func (l *ledger) end(producer int64, commit bool) {
	l.serials[producer]++
	l.apply(markerOf(ticketOf(producer, 0, l.serials[producer]), commit))
	for _, i := range l.pending[producer] {
		l.entries[i].aborted = !commit
	}
	delete(l.pending, producer)
}

func (s *storedReplica) replan(policy *controller.Compaction, by Planner) {
	s.await(func(done func()) {
		s.reader.Replan(s.Partition(1), policy, by, func(plan Plan, err error) {
			must(s.t, err)
			_, err = DecodeResult(s.apply(plan.Command(1, s.at.Term)))
			must(s.t, err)
			done()
		})
	})
}

// compact takes up to so many steps, as the upkeep does.
func (s *storedReplica) compact(keys, stepBytes, steps int) {
	s.sync()
	s.save()
	p := s.Partition(1)
	for job := p.StartCompaction(keys * bytesPerKey); p.NeedsCompaction() && steps > 0; steps-- {
		changed, _, err := job.Step(p, s.reader.Store, stepBytes)()
		must(s.t, err)
		if len(changed) > 0 {
			(&history{storedReplica: s}).prepare(changed...)()
		}
		if job.Done() {
			s.FinishCompaction(p, job)
		}
		if s.save(); job.Done() {
			s.NoteCompacted(p, job)
		}
	}
	if report := p.ReportCommand(1); report != nil {
		s.apply(report)
	}
}

// committed reads as a consumer does, a little at a time.
func (l *ledger) committed(maxBytes int) (got []entry) {
	p := l.Partition(1)
	for offset := int64(0); offset < p.Stable(); {
		batches, err := l.read(offset, maxBytes, true)
		must(l.t, err)
		batches = slices.DeleteFunc(batches, func(s Stored) bool { return s.BaseOffset >= p.Stable() })
		if len(batches) == 0 {
			l.t.Fatalf("a consumer is stuck at %d, below %d", offset, p.Stable())
		}
		span := Span{From: offset, To: batches[len(batches)-1].End()}
		told, aborting := p.Aborts().Within(span), map[int64]bool{}
		for _, s := range batches {
			for _, aborted := range told {
				aborting[aborted.Producer] = aborting[aborted.Producer] || aborted.First < s.End()
			}
			told = slices.DeleteFunc(told, func(a Aborted) bool { return a.First < s.End() })
			hidden := s.Batch.IsMarker() || s.Batch.Transactional() && aborting[s.Batch.ProducerID()]
			if hidden != p.Aborts().Hides(s.BaseOffset, s.Batch) {
				l.t.Fatalf("a Kafka consumer and the broker disagree about offset %d", s.BaseOffset)
			}
			must(l.t, s.Batch.Each(func(delta int32, _ int64, content batch.Content) bool {
				if !hidden {
					got = append(got, entry{offset: s.BaseOffset + int64(delta), key: string(content.Key()), value: string(content.Value())})
				} else if s.Batch.IsMarker() && content.Key()[3] == 0 {
					aborting[s.Batch.ProducerID()] = false
				}
				return true
			}))
		}
		offset = span.To
	}
	return got
}

func tableOf(entries []entry) map[string]string {
	table := map[string]string{}
	for _, e := range entries {
		table[e.key] = e.value
	}
	maps.DeleteFunc(table, func(_, value string) bool { return value == "" })
	return table
}

func (l *ledger) check(t *rapid.T) {
	got := l.committed(rapid.SampledFrom([]int{1, 300, 1 << 20}).Draw(t, "fetch"))
	want := slices.DeleteFunc(slices.Clone(l.entries), func(e entry) bool { return e.aborted || e.offset >= l.Partition(1).Stable() })
	for _, e := range got {
		if !slices.Contains(want, e) {
			t.Fatalf("%+v was read, and never committed", e)
		}
	}
	for _, e := range want {
		if e.offset >= l.Partition(1).plan.Keys && !slices.Contains(got, e) {
			t.Fatalf("%+v is gone, though it is not to be compacted", e)
		}
	}
	if !maps.Equal(tableOf(got), tableOf(want)) {
		t.Fatalf("the table is %v, and should be %v", tableOf(got), tableOf(want))
	}
}

func TestCompactionKeepsTheCommittedTable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := &ledger{storedReplica: newStoredReplica(t, 0), pending: map[int64][]int{}}
		alone := Planner{Self: 1, Seats: []int32{1}, Whole: true}
		t.Repeat(map[string]func(*rapid.T){
			"write":   l.write,
			"end":     func(t *rapid.T) { l.end(rapid.Int64Range(0, 1).Draw(t, "producer"), rapid.Bool().Draw(t, "commit")) },
			"restart": func(*rapid.T) { l.sync(); l.restart() },
			"plan":    func(*rapid.T) { l.replan(eager, alone) },
			"purge":   func(*rapid.T) { l.replan(nil, Planner{Self: 1, Seats: []int32{1}, Purging: true}) },
			"compact": func(t *rapid.T) {
				l.compact(rapid.IntRange(1, 4).Draw(t, "keys"), rapid.IntRange(1, 400).Draw(t, "step"), rapid.SampledFrom([]int{3, 9, math.MaxInt}).Draw(t, "steps"))
			},
			"check": func(t *rapid.T) { l.sync(); l.check(t) },
		})
		l.end(0, true)
		l.end(1, false)
		l.entries = append(l.entries, entry{offset: l.Partition(1).End(), key: "last", value: "1"})
		l.mustAppend(1, batch.Build(batch.NoProducer, []batch.Record{{Key: []byte("last"), Value: []byte("1")}}))
		for range 5 {
			l.replan(eager, alone)
			l.compact(2, 1<<20, math.MaxInt)
		}
		l.check(t)
		batches, err := l.read(0, 1<<20, true)
		must(t, err)
		records := 0
		for _, s := range batches {
			records += int(s.Batch.Count())
		}
		if table := tableOf(l.committed(1)); records != len(table) || len(l.Partition(1).aborts) > 0 || l.aborted+l.open > 0 {
			t.Fatalf("%d records and %d aborted transactions are left for %v", records, l.aborted, table)
		}
	})
}

func TestWhatALaggingReplicaNeedsIsKept(t *testing.T) {
	l := &ledger{storedReplica: newStoredReplica(t, 0)}
	_, err := l.appendWithin(ticketOf(7, 0, 1), 0, batch.Record{Key: []byte("a"), Value: []byte("aborted")})
	must(t, err)
	l.apply(markerOf(ticketOf(7, 0, 1), false))
	l.mustAppend(1, batch.Build(batch.NoProducer, []batch.Record{{Key: []byte("a")}, {Key: []byte("b"), Value: []byte("1")}}))
	l.sync()
	stale := (&history{storedReplica: l.storedReplica}).export(Span{To: 4})
	settle := func(whole bool, entries, aborts int) {
		t.Helper()
		for range 3 {
			l.replan(eager, Planner{Self: 1, Seats: []int32{1, 2}, Whole: whole})
			l.compact(9, 1<<20, math.MaxInt)
		}
		if got := l.committed(1 << 20); len(got) != entries || len(l.Partition(1).aborts) != aborts {
			t.Fatalf("got %+v, and %+v", got, l.Partition(1).aborts)
		}
	}
	settle(true, 2, 1)

	// A repair from the replica that lags does not bring the aborted batch back.
	repair := l.Partition(1).CopyFromPeers()
	repair.Append(l.reader.Store.Log, 1, stale)
	l.sync()
	must(t, repair.Prepare(l.index, 1))
	l.Adopt(l.Partition(1), &repair)
	l.save()
	if batches, _ := l.read(0, 1<<20, true); batches[0].BaseOffset != 1 {
		t.Fatal("the aborted batch is back")
	}

	l.apply(l.Partition(1).ReportCommand(2))
	settle(false, 2, 0)
	settle(true, 1, 0)
}

func TestRetentionCountsWhatCompactionHasLeft(t *testing.T) {
	s := newStoredReplica(t, 0)
	b := batch.Build(batch.NoProducer, []batch.Record{{Key: []byte("first"), Value: []byte("v")}})
	s.mustAppend(1, b)
	for range 20 {
		s.mustAppend(1, batch.Build(batch.NoProducer, []batch.Record{{Key: []byte("later"), Value: []byte("v")}}))
	}
	s.replan(eager, Planner{Self: 1, Seats: []int32{1}})
	s.compact(9, 1<<20, math.MaxInt)
	for batches, start := range map[int]int64{2: 0, 1: 20} {
		s.await(func(done func()) {
			s.reader.FindExpiry(s.Partition(1), controller.Retention{Millis: -1, Bytes: int64(batches * len(b))}, 0, func(trim Trim, err error) {
				if done(); err != nil || trim.Offset != start {
					t.Errorf("with room for %d batches, it starts at %d: %v", batches, trim.Offset, err)
				}
			})
		})
	}
}

func TestAnAbortedTransactionIsListedThoughItsStartIsDeleted(t *testing.T) {
	r, long, short := newReplica(t, 1), ticketOf(7, 0, 1), ticketOf(8, 0, 1)
	for _, ticket := range []txn.Ticket{long, short} {
		_, err := r.appendWithin(ticket, 0, batch.Record{})
		must(t, err)
	}
	_, err := r.trim(Trim{Offset: 2})
	must(t, err)
	r.apply(markerOf(short, false))
	r.apply(markerOf(long, false))
	// A reader that began before the deletion may still have offset 0.
	if found := r.Partition(1).Aborts().Within(Span{From: 0, To: 1}); len(found) != 1 || found[0].Producer != 7 {
		t.Errorf("got %v", found)
	}
}

func TestAReplicaThatReplaysAPurgeRemembersUntilItHasCompacted(t *testing.T) {
	l := &ledger{storedReplica: newStoredReplica(t, 0)}
	_, err := l.appendWithin(ticketOf(7, 0, 1), 0, batch.Record{Key: []byte("a"), Value: []byte("aborted")})
	must(t, err)
	l.apply(markerOf(ticketOf(7, 0, 1), false))
	l.mustAppend(1, batch.Build(batch.NoProducer, []batch.Record{{Key: []byte("b"), Value: []byte("1")}}))
	l.sync()
	stored := (&history{storedReplica: l.storedReplica}).export(Span{To: 3})
	want := func(lingering int, misleads bool) {
		t.Helper()
		p := l.Partition(1)
		if got := l.committed(1 << 20); len(got) != 1 || len(p.Lingering()) != lingering || p.MayMislead(3)(stored) != misleads {
			t.Fatalf("got %+v, and %+v", got, p.Lingering())
		}
	}
	want(0, true)
	l.apply(Plan{Goal: Goal{Aborted: 3}, Purged: 3}.Command(1, l.at.Term))
	l.restart()
	if want(1, true); l.aborted != 0 {
		t.Errorf("the shard's limit counts %d", l.aborted)
	}
	l.compact(9, 1<<20, math.MaxInt)
	l.restart()
	want(0, false)
}
