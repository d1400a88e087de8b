package lease

import (
	"slices"
	"time"

	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/storage/batch"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

const (
	maxBurials = 4
	// One burial reads so many bytes, and stops taking on messages when their copies have maxBuried.
	burialRead  = 256 << 10
	maxBuried   = 1 << 20
	maxMoves    = 1024
	burialRetry = 100 * time.Millisecond
)

// A Letter is one form of a dead message, and the ways that it is to take.
type Letter struct {
	Body   batch.Batch
	Routes []queue.Route
}

// A burial sends some of one lane's dying messages on. It is driven by replicated state alone, so whatever one
// fails to do, the next does.
type burial struct {
	*lane
	moves      []move
	unanswered int
	failed     bool
}

type move struct {
	queue.Move
	body batch.Batch
	// follows is set on all but a message's first. It may settle the message, so those before it must have succeeded.
	follows bool
}

// dying spans the lane's dying messages.
func (l *lane) dying() queue.Span {
	span := queue.Span{From: never}
	for _, fate := range queue.Deaths {
		if all := l.DyingOf(fate); len(all) > 0 && all[len(all)-1].To > l.start {
			first := all[slices.IndexFunc(all, func(s queue.Span) bool { return s.To > l.start })]
			span = queue.Span{From: min(span.From, max(first.From, l.start)), To: max(span.To, all[len(all)-1].To)}
		}
	}
	return span
}

func (b *backlog) bury() {
	d := b.dispatcher
	if !b.DeadLetters || b.isBurying {
		return
	}
	at := slices.IndexFunc(b.lanes, func(l *lane) bool { return l.dying().From != never })
	if at < 0 {
		return
	}
	if left := b.buryAfter - d.Loop.Uptime(); left > 0 {
		b.wakeIn(left)
		return
	}
	if b.isBurying = d.burials.enter(b, &b.waitsToBury); !b.isBurying {
		return
	}
	round := &burial{lane: b.lanes[at]}
	span := round.dying()
	d.shard.Refresh(func(err error) {
		if round.failed = err != nil || d.closed; round.failed {
			round.proceed()
			return
		}
		d.read(round.lane, span, burialRead, func(messages []Message, gap queue.Span, err error) {
			if round.failed = err != nil || d.closed || b.ended; !round.failed {
				round.plan(messages, gap)
			}
			round.proceed()
		})
	})
}

func (r *burial) plan(messages []Message, gap queue.Span) {
	d, bytes := r.backlog.dispatcher, 0
	last := func(offset int64) queue.Move {
		return queue.Move{Term: d.term, Queue: r.backlog.Queue, Partition: r.Partition, Offset: offset, Last: true}
	}
	if gap.From < gap.To {
		r.moves = append(r.moves, move{Move: last(gap.From)})
	}
	for _, m := range messages {
		at := slices.IndexFunc(queue.Deaths[:], func(fate queue.Fate) bool { return r.DyingOf(fate).Has(m.Offset) })
		if at < 0 {
			continue
		}
		letters, err := d.shard.Letters(r.backlog.Queue, queue.Deaths[at], m)
		if err != nil || bytes >= maxBuried || len(r.moves) >= maxMoves {
			break
		}
		first := len(r.moves)
		for _, letter := range letters {
			bytes += len(letter.Body) * len(letter.Routes)
			for routes := range slices.Chunk(letter.Routes, min(max(maxBuried/len(letter.Body), 1), queue.MaxRoutes)) {
				next := move{Move: last(m.Offset), body: letter.Body, follows: len(r.moves) > first}
				next.Routes, next.Last = routes, false
				r.moves = append(r.moves, next)
			}
		}
		if len(r.moves) == first {
			r.moves = append(r.moves, move{Move: last(m.Offset)})
		}
		r.moves[len(r.moves)-1].Last = true
	}
	r.failed = len(r.moves) == 0
}

func (r *burial) proceed() {
	b := r.backlog
	d := b.dispatcher
	for len(r.moves) > 0 && !r.failed && !d.closed {
		next := r.moves[0]
		blocked := slices.ContainsFunc(next.Routes, func(to queue.Route) bool { return !d.shard.HasRoom(to.Shard) })
		switch {
		case r.unanswered > 0 && (next.follows || blocked):
			return
		case blocked && next.follows: // to start again would repeat the copies that have gone
			d.Loop.After(retryPause, r.proceed)
			return
		case blocked:
			r.failed = true
		default:
			r.moves = r.moves[1:]
			r.submit(next)
		}
	}
	if r.unanswered > 0 {
		return
	}
	if r.failed {
		b.buryAfter = d.Loop.Uptime() + burialRetry
	}
	d.Loop.Later(func() {
		b.isBurying = false
		d.burials.leave(func(b *backlog) *bool { return &b.waitsToBury })
		b.schedule()
	})
}

func (r *burial) submit(next move) {
	d := r.backlog.dispatcher
	var afterwards []queue.Route
	if failpoint.Bug("settle-before-dead-letter") {
		afterwards, next.Routes = next.Routes, nil
	}
	r.unanswered++
	d.Submit(d.shard.ID(), shard.KindQueues, next.Head(), next.body, commandTimeout, func(result []byte, err error) {
		if r.unanswered--; err != nil || queue.Refusal(result) != nil {
			r.failed = true
		} else if len(next.Routes) > 0 {
			d.Probe.Mark(probe.DeadLettered)
		}
		for _, to := range afterwards {
			d.Submit(to.Shard, to.Kind, to.Head, next.body, commandTimeout, func([]byte, error) {})
		}
		r.proceed()
	})
}
