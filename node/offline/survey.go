package offline

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage"
	"tercet/storage/batch"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// A survey is what can be learned of a directory without reading the batches that its index lists.
type survey struct {
	*Report
	dir     frozenDir
	log     *commitlog.Inspection
	reader  *commitlog.PlaceReader
	catalog *catalog

	// index is nil if it does not open. Unless it is sound, it gives only hints.
	index      index.Store
	indexSound bool
	checkpoint commitlog.Position

	state *state
	// hints is what a damaged index still says, or nil.
	hints *state
	// topics sets these. The metadata is trusted if the ids that it gives are right.
	trusted bool
	queues  []*controller.Queue
	// latest is when each partition last took a batch, and now when any did.
	latest  map[controller.PartitionID]int64
	now     int64
	bundled map[controller.PartitionID]bool
	// copiedHoldings has the holding logs of which the log has bundles.
	copiedHoldings map[controller.PartitionID]bool
}

// openSurvey reads the superblock and the index. Scratch is a directory that is yet to be made.
func openSurvey(dataDir string, aside bool, scratch string) (*survey, error) {
	s := &survey{
		Report: &Report{Problems: []Problem{}, Notes: []string{}}, dir: frozenDir{path: filepath.Join(dataDir, "log")},
		latest: map[controller.PartitionID]int64{}, bundled: map[controller.PartitionID]bool{},
		copiedHoldings: map[controller.PartitionID]bool{},
	}
	if aside {
		s.dir.suffix = commitlog.AsideSuffix
	} else if names, _ := (frozenDir{s.dir.path, commitlog.AsideSuffix}).List(); len(names) > 0 {
		s.note("files that were set aside (log/*%s) were not read; --set-aside reads them instead", commitlog.AsideSuffix)
	}
	var err error
	switch s.log, err = commitlog.Inspect(s.dir); {
	case errors.Is(err, commitlog.ErrNoLog):
		return nil, fmt.Errorf("%q has no files like %s; check the directory, and whether it needs --set-aside",
			dataDir, s.dir.describe("*.log"))
	case errors.Is(err, commitlog.ErrNewerFormat):
		return nil, fmt.Errorf("%w; use that release", err)
	case err != nil:
		return nil, fmt.Errorf("cannot read the log: %w; run this as the node's user", err)
	}
	s.NodeID = max(int32(s.log.LogID>>32), 1)
	if damage, ok := errors.AsType[*commitlog.DamageError](s.log.Superblock); ok {
		s.add(Problem{File: s.dir.describe(damage.File), Cause: damage.Cause.Error()})
	}
	if s.log.Unsynced {
		s.note("the node flushed asynchronously and did not stop cleanly, so its last writes may be lost")
	}
	if s.catalog, err = openCatalog(scratch); err != nil {
		return nil, fmt.Errorf("cannot write scratch files: %w", err)
	}
	s.reader = commitlog.NewPlaceReader(s.dir)
	if err := s.openIndex(dataDir); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *survey) close() {
	s.reader.Close()
	_ = s.catalog.store.Close() // it is about to be deleted
	if s.index != nil {
		_ = s.index.Close() // nothing was written
	}
}

func (s *survey) openIndex(dataDir string) error {
	name := "index" + s.dir.suffix
	s.state = newState(s.found)
	_, err := os.Stat(filepath.Join(dataDir, name))
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("the directory is missing")
	} else if s.index, err = openFrozenIndex(filepath.Join(dataDir, name)); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot read the index: %w; run this as the node's user", err)
	}
	if err == nil {
		s.checkpoint, err = checkIndex(s.index, s.log)
	}
	if err == nil {
		err = errors.Join(s.state.Restore(s.index), partition.IndexedPieces(s.index, func(partition.Piece) {}))
	}
	if s.indexSound = err == nil; s.indexSound {
		return partition.IndexedPieces(s.index, s.found)
	}
	s.state, s.checkpoint = newState(s.found), commitlog.Position{}
	if s.log.Superblock == nil && s.log.Checkpoint == 0 {
		s.indexSound, s.index = true, s.emptyIndex() // the node died before it first wrote there
		return nil
	}
	s.add(Problem{File: name, Cause: err.Error()})
	if s.index != nil && !errors.Is(err, storage.ErrIndexForeign) {
		s.hints = newState(func(partition.Piece) {})
		_ = s.hints.Restore(s.index) // whatever comes before the damage is of use
	}
	return nil
}

func (s *survey) emptyIndex() index.Store {
	if s.index != nil {
		_ = s.index.Close() // nothing was written
	}
	return index.NewMemory()
}

// found is given each partition's batches in order.
func (s *survey) found(p partition.Piece) {
	p.StoredAt = max(p.StoredAt, s.latest[p.Partition])
	s.latest[p.Partition], s.now = p.StoredAt, max(s.now, p.StoredAt)
	s.catalog.add(p)
}

// replay applies the log after the checkpoint. With copies, it also notes the batches that were moved or repaired.
func (s *survey) replay(copies bool) error {
	from, unapplied := s.checkpoint, s.state.Unapplied()
	if len(unapplied) > 0 {
		from = commitlog.Position{Segment: unapplied[0].Segment}
	}
	walk := func(visit func(commitlog.Find)) error {
		return s.log.Walk(from, func(find commitlog.Find) {
			// Damage to the checkpoint's own segment counts even if it lies before it: a recovery stops there.
			ofFile := find.Place.Segment == s.checkpoint.Segment && find.Damage != nil && find.Place.Length == 0
			if !find.Place.Before(s.checkpoint) || ofFile || slices.Contains(unapplied, find.Place) {
				visit(find)
			}
		})
	}
	if err := walk(s.state.Preview); err != nil {
		return fmt.Errorf("cannot read the log: %w", err)
	}
	gleaner := s.state.gleaner
	err := walk(func(find commitlog.Find) {
		if find.Damage != nil {
			s.addDamage(find.Damage)
		}
		switch {
		case find.Kind == 0:
			gleaner.Carve(find.Body, find.Place, s.now)
		case find.Kind != shard.RecordBatches:
			s.state.Apply(find, func(commands []shard.Command) bool {
				rescued := s.state.rescue(shard.ID(find.Shard), commands)
				if !rescued {
					gleaner.Carve(find.Body, find.Place, s.now)
				}
				return rescued
			})
		case copies && (find.Intact || !s.indexSound):
			s.addBundle(find)
		}
	})
	if err != nil {
		return fmt.Errorf("cannot read the log: %w", err)
	}
	s.catalog.flush()
	return s.catalog.err
}

func (s *survey) addDamage(damage *commitlog.DamageError) {
	cause := fmt.Sprintf("at byte %d, %v", damage.Offset, damage.Cause)
	if damage.IsMissing() {
		if cause = damage.Cause.Error(); !s.indexSound {
			cause += ", or was deleted by the cleaner"
		}
	}
	s.add(Problem{File: s.dir.describe(damage.File), Cause: cause})
}

// addBundle believes a damaged bundle's offsets only if the damage is seen to lie elsewhere.
func (s *survey) addBundle(find commitlog.Find) {
	trusted := find.Intact
	whole := partition.BundledPieces(find.Body, find.Place, func(_ partition.Piece, b batch.Batch) {
		trusted = trusted || len(b) > 0 && b.Verify() != nil
	})
	partition.BundledPieces(find.Body, find.Place, func(p partition.Piece, b batch.Batch) {
		intact := b.Verify() == nil
		if !intact && !whole {
			return
		}
		if partition.IsHolding(p.Partition) {
			s.copiedHoldings[p.Partition] = true
		} else {
			s.state.gleaner.Partition(p.Partition)
		}
		if !trusted && whole {
			p.Base = partition.Adrift
		} else if intact {
			s.bundled[p.Partition] = true
			s.catalog.set(bundledKey(p, b), nil)
		}
		s.catalog.add(p)
	})
}
