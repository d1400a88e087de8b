package checker

import "slices"

// A cursor is one group's place in one partition.
type cursor struct {
	group     string
	partition Partition
}

// checkHolders finds partitions that were given to two clients in one generation.
func checkHolders(h *History, v *verdict) {
	type seat struct {
		cursor
		generation int32
	}
	holders := map[seat]*Assignment{}
	for i := range h.assignments {
		given := &h.assignments[i]
		for _, partition := range given.Partitions {
			at := seat{cursor{given.Group, partition}, given.Generation}
			if other := holders[at]; other != nil && other.Client != given.Client {
				v.broken(OneHolder, "generation %d of group %s gave %s to %s at %s, and to %s at %s",
					given.Generation, given.Group, partition,
					other.Client, seconds(other.At), given.Client, seconds(given.At))
			}
			holders[at] = given
		}
	}
}

// checkGroupProgress finds members that resumed beyond all that their group had received. A group starts
// at offset 0, may receive a message again after a rebalance, and may jump to the partition's start.
func checkGroupProgress(h *History, v *verdict) {
	reached := map[cursor]int64{}
	for _, poll := range h.polls {
		if poll.Group == "" || h.subscription(poll.Group) != nil {
			continue
		}
		at := cursor{poll.Group, poll.Partition}
		isStart := func(r StartRead) bool {
			return r.Partition == poll.Partition && r.Offset == poll.From && r.End <= poll.Start
		}
		if poll.From > reached[at] && !slices.ContainsFunc(h.startReads, isStart) {
			v.broken(GroupSeesAll, "%s read %s from offset %d at %s, but group %s had only reached %d",
				poll.Client, poll.Partition, poll.From, seconds(poll.End), poll.Group, reached[at])
		}
		reached[at] = max(reached[at], poll.From+int64(len(poll.Records)))
	}
}
