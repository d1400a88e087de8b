package shard

import (
	"bytes"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/peer"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
	"tercet/transport/fuzzseed"
)

// wantCheap fails if a parser allocates out of proportion to its input.
func wantCheap(t *testing.T, input []byte, parse func()) {
	t.Helper()
	if spent := fuzzseed.Allocated(parse); spent > 1<<20+400*len(input) {
		t.Fatalf("%d bytes took %d to read", len(input), spent)
	}
}

func FuzzDecodeMessage(f *testing.F) {
	messages := rapid.Custom(func(t *rapid.T) []byte { encoded, _ := drawMessage(t); return encoded })
	var seeds [][]byte
	for i := range 60 {
		seeds = append(seeds, messages.Example(i))
	}
	fuzzseed.Add(f, seeds...)
	f.Fuzz(func(t *testing.T, input []byte) {
		r := codec.NewReader(input)
		var message any
		var err error
		if wantCheap(t, input, func() { message, err = DecodeMessage(r) }); err != nil {
			return
		}
		// Messages lie end to end, so each must say where it ends.
		own := input[:len(input)-r.Len()]
		if again, err := DecodeMessage(codec.NewReader(own)); err != nil || !reflect.DeepEqual(again, message) {
			t.Fatalf("without what follows, %+v reads as %+v, %v", message, again, err)
		}
		if _, err := DecodeMessage(codec.NewReader(own[:len(own)-1])); err == nil {
			t.Fatal("it was accepted without its last byte")
		}
	})
}

// A witness is a machine that checks that each command lies at its place in the entry.
type witness struct {
	t     *testing.T
	entry []byte
}

func (witness) Save(StateWriter)          {}
func (witness) Restore(_, _ []byte) error { return nil }

func (w witness) Apply(at *Applying, command []byte) []byte {
	if !bytes.Equal(w.entry[at.Place.Offset:][:at.Place.Length], command) {
		w.t.Fatalf("%x is not at %+v", command, at.Place)
	}
	return command
}

func FuzzEntry(f *testing.F) {
	commands := []command{{kind: KindPartitions, head: []byte("head"), body: []byte("body")}, {}, {kind: KindPartitions}}
	var seeds [][]byte
	for _, p := range []proposal{&envelope{target: 1, sender: 2, boot: 3, replyTo: 2, commands: commands}, delivery{1, 2}} {
		var w codec.Writer
		encodeEntry(&w, 1000, p)
		seeds = append(seeds, w.Buf)
	}
	fuzzseed.Add(f, seeds...)
	f.Fuzz(func(t *testing.T, data []byte) {
		r := &Replica{host: new(Host)}
		r.machines[KindPartitions] = witness{t, data}
		r.outbox.add(1, 1, KindGroups, nil)
		entry, place := newEntry(false, 1, 1, data), commitlog.Place{Length: uint32(len(data))}
		var first *receipt
		var err error
		wantCheap(t, data, func() { first, err = r.applyCommands(entry, place) })
		// A repeat reaches no machine, and gets the same answer.
		r.machines[KindPartitions] = nil
		again, errAgain := r.applyCommands(entry, place)
		if (err == nil) != (errAgain == nil) || !reflect.DeepEqual(first, again) {
			t.Fatalf("got %+v, %v, and then %+v, %v", first, err, again, errAgain)
		}
	})
}

func sampleReplica() *Replica {
	r := &Replica{applied: 7, timeMillis: 1000, term: 3, vote: 2, commit: 7, members: newMembership(founders(1, 2), founders(4))}
	r.log = entryLog{first: 8, terms: []termStart{{1, 1}, {8, 3}}, window: []slot{{place: commitlog.Place{Segment: 2, Length: 9}}}}
	r.inbox(sender(peer.NewID(1, 1))).accept(&envelope{boot: 1, commands: make([]command, 2)}, func(int) []byte { return []byte{1} })
	r.outbox.add(2, 7, KindGroups, []byte("order"))
	return r
}

func FuzzSavedReplica(f *testing.F) {
	fuzzseed.Add(f, versioned(sampleReplica().encode))
	f.Fuzz(func(t *testing.T, value []byte) {
		h := &Host{Options: Options{NewMachines: func(ID, *peer.Genesis) Machines { return Machines{} }}}
		var err error
		if wantCheap(t, value, func() { err = h.restoreReplica(1, value) }); err != nil {
			return
		}
		saved, _ := decodeSavedReplica(value)
		if again, err := decodeSavedReplica(versioned(h.Replica(1).encode)); err != nil || !reflect.DeepEqual(again, saved) {
			t.Fatalf("%+v became %+v, %v", saved, again, err)
		}
	})
}

// snapshotOf takes a checkpoint of the replica, and reads it back.
func snapshotOf(t testing.TB, r *Replica) []byte {
	store, changes := index.NewMemory(), new(index.Batch)
	r.save(changes, nil)
	if err := store.Commit(changes); err != nil {
		t.Fatal(err)
	}
	encoded, err := readSnapshot(store, r.id)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func FuzzSnapshot(f *testing.F) {
	install := func(encoded []byte) (*Replica, error) {
		h := &Host{Options: Options{NewMachines: func(ID, *peer.Genesis) Machines { return Machines{} }}}
		r := h.addReplica(0, membership{})
		s, err := decodeSnapshot(encoded)
		if err == nil {
			err = r.install(s)
		}
		return r, err
	}
	seed := snapshotOf(f, sampleReplica())
	if _, err := install(seed); err != nil {
		f.Fatal(err)
	}
	fuzzseed.Add(f, seed)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var r *Replica
		var err error
		if wantCheap(t, encoded, func() { r, err = install(encoded) }); err != nil {
			return
		}
		next, err := install(snapshotOf(t, r))
		if err != nil || next.applied != r.applied || !reflect.DeepEqual(next.members, r.members) ||
			!reflect.DeepEqual(next.inboxes, r.inboxes) || !reflect.DeepEqual(next.outbox, r.outbox) {
			t.Fatalf("passed on, the snapshot gives another state, or %v", err)
		}
	})
}

func FuzzStanding(f *testing.F) {
	h, r := new(Host), sampleReplica()
	r.host = h
	h.replicas.set(0, r)
	seed := h.answerStanding([]byte{0})
	if got, err := decodeStanding(seed); err != nil || !reflect.DeepEqual(got, r.standing()) {
		f.Fatalf("got %+v, %v; want %+v", got, err, r.standing())
	}
	fuzzseed.Add(f, seed)
	f.Fuzz(func(t *testing.T, answer []byte) {
		var s standing
		var err error
		wantCheap(t, answer, func() { s, err = decodeStanding(answer) })
		if err == nil && len(s.voters) != 1 && s.canWin([]standing{s}) {
			t.Fatalf("%+v can win alone", s)
		}
	})
}
