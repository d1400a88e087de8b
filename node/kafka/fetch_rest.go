package kafka

import (
	"cmp"
	"math"
	"slices"
	"time"

	"tercet/node/broker"
)

// A session's partition rests while its consumer is at its end, and knows its bounds. Fetches then leave it out, so
// that they cost as much as has changed, and not as much as the session holds. A watch rouses it.

// longestRest bounds how late a consumer hears of what no watch reports, such as a right that it has lost.
const longestRest = 5 * time.Second

// sessionRest is the part of a [fetchSession] that knows which partitions do not rest.
type sessionRest struct {
	// awake has those. The first taken of them are, in order, the partitions of the latest fetch.
	awake        []*sessionPartition
	taken, ranks int
	// wake is set while the latest fetch waits.
	wake     func()
	rousedAt time.Duration
	ended    bool
}

func (s *fetchSession) rouse(p *sessionPartition) {
	if p.cancelWatch != nil {
		p.cancelWatch()
		p.cancelWatch, s.awake = nil, append(s.awake, p)
	}
}

func (s *fetchSession) rouseAll() {
	for _, p := range s.partitions {
		s.rouse(p)
	}
}

// end leaves no watch that would keep the session in memory.
func (s *fetchSession) end() {
	s.ended = true
	s.rouseAll()
	s.wakeFetch()
}

func (s *fetchSession) wakeFetch() {
	if wake := s.wake; wake != nil {
		s.wake = nil
		wake()
	}
}

// overtaken reports whether the session has gone on without this fetch, or has ended. Nothing would wake it then.
func (f *fetching) overtaken() bool {
	return f.session != nil && (f.session.ended || !f.session.isLatest(f.request.SessionEpoch))
}

// isLatest reports whether no other fetch has overtaken the one of that epoch, on another connection.
func (s *fetchSession) isLatest(epoch int32) bool { return s.nextEpoch == epoch%math.MaxInt32+1 }

// toFetch lists the partitions that are awake and that the latest fetch lacks, with nothing answered yet.
func (s *fetchSession) toFetch() []fetchedPartition {
	partitions := make([]fetchedPartition, len(s.awake)-s.taken)
	for i, p := range s.awake[s.taken:] {
		partitions[i] = unanswered(&p.ref, p.wanted)
		partitions[i].rank = p.rank
	}
	s.taken = len(s.awake)
	return partitions
}

// news keeps the answers that the consumer has yet to hear. If the fetch of that epoch was overtaken, nothing is
// taken as heard.
func (s *fetchSession) news(epoch int32, answers []fetchedPartition) []fetchedPartition {
	if s.isLatest(epoch) {
		kept := answers[:0]
		for i, answer := range answers {
			p, bounds := s.awake[i], toldBounds{answer.errorCode == 0, answer.start, answer.stable, answer.end}
			if len(answer.batches) > 0 || !bounds.valid || bounds != p.told {
				kept = append(kept, answer)
			}
			p.told = bounds
		}
		answers = kept
	}
	slices.SortFunc(answers, func(a, b fetchedPartition) int { return cmp.Compare(a.rank, b.rank) })
	return answers
}

// rest watches a partition, if it may rest.
func (s *fetchSession) rest(p *sessionPartition, log broker.Log) bool {
	if s.ended || p.wanted.FetchOffset != log.End() || p.told != (toldBounds{true, log.Start(), log.Stable(), log.End()}) {
		return false
	}
	p.cancelWatch = log.Watch(func() {
		s.rouse(p)
		s.wakeFetch()
	})
	return true
}

// followSession takes up the partitions that have been roused, and leaves out those that may rest.
func (f *fetching) followSession() {
	s := f.session
	if s == nil || !s.isLatest(f.request.SessionEpoch) {
		return
	}
	if now := f.loop.Uptime(); now-s.rousedAt >= longestRest {
		s.rousedAt = now
		s.rouseAll()
	}
	f.partitions = append(f.partitions, s.toFetch()...)
	s.taken = 0
	for i, p := range s.awake {
		if log, ok := f.open(&f.partitions[i]); !ok || !s.rest(p, log) {
			f.partitions[s.taken], s.awake[s.taken] = f.partitions[i], p
			s.taken++
		}
	}
	f.partitions, s.awake = f.partitions[:s.taken], slices.Delete(s.awake, s.taken, len(s.awake))
}

// watchSession has wake called when a partition that rests changes, once all that the turn has changed are roused.
func (f *fetching) watchSession(wake func()) {
	s := f.session
	if s == nil {
		return
	}
	s.wake = func() { f.loop.Later(wake) }
	f.watches = append(f.watches, func() {
		if s.isLatest(f.request.SessionEpoch) {
			s.wake = nil
		}
	})
}
