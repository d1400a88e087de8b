package offline

import (
	"maps"
	"slices"

	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/queue"
	"tercet/storage/batch"
)

// findQueues lists, by name, those that were not deleted. One whose partitions are not known has none.
func (s *survey) findQueues(trusted bool) []*controller.Queue {
	st := s.state
	candidates := st.certainQueues
	if trusted {
		candidates = st.controller.Queues()
	} else if s.hints != nil && s.hints.controller != nil {
		candidates = slices.Concat(s.hints.controller.Queues(), candidates)
	}
	queues := map[exchange.Name]*controller.Queue{}
	dropped := func(p controller.Partition) bool { return st.gleaner.Partition(p.ID).Dropped }
	for _, q := range candidates {
		if rival := queues[q.Name]; !slices.ContainsFunc(q.Partitions, dropped) && (rival == nil || q.ID >= rival.ID) {
			queues[q.Name] = q
		}
	}
	if st.controller != nil && !trusted {
		certain := map[controller.QueueID]bool{}
		for _, q := range st.certainQueues {
			certain[q.ID] = true
		}
		for _, q := range st.controller.Queues() {
			if queues[q.Name] == nil && !certain[q.ID] {
				queues[q.Name] = &controller.Queue{QueueSpec: q.QueueSpec}
				s.note("which messages were in %s is lost; look for them in the topics salvaged-*", describeQueue(q))
			}
		}
	}
	return slices.SortedFunc(maps.Values(queues), func(a, b *controller.Queue) int { return a.Compare(b.Name) })
}

// ownLanes is the partitions that belong to no topic.
func ownLanes(q *controller.Queue) []controller.Partition {
	return q.Partitions[:min(q.Lanes, len(q.Partitions))]
}

func laneName(q *controller.Queue, index int) Messages {
	if q.Delays() {
		return Messages{Vhost: q.Vhost, Exchange: q.DeadLetter.Exchange}
	}
	return Messages{Vhost: q.Vhost, Queue: q.Name.Name, Partition: int32(index)}
}

func describeQueue(q *controller.Queue) string { return laneName(q, 0).owner() }

// topology lists the exchanges and the bindings. What a damaged index says is used if the log may lack some.
func (s *survey) topology() ([]*exchange.Exchange, []*exchange.Binding) {
	all := exchange.NewTable()
	for _, source := range slices.Backward(s.controllers()) {
		for _, x := range source.Exchanges().Exchanges() {
			_ = all.Declare(x) // the later of two with one name stays
		}
		for _, b := range source.Exchanges().Bindings() {
			if err := all.Bind(b); err != nil {
				s.note("a binding from exchange %q to %q in vhost %q is lost: %v", b.Source.Name, b.Destination, b.Source.Vhost, err)
			}
		}
	}
	return all.Exchanges(), all.Bindings()
}

// unsettled returns the messages among some that are live or dying.
func unsettled(lane *queue.Lane, among queue.Span) queue.Spans {
	spans := lane.Live(among)
	for _, fate := range queue.Deaths {
		for _, dying := range lane.DyingOf(fate).Within(among) {
			spans.Add(dying)
		}
	}
	return spans
}

// readLane gives take every intact batch of one of a queue's own partitions that has a message that is not
// settled, and reports the rest. Original is its offset in the lane's own numbering, unless it is adrift.
func (s *survey) readLane(q *controller.Queue, index int, take func(offset, original int64, b batch.Batch) error) (*reading, error) {
	lane, _ := s.state.laneOf(q, q.Partitions[index])
	r := &reading{survey: s, name: laneName(q, index), lane: lane, take: take}
	return r, r.run(q.Partitions[index].ID)
}

// verifyQueues reads the messages of those that have a replica here.
func (s *survey) verifyQueues() error {
	exchanges, bindings := s.topology()
	s.Exchanges, s.Bindings = len(exchanges), len(bindings)
	for _, q := range s.queues {
		if !q.Delays() {
			s.Queues++
		}
		for index, p := range ownLanes(q) {
			if s.state.queues[p.Shard] == nil {
				continue
			}
			if _, err := s.readLane(q, index, func(_, _ int64, _ batch.Batch) error { return nil }); err != nil {
				return err
			}
		}
	}
	for _, letter := range s.state.letters() {
		if !s.state.gleaner.WasDropped(letter.Target) {
			s.QueuedMessages++
		}
	}
	return nil
}
