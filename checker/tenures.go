package checker

import "time"

// OneOwner is the promise that [Tenure]s are checked for.
const OneOwner = "no partition has two owners in a group"

// A Tenure is one member's unbroken hold on a partition, in a group whose coordinator moves partitions one by one.
// A member that has been removed cannot know it, so a tenure counts only as far as a coordinator has vouched for it.
type Tenure struct {
	Client, Group string
	Partition     Partition
	// Incarnation tells the topic from another of the same name.
	Incarnation [16]byte
	// Granted is the request whose answer brought the partition.
	Granted Span
	// Vouched is when the member began its latest heartbeat or commit that succeeded while it held the partition.
	Vouched time.Duration
}

// RecordTenure records one that has begun. The client keeps Vouched up to date.
func (h *History) RecordTenure(t *Tenure) { h.tenures = append(h.tenures, t) }

// checkTenures finds partitions that were granted to one member in the middle of another's tenure.
func checkTenures(h *History, v *verdict) {
	type seat struct {
		cursor
		incarnation [16]byte
	}
	seatOf := func(t *Tenure) seat { return seat{cursor{t.Group, t.Partition}, t.Incarnation} }
	tenures := map[seat][]*Tenure{}
	for _, t := range h.tenures {
		tenures[seatOf(t)] = append(tenures[seatOf(t)], t)
	}
	for _, held := range h.tenures {
		for _, other := range tenures[seatOf(held)] {
			inside := held.Granted.End < other.Granted.Start && other.Granted.End < held.Vouched
			if inside && !h.inWindow(Span{held.Granted.Start, held.Vouched}) {
				v.broken(OneOwner, "group %s gave %s to %s %s, but %s had it from %s until at least %s", held.Group, held.Partition,
					other.Client, other.Granted, held.Client, seconds(held.Granted.End), seconds(held.Vouched))
			}
		}
	}
}
