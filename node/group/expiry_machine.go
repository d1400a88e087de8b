package group

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// A shard keeps the notes that expiry needs only after a command has told it to, so earlier commands apply
// as they did in the releases that had none.
//
//	begin and keep commands   body: nothing
//	expire command            body: retention ms | count | partition...
//	forget command            body: count | partition...
//	key 'e'                   version | time of the begin command
//	key 'n' | group name      version | of consumers | kept | emptied time | shares

// maxBareMillis is the longest that a group is kept with neither members nor offsets.
const maxBareMillis = 10 * 60 * 1000

// A note is what a group has beyond its membership and offsets. The zero value is not stored.
type note struct {
	// ofConsumers says that the group's latest members were consumers.
	ofConsumers bool
	// kept says that guests have used the group, so its offsets never expire.
	kept          bool
	emptiedMillis int64
	// shares says that it is a share group, which it stays until it is deleted.
	shares bool
}

func (m *Machine) changeNote(name string, change func(*note)) {
	n := &m.groups[name].note
	before := *n
	if change(n); *n != before {
		m.dirtyNotes[name] = struct{}{}
	}
}

func (m *Machine) noteMembers(name string, ofConsumers bool, members int, timeMillis int64) {
	m.changeNote(name, func(n *note) {
		if n.ofConsumers = ofConsumers; members == 0 && m.expiryBegun() {
			n.emptiedMillis = timeMillis
		}
	})
}

func (m *Machine) keep(name string) {
	if m.expiryBegun() && m.groups[name] != nil {
		m.changeNote(name, func(n *note) { n.kept = true })
	}
}

func (m *Machine) expiryBegun() bool { return m.begunMillis > 0 }

// mayBeGuests is all that can be said of an offset from before the notes.
func (o Offset) mayBeGuests() bool { return o.LeaderEpoch == -1 && (o.Metadata == "" || o.WasReset()) }

func (m *Machine) applyMark(verb byte, name string, body *codec.Reader, timeMillis int64) outcome {
	switch {
	case body.Finish() != nil:
		return outcomeMalformed
	case verb == verbKeep:
		m.keep(name)
	case !m.expiryBegun():
		m.begunMillis, m.dirtyBegun = max(1, timeMillis), true
		for _, name := range m.names() {
			if slices.ContainsFunc(m.offsets(name).All(), Offset.mayBeGuests) {
				m.keep(name)
			}
		}
	}
	return outcomeApplied
}

// aged reports whether the retention has passed since the time, since the group was last emptied, and since
// expiry began. It is never so for a share group, one that is kept, or one that an open transaction commits for.
func (m *Machine) aged(name string, sinceMillis, retentionMillis, nowMillis int64) bool {
	n := m.groups[name].note
	return m.expiryBegun() && !n.kept && !n.shares && len(m.staging.pending[name]) == 0 &&
		nowMillis-max(sinceMillis, n.emptiedMillis, m.begunMillis) >= retentionMillis
}

// spent reports whether nothing is left of a group that is worth keeping.
func (m *Machine) spent(name string, retentionMillis, nowMillis int64) bool {
	group := m.groups[name]
	if len(group.offsets)+len(group.consumers) > 0 || !m.aged(name, 0, min(retentionMillis, maxBareMillis), nowMillis) {
		return false
	}
	stored, _ := m.membership(name)
	return len(stored.members) == 0
}

func removalCommand(verb byte, term uint64, name string, retentionMillis int64, partitions []controller.PartitionID) []byte {
	w := startCommand(verb, term, name)
	if verb == verbExpire {
		w.Int(retentionMillis)
	}
	w.Count(len(partitions))
	for _, p := range partitions {
		w.Uint(uint64(p))
	}
	return w.Buf
}

// applyRemoval forgets offsets, or expires those that are still old enough and then the group if it is spent.
func (m *Machine) applyRemoval(verb byte, name string, body *codec.Reader, timeMillis int64) outcome {
	var retention int64
	if verb == verbExpire {
		retention = body.Int()
	}
	partitions := make([]controller.PartitionID, body.Count())
	for i := range partitions {
		partitions[i] = controller.PartitionID(body.Uint())
	}
	group := m.groups[name]
	switch {
	case body.Finish() != nil:
		return outcomeMalformed
	case group == nil:
		return outcomeNotFound
	}
	for _, p := range partitions {
		if o, found := group.offsets[p]; found && (verb == verbForget || m.aged(name, o.CommitTimeMillis, retention, timeMillis)) {
			m.removeOffset(name, group, p)
		}
	}
	if verb == verbExpire && m.spent(name, retention, timeMillis) {
		m.removeGroup(name, group)
	}
	return outcomeApplied
}

func (m *Machine) saveNotes(w shard.StateWriter) {
	if m.dirtyBegun {
		value := codec.Writer{Buf: []byte{formatVersion}}
		value.Int(m.begunMillis)
		w.Set([]byte{keyBegun}, value.Buf)
	}
	for _, name := range slices.Sorted(maps.Keys(m.dirtyNotes)) {
		key, group := append([]byte{keyNote}, name...), m.groups[name]
		if group == nil || group.note == (note{}) {
			w.Delete(key)
			continue
		}
		value := codec.Writer{Buf: []byte{formatVersion}}
		value.Bool(group.note.ofConsumers)
		value.Bool(group.note.kept)
		value.Int(group.note.emptiedMillis)
		value.Bool(group.note.shares)
		w.Set(key, value.Buf)
	}
	m.dirtyBegun, m.dirtyNotes = false, map[string]struct{}{}
}

func (m *Machine) restoreNote(key, value []byte) error {
	r := codec.NewReader(value)
	r.Version(formatVersion)
	var missing error
	switch group := m.groups[string(key[1:])]; {
	case key[0] == keyBegun:
		m.begunMillis = r.Int()
	case group == nil:
		missing = ErrNotFound
	default:
		group.note = note{ofConsumers: r.Bool(), kept: r.Bool(), emptiedMillis: r.Int(), shares: r.Bool()}
	}
	if err := cmp.Or(missing, r.Finish()); err != nil {
		return fmt.Errorf("group note %q: %w", key, err)
	}
	return nil
}
