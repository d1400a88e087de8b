package checker

import "slices"

// An agreement compares the digests that replicas report for each index of a shard.
type agreement struct {
	first map[shardIndex]testimony
	// conflicts holds the first of each shard: all later indexes usually differ too.
	conflicts []conflict
}

type shardIndex struct {
	shard        uint32
	epoch, index uint64
}

type testimony struct {
	node   int32
	digest uint64
}

type conflict struct {
	shardIndex
	earlier, later testimony
}

func (a *agreement) record(node int32, at shardIndex, digest uint64) {
	if a.first == nil {
		a.first = map[shardIndex]testimony{}
	}
	later := testimony{node, digest}
	earlier, seen := a.first[at]
	if !seen {
		a.first[at] = later
		return
	}
	sameShard := func(c conflict) bool { return c.shard == at.shard }
	if earlier.digest != digest && !slices.ContainsFunc(a.conflicts, sameShard) {
		a.conflicts = append(a.conflicts, conflict{at, earlier, later})
	}
}

func (a *agreement) check(v *verdict, difference string) {
	for _, c := range a.conflicts {
		v.broken(ReplicasAgree, "nodes %d and %d %s at index %d of shard %d, epoch %d (digests %016x and %016x)",
			c.earlier.node, c.later.node, difference, c.index, c.shard, c.epoch, c.earlier.digest, c.later.digest)
	}
}
