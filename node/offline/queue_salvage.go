package offline

import (
	"fmt"
	"math"
	"slices"

	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/storage/batch"
)

// A queueCopy takes exchanges, bindings and queues into the new node, after the topics.
type queueCopy struct {
	*survey
	out *queueWriter
	// These have where the topics' partitions went, by their own ids and by their topics'.
	moves  map[controller.PartitionID]moved
	topics map[controller.TopicID][]moved
	// lanes has where the queues' own partitions went, and leftOut those that went nowhere.
	lanes   map[controller.PartitionID]laneTarget
	leftOut map[controller.PartitionID]bool
}

func (s *survey) copyQueues(w *writer, moves map[controller.PartitionID]moved, topics map[controller.TopicID][]moved) (*queueCopy, error) {
	c := &queueCopy{
		survey: s, moves: moves, topics: topics,
		lanes: map[controller.PartitionID]laneTarget{}, leftOut: map[controller.PartitionID]bool{},
	}
	exchanges, bindings := s.topology()
	letters := s.state.letters()
	if len(s.queues)+len(exchanges)+len(bindings)+len(letters) == 0 {
		return c, nil
	}
	if s.state.controller == nil || s.state.controllerLossy {
		s.note("some changes to the metadata are lost, so queues, exchanges and bindings may be missing, or back after their deletion")
	}
	var err error
	if c.out, err = w.openQueues(); err != nil {
		return nil, err
	}
	made, err := c.out.declare(c.choose(exchanges, bindings, letters))
	if err != nil {
		return nil, err
	}
	for i, q := range s.queues {
		if err := c.fill(q, made[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", describeQueue(q), err)
		}
	}
	for _, letter := range letters {
		c.deliver(letter)
	}
	return c, w.wait()
}

// choose keeps what outlasts a restart, narrows the survey's queues to those, and reports the rest.
func (c *queueCopy) choose(exchanges []*exchange.Exchange, bindings []*exchange.Binding, letters []partition.Letter) (plan topologyPlan) {
	pending := map[controller.PartitionID]int64{}
	for _, h := range c.state.gleaner.Waiting() {
		pending[h.Target]++
	}
	for _, letter := range letters {
		pending[letter.Target]++
	}
	hasExchange, hasQueue := map[exchange.Name]bool{}, map[exchange.Name]bool{}
	for _, x := range exchanges {
		if x.Durable {
			plan.exchanges, hasExchange[x.Name] = append(plan.exchanges, x), true
			hasQueue[controller.DelayQueue(x.Name)] = x.Delays
		}
	}
	transient := 0
	c.queues = slices.DeleteFunc(c.queues, func(q *controller.Queue) bool {
		spec := q.QueueSpec
		switch {
		case q.Delays() && !hasQueue[q.Name]:
			c.leaveOut(q, pending)
			return true
		case !q.Durable || q.Owner != nil:
			transient++
			c.leaveOut(q, pending)
			return true
		case q.Topic != nil && c.topics[*q.Topic] == nil:
			c.add(Problem{Cause: describeQueue(q) + " is lost, since the topic that it read cannot be named"})
			return true
		case q.Topic != nil:
			// It is made after its topic has been filled, and then settles what it had passed.
			spec.Topic, spec.FromStart = &c.topics[*q.Topic][0].topic.ID, true
		}
		if plan.queues, hasQueue[q.Name] = append(plan.queues, spec), true; !q.Delays() {
			c.Queues++
		}
		return false
	})
	exists := func(name exchange.Name) bool { return name.BuiltIn() || hasExchange[name] }
	for _, b := range bindings {
		if exists(b.Source) && (b.ToExchange && exists(b.To()) || !b.ToExchange && hasQueue[b.To()]) {
			plan.bindings = append(plan.bindings, b)
		}
	}
	c.Exchanges, c.Bindings = len(plan.exchanges), len(plan.bindings)
	if transient+len(exchanges)-c.Exchanges+len(bindings)-c.Bindings > 0 {
		c.note("left out, as at any restart: transient or exclusive queues: %d; transient exchanges: %d; bindings that lose an end: %d",
			transient, len(exchanges)-c.Exchanges, len(bindings)-c.Bindings)
	}
	return plan
}

func (c *queueCopy) leaveOut(q *controller.Queue, pending map[controller.PartitionID]int64) {
	var count int64
	for _, p := range ownLanes(q) {
		lane, _ := c.state.laneOf(q, p)
		count += unsettled(lane, c.state.gleaner.Partition(p.ID).Span).Count() + pending[p.ID]
		c.leftOut[p.ID] = true
	}
	if count > 0 {
		c.note("%s does not outlast a restart, and is left out with its messages: %d", describeQueue(q), count)
	}
}

// fill gives a new queue the messages of an old one, and what that knew of them.
func (c *queueCopy) fill(old, made *controller.Queue) error {
	repeats, elsewhere := false, false
	for index, p := range made.Partitions {
		to := laneTarget{queue: made, Partition: p}
		lane, whole, left := &queue.Lane{}, false, remainder{}
		if index < len(old.Partitions) {
			lane, whole = c.state.laneOf(old, old.Partitions[index])
			elsewhere = elsewhere || c.state.queues[old.Partitions[index].Shard] == nil
		}
		switch {
		case old.Topic != nil:
			move := c.topics[*old.Topic][index]
			left.add(lane, queue.Span{To: move.safe}, 0)
			left.add(unknownLane, queue.Span{From: move.safe, To: move.end}, 0)
			left.end, whole = move.end, whole && move.safe == move.end
		case index < len(old.Partitions):
			c.lanes[old.Partitions[index].ID] = to
			sure, err := c.fillLane(old, index, to, lane, &left)
			if err != nil {
				return err
			}
			whole = whole && sure
		}
		if made.Stream != nil {
			continue
		}
		if !whole && len(left.kept) > 0 {
			repeats, left.mark = true, left.end
		}
		c.out.settle(to, left)
	}
	if elsewhere {
		c.note("this node has no replica of some or all of %s; other nodes may have its messages", describeQueue(old))
	}
	if repeats {
		c.note("%s may have messages again that had been settled, refused or dead-lettered", describeQueue(old))
	}
	return nil
}

// fillLane keeps offsets as a topic does. It reports whether it knew those of every batch.
func (c *queueCopy) fillLane(old *controller.Queue, index int, to laneTarget, lane *queue.Lane, left *remainder) (sure bool, _ error) {
	sure = true
	r, err := c.readLane(old, index, func(offset, original int64, b batch.Batch) error {
		known := lane
		if original == partition.Adrift {
			known, original, sure = unknownLane, offset, false
		}
		span := queue.Span{From: original, To: original + int64(b.Count())}
		left.add(known, span, offset-original)
		c.out.skip(to, left.end, offset)
		left.end = offset + int64(b.Count())
		live := known.Live(span)
		return c.out.append(to, b, func(delta int32) bool { return live.Has(original + int64(delta)) })
	})
	if err != nil || old.Stream == nil {
		return sure, err
	}
	c.out.skip(to, left.end, r.next)
	c.out.trim(to, c.state.gleaner.Partition(old.Partitions[index].ID).From)
	if r.renumbered != none {
		c.Renumbered = append(c.Renumbered, r.name.span(r.renumbered, r.next))
	}
	return sure, nil
}

// deliver takes a dead letter the rest of its way.
func (c *queueCopy) deliver(letter partition.Letter) {
	to, found := c.lanes[letter.Target]
	if move, toTopic := c.moves[letter.Target]; toTopic {
		to, found = laneTarget{Partition: move.topic.Partitions[move.index]}, true
	}
	switch {
	case c.leftOut[letter.Target] || c.state.gleaner.WasDropped(letter.Target):
		return
	case !found && c.trusted && c.state.controller.WasDropped(letter.Target):
		return
	case !found:
		c.add(Problem{Cause: "a dead letter is lost, since the queue that it was on its way to cannot be named"})
		return
	case letter.Hold != nil:
		c.out.hold(to, letter.Batch, *letter.Hold)
	default:
		_ = c.out.append(to, letter.Batch, func(int32) bool { return true }) // the writer keeps its first failure
	}
	c.QueuedMessages++
}

// unknownLane stands in for messages whose offsets are lost: each is live, and may have been delivered.
var unknownLane = &queue.Lane{Mark: math.MaxInt64}

// A remainder is what a lane is to know of its messages, in the new numbering.
type remainder struct {
	end, mark int64
	// kept has those that are live or dying.
	kept    queue.Spans
	dying   [len(queue.Deaths)]queue.Spans
	returns queue.Tallies
}

// add takes on what a lane knows of some messages, which follow all before them and move up by the shift.
func (m *remainder) add(lane *queue.Lane, among queue.Span, shift int64) {
	shifted := func(span queue.Span) queue.Span { return queue.Span{From: span.From + shift, To: span.To + shift} }
	for _, span := range unsettled(lane, among) {
		m.kept.Add(shifted(span))
	}
	for i, fate := range queue.Deaths {
		for _, span := range lane.DyingOf(fate).Within(among) {
			m.dying[i].Add(shifted(span))
		}
	}
	if reach := min(lane.Mark, among.To); reach > among.From {
		m.mark = reach + shift
	}
	for _, tally := range lane.Returns.Within(among) {
		m.returns.Set(queue.Tally{Offset: tally.Offset + shift, Returns: tally.Returns})
	}
}
