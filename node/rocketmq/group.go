package rocketmq

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/presence"
	"tercet/node/remoting"
)

const (
	// maxGroupBytes lets a group's name fit that of its retry topic.
	maxGroupBytes = remoting.MaxTopicBytes - len(remoting.RetryPrefix)
	maxGroups     = 100_000
	// groupIdleLife is longer than any pull is held.
	groupIdleLife = 3 * maxHold
	// staleAge is when a request that is still waiting for its group has surely been given up.
	staleAge = 10 * time.Second
)

// A groupState is this node's dealings with one group's coordinator. They run one at a time, and the commits that
// have arrived go before each, so a consumer's last commit is stored before its unlock or its leaving.
type groupState struct {
	server *Server
	name   string
	core   broker.Group
	usedAt time.Duration

	// unsent holds the latest commit of each partition. waiting is those who want to hear of them.
	unsent  map[controller.PartitionID]int64
	waiting []func(error)
	jobs    []func(next func())
	busy    bool

	// resets holds the partitions whose offsets may have been reset, and not yet resumed from.
	resets map[controller.PartitionID]bool
	// listDigest is that of the consumers that were last announced.
	listDigest uint64
	delivered  meter
	// config was read from configNote.
	config     groupConfig
	configNote string
}

func checkGroupName(name string) error {
	if len(name) > maxGroupBytes || controller.CheckTopicName(name) != nil {
		return fmt.Errorf("%w: a group's name is 1 to %d letters, digits and marks of \"%%|_-.\", not %.200q", remoting.ErrBadRequest, maxGroupBytes, name)
	}
	return nil
}

func (s *Server) group(name string) (*groupState, error) {
	g := s.groups[name]
	if g == nil {
		if err := checkGroupName(name); err != nil {
			return nil, err
		}
		if len(s.groups) >= maxGroups {
			return nil, refuse(remoting.Unavailable, "this node is serving %d groups", maxGroups)
		}
		name = strings.Clone(name)
		g = &groupState{
			server: s, name: name, config: defaultGroupConfig, core: s.Broker.Group(name), delivered: meter{since: s.Loop.Uptime()},
			unsent: map[controller.PartitionID]int64{}, resets: map[controller.PartitionID]bool{},
		}
		s.groups[name] = g
	}
	g.usedAt = s.Loop.Uptime()
	return g, nil
}

// groupOf returns the group that a field names, or else fails the request.
func (s *Server) groupOf(r *request, field string) *groupState {
	name := r.args.Text(field)
	if r.failed(nil) {
		return nil
	}
	g, err := s.group(name)
	r.failed(err)
	return g
}

// currentConfig spares each pull the decoding of the group's config.
func (g *groupState) currentConfig() groupConfig {
	if note := g.server.Broker.Note(groupNote + g.name); note != g.configNote {
		g.config, g.configNote = g.server.groupConfig(g.name), note
	}
	return g.config
}

// commit stores an offset at once, or with a nil done at the next sweep.
func (g *groupState) commit(id controller.PartitionID, offset int64, done func(error)) {
	if g.unsent[id] = offset; done != nil {
		g.waiting = append(g.waiting, done)
		g.server.Loop.Later(g.advance) // a consumer commits all of its queues together
	}
}

func (g *groupState) enqueue(job func(next func())) {
	g.jobs = append(g.jobs, job)
	g.advance()
}

// enqueueFor is enqueue for a job that is pointless once its client has given up.
func (g *groupState) enqueueFor(r *request, job func(next func())) {
	g.enqueue(func(next func()) {
		if r.age() > staleAge {
			r.drop()
			next()
			return
		}
		job(next)
	})
}

func (g *groupState) advance() {
	if g.busy || len(g.jobs)+len(g.waiting) == 0 {
		return
	}
	g.busy = true
	next := func() {
		g.busy = false
		g.server.Loop.Later(g.advance)
	}
	job := func(next func()) { next() }
	if len(g.jobs) > 0 {
		job, g.jobs[0], g.jobs = g.jobs[0], nil, g.jobs[1:]
	}
	g.sendCommits(func() { job(next) })
}

// sendCommits drops those that fail. Tried much later, they could undo the progress of the queues' next owners.
func (g *groupState) sendCommits(done func()) {
	if len(g.unsent) == 0 {
		done()
		return
	}
	offsets, waiting := make([]group.Offset, 0, len(g.unsent)), g.waiting
	for _, id := range slices.Sorted(maps.Keys(g.unsent)) {
		offsets = append(offsets, group.Offset{Partition: id, Offset: g.unsent[id]})
	}
	g.unsent, g.waiting = map[controller.PartitionID]int64{}, nil
	g.core.Commit(offsets, func(stored []group.Offset, err error) {
		if g.noteResets(stored); errors.Is(err, group.ErrHasMembers) {
			g.expel()
		}
		for _, answer := range waiting {
			answer(err)
		}
		done()
	})
}

func (g *groupState) noteResets(stored []group.Offset) {
	for _, o := range stored {
		if o.WasReset() {
			g.resets[o.Partition] = true
		}
	}
}

func (g *groupState) ownEntries() []presence.Entry {
	return slices.DeleteFunc(g.server.consumersOf(g.name), func(e presence.Entry) bool { return e.Node != g.server.Broker.NodeID() })
}

// expel has this node's consumers ask for admission again, at their next heartbeats.
func (g *groupState) expel() {
	s := g.server
	for _, entry := range g.ownEntries() {
		if c := s.connections[entry.Owner]; c != nil {
			c.disclaim(clusteringPrefix+g.name, func() { s.notify(c.id, g.name) })
		}
	}
}

func (g *groupState) sweep(now time.Duration) {
	g.delivered.tick(now)
	switch {
	case g.busy || len(g.jobs) > 0:
	case len(g.unsent) > 0:
		g.enqueue(func(next func()) { next() })
	case now-g.usedAt > groupIdleLife && len(g.ownEntries()) == 0:
		delete(g.server.groups, g.name)
	}
}
