package peer

import "fmt"

// The feature levels. A node proposes a level's commands only once the cluster is at that level, so a
// rolling upgrade never gives a replica an entry that it cannot apply.
const (
	levelFirst = 1
	// LevelRocketMQ adds held messages, guests of groups, notes, and calls between brokers.
	LevelRocketMQ = 2
	// LevelAMQP adds queues, exchanges and bindings.
	LevelAMQP = 3
	// LevelTransactions adds Kafka's transactions, compaction, its newer group protocol, and changes of configs.
	LevelTransactions = 4
	// LevelMembership adds nodes that join and leave, replicas that move, and users and their rights.
	LevelMembership = 5
	// FeatureLevel is the highest level that this release can apply.
	FeatureLevel = LevelMembership
)

// level is the highest that the sender can apply. The first release does not say.
func (h *hello) level() int { return max(h.Level, levelFirst) }

func (m *Mesh) protocol() int {
	if m.genesis != nil && m.genesis.FeatureLevel > levelFirst {
		return protocolRaised
	}
	return protocolVersion
}

// CheckLevel refuses a cluster that has moved beyond this release.
func (g *Genesis) CheckLevel() error {
	if g.FeatureLevel > FeatureLevel {
		return fmt.Errorf("the cluster is at feature level %d and this release stops at %d; upgrade it",
			g.FeatureLevel, FeatureLevel)
	}
	return nil
}

// commonLevel is the highest level that every node is now known to support, or zero while one is away.
func (m *Mesh) commonLevel() int {
	level := m.Level
	for _, p := range m.peers {
		if p.from[Control] != nil {
			level = min(level, p.from[Control].hello.level())
		} else if p.listed {
			return 0
		}
	}
	return level
}

// raiseTo moves this node to a level that every node supported when it, or a peer, last looked. The new
// hello goes ahead of any later message, so a peer rises before it can be given a command of that level.
func (m *Mesh) raiseTo(level int) {
	if m.genesis == nil || level <= m.genesis.FeatureLevel {
		return
	}
	raised := *m.genesis
	raised.FeatureLevel = level
	m.genesis = &raised
	m.Raise(m.genesis)
	m.Logger.Info("every node has been upgraded, and older releases can no longer join", "feature_level", level)
	m.greetAll()
}
