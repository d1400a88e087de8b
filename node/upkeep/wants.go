package upkeep

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/transport/probe"
)

const (
	// Offsets that no peer could give are asked for again after this long, and then twice as long.
	minRetryDelay = 500 * time.Millisecond
	maxRetryDelay = 10 * time.Minute
	// A round that completes more partitions than this logs them in one line.
	maxLoggedRepairs = 16
)

// A want is what this node lacks of one partition. It is not stored: a census and a scrub find it again.
type want struct {
	id      controller.PartitionID
	replica *shard.Replica
	missing spans
	// deferred is not asked for until retryAt. reported has been refused at some time, and lost by every
	// replica.
	deferred, reported, lost spans
	retryAt, retryDelay      time.Duration
	// copied counts the offsets that have been repaired.
	copied int64

	// active is set while it is queued or in a round.
	active bool
	// What it adds to the list's totals.
	countedOffsets int64
	countedHopeful bool
}

func (w *want) backOff(now time.Duration) {
	w.retryDelay = min(max(2*w.retryDelay, minRetryDelay), maxRetryDelay)
	w.retryAt = now + w.retryDelay
}

// A wantList costs nothing for each want that is waiting, except once in minRetryDelay at most.
type wantList struct {
	all   map[controller.PartitionID]*want
	queue []*want
	// retryAt is when some want that is not active may be due.
	retryAt time.Duration
	offsets int64
	// hopeful counts, for each replica, the wants that some peer may yet meet.
	hopeful map[shard.ID]int
}

// A due is a want and its partition.
type due struct {
	held
	want *want
}

// lack notes offsets to repair.
func (k *Keeper) lack(h held, span partition.Span, cause error) {
	if h.replica.Dropped() {
		return
	}
	w := k.wants.all[h.ID()]
	if w == nil {
		w = &want{id: h.ID()}
		k.wants.all[w.id] = w
	}
	w.replica = h.replica // the shard may have left this node, and come back
	if len(spans{span}.without(w.missing...)) > 0 {
		if errors.Is(cause, partition.ErrNotCopied) {
			k.Logger.Debug("messages are missing on this node", k.describe(w.id, span)...)
		} else {
			k.Probe.Mark(probe.DamageFound)
			k.Logger.Warn("messages are damaged on this node", append(k.describe(w.id, span), "cause", cause)...)
		}
	}
	w.missing = w.missing.with(span)
	k.review(w)
}

func (k *Keeper) describe(id controller.PartitionID, span partition.Span) []any {
	return append(k.Describe(id), "offsets", fmt.Sprintf("%d-%d", span.From, span.To-1))
}

// review forgets what has been deleted, brings the totals up to date, and queues the want if it is due.
func (k *Keeper) review(w *want) {
	list := &k.wants
	if h, found := find(w.replica, w.id); found {
		w.missing = w.missing.within(partition.Span{From: h.Start(), To: h.End()})
	} else {
		w.missing = nil
	}
	list.offsets += w.missing.count() - w.countedOffsets
	w.countedOffsets = w.missing.count()
	switch hopeful := len(w.missing.without(w.lost...)) > 0; {
	case hopeful && !w.countedHopeful:
		list.hopeful[w.replica.ID()]++
		w.countedHopeful = true
		w.replica.SetRepairing(true)
	case !hopeful && w.countedHopeful:
		list.hopeful[w.replica.ID()]--
		w.countedHopeful = false
	}

	switch {
	case w.active:
	case len(w.missing) == 0:
		delete(list.all, w.id)
	case len(w.missing.without(w.deferred...)) > 0:
		w.active, list.queue = true, append(list.queue, w)
	default:
		list.retryAt = min(list.retryAt, w.retryAt)
	}
}

// reviewAll also ends the waits that are over, or with now all of them.
func (k *Keeper) reviewAll(now bool) {
	list, uptime := &k.wants, k.Loop.Uptime()
	list.retryAt = uptime + maxRetryDelay
	for _, id := range slices.Sorted(maps.Keys(list.all)) {
		w := list.all[id]
		if now {
			w.retryAt, w.retryDelay = 0, 0
		}
		if uptime >= w.retryAt {
			w.deferred = nil
		}
		k.review(w)
	}
	list.retryAt = max(list.retryAt, uptime+minRetryDelay)
	k.tellReplicas()
}

// tellReplicas waits for the census that follows a snapshot, which may find more.
func (k *Keeper) tellReplicas() {
	if k.cleaner.urgent || k.cleaner.counting {
		return
	}
	for _, r := range k.Host.Replicas() {
		r.SetRepairing(k.wants.hopeful[r.ID()] > 0)
	}
}

// takeDue returns up to limit wants, which must be put back.
func (k *Keeper) takeDue(limit int) (taken []due) {
	list := &k.wants
	if len(list.all) > 0 && k.Loop.Uptime() >= list.retryAt {
		k.reviewAll(false)
	}
	for len(list.queue) > 0 && len(taken) < limit {
		w := list.queue[0]
		list.queue = list.queue[1:]
		if h, found := find(w.replica, w.id); found && k.mayAsk(w.replica) {
			taken = append(taken, due{held: h, want: w})
			continue
		}
		w.active, w.deferred = false, w.missing
		w.backOff(k.Loop.Uptime())
		k.review(w)
	}
	return taken
}

// mayAsk is false while a shard's other nodes are all absent.
func (k *Keeper) mayAsk(r *shard.Replica) bool {
	isLivePeer := func(node int32) bool { return node != k.Host.Self().Node() && k.Mesh.Alive(node) }
	return len(r.Seats()) == 1 || slices.ContainsFunc(r.Seats(), isLivePeer)
}

// putBack sends the unfinished wants to the end of the queue, so that a large one holds up no other.
func (k *Keeper) putBack(taken []due) {
	var repaired []*want
	for _, d := range taken {
		d.want.active = false
		if k.review(d.want); len(d.want.missing) == 0 && d.want.copied > 0 {
			repaired = append(repaired, d.want)
		}
	}
	k.tellReplicas()
	if len(repaired) > maxLoggedRepairs {
		k.Logger.Info("repaired partitions from their peers", "partitions", len(repaired), "left", len(k.wants.all))
		return
	}
	for _, w := range repaired {
		k.Logger.Info("repaired a partition from its peers", append(k.Describe(w.id), "messages", w.copied)...)
	}
}
