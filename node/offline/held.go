package offline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/storage/batch"
)

// readHeld gives take every intact message that waits for one of the topics or queues, as they fall due, and
// reports the rest.
func (s *survey) readHeld(topics []*controller.Topic, take func(partition.Waiting, batch.Batch) error) error {
	targets := map[controller.PartitionID]Messages{}
	for _, topic := range topics {
		for index, p := range topic.Partitions {
			targets[p.ID] = Messages{Topic: topic.Name, Partition: int32(index)}
		}
	}
	for _, q := range s.queues {
		for index, p := range ownLanes(q) {
			targets[p.ID] = laneName(q, index)
		}
	}
	for _, h := range s.state.gleaner.Waiting() {
		target, exists := targets[h.Target]
		if !exists {
			continue
		}
		body, file, err := s.loadHeld(h.Body)
		if err != nil {
			what := "a message due at " + time.UnixMilli(h.DueMillis).UTC().Format(time.RFC3339)
			if h.Undecided {
				what = "an undecided message"
			}
			s.add(Problem{File: file, Cause: fmt.Sprintf("%s for %s: %v", what, target.partition(), err)})
			continue
		}
		s.HeldMessages++
		if err := take(h, body); err != nil {
			return err
		}
	}
	if s.HeldMessages > 0 {
		s.note("delayed or undecided messages that are intact, and in no topic or queue yet: %d", s.HeldMessages)
	}
	return s.catalog.err
}

// loadHeld tries each copy of a body. It names the file of the last that failed.
func (s *survey) loadHeld(body partition.Piece) (_ batch.Batch, file string, failure error) {
	copies := slices.Values([]partition.Piece{body})
	if body.Base != partition.Adrift {
		copies = s.catalog.pieces(listAnchored, body.Partition, uint64(body.Base))
	}
	for piece := range copies {
		b, err := s.load(piece)
		if len(b) > 0 {
			return b, "", nil
		}
		file, failure = s.dir.describeSegment(piece.Place.Segment), err
	}
	return nil, file, cmp.Or(failure, errors.New("this node has no copy"))
}

// copyStrays keeps the held messages whose partitions are not known in a topic of their own.
func (s *survey) copyStrays(w *writer, topics []*controller.Topic) error {
	gleaner := s.state.gleaner
	for _, id := range slices.Sorted(maps.Keys(s.copiedHoldings)) {
		for _, list := range []byte{listAnchored, listAdrift} {
			for piece := range s.catalog.pieces(list, id) {
				if !gleaner.MayStray(piece) {
					continue
				}
				if body, _ := s.load(piece); len(body) > 0 { // the damage to a copy is reported with its record
					gleaner.AddCopy(piece, body)
				}
			}
		}
	}
	if len(gleaner.Strays()) == 0 {
		return nil
	}
	made, err := w.createTopic(inventTopic("salvaged-held", 0, func(name string) bool {
		return slices.ContainsFunc(topics, func(topic *controller.Topic) bool { return topic.Name == name })
	}))
	if err != nil {
		return err
	}
	out, err := w.openPartition(made, 0)
	for _, piece := range gleaner.Strays() {
		if body, failure := s.load(piece); failure != nil {
			s.add(Problem{File: s.dir.describeSegment(piece.Place.Segment), Cause: "a held message for an unknown topic: " + failure.Error()})
		} else if err == nil {
			s.Messages, s.Bytes = s.Messages+1, s.Bytes+int64(len(body))
			err = out.append(out.end, body)
		}
	}
	s.Topics, s.Partitions = s.Topics+1, s.Partitions+1
	s.note("topic %q has the delayed or transactional messages whose own topics are lost; some may have been rolled back", made.Name)
	return err
}
