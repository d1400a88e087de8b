package controller

import (
	"testing"

	"tercet/node/exchange"
)

var lifeOf1, lifeOf2 = Life{Node: 1, Number: 50}, Life{Node: 2, Number: 50}

// livelyRig has two nodes running, whose connections own queues.
func livelyRig(t *testing.T) *rig {
	r := newRig(t, genesisOf(3, 1))
	r.do(arrive(lifeOf2), arrive(lifeOf1, lifeOf2), queue("durable"), queue("transient", transient),
		queue("1a", ownedBy(Owner{lifeOf1, 1})), queue("1b", ownedBy(Owner{lifeOf1, 1})),
		queue("1c", ownedBy(Owner{lifeOf1, 2})), queue("2a", ownedBy(Owner{lifeOf2, 1})))
	r.restart()
	return r
}

func TestOwnedQueuesGoWithTheirOwner(t *testing.T) {
	nextOf1, both := Life{Node: 1, Number: 7}, []Life{lifeOf1, lifeOf2}
	all := []string{"durable", "transient", "1a", "1b", "1c", "2a"}
	for name, test := range map[string]struct {
		command       Command
		left          []string
		lives, owning []Life
	}{
		"a connection closes":     {release(Owner{lifeOf1, 1}), []string{"durable", "transient", "1c", "2a"}, both, both},
		"one of another life":     {release(Owner{nextOf1, 1}), all, both, both},
		"a node vanishes":         {depart(lifeOf1), []string{"durable", "transient", "2a"}, both, both[1:]},
		"another life vanishes":   {depart(nextOf1), all, both, both},
		"an arrival is repeated":  {arrive(lifeOf1), all, both, both},
		"a new node joins":        {arrive(Life{3, 1}, lifeOf1), all, []Life{lifeOf1, lifeOf2, {3, 1}}, both},
		"a node restarts":         {succeed(lifeOf1, nextOf1, lifeOf2), []string{"durable", "transient", "2a"}, []Life{nextOf1, lifeOf2}, both[1:]},
		"it finds only new lives": {succeed(lifeOf1, nextOf1, Life{2, 8}), []string{"durable", "2a"}, []Life{nextOf1, lifeOf2}, both[1:]},
	} {
		r := livelyRig(t)
		r.do(test.command)
		r.restart()
		wantEqual(t, name, r.names(), test.left)
		wantEqual(t, name+": lives", r.Lives(), test.lives)
		wantEqual(t, name+": lives with queues", r.OwningLives(), test.owning)
	}
}

func TestALateArrivalSparesTheLifeThatFollowedIt(t *testing.T) {
	brief, current := Life{Node: 1, Number: 7}, Life{Node: 1, Number: 8}
	r := livelyRig(t)
	r.do(succeed(lifeOf1, current, lifeOf2), queue("new", ownedBy(Owner{current, 1})))
	r.restart()
	r.wantRefusal(succeed(lifeOf1, brief), ErrStaleArrival)
	r.wantRefusal(arrive(lifeOf1, lifeOf2), ErrStaleArrival) // a repeat of one that was applied
	r.do(succeed(lifeOf1, current))
	wantEqual(t, "what is left", r.names(), []string{"durable", "transient", "2a", "new"})
}

func TestALifeThatALateArrivalOvertookArrivesAtItsNextTry(t *testing.T) {
	brief, current := Life{Node: 1, Number: 7}, Life{Node: 1, Number: 8}
	r := livelyRig(t)
	r.do(succeed(lifeOf1, brief, lifeOf2))
	r.wantRefusal(succeed(lifeOf1, current, lifeOf2), ErrStaleArrival)
	wantEqual(t, "the last lives", []uint64{r.LastLife(1), r.LastLife(2), r.LastLife(3)}, []uint64{brief.Number, lifeOf2.Number, 0})
	r.do(succeed(brief, current, lifeOf2))
	wantEqual(t, "lives", r.Lives(), []Life{current, lifeOf2})
}

func TestALifeKeepsWhatItMadeBeforeItsArrival(t *testing.T) {
	r := newRig(t, genesisOf(1, 1))
	r.do(queue("q", ownedBy(Owner{lifeOf1, 1})), arrive(lifeOf1))
	wantEqual(t, "what is left", r.names(), []string{"q"})
}

func TestOnlyWhatIsDurableOutlastsAnOutageOfEveryNode(t *testing.T) {
	r := livelyRig(t)
	r.do(
		declare("kept", exchange.Exchange{Durable: true}), bind("kept", "durable"), bind("kept", "transient"),
		declare("lost", exchange.Exchange{Delays: true}), bind("lost", "durable"), link("kept", "lost"),
		declare("idle", exchange.Exchange{Durable: true, AutoDelete: true}), bind("idle", "transient"),
	)
	nextOf1, nextOf2 := Life{Node: 1, Number: 7}, Life{Node: 2, Number: 7}
	r.do(succeed(lifeOf1, nextOf1, nextOf2), queue("new", transient), succeed(lifeOf2, nextOf2, nextOf1))
	r.restart()
	wantEqual(t, "what is left", r.names(), []string{"durable", "new", "kept:", "kept>durable"})
}

func TestAVanishedNodeCostsAShardOneOrderOfEachKind(t *testing.T) {
	r := livelyRig(t)
	r.obey(r.do(bind("amq.direct", "1a")))
	clear(r.heard)
	r.obey(r.do(depart(lifeOf1)))
	wantEqual(t, "orders", r.heard, map[string][]string{"1/queues": {"unsubscribe [3 4 5]"}, "1/partitions": {"drop [3 4 5]"}})
}
