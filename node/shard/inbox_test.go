package shard

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"tercet/storage/codec"
)

// The network may repeat, reorder and lose envelopes and receipts, and either end may restart.
func TestAnInboxAppliesEachCommandOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := new(inbox)
		var network []*envelope
		boot, acknowledged := uint64(1), uint64(0) // the sender's state
		var newestBoot, next uint64                // what the receiver should have reached
		for range rapid.IntRange(1, 100).Draw(t, "steps") {
			switch rapid.SampledFrom([]rune("ssssssddddddrb")).Draw(t, "step") {
			case 'r':
				var w codec.Writer
				in.encode(&w)
				in = decodeInbox(codec.NewReader(w.Buf))
			case 'b':
				boot, acknowledged = boot+1, 0
			case 's':
				network = append(network, &envelope{
					boot: boot, first: acknowledged + rapid.Uint64Range(0, 3).Draw(t, "in flight"),
					acknowledged: acknowledged,
					commands:     make([]command, rapid.IntRange(1, 4).Draw(t, "commands")),
				})
			}
			if len(network) == 0 {
				continue
			}
			e := network[len(network)-1-rapid.IntRange(0, len(network)-1).Draw(t, "age")]
			if e.boot > newestBoot {
				newestBoot, next = e.boot, 0
			}
			end, acceptable := e.first+uint64(len(e.commands)), e.boot == newestBoot && e.first <= next
			answer := in.accept(e, func(i int) []byte {
				if number := e.first + uint64(i); !acceptable || number != next {
					t.Fatalf("applied %d of boot %d, at %d of boot %d", number, e.boot, next, newestBoot)
				}
				next++
				return fmt.Append(nil, e.boot, next-1)
			})
			if acceptable != (answer != nil) || acceptable && next < end {
				t.Fatalf("%+v got %+v, with %d applied", e, answer, next)
			}
			if acceptable && uint64(len(in.results)) > next-e.acknowledged {
				t.Fatalf("%d results are kept, for %d to %d", len(in.results), e.acknowledged, next)
			}
			if !acceptable || e.boot != boot || e.first > acknowledged || rapid.Bool().Draw(t, "lost") {
				continue
			}
			for ; acknowledged < end; acknowledged++ {
				got := answer.results[acknowledged-answer.first]
				if string(got) != fmt.Sprint(boot, acknowledged) {
					t.Fatalf("the result of %d in boot %d is %q", acknowledged, boot, got)
				}
			}
		}
	})
}

func TestAnOutboxKeepsWhatIsNotDelivered(t *testing.T) {
	r := &Replica{applied: 9}
	at := &Applying{outbox: &r.outbox}
	for at.Index = 5; at.Index <= 7; at.Index++ {
		at.Send(1, KindPartitions, []byte{byte(at.Index)})
	}
	at.Send(2, KindGroups, []byte{8})
	for _, step := range []struct {
		delivery
		left        int
		undelivered string
	}{
		{delivery{target: 3, next: 9}, 3, "[5 6 7 10]"},
		{delivery{target: 1, next: 2}, 1, "[7 10]"},
		{delivery{target: 1, next: 1}, 1, "[7 10]"},
		{delivery{target: 1, next: 9}, 0, "[10]"},
	} {
		r.outbox.trim(step.delivery)
		var w codec.Writer
		r.outbox.queues.get(1).encode(&w)
		r.outbox.queues.set(1, decodeOutQueue(codec.NewReader(w.Buf)))
		var undelivered []uint64
		for index := range uint64(11) {
			if !r.Delivered(index, KindPartitions) {
				undelivered = append(undelivered, index)
			}
		}
		if at.Undelivered(1) != step.left || fmt.Sprint(undelivered) != step.undelivered {
			t.Errorf("after %+v: %d left, of entries %v", step.delivery, at.Undelivered(1), undelivered)
		}
	}
	if first := r.outbox.queues.get(1).first; first != 3 || r.Delivered(8, KindGroups) {
		t.Errorf("the next number is %d, want 3, with the other target still waiting", first)
	}
}

// A reform can lose commands whose results the sender has, and so will never send again.
func TestAnInboxSkipsWhatAReformLost(t *testing.T) {
	in := &inbox{boot: 1, next: 2, results: [][]byte{{0}, {1}}}
	applied := 0
	accept := func(first, acknowledged uint64) *receipt {
		e := &envelope{boot: 1, first: first, acknowledged: acknowledged, commands: make([]command, 2)}
		return in.accept(e, func(i int) []byte { applied++; return []byte{byte(first) + byte(i)} })
	}
	if accept(7, 5) != nil {
		t.Error("an envelope overtook commands that the sender still has")
	}
	for range 2 {
		if answer := accept(5, 5); answer == nil || fmt.Sprint(answer.results) != "[[5] [6]]" {
			t.Fatalf("got %+v", answer)
		}
	}
	if accept(2, 2); applied != 2 || in.next != 7 {
		t.Errorf("%d commands were applied, and the next is %d", applied, in.next)
	}
}
