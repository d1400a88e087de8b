package group

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/node/txn"
	"tercet/storage/codec"
)

// What a group and an offset are charged against MaxStateBytes, beyond their contents.
const (
	groupOverheadBytes  = 128
	offsetOverheadBytes = 64
)

// Machine is the replicated state of the groups that live in one shard.
//
// A command applies whole or not at all. One that does not grow the state is never refused for a
// limit, so a full shard still takes commits for the offsets that it has.
type Machine struct {
	groups map[string]*record
	// used is the sum over groups, and never exceeds limit.
	used, limit usage
	// holders counts the groups that have an offset for each partition, so most drops cost nothing.
	holders map[controller.PartitionID]int
	// begunMillis is when the shard began to keep notes for expiry, or zero.
	begunMillis int64
	// locks holds each group's, if it has any. They are apart from groups, and end only by expiry or unlocking.
	locks     map[string]map[controller.PartitionID]Holder
	lockCount int
	staging   staging
	// moved, if set, hears of each offset that changes.
	moved func(name string, partition controller.PartitionID, by int64)
	// The keys whose saved value is out of date.
	dirtyGroups    map[string]struct{}
	dirtyOffsets   map[offsetID]struct{}
	dirtyLocks     map[offsetID]struct{}
	dirtyConsumers map[consumerID]struct{}
	dirtyNotes     map[string]struct{}
	dirtyBegun     bool
}

var _ shard.Machine = (*Machine)(nil)

// A record is one group. It exists from its first commit or generation until it is deleted.
type record struct {
	// membership is encoded, valid, and replaced rather than changed.
	membership []byte
	offsets    map[controller.PartitionID]Offset
	// consumers is nil while the membership has members.
	consumers map[string]storedConsumer
	note      note
}

type offsetID struct {
	group     string
	partition controller.PartitionID
}

func compareOffsetIDs(a, b offsetID) int {
	return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.partition, b.partition))
}

type usage struct{ groups, offsets, bytes int }

// NewMachine returns a machine with no groups.
func NewMachine() *Machine {
	return &Machine{
		groups:         map[string]*record{},
		limit:          usage{groups: MaxGroups, offsets: MaxOffsets, bytes: MaxStateBytes},
		holders:        map[controller.PartitionID]int{},
		dirtyGroups:    map[string]struct{}{},
		dirtyConsumers: map[consumerID]struct{}{},
		dirtyNotes:     map[string]struct{}{},
		dirtyOffsets:   map[offsetID]struct{}{},
		locks:          map[string]map[controller.PartitionID]Holder{},
		dirtyLocks:     map[offsetID]struct{}{},
		staging:        newStaging(),
	}
}

// Apply runs a coordinator's command or a controller's order.
func (m *Machine) Apply(at *shard.Applying, command []byte) []byte {
	return []byte{byte(m.apply(at, command))}
}

func (m *Machine) apply(at *shard.Applying, command []byte) outcome {
	r := codec.NewReader(command)
	verb := r.Byte()
	switch verb {
	case controller.OrderDrop:
		return m.applyDrop(command)
	case txn.VerbMarker:
		return m.applyMarker(at, command)
	}
	r.Version(formatVersion)
	term, name := r.Uint(), r.Text()
	if r.Err() != nil || CheckName(name) != nil {
		return outcomeMalformed
	}
	// The coordinator checked the command against members that only it knew, in its own term.
	if term != at.Term {
		return outcomeWrongTerm
	}
	switch verb {
	case verbCommit, verbGuestCommit, verbResume:
		return m.applyCommit(verb, name, r, at.TimeMillis)
	case verbLock, verbUnlock:
		return m.applyLocks(verb, name, r)
	case verbStage:
		return m.applyStage(at, name, r)
	case verbMembership:
		return m.applyMembership(name, r, at.TimeMillis)
	case verbConsumers, verbSharers:
		return m.applyConsumers(verb, name, r, at.TimeMillis)
	case verbBegin, verbKeep:
		return m.applyMark(verb, name, r, at.TimeMillis)
	case verbExpire, verbForget:
		return m.applyRemoval(verb, name, r, at.TimeMillis)
	case verbDelete:
		return m.applyDelete(name, r)
	default:
		return outcomeMalformed
	}
}

func (m *Machine) applyCommit(verb byte, name string, body *codec.Reader, timeMillis int64) outcome {
	offsets, err := readCommit(body)
	if err != nil || len(offsets) == 0 {
		return outcomeMalformed
	}
	group, growth := m.recordOrNew(name)
	offsets = slices.DeleteFunc(offsets, func(o Offset) bool { return !overrides(verb, o, group.offsets[o.Partition]) })
	if len(offsets) == 0 {
		return outcomeApplied
	}
	for _, o := range offsets {
		growth.bytes += o.size()
		if old, ok := group.offsets[o.Partition]; ok {
			growth.bytes -= old.size()
		} else {
			growth.offsets++
		}
	}
	if result := m.admit(name, group, growth); result != outcomeApplied {
		return result
	}
	for _, o := range offsets {
		o.CommitTimeMillis = timeMillis
		m.noteCommit(name, group, o)
		m.setOffset(group, o)
		m.dirtyOffsets[offsetID{name, o.Partition}] = struct{}{}
	}
	if verb != verbCommit || offsets[0].WasReset() {
		m.keep(name)
	}
	return outcomeApplied
}

func (m *Machine) applyMembership(name string, body *codec.Reader, timeMillis int64) outcome {
	encoded := body.Bytes()
	decoded, err := decodeMembership(encoded)
	if err != nil || body.Finish() != nil || m.consumers(name) != nil {
		return outcomeMalformed
	}
	group, growth := m.recordOrNew(name)
	growth.bytes += len(encoded) - len(group.membership)
	if result := m.admit(name, group, growth); result != outcomeApplied {
		return result
	}
	group.membership = bytes.Clone(encoded)
	m.noteMembers(name, false, len(decoded.members), timeMillis)
	m.dirtyGroups[name] = struct{}{}
	return outcomeApplied
}

func (m *Machine) applyDelete(name string, body *codec.Reader) outcome {
	if body.Finish() != nil {
		return outcomeMalformed
	}
	group := m.groups[name]
	if group == nil {
		return outcomeNotFound
	}
	m.removeGroup(name, group)
	return outcomeApplied
}

func (m *Machine) removeGroup(name string, group *record) {
	m.changeNote(name, func(n *note) { *n = note{} })
	for _, id := range slices.Sorted(maps.Keys(group.consumers)) {
		m.used.bytes -= group.consumers[id].size
		m.dirtyConsumers[consumerID{name, id}] = struct{}{}
	}
	for _, partition := range slices.Sorted(maps.Keys(group.offsets)) {
		m.removeOffset(name, group, partition)
	}
	m.used.groups--
	m.used.bytes -= group.size(name)
	delete(m.groups, name)
	m.dirtyGroups[name] = struct{}{}
}

func (m *Machine) applyDrop(order []byte) outcome {
	dropped, err := controller.DecodeOrder(order)
	if err != nil {
		return outcomeMalformed
	}
	dropped = slices.DeleteFunc(dropped, func(id controller.PartitionID) bool { return m.holders[id] == 0 })
	if len(dropped) == 0 {
		return outcomeApplied
	}
	for _, name := range m.names() {
		group := m.groups[name]
		for _, partition := range dropped {
			if _, found := group.offsets[partition]; found {
				m.removeOffset(name, group, partition)
			}
		}
	}
	return outcomeApplied
}

// recordOrNew returns the group's record, or a new one to admit and what that would use.
func (m *Machine) recordOrNew(name string) (*record, usage) {
	if group := m.groups[name]; group != nil {
		return group, usage{}
	}
	group := newRecord(membership{}.encode())
	return group, usage{groups: 1, bytes: group.size(name)}
}

// admit charges the growth and makes sure that the record is in place, unless a limit forbids it.
func (m *Machine) admit(name string, group *record, growth usage) outcome {
	switch {
	case m.used.groups+growth.groups > m.limit.groups:
		return outcomeTooManyGroups
	case m.used.offsets+growth.offsets > m.limit.offsets:
		return outcomeTooManyOffsets
	case m.used.bytes+growth.bytes > m.limit.bytes:
		return outcomeTooManyBytes
	}
	m.used.groups += growth.groups
	m.used.offsets += growth.offsets
	m.used.bytes += growth.bytes
	if growth.groups > 0 {
		m.groups[name] = group
		m.dirtyGroups[name] = struct{}{}
	}
	return outcomeApplied
}

func (m *Machine) setOffset(group *record, o Offset) {
	if _, replaced := group.offsets[o.Partition]; !replaced {
		m.holders[o.Partition]++
	}
	group.offsets[o.Partition] = o
}

func (m *Machine) removeOffset(name string, group *record, partition controller.PartitionID) {
	if m.holders[partition]--; m.holders[partition] == 0 {
		delete(m.holders, partition)
	}
	m.used.offsets--
	m.used.bytes -= group.offsets[partition].size()
	delete(group.offsets, partition)
	m.dirtyOffsets[offsetID{name, partition}] = struct{}{}
}

// Save writes the groups, offsets and locks that have changed.
func (m *Machine) Save(w shard.StateWriter) {
	m.staging.save(w)
	for _, name := range slices.Sorted(maps.Keys(m.dirtyGroups)) {
		if group := m.groups[name]; group != nil {
			w.Set(groupKey(name), group.membership)
		} else {
			w.Delete(groupKey(name))
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(m.dirtyOffsets), compareOffsetIDs) {
		if o, ok := m.offsets(id.group).Get(id.partition); ok {
			w.Set(partitionKey(keyOffset, id), offsetValue(o))
		} else {
			w.Delete(partitionKey(keyOffset, id))
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(m.dirtyLocks), compareOffsetIDs) {
		if holder, held := m.locks[id.group][id.partition]; held {
			w.Set(partitionKey(keyLock, id), holder.value())
		} else {
			w.Delete(partitionKey(keyLock, id))
		}
	}
	m.saveConsumers(w)
	m.saveNotes(w)
	m.dirtyGroups, m.dirtyOffsets, m.dirtyLocks = map[string]struct{}{}, map[offsetID]struct{}{}, map[offsetID]struct{}{}
}

// Restore takes back one key that Save wrote.
func (m *Machine) Restore(key, value []byte) error {
	switch codec.NewReader(key).Byte() {
	case keyGroup:
		name := string(key[1:])
		if _, err := decodeMembership(value); err != nil {
			return fmt.Errorf("members of group %q: %w", name, err)
		}
		group := newRecord(bytes.Clone(value))
		m.groups[name] = group
		m.used.groups++
		m.used.bytes += group.size(name)
	case keyConsumer:
		return m.restoreConsumer(key, value)
	case keyBegun, keyNote:
		return m.restoreNote(key, value)
	case keyLock:
		return m.restoreLock(key, value)
	case keyStaged, keyEnded:
		return m.restoreStaging(key, value)
	case keyOffset:
		name, o, err := decodeOffset(key, value)
		if err != nil {
			return fmt.Errorf("group offset %q: %w", key, err)
		}
		group := m.groups[name]
		if group == nil {
			return fmt.Errorf("group %q is missing, though it has offsets", name)
		}
		m.setOffset(group, o)
		m.used.offsets++
		m.used.bytes += o.size()
	default:
		return fmt.Errorf("unknown group key %q", key)
	}
	return nil
}

func (m *Machine) names() []string { return slices.Sorted(maps.Keys(m.groups)) }

func (m *Machine) offsets(name string) Offsets {
	if group := m.groups[name]; group != nil {
		return Offsets{committed: group.offsets, pending: m.staging.pending[name]}
	}
	return Offsets{}
}

func (m *Machine) membership(name string) (_ membership, exists bool) {
	group := m.groups[name]
	if group == nil {
		return membership{}, false
	}
	decoded, err := decodeMembership(group.membership)
	if err != nil {
		panic(fmt.Sprintf("group %q: a membership that was valid when stored no longer is: %v", name, err))
	}
	return decoded, true
}

func newRecord(encoded []byte) *record {
	return &record{membership: encoded, offsets: map[controller.PartitionID]Offset{}}
}

// size leaves out the offsets and the consumers.
func (r *record) size(name string) int { return groupOverheadBytes + len(name) + len(r.membership) }

func (o Offset) size() int { return offsetOverheadBytes + len(o.Metadata) }
