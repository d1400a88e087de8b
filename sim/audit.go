package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tercet/node"
	"tercet/sim/scenario"
)

const (
	settleInterval  = 100 * time.Millisecond
	settlePatience  = 30 * time.Second
	rebuildPatience = 3 * time.Minute
)

// audit compares the replicas of a drained cluster. They must first catch up as they are, since a
// restart could cure one that is stuck. Then all lose power, so the comparison is of what they
// recover from their disks.
func (r *run) audit() error {
	reached := map[uint32]node.ShardStatus{}
	if settled, err := r.settle("after the drain", func() (string, error) {
		if problem := r.lagging(reached); problem != "" || !slices.ContainsFunc(r.members, isSick) {
			return problem, nil
		}
		return r.auditOnce() // the scrubber must find what is left of the damage
	}); !settled {
		return err
	}
	r.checkPlacement()
	if r.plan.Settings.Flush == scenario.AsyncFlush {
		if err := r.world.RunFor(lossMargin); err != nil {
			return err
		}
	}
	r.phase("restarting every node for the audit", func() {
		for _, m := range r.members {
			m.losePower()
			r.world.After(r.upTo(settleInterval), m.start)
		}
	})
	_, err := r.settle("after the last restart", func() (string, error) {
		if problem := r.lagging(reached); problem != "" {
			return problem, nil
		}
		return r.auditOnce()
	})
	return err
}

// settle runs the world until the check names no problem, and reports the last if it never does.
func (r *run) settle(when string, check func() (problem string, err error)) (bool, error) {
	began := r.world.Now()
	deadline, repaired := began+settlePatience, r.repairedBytes()
	for {
		if err := r.world.RunFor(settleInterval); err != nil {
			return false, err
		}
		problem, err := check()
		if problem == "" || err != nil {
			return err == nil, err
		}
		// On the slowest links, rebuilding a node takes longer than the run did.
		if now := r.repairedBytes(); now != repaired {
			deadline, repaired = min(r.world.Now()+settlePatience, began+rebuildPatience), now
		}
		if r.world.Now() > deadline {
			r.broken(ReplicasCatchUp, "%v %s, %s", (r.world.Now() - began).Truncate(time.Second), when, problem)
			return false, nil
		}
	}
}

func (r *run) repairedBytes() (total uint64) {
	for _, m := range r.members {
		if m.node != nil {
			total += m.node.Status().RepairedBytes
		}
	}
	return total
}

// lagging names a node that is not whole, or a replica that has applied less than some replica of
// its shard ever has. It keeps those high marks in reached.
func (r *run) lagging(reached map[uint32]node.ShardStatus) (problem string) {
	if problem = r.unsettled(); problem != "" {
		return problem
	}
	for _, m := range r.members {
		for _, shard := range m.node.Status().Shards {
			if compareProgress(shard, reached[shard.ID]) > 0 {
				reached[shard.ID] = shard
			}
		}
	}
	for _, m := range r.members {
		for _, shard := range m.node.Status().Shards {
			if compareProgress(shard, reached[shard.ID]) < 0 {
				return fmt.Sprintf("%s had applied shard %d up to index %d of %d",
					m.host.Name(), shard.ID, shard.Applied, reached[shard.ID].Applied)
			}
		}
	}
	return ""
}

func compareProgress(a, b node.ShardStatus) int {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Applied, b.Applied))
}

func isSick(m *member) bool { return m.sick != nil }

// auditOnce has every node digest its replicas. Digests can be compared only at one index, so it
// names a shard whose replicas were at different ones.
func (r *run) auditOnce() (problem string, err error) {
	applied, waiting := map[uint32]uint64{}, len(r.members)
	collect := func(m *member, audits []node.ShardAudit, err error) {
		waiting--
		if err != nil {
			problem, audits = fmt.Sprintf("%s could not read its own replicas: %v", m.host.Name(), err), nil
		}
		for _, audit := range audits {
			r.history.RecordAudit(m.id, audit.Shard, audit.Epoch, audit.Applied, audit.Digest)
			if other, seen := applied[audit.Shard]; seen && other != audit.Applied {
				problem = fmt.Sprintf("the replicas of shard %d were audited at indexes %d and %d",
					audit.Shard, other, audit.Applied)
			}
			applied[audit.Shard] = audit.Applied
		}
	}
	r.phase("auditing", func() {
		for _, m := range r.members {
			if !m.awake() {
				continue
			}
			life := m.node
			m.host.Process().Do(func() {
				life.Audit(func(audits []node.ShardAudit, err error) { collect(m, audits, err) })
			})
		}
	})
	if answered, err := r.await(settlePatience/4, func() bool { return waiting == 0 }); !answered {
		return "a node had not finished its audit", err
	}
	return problem, nil
}
