package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tercet/node/api"
)

// A clock is reported once it is certainly further than MaxSkew from the median. Beyond graveSkew its node no longer
// believes it, and guesses the time from what it last heard of the others'.
const (
	MaxSkew   = time.Second
	graveSkew = time.Minute
)

// median is the node with the middle clock, or the earlier of two, as the cluster takes it.
func (e *Evidence) median() Node {
	nodes := e.answered()
	if len(nodes) == 0 {
		return Node{}
	}
	slices.SortStableFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Ahead, b.Ahead) })
	return nodes[(len(nodes)-1)/2]
}

// ClusterTime turns a reading of the asker's clock into one of the median clock.
func (e *Evidence) ClusterTime(own time.Time) time.Time { return own.Add(e.median().Ahead) }

func (e *Evidence) checkClocks() []api.Finding {
	r, nodes, median := &report{check: api.CheckClocks}, e.answered(), e.median()
	var widest time.Duration
	for _, n := range nodes {
		ahead, doubt := n.Ahead-median.Ahead, n.Doubt+median.Doubt
		if n.id() == median.id() {
			continue
		}
		widest = max(widest, ahead.Abs()+doubt)
		summary := fmt.Sprintf("node %d's clock is %s node %d's", n.id(), Skew(ahead), median.id())
		advice := fmt.Sprintf("Run NTP on node %d.", n.id())
		if len(nodes) == 2 {
			advice = "Run NTP on both: either may be the wrong one."
		}
		switch certain := ahead.Abs() - doubt; {
		case certain > graveSkew:
			r.add(api.Failing, []int32{n.id()}, summary, advice+" A node so far off goes by a guess at the others' time, which can cut any delay short.")
		case certain > MaxSkew:
			r.add(api.Degraded, []int32{n.id()}, summary, advice+" Delays, expiry and lag in seconds can be off by as much.")
		}
	}
	if len(nodes) < 2 {
		return r.orElse("there is no other node's clock to compare with")
	}
	return r.orElse(fmt.Sprintf("the clocks of %d nodes are within %s of their median", len(nodes), Span(max(widest, time.Millisecond))))
}

// Skew is as in "5s ahead of".
func Skew(ahead time.Duration) string {
	if ahead < 0 {
		return Span(ahead) + " behind"
	}
	return Span(ahead) + " ahead of"
}
