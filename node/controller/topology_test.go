package controller

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/exchange"
)

func TestRefusedTopologyChangesNothing(t *testing.T) {
	r := newRig(t, genesisOf(3, 2))
	r.do(create("a", 1, 1), queue("q", lanes(MaxLanes)), declare("x", exchange.Exchange{}), bind("x", "q"))
	for want, commands := range map[error][]Command{
		errMalformed: {
			{Topology: &Topology{}}, queue("n", lanes(0)), queue("n", lanes(-1)), queue("n", lanes(MaxLanes+1)),
			queue("n", reading("a"), lanes(1)), queue("n", replicas(-1)),
			{Topology: &Topology{CreateExchange: &exchange.Exchange{Name: named("n"), Type: "novel", Delays: true}}},
		},
		ErrQueueExists:      {queue("q", replicas(2))},
		ErrUnknownTopic:     {queue("n", reading("b"))},
		ErrUnknownQueue:     {bind("x", "n"), bind("x", "x")},
		exchange.ErrExists:  {declare("x", exchange.Exchange{Delays: true}), declare("amq.direct", exchange.Exchange{})},
		exchange.ErrUnknown: {bind("n", "q"), link("x", "q")},
		exchange.ErrInUse:   {deleteExchange("x", true)},
	} {
		for _, command := range commands {
			r.wantRefusal(command, want)
		}
	}
	before := r.state()
	r.do(deleteQueue(999), deleteExchange("n", true), unbind(bind("n", "n")), bind("x", "q"))
	wantEqual(t, "the state after changes that were already made", r.state(), before)
}

func TestADelayingExchangeHasAQueueForAsLongAsItLasts(t *testing.T) {
	owner := Owner{lifeOf1, 1}
	for name, test := range map[string]struct {
		command Command
		left    []string
	}{
		"it is deleted":               {deleteExchange("x", false), []string{"q"}},
		"its last binding is removed": {unbind(bind("x", "q")), []string{"q"}},
		"its last queue is deleted":   {deleteQueue(1), nil},
		"its last queue is released":  {release(owner), nil},
	} {
		r := newRig(t, genesisOf(1, 1))
		r.do(queue("q", ownedBy(owner)), declare("x", exchange.Exchange{Delays: true, AutoDelete: true}), bind("x", "q"))
		r.restart()
		held := r.Queue(DelayQueue(named("x")))
		wantEqual(t, "which queues delay", []bool{held.Delays(), r.Queue(named("q")).Delays()}, []bool{true, false})
		wantEqual(t, "where its messages go", held.DeadLetter, &DeadLetter{Exchange: "x"})
		r.wantRefusal(deleteQueue(held.ID), exchange.ErrInUse)
		r.do(test.command)
		wantEqual(t, name, r.names(), test.left)
	}
}

// These are in logs and checkpoints, so a later release must still read them.
func TestTheStoredFormsOfTopology(t *testing.T) {
	full := func(s *QueueSpec) {
		s.Replicas, s.FromStart, s.Durable, s.Arguments, s.Stream = 2, true, true, []byte{1}, &Retention{Millis: 3, Bytes: 4}
		s.DeadLetter = &DeadLetter{Exchange: "x", Key: new(""), Insist: true}
		s.Policy = Policy{
			MaxLength: new(int64(0)), MaxBytes: new(int64(1)), RefusesOverflow: true, TTLMillis: new(int64(2)),
			MaxReturns: new(int64(3)), IdleMillis: new(int64(4)), AutoDelete: true, SingleActive: true, Order: TwoToOne,
		}
	}
	binding := link("x", "y")
	b := binding.Topology.Bind
	b.Key, b.Arguments, b.Any, b.Criteria = "k", []byte{1}, true, []exchange.Criterion{{Header: []byte{2}, Value: []byte{3}}}
	x := exchange.Exchange{Durable: true, AutoDelete: true, Internal: true, Delays: true, Alternate: new(""), Arguments: []byte{1}}
	for stored, command := range map[string]Command{
		`"create_queue":{"vhost":"/","name":"q","lanes":1,"replicas":2,"from_start":true,"durable":true,` +
			`"owner":{"node":1,"number":50,"connection":9},"policy":{"max_length":0,"max_bytes":1,"refuses_overflow":true,` +
			`"ttl_millis":2,"max_returns":3,"idle_millis":4,"auto_delete":true,"single_active":true,"order":2},` +
			`"dead_letter":{"exchange":"x","key":"","insist":true},"stream":{"millis":3,"bytes":4},` +
			`"arguments":"AQ=="}`: queue("q", ownedBy(Owner{lifeOf1, 9}), full),
		`"create_exchange":{"vhost":"/","name":"x","type":"direct","durable":true,"auto_delete":true,"internal":true,` +
			`"delays":true,"alternate":"","arguments":"AQ=="}`: declare("x", x),
		`"bind":{"source":{"vhost":"/","name":"x"},"destination":"y","to_exchange":true,"key":"k","arguments":"AQ==",` +
			`"criteria":[{"header":"Ag==","value":"Aw=="}],"any":true}`: binding,

		`"unbind":{"source":{"vhost":"/","name":"x"},"destination":"q"}`: unbind(bind("x", "q")),
		`"delete_exchange":{"vhost":"/","name":"x","if_unused":true}`:    deleteExchange("x", true),
		`"delete_queue":7`: deleteQueue(7),
		`"release":{"node":1,"number":50,"connection":9}`:                  release(Owner{lifeOf1, 9}),
		`"arrive":{"node":1,"number":50,"peers":[{"node":2,"number":50}]}`: arrive(lifeOf1, lifeOf2),
		`"arrive":{"node":1,"number":7,"replaces":50}`:                     succeed(lifeOf1, Life{1, 7}),
		`"depart":{"node":1,"number":50}`:                                  depart(lifeOf1),
	} {
		var read Command
		must(t, decode([]byte("\x01{\"topology\":{"+stored+"}}"), &read))
		wantEqual(t, stored, read.Topology, command.Topology)
	}
}

func drawAnyCommand(t *rapid.T) Command {
	if rapid.IntRange(0, 3).Draw(t, "about a topic") == 3 {
		return drawCommand(t)
	}
	names, flag := rapid.SampledFrom([]string{"a", "b", "c"}), rapid.Bool()
	name, other := names.Draw(t, "name"), names.Draw(t, "other")
	lives := rapid.SampledFrom([]Life{lifeOf1, lifeOf2, {Node: 1, Number: 7}})
	owner := Owner{lives.Draw(t, "life"), rapid.Uint64Range(1, 2).Draw(t, "connection")}
	x := exchange.Exchange{Durable: flag.Draw(t, "durable"), AutoDelete: flag.Draw(t, "auto-delete"), Delays: flag.Draw(t, "delays")}
	count := rapid.IntRange(1, 4).Draw(t, "count")
	return rapid.SampledFrom([]Command{
		bind(name, other), declare(name, x), queue(name, reading(other)), create(name, int32(count), Default),
		queue(name, ownedBy(owner)), queue(name, transient, lanes(count), replicas(count)), link(name, other),
		bind(name, other), grow(name, int32(count)+2), unbind(bind(name, other)), unbind(link(name, other)),
		deleteQueue(QueueID(rapid.IntRange(1, 12).Draw(t, "id"))), deleteExchange(name, flag.Draw(t, "if unused")),
		release(owner), depart(owner.Life), arrive(owner.Life, lives.Draw(t, "peer")),
		succeed(lives.Draw(t, "earlier"), owner.Life, lives.Draw(t, "peer")),
	}).Draw(t, "command")
}

// wantWhole checks that whatever the machine refers to exists.
func (r *rig) wantWhole() {
	table := r.Exchanges()
	for _, b := range table.Bindings() {
		if table.Exchange(b.Source) == nil || b.ToExchange && table.Exchange(b.To()) == nil || !b.ToExchange && r.Queue(b.To()) == nil {
			r.t.Fatalf("%+v has lost an end", b)
		}
	}
	unmatched := 0
	for _, x := range table.Exchanges() {
		if wantEqual(r.t, "an exchange has a queue", r.Queue(DelayQueue(x.Name)) != nil, x.Delays); x.Delays {
			unmatched--
		}
	}
	for _, q := range r.Queues() {
		if q.Delays() {
			unmatched++
		}
		if q.Topic != nil {
			wantEqual(r.t, "a reader's partitions", q.Partitions, r.TopicByID(*q.Topic).Partitions)
		}
	}
	wantEqual(r.t, "delay queues without an exchange", unmatched, 0)
}

// holdings lists each shard's partitions and subscriptions, as the machine has them.
func (m *Machine) holdings() (all []string) {
	for _, topic := range m.Topics() {
		for _, p := range topic.Partitions {
			all = append(all, fmt.Sprintf("%d/partitions %d ", p.Shard, p.ID))
		}
	}
	for _, q := range m.Queues() {
		for _, p := range q.Partitions {
			all = append(all, fmt.Sprintf("%d/queues %d reads %d", p.Shard, q.ID, p.ID))
			if q.Topic == nil {
				all = append(all, fmt.Sprintf("%d/partitions %d ", p.Shard, p.ID))
			}
		}
	}
	slices.Sort(all)
	return all
}

// ordered lists the same, as the orders have left them. No order may repeat an earlier one.
func (r *rig) ordered() (all []string) {
	for _, listener := range slices.Sorted(maps.Keys(r.heard)) {
		for _, order := range r.heard[listener] {
			verb, list, _ := strings.Cut(order, " ")
			if verb == "subscribe" {
				var subscriptions []Subscription
				must(r.t, json.Unmarshal([]byte(list), &subscriptions))
				for _, s := range subscriptions {
					for _, id := range s.Partitions {
						all = append(all, fmt.Sprintf("%s %d reads %d", listener, s.Queue, id))
					}
				}
				continue
			}
			for id := range strings.FieldsSeq(strings.Trim(list, "[]")) {
				if item := listener + " " + id + " "; verb == "ensure" {
					all = append(all, item)
				} else {
					all = slices.DeleteFunc(all, func(held string) bool { return strings.HasPrefix(held, item) })
				}
			}
		}
	}
	slices.Sort(all)
	return all
}

func TestReplicasAndShardsAgreeOnTopologyWheneverTheyRestart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steady, restless := newRig(t, genesisOf(3, 2)), newRig(t, genesisOf(3, 2))
		var a, b Result
		for range 50 {
			command := drawAnyCommand(t)
			a, b = steady.submit(command.Encode()), restless.submit(command.Encode())
			wantEqual(t, "the result", b.Err, a.Err)
			if rapid.IntRange(0, 5).Draw(t, "restart") == 0 {
				restless.restart()
			}
			wantEqual(t, "the state", restless.state(), steady.state())
			steady.wantWhole()
		}
		restless.restart()
		wantEqual(t, "how many keys are saved", len(restless.saved()),
			1+len(steady.Shards())+len(steady.Topics())+len(steady.names()))
		steady.obey(a)
		restless.obey(b)
		wantEqual(t, "orders", restless.heard, steady.heard)
		wantEqual(t, "what the shards hold", fmt.Sprint(steady.ordered()), fmt.Sprint(steady.holdings()))
	})
}
