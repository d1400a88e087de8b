package checker

import (
	"slices"
	"time"
)

// The promises about `tercet doctor`.
const (
	DoctorAnswers = "a node that runs answers a checkup, with or without a quorum"
	DoctorFinds   = "a checkup names a node that is down, a lost quorum and a wrong clock"
	DoctorIsFair  = "a checkup blames no clock that is right, and no quorum once all is calm"
)

const (
	// checkupPatience covers three rounds of questions that time out.
	checkupPatience = 10 * time.Second
	// Clocks further apart than mustFindSkew must be reported, and those within mayFindSkew must not.
	mustFindSkew, mayFindSkew = 3 * time.Second, 900 * time.Millisecond
)

// A Checkup is what one node said of its cluster, and what was true throughout.
type Checkup struct {
	Node int32
	Span
	// Answered is unset if it was given up, though the node still ran.
	Answered bool
	// QuorumsFailing and QuorumsHealthy are the verdict on those. BlamedNodes and BlamedClocks are the nodes that the
	// findings on quorums and on clocks name.
	QuorumsFailing, QuorumsHealthy bool
	BlamedNodes, BlamedClocks      []int32
	// Said is the findings, for a violation's detail.
	Said string

	// Nodes counts the cluster's, and Down lists those that had been down for long enough to be noticed.
	Nodes int
	Down  []int32
	// Calm is set if no fault had been in force for long enough to recover.
	Calm bool
	// LeastSkew and MostSkew bound how far apart the clocks were.
	LeastSkew, MostSkew time.Duration
}

// RecordCheckup records one that has ended.
func (h *History) RecordCheckup(c Checkup) { h.checkups = append(h.checkups, c) }

func checkCheckups(h *History, v *verdict) {
	for _, c := range h.checkups {
		broken := func(promise, truth string, values ...any) {
			v.broken(promise, "at %s, node %d said %q, and "+truth, append([]any{seconds(c.Start), c.Node, c.Said}, values...)...)
		}
		if took := c.End - c.Start; !c.Answered || took > checkupPatience {
			broken(DoctorAnswers, "took %v or more", took)
			continue
		}
		if slices.ContainsFunc(c.Down, func(node int32) bool { return !slices.Contains(c.BlamedNodes, node) }) ||
			2*len(c.Down) >= c.Nodes && !c.QuorumsFailing {
			broken(DoctorFinds, "nodes %v of %d were down", c.Down, c.Nodes)
		}
		if c.Calm && c.LeastSkew > mustFindSkew && len(c.BlamedClocks) == 0 {
			broken(DoctorFinds, "the clocks were %v apart", c.LeastSkew)
		}
		if c.MostSkew < mayFindSkew && len(c.BlamedClocks) > 0 {
			broken(DoctorIsFair, "the clocks were within %v", c.MostSkew)
		}
		if c.Calm && !c.QuorumsHealthy {
			broken(DoctorIsFair, "all was calm")
		}
	}
}
