package peer

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// admit judges a hello. It is called again with the same one when this node joins a cluster.
func (m *Mesh) admit(in *inbound, h *hello) {
	if h.From == m.Self && h.To == 0 {
		in.drop() // it is one of its own seeds
		return
	}
	if err := m.checkHello(in, h); err != nil {
		m.noteRival(h)
		m.refuse(in, h, err)
		return
	}
	p := m.meet(h.From.Node())
	if m.noteProfile(p, h.Profile); h.To == 0 {
		in.drop()
		p.links[Control].dial()
		return
	}
	if old := p.from[h.Lane]; old != nil && old != in {
		old.drop()
	}
	p.from[h.Lane], p.refusal, in.hello = in, "", h
	in.ping()
	p.links[h.Lane].dial() // it is evidently back

	switch {
	case m.genesis == nil && h.Genesis != nil:
		m.adopt(h.Genesis)
	case m.genesis == nil:
		m.considerFounding()
	case h.Genesis != nil && !in.member:
		in.member = true
		if h.Lane == Control {
			m.Logger.Info("connected to a peer", "peer", p.node)
		}
		m.handler.PeerConnected(p.node)
	}
	if h.Genesis != nil {
		m.raiseTo(h.Genesis.FeatureLevel)
	}
}

func (m *Mesh) refuse(in *inbound, h *hello, cause error) {
	if p := m.remote(h.From.Node()); p != nil && !m.Alive(p.node) {
		p.refusal = cause.Error()
	}
	if m.isNews(cause.Error()) {
		m.Logger.Error("refused a peer", "from", in.conn.RemoteAddress(), "cause", cause)
	}
	if h.level() >= LevelMembership {
		in.conn.Send(encodeFrame(frameRebuff, fmt.Appendf(nil, "node %d refuses this node: %v", m.Self.Node(), cause)))
	}
	in.drop()
}

// isNews is true once for a refusal, which is otherwise repeated every second.
func (m *Mesh) isNews(refusal string) bool {
	const remembered = 32
	if slices.Contains(m.logged, refusal) {
		return false
	}
	m.logged = append(m.logged[max(len(m.logged)-remembered, 0):], refusal)
	return true
}

func (m *Mesh) checkHello(in *inbound, h *hello) error {
	node := h.From.Node()
	switch {
	case h.Protocol != protocolVersion && h.Protocol != protocolRaised:
		return fmt.Errorf("node %d speaks peer protocol %d, and this release speaks %d",
			node, h.Protocol, protocolRaised)
	case h.To != m.Self.Node() && (h.To != 0 || !h.Joining):
		return fmt.Errorf("node %d expects node %d at this address, but this is node %d; correct --cluster",
			node, h.To, m.Self.Node())
	case h.Lane >= laneCount, in.hello != nil && (in.hello.From != h.From || in.hello.Lane != h.Lane):
		return fmt.Errorf("node %d sent a malformed hello", node)
	}
	return cmp.Or(m.checkNewcomer(h), m.checkMembership(h))
}

// checkMembership keeps out other clusters. A node that has lost its data may return: it has a new
// incarnation, so no shard takes it for the member that it was.
func (m *Mesh) checkMembership(h *hello) error {
	switch theirs := h.Genesis; {
	case m.genesis != nil && h.level() < m.genesis.FeatureLevel:
		return fmt.Errorf("node %d runs a release that stops at feature level %d, and the cluster is at %d; upgrade it",
			h.From.Node(), h.level(), m.genesis.FeatureLevel)
	case theirs == nil:
		return nil
	case m.genesis == nil && m.NeverFounds:
		return theirs.Check(theirs.Nodes())
	case m.genesis == nil:
		return theirs.Check(m.founders)
	case theirs.ClusterID != m.genesis.ClusterID:
		return fmt.Errorf("node %d belongs to cluster %q and node %d to %q; check --cluster, --join and --data-dir",
			h.From.Node(), theirs.ClusterID, m.Self.Node(), m.genesis.ClusterID)
	}
	return h.Genesis.CheckLevel()
}

// Check reports why a node that is configured with these founders cannot run the cluster.
func (g *Genesis) Check(founders []int32) error {
	switch {
	case !slices.Equal(g.Nodes(), founders):
		return fmt.Errorf("the cluster was formed by nodes %v, but this node is set up for %v; "+
			"list the same nodes in --cluster, and add others with --join", g.Nodes(), founders)
	case len(founders) == 0:
		return errors.New("the cluster has no founders")
	case g.ShardsPerClass < 1 || g.ShardsPerClass > MaxShardsPerClass:
		return fmt.Errorf("%d shards per class is outside 1 to %d", g.ShardsPerClass, MaxShardsPerClass)
	}
	return g.CheckLevel()
}

// MaxShardsPerClass bounds [Genesis.ShardsPerClass].
const MaxShardsPerClass = 64

// considerFounding writes the genesis on the lowest node, once every founder is connected and
// empty. A majority would not do: a wiped node and a new one could then erase a live cluster.
func (m *Mesh) considerFounding() {
	if m.genesis != nil || m.adopting || m.Rebuilding || m.NeverFounds || m.founders[0] != m.Self.Node() {
		return
	}
	members := []ID{m.Self}
	for _, p := range m.peers {
		in := p.from[Control]
		if in == nil || in.hello.Genesis != nil || in.hello.Rebuilding || in.hello.Joining {
			return
		}
		members = append(members, in.hello.From)
	}
	random := binary.BigEndian.AppendUint64(nil, m.Loop.Rand().Uint64())
	random = binary.BigEndian.AppendUint64(random, m.Loop.Rand().Uint64())
	m.adopt(&Genesis{
		ClusterID:      base64.RawURLEncoding.EncodeToString(random),
		Members:        members,
		ShardsPerClass: m.ShardsPerClass,
		FeatureLevel:   m.commonLevel(),
	})
}

func (m *Mesh) adopt(genesis *Genesis) {
	if !m.adopting {
		m.adopting = true
		m.Adopt(genesis)
	}
}

// Refusal is why some peer is being refused, or refuses this node, or nil.
func (m *Mesh) Refusal() error {
	for _, p := range m.peers {
		if p.refusal != "" {
			return errors.New(p.refusal)
		}
	}
	if m.rebuff != "" {
		return errors.New(m.rebuff)
	}
	return nil
}

// SeedRefusal is why a node that this one was told to join has refused it, or nil.
func (m *Mesh) SeedRefusal() error {
	if m.seedRebuff == "" {
		return nil
	}
	return errors.New(m.seedRebuff)
}

// WhyNotJoined says what an empty node is waiting for.
func (m *Mesh) WhyNotJoined() error {
	if err := m.Refusal(); err != nil {
		return err
	}
	var absent []int32
	for _, p := range m.peers {
		if p.from[Control] == nil {
			absent = append(absent, p.node)
		}
	}
	switch {
	case m.NeverFounds && !m.Rebuilding:
		return fmt.Errorf("waiting for a node at %v to connect back to %s; check --join and --advertise", m.Seeds, m.Profile.PeerAddress)
	case m.Rebuilding:
		return errors.New("this node has set its damaged data aside, and no peer that it hears has any to rebuild " +
			"from; start one that has, or run `tercet storage salvage --set-aside`")
	case len(absent) > 0:
		return fmt.Errorf("a new cluster needs all of its nodes once; waiting for %v", absent)
	}
	return errors.New("the cluster is forming")
}
