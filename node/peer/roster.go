package peer

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// MaxNodes bounds the nodes of a cluster.
	MaxNodes = 256
	// A node that is not on the roster is dialed for this long after it was last heard.
	visitorPatience = 10 * time.Second
)

// A Member is a node of the cluster, and where its peers last knew it to listen, if anywhere.
type Member struct {
	Node    int32
	Address string
}

// A remote is what this node knows of another.
type remote struct {
	node  int32
	links [laneCount]*link
	// from holds the connections that it opened, once they have said hello.
	from [laneCount]*inbound
	// profile is from its last hello, however old.
	profile Profile
	// refusal is why its last hello was refused.
	refusal string
	// listed is set while it is on the roster. One that is not is joining, or has been removed, or the roster is old.
	listed bool
	// listedAddress is from the roster, and suggested from a peer that hears it.
	listedAddress, suggested string
	heardAt                  time.Duration
}

// addresses lists where the node may be. Any of them can be out of date, so they are tried in turn.
func (m *Mesh) addresses(p *remote) (all []string) {
	for _, address := range []string{m.Addresses[p.node], p.profile.PeerAddress, p.listedAddress, p.suggested} {
		if address != "" && !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	return all
}

// SetRoster says which nodes belong to the cluster. Until it is called, they are those of [Options.Addresses].
func (m *Mesh) SetRoster(members []Member) {
	for _, p := range m.peers {
		p.listed = false
	}
	for _, member := range members {
		if member.Node != m.Self.Node() {
			p := m.meet(member.Node)
			p.listed, p.listedAddress = true, member.Address
		}
	}
}

func (m *Mesh) find(node int32) (at int, found bool) {
	return slices.BinarySearchFunc(m.peers, node, func(p *remote, node int32) int { return cmp.Compare(p.node, node) })
}

func (m *Mesh) remote(node int32) *remote {
	if at, found := m.find(node); found {
		return m.peers[at]
	}
	return nil
}

func (m *Mesh) meet(node int32) *remote {
	at, found := m.find(node)
	if !found {
		p := &remote{node: node, heardAt: m.Loop.Uptime()}
		for lane := range laneCount {
			p.links[lane] = &link{mesh: m, to: p, lane: lane}
		}
		m.peers = slices.Insert(m.peers, at, p)
	}
	return m.peers[at]
}

// noteProfile has the links that are down try a new address next.
func (m *Mesh) noteProfile(p *remote, profile Profile) {
	moved := profile.PeerAddress != p.profile.PeerAddress && profile.PeerAddress != ""
	p.profile, p.heardAt = profile, m.Loop.Uptime()
	for _, l := range p.links {
		if moved && !l.answered {
			l.attempt = slices.Index(m.addresses(p), profile.PeerAddress)
		}
	}
}

// Suggest adds an address at which to look for a node.
func (m *Mesh) Suggest(node int32, address string) {
	if p := m.remote(node); p != nil {
		p.suggested = address
	}
}

// missesAnyone reports whether the seeds may know of a node that this one should hear.
func (m *Mesh) missesAnyone() bool {
	return m.PeersUp() == 0 || slices.ContainsFunc(m.peers, func(p *remote) bool { return p.listed && !m.Alive(p.node) })
}

// noteRival is for a hello from another cluster. If that one was founded by this node's id alone, as this one was, then
// this node has been wiped and has started over.
func (m *Mesh) noteRival(h *hello) {
	own := []int32{m.Self.Node()}
	if m.genesis != nil && h.Genesis != nil && h.To == own[0] && len(m.peers) == 0 && !m.NeverFounds &&
		h.Genesis.ClusterID != m.genesis.ClusterID && slices.Equal(h.Genesis.Nodes(), own) {
		m.rival, m.rivalAt = h.From.Node(), m.Loop.Uptime()
	}
}

// Usurping is nil unless the nodes of a cluster that this one founded, before it was wiped, are calling it.
func (m *Mesh) Usurping() error {
	if m.rival == 0 || m.Loop.Uptime()-m.rivalAt > visitorPatience {
		return nil
	}
	return fmt.Errorf("node %d expects this node to be part of its cluster, but it has founded a new one; "+
		"stop it, empty its data directory, and start it with --join", m.rival)
}

func (m *Mesh) forgetVisitors(now time.Duration) {
	m.peers = slices.DeleteFunc(m.peers, func(p *remote) bool {
		if p.from != [laneCount]*inbound{} {
			p.heardAt = now
		}
		if p.listed || now-p.heardAt < visitorPatience {
			return false
		}
		for _, l := range p.links {
			l.close()
		}
		return true
	})
}

// checkNewcomer keeps out a node that has strayed here, or that has taken the id of one that is running.
func (m *Mesh) checkNewcomer(h *hello) error {
	node := h.From.Node()
	p := m.remote(node)
	mayGrow := m.genesis != nil && m.genesis.FeatureLevel >= LevelMembership
	knowsBetter := h.Genesis != nil && h.Genesis.FeatureLevel >= LevelMembership
	switch {
	case h.Joining && (node == m.Self.Node() || m.Alive(node) && m.IDOf(node) != h.From && p.profile.PeerAddress != h.Profile.PeerAddress):
		return fmt.Errorf("node %d is already running; give the new node another --node-id", node)
	case node < 1 || node == m.Self.Node():
	case p == nil && len(m.peers) >= 2*MaxNodes:
		return fmt.Errorf("a cluster has at most %d nodes", MaxNodes)
	case h.Genesis != nil && m.NeverFounds, knowsBetter, mayGrow && (h.Joining || p != nil && p.listed):
		return nil
	case p != nil && p.listed && (h.Joining || slices.Equal(h.Founders, m.founders)):
		return nil
	case h.Joining && m.genesis != nil:
		return fmt.Errorf("node %d cannot join until every node of the cluster has been upgraded", node)
	case h.Joining:
		return fmt.Errorf("node %d is in no cluster yet, so node %d cannot join through it", m.Self.Node(), node)
	}
	return fmt.Errorf("node %d lists nodes %v and this node lists %v; give every node the same --cluster "+
		"and its own --node-id, or add a node with --join", node, h.Founders, m.founders)
}
