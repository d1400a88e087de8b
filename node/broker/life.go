package broker

import (
	"slices"
	"time"

	"tercet/node/await"
	"tercet/node/controller"
	"tercet/node/peer"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// Some queues last only as long as a connection, or as the cluster runs. The controller learns that those are over
// from the nodes: each announces its new life, and the controller's leader announces those that have vanished.

const (
	// peerPatience is how long a node that has restarted waits for all of its peers, to learn whether they did too.
	peerPatience = 2 * time.Second
	// departAfter is how long a node is silent before the queues of its connections are deleted.
	departAfter = 5 * time.Second
)

type life struct {
	controller.Life
	startedAt         time.Duration
	arrived, arriving bool
	// waiting holds the callers of Freshen until it has arrived.
	waiting []func(error)
	// heardAt is when each peer was last alive, or last had its queues deleted.
	heardAt map[int32]time.Duration
}

// Owner names one of this node's connections. [Broker.Freshen] must succeed before it owns a queue.
func (b *Broker) Owner(connection uint64) controller.Owner {
	return controller.Owner{Life: b.life.Life, Connection: connection}
}

// Release deletes a connection's queues. It tries until it has.
func (b *Broker) Release(owner controller.Owner, done func()) {
	b.ChangeTopology(controller.Topology{Release: &owner}, func(err error) {
		if err == nil {
			done()
		} else if !b.closed {
			b.loop.After(shard.TickInterval, func() { b.Release(owner, done) })
		}
	})
}

// Freshen is [Broker.Refresh] for queues: after it, none is left that went with this node's last life.
func (b *Broker) Freshen(done func(error)) {
	if b.life.arrived {
		b.Refresh(done)
		return
	}
	b.life.waiting = append(b.life.waiting, done)
	b.arrive()
}

func (b *Broker) tickLife() {
	if !b.Supports(peer.LevelAMQP) || len(b.metadata.Lives())+len(b.life.waiting) == 0 {
		return
	}
	b.arrive()
	now := b.loop.Uptime()
	for _, known := range b.metadata.Lives() {
		heardAt, heard := b.life.heardAt[known.Node]
		switch {
		case !heard || b.Alive(known.Node) || !b.controller.Leading():
		case now-heardAt < departAfter:
			continue
		case slices.Contains(b.metadata.OwningLives(), known):
			b.ChangeTopology(controller.Topology{Depart: &known}, func(error) {})
		}
		b.life.heardAt[known.Node] = now
	}
}

// arriveWithOthers does not wait for a tick. Until a second node has arrived, a restart of the first looks like one of all.
func (b *Broker) arriveWithOthers() {
	if !b.life.arrived && len(b.metadata.Lives()) > 0 && b.metadata.LastLife(b.NodeID()) == 0 && b.caughtUp {
		b.arrive()
	}
}

func (b *Broker) arrive() {
	l := &b.life
	lacksPeers := b.PeersUp()+1 < len(b.roster.nodes)
	if l.arrived || l.arriving || lacksPeers && b.metadata.LastLife(l.Node) != 0 && b.loop.Uptime()-l.startedAt < peerPatience {
		return
	}
	l.arriving = true
	finish := func(err error) {
		waiting := l.waiting
		l.arrived, l.arriving, l.waiting = err == nil, false, nil
		for _, done := range waiting {
			if err == nil {
				b.Refresh(done) // it may have asked after the arrival was applied elsewhere
			} else {
				done(err)
			}
		}
	}
	b.Refresh(func(err error) {
		if err != nil {
			finish(err)
			return
		}
		b.findRunningLives(func(running []controller.Life) {
			arrival := &controller.Arrival{Life: l.Life, Peers: running, Replaces: b.metadata.LastLife(l.Node)}
			b.ChangeTopology(controller.Topology{Arrive: arrival}, finish)
		})
	})
}

// findRunningLives takes a silent peer's last life to be running, since an error that way deletes nothing.
func (b *Broker) findRunningLives(done func([]controller.Life)) {
	running := slices.DeleteFunc(slices.Clone(b.metadata.Lives()), func(known controller.Life) bool { return known.Node == b.NodeID() })
	peers := b.options.Mesh.Peers()
	if b.metadata.LastLife(b.NodeID()) == 0 {
		done(running)
		return
	}
	await.Each(len(peers), func(i int, answered func()) {
		node := peers[i]
		b.Call(node, procLife, nil, peerPatience, func(answer []byte, err error) {
			if err == nil {
				running = slices.DeleteFunc(running, func(known controller.Life) bool { return known.Node == node })
				running = append(running, controller.Life{Node: node, Number: uint64(codec.NewReader(answer).Int())})
			}
			answered()
		})
	}, func() { done(running) })
}

func (b *Broker) serveLife(_ int32, _ []byte, reply func([]byte, error)) {
	reply(numbers(int64(b.life.Number)).Buf, nil)
}
