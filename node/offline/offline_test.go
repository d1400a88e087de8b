package offline

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tercet/node/controller"
	"tercet/storage/commitlog"
	"tercet/storage/disk"
)

// Offsets of batches on each side of the crashed directory's checkpoint.
const early, late = 30, 90

type harm func(t *testing.T, dir string)

func at(topic string, offset int64, change func(data []byte, at int) []byte) harm {
	return func(t *testing.T, dir string) {
		path, at := locate(t, dir, topic, offset)
		edit(t, path, func(data []byte) []byte { return change(data, at) })
	}
}

func flip(data []byte, at int) []byte   { data[at] ^= 0x10; return data }
func cut(data []byte, at int) []byte    { return data[:at] }
func header(data []byte, _ int) []byte  { return flip(data, 20) }
func zeroed(data []byte, at int) []byte { clear(data[max(at-300, 56):at]); return data }

func segmentGone(offset int64) harm {
	return func(t *testing.T, dir string) {
		path, _ := locate(t, dir, "a", offset)
		must(t, os.Remove(path))
	}
}

func gone(name string) harm {
	return func(t *testing.T, dir string) { must(t, os.RemoveAll(filepath.Join(dir, name))) }
}

func garbled(pattern string) harm {
	return func(t *testing.T, dir string) {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, path := range paths {
			edit(t, path, func(data []byte) []byte { return bytes.Repeat([]byte{7}, len(data)) })
		}
	}
}

func copyOf(t *testing.T, source string, harms ...harm) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(source)))
	for _, harm := range harms {
		harm(t, dir)
	}
	return dir
}

func salvage(t *testing.T, dir string, aside bool) (*Report, map[string]*held) {
	before, target := digest(t, dir), filepath.Join(t.TempDir(), "new")
	report, err := Salvage(dir, target, aside)
	must(t, err)
	if digest(t, dir) != before {
		t.Error("the salvage changed its source")
	}
	if check, err := Verify(target, false); err != nil || len(check.Problems) > 0 {
		t.Errorf("the new directory is damaged: %v, %v", check, err)
	}
	return report, serve(t, target)
}

// expectSurvivors checks that every intact batch is served once, in order, and under its own offset unless
// the report says otherwise.
func expectSurvivors(t *testing.T, dir string, report *Report, h *held, topic, name string) {
	t.Helper()
	if h == nil {
		t.Fatalf("there is no topic %s: %+v", name, report)
	}
	// The records before b's start come back if the entry that deleted them is lost.
	kept := slices.DeleteFunc(slices.Clone(h.labels), func(base int64) bool { return base < 6 && topic == "b" })
	if want := surviving(t, dir, topic, map[string]int64{"b": 6}[topic]); !slices.Equal(kept, want) {
		t.Errorf("topic %s has %v, want %v\n%+v", name, kept, want, report)
	}
	renumbered := int64(total + 1)
	for _, m := range report.Renumbered {
		if m.Topic == name {
			renumbered = m.FirstOffset
		}
	}
	for i, offset := range h.offsets {
		if offset != h.labels[i] && offset < renumbered {
			t.Errorf("offset %d of topic %s silently became %d", h.labels[i], name, offset)
		}
		if topic == "a" && h.labels[i] >= 110 && offset < h.committed {
			t.Errorf("the group, at %d, would skip what was offset %d", h.committed, h.labels[i])
		}
	}
}

func TestDamage(t *testing.T) {
	stopped, crashed := populate(t)
	noIndex := gone("index")
	for name, test := range map[string]struct {
		harms []harm
		// problem is what Verify must say, if anything. Salvage must say lost.
		problem, lost string
		renumbered    bool
	}{
		"none":       {},
		"dead space": {harms: []harm{at("gone", early, flip), at("b", 0, flip), at("a", early, header)}},
		"early flip": {
			harms:   []harm{at("a", early, flip)},
			problem: `.log: topic "a", partition 0, offsets 30 to 32: a batch fails`, lost: "offsets 30 to 32",
		},
		"late flip":    {harms: []harm{at("a", late, flip)}, problem: "offsets 90 to 92", lost: "offsets 90 to 92"},
		"early cut":    {harms: []harm{at("a", early, cut)}, problem: "ends too early", lost: "offsets 30 to"},
		"late cut":     {harms: []harm{at("a", late, cut)}, problem: "ends too early", lost: "from offset 90", renumbered: true},
		"late zeros":   {harms: []harm{at("a", late, zeroed)}, problem: "fails its", lost: "from offset 90", renumbered: true},
		"late header":  {harms: []harm{at("a", late, header)}, problem: "at byte 0, a header"},
		"early absent": {harms: []harm{segmentGone(early)}, problem: "file is missing", lost: `topic "a"`},
		"late absent":  {harms: []harm{segmentGone(late)}, problem: "file is missing", lost: `topic "a"`, renumbered: true},
		"superblock":   {harms: []harm{garbled("log/SUPERBLOCK")}, problem: "SUPERBLOCK: no copy is intact"},
		"no index":     {harms: []harm{noIndex}, problem: "index: the directory is missing"},
		"bad tables":   {harms: []harm{garbled("index/*.sst")}, problem: "index: "},
		"bad manifest": {harms: []harm{garbled("index/MANIFEST*")}, problem: "index: "},
		"log alone, flip": {
			harms: []harm{noIndex, gone("log/SUPERBLOCK"), at("a", early, flip)}, problem: "index", lost: "offsets 30 to 32",
		},
		"log alone, absent": {harms: []harm{noIndex, segmentGone(early)}, problem: "index", renumbered: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := copyOf(t, crashed, test.harms...)
			before := digest(t, dir)
			check, err := Verify(dir, false)
			must(t, err)
			if test.problem == "" && len(check.Problems) > 0 || test.problem != "" && !mentions(check, test.problem) {
				t.Errorf("verify found %v, want %q", check.Problems, test.problem)
			}
			if digest(t, dir) != before {
				t.Error("verify changed the directory")
			}
			report, topics := salvage(t, dir, false)
			if test.lost != "" && !mentions(report, test.lost) || test.renumbered != (len(report.Renumbered) > 0) {
				t.Errorf("salvage reported %+v, want %q", report, test.lost)
			}
			expectSurvivors(t, dir, report, topics["a"], "a", "a")
			expectSurvivors(t, dir, report, topics["b"], "b", "b")
			a, b := topics["a"], topics["b"]
			if len(topics) != 2 || a.config["retention.ms"] != "86400000" || b.start != 4 ||
				!test.renumbered && (a.committed != 110 || a.end != total) {
				t.Errorf("got %d topics, %+v and %+v", len(topics), a, b)
			}
		})
	}

	t.Run("another node's index", func(t *testing.T) {
		dir := copyOf(t, crashed, noIndex)
		must(t, os.CopyFS(filepath.Join(dir, "index"), os.DirFS(filepath.Join(populateHeld(t), "index"))))
		if check, err := Verify(dir, false); err != nil || !strings.Contains(fmt.Sprint(check.Problems), "another commit log") {
			t.Errorf("got %+v, %v", check, err)
		}
	})
	t.Run("torn tail", func(t *testing.T) {
		dir := copyOf(t, stopped)
		paths, _ := filepath.Glob(filepath.Join(dir, "log", "*.log"))
		edit(t, paths[len(paths)-1], func(data []byte) []byte {
			// The space that was allocated ahead is more than a scan reads at once.
			return slices.Concat(data, []byte("half a record, never synced"), make([]byte, 1<<20))
		})
		if check, err := Verify(dir, false); err != nil || len(check.Problems) > 0 || check.Messages != 2*total-4 {
			t.Errorf("got %+v, %v", check, err)
		}
	})
	t.Run("names lost", func(t *testing.T) {
		dir := copyOf(t, crashed, noIndex, segmentGone(0))
		paths, _ := filepath.Glob(filepath.Join(dir, "log", "*.log"))
		for _, path := range paths {
			edit(t, path, func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(`"name":"a"`), []byte(`"name":"?"`)) })
		}
		report, topics := salvage(t, dir, false)
		expectSurvivors(t, dir, report, topics["salvaged-1"], "a", "salvaged-1")
		expectSurvivors(t, dir, report, topics["salvaged-2"], "b", "salvaged-2")
	})
	t.Run("set aside", func(t *testing.T) {
		dir := copyOf(t, stopped)
		log, err := disk.OpenDir(filepath.Join(dir, "log"))
		must(t, err)
		must(t, commitlog.SetAside(log))
		must(t, os.Rename(filepath.Join(dir, "index"), filepath.Join(dir, "index.damaged")))
		if _, err := Verify(dir, false); err == nil || !strings.Contains(err.Error(), "--set-aside") {
			t.Errorf("got %v", err)
		}
		report, topics := salvage(t, dir, true)
		if expectSurvivors(t, dir, report, topics["a"], "a", "a"); len(report.Problems) > 0 {
			t.Errorf("got %v", report.Problems)
		}
	})
	t.Run("refusals", func(t *testing.T) {
		for target, want := range map[string]string{crashed: "not empty", filepath.Join(stopped, "log", "x"): "lies in"} {
			if _, err := Salvage(stopped, target, false); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
	for seed := range uint64(randomSeeds) {
		t.Run("random", func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			dir := copyOf(t, crashed)
			if seed%2 == 0 {
				noIndex(t, dir)
			}
			for range 6 {
				// Near the start of a batch, where the framing is.
				path, at := locate(t, dir, "a", perBatch*(10+random.Int64N(batches-10)))
				if at >= 0 {
					edit(t, path, func(data []byte) []byte { return flip(data, max(at-random.IntN(160), 0)) })
				}
			}
			report, topics := salvage(t, dir, false)
			// A flip in the 16 bytes that a batch's checksum leaves out, or in its partition's id, fools surviving.
			want, a := surviving(t, dir, "a", 0), topics["a"]
			if a == nil {
				t.Fatalf("seed %d: the topic is gone: %+v", seed, report)
			}
			if !slices.IsSorted(a.labels) || len(slices.Compact(slices.Clone(a.labels))) != len(a.labels) || len(a.labels) < len(want)-1 {
				t.Errorf("seed %d: got %v, want %v\n%+v", seed, a.labels, want, report)
			}
			if len(report.Renumbered) == 0 && !slices.Equal(a.labels, a.offsets) {
				t.Errorf("seed %d: %v silently became %v", seed, a.labels, a.offsets)
			}
		})
	}
}

const randomSeeds = 4

func TestOneBadBatchCostsNoOtherOfItsEntry(t *testing.T) {
	dir := t.TempDir()
	w := run(t, dir)
	topic, err := w.createTopic(&controller.Topic{Name: "a", Partitions: make([]controller.Partition, 1)})
	must(t, err)
	out, resume := &partitionWriter{writer: w, topic: topic}, make(chan struct{})
	// Appends that reach the loop in one turn share an entry.
	w.loop.Post(func() { <-resume })
	for range batches {
		must(t, out.append(out.end, makeBatch("a", 0, out.end)))
	}
	close(resume)
	must(t, w.wait())
	must(t, w.stop())
	for name, change := range map[string]func([]byte, int) []byte{"flip": flip, "zeros": zeroed, "cut": cut} {
		damaged := copyOf(t, dir, gone("index"), at("a", late, change))
		report, topics := salvage(t, damaged, false)
		if expectSurvivors(t, damaged, report, topics["a"], "a", "a"); name == "flip" && len(report.Renumbered) > 0 {
			t.Errorf("a flip renumbered %v", report.Renumbered)
		}
	}
}
