package offline

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"tercet/node"
	"tercet/node/broker"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage"
	"tercet/storage/batch"
	"tercet/storage/commitlog"
)

// Verify checks the superblock, the index, the log after the checkpoint and every batch that is stored or
// held. With aside, it checks the files that a rebuild set aside. Damage is in the report, not the error.
func Verify(dataDir string, aside bool) (*Report, error) {
	lock, err := lockSource(dataDir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	scratch, err := os.MkdirTemp("", "tercet-verify-")
	if err != nil {
		return nil, fmt.Errorf("cannot write scratch files: %w; set TMPDIR", err)
	}
	defer os.RemoveAll(scratch)
	s, err := openSurvey(dataDir, aside, filepath.Join(scratch, "catalog"))
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := storage.CheckNotCondemned(s.dir); err != nil {
		s.add(Problem{File: "index", Cause: err.Error()})
	}
	if !s.indexSound {
		s.note("the messages were not checked: without the index, deleted ones cannot be told from lost ones")
		return s.Report, nil
	}
	if err := s.replay(false); err != nil {
		return nil, err
	}
	if len(s.Problems) == 0 {
		s.tryRecovery()
	}
	topics := s.topics()
	for _, topic := range topics {
		s.Topics++
		for index, p := range topic.Partitions {
			if s.state.groups[p.Shard] == nil && p.Shard != 0 {
				continue // its replicas are on other nodes
			}
			if _, err := s.read(topic, int32(index), func(int64, batch.Batch) error { return nil }); err != nil {
				return nil, err
			}
		}
	}
	if err := s.verifyQueues(); err != nil {
		return nil, err
	}
	return s.Report, s.readHeld(topics, func(partition.Waiting, batch.Batch) error { return nil })
}

// tryRecovery runs the node's own, which has the last word on whether it would start.
func (s *survey) tryRecovery() {
	store, err := storage.Open(storage.Options{Dir: s.dir, Index: s.index, SegmentBytes: node.DefaultConfig().SegmentBytes})
	if err == nil {
		_, err = shard.Recover(shard.Options{Logger: slog.New(slog.DiscardHandler), Store: store, NewMachines: broker.NewMachines})
	}
	if damage, ok := errors.AsType[*commitlog.DamageError](err); ok {
		s.addDamage(damage)
	} else if err != nil {
		s.add(Problem{Cause: "the node would not start: " + err.Error()})
	}
}
