package lease

import (
	"testing"
	"time"

	"tercet/node/controller"
	"tercet/node/queue"
)

func TestAcknowledgementsShareCommandsUntilSomebodyWaits(t *testing.T) {
	const count = 50
	s := newScene(t, controller.Policy{})
	s.publish(count)
	k := s.nodes[1].consume(count, Terms{})
	s.await("all have come", func() bool { return len(k.held) == count })
	s.commands = 0
	for _, d := range k.held[2:] {
		k.SettleSoon(d)
		s.pass(2 * latency)
	}
	s.pass(settlePace + latency)
	wantEqual(t, "what is live", s.lane().Live(queue.Span{To: count}), queue.Spans{{To: 2}})
	if most := int(2*latency*count/settlePace) + 2; s.commands > most {
		t.Fatalf("they took %d commands, and %d would do", s.commands, most)
	}

	for _, d := range k.held[:2] {
		began, ended := s.loop.Uptime(), time.Duration(0)
		k.SettleSoon(d)
		s.pass(latency / 2)
		k.Afterwards(func() { ended = s.loop.Uptime() })
		s.await("it is settled", func() bool { return ended != 0 })
		if ended-began > settlePace/2 {
			t.Fatalf("one that was awaited took %v", ended-began)
		}
	}
}

func TestCreditRisesInStepsAndReachesAllOfTheRoom(t *testing.T) {
	const room = 400
	s := newScene(t, controller.Policy{})
	k := s.nodes[1].consume(room, Terms{})
	s.tells = 0
	for i := range 100 {
		s.publish(1)
		s.await("it has come", func() bool { return len(k.got) > i })
		k.left++
		k.Wake()
	}
	if s.tells > 5 {
		t.Fatalf("100 messages took %d tells", s.tells)
	}
	s.publish(2 * room)
	s.await("its room is full", func() bool { return k.left == 0 })
	s.pass(recallDelay / 2)
	wantEqual(t, "how many are leased", s.lane().leased.Count, 100+room)
}
