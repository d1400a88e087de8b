package timer

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/transport/fuzzseed"
)

// A replica is a schedule, and the pages that it has saved.
type replica struct {
	*Schedule
	saved map[int64][]byte
}

func newReplica() *replica { return &replica{NewSchedule(), map[int64][]byte{}} }

func (r *replica) save() {
	r.Save(func(number int64, value []byte) {
		if r.saved[number] = value; value == nil {
			delete(r.saved, number)
		}
	})
}

func (r *replica) restart(t rapid.TB, end int64) {
	r.save()
	r.Schedule = NewSchedule()
	for _, number := range slices.Sorted(maps.Keys(r.saved)) {
		if err := r.Restore(number, r.saved[number], end); err != nil {
			t.Fatalf("page %d: %v", number, err)
		}
	}
}

// A model is the held messages in the order of the holding log.
type model []placed

type placed struct {
	offset int64
	Held
}

func (m model) check(t *rapid.T, s *Schedule, gone []int64) {
	var all model
	var bytes int64
	for h := range s.All {
		if got, held := s.Get(h.ID); !held || got != h {
			t.Fatalf("%+v is listed, and looked up as %+v", h, got)
		}
		all, bytes = append(all, placed{s.OffsetOf(h.ID), h}), bytes+int64(h.Bytes)
	}
	first, some := s.First()
	if !slices.Equal(all, m) || s.Len() != len(m) || s.bytes != bytes || some != (len(m) > 0) || some && first != m[0].offset {
		t.Fatalf("it has %d from offset %d:\n got %+v\nwant %+v", s.Len(), first, all, m)
	}
	if len(s.pages) > len(m) || len(s.moved) > len(m) || len(s.perTarget) > len(m) {
		t.Fatalf("%d messages take %d pages, %d moves and %d targets", len(m), len(s.pages), len(s.moved), len(s.perTarget))
	}
	for _, id := range gone {
		if h, held := s.Get(id); held {
			t.Fatalf("id %d finds %+v", id, h)
		}
	}
}

// The steady replica leads, and saves once. The restless one saves and restarts at any time.
func TestScheduleAgainstAModel(t *testing.T) {
	times, targets := rapid.Int64Range(0, 20), rapid.SampledFrom([]controller.PartitionID{1, 2, 1 << 40})
	rapid.Check(t, func(t *rapid.T) {
		steady, restless := newReplica(), newReplica()
		queue := steady.OpenQueue()
		var want model
		var end, written int64
		gone := []int64{-1}
		both := func(change func(*Schedule)) { change(steady.Schedule); change(restless.Schedule) }
		pick := func(t *rapid.T) int {
			if len(want) == 0 {
				t.Skip("nothing is held")
			}
			return rapid.IntRange(0, len(want)-1).Draw(t, "message")
		}
		place := func(h Held) {
			h.Position = written
			both(func(s *Schedule) { s.Add(end, h) })
			want, written = append(want, placed{end, h}), written+int64(h.Bytes)
			end += rapid.SampledFrom([]int64{1, 1, pageEntries - 1, 3 * pageEntries}).Draw(t, "step")
		}
		take := func(i int) Held {
			h := want[i].Held
			both(func(s *Schedule) { s.Remove(h.ID) })
			want = slices.Delete(want, i, i+1)
			return h
		}
		add := func(t *rapid.T) {
			place(Held{
				ID: end, Target: targets.Draw(t, "target"), DueMillis: times.Draw(t, "due"), Bytes: rapid.Uint32().Draw(t, "bytes"),
				Token: rapid.Uint32().Draw(t, "token"), Undecided: rapid.Bool().Draw(t, "undecided"),
			})
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": add, "add too": add, "add again": add,
			"remove": func(t *rapid.T) { gone = append(gone, take(pick(t)).ID) },
			"move": func(t *rapid.T) {
				i := pick(t)
				gone = append(gone, end) // its new offset is no id
				place(take(i))
			},
			"update": func(t *rapid.T) {
				h := &want[pick(t)].Held
				h.DueMillis, h.Checks, h.Undecided = times.Draw(t, "due"), h.Checks+1, false
				both(func(s *Schedule) { s.Update(*h) })
			},
			"drop": func(t *rapid.T) {
				target := targets.Draw(t, "target")
				both(func(s *Schedule) { s.RemoveTargets([]controller.PartitionID{7, target}) })
				want = slices.DeleteFunc(want, func(p placed) bool { return p.Target == target })
			},
			"take and put back": func(t *rapid.T) {
				now := times.Draw(t, "now")
				var got, due []int64
				for _, h := range takeAll(queue, now) {
					got = append(got, h.ID)
					queue.PutBack(h, 0)
				}
				for _, p := range want {
					if p.DueMillis <= now {
						due = append(due, p.ID)
					}
				}
				if slices.Sort(got); !slices.Equal(slices.Compact(got), slices.Sorted(slices.Values(due))) {
					t.Fatalf("at %d it gave %v, want %v", now, got, due)
				}
			},
			"save":    func(*rapid.T) { restless.save() },
			"restart": func(t *rapid.T) { restless.restart(t, end) },
			"":        func(t *rapid.T) { both(func(s *Schedule) { want.check(t, s, gone) }) },
		})
		steady.save()
		if restless.save(); !reflect.DeepEqual(steady.saved, restless.saved) {
			t.Fatalf("the saved pages differ:\n%x\n%x", steady.saved, restless.saved)
		}
	})
}

func takeAll(q *Queue, now int64) (taken []Held) {
	for h, found := q.Take(now); found; h, found = q.Take(now) {
		taken = append(taken, h)
	}
	return taken
}

func TestAQueueGoesByTimeAndThenByArrival(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dues := rapid.SliceOfN(rapid.Int64Range(0, 9), 1, 100).Draw(t, "times")
		s, elected := NewSchedule(), rapid.IntRange(0, len(dues)-1).Draw(t, "elected")
		var queue *Queue
		var want []Held
		for id, due := range dues {
			if id == elected {
				queue = s.OpenQueue()
			}
			want = append(want, Held{ID: int64(id), Target: 1, DueMillis: due})
			s.Add(int64(id), want[id])
		}
		s.Remove(0)
		s.Add(int64(len(dues)), want[0]) // a move does not cost it its place
		slices.SortStableFunc(want, func(a, b Held) int { return cmp.Compare(a.DueMillis, b.DueMillis) })
		if got := slices.Concat(takeAll(queue, -1), takeAll(queue, 4), takeAll(queue, 9)); !slices.Equal(slices.Compact(got), want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestAMessageThatIsPutBackWaits(t *testing.T) {
	s, h := NewSchedule(), Held{Target: 1, DueMillis: 5}
	queue := s.OpenQueue()
	s.Add(0, h)
	queue.PutBack(takeAll(queue, 5)[0], 50)
	if early, due := takeAll(queue, 49), takeAll(queue, 50); len(early) != 0 || len(due) != 1 {
		t.Errorf("it gave %v early, and %v in time", early, due)
	}
	queue.Close()
	next := s.OpenQueue()
	if queue.PutBack(h, 0); len(queue.turns) != 0 || len(takeAll(next, 5)) != 1 {
		t.Error("an earlier term's queue still has an effect")
	}
}

func TestAQueueForgetsThoseThatHaveGone(t *testing.T) {
	s := NewSchedule()
	queue := s.OpenQueue()
	s.Add(0, Held{Target: 1, DueMillis: 7})
	for id := int64(1); id < 20*minStaleTurns; id++ {
		s.Add(id, Held{ID: id, Target: 1, DueMillis: 1 << 40})
		s.Remove(id)
	}
	if turns := len(queue.turns); turns > 2*minStaleTurns || len(takeAll(queue, 7)) != 1 {
		t.Errorf("it has %d turns, or has lost the one that counts", turns)
	}
}

func TestLongTimersDoNotPinABusyLog(t *testing.T) {
	const long, short = 100, slackEntries + 1000
	for _, size := range []uint32{10, 4 << 10} { // one meets the bound on entries, and one that on bytes
		s := NewSchedule()
		var end, written, moves int64
		place := func(h Held) {
			h.Position = written
			s.Add(end, h)
			end, written = end+1, written+int64(size)
		}
		for range long {
			place(Held{ID: end, Target: 1, Bytes: size})
		}
		for range short {
			place(Held{ID: end, Target: 1, Bytes: size})
			s.Remove(end - 1)
			for h := range s.All {
				if !s.Pins(h, end, written) {
					break
				}
				s.Remove(h.ID)
				place(h)
				moves++
			}
			if first, _ := s.First(); end-first > 2*long+min(slackEntries, slackBytes/int64(size)) {
				t.Fatalf("with bodies of %d bytes, the log runs from %d to %d", size, first, end)
			}
		}
		if moves == 0 || moves > short/20 {
			t.Errorf("with bodies of %d bytes, %d messages caused %d moves", size, short, moves)
		}
	}
}

func FuzzRestore(f *testing.F) {
	const number, end = 2, 3*pageEntries - 2
	r := newReplica()
	r.Add(number*pageEntries, Held{ID: 5, Target: 1, DueMillis: 1 << 40, Position: 900, Bytes: 70})
	r.Add(number*pageEntries+1, Held{ID: 6, Target: 1, Position: 970, Bytes: 70})
	r.Add(end-1, Held{ID: end - 1, Target: 300, Position: 2000, Bytes: 80, Token: 9, Checks: 2, Undecided: true})
	r.save()
	fuzzseed.Add(f, r.saved[number])
	f.Fuzz(func(t *testing.T, page []byte) {
		r := newReplica()
		if r.Restore(number, page, end) != nil {
			return
		}
		r.Add(end, Held{ID: end, Target: 1})
		before := slices.Collect(r.All)
		if r.restart(t, end+1); !slices.Equal(slices.Collect(r.All), before) || r.Len() != len(before) {
			t.Fatalf("%+v was restored as %+v", before, slices.Collect(r.All))
		}
		for _, h := range before {
			r.Remove(h.ID)
		}
		if r.save(); len(r.saved) > 0 {
			t.Fatalf("%x is left", r.saved)
		}
	})
}
