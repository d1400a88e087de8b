package offline

import (
	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/shard"
)

// gleanedQueues is a shard's queue machine, made to err only towards repeating a message once it may have missed
// a command.
type gleanedQueues struct {
	*queue.Machine
	partitions *partition.GleanedShard
	// skipped is set once a damaged entry has had commands for it.
	skipped bool
}

func (m *gleanedQueues) unsure() bool { return m.skipped || m.partitions.Unsure() }

func (m *gleanedQueues) Apply(at *shard.Applying, command []byte) []byte {
	if !m.unsure() {
		return m.Machine.Apply(at, command)
	}
	if within, appending := queue.Offered(*at, command); appending != nil {
		m.partitions.MayRefuse(appending)
		return m.partitions.Apply(&within, appending)
	}
	// A move stays undone, and its message dying. Its letters could get the wrong numbers, and pass for delivered.
	if queue.IsMove(command) {
		return nil
	}
	return m.Machine.Apply(at, command)
}

// rescue is [partition.Gleaner.Rescue] for an entry that may have commands for queues too. Settlements that
// nothing vouches for are left out, since a wrong one would lose a message.
func (s *state) rescue(id shard.ID, commands []shard.Command) bool {
	m := s.queues[id]
	if m == nil {
		return false
	}
	var kept []shard.Command
	for _, c := range commands {
		if c.Kind == shard.KindQueues {
			m.skipped = true
			if within, appending := queue.Offered(c.Applying, c.Body); appending != nil {
				m.partitions.MayRefuse(appending)
				c = shard.Command{Kind: shard.KindPartitions, Body: appending, Applying: within}
			} else if queue.IsBookkeeping(c.Body) {
				continue
			}
		}
		kept = append(kept, c)
	}
	return s.gleaner.Rescue(id, kept)
}

// laneOf returns what a queue knows of one of its partitions, and whether that is all that it knew. If nothing
// is left, every message counts as live.
func (s *state) laneOf(q *controller.Queue, p controller.Partition) (_ *queue.Lane, whole bool) {
	if m := s.queues[p.Shard]; m != nil {
		if sub := m.Subscription(q.ID); sub != nil && sub.LaneOf(p.ID) >= 0 {
			return sub.Lanes[sub.LaneOf(p.ID)], !m.unsure()
		}
	}
	return &queue.Lane{}, false
}

// letters lists the dead letters that have left their queues, and have yet to reach their targets.
func (s *state) letters() (all []partition.Letter) {
	for _, c := range s.Undelivered() {
		if c.Kind == shard.KindQueues {
			_, c.Body = queue.Offered(c.Applying, c.Body)
		}
		if letter, ok := partition.ParseLetter(c.Body); ok {
			all = append(all, letter)
		}
	}
	return all
}
