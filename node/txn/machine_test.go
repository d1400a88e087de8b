package txn

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"tercet/node/shard"
	"tercet/storage/index"
	"tercet/transport/fuzzseed"
)

// These transactions have no parties, and so need no outbox. Package kafka tests markers.

// restarted returns the machine as it comes back from the store, and what that holds.
func restarted(t *testing.T, m *Machine, store index.Store) (restored *Machine, dump string) {
	var changes index.Batch
	m.Save(shard.StateWriter{Batch: &changes})
	restored = NewMachine()
	err := errors.Join(store.Commit(&changes), store.Scan(nil, nil, func(key, value []byte) bool {
		if err := restored.Restore(key, value); err != nil {
			t.Error(err)
		}
		dump += fmt.Sprintf("%x=%x ", key, value)
		return true
	}))
	if err != nil {
		t.Fatal(err)
	}
	return restored, dump
}

type step struct {
	command
	// want is the producer in the result, unless it is refused.
	want    Producer
	refusal error
}

func by(verb byte, id int64, epoch int16) command {
	return command{verb: verb, Ticket: Ticket{Name: "t", Producer: Producer{ID: id, Epoch: epoch}, Serial: 1}, spare: 9}
}

func ending(id int64, epoch int16, commit, renew bool) command {
	c := by(verbEnd, id, epoch)
	c.commit, c.renew = commit, renew
	return c
}

func TestDecisions(t *testing.T) {
	const last = spentEpoch - 1
	newcomer := by(verbClaim, -1, -1)
	for name, story := range map[string]struct {
		epoch  int16
		reform uint64
		steps  []step
	}{
		"a repeated end changes nothing": {steps: []step{
			{ending(1, 0, true, false), Producer{1, 0}, nil},
			{ending(1, 0, true, false), Producer{1, 0}, nil},
			{ending(1, 0, false, false), Producer{}, ErrInvalidState},
		}},
		"a late end cannot reach the next transaction": {steps: []step{
			{ending(1, 0, true, true), Producer{1, 1}, nil},
			{ending(1, 0, true, true), Producer{1, 1}, nil},
			{ending(1, 0, false, true), Producer{}, ErrInvalidState},
			{ending(1, 1, true, true), Producer{}, ErrInvalidState},
			{by(verbJoin, 1, 0), Producer{}, ErrFenced},
			{by(verbJoin, 1, 1), Producer{1, 1}, nil},
			{ending(1, 0, true, true), Producer{}, ErrFenced},
			{by(verbExpire, 1, 0), Producer{}, ErrInvalidState},
		}},
		"a successor fences": {steps: []step{
			{newcomer, Producer{1, 1}, nil},
			{ending(1, 0, true, false), Producer{}, ErrFenced},
			{ending(1, 0, false, true), Producer{}, ErrFenced},
			{by(verbClaim, 1, 0), Producer{}, ErrFenced},
			{by(verbJoin, 2, 1), Producer{}, ErrUnknown},
		}},
		"a producer recovers from its own timeout": {steps: []step{
			{by(verbExpire, 1, 0), Producer{1, 1}, nil},
			{ending(1, 0, true, true), Producer{}, ErrFenced},
			{by(verbClaim, 1, 0), Producer{1, 1}, nil},
			{by(verbClaim, 1, 1), Producer{1, 2}, nil},
			{by(verbClaim, 1, 1), Producer{1, 2}, nil},
		}},
		"epochs run out at an end": {epoch: last, steps: []step{
			{ending(1, last, true, true), Producer{9, 0}, nil},
			{ending(1, last, true, true), Producer{9, 0}, nil},
			{by(verbJoin, 1, last), Producer{}, ErrFenced},
		}},
		"epochs run out at a timeout": {epoch: last, steps: []step{
			{by(verbExpire, 1, last), Producer{1, spentEpoch}, nil},
			{by(verbJoin, 1, spentEpoch), Producer{}, ErrFenced},
			{by(verbClaim, 1, last), Producer{9, 0}, nil},
		}},
		"a reform takes a new producer id": {reform: 5, steps: []step{{newcomer, Producer{9, 0}, nil}}},
		"only an idle id is forgotten": {steps: []step{
			{by(verbForget, 1, 0), Producer{}, ErrInvalidState},
			{ending(1, 0, true, false), Producer{1, 0}, nil},
			{by(verbForget, 1, 0), Producer{1, 0}, nil},
			{by(verbJoin, 1, 0), Producer{}, ErrUnknown},
		}},
	} {
		m, store, first := NewMachine(), index.NewMemory(), newcomer
		first.spare = 1
		m.Apply(new(shard.Applying), first.encode())
		m.all["t"].Epoch = story.epoch
		m.Apply(new(shard.Applying), by(verbJoin, 1, story.epoch).encode())
		for i, s := range story.steps {
			m, _ = restarted(t, m, store)
			got, err := decodeResult("t", m.Apply(&shard.Applying{Reform: story.reform}, s.encode()))
			if !errors.Is(err, s.refusal) || got.Producer != s.want {
				t.Errorf("%s, step %d: got %+v, %v", name, i, got.Producer, err)
			}
		}
	}
}

func FuzzApply(f *testing.F) {
	fuzzseed.Add(f, by(verbClaim, 9, 0).encode(), by(verbJoin, 9, 0).encode(), ending(9, 0, false, true).encode(), by(verbForget, 9, 0).encode(),
		Marker{Serial: 1}.Command(1, 1))
	f.Fuzz(func(t *testing.T, input []byte) {
		if marker, _, err := DecodeMarker(input); err == nil {
			if again, _, err := DecodeMarker(marker.Command(1, 1)); err != nil || !slices.Equal(again.Partitions, marker.Partitions) {
				t.Fatalf("%+v came back as %+v: %v", marker, again, err)
			}
		}
		steady, restless, store := NewMachine(), NewMachine(), index.NewMemory()
		var dump string
		for _, next := range [][]byte{by(verbClaim, -1, -1).encode(), input, input} {
			if a, b := steady.Apply(new(shard.Applying), next), restless.Apply(new(shard.Applying), next); !bytes.Equal(a, b) {
				t.Fatalf("the result is %x, and %x after a restart", a, b)
			}
			restless, dump = restarted(t, restless, store)
		}
		if _, want := restarted(t, steady, index.NewMemory()); dump != want {
			t.Fatalf("the saved states differ:\n%s\n%s", dump, want)
		}
	})
}
