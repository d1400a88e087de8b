package partition

import (
	"encoding/binary"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/node/txn"
	"tercet/storage/codec"
	"tercet/storage/index"
	"tercet/transport/failpoint"
)

// The first byte of each key of replicated state, and what the key and its value hold.
const (
	// partition id: start, end, maxTime, written, firstTime, firstPosition, count x (epoch, offset), and then,
	// unless all three are empty: count x (ticket, since, first), plan, count x (node, goal, bytes)
	keyPartition byte = 1
	// partition id, producer id: epoch, lastIndex, count x (sequence, count, offset), and ended unless zero
	keyProducer byte = 2
	// page number: a page of the schedule of held messages
	keyHeld byte = 3
	// partition id, marker's offset: producer id, first, stable
	keyAborted byte = 4
	// keyLingering is not replicated. partition id: count x (marker's offset, producer id, first, stable)
	keyLingering = shard.KeyLocal
)

func partitionKey(first byte, id controller.PartitionID) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 25), first), uint64(id))
}

func withNumber(key []byte, number int64) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(number))
}

// Save implements [shard.Machine]. It also indexes the new batches.
func (m *Machine) Save(w shard.StateWriter) {
	for _, id := range m.abandoned {
		deletePrefix(w.Batch, runsPrefix(id))
		w.Batch.Delete(progressKey(id))
	}
	if slices.ContainsFunc(m.unsaved, (*Partition).Dropped) {
		m.pruneSuspects() // a follower has no other occasion to let them go
	}
	for _, p := range m.unsaved {
		p.unsaved = false
		if p.dropped {
			w.Delete(partitionKey(keyPartition, p.id))
			w.Delete(partitionKey(keyLingering, p.id))
			deletePrefix(w.Batch, slices.Concat(w.Prefix, partitionKey(keyProducer, p.id)))
			deletePrefix(w.Batch, slices.Concat(w.Prefix, partitionKey(keyAborted, p.id)))
			deletePrefix(w.Batch, runsPrefix(p.id))
			w.Batch.Delete(progressKey(p.id))
			continue
		}
		w.Set(partitionKey(keyPartition, p.id), p.encode())
		p.saveProducers(w)
		p.saveAborts(w)
		p.saveProgress(w.Batch)
		w.AfterCommit(p.saveIndex(w.Batch))
	}
	m.abandoned, m.unsaved = nil, nil
	m.held.Save(func(number int64, page []byte) {
		if key := withNumber([]byte{keyHeld}, number); page != nil && !failpoint.Bug("forget-held-messages") {
			w.Set(key, page)
		} else {
			w.Delete(key)
		}
	})
}

func deletePrefix(changes *index.Batch, prefix []byte) {
	changes.DeleteRange(prefix, index.PrefixEnd(prefix))
}

func (p *Partition) saveProducers(w shard.StateWriter) {
	for _, id := range p.unsavedProducers {
		key := withNumber(partitionKey(keyProducer, p.id), id)
		if known := p.producers[id]; known != nil && !failpoint.Bug("forget-producer-state") {
			known.unsaved = false
			w.Set(key, known.encode())
		} else {
			w.Delete(key)
		}
	}
	p.unsavedProducers = nil
}

func (p *Partition) saveAborts(w shard.StateWriter) {
	keyOf := func(marker int64) []byte { return withNumber(partitionKey(keyAborted, p.id), marker) }
	if p.abortsForgotten {
		w.Batch.DeleteRange(slices.Concat(w.Prefix, keyOf(0)), slices.Concat(w.Prefix, keyOf(max(p.start, p.plan.Purged))))
		p.saveLingering(w)
	}
	for _, aborted := range p.aborts.from(max(p.abortsSaved, p.plan.Purged)) {
		value := codec.Writer{Buf: []byte{formatVersion}}
		value.Int(aborted.Producer)
		value.Int(aborted.First)
		if value.Int(aborted.stable); !failpoint.Bug("forget-aborted") {
			w.Set(keyOf(aborted.Marker), value.Buf)
		}
	}
	p.abortsSaved, p.abortsForgotten = p.end, false
}

func (p *Partition) encode() []byte {
	var w codec.Writer
	w.Byte(formatVersion)
	w.Int(p.start)
	w.Int(p.end)
	w.Int(p.maxTime)
	w.Int(p.written)
	w.Int(p.firstTime)
	w.Int(p.firstPosition)
	w.Count(len(p.epochs))
	for _, start := range p.epochs {
		w.Int(int64(start.epoch))
		w.Int(start.offset)
	}
	if len(p.open) == 0 && p.plan == (Plan{}) {
		return w.Buf // as a release without transactions reads it
	}
	w.Count(len(p.open))
	for _, open := range p.open {
		open.Write(&w)
		w.Int(open.SinceMillis)
		w.Int(open.First)
	}
	p.plan.write(&w)
	w.Count(len(p.reports))
	for _, reported := range p.reports {
		reported.write(&w)
	}
	return w.Buf
}

func decodePartition(id controller.PartitionID, value []byte) (*Partition, error) {
	r := codec.NewReader(value)
	r.Version(formatVersion)
	p := &Partition{
		id: id, start: r.Int(), end: r.Int(), maxTime: r.Int(), written: r.Int(), firstTime: r.Int(), firstPosition: r.Int(),
	}
	for range r.Count() {
		p.epochs = append(p.epochs, epochStart{epoch: int32(r.Int()), offset: r.Int()})
	}
	if r.Len() > 0 {
		for range r.Count() {
			p.open = append(p.open, Open{Open: txn.Open{Ticket: txn.ReadTicket(r), SinceMillis: r.Int()}, First: r.Int()})
		}
		p.plan = readPlan(r)
		for range r.Count() {
			p.reports = append(p.reports, readReport(r))
		}
	}
	p.indexed, p.abortsSaved = Span{From: p.start, To: p.end}, p.end
	return p, r.Finish()
}

func (known *producer) encode() []byte {
	var w codec.Writer
	w.Byte(formatVersion)
	w.Int(int64(known.epoch))
	w.Uint(known.lastIndex)
	w.Count(len(known.batches))
	for _, sent := range known.batches {
		w.Int(int64(sent.sequence))
		w.Int(int64(sent.count))
		w.Int(sent.offset)
	}
	if known.ended != 0 {
		w.Int(known.ended)
	}
	return w.Buf
}

// Restore implements [shard.Machine].
func (m *Machine) Restore(key, value []byte) error {
	if len(key) < 9 {
		return codec.ErrMalformed
	}
	id := controller.PartitionID(binary.BigEndian.Uint64(key[1:]))
	r := codec.NewReader(value)
	r.Version(formatVersion)
	switch p := m.partitions[id]; {
	case key[0] == keyPartition && len(key) == 9:
		p, err := decodePartition(id, value)
		if m.put(p); IsHolding(id) {
			m.holding = p
		}
		m.suspect(p)
		if m.open += len(p.open); len(p.open) > 0 {
			m.transacting[id] = p
		}
		if p.plan != (Plan{}) {
			m.planned[id] = p
		}
		return err
	case key[0] == keyHeld && len(key) == 9 && m.holding != nil:
		return m.held.Restore(int64(id), value, m.holding.end)
	case key[0] == keyAborted && len(key) == 17 && p != nil:
		marker := int64(binary.BigEndian.Uint64(key[9:]))
		p.aborts = append(p.aborts, Aborted{Producer: r.Int(), First: r.Int(), Marker: marker, stable: r.Int()})
		m.aborted++
	case key[0] == keyLingering && len(key) == 9 && p != nil:
		p.restoreLingering(r)
	case key[0] == keyProducer && len(key) == 17 && p != nil:
		known := &producer{epoch: int16(r.Int()), lastIndex: r.Uint()}
		for range r.Count() {
			known.batches = append(known.batches, sentBatch{sequence: int32(r.Int()), count: int32(r.Int()), offset: r.Int()})
		}
		if r.Len() > 0 {
			known.ended = r.Int()
		}
		if len(known.batches) == 0 && known.ended == 0 {
			return codec.ErrMalformed
		}
		m.addProducer(p, int64(binary.BigEndian.Uint64(key[9:])), known)
	default:
		return codec.ErrMalformed
	}
	return r.Finish()
}
