package upkeep

import (
	"time"

	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/transport/probe"
)

const (
	// compactInterval is how often the partitions' plans are looked at.
	compactInterval  = time.Second
	compactStepBytes = 8 << 20
	reportTimeout    = 5 * time.Second
	// A partition whose compaction has failed is left alone for this long.
	compactRetry = time.Minute
)

// A compactor brings one partition at a time to its plan's goal, so that there is one map of keys.
type compactor struct {
	// queue's first is the one that job is about, if that is set.
	queue  []held
	job    *partition.Compaction
	nextAt time.Duration
	// failed lists those that wait until retryAt.
	failed  map[*partition.Partition]bool
	retryAt time.Duration
}

func (c *compactor) moveOn() { c.queue, c.job = c.queue[1:], nil }

// forget hears that a partition has taken a peer's batches, which the job may have passed.
func (c *compactor) forget(h held) {
	if h.ForgetCompaction(); c.job != nil && c.queue[0].Partition == h.Partition {
		c.job = nil
	}
}

func (k *Keeper) startCompaction() bool {
	c, now := &k.compactor, k.Loop.Uptime()
	if now >= c.retryAt {
		c.failed, c.retryAt = map[*partition.Partition]bool{}, now+compactRetry
	}
	if len(c.queue) == 0 && now >= c.nextAt {
		c.nextAt = now + compactInterval
		for _, r := range k.Host.Replicas() {
			if machine := machineOf(r); machine != nil {
				for _, p := range machine.Planned() {
					c.queue = append(c.queue, held{replica: r, machine: machine, Partition: p})
				}
			}
		}
	}
	for ; len(c.queue) > 0; c.moveOn() {
		switch h := c.queue[0]; {
		case h.Dropped():
		case c.job == nil && !h.NeedsCompaction():
			k.report(h)
		case c.failed[h.Partition] || k.wants.all[h.ID()] != nil || k.Room() <= 0:
		case c.job == nil && h.Indexed().To < h.Plan().Aborted:
			k.Host.Checkpoint(func(shard.Needs) { k.finish(now, 1) })
			return true
		default:
			if c.job == nil {
				c.job = h.StartCompaction(k.CompactionBytes)
			}
			k.compact(h, c.job)
			return true
		}
	}
	return false
}

func (k *Keeper) compact(h held, job *partition.Compaction) {
	c, began := &k.compactor, k.Loop.Uptime()
	step := job.Step(h.Partition, k.Host.Store, int(min(compactStepBytes, max(k.Room()/2, 1))))
	var changed []partition.Bundle
	var read int
	var err error
	k.offload(func() { changed, read, err = step() }, func() {
		giveUp := func() {
			c.moveOn()
			k.finish(began, read+1)
		}
		if err != nil || h.Dropped() {
			if !h.Dropped() && k.noteReadError(h, err) == nil {
				c.failed[h.Partition] = true
			}
			giveUp()
			return
		}
		var copied partition.Copy
		for _, bundle := range changed {
			copied.Append(k.Host.Store.Log, h.replica.ID(), bundle)
		}
		k.adopt(h, &copied, func(adopted bool) {
			switch {
			case adopted:
				delete(k.cleaner.owners, h.ID()) // its moves would bring the old batches back
			case !copied.Empty():
				giveUp()
				return
			case !job.Done():
				k.finish(began, read+1)
				return
			}
			k.concludeStep(h, job, func() { k.finish(began, read+1) })
		})
	})
}

func (k *Keeper) concludeStep(h held, job *partition.Compaction, done func()) {
	if job.Done() {
		h.machine.FinishCompaction(h.Partition, job)
		h.replica.MarkUnsaved()
	}
	k.Host.Checkpoint(func(shard.Needs) {
		if job.Done() {
			k.compactor.moveOn()
			h.machine.NoteCompacted(h.Partition, job)
			h.replica.MarkUnsaved()
			k.stats.CompactedRecords += uint64(job.Records + job.Tombstones)
			if job.Records > 0 {
				k.Probe.Mark(probe.Compacted)
			}
			if job.Tombstones > 0 {
				k.Probe.Mark(probe.TombstoneDropped)
			}
			k.report(h)
		}
		done()
	})
}

// report is repeated until it is in the log.
func (k *Keeper) report(h held) {
	command := h.ReportCommand(k.Host.Self().Node())
	if command != nil && !h.Dropped() && h.replica.Current() && k.Host.HasRoom(h.replica.ID(), len(command)) {
		k.Host.Submit(h.replica.ID(), shard.KindPartitions, nil, command, reportTimeout, func([]byte, error) {})
	}
}
