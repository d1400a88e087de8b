package offline

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/node"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage/batch"
)

const (
	retries  = "%RETRY%readers"
	farAhead = 4_000_000_000_000
)

// The messages of populateHeld, by the number in their labels. Those after the checkpoint have second added.
const (
	delayed = iota
	undecided
	committedLater
	rolledBack
	released
	plain
	// bridging is held before the checkpoint, and committed after it.
	bridging
	second = 10
)

func message(number int) batch.Batch {
	return batch.Pack(time.Now().UnixMilli(), batch.Record{Value: []byte(label("m", int64(number)) + strings.Repeat(".", 400))}.Content())
}

func numberOf(b batch.Batch) (number int) {
	_, rest, _ := bytes.Cut(b, []byte("<m "))
	_, _ = fmt.Sscanf(string(rest), "%4d>", &number)
	return number
}

// A holder writes to a topic of one partition, one command at a time.
type holder struct {
	*writer
	t     *testing.T
	topic *controller.Topic
	end   int64
}

func (h *holder) do(write func(b *broker.Broker, done func(error))) {
	h.t.Helper()
	h.submit(0, func(done func(error)) { write(h.node.Broker(), done) })
	must(h.t, h.wait())
}

func (h *holder) keep(number int, hold partition.Hold) (id broker.HoldID) {
	h.do(func(b *broker.Broker, done func(error)) {
		b.Hold(h.topic, 0, message(number), hold, writeTimeout, func(got broker.HoldID, err error) {
			id = got
			done(err)
		})
	})
	return id
}

func (h *holder) half(number int) broker.HoldID {
	return h.keep(number, partition.Hold{Undecided: true, Token: uint32(100 + number), DueMillis: farAhead})
}

func (h *holder) decide(id broker.HoldID, number int, commit bool) {
	h.do(func(b *broker.Broker, done func(error)) { b.Decide(id, uint32(100+number), commit, writeTimeout, done) })
	if commit {
		h.awaitOneMore()
	}
}

func (h *holder) awaitOneMore() {
	h.end++
	must(h.t, h.until(func() error {
		log, err := h.node.Broker().Led(h.topic, 0)
		if err == nil && log.End() < h.end {
			err = fmt.Errorf("the topic ends at %d", log.End())
		}
		return err
	}))
}

func (h *holder) writeAll(base int) {
	h.keep(base+delayed, partition.Hold{DueMillis: int64(farAhead + base)})
	h.half(base + undecided)
	h.decide(h.half(base+committedLater), base+committedLater, true)
	h.decide(h.half(base+rolledBack), base+rolledBack, false)
	h.keep(base+released, partition.Hold{DelayMillis: 1})
	h.awaitOneMore()
	h.do(func(b *broker.Broker, done func(error)) {
		b.Append(h.topic, 0, message(base+plain), writeTimeout, func(_ int64, err error) { done(err) })
	})
	h.end++
}

func newHolder(t *testing.T, w *writer, name string) *holder {
	topic, err := w.createTopic(&controller.Topic{
		Name: name, Partitions: make([]controller.Partition, 1), Notes: map[string]string{"queues": "1 1 6"},
	})
	must(t, err)
	return &holder{writer: w, t: t, topic: topic}
}

// runUncleaned has segments so large that the cleaner never looks at them.
func runUncleaned(t *testing.T, dir string) *writer {
	return run(t, dir, func(config *node.Config) { config.SegmentBytes = 4 << 20 })
}

// populateHeld returns a directory as a crash would have left it, with a checkpoint half-way.
func populateHeld(t *testing.T) string {
	dir, crashed := t.TempDir(), t.TempDir()
	h := newHolder(t, runUncleaned(t, dir), retries)
	h.setNote(controller.Note{Key: "saved", Text: "1"})
	h.setNote(controller.Note{Key: "deleted", Text: "2"})
	doomed := newHolder(t, h.writer, "doomed")
	doomed.half(99)
	h.writeAll(0)
	bridge := h.half(bridging)
	// An audit takes a checkpoint. A restart would too, but would also start the cleaner.
	h.do(func(_ *broker.Broker, done func(error)) {
		h.node.Audit(func(_ []node.ShardAudit, err error) { done(err) })
	})

	h.writeAll(second)
	h.decide(bridge, bridging, true)
	h.setNote(controller.Note{Key: "replayed", Text: "3"})
	h.setNote(controller.Note{Key: "deleted"})
	h.do(func(b *broker.Broker, done func(error)) { b.DeleteTopic(doomed.topic.ID, writeTimeout, done) })
	h.do(func(b *broker.Broker, done func(error)) {
		b.Group("readers").Reset([]group.Offset{{Partition: h.topic.Partitions[0].ID, Offset: 1}}, func(_ []group.Offset, err error) { done(err) })
	})
	must(t, os.CopyFS(crashed, os.DirFS(dir)))
	must(t, h.stop())
	return crashed
}

// A remains is what a directory has of the numbered messages.
type remains struct {
	// topics lists each one's messages, and waiting describes those that are held.
	topics  map[string][]int
	waiting map[int]string
	notes   map[string]string
}

func salvageHeld(t *testing.T, dir string) (*Report, remains) {
	target := filepath.Join(t.TempDir(), "new")
	report, err := Salvage(dir, target, false)
	must(t, err)
	s, err := openSurvey(target, false, filepath.Join(t.TempDir(), "catalog"))
	must(t, err)
	defer s.close()
	must(t, s.replay(false))
	got, topics := remains{map[string][]int{}, map[int]string{}, map[string]string{}}, s.topics()
	for _, topic := range topics {
		_, err := s.read(topic, 0, func(_ int64, b batch.Batch) error {
			if bytes.Contains(b, []byte("<m ")) {
				got.topics[topic.Name] = append(got.topics[topic.Name], numberOf(b))
			}
			return nil
		})
		must(t, err)
		for key, text := range topic.Notes {
			got.notes[topic.Name+" "+key] = text
		}
	}
	must(t, s.readHeld(topics, func(h partition.Waiting, b batch.Batch) error {
		topic, _ := s.state.controller.TopicOfPartition(h.Target)
		got.waiting[numberOf(b)] = fmt.Sprint(topic.Name, " ", h.DueMillis-farAhead, h.Undecided, h.Token)
		return nil
	}))
	for _, key := range s.state.controller.NoteKeys("") {
		got.notes[key] = s.state.controller.Note(key)
	}
	offsets := committed{}
	s.state.addCommitted(offsets)
	for _, o := range offsets["readers"] {
		got.notes["reset"] = fmt.Sprint(o.WasReset())
	}
	if len(s.Problems) > 0 {
		t.Errorf("the new directory is damaged: %v", s.Problems)
	}
	return report, got
}

// copyOfMessage changes the nth copy of a message in the log: the first is its hold, and the second its release.
func copyOfMessage(number, nth int, change func(data []byte, at int) []byte) harm {
	return func(t *testing.T, dir string) {
		paths, _ := filepath.Glob(filepath.Join(dir, "log", "*.log"))
		wanted, left := []byte(label("m", int64(number))), nth
		for _, path := range paths {
			edit(t, path, func(data []byte) []byte {
				for at := range data {
					if bytes.HasPrefix(data[at:], wanted) {
						if left--; left == 0 {
							return change(data, at+len(wanted))
						}
					}
				}
				return data
			})
		}
		if left > 0 {
			t.Fatalf("message %d has no copy %d", number, nth)
		}
	}
}

// unframed wipes the start of the command's record, and leaves the command.
func unframed(data []byte, at int) []byte {
	head := partition.Warden{Shard: shard.ID(1)}.ReleaseHead(0)[1:11] // the version and the holding log's id
	command := bytes.LastIndex(data[:at], head) - 1
	clear(data[command-40 : command-2])
	return data
}

func wiped(data []byte, at int) []byte { clear(data[at-140 : at]); return data }

func TestHeldMessages(t *testing.T) {
	t.Parallel()
	crashed, noIndex := populateHeld(t), gone("index")
	without := func(number int) func(*remains) {
		return func(r *remains) {
			delete(r.waiting, number)
			r.topics[retries] = slices.DeleteFunc(r.topics[retries], func(other int) bool { return other == number })
		}
	}
	for name, test := range map[string]struct {
		harms []harm
		// problem is what both commands must say, if anything.
		problem    string
		change     func(*remains)
		renumbered bool
	}{
		"none":       {},
		"no index":   {harms: []harm{noIndex}, problem: "index"},
		"dead space": {harms: []harm{copyOfMessage(released, 1, flip), copyOfMessage(rolledBack, 1, flip), copyOfMessage(99, 1, flip)}},
		"saved timer": {
			harms: []harm{copyOfMessage(delayed, 1, flip)}, change: without(delayed),
			problem: `.log: a message due at 2096-10-02T07:06:40Z for topic "%RETRY%readers", partition 0: a batch fails its checksum`,
		},
		"replayed half": {
			harms: []harm{copyOfMessage(second+undecided, 1, flip)}, change: without(second + undecided),
			problem: `an undecided message for topic "%RETRY%readers"`,
		},
		"body that was released": {harms: []harm{copyOfMessage(second+released, 1, flip)}, problem: "fails its checksum"},
		"release": {
			harms: []harm{copyOfMessage(second+released, 2, flip)}, change: without(second + released), problem: "partition 0, offset 4:",
		},
		"carved hold":    {harms: []harm{copyOfMessage(second+delayed, 1, unframed)}, problem: "entries of its shard", renumbered: true},
		"carved release": {harms: []harm{copyOfMessage(second+released, 2, unframed)}, problem: "entries of its shard", renumbered: true},
		// The later ids are then one too high, and must not commit or release other messages.
		"lost hold": {
			harms: []harm{copyOfMessage(second+delayed, 1, wiped)}, change: without(second + delayed),
			problem: "entries of its shard are lost", renumbered: true,
		},
		"lost hold that was released": {
			harms: []harm{copyOfMessage(second+released, 1, wiped)}, problem: "entries of its shard are lost", renumbered: true,
			change: func(r *remains) {
				without(second + released)(r)
				r.topics["salvaged-held"] = []int{second + released}
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := remains{
				topics: map[string][]int{retries: {
					committedLater, released, plain, second + committedLater, second + released, second + plain, bridging,
				}},
				waiting: map[int]string{
					delayed: retries + " 0 false 0", undecided: retries + " 0 true 101",
					second + delayed: retries + " 10 false 0", second + undecided: retries + " 0 true 111",
				},
				notes: map[string]string{retries + " queues": "1 1 6", "saved": "1", "replayed": "3", "reset": "true"},
			}
			if test.change != nil {
				test.change(&want)
			}
			dir := copyOf(t, crashed, test.harms...)
			check, err := Verify(dir, false)
			must(t, err)
			report, got := salvageHeld(t, dir)
			for _, r := range []*Report{check, report} {
				if test.problem == "" && len(r.Problems) > 0 || test.problem != "" && !mentions(r, test.problem) {
					t.Errorf("the problems are %v, want %q", r.Problems, test.problem)
				}
			}
			if !reflect.DeepEqual(got, want) || report.HeldMessages != len(want.waiting) || report.Topics != len(want.topics) ||
				test.renumbered != (len(report.Renumbered) > 0) {
				t.Errorf("\n got %v\nwant %v\n%+v", got, want, report)
			}
		})
	}
}

func TestOverdueTimersFollowTheSalvagedMessages(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	h := newHolder(t, runUncleaned(t, dir), "a")
	h.keep(1, partition.Hold{DelayMillis: 1})
	h.awaitOneMore()
	h.keep(2, partition.Hold{DelayMillis: 1})
	h.awaitOneMore()
	must(t, h.stop())
	// With its release lost, the second is still held, and long due.
	damaged := copyOf(t, dir, gone("index"), copyOfMessage(2, 2, wiped))
	target := filepath.Join(t.TempDir(), "new")
	_, err := Salvage(damaged, target, false)
	must(t, err)
	h.writer, h.end = run(t, target), 1
	must(t, h.until(func() error { h.topic = h.node.Broker().Topic("a"); return nil }))
	h.awaitOneMore()
	must(t, h.stop())
	if _, got := salvageHeld(t, target); !slices.Equal(got.topics["a"], []int{1, 2}) || len(got.waiting) > 0 {
		t.Errorf("got %v", got)
	}
}

// The cleaner keeps a long timer's body in a bundle, and deletes the entry that says what it is for.
func TestAHeldMessageInALogThatWasCleaned(t *testing.T) {
	t.Parallel()
	dir, config := t.TempDir(), writerConfig(1)
	config.SegmentBytes, config.Upkeep.CleanInterval, config.Upkeep.ReserveBytes = 64<<10, 10*time.Millisecond, 1<<20
	w, err := startWriter(dir, config)
	must(t, err)
	h, bulk := newHolder(t, w, "a"), newHolder(t, w, "bulk")
	h.keep(delayed, partition.Hold{DueMillis: farAhead})
	first, _ := locate(t, dir, "m", delayed)
	out := &partitionWriter{writer: w, topic: bulk.topic}
	for range 10 {
		for range 40 {
			must(t, out.append(out.end, makeBatch("bulk", 0, out.end)))
		}
		must(t, w.wait())
	}
	out.finish(out.end, out.end)
	must(t, w.until(func() error {
		if _, err := os.Stat(first); err == nil {
			return fmt.Errorf("%s is still there", first)
		}
		return nil
	}))
	must(t, w.stop())

	if report, got := salvageHeld(t, dir); got.waiting[delayed] != "a 0 false 0" || len(got.topics) > 0 || len(report.Problems) > 0 {
		t.Errorf("got %v, %+v", got, report)
	}
	gone("index")(t, dir)
	if report, got := salvageHeld(t, dir); !slices.Equal(got.topics["salvaged-held"], []int{delayed}) || len(got.waiting) > 0 {
		t.Errorf("with no index, got %v, %+v", got, report)
	}
}
