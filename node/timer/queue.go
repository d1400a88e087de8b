package timer

import (
	"cmp"
	"container/heap"
)

// minStaleTurns is how many turns of messages that have gone a queue keeps before it weeds them out.
const minStaleTurns = 1024

// A Queue gives a schedule's messages as they fall due, and those of one moment in the order of their
// arrival. Only a leader keeps one.
//
// Every held message has a turn, unless it has been taken and not yet put back. It may have several.
type Queue struct {
	schedule *Schedule
	turns    turns
}

type turn struct{ millis, id int64 }

type turns []turn

func (t turns) Len() int      { return len(t) }
func (t turns) Swap(i, j int) { t[i], t[j] = t[j], t[i] }
func (t *turns) Push(x any)   { *t = append(*t, x.(turn)) }

func (t turns) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(t[i].millis, t[j].millis), cmp.Compare(t[i].id, t[j].id)) < 0
}

func (t *turns) Pop() any {
	*t = (*t)[:len(*t)-1]
	return nil
}

// OpenQueue returns a queue that follows the schedule until it is closed.
func (s *Schedule) OpenQueue() *Queue {
	s.queue = &Queue{schedule: s}
	s.queue.rebuild()
	return s.queue
}

// Close frees the queue.
func (q *Queue) Close() { q.schedule.queue, q.turns = nil, nil }

func (q *Queue) rebuild() {
	q.turns = make(turns, 0, q.schedule.count)
	for h := range q.schedule.All {
		q.turns = append(q.turns, turn{h.DueMillis, h.ID})
	}
	heap.Init(&q.turns)
}

func (q *Queue) add(id, millis int64) {
	switch {
	case q == nil:
	case len(q.turns) > 2*q.schedule.count+minStaleTurns:
		q.rebuild()
	default:
		heap.Push(&q.turns, turn{millis, id})
	}
}

// Take returns the next message that is due.
func (q *Queue) Take(nowMillis int64) (Held, bool) {
	for len(q.turns) > 0 && q.turns[0].millis <= nowMillis {
		id := q.turns[0].id
		heap.Pop(&q.turns)
		if h, held := q.schedule.Get(id); held && h.DueMillis <= nowMillis {
			return h, true
		}
	}
	if q.schedule.count == 0 {
		q.turns = nil
	}
	return Held{}, false
}

// PutBack gives a message that was taken another turn, if it is still held and has not been given one.
func (q *Queue) PutBack(taken Held, millis int64) {
	if h, held := q.schedule.Get(taken.ID); held && h.DueMillis == taken.DueMillis && q.schedule.queue == q {
		q.add(h.ID, max(millis, h.DueMillis))
	}
}
