package broker

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/peer"
	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/transport/failpoint"
)

const (
	staffingTimeout = 5 * time.Second
	enlistRetry     = 500 * time.Millisecond
	// A node that hears nothing from the controller for this long asks whether it is still a member.
	strandedAfter = 2 * time.Second
)

// A roster is what the broker has taken from the controller's list of nodes, and its own place in that.
type roster struct {
	nodes []controller.Node
	// layout is the [controller.Machine.Layout] that the mesh and the replicas follow, or zero.
	layout int

	enlisting                     bool
	enlistAt, currentAt, searchAt time.Duration
	refusal                       error
}

// followLayout makes and drops this node's replicas, and tells the mesh who its peers are.
func (b *Broker) followLayout() {
	layout := b.metadata.Layout()
	if b.roster.layout == layout {
		return
	}
	b.roster.layout, b.roster.nodes = layout, b.metadata.Nodes()
	members := make([]peer.Member, len(b.roster.nodes))
	for i, n := range b.roster.nodes {
		members[i] = peer.Member{Node: n.ID.Node(), Address: n.Address}
	}
	b.options.Mesh.SetRoster(members)
	// If either fails, the next change tries again.
	if b.isAlone() {
		b.options.NoteCompany(true, func(error) {})
	} else if b.caughtUp && !slices.Equal(b.members(), b.host.Genesis().Nodes()) {
		b.options.NoteCompany(false, func(error) {})
	}
	for _, s := range b.metadata.Shards() {
		r := b.host.Replica(s.ID)
		switch {
		case r != nil && s.Moving() && !slices.Contains(s.Nodes(), b.NodeID()) && failpoint.Bug("drop-before-settled"):
			b.drop(r)
			continue
		case !s.Involves(b.NodeID()):
			if r != nil && b.mayDrop(r, s) {
				b.drop(r)
			}
			continue
		case b.metadata.MayBeRunning(s, b.controller.Reform()):
			r = b.host.EnsureBlank(s.ID, s.Move)
		default:
			r = b.host.Ensure(s.ID, s.Replicas, nil)
		}
		if r == nil {
			b.roster.layout = 0 // the last one is still being dropped
		} else if s.Unclean {
			r.AllowUncleanReform()
		}
	}
}

// mayDrop needs the shard's own word that it has left, and metadata that is not being replayed.
func (b *Broker) mayDrop(r *shard.Replica, s controller.Shard) bool {
	return b.caughtUp && s.Move > 0 && !s.Moving() && r.Move() <= s.Move
}

func (b *Broker) drop(r *shard.Replica) {
	b.options.Logger.Info("dropping a replica that has moved to another node", "shard", r.ID())
	r.Drop()
	b.keeper.Dropped(r)
	b.wakeAllLater(r.ID())
}

func (b *Broker) members() []int32 { return controller.NodeIDs(b.roster.nodes) }

func (b *Broker) isAlone() bool {
	return b.caughtUp && len(b.roster.nodes) == 1 && b.roster.nodes[0].ID.Node() == b.NodeID()
}

// tickEnlistment keeps the controller's record of this node true. A node that is not on the roster cannot reach the
// controller's leader, so it asks through any peer.
func (b *Broker) tickEnlistment() {
	r, mesh, now := &b.roster, b.options.Mesh, b.loop.Uptime()
	if b.controller.HearsLeader() {
		r.currentAt = now
	}
	own := controller.Enlistment{
		ID: b.host.Self(), Address: mesh.Profile.PeerAddress, Rack: mesh.Profile.Rack,
		Empty: b.controller.Applied() == 0 && !mesh.Rebuilding,
	}
	if r.enlisting || now < r.enlistAt || !b.Supports(peer.LevelMembership) || b.isAlone() {
		return
	}
	if changes, err := b.metadata.CheckEnlistment(own); !changes && err == nil && now-r.currentAt < strandedAfter {
		return
	}
	through := b.host.Leader(shard.ControllerID).Node
	if through == 0 {
		through = b.livePeer()
	}
	if through == 0 {
		return
	}
	args, _ := json.Marshal(own) // it has only plain fields
	r.enlisting = true
	b.Call(through, procEnlist, args, 2*staffingTimeout, func(_ []byte, err error) {
		r.enlisting, r.enlistAt, r.refusal = false, b.loop.Uptime()+enlistRetry, nil
		if err != nil && !IsTransient(err) {
			r.refusal = err
		}
		if errors.Is(err, controller.ErrRemoved) && !b.closed {
			r.enlisting = true // for good
			r.nodes = slices.DeleteFunc(r.nodes, func(n controller.Node) bool { return n.ID.Node() == b.NodeID() })
			b.options.Removed()
		}
	})
}

func (b *Broker) serveEnlist(_ int32, args []byte, reply func([]byte, error)) {
	var e controller.Enlistment
	if json.Unmarshal(args, &e) != nil || !b.Supports(peer.LevelMembership) {
		reply(nil, codec.ErrMalformed)
		return
	}
	b.Refresh(func(err error) {
		var changes bool
		if err == nil {
			changes, err = b.metadata.CheckEnlistment(e)
		}
		finish := func(err error) { reply(nil, err) }
		switch {
		case !changes:
			finish(err)
		case slices.Contains(b.members(), e.ID.Node()):
			b.staff(controller.Staffing{Enlist: &e}, finish)
		default:
			b.options.NoteCompany(false, func(err error) {
				if err != nil {
					finish(err)
					return
				}
				b.options.Logger.Info("a node is joining the cluster", "peer", e.ID.Node(), "address", e.Address, "rack", e.Rack)
				b.staff(controller.Staffing{Enlist: &e}, finish)
			})
		}
	})
}

func (b *Broker) staff(change controller.Staffing, done func(error)) {
	b.submitChange(controller.Command{Staffing: &change}, staffingTimeout, done)
}

func (b observer) Placement(id shard.ID) (shard.Placement, bool) { return b.metadata.Placement(id) }

func (b observer) Missing(r *shard.Replica) (int64, bool) { return b.keeper.Missing(r) }

func (b observer) Settled(id shard.ID, move uint64, seats []int32) {
	if b.balancer.reporting[id] {
		return
	}
	b.balancer.reporting[id] = true
	b.staff(controller.Staffing{Settle: &controller.Settle{Shard: id, Move: move, Seats: seats}}, func(err error) {
		if delete(b.balancer.reporting, id); err == nil {
			b.options.Logger.Info("a shard has moved", "shard", id, "nodes", seats)
		}
	})
}
