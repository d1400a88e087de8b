package group

import (
	"cmp"
	"slices"
	"sort"

	"tercet/node/controller"
)

// The assignors that a consumer may ask for.
const (
	uniformAssignor = "uniform"
	rangeAssignor   = "range"
)

// maxLevelingWork ends the sweeps over overlapping subscriptions, even if another would improve the balance.
const maxLevelingWork = 200_000

// A pool is the topics that have the same subscribers. Members are numbers, and rise.
type pool struct {
	topics  []*controller.Topic
	members []int
}

// assignRanges cuts each topic into one run for each member, so topics of a pool that are equal in size
// are cut alike.
func assignRanges(pools []pool, members int) [][]Partition {
	targets := make([][]Partition, members)
	for _, p := range pools {
		for _, topic := range p.topics {
			each, extra := len(topic.Partitions)/len(p.members), len(topic.Partitions)%len(p.members)
			for seat, next := 0, 0; next < len(topic.Partitions); seat++ {
				member := p.members[seat]
				for end := (seat+1)*each + min(seat+1, extra); next < end; next++ {
					targets[member] = append(targets[member], Partition{topic.ID, int32(next)})
				}
			}
		}
	}
	return targets
}

// A deal is a pool's partitions: each member's share, and those that nobody has.
type deal struct {
	members []int
	shares  [][]Partition
	free    []Partition
}

// assignUniformly evens out the members' loads, and moves a partition only to do that.
func assignUniformly(pools []pool, previous [][]Partition) [][]Partition {
	owners := map[Partition]int{}
	for member, partitions := range previous {
		for _, p := range partitions {
			owners[p] = member
		}
	}
	loads, deals := make([]int, len(previous)), make([]deal, len(pools))
	for i, p := range pools {
		deals[i] = p.keep(owners, loads)
	}
	// Those with the least choice go first, and the others fill in around them.
	slices.SortStableFunc(deals, func(a, b deal) int { return cmp.Compare(len(a.members), len(b.members)) })
	for moved, work := true, 0; moved && work < maxLevelingWork; {
		moved = false
		for i := range deals {
			moved = deals[i].level(loads) || moved
			work += len(deals[i].members)
		}
	}
	targets := make([][]Partition, len(previous))
	for _, d := range deals {
		for seat, member := range d.members {
			targets[member] = append(targets[member], d.shares[seat]...)
		}
	}
	return targets
}

// keep leaves each partition with its owner, if that is still in the pool.
func (p pool) keep(owners map[Partition]int, loads []int) deal {
	var partitions []Partition
	for _, topic := range p.topics {
		for index := range topic.Partitions {
			partitions = append(partitions, Partition{topic.ID, int32(index)})
		}
	}
	// In this order, any run of partitions takes evenly from the topics.
	slices.SortFunc(partitions, func(a, b Partition) int { return cmp.Or(cmp.Compare(a.Index, b.Index), a.compare(b)) })
	d := deal{members: p.members, shares: make([][]Partition, len(p.members))}
	for _, partition := range partitions {
		owner, owned := owners[partition]
		if seat, subscribed := slices.BinarySearch(p.members, owner); owned && subscribed {
			d.shares[seat] = append(d.shares[seat], partition)
			loads[owner]++
		} else {
			d.free = append(d.free, partition)
		}
	}
	return d
}

// level gives every member its quota, and reports whether that changed anything.
func (d *deal) level(loads []int) (moved bool) {
	quotas := d.quotas(loads)
	for seat, member := range d.members {
		loads[member] += quotas[seat] - len(d.shares[seat])
		if share := d.shares[seat]; len(share) > quotas[seat] {
			d.shares[seat], d.free = share[:quotas[seat]], append(d.free, share[quotas[seat]:]...)
		}
	}
	moved = len(d.free) > 0
	for seat, quota := range quotas {
		lacking := quota - len(d.shares[seat])
		d.shares[seat], d.free = append(d.shares[seat], d.free[:lacking]...), d.free[lacking:]
	}
	return moved
}

// quotas pours the pool's partitions over what its members have from other pools, like water.
func (d *deal) quotas(loads []int) []int {
	total, elsewhere := len(d.free), make([]int, len(d.members))
	for seat, member := range d.members {
		total += len(d.shares[seat])
		elsewhere[seat] = loads[member] - len(d.shares[seat])
	}
	level := sort.Search(slices.Min(elsewhere)+total, func(level int) bool {
		needed := 0
		for _, load := range elsewhere {
			needed += max(0, level+1-load)
		}
		return needed > total
	})
	quotas := make([]int, len(d.members))
	for seat, load := range elsewhere {
		quotas[seat] = max(0, level-load)
		total -= quotas[seat]
	}
	// What is left over goes first to those who would otherwise give one up.
	for _, mustHave := range []bool{true, false} {
		for seat, load := range elsewhere {
			if total > 0 && load+quotas[seat] == level && (!mustHave || len(d.shares[seat]) > quotas[seat]) {
				quotas[seat]++
				total--
			}
		}
	}
	return quotas
}
