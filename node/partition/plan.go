package partition

import (
	"cmp"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/transport/failpoint"
)

// Each replica compacts its own copy, towards a goal that the leader puts into the log, and reports there when it
// has reached it. What would be unsafe while some replica lags, such as dropping a tombstone whose key that one
// still has, waits for all of the reports.
//
//	plan    verb | version | partition id | term | plan
//	report  verb | version | partition id | node | goal | bytes
const (
	verbPlan   byte = 26
	verbReport byte = 27
)

// A Goal says what compaction removes. Tombstones <= Keys <= Aborted, and none is beyond the stable offset.
type Goal struct {
	// Aborted removes the transactions whose abort markers lie below it.
	Aborted int64
	// Keys removes each record below it that has a later one below it with the same key.
	Keys int64
	// Tombstones removes the tombstones and markers below it, but for one that is the last record below Keys or Aborted.
	Tombstones int64
}

func (g Goal) covers(other Goal) bool {
	return g.Aborted >= other.Aborted && g.Keys >= other.Keys && g.Tombstones >= other.Tombstones
}

func (g Goal) write(w *codec.Writer) {
	w.Int(g.Aborted)
	w.Int(g.Keys)
	w.Int(g.Tombstones)
}

func readGoal(r *codec.Reader) Goal {
	return Goal{Aborted: r.Int(), Keys: r.Int(), Tombstones: r.Int()}
}

// A Plan is the replicated state of a partition's compaction. None of its offsets ever falls.
type Plan struct {
	Goal
	// Purged is an Aborted that every replica has reached.
	Purged int64
	// ripe is a Keys that every replica had reached by ripeMillis, and so the next Tombstones.
	ripe, ripeMillis int64
	// These are the end position and the storedAt of the last batch below Keys.
	keysPosition, keysMillis int64
}

func (p Plan) write(w *codec.Writer) {
	p.Goal.write(w)
	for _, number := range []int64{p.Purged, p.ripe, p.ripeMillis, p.keysPosition, p.keysMillis} {
		w.Int(number)
	}
}

func readPlan(r *codec.Reader) Plan {
	return Plan{Goal: readGoal(r), Purged: r.Int(), ripe: r.Int(), ripeMillis: r.Int(), keysPosition: r.Int(), keysMillis: r.Int()}
}

// Command is for the leader of the term in which the plan was made.
func (p Plan) Command(id controller.PartitionID, term uint64) []byte {
	w := newCommand(verbPlan, id)
	w.Uint(term)
	p.write(&w)
	return w.Buf
}

// A report is the last goal that a node has reached, and the size of what that left below Keys.
type report struct {
	node int32
	Goal
	bytes int64
}

func (r report) write(w *codec.Writer) {
	w.Int(int64(r.node))
	r.Goal.write(w)
	w.Int(r.bytes)
}

func readReport(r *codec.Reader) report {
	return report{node: int32(r.Int()), Goal: readGoal(r), bytes: r.Int()}
}

// Plan returns the present one.
func (p *Partition) Plan() Plan { return p.plan }

func (p *Partition) findReport(node int32) (at int, found bool) {
	return slices.BinarySearchFunc(p.reports, node, func(r report, node int32) int { return cmp.Compare(r.node, node) })
}

func (p *Partition) reportOf(node int32) report {
	if at, found := p.findReport(node); found {
		return p.reports[at]
	}
	return report{}
}

func (m *Machine) applyPlan(p *Partition, r *codec.Reader, at *shard.Applying) error {
	term, plan := r.Uint(), readPlan(r)
	switch {
	case r.Finish() != nil:
		return codec.ErrMalformed
	case term != at.Term || !plan.covers(p.plan.Goal) || plan.Purged < p.plan.Purged || plan.ripe < p.plan.ripe:
		return ErrOffsetOutOfRange // it was made from an earlier one
	case plan.Tombstones > min(plan.Keys, plan.Purged) || max(plan.Keys, plan.Purged) > plan.Aborted || plan.Aborted > p.Stable():
		return ErrOffsetOutOfRange
	}
	if purged := p.sharedAborts() - len(p.aborts.from(plan.Purged)); purged > 0 {
		m.aborted, p.abortsForgotten = m.aborted-purged, true
	}
	p.plan, m.planned[p.id] = plan, p
	m.forgetAborts(p)
	m.touch(p)
	return nil
}

func (m *Machine) applyReport(p *Partition, r *codec.Reader) error {
	reported := readReport(r)
	switch at, found := p.findReport(reported.node); {
	case r.Finish() != nil:
		return codec.ErrMalformed
	case !p.plan.covers(reported.Goal) || reported.Aborted <= 0:
		return ErrOffsetOutOfRange
	case found:
		p.reports[at] = reported
	default:
		p.reports = slices.Insert(p.reports, at, reported)
	}
	m.touch(p)
	return nil
}

// A Planner is what a shard's leader knows as it plans.
type Planner struct {
	Self  int32
	Seats []int32
	// Whole is set if every replica is in sync, and none is copying. One that is could take a key's old value
	// from one peer, and the gap that its tombstone has left from another.
	Whole     bool
	NowMillis int64
	// Purging is set if the shard remembers too many aborted transactions.
	Purging bool
}

// Purging is for [Planner].
func (m *Machine) Purging() bool { return m.aborted >= PurgeAborted }

// Replan gives the plan that a partition should have now, perhaps at once. A nil policy does not compact by key.
func (r *Reader) Replan(p *Partition, policy *controller.Compaction, by Planner, done func(Plan, error)) {
	plan, reached := p.plan, p.plan.Goal
	for _, node := range by.Seats {
		reported := p.reportOf(node)
		reached.Aborted, reached.Keys = min(reached.Aborted, reported.Aborted), min(reached.Keys, reported.Keys)
	}
	plan.Purged = max(plan.Purged, reached.Aborted)
	if plan.ripe <= plan.Tombstones && reached.Keys > plan.ripe {
		plan.ripe, plan.ripeMillis = reached.Keys, by.NowMillis
	}
	own := p.reportOf(by.Self)
	if own.Goal != plan.Goal {
		done(plan, nil) // the leader's own pace is the plan's
		return
	}
	stable := p.Stable()
	if unpurged := p.aborts.from(plan.Aborted); by.Purging && len(unpurged) > 0 && unpurged[0].Marker < stable {
		plan.Aborted = stable
	}
	if policy == nil {
		done(plan, nil)
		return
	}
	if by.Whole && (by.NowMillis-plan.ripeMillis >= policy.TombstoneMillis || failpoint.Bug("drop-tombstones-early")) {
		plan.Tombstones = plan.ripe
	}
	// The first batch that has not been compacted is no older than this, and lies no earlier.
	since, position := max(plan.keysMillis, p.firstTime), plan.keysPosition
	if p.start > plan.Keys {
		own.bytes = 0
	}
	if stable <= max(plan.Keys, p.start) || !policy.Due(p.written-position, own.bytes, by.NowMillis-since) {
		done(plan, nil)
		return
	}
	v := p.view(r.Store.Index)
	var err error
	r.Loop.Offload(func() {
		var first, last extent
		err = v.walk(max(plan.Keys, v.start), func(e extent) bool {
			eligible := e.end() <= stable && (policy.MinLagMillis == 0 || by.NowMillis-e.storedAt >= policy.MinLagMillis)
			if eligible && e.size() > 0 {
				first, last = cmp.Or(first, e), e
			}
			return eligible
		})
		if last.size() > 0 && policy.Due(last.endPosition()-first.position, own.bytes, by.NowMillis-first.storedAt) {
			plan.Keys, plan.Aborted = last.end(), max(plan.Aborted, last.end())
			plan.keysPosition, plan.keysMillis = last.endPosition(), last.storedAt
		}
	}, func() { done(plan, err) })
}
