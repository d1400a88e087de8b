package offline

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tercet/node"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/storage/batch"
)

const (
	// later is added to the numbers of the messages that follow the checkpoint.
	later = 100
	// nowhere is a shard that never takes its letters.
	nowhere shard.ID = 999
	// bodyBytes is the size of each numbered message.
	bodyBytes = 408
)

func named(name string) exchange.Name { return exchange.Name{Vhost: "/", Name: name} }

func durable(name string, edit func(*controller.QueueSpec)) controller.QueueSpec {
	spec := controller.QueueSpec{Name: named(name), Lanes: 1, Durable: true, Replicas: 3, Arguments: []byte(name)}
	if edit != nil {
		edit(&spec)
	}
	return spec
}

func bind(source, destination string) *exchange.Binding {
	return &exchange.Binding{Source: named(source), Destination: destination, Key: "k"}
}

// A stocker gives queues one command at a time, so that each has an entry to itself.
type stocker struct {
	*holder
	out    *queueWriter
	queues map[string]*controller.Queue
	// offsets has where each numbered message went, and ends where each partition's next will.
	offsets map[int]int64
	ends    map[controller.PartitionID]int64
}

// newStocker has a node with one shard, and the topic "t".
func newStocker(t *testing.T, dir string) *stocker {
	w := run(t, dir, func(config *node.Config) { config.SegmentBytes, config.ShardsPerClass = 4<<20, 1 })
	out, err := w.openQueues()
	must(t, err)
	return &stocker{
		holder: newHolder(t, w, "t"), out: out, queues: map[string]*controller.Queue{},
		offsets: map[int]int64{}, ends: map[controller.PartitionID]int64{},
	}
}

func (s *stocker) declare(plan topologyPlan) {
	steps := []topologyPlan{{exchanges: plan.exchanges}}
	for some := range slices.Chunk(plan.queues, len(plan.queues)/20+1) { // unless they are many, each has its own entry
		steps = append(steps, topologyPlan{queues: some})
	}
	for _, step := range append(steps, topologyPlan{bindings: plan.bindings}) {
		made, err := s.out.declare(step)
		must(s.t, err)
		for _, q := range made {
			s.queues[q.Name.Name] = q
		}
	}
}

func (s *stocker) lane(name string) laneTarget {
	return laneTarget{queue: s.queues[name], Partition: s.queues[name].Partitions[0]}
}

func pack(numbers ...int) batch.Batch {
	var contents []batch.Content
	for _, number := range numbers {
		contents = append(contents, batch.Record{Value: []byte(label("m", int64(number)) + strings.Repeat(".", 400))}.Content())
	}
	return batch.Pack(1, contents...)
}

// put appends one batch, or offers it to a queue that has a limit on bytes.
func (s *stocker) put(to laneTarget, numbers ...int) (refusal error) {
	route := queue.Append(to.Partition)
	if to.queue != nil && to.queue.Policy.MaxBytes != nil {
		route = queue.Offer(to.queue.ID, to.Partition, bodyBytes, false)
	}
	s.do(func(_ *broker.Broker, done func(error)) {
		s.out.refill.Submit(route, pack(numbers...), writeTimeout, func(err error) {
			refusal = err
			done(nil)
		})
	})
	for i := 0; i < len(numbers) && refusal == nil; i++ {
		s.offsets[numbers[i]] = s.ends[to.ID]
		s.ends[to.ID]++
	}
	return refusal
}

func (s *stocker) putEach(to laneTarget, numbers ...int) {
	for _, number := range numbers {
		must(s.t, s.put(to, number))
	}
}

func (s *stocker) command(to laneTarget, command func(term uint64) []byte) {
	s.out.toQueues(to, command)
	must(s.t, s.wait())
}

func (s *stocker) settlement(to laneTarget, fate queue.Fate, numbers ...int) func(uint64) []byte {
	one := queue.Settlement{Queue: to.queue.ID, Partition: to.ID, Fate: fate, Bytes: int64(bodyBytes * len(numbers))}
	for _, number := range numbers {
		one.Spans.Add(queue.One(s.offsets[number]))
	}
	return func(term uint64) []byte {
		one.Term = term
		return queue.SettleCommand([]queue.Settlement{one})
	}
}

func (s *stocker) settle(to laneTarget, fate queue.Fate, numbers ...int) {
	s.command(to, s.settlement(to, fate, numbers...))
}

// move dead-letters a message, as one whose number is higher by 50.
func (s *stocker) move(from laneTarget, number int, routes ...queue.Route) {
	s.settle(from, queue.Rejected, number)
	s.command(from, func(term uint64) []byte {
		v := queue.Move{Term: term, Queue: from.queue.ID, Partition: from.ID, Offset: s.offsets[number], Last: true, Routes: routes}
		return slices.Concat(v.Head(), pack(number+50))
	})
}

func stuck(route queue.Route) queue.Route {
	route.Shard = nowhere
	return route
}

func (s *stocker) stock(base int) {
	work, capped, reader := s.lane("work"), s.lane("capped"), s.lane("reader")
	must(s.t, s.put(work, base+1, base+2, base+3))
	s.putEach(work, base+4, base+5, base+6, base+7, base+8)
	s.command(work, func(term uint64) []byte {
		returns := queue.Tallies{{Offset: s.offsets[base+2], Returns: 2}}
		return queue.ProgressCommand(term, []queue.Progress{{Queue: work.queue.ID, Partition: work.ID, Mark: s.offsets[base+4], Returns: returns}})
	})
	s.settle(work, queue.Done, base+1, base+3, base+5)
	s.settle(work, queue.Expired, base+6)
	s.move(work, base+7, queue.Append(s.lane("dead").Partition))

	s.putEach(capped, base+10, base+11)
	if base > 0 && s.put(capped, base+12) == nil {
		s.t.Fatal("a full queue took a message")
	}
	s.settle(capped, queue.Done, base+10)

	s.putEach(laneTarget{Partition: s.queues["ranked"].Partitions[1]}, base+20)
	s.putEach(s.lane("ranked"), base+21)
	s.putEach(s.lane("stream"), base+25, base+26)
	s.putEach(laneTarget{Partition: reader.Partition}, base+30, base+31)
	s.settle(reader, queue.Done, base+31)
	s.putEach(s.lane("brief"), base+35)
	s.putEach(s.lane("transient"), base+36)
	s.putEach(s.lane("deleted"), base+37)

	delays := s.lane("\ndelaying")
	s.out.hold(delays, pack(base+40), partition.Hold{DueMillis: farAhead})
	s.move(work, base+8, stuck(queue.Offer(s.queues["dead"].ID, s.lane("dead").Partition, bodyBytes, false)),
		stuck(queue.Append(s.lane("deleted").Partition)))
}

func (s *stocker) checkpoint() {
	s.do(func(_ *broker.Broker, done func(error)) {
		s.node.Audit(func(_ []node.ShardAudit, err error) { done(err) })
	})
}

// crash returns a directory as a crash would have left it.
func (s *stocker) crash(dir string) string {
	crashed := s.t.TempDir()
	must(s.t, os.CopyFS(crashed, os.DirFS(dir)))
	must(s.t, s.stop())
	return crashed
}

func populateQueues(t *testing.T) string {
	dir := t.TempDir()
	s := newStocker(t, dir)
	s.putEach(laneTarget{Partition: s.topic.Partitions[0]}, 29)
	type spec = controller.QueueSpec
	s.declare(topologyPlan{
		exchanges: []*exchange.Exchange{
			{Name: named("delaying"), Type: exchange.Topic, Durable: true, Delays: true}, {Name: named("fleeting"), Type: exchange.Fanout},
		},
		queues: []spec{
			{Name: controller.DelayQueue(named("delaying"))},
			durable("work", func(q *spec) { q.Policy.MaxReturns, q.DeadLetter = new(int64(5)), &controller.DeadLetter{} }),
			durable("dead", nil), durable("deleted", nil), durable("ranked", func(q *spec) { q.Lanes = 2 }),
			durable("capped", func(q *spec) { q.Policy.MaxBytes, q.Policy.RefusesOverflow = new(int64(3*bodyBytes)), true }),
			durable("stream", func(q *spec) { q.Stream = &controller.Retention{Millis: -1, Bytes: -1} }),
			durable("brief", func(q *spec) {
				q.Policy.TTLMillis, q.Policy.MaxLength, q.Policy.IdleMillis = new(int64), new(int64), new(int64)
			}),
			durable("transient", func(q *spec) { q.Durable = false }),
			durable("exclusive", func(q *spec) { q.Owner = &controller.Owner{Life: controller.Life{Node: 1, Number: 1}} }),
			durable("reader", func(q *spec) { q.Lanes, q.Topic = 0, &s.topic.ID }),
		},
		bindings: []*exchange.Binding{bind("delaying", "work"), bind("fleeting", "work"), bind("amq.direct", "transient")},
	})
	s.stock(0)
	s.checkpoint()
	s.stock(later)
	s.out.trim(s.lane("stream"), 1)
	s.changeTopology(controller.Topology{DeleteQueue: s.queues["deleted"].ID})
	s.declare(topologyPlan{
		queues:   []spec{durable("new", nil)},
		bindings: []*exchange.Binding{bind("amq.direct", "new"), {Source: named("amq.topic"), Destination: "delaying", ToExchange: true}},
	})
	s.putEach(s.lane("new"), later+45)
	return s.crash(dir)
}

// describe gives each queue's messages, a lane at a time, and the rest of the topology. After a message's number,
// "*" says that it counts as redelivered, a digit how often it came back, and "+" that it is dying.
func describe(t *testing.T, dir string) map[string]string {
	s, err := openSurvey(dir, false, filepath.Join(t.TempDir(), "catalog"))
	must(t, err)
	defer s.close()
	must(t, s.replay(false))
	found, topics := map[string]string{}, s.topics()
	add := func(key string, item any) { found[key] = strings.TrimSpace(fmt.Sprint(found[key], " ", item)) }
	list := func(key string, id controller.PartitionID, lane *queue.Lane) {
		add(key, "")
		_, err := s.read(&controller.Topic{Partitions: []controller.Partition{{ID: id}}}, 0, func(base int64, b batch.Batch) error {
			return b.Each(func(delta int32, _ int64, content batch.Content) bool {
				offset := base + int64(delta)
				switch number := fmt.Sprint(numberOf(content.Value())); {
				case key == "stream":
					add(key, fmt.Sprint(number, "@", offset))
				case lane.DyingOf(queue.Expired).Has(offset) || lane.DyingOf(queue.Rejected).Has(offset):
					add(key, number+"+")
				case lane.Live(queue.One(offset)) == nil:
				case offset < lane.Mark:
					add(key, strings.TrimSuffix(fmt.Sprint(number, "*", lane.Returns.Of(offset)), "0"))
				default:
					add(key, number)
				}
				return true
			})
		})
		must(t, err)
	}
	for _, topic := range topics {
		list("topic "+topic.Name, topic.Partitions[0].ID, &queue.Lane{})
	}
	for _, q := range s.queues {
		for _, p := range q.Partitions {
			lane, _ := s.state.laneOf(q, p)
			if list(q.Name.Name, p.ID, lane); q.Policy.MaxBytes != nil {
				add(q.Name.Name, fmt.Sprint("of size ", float64(lane.Bytes)/bodyBytes))
			}
		}
		if !q.Delays() && q.Vhost != "" && string(q.Arguments) != q.Name.Name {
			t.Errorf("queue %q has the arguments %q", q.Name.Name, q.Arguments)
		}
	}
	must(t, s.readHeld(topics, func(h partition.Waiting, b batch.Batch) error {
		key := "held for a topic"
		if q := s.state.controller.QueueOfPartition(h.Target); q != nil {
			key = q.Name.Name
		}
		add(key, fmt.Sprint(numberOf(b), " due ", h.DueMillis >= farAhead))
		return nil
	}))
	exchanges, bindings := s.topology()
	for _, x := range exchanges {
		add("exchanges", x.Name.Name)
	}
	for _, b := range bindings {
		add("bindings", b.Source.Name+">"+b.Destination)
	}
	if len(s.Problems) > 0 {
		t.Errorf("the new directory is damaged: %v", s.Problems)
	}
	return found
}

func salvageQueues(t *testing.T, dir string) (_ *Report, target string) {
	before, target := digest(t, dir), filepath.Join(t.TempDir(), "new")
	report, err := Salvage(dir, target, false)
	must(t, err)
	if digest(t, dir) != before {
		t.Error("the salvage changed its source")
	}
	return report, target
}

func noted(report *Report, text string) bool {
	return slices.ContainsFunc(report.Notes, func(note string) bool { return strings.Contains(note, text) })
}
