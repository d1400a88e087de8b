package offline

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/partition"
	"tercet/storage/batch"
	"tercet/storage/disk"
)

// workName is where a salvage builds its node. A node that is started too soon does not look there.
const workName = "unfinished"

// Salvage copies every intact message into a new data directory for a lone node, and reports the rest.
// With aside, it reads the files that a rebuild set aside.
func Salvage(dataDir, newDir string, aside bool) (*Report, error) {
	lock, err := lockSource(dataDir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := checkTarget(dataDir, newDir); err != nil {
		return nil, err
	}
	newLock, err := disk.Lock(newDir)
	if err != nil {
		return nil, fmt.Errorf("cannot use %q: %w; choose another --to", newDir, err)
	}
	defer newLock.Close()
	work := filepath.Join(newDir, workName)
	defer os.RemoveAll(work)
	report, err := salvageInto(dataDir, aside, work)
	if err != nil {
		_ = os.Remove(filepath.Join(newDir, "LOCK")) // so that the directory can be used for another try
		return nil, err
	}
	for _, name := range []string{"index", "log"} {
		if err := os.Rename(filepath.Join(work, name), filepath.Join(newDir, name)); err != nil {
			return nil, err
		}
	}
	target, err := disk.OpenDir(newDir)
	if err != nil {
		return nil, err
	}
	return report, target.Sync()
}

func checkTarget(dataDir, newDir string) error {
	source, err := os.Stat(dataDir)
	if err != nil {
		return err
	}
	path, err := filepath.Abs(newDir)
	for ; err == nil && path != filepath.Dir(path); path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		if info, err := os.Stat(path); err == nil && os.SameFile(info, source) {
			return fmt.Errorf("%q lies in the directory that is to be salvaged; choose another --to", newDir)
		}
	}
	switch entries, err := os.ReadDir(newDir); {
	case len(entries) > 0:
		return fmt.Errorf("%q is not empty; delete it, or choose another --to", newDir)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("cannot use %q: %w; choose another --to", newDir, err)
	}
	return nil
}

// A moved is where a partition went.
type moved struct {
	topic *controller.Topic
	index int32
	// A committed offset beyond safe could skip a message.
	safe, end int64
}

func salvageInto(dataDir string, aside bool, work string) (*Report, error) {
	s, err := openSurvey(dataDir, aside, filepath.Join(work, "catalog"))
	if err != nil {
		return nil, err
	}
	defer s.close()
	if !s.indexSound {
		s.note("the index is unusable, so the log alone was read; messages that had been deleted may be back")
	}
	if err := s.replay(true); err != nil {
		return nil, err
	}
	w, err := startWriter(work, writerConfig(s.NodeID))
	if err == nil {
		err = s.copyTo(w)
		err = errors.Join(err, w.stop())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the new directory: %w; give --to a place with room for the messages", err)
	}
	return s.Report, nil
}

func (s *survey) copyTo(w *writer) error {
	moves, successors := map[controller.PartitionID]moved{}, map[controller.TopicID][]moved{}
	topics := s.topics()
	for _, topic := range topics {
		made, err := w.createTopic(topic)
		if err != nil {
			return fmt.Errorf("topic %q: %w", topic.Name, err)
		}
		s.Topics++
		for i, p := range topic.Partitions {
			index := int32(i)
			out, err := w.openPartition(made, index)
			if err != nil {
				return err
			}
			r, err := s.read(topic, index, func(offset int64, b batch.Batch) error {
				// The new node gives out the old producer ids again, and would refuse a sequence that has a gap.
				b.Disown()
				return out.append(offset, b)
			})
			if err != nil {
				return err
			}
			out.finish(s.state.gleaner.Partition(p.ID).From, r.next)
			move := moved{topic: made, index: index, safe: r.next, end: r.next}
			if r.renumbered != none {
				move.safe = r.renumbered
				s.Renumbered = append(s.Renumbered, r.name.span(r.renumbered, r.next))
			}
			moves[p.ID], successors[topic.ID] = move, append(successors[topic.ID], move)
		}
	}
	s.copyOffsets(w, moves)
	s.copyNotes(w)
	if err := s.copyAccess(w); err != nil {
		return err
	}
	if err := s.copyStrays(w, topics); err != nil {
		return err
	}
	queues, err := s.copyQueues(w, moves, successors)
	if err != nil {
		return err
	}
	// These come last, because one that is due takes its partition's next offset at once.
	err = s.readHeld(topics, func(h partition.Waiting, body batch.Batch) error {
		hold := partition.Hold{DueMillis: h.DueMillis, Undecided: h.Undecided, Token: h.Token}
		if move, toTopic := moves[h.Target]; toTopic {
			return w.hold(move.topic, move.index, body, hold)
		}
		queues.out.hold(queues.lanes[h.Target], body, hold)
		return nil
	})
	return cmp.Or(err, w.wait())
}

// copyNotes copies those that are about no topic.
func (s *survey) copyNotes(w *writer) {
	for _, source := range s.controllers() {
		for _, key := range source.NoteKeys("") {
			w.setNote(controller.Note{Key: key, Text: source.Note(key)})
		}
	}
}

func (s *survey) copyOffsets(w *writer, moves map[controller.PartitionID]moved) {
	groups := committed{}
	if s.hints != nil {
		s.hints.addCommitted(groups)
	}
	s.state.addCommitted(groups)
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		var offsets []group.Offset
		for _, id := range slices.Sorted(maps.Keys(groups[name])) {
			o := groups[name][id]
			move, kept := moves[id]
			if !kept {
				continue
			}
			if o.Offset > move.safe {
				s.note("group %q goes back from offset %d to %d of topic %q, partition %d, so that it skips nothing",
					name, o.Offset, move.safe, move.topic.Name, move.index)
			}
			// The old epochs mean nothing to the new node.
			o.Partition, o.Offset, o.LeaderEpoch = move.topic.Partitions[move.index].ID, min(o.Offset, move.safe), -1
			offsets = append(offsets, o)
		}
		s.GroupOffsets += len(offsets)
		w.commit(name, offsets)
	}
}
