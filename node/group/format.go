package group

import (
	"encoding/binary"
	"fmt"
	"time"

	"tercet/node/controller"
	"tercet/node/txn"
	"tercet/storage/codec"
)

// The stored formats, in the fields of package codec:
//
//	command     verb | version | term | group name | body
//	  commit      body: count | (partition | offset | leader epoch | metadata)...  by rising partition
//	  membership  body: membership, as a byte string
//	  delete      body: nothing
//	result      one outcome byte
//
//	key 'g' | group name, bare                           membership
//	key 'o' | group name | partition, 8 bytes big-endian version | offset | leader epoch | metadata | time
//
//	membership  version | generation | assigned | protocol type | protocol | leader | count | member...
//	member      id | instance id | client id | client host | session ms | rebalance ms | assignment |
//	            count | (protocol name | metadata)...
const formatVersion = 1

const (
	verbCommit     byte = 16
	verbMembership byte = 17
	verbDelete     byte = 18
	// These two have a commit's body, and conditions.
	verbGuestCommit byte = 19
	verbResume      byte = 20
	verbLock        byte = 21
	verbUnlock      byte = 22
	verbConsumers   byte = 23
	verbBegin       byte = 24
	verbKeep        byte = 25
	verbExpire      byte = 26
	verbForget      byte = 27
	// verbSharers is verbConsumers for a share group.
	verbSharers byte = 28
)

// Group keys sort before the keys of what groups have, which Restore relies on.
const (
	keyBegun    byte = 'e'
	keyGroup    byte = 'g'
	keyLock     byte = 'l'
	keyConsumer byte = 'm'
	keyNote     byte = 'n'
	keyOffset   byte = 'o'
)

// An outcome is a command's whole result.
type outcome byte

const (
	outcomeApplied        outcome = 0
	outcomeMalformed      outcome = 1
	outcomeWrongTerm      outcome = 2
	outcomeNotFound       outcome = 3
	outcomeTooManyGroups  outcome = 4
	outcomeTooManyOffsets outcome = 5
	outcomeTooManyBytes   outcome = 6
	outcomeTooManyLocks   outcome = 7
)

func resultError(result []byte) error {
	r := codec.NewReader(result)
	o := outcome(r.Byte())
	if r.Finish() != nil {
		return fmt.Errorf("%w: unreadable result", ErrUnavailable)
	}
	switch o {
	case outcomeApplied:
		return nil
	case outcomeWrongTerm:
		return ErrNotCoordinator
	case outcomeEnded:
		return txn.ErrEnded
	case outcomeNotFound:
		return ErrNotFound
	case outcomeTooManyGroups:
		return fmt.Errorf("%w: a shard holds %d groups; delete unused ones", ErrLimit, MaxGroups)
	case outcomeTooManyOffsets:
		return fmt.Errorf("%w: a shard holds %d offsets; delete unused groups", ErrLimit, MaxOffsets)
	case outcomeTooManyBytes:
		return fmt.Errorf("%w: a shard holds %d bytes of groups; delete unused ones", ErrLimit, MaxStateBytes)
	case outcomeTooManyLocks:
		return fmt.Errorf("%w: a shard holds %d locks", ErrLimit, MaxLocks)
	default:
		return fmt.Errorf("%w: the replicas could not read the command", ErrInvalidRequest)
	}
}

func startCommand(verb byte, term uint64, name string) *codec.Writer {
	w := &codec.Writer{}
	w.Byte(verb)
	w.Byte(formatVersion)
	w.Uint(term)
	w.Text(name)
	return w
}

func commitCommand(verb byte, term uint64, name string, ascending []Offset) []byte {
	w := startCommand(verb, term, name)
	writeCommit(w, ascending)
	return w.Buf
}

func writeCommit(w *codec.Writer, ascending []Offset) {
	w.Count(len(ascending))
	for _, o := range ascending {
		w.Uint(uint64(o.Partition))
		o.writePosition(w)
	}
}

func membershipCommand(term uint64, name string, m membership) []byte {
	w := startCommand(verbMembership, term, name)
	w.Bytes(m.encode())
	return w.Buf
}

func deleteCommand(term uint64, name string) []byte { return startCommand(verbDelete, term, name).Buf }

// readCommit reads a commit's body.
func readCommit(r *codec.Reader) ([]Offset, error) {
	var offsets []Offset
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		o := Offset{Partition: controller.PartitionID(r.Uint())}
		o.readPosition(r)
		if o.Check() != nil || len(offsets) > 0 && offsets[len(offsets)-1].Partition >= o.Partition {
			return nil, codec.ErrMalformed
		}
		offsets = append(offsets, o)
	}
	return offsets, r.Finish()
}

func (o Offset) writePosition(w *codec.Writer) {
	w.Int(o.Offset)
	w.Int(int64(o.LeaderEpoch))
	w.Text(o.Metadata)
}

func (o *Offset) readPosition(r *codec.Reader) {
	o.Offset = r.Int()
	o.LeaderEpoch = int32(r.Int())
	o.Metadata = r.Text()
}

func groupKey(name string) []byte { return append([]byte{keyGroup}, name...) }

func partitionKey(first byte, id offsetID) []byte {
	w := codec.Writer{Buf: []byte{first}}
	w.Text(id.group)
	return binary.BigEndian.AppendUint64(w.Buf, uint64(id.partition))
}

func decodePartitionKey(key []byte) (offsetID, error) {
	r := codec.NewReader(key)
	r.Byte()
	name := r.Text()
	if r.Len() != 8 {
		return offsetID{}, codec.ErrMalformed
	}
	return offsetID{name, controller.PartitionID(binary.BigEndian.Uint64(key[len(key)-8:]))}, nil
}

func offsetValue(o Offset) []byte {
	var w codec.Writer
	w.Byte(formatVersion)
	o.writePosition(&w)
	w.Int(o.CommitTimeMillis)
	return w.Buf
}

func decodeOffset(key, value []byte) (name string, o Offset, err error) {
	id, err := decodePartitionKey(key)
	if err != nil {
		return "", Offset{}, err
	}
	name, o.Partition = id.group, id.partition
	r := codec.NewReader(value)
	r.Version(formatVersion)
	o.readPosition(r)
	o.CommitTimeMillis = r.Int()
	return name, o, r.Finish()
}

// A membership is the replicated part of a group: one generation and its members.
type membership struct {
	generation int32
	// assigned says that the leader's assignment is in the members. It never changes afterwards.
	assigned     bool
	protocolType string
	protocol     string
	leader       string
	members      []profile
}

// A profile is the replicated part of a member. Its byte slices are never changed in place.
type profile struct {
	id, instanceID       string
	clientID, clientHost string
	sessionTimeout       time.Duration
	rebalanceTimeout     time.Duration
	assignment           []byte
	protocols            []Protocol
}

func (m membership) encode() []byte {
	var w codec.Writer
	w.Byte(formatVersion)
	w.Int(int64(m.generation))
	w.Bool(m.assigned)
	w.Text(m.protocolType)
	w.Text(m.protocol)
	w.Text(m.leader)
	w.Count(len(m.members))
	for _, p := range m.members {
		w.Text(p.id)
		w.Text(p.instanceID)
		w.Text(p.clientID)
		w.Text(p.clientHost)
		w.Int(p.sessionTimeout.Milliseconds())
		w.Int(p.rebalanceTimeout.Milliseconds())
		w.Bytes(p.assignment)
		w.Count(len(p.protocols))
		for _, protocol := range p.protocols {
			w.Text(protocol.Name)
			w.Bytes(protocol.Metadata)
		}
	}
	return w.Buf
}

// decodeMembership returns a membership whose byte slices point into encoded.
func decodeMembership(encoded []byte) (membership, error) {
	r := codec.NewReader(encoded)
	r.Version(formatVersion)
	m := membership{
		generation:   int32(r.Int()),
		assigned:     r.Bool(),
		protocolType: r.Text(),
		protocol:     r.Text(),
		leader:       r.Text(),
	}
	members := r.Count()
	if members > MaxMembers {
		return membership{}, codec.ErrMalformed
	}
	for range members {
		p := profile{
			id:               r.Text(),
			instanceID:       r.Text(),
			clientID:         r.Text(),
			clientHost:       r.Text(),
			sessionTimeout:   time.Duration(r.Int()) * time.Millisecond,
			rebalanceTimeout: time.Duration(r.Int()) * time.Millisecond,
			assignment:       r.Bytes(),
		}
		protocols := r.Count()
		if protocols > MaxProtocols {
			return membership{}, codec.ErrMalformed
		}
		for range protocols {
			p.protocols = append(p.protocols, Protocol{Name: r.Text(), Metadata: r.Bytes()})
		}
		m.members = append(m.members, p)
	}
	return m, r.Finish()
}
