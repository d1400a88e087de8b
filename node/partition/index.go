package partition

import (
	"errors"
	"fmt"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// The index describes a partition in runs of batches. Places and the cuts between runs differ from
// node to node, so none of this is replicated state.
//
//	SpaceBatches, partition, last offset:  version, base offset, count x (records, epoch, time, place)
//	SpaceTimes, partition, time:           version, base offset
//
// A run has a time key if it raised the partition's latest timestamp. So the first key at or after
// a time names the first run that has so late a record.
const (
	extentsPerRun = 128
	// keptExtents stay in memory after they are indexed, for readers that are just behind the end.
	keptExtents = 16
)

func (p *Partition) indexRecent(changes *index.Batch) {
	for run := range slices.Chunk(p.recent[p.indexed:], extentsPerRun) {
		var w codec.Writer
		w.Byte(formatVersion)
		w.Int(run[0].base)
		start, before := slices.Clone(w.Buf), p.indexedTime
		w.Count(len(run))
		for _, e := range run {
			w.Int(int64(e.count))
			w.Int(int64(e.epoch))
			w.Int(e.maxTime)
			e.place.Encode(&w)
			p.indexedTime = max(p.indexedTime, e.maxTime)
		}
		changes.Set(withNumber(partitionKey(shard.SpaceBatches, p.id), run[len(run)-1].end()-1), w.Buf)
		if p.indexedTime > before {
			changes.Set(withNumber(partitionKey(shard.SpaceTimes, p.id), p.indexedTime), start)
		}
	}
	p.indexed = len(p.recent)
}

// trimRecent is called once the index can be read for what indexRecent gave it.
func (p *Partition) trimRecent() {
	if count := p.indexed - keptExtents; count > 0 {
		p.recent = slices.Clone(p.recent[count:])
		p.indexed -= count
	}
}

// scanExtents visits the indexed batches, from the one that holds the offset, until visit returns
// false. It blocks.
func scanExtents(store index.Store, id controller.PartitionID, offset int64, visit func(extent) bool) error {
	prefix := partitionKey(shard.SpaceBatches, id)
	var damage error
	err := store.Scan(withNumber(prefix, offset), index.PrefixEnd(prefix), func(_, value []byte) bool {
		r := codec.NewReader(value)
		r.Version(formatVersion)
		base := r.Int()
		if base > offset {
			damage = fmt.Errorf("the index lacks offsets %d to %d", offset, base-1)
			return false
		}
		for range r.Count() {
			e := extent{
				base: base, count: int32(r.Int()), epoch: int32(r.Int()), maxTime: r.Int(), place: commitlog.DecodePlace(r),
			}
			if base = e.end(); r.Err() == nil && base > offset && !visit(e) {
				return false
			}
		}
		offset, damage = base, r.Finish()
		return damage == nil
	})
	return errors.Join(err, damage)
}

// findIndexedTime returns the first indexed batch with a record at or after the time. It blocks.
func findIndexedTime(store index.Store, id controller.PartitionID, millis int64) (found []extent, err error) {
	prefix := partitionKey(shard.SpaceTimes, id)
	var run *codec.Reader
	err = store.Scan(withNumber(prefix, millis), index.PrefixEnd(prefix), func(_, value []byte) bool {
		run = codec.NewReader(slices.Clone(value))
		return false
	})
	if err != nil || run == nil {
		return nil, err
	}
	run.Version(formatVersion)
	base := run.Int()
	if err := run.Finish(); err != nil {
		return nil, err
	}
	err = scanExtents(store, id, base, func(e extent) bool {
		if e.maxTime >= millis {
			found = []extent{e}
		}
		return found == nil
	})
	return found, err
}
