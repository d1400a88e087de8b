package group

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/node/txn"
	"tercet/storage/codec"
	"tercet/transport/failpoint"
)

// Offsets that a transaction commits are staged until its marker comes.
//
//	stage command          body: ticket | a commit's body
//	key 's' | producer id  version | ticket | since | count | (group name | partition | position | time)...
//	key 't' | producer id  version | serial | index
const (
	verbStage byte = 32

	keyStaged byte = 's'
	keyEnded  byte = 't'

	outcomeEnded outcome = 32

	// Beyond maxEnded producers, the half whose markers are oldest is forgotten.
	maxEnded = 20_000
)

// staging is the machine's part in transactions. Its maps are by producer id.
type staging struct {
	open  map[int64]*stage
	ended map[int64]ending
	// pending counts, for each group, the transactions that have staged each partition.
	pending map[string]map[controller.PartitionID]int
	dirty   map[int64]struct{}
}

// A stage is charged against the limits as new offsets would be, so its commit cannot fail.
type stage struct {
	txn.Open
	offsets map[offsetID]Offset
}

// An ending is a producer's last marker, and the entry that brought it.
type ending struct {
	serial int64
	index  uint64
}

func newStaging() staging {
	return staging{
		open: map[int64]*stage{}, ended: map[int64]ending{}, pending: map[string]map[controller.PartitionID]int{},
		dirty: map[int64]struct{}{},
	}
}

// Stage is [Coordinator.Commit] inside a transaction. As in Kafka, a caller that names no member is not checked.
func (c *Coordinator) Stage(from Caller, ticket txn.Ticket, offsets []Offset, done func(error)) {
	if err := c.checkStager(from, offsets); err != nil {
		c.refuse(err, done)
		return
	}
	w := startCommand(verbStage, c.term, from.Group)
	ticket.Write(w)
	writeCommit(w, latestByPartition(offsets))
	c.submitCommit(from.Group, w.Buf, done)
}

// checkStager lets a member stage during a rebalance, since the partitions' next owners wait for what is staged.
func (c *Coordinator) checkStager(from Caller, offsets []Offset) error {
	switch {
	case c.closed:
		return ErrNotCoordinator
	case c.IsShared(from.Group):
		return ErrShared
	case c.hasGuests(from.Group):
		return ErrUnknownMember
	case from.Generation < 0 && from.MemberID == "":
		return nil
	}
	var err error
	if g := c.consumers[from.Group]; g != nil {
		err = g.checkCommit(from, offsets)
	} else {
		_, _, err = c.identify(from)
	}
	if errors.Is(err, ErrRebalancing) || errors.Is(err, ErrStaleEpoch) {
		return ErrIllegalGeneration // Producers know no other.
	}
	return err
}

// Unstable reports whether a transaction that has not ended may change the partition's offset.
func (v Offsets) Unstable(partition controller.PartitionID) bool { return v.pending[partition] > 0 }

// OpenTransactions lists those that have staged offsets here.
func (m *Machine) OpenTransactions() (open []txn.Open) {
	for _, id := range slices.Sorted(maps.Keys(m.staging.open)) {
		open = append(open, m.staging.open[id].Open)
	}
	return open
}

func (m *Machine) applyStage(at *shard.Applying, name string, body *codec.Reader) outcome {
	ticket := txn.ReadTicket(body)
	offsets, err := readCommit(body)
	s := m.staging.open[ticket.ID]
	switch {
	case err != nil || len(offsets) == 0 || txn.CheckName(ticket.Name) != nil:
		return outcomeMalformed
	case ticket.Serial <= m.staging.ended[ticket.ID].serial || s != nil && s.Serial != ticket.Serial:
		return outcomeEnded
	case s == nil:
		s = &stage{Open: txn.Open{Ticket: ticket, SinceMillis: at.StampMillis}, offsets: map[offsetID]Offset{}}
	}
	group, growth := m.recordOrNew(name)
	for _, o := range offsets {
		growth.bytes += s.sizeOf(name, o)
		if old, staged := s.offsets[offsetID{name, o.Partition}]; staged {
			growth.bytes -= s.sizeOf(name, old)
		} else {
			growth.offsets++
		}
	}
	if result := m.admit(name, group, growth); result != outcomeApplied {
		return result
	}
	for _, o := range offsets {
		o.CommitTimeMillis = at.TimeMillis
		m.staging.put(s, name, o)
	}
	m.staging.dirty[ticket.ID] = struct{}{}
	return outcomeApplied
}

func (s *stage) sizeOf(name string, o Offset) int { return o.size() + len(name) + len(s.Name) }

func (t *staging) put(s *stage, name string, o Offset) {
	if t.pending[name] == nil {
		t.pending[name] = map[controller.PartitionID]int{}
	}
	id := offsetID{name, o.Partition}
	if _, staged := s.offsets[id]; !staged {
		t.pending[name][o.Partition]++
	}
	s.offsets[id], t.open[s.ID] = o, s
}

func (m *Machine) applyMarker(at *shard.Applying, command []byte) outcome {
	marker, _, err := txn.DecodeMarker(command)
	if err != nil {
		return outcomeMalformed
	}
	t := &m.staging
	t.end(marker.ID, ending{serial: max(marker.Serial, t.ended[marker.ID].serial), index: at.Index})
	s := t.open[marker.ID]
	if s == nil || s.Serial > marker.Serial {
		return outcomeApplied
	}
	delete(t.open, marker.ID)
	commit := marker.Commit && s.Serial == marker.Serial || failpoint.Bug("commit-aborted-offsets")
	for _, id := range slices.SortedFunc(maps.Keys(s.offsets), compareOffsetIDs) {
		o, pending := s.offsets[id], t.pending[id.group]
		if pending[id.partition]--; pending[id.partition] == 0 {
			delete(pending, id.partition)
		}
		if len(pending) == 0 {
			delete(t.pending, id.group)
		}
		m.used.offsets--
		m.used.bytes -= s.sizeOf(id.group, o)
		if group := m.groups[id.group]; commit && group != nil {
			m.commitStaged(id, group, o)
		}
	}
	return outcomeApplied
}

// commitStaged leaves an offset that was committed after this one was staged.
func (m *Machine) commitStaged(id offsetID, group *record, o Offset) {
	old, found := group.offsets[id.partition]
	if found && old.CommitTimeMillis > o.CommitTimeMillis {
		return
	}
	if m.noteCommit(id.group, group, o); found {
		m.removeOffset(id.group, group, id.partition)
	}
	m.used.offsets++
	m.used.bytes += o.size()
	m.setOffset(group, o)
	m.dirtyOffsets[id] = struct{}{}
}

func (t *staging) end(producer int64, e ending) {
	if t.ended[producer], t.dirty[producer] = e, struct{}{}; len(t.ended) <= maxEnded {
		return
	}
	ids := slices.Sorted(maps.Keys(t.ended))
	slices.SortStableFunc(ids, func(a, b int64) int { return cmp.Compare(t.ended[a].index, t.ended[b].index) })
	for _, id := range ids[:len(ids)/2] {
		delete(t.ended, id)
		t.dirty[id] = struct{}{}
	}
}

func (t *staging) save(w shard.StateWriter) {
	for _, id := range slices.Sorted(maps.Keys(t.dirty)) {
		key := func(first byte) []byte { return binary.BigEndian.AppendUint64([]byte{first}, uint64(id)) }
		if s := t.open[id]; s != nil {
			w.Set(key(keyStaged), s.encode())
		} else {
			w.Delete(key(keyStaged))
		}
		if e, found := t.ended[id]; found {
			value := codec.Writer{Buf: []byte{formatVersion}}
			value.Int(e.serial)
			value.Uint(e.index)
			w.Set(key(keyEnded), value.Buf)
		} else {
			w.Delete(key(keyEnded))
		}
	}
	t.dirty = map[int64]struct{}{}
}

func (s *stage) encode() []byte {
	w := codec.Writer{Buf: []byte{formatVersion}}
	s.Write(&w)
	w.Int(s.SinceMillis)
	w.Count(len(s.offsets))
	for _, id := range slices.SortedFunc(maps.Keys(s.offsets), compareOffsetIDs) {
		w.Text(id.group)
		w.Uint(uint64(id.partition))
		s.offsets[id].writePosition(&w)
		w.Int(s.offsets[id].CommitTimeMillis)
	}
	return w.Buf
}

func (m *Machine) restoreStaging(key, value []byte) error {
	if len(key) != 9 {
		return codec.ErrMalformed
	}
	r := codec.NewReader(value)
	if r.Version(formatVersion); key[0] == keyEnded {
		m.staging.ended[int64(binary.BigEndian.Uint64(key[1:]))] = ending{serial: r.Int(), index: r.Uint()}
		return r.Finish()
	}
	s := &stage{Open: txn.Open{Ticket: txn.ReadTicket(r), SinceMillis: r.Int()}, offsets: map[offsetID]Offset{}}
	for range r.Count() {
		name, o := r.Text(), Offset{Partition: controller.PartitionID(r.Uint())}
		o.readPosition(r)
		o.CommitTimeMillis = r.Int()
		m.staging.put(s, name, o)
		m.used.offsets++
		m.used.bytes += s.sizeOf(name, o)
	}
	return r.Finish()
}
