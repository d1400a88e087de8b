package shard

import (
	"encoding/json"
	"maps"
	"slices"

	"tercet/node/peer"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// A Replayer applies a stopped node's entries without Raft, and goes on past those that are lost. It
// takes every entry that is not void for committed, as a lone node does.
//
// Its caller shows it the log twice: to [Replayer.Preview], and then to [Replayer.Apply].
type Replayer struct {
	host *Host
	// lost hears that a shard's entries from first to last cannot be applied.
	lost func(id ID, first, last uint64)

	// unapplied holds the entries that the checkpoint lists by place.
	unapplied map[commitlog.Place]bool
	// previewed is each shard's latest index, and rewinds the entries that voided others.
	previewed map[ID]uint64
	rewinds   map[ID][]rewind
	// lossy marks the shards whose channels may have skipped some commands.
	lossy map[ID]bool
}

type rewind struct {
	at    commitlog.Position
	index uint64
}

// NewReplayer starts from an empty log. newMachines is given no genesis if that has been lost.
func NewReplayer(newMachines func(ID, *peer.Genesis) Machines, lost func(id ID, first, last uint64)) *Replayer {
	return &Replayer{
		host: &Host{Options: Options{NewMachines: newMachines}}, lost: lost,
		unapplied: map[commitlog.Place]bool{}, previewed: map[ID]uint64{}, rewinds: map[ID][]rewind{}, lossy: map[ID]bool{},
	}
}

// Restore starts from the index's checkpoint instead. After an error it keeps what it has read. It blocks.
func (p *Replayer) Restore(store index.Store) error {
	err := scan(store, []byte{spaceGenesis}, []byte{spaceState + 1}, p.host.restore)
	for _, r := range p.host.replicas.values {
		for _, s := range r.log.window {
			p.unapplied[s.place] = true
		}
		r.log.window = nil
	}
	return err
}

// Unapplied lists, in order, the places of the entries from before the checkpoint that it has not applied.
func (p *Replayer) Unapplied() []commitlog.Place {
	return slices.SortedFunc(maps.Keys(p.unapplied), func(a, b commitlog.Place) int {
		if a.Before(commitlog.Position{Segment: b.Segment, Offset: b.Offset}) {
			return -1
		}
		return 1
	})
}

// IsEntry reports whether a record is a Raft entry.
func IsEntry(record commitlog.Record) bool {
	return record.Kind == recordEntry || record.Kind == recordChange
}

// Preview learns the genesis, and which entries are void.
func (p *Replayer) Preview(find commitlog.Find) {
	switch id := ID(find.Shard); {
	case find.Kind == recordGenesis && find.Intact:
		_ = json.Unmarshal(find.Body, &p.host.genesis) // it can be done without
	case IsEntry(find.Record):
		if find.Index <= p.previewed[id] {
			at := commitlog.Position{Segment: find.Place.Segment, Offset: find.Place.Offset}
			p.rewinds[id] = append(p.rewinds[id], rewind{at: at, index: find.Index})
		}
		p.previewed[id] = find.Index
	}
}

// A Command is one of those in an outbox, or in a damaged entry, where nothing vouches for it.
type Command struct {
	Kind Kind
	Body []byte
	Applying
}

// Apply takes the next record. An entry with a damaged body goes to rescue, with its commands if it still
// parses, and counts as lost unless rescue reports that it has accounted for them.
func (p *Replayer) Apply(find commitlog.Find, rescue func([]Command) bool) {
	id := ID(find.Shard)
	if find.Kind == recordGenesis || find.Kind == RecordBatches || find.Kind == 0 {
		return
	}
	r := p.host.Replica(id)
	if r == nil {
		r = p.host.addReplica(id, membership{})
	}
	switch {
	case IsEntry(find.Record):
		voids := func(w rewind) bool { return w.index <= find.Index && find.Place.Before(w.at) }
		if find.Index > r.applied && !slices.ContainsFunc(p.rewinds[id], voids) {
			p.skipTo(r, find.Index-1)
			p.applyEntry(r, find, rescue)
		}
	case find.Kind == recordCommit:
		p.skipTo(r, find.Index)
	case !find.Intact: // the next entry's index shows what that has cost
	case find.Kind == recordSnapshot:
		_ = r.replaySnapshot(find.Record) // likewise
	case find.Kind == recordReform:
		reader := codec.NewReader(find.Body)
		reader.Version(formatVersion)
		r.members = decodeMembership(reader)
		r.applied++
	}
}

// Undelivered lists what shards other than the controller have sent, and their targets are not known to have
// applied. Their machines must send nothing after a command that they may have missed.
func (p *Replayer) Undelivered() (all []Command) {
	for _, r := range p.host.replicas.values {
		for i := 0; i < len(r.outbox.queues.keys) && r.id != ControllerID; i++ {
			q, applied := r.outbox.queues.values[i], uint64(0)
			if target := p.host.Replica(r.outbox.queues.keys[i]); target != nil {
				if in := target.inboxes.get(outboxSender(r.id)); in != nil && in.boot == r.members.epoch {
					applied = in.next
				}
			}
			for n, l := range q.letters {
				if q.first+uint64(n) >= applied {
					all = append(all, Command{Kind: l.kind, Body: l.body, Applying: Applying{Place: commitlog.Place{Length: uint32(len(l.body))}}})
				}
			}
		}
	}
	return all
}

func (p *Replayer) skipTo(r *Replica, last uint64) {
	if r.applied < last {
		p.lossy[r.id] = true
		p.lost(r.id, r.applied+1, last)
		r.applied = last
	}
}

func (p *Replayer) applyEntry(r *Replica, find commitlog.Find, rescue func([]Command) bool) {
	if find.Kind == recordChange {
		r.applied++
		return
	}
	reader := codec.NewReader(find.Body)
	reader.Version(formatVersion)
	entryType, timeMillis := reader.Byte(), reader.Int()
	e, left := &envelope{}, []int(nil)
	if entryType == entryEnvelope {
		e, left = decodeEnvelope(reader)
	}
	if !find.Intact {
		var commands []Command
		for i := 0; i < len(e.commands) && reader.Finish() == nil; i++ {
			c := e.commands[i]
			at := Applying{
				Index: find.Index, Term: find.Term, TimeMillis: r.timeMillis,
				Place: find.Place.Slice(len(find.Body)-left[i], len(c.body)),
			}
			commands = append(commands, Command{Kind: c.kind, Body: c.body, Applying: at})
		}
		if p.lossy[r.id] = true; rescue(commands) {
			r.applied++
		}
		p.skipTo(r, find.Index)
		return
	}
	if p.lossy[r.id] {
		if r.timeMillis = max(r.timeMillis, timeMillis); r.id == ControllerID {
			r.outbox = outbox{} // one that has missed its deliveries must not fill up
		}
		if entryType != entryEnvelope {
			r.applied++
			return
		}
		if in := r.inbox(e.sender); e.boot > in.boot || e.boot == in.boot && e.first > in.next {
			*in = inbox{boot: e.boot, next: e.first}
		}
	}
	if _, err := r.applyCommands(newEntry(false, find.Term, find.Index, find.Body), find.Place); err == nil {
		r.applied++
	}
	p.skipTo(r, find.Index)
}

// HighestShard is the highest of those that the preview has found entries of.
func (p *Replayer) HighestShard() ID {
	return slices.Max(append(slices.Sorted(maps.Keys(p.previewed)), ControllerID))
}
