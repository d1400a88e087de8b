package group

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// The replicated part of a group of consumers. Each is stored apart, so a rebalance writes only those that
// it changes. The group's epoch is the generation of a membership that has no members.
//
//	consumers command          body: epoch | count | (id | consumer, as a byte string; empty to remove)...  by rising id
//	key 'm' | group name | id  consumer
//
//	consumer   version | instance id | rack | client id | client host | assignor | rebalance ms |
//	           pattern | count | topic name... | epoch | previous epoch | away | count | run...
//	run        topic id | count | (index | since | revoking)...

// What a consumer is charged for each topic name and partition, beyond their contents.
const (
	nameOverheadBytes    = 16
	holdingOverheadBytes = 64
)

// consumerProtocolType is that of every group whose members consume topics.
const consumerProtocolType = "consumer"

// A Partition is named as consumers name it, which outlasts the deletion of its topic.
type Partition struct {
	Topic controller.TopicID
	Index int32
}

func (p Partition) compare(other Partition) int {
	return cmp.Or(bytes.Compare(p.Topic[:], other.Topic[:]), cmp.Compare(p.Index, other.Index))
}

// A holding is a partition that a consumer may be reading.
type holding struct {
	Partition
	// since is the consumer's epoch when it was given the partition.
	since int32
	// revoking says that it must give the partition up, and has not yet said that it has.
	revoking bool
}

// A consumerProfile is the replicated part of a consumer.
type consumerProfile struct {
	id, instanceID, rack string
	clientID, clientHost string
	assignor             string
	rebalanceTimeout     time.Duration
	pattern              string
	// topics and held are sorted.
	topics []string
	held   []holding

	epoch, previousEpoch int32
	// away says that a static member has stopped, and that its partitions wait for its return.
	away bool
}

// size leaves out the partitions.
func (p consumerProfile) size() int {
	size := memberOverheadBytes + len(p.id) + len(p.instanceID) + len(p.rack) + len(p.clientID) + len(p.clientHost) + len(p.pattern)
	for _, name := range p.topics {
		size += nameOverheadBytes + len(name)
	}
	return size
}

func (p consumerProfile) writeSubscription(w *codec.Writer) {
	w.Text(p.pattern)
	w.Count(len(p.topics))
	for _, name := range p.topics {
		w.Text(name)
	}
}

func (p consumerProfile) encode() []byte {
	w := codec.Writer{Buf: []byte{formatVersion}}
	for _, text := range []string{p.instanceID, p.rack, p.clientID, p.clientHost, p.assignor} {
		w.Text(text)
	}
	w.Int(p.rebalanceTimeout.Milliseconds())
	p.writeSubscription(&w)
	w.Int(int64(p.epoch))
	w.Int(int64(p.previousEpoch))
	w.Bool(p.away)
	var runs [][]holding
	for start, end := 0, 1; start < len(p.held); end++ {
		if end == len(p.held) || p.held[end].Topic != p.held[start].Topic {
			runs, start = append(runs, p.held[start:end]), end
		}
	}
	w.Count(len(runs))
	for _, run := range runs {
		w.Bytes(run[0].Topic[:])
		w.Count(len(run))
		for _, h := range run {
			w.Int(int64(h.Index))
			w.Int(int64(h.since))
			w.Bool(h.revoking)
		}
	}
	return w.Buf
}

func decodeConsumer(id string, encoded []byte) (consumerProfile, error) {
	r := codec.NewReader(encoded)
	r.Version(formatVersion)
	p := consumerProfile{
		id: id, instanceID: r.Text(), rack: r.Text(), clientID: r.Text(), clientHost: r.Text(), assignor: r.Text(),
		rebalanceTimeout: time.Duration(r.Int()) * time.Millisecond, pattern: r.Text(),
	}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		p.topics = append(p.topics, r.Text())
	}
	p.epoch, p.previousEpoch, p.away = int32(r.Int()), int32(r.Int()), r.Bool()
	for runs := r.Count(); runs > 0 && r.Err() == nil; runs-- {
		var topic controller.TopicID
		copy(topic[:], r.Bytes())
		for n := r.Count(); n > 0 && r.Err() == nil; n-- {
			p.held = append(p.held, holding{Partition{topic, int32(r.Int())}, int32(r.Int()), r.Bool()})
		}
	}
	return p, r.Finish()
}

// A storedConsumer is a valid encoding, and what it is charged. The zero value stands for none.
type storedConsumer struct {
	encoded []byte
	size    int
}

func storeConsumer(id string, encoded []byte) (storedConsumer, error) {
	p, err := decodeConsumer(id, encoded)
	return storedConsumer{bytes.Clone(encoded), p.size() + holdingOverheadBytes*len(p.held)}, err
}

type consumerID struct{ group, id string }

func (id consumerID) key() []byte {
	w := codec.Writer{Buf: []byte{keyConsumer}}
	w.Text(id.group)
	w.Text(id.id)
	return w.Buf
}

// consumersCommand stores the consumers of the given ids, and removes those for which encode gives nil.
func consumersCommand(verb byte, term uint64, name string, epoch int32, ascending []string, encode func(id string) []byte) []byte {
	w := startCommand(verb, term, name)
	w.Int(int64(epoch))
	w.Count(len(ascending))
	for _, id := range ascending {
		w.Text(id)
		w.Bytes(encode(id))
	}
	return w.Buf
}

func (m *Machine) applyConsumers(verb byte, name string, body *codec.Reader, timeMillis int64) outcome {
	shares := verb == verbSharers
	header := membership{generation: int32(body.Int()), protocolType: protocolTypeOf(shares)}.encode()
	group, growth := m.recordOrNew(name)
	growth.bytes += len(header) - len(group.membership)
	var ids []string
	var changes []storedConsumer
	for n := body.Count(); n > 0 && body.Err() == nil; n-- {
		id, encoded := body.Text(), body.Bytes()
		var stored storedConsumer
		var err error
		if len(encoded) > 0 {
			stored, err = storeConsumer(id, encoded)
		}
		if err != nil || len(ids) > 0 && ids[len(ids)-1] >= id {
			return outcomeMalformed
		}
		ids, changes = append(ids, id), append(changes, stored)
		growth.bytes += stored.size - group.consumers[id].size
	}
	if body.Finish() != nil {
		return outcomeMalformed
	}
	if result := m.admit(name, group, growth); result != outcomeApplied {
		return result
	}
	group.membership, m.dirtyGroups[name] = header, struct{}{}
	for i, id := range ids {
		group.setConsumer(id, changes[i])
		m.dirtyConsumers[consumerID{name, id}] = struct{}{}
	}
	m.noteMembers(name, true, len(group.consumers), timeMillis)
	m.changeNote(name, func(n *note) { n.shares = shares })
	return outcomeApplied
}

func (r *record) setConsumer(id string, stored storedConsumer) {
	if r.consumers == nil {
		r.consumers = map[string]storedConsumer{}
	}
	if r.consumers[id] = stored; stored.encoded == nil {
		delete(r.consumers, id)
	}
	if len(r.consumers) == 0 {
		r.consumers = nil
	}
}

// consumers returns the group's by id. It may be unknown.
func (m *Machine) consumers(name string) map[string]storedConsumer {
	if group := m.groups[name]; group != nil {
		return group.consumers
	}
	return nil
}

func (m *Machine) saveConsumers(w shard.StateWriter) {
	byGroup := func(a, b consumerID) int { return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.id, b.id)) }
	for _, id := range slices.SortedFunc(maps.Keys(m.dirtyConsumers), byGroup) {
		if stored, found := m.consumers(id.group)[id.id]; found {
			w.Set(id.key(), stored.encoded)
		} else {
			w.Delete(id.key())
		}
	}
	m.dirtyConsumers = map[consumerID]struct{}{}
}

func (m *Machine) restoreConsumer(key, value []byte) error {
	r := codec.NewReader(key[1:])
	name, id := r.Text(), r.Text()
	stored, err := storeConsumer(id, value)
	if err = cmp.Or(r.Finish(), err); err != nil {
		return fmt.Errorf("group consumer %q: %w", key, err)
	}
	if m.groups[name] == nil {
		return fmt.Errorf("group %q is missing, though it has consumers", name)
	}
	m.groups[name].setConsumer(id, stored)
	m.used.bytes += stored.size
	return nil
}
