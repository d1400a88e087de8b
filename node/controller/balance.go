package controller

import (
	"cmp"
	"slices"
	"strconv"

	"tercet/node/shard"
	"tercet/transport/failpoint"
)

// maxArrivals is how many replicas one node is given to copy at a time.
const maxArrivals = 4

// A Weather is what the controller's leader knows besides the metadata.
type Weather struct {
	Alive, Full func(node int32) bool
	// Led reports whether a shard has a leader. One that has none cannot move.
	Led func(shard.ID) bool
}

// A balancer drafts moves. Only they are replicated, so a release may plan differently.
//
// Partitions are dealt evenly to the shards of a class, so it evens out each class by itself.
type balancer struct {
	*Machine
	Weather
	// fit lists the nodes that may be given a replica.
	fit []int32
	// arrivals and replicas count, for each node, those that it is copying and all that it has.
	arrivals, replicas map[int32]int
	racks              map[int32]string
	moves              []Move
}

// A class names the shards that are balanced against each other.
type class struct {
	replication       int
	unclean, assigned bool
}

// PlanMoves returns the next moves towards an even cluster, in which no shard depends on one rack or on a node that
// is going. There are none when it is even, or when those under way must end first.
func (m *Machine) PlanMoves(weather Weather) []Move {
	b := &balancer{Machine: m, Weather: weather, arrivals: map[int32]int{}, replicas: map[int32]int{}, racks: map[int32]string{}}
	calm := true
	for _, n := range m.Nodes() {
		id := n.ID.Node()
		if b.racks[id] = n.rackOrOwn(); failpoint.Bug("ignore-racks") {
			b.racks[id] = n.Address
		}
		switch {
		case !n.usable():
		case n.Address == "" || !weather.Alive(id):
			calm = false // what is even without it would not be once it is back
		case !weather.Full(id):
			b.fit = append(b.fit, id)
		}
	}
	classes := [][]Shard{{m.Council()}}
	position := map[class]int{}
	for _, s := range m.shards {
		key := class{replication: len(s.Replicas), unclean: s.Unclean, assigned: s.Assigned}
		if m.isDefault(s) {
			key = class{}
		}
		if position[key] == 0 {
			position[key], classes = len(classes), append(classes, nil)
		}
		classes[position[key]] = append(classes[position[key]], s)
		for _, node := range s.Nodes() {
			if b.replicas[node]++; s.Moving() && !slices.Contains(s.Former, node) {
				b.arrivals[node]++
			}
		}
	}
	for _, shards := range classes {
		for i := range shards {
			b.mend(shards, i, calm)
		}
	}
	for _, shards := range classes[1:] {
		if calm && !shards[0].Assigned && !slices.ContainsFunc(shards, b.needsMending) {
			b.evenReplicas(shards)
			b.evenLeaders(shards)
		}
	}
	return b.moves
}

// rackOrOwn puts a node that names no rack in one of its own.
func (n Node) rackOrOwn() string { return cmp.Or(n.Rack, "\x00"+strconv.Itoa(int(n.ID.Node()))) }

// wanted is how many seats a shard should have.
func (b *balancer) wanted(s Shard) int {
	serving := b.serving()
	switch {
	case s.ID != shard.ControllerID && !b.isDefault(s):
		return min(len(s.Replicas), len(serving))
	case s.ID != shard.ControllerID || len(serving) < maxControllerVoters:
		return min(maxDefaultReplication, len(serving))
	}
	// Five voters survive the loss of a rack only if none has three of them.
	sizes, spread := map[string]int{}, 0
	for _, n := range serving {
		if sizes[n.rackOrOwn()]++; sizes[n.rackOrOwn()] <= maxControllerVoters/2 {
			spread++
		}
	}
	if len(sizes) >= maxDefaultReplication && spread < maxControllerVoters {
		return maxDefaultReplication
	}
	return maxControllerVoters
}

func (b *balancer) isUsable(node int32) bool {
	n, known := b.Node(node)
	return known && n.usable()
}

func (b *balancer) needsMending(s Shard) bool {
	replaceable := slices.ContainsFunc(b.fit, func(node int32) bool { return !slices.Contains(s.Nodes(), node) })
	return replaceable && (len(s.Nodes()) < b.wanted(s) || slices.ContainsFunc(s.Nodes(), func(node int32) bool { return !b.isUsable(node) }))
}

func (b *balancer) sharingRack(nodes []int32, node int32) (count int) {
	for _, other := range nodes {
		if other != node && b.racks[other] == b.racks[node] {
			count++
		}
	}
	return count
}

func without(nodes []int32, node int32) []int32 {
	return slices.DeleteFunc(slices.Clone(nodes), func(other int32) bool { return other == node })
}

func replicasIn(shards []Shard) map[int32]int {
	counts := map[int32]int{}
	for _, s := range shards {
		for _, node := range s.Nodes() {
			counts[node]++
		}
	}
	return counts
}

// best is the fit node to add to some seats, or zero.
func (b *balancer) best(s Shard, seats []int32, inClass map[int32]int) int32 {
	others := slices.DeleteFunc(slices.Clone(b.fit), func(node int32) bool { return slices.Contains(seats, node) })
	if len(others) == 0 {
		return 0
	}
	copies := func(node int32) int {
		if slices.Contains(s.Former, node) {
			return 0
		}
		return 1
	}
	return slices.MinFunc(others, func(x, y int32) int {
		return cmp.Or(cmp.Compare(b.sharingRack(seats, x), b.sharingRack(seats, y)), cmp.Compare(copies(x), copies(y)),
			cmp.Compare(inClass[x], inClass[y]), cmp.Compare(b.replicas[x], b.replicas[y]))
	})
}

// mend gives a shard the right number of usable nodes and, while all is calm, spreads them over the racks.
func (b *balancer) mend(shards []Shard, at int, calm bool) {
	s := shards[at]
	seats, wanted := slices.Clone(s.Nodes()), b.wanted(s)
	if !b.Led(s.ID) {
		return
	}
	// The least useful seat is one that is going, or else one of a crowded rack.
	worst := func() int32 {
		rank := func(node int32) int {
			if n, known := b.Node(node); !known || n.Duty != Serving {
				return 3 * len(seats)
			} else if n.Lost || !b.Alive(node) {
				return 2 * len(seats)
			}
			return b.sharingRack(seats, node)
		}
		reversed := slices.Clone(seats)
		slices.Reverse(reversed)
		return slices.MaxFunc(reversed, func(x, y int32) int { return cmp.Compare(rank(x), rank(y)) })
	}
	for len(seats) > wanted {
		seats = without(seats, worst())
	}
	var inClass map[int32]int
	best := func(seats []int32) int32 {
		if inClass == nil {
			inClass = replicasIn(shards)
		}
		return b.best(s, seats, inClass)
	}
	for i, node := range seats {
		crowded := calm && !s.Assigned && !s.Moving() && b.sharingRack(seats, node) > 0 && node == worst()
		// A node that is full would never finish its copy.
		hopeless := !b.isUsable(node) || s.ID != shard.ControllerID && s.Moving() && !slices.Contains(s.Former, node) && b.Full(node)
		if !hopeless && !crowded {
			continue
		}
		rest := without(seats, node)
		if other := best(rest); other != 0 && (hopeless || b.sharingRack(rest, other) < b.sharingRack(rest, node)) {
			seats[i] = other
		}
	}
	for len(seats) < wanted && best(seats) != 0 {
		seats = append(seats, best(seats))
	}
	if !slices.Equal(seats, s.Nodes()) {
		b.add(&shards[at], seats)
	}
}

// add drafts a move, unless a node has enough to copy.
func (b *balancer) add(s *Shard, to []int32) bool {
	arriving := slices.DeleteFunc(slices.Clone(to), s.Involves)
	if s.ID != shard.ControllerID {
		if slices.ContainsFunc(arriving, func(node int32) bool { return b.arrivals[node] >= maxArrivals }) {
			return false
		}
		for _, node := range s.Nodes() {
			b.replicas[node]--
		}
		for _, node := range to {
			b.replicas[node]++
		}
		for _, node := range arriving {
			b.arrivals[node]++
		}
	}
	b.moves = append(b.moves, Move{Shard: s.ID, After: s.Move, To: to})
	s.Former, s.Seats = slices.Concat(s.Former, s.Nodes()), to
	return true
}

func (b *balancer) mayMove(s Shard) bool { return !s.Moving() && b.Led(s.ID) }

// evenReplicas moves replicas from the fullest nodes to the emptiest, but none into a more crowded rack.
func (b *balancer) evenReplicas(shards []Shard) {
	counts := replicasIn(shards)
	for {
		var chosen *Shard
		var from, to int32
		gain := 1
		for i, s := range shards {
			if !b.mayMove(s) {
				continue
			}
			for _, node := range s.Nodes() {
				rest := without(s.Nodes(), node)
				for _, other := range b.fit {
					if counts[node]-counts[other] > gain && b.arrivals[other] < maxArrivals && !slices.Contains(rest, other) &&
						b.sharingRack(rest, other) <= b.sharingRack(rest, node) {
						chosen, from, to, gain = &shards[i], node, other, counts[node]-counts[other]
					}
				}
			}
		}
		if chosen == nil {
			return
		}
		seats := slices.Clone(chosen.Nodes())
		seats[slices.Index(seats, from)] = to
		b.add(chosen, seats)
		counts[from]--
		counts[to]++
	}
}

// evenLeaders waits until the replicas are in place. A node that leads too many may share no shard with one that leads
// too few, so it looks for a chain of hand-overs between them.
func (b *balancer) evenLeaders(shards []Shard) {
	if slices.ContainsFunc(shards, func(s Shard) bool { return !b.mayMove(s) }) {
		return
	}
	seats := make([][]int32, len(shards))
	for i, s := range shards {
		seats[i] = s.Nodes()
	}
	for b.passLeadership(seats) {
	}
	for i := range shards {
		if seats[i][0] != shards[i].Nodes()[0] {
			b.add(&shards[i], seats[i])
		}
	}
}

func (b *balancer) passLeadership(seats [][]int32) bool {
	led := map[int32][]int{}
	for i, nodes := range seats {
		led[nodes[0]] = append(led[nodes[0]], i)
	}
	for _, start := range b.fit {
		// through gives the shard by which each node was reached.
		through, queue := map[int32]int{start: -1}, []int32{start}
		for ; len(queue) > 0; queue = queue[1:] {
			if node := queue[0]; len(led[start])-len(led[node]) > 1 {
				for node != start {
					i := through[node]
					node, seats[i] = seats[i][0], append([]int32{node}, without(seats[i], node)...)
				}
				return true
			}
			for _, i := range led[queue[0]] {
				for _, next := range seats[i] {
					if _, seen := through[next]; !seen && slices.Contains(b.fit, next) {
						through[next], queue = i, append(queue, next)
					}
				}
			}
		}
	}
	return false
}
