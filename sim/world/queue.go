package world

import "time"

// A task is something that happens. The frequent kinds are records that are scheduled again and
// again, so that they cost no allocation.
type task interface{ run() }

type call func()

func (c call) run() { c() }

type event struct {
	at    time.Duration
	order uint64 // breaks ties: first scheduled, first run
	task  task
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.order < other.order
}

// An eventQueue is a binary heap. container/heap would allocate for every event.
type eventQueue struct {
	events []event
	pushed uint64
}

func (q *eventQueue) hasDue(deadline time.Duration) bool {
	return len(q.events) > 0 && q.events[0].at <= deadline
}

func (q *eventQueue) push(at time.Duration, t task) {
	q.pushed++
	added := event{at: at, order: q.pushed, task: t}
	q.events = append(q.events, added)
	q.siftUp(len(q.events)-1, added)
}

func (q *eventQueue) siftUp(hole int, e event) {
	for hole > 0 {
		parent := (hole - 1) / 2
		if !e.before(&q.events[parent]) {
			break
		}
		q.events[hole] = q.events[parent]
		hole = parent
	}
	q.events[hole] = e
}

func (q *eventQueue) pop() event {
	size := len(q.events) - 1
	first, last := q.events[0], q.events[size]
	q.events[size] = event{}
	q.events = q.events[:size]
	if size == 0 {
		return first
	}
	hole := 0
	for child := 1; child < size; child = 2*hole + 1 {
		if child+1 < size && q.events[child+1].before(&q.events[child]) {
			child++
		}
		q.events[hole] = q.events[child]
		hole = child
	}
	q.siftUp(hole, last)
	return first
}
