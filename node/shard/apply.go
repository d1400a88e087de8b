package shard

import (
	"fmt"

	"github.com/cespare/xxhash/v2"
	pb "go.etcd.io/raft/v3/raftpb"

	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/transport/probe"
)

// applyAll applies the committed entries that Raft has handed over.
func (r *Replica) applyAll(m *pb.Message) {
	h := r.host
	r.unsaved = true
	for _, entry := range m.Entries {
		if entry.GetIndex() != r.applied+1 {
			panic(fmt.Sprintf("shard %d: entry %d follows %d", r.id, entry.GetIndex(), r.applied))
		}
		stoodFor := r.log.bulkOf(entry)
		answer, change, err := r.apply(entry)
		if err != nil {
			// Skipping the entry would fork this replica from those that can read it.
			h.stopped = true
			h.Fatal(fmt.Errorf("entry %d of shard %d cannot be applied: %w", entry.GetIndex(), r.id, err))
			return
		}
		if change != nil {
			r.changed(change)
		}
		if h.OnApply != nil {
			h.OnApply(uint32(r.id), r.members.epoch, r.applied, digestEntry(entry, stoodFor, answer))
		}
		if answer != nil {
			r.answer(answer)
		}
	}
	r.respond(m.Responses)

	h.observer.Applied(r)
	if r.office != nil && !r.office.serving && r.established() && len(r.members.voters) >= r.members.leastVoters {
		r.beginServing()
	}
	if r.Leading() {
		r.dispatchOutbox()
	}
}

// applyThrough applies entries that Raft has not handed over, and will never see again. Their senders
// learn the results by asking again.
func (r *Replica) applyThrough(last uint64) error {
	for r.applied < last {
		if _, _, err := r.apply(r.log.window[r.applied+1-r.log.first].entry); err != nil {
			return fmt.Errorf("entry %d: %w", r.applied, err)
		}
	}
	return nil
}

// apply changes the replicated state. It returns the receipt for the entry's sender, or the change
// of members, if the entry has either.
func (r *Replica) apply(entry *pb.Entry) (answer *receipt, change *pb.ConfChange, err error) {
	r.applied++
	s := r.log.release(r.applied)
	if b := s.bulk; b != nil {
		answer = r.applyEnvelope(entry, b.stamp, b.envelope, b.left, s.place)
	} else if entry.GetType() != pb.EntryConfChange {
		answer, err = r.applyCommands(entry, s.place)
	} else if change, err = decodeChange(entry); err == nil {
		err = r.members.apply(change)
	}
	return answer, change, err
}

func (r *Replica) applyCommands(entry *pb.Entry, place commitlog.Place) (*receipt, error) {
	if len(entry.Data) == 0 {
		return nil, nil
	}
	reader := codec.NewReader(entry.Data)
	reader.Version(formatVersion)
	entryType := reader.Byte()
	stamp := reader.Int()
	if err := reader.Err(); err != nil {
		return nil, err
	}

	switch entryType {
	case entryDelivered:
		r.timeMillis = max(r.timeMillis, stamp)
		r.outbox.trim(delivery{target: ID(reader.Uint()), next: reader.Uint()})
		return nil, reader.Finish()
	case entryEnvelope:
		e, left := decodeEnvelope(reader)
		if err := reader.Finish(); err != nil {
			return nil, err
		}
		return r.applyEnvelope(entry, stamp, e, left, place), nil
	}
	return nil, fmt.Errorf("entry type %d is from a later release", entryType)
}

// applyEnvelope is given, in left, how far each command starts from the end of the place.
func (r *Replica) applyEnvelope(entry *pb.Entry, stamp int64, e *envelope, left []int, place commitlog.Place) *receipt {
	r.timeMillis = max(r.timeMillis, stamp)
	at := &Applying{
		Index: entry.GetIndex(), Term: entry.GetTerm(), TimeMillis: r.timeMillis, outbox: &r.outbox,
		Reform: r.Reform(), StampMillis: stamp,
	}
	in := r.inbox(e.sender)
	if e.boot == in.boot && e.first < in.next {
		r.host.Probe.Mark(probe.CommandRepeated)
	}
	return in.accept(e, func(i int) []byte {
		c := e.commands[i]
		if c.kind >= kindCount || r.machines[c.kind] == nil {
			return nil
		}
		at.Place = place.Slice(int(place.Length)-left[i], c.size())
		if len(c.head) > 0 {
			return r.machines[c.kind].(PartedMachine).ApplyParted(at, c.head, c.body)
		}
		return r.machines[c.kind].Apply(at, c.body)
	})
}

// answer gets a receipt to its sender: from the leader, or from the sender's own replica if that
// is sooner.
func (r *Replica) answer(answer *receipt) {
	h := r.host
	if answer.replyTo == h.self.Node() {
		h.settle(answer)
	} else if r.office != nil {
		h.sendReceipt(answer)
	}
}

func digestEntry(entry *pb.Entry, stoodFor *bulk, answer *receipt) uint64 {
	var data xxhash.Digest
	if data.Reset(); stoodFor == nil {
		_, _ = data.Write(entry.Data) // a digest never fails
	} else {
		for _, part := range stoodFor.parts {
			_, _ = data.Write(part.Bytes)
		}
	}
	var w codec.Writer
	w.Uint(entry.GetTerm())
	w.Uint(data.Sum64())
	if answer != nil {
		answer.encode(&w)
	}
	return xxhash.Sum64(w.Buf)
}
