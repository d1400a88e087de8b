package lease

import (
	"time"

	"tercet/node/queue"
	"tercet/node/shard"
)

// The next leader must flag every message that this one may have delivered. So a lane grants only below a mark
// that is in the log. The mark runs ahead while consumers wait, which keeps it off their path, and falls back
// when none does, so that a failover flags few messages wrongly.

const (
	leastMarkStep = 256
	mostMarkStep  = 32768
	markLife      = time.Second
	// maxProgress is the most lanes that one command reports.
	maxProgress = 8192
)

// progress is a dispatcher's part in that. It has one command out at a time.
type progress struct {
	changed []*lane
	busy    bool
}

// laneProgress is a lane's.
type laneProgress struct {
	// reach is beyond all that may have been delivered. limit is a mark that the log is sure to have, and mark the
	// one that it is to have next.
	reach, limit, mark int64
	markStep           int64
	wantedAt, raisedAt time.Duration
	// unreported holds the messages whose tallies have changed.
	unreported queue.Spans
	changed    bool
}

func (l *lane) planMark() {
	b := l.backlog
	now := b.dispatcher.Loop.Uptime()
	// A queue of many lanes would report them all for each consumer that came.
	wanted := len(b.hungry)+len(b.asks) > 0 && (l.waiting > 0 || len(b.lanes) <= 2 || l.mark > l.reach)
	if wanted && len(b.hungry) == 0 {
		wanted = (b.asks[0].verb == opGet || b.asks[0].verb == opTake) && l.waiting > 0
	}
	switch next := l.nextOffset(); {
	case wanted:
		if l.wantedAt = now; l.mark-next > l.markStep/2 {
			return
		}
		if l.markStep = min(max(2*l.markStep, leastMarkStep), mostMarkStep); now-l.raisedAt > markLife {
			l.markStep = max(l.markStep/4, leastMarkStep)
		}
		l.mark, l.raisedAt = next+l.markStep, now
		l.report()
	case l.mark <= l.reach:
	case now-l.wantedAt < markLife:
		b.wakeIn(markLife - (now - l.wantedAt))
	default:
		l.mark, l.markStep = l.reach, 0
		l.report()
	}
}

func (l *lane) nextOffset() int64 {
	if l.waiting == 0 {
		return l.end
	}
	return max(l.ready[0].From, l.reach)
}

// report has the lane's progress written to the log.
func (l *lane) report() {
	d := l.backlog.dispatcher
	if !l.changed {
		l.changed, d.progress.changed = true, append(d.progress.changed, l)
	}
	if !d.progress.busy {
		d.progress.busy = true
		d.Loop.Later(d.submitProgress)
	}
}

func (d *Dispatcher) submitProgress() {
	count := min(len(d.progress.changed), maxProgress)
	lanes, all := d.progress.changed[:count:count], make([]queue.Progress, count)
	if d.progress.changed, d.progress.busy = d.progress.changed[count:], count > 0 && !d.closed; !d.progress.busy {
		d.progress.changed = nil
		return
	}
	for i, l := range lanes {
		l.mark = max(l.mark, l.reach)
		all[i] = queue.Progress{Queue: l.backlog.Queue, Partition: l.Partition, Used: l.backlog.used, Mark: l.mark}
		if l.backlog.RefusesOverflow {
			all[i].Leased = l.leased
		}
		for _, span := range l.unreported {
			for offset := span.From; offset < span.To; offset++ {
				all[i].Returns = append(all[i].Returns, queue.Tally{Offset: offset, Returns: l.returns.Of(offset)})
			}
		}
		l.limit, l.unreported, l.changed = min(l.limit, l.mark), nil, false
	}
	d.Submit(d.shard.ID(), shard.KindQueues, nil, queue.ProgressCommand(d.term, all), commandTimeout, func(result []byte, err error) {
		if err != nil || queue.Refusal(result) != nil {
			for i, l := range lanes {
				for _, tally := range all[i].Returns {
					l.unreported.Add(queue.One(tally.Offset))
				}
				l.report()
			}
			d.Loop.After(retryPause, d.submitProgress)
			return
		}
		for i, l := range lanes {
			l.limit = all[i].Mark
			l.backlog.schedule()
		}
		d.Loop.Later(d.submitProgress)
	})
}
