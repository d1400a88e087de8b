package offline

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"

	"tercet/node"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/partition"
	"tercet/node/peer"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/node/txn"
	"tercet/transport/realtime"
)

// A state is the machines of a stopped node.
type state struct {
	*shard.Replayer
	gleaner      *partition.Gleaner
	controller   *controller.Machine
	groups       map[shard.ID]*group.Machine
	queues       map[shard.ID]*gleanedQueues
	transactions map[shard.ID]*txn.Machine

	// Once the controller has missed an entry it may give out the wrong ids. certain is what it had until then.
	controllerLossy bool
	certain         []*controller.Topic
	certainQueues   []*controller.Queue
	// cut marks the partitions whose shards have missed an entry.
	cut map[controller.PartitionID]bool
}

func newState(found func(partition.Piece)) *state {
	s := &state{
		gleaner: partition.NewGleaner(found), groups: map[shard.ID]*group.Machine{}, cut: map[controller.PartitionID]bool{},
		queues: map[shard.ID]*gleanedQueues{}, transactions: map[shard.ID]*txn.Machine{},
	}
	s.Replayer = shard.NewReplayer(s.newMachines, s.lost)
	return s
}

func (s *state) newMachines(id shard.ID, genesis *peer.Genesis) (machines shard.Machines) {
	if id != shard.ControllerID {
		partitions := s.gleaner.NewMachine(id)
		s.groups[id], s.queues[id] = group.NewMachine(), &gleanedQueues{Machine: queue.NewMachine(partitions), partitions: partitions}
		machines[shard.KindPartitions], machines[shard.KindGroups], machines[shard.KindQueues] = partitions, s.groups[id], s.queues[id]
		s.transactions[id] = txn.NewMachine()
		machines[shard.KindTransactions] = s.transactions[id]
		return machines
	}
	if genesis == nil {
		genesis = &peer.Genesis{Members: []peer.ID{peer.NewID(1, 1)}, ShardsPerClass: s.guessShardsPerClass()}
		s.controllerLossy = true
	}
	s.controller = controller.NewMachine(genesis)
	machines[shard.KindController] = s.controller
	return machines
}

// guessShardsPerClass is for a log that has lost its genesis. A lone node has one class, or two with unclean topics.
func (s *state) guessShardsPerClass() int {
	const beforeLevel5 = 12
	present := node.DefaultConfig().ShardsPerClass
	if highest := int(s.HighestShard()); highest > beforeLevel5 && highest <= present || highest > 2*beforeLevel5 {
		return present
	}
	return beforeLevel5
}

func (s *state) lost(id shard.ID, _, _ uint64) {
	if id == shard.ControllerID && !s.controllerLossy {
		s.controllerLossy, s.certain, s.certainQueues = true, s.controller.Topics(), s.controller.Queues()
	}
	for _, affected := range s.gleaner.Lose(id) {
		s.cut[affected] = true
	}
}

// isCommitted reports whether a transaction's coordinator has decided so.
func (s *state) isCommitted(ticket txn.Ticket) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.transactions)), func(m *txn.Machine) bool { return m.Committed(ticket) })
}

// idsAgree reports whether the controller gave out just the ids that the shards know of, and so whether
// the entries that it missed made no partitions.
func (s *state) idsAgree() bool {
	highest := s.gleaner.HighestCreated
	for _, p := range s.gleaner.Partitions() {
		highest = max(highest, p.ID)
	}
	for _, m := range s.queues {
		for _, subscription := range m.Subscriptions() { // a queue that reads a topic takes an id too
			highest = max(highest, controller.PartitionID(subscription.Queue))
		}
	}
	given := func(id controller.PartitionID) bool {
		topic, _ := s.controller.TopicOfPartition(id)
		return topic != nil || s.controller.QueueOfPartition(id) != nil || s.controller.WasDropped(id)
	}
	return given(highest) && !given(highest+1)
}

// controllers lists the sources of metadata that has no ids, from the oldest.
func (s *survey) controllers() (sources []*controller.Machine) {
	if s.hints != nil && s.hints.controller != nil && (s.state.controller == nil || s.state.controllerLossy) {
		sources = append(sources, s.hints.controller)
	}
	if s.state.controller != nil {
		sources = append(sources, s.state.controller)
	}
	return sources
}

// topics finds the queues, and gives each other partition that was not deleted a topic, inventing one if it must.
func (s *survey) topics() []*controller.Topic {
	st := s.state
	known := st.gleaner.Partitions()
	trusted := st.controller != nil && (!st.controllerLossy || st.idsAgree())
	candidates := st.certain
	if trusted {
		candidates = st.controller.Topics()
	}
	if s.hints != nil && s.hints.controller != nil && !trusted {
		candidates = slices.Concat(s.hints.controller.Topics(), candidates)
	}
	topics, named := map[string]*controller.Topic{}, map[controller.PartitionID]bool{}
	dropped := func(p controller.Partition) bool { return st.gleaner.Partition(p.ID).Dropped }
	for _, topic := range candidates {
		rival := topics[topic.Name]
		if !slices.ContainsFunc(topic.Partitions, dropped) && (rival == nil || lastID(topic) > lastID(rival)) {
			topics[topic.Name] = topic
		}
	}
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			named[p.ID] = true
		}
	}
	s.trusted, s.queues = trusted, s.findQueues(trusted)
	for _, q := range s.queues {
		for _, p := range ownLanes(q) {
			named[p.ID] = true
		}
	}
	if st.controller != nil && !trusted {
		for _, topic := range st.controller.Topics() {
			if topics[topic.Name] == nil && !slices.Contains(candidates, topic) {
				s.note("there was a topic %q, but which partitions were its own is lost", topic.Name)
			}
		}
	}
	for _, p := range known {
		if named[p.ID] || p.Dropped || trusted && st.controller.WasDropped(p.ID) {
			continue
		}
		topic := inventTopic(fmt.Sprintf("salvaged-%d", p.ID), p.ID, func(name string) bool { return topics[name] != nil })
		topics[topic.Name] = topic
		s.note("topic %q stands for a partition whose own topic or queue cannot be named", topic.Name)
	}
	var sorted []*controller.Topic
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		sorted = append(sorted, topics[name])
	}
	return sorted
}

// inventTopic describes one that takes any batch, and keeps it for ever.
func inventTopic(name string, id controller.PartitionID, taken func(name string) bool) *controller.Topic {
	for taken(name) {
		name += "_"
	}
	return &controller.Topic{
		Name: name, Partitions: []controller.Partition{{ID: id}},
		Config: controller.TopicConfig{"max.message.bytes": strconv.Itoa(controller.MaxBatchBytes), "retention.ms": "-1"},
	}
}

func lastID(topic *controller.Topic) controller.PartitionID {
	return topic.Partitions[len(topic.Partitions)-1].ID
}

// committed holds each group's offsets.
type committed map[string]map[controller.PartitionID]group.Offset

// stoppedShard confirms every read, since nothing can overtake it.
type stoppedShard struct{ group.Shard }

func (stoppedShard) Confirm(done func(error)) { done(nil) }

// addCommitted replaces the offsets that are already there.
func (s *state) addCommitted(into committed) {
	for _, machine := range s.groups {
		for _, open := range machine.OpenTransactions() {
			if s.isCommitted(open.Ticket) {
				machine.Apply(new(shard.Applying), txn.Marker{Producer: open.Producer, Serial: open.Serial, Commit: true}.Command(0, 0))
			}
		}
		// The loop never runs: it only holds the timers of the members' sessions.
		c := group.NewCoordinator(realtime.New(), slog.New(slog.DiscardHandler), group.Config{}, machine, stoppedShard{}, 0)
		c.List(func(groups []group.Summary, _ error) {
			for _, g := range groups {
				if into[g.Name] == nil {
					into[g.Name] = map[controller.PartitionID]group.Offset{}
				}
				c.Fetch(g.Name, func(offsets group.Offsets, _ error) {
					for _, o := range offsets.All() {
						into[g.Name][o.Partition] = o
					}
				})
			}
		})
		c.Close()
	}
}
