package partition

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/node/timer"
	"tercet/storage/batch"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
	"tercet/transport/fuzzseed"
)

const heldShard = 3

var (
	warden = Warden{Shard: heldShard, Term: 1}
	half   = Hold{Undecided: true, Token: 7}
)

func holdCommand(target controller.PartitionID, hold Hold) []byte {
	return slices.Concat(hold.Head(controller.Partition{ID: target, Shard: heldShard}), timed(1))
}

func releaseCommand(id int64) []byte { return slices.Concat(warden.ReleaseHead(id), timed(2)) }
func moveCommand(id int64) []byte    { return slices.Concat(warden.MoveHead(id), timed(1)) }

func decideCommand(id int64, commit bool) []byte {
	return DecideCommand(heldShard, id, half.Token, commit)
}

// heldCommands suit a replica that holds a timer and then a half message.
func heldCommands() [][]byte {
	return [][]byte{
		holdCommand(1, Hold{DueMillis: 9, DelayMillis: 5}), releaseCommand(0), moveCommand(0), moveCommand(1),
		decideCommand(1, true), decideCommand(1, false), warden.PostponeCommand(1, 50, true),
	}
}

func (r *replica) expect(command []byte, want int64, refusal error) {
	r.t.Helper()
	if got, err := DecodeResult(r.apply(command)); got != want || !errors.Is(err, refusal) {
		r.t.Fatalf("command %x gave %d, %v, want %d, %v", command[:min(len(command), 16)], got, err, want, refusal)
	}
}

func TestATimerIsReleasedOnceAndNeverEarly(t *testing.T) {
	for _, hold := range []Hold{{DueMillis: 150}, {DelayMillis: 50}, {DueMillis: 120, DelayMillis: 50}, {DueMillis: 150, DelayMillis: 1}} {
		r := newReplica(t, 1)
		r.at.TimeMillis, r.at.StampMillis = 1e9, 100 // an earlier leader's clock was ahead
		r.mustAppend(1, timed(1, 1))
		r.expect(holdCommand(1, hold), 0, nil)
		r.restart()
		r.at.StampMillis = 149
		r.expect(releaseCommand(0), 0, ErrNotHeld)
		r.expect(DecideCommand(heldShard, 0, 0, true), 0, ErrNotHeld)
		r.expect(warden.PostponeCommand(0, 0, false), 0, ErrNotHeld)
		r.at.StampMillis = 150
		r.expect(releaseCommand(0), 2, nil)
		r.expect(releaseCommand(0), 0, ErrNotHeld)
		r.restart()
		r.expect(releaseCommand(0), 0, ErrNotHeld)
		r.expect(holdCommand(1, hold), 1, nil) // ids are never used again
	}
}

func TestTheFirstDecisionStands(t *testing.T) {
	for first, release := range map[bool]error{true: nil, false: ErrNotHeld} {
		r := newReplica(t, 1)
		r.expect(holdCommand(1, half), 0, nil)
		r.expect(releaseCommand(0), 0, ErrNotHeld)
		r.expect(DecideCommand(heldShard, 0, half.Token+1, first), 0, ErrNotHeld)
		r.expect(warden.PostponeCommand(0, 500, true), 0, nil)
		r.expect(warden.PostponeCommand(0, 900, false), 0, nil)
		r.restart()
		if h, _ := r.Held().Get(0); h.Checks != 1 || h.DueMillis != 900 {
			t.Errorf("it holds %+v", h)
		}
		r.expect(decideCommand(0, first), 0, nil)
		r.expect(decideCommand(0, !first), 0, ErrNotHeld)
		r.expect(decideCommand(0, first), 0, ErrNotHeld)
		r.expect(warden.PostponeCommand(0, 900, true), 0, ErrNotHeld)
		r.expect(releaseCommand(0), 0, release)
	}
}

func TestAnEarlierLeadersCommandsAreRefused(t *testing.T) {
	r := newReplica(t, 1)
	r.expect(holdCommand(1, Hold{}), 0, nil)
	r.expect(holdCommand(1, half), 1, nil)
	r.at.Term++
	for _, command := range [][]byte{releaseCommand(0), moveCommand(0), warden.PostponeCommand(1, 5, true)} {
		r.expect(command, 0, ErrNotHeld)
	}
	r.expect(decideCommand(1, true), 0, nil) // any node may decide
	r.expect(slices.Concat(Warden{Shard: heldShard, Term: r.at.Term}.ReleaseHead(0), timed(2)), 0, nil)
}

func TestTheHoldingLogFollowsWhatIsHeld(t *testing.T) {
	r := newReplica(t, 1, 2)
	wantSpan := func(from, to int64, held int) {
		t.Helper()
		r.restart()
		if p := r.Partition(HoldingID(heldShard)); p.Start() != from || p.End() != to || r.Held().Len() != held {
			t.Fatalf("%d are held in offsets %d to %d", r.Held().Len(), p.Start(), p.End())
		}
	}
	for id, target := range []controller.PartitionID{1, 1, 2, 1} {
		r.expect(holdCommand(target, Hold{}), int64(id), nil)
	}
	r.expect(releaseCommand(1), 0, nil)
	wantSpan(0, 4, 3)
	r.expect(moveCommand(0), 0, nil)
	wantSpan(2, 5, 3)
	r.expect(releaseCommand(4), 0, ErrNotHeld) // it keeps its id
	r.order(controller.OrderDrop, 2, HoldingID(heldShard))
	wantSpan(3, 5, 2)
	r.expect(releaseCommand(2), 0, ErrNotHeld)
	r.expect(releaseCommand(0), 1, nil)
	r.expect(releaseCommand(3), 2, nil)
	wantSpan(5, 5, 0)
}

func TestHoldRefusals(t *testing.T) {
	r, holding := newReplica(t, 1), HoldingID(heldShard)
	r.expect(holdCommand(2, Hold{}), 0, ErrAbsent)
	r.expect(releaseCommand(0), 0, ErrNotHeld)
	r.expect(holdCommand(1, Hold{}), 0, nil)
	for _, command := range [][]byte{appendCommand(holding, timed(1)), Trim{Offset: -1}.Command(holding), SkipCommand(holding, 9)} {
		r.expect(command, 0, ErrAbsent)
	}
	for _, command := range [][]byte{
		holdCommand(holding, Hold{}), Hold{}.Head(controller.Partition{ID: 1, Shard: heldShard}),
		slices.Concat(Hold{}.Head(controller.Partition{ID: 1, Shard: heldShard}), timed(1, 2)),
		slices.Concat(Hold{}.Head(controller.Partition{ID: 1, Shard: heldShard + 1}), timed(1)),
		slices.Concat(warden.ReleaseHead(0), timed(1, 2)), warden.MoveHead(0), append(decideCommand(0, true), 0),
	} {
		r.expect(command, 0, codec.ErrMalformed)
	}
}

func TestAShardHoldsOnlySoMany(t *testing.T) {
	r := newReplica(t, 1)
	r.expect(holdCommand(1, Hold{}), 0, nil)
	for ; r.holding.end < timer.MaxHeld; r.holding.end++ {
		r.held.Add(r.holding.end, timer.Held{ID: r.holding.end, Target: 1})
	}
	r.expect(holdCommand(1, Hold{}), 0, ErrTooManyHeld)
	r.expect(moveCommand(0), 0, nil)
	r.expect(releaseCommand(0), 0, nil)
	r.expect(holdCommand(1, Hold{}), timer.MaxHeld+1, nil)
}

func drawHeldCommand(t *rapid.T) []byte {
	id, target := rapid.Int64Range(0, 5).Draw(t, "id"), rapid.SampledFrom([]controller.PartitionID{1, 2}).Draw(t, "target")
	return rapid.SampledFrom([][]byte{
		holdCommand(target, Hold{DelayMillis: id}), holdCommand(target, half), releaseCommand(id), releaseCommand(id), moveCommand(id),
		decideCommand(id, true), decideCommand(id, false), warden.PostponeCommand(id, 9, true), appendCommand(target, timed(1)),
		controller.EncodeOrder(controller.OrderDrop, []controller.PartitionID{2}),
	}).Draw(t, "command")
}

func TestRestartsAndGleanersAgreeOnHeldMessages(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steady, restless, ends := newReplica(t, 1, 2), newReplica(t, 1, 2), map[controller.PartitionID]int64{}
		gleaner := NewGleaner(func(p Piece) { ends[p.Partition] = p.Base + p.Count })
		gleaned := gleaner.NewMachine(heldShard)
		gleaned.Apply(&steady.at, controller.EncodeOrder(controller.OrderEnsure, []controller.PartitionID{1, 2}))
		for _, command := range rapid.SliceOfN(rapid.Custom(drawHeldCommand), 1, 40).Draw(t, "commands") {
			steady.at.StampMillis++
			restless.at.StampMillis++
			if a, b := steady.apply(command), restless.apply(command); !bytes.Equal(a, b) {
				t.Fatalf("the result is %x, and %x after a restart", a, b)
			}
			if gleaned.Apply(&steady.at, command); rapid.Bool().Draw(t, "restart") {
				restless.restart()
			}
		}
		from, to := []byte(statePrefix), index.PrefixEnd([]byte(statePrefix))
		if a, b := steady.dump(from, to), restless.dump(from, to); !slices.Equal(a, b) {
			t.Fatalf("the saved states differ:\n%v\n%v", a, b)
		}
		for _, p := range steady.Partitions() {
			if ends[p.ID()] != p.End() {
				t.Fatalf("partition %d ends at %d, and was gleaned up to %d", p.ID(), p.End(), ends[p.ID()])
			}
		}
		if waiting := gleaner.Waiting(); len(waiting) != steady.Held().Len() || len(gleaner.Partitions()) != 2 || gleaner.HighestCreated != 2 {
			t.Fatalf("it gleaned %+v, and partitions up to %d", waiting, gleaner.HighestCreated)
		}
	})
}

func TestALossAffectsAPartitionThatAnEarlierLossMade(t *testing.T) {
	g := NewGleaner(func(Piece) {})
	machine := g.NewMachine(heldShard)
	machine.Apply(&shard.Applying{Term: 1}, controller.EncodeOrder(controller.OrderEnsure, []controller.PartitionID{1}))
	g.Lose(heldShard) // it made partition 2
	command := slices.Concat(AppendHead(2), batch.Pack(1, batch.Record{Value: []byte("v")}.Content()))
	machine.Apply(&shard.Applying{Term: 1, Place: commitlog.Place{Length: uint32(len(command))}}, command)
	if affected := g.Lose(heldShard); !slices.Equal(affected, []controller.PartitionID{1, 2}) {
		t.Fatalf("the second loss affects %v", affected)
	}
}

func TestAGleanerFollowsHeldMessagesPastALostEntry(t *testing.T) {
	var appended []controller.PartitionID
	g := NewGleaner(func(p Piece) {
		if !IsHolding(p.Partition) && p.Base == Adrift {
			appended = append(appended, p.Partition)
		}
	})
	machine := g.NewMachine(heldShard)
	apply := func(head []byte, body string) {
		if body != "" {
			head = slices.Concat(head, batch.Pack(1, batch.Record{Value: []byte(body)}.Content()))
		}
		machine.Apply(&shard.Applying{Term: 1, Place: commitlog.Place{Length: uint32(len(head))}}, head)
	}
	hold := func(target controller.PartitionID, token uint32, body string) {
		apply(Hold{Undecided: true, Token: token}.Head(controller.Partition{ID: target, Shard: heldShard}), body)
	}
	apply(controller.EncodeOrder(controller.OrderEnsure, []controller.PartitionID{1, 2}), "")
	hold(1, 10, "zero")
	hold(1, 11, "one")
	g.Lose(heldShard) // it committed 0, decided 1, and held 2
	hold(2, 13, "three")
	hold(1, 14, "four")
	hold(1, 15, "five")
	apply(DecideCommand(heldShard, 2, 12, true), "")
	apply(DecideCommand(heldShard, 4, 14, false), "")
	apply(warden.MoveHead(5), "five")
	apply(Warden{Shard: heldShard, Term: 2}.ReleaseHead(5), "five")
	for range 2 {
		apply(warden.ReleaseHead(0), "zero")
		apply(warden.ReleaseHead(2), "two")
		apply(warden.ReleaseHead(3), "three")
	}
	var undecided []uint32
	for _, w := range g.Waiting() {
		if undecided = append(undecided, w.Token); !w.Undecided {
			t.Errorf("%+v was committed", w)
		}
	}
	if !slices.Equal(appended, []controller.PartitionID{1, 2}) || !slices.Equal(undecided, []uint32{11, 15}) || len(g.Strays()) != 1 {
		t.Errorf("it appended to %v, and left the tokens %v and %d strays", appended, undecided, len(g.Strays()))
	}
}

// Whatever the bytes, a gleaner must name only places within them.
func FuzzGleanDamage(f *testing.F) {
	fuzzseed.Add(f, append(heldCommands(), appendCommand(1, timed(1)), slices.Concat(heldCommands()...))...)
	f.Fuzz(func(t *testing.T, damaged []byte) {
		check := func(p Piece) {
			if p.Place.Segment == 1 && int(p.Place.Offset+p.Place.Length) > len(damaged) {
				t.Fatalf("%+v lies beyond %d bytes", p, len(damaged))
			}
		}
		g, place := NewGleaner(check), commitlog.Place{Segment: 1, Length: uint32(len(damaged))}
		machine := g.NewMachine(heldShard)
		for _, command := range [][]byte{
			controller.EncodeOrder(controller.OrderEnsure, []controller.PartitionID{1}), holdCommand(1, Hold{}), holdCommand(1, half),
		} {
			machine.Apply(&shard.Applying{Term: 1, Place: commitlog.Place{Length: uint32(len(command))}}, command)
		}
		at := shard.Applying{Term: 1, Place: place}
		g.Rescue(heldShard, []shard.Command{{Kind: shard.KindPartitions, Body: damaged, Applying: at}})
		g.Carve(damaged, place, 0)
		g.Lose(heldShard)
		machine.Apply(&at, damaged)
		for _, w := range g.Waiting() {
			check(w.Body)
		}
		for _, stray := range g.Strays() {
			check(stray)
		}
	})
}
