package upkeep

import (
	"time"

	"tercet/node/partition"
	"tercet/transport/probe"
)

const (
	scrubStepBytes = 4 << 20
	// A read counts as at least this much, since it may cost a seek.
	minScrubBytes = 16 << 10
)

// A scrubber reads every batch from the disk, to find damage while peers still have good copies.
type scrubber struct {
	// queue holds the partitions that this pass has yet to finish, the first from offset on. Each is
	// read up to where it ended when the pass reached it.
	queue       []held
	offset, end int64
	running     bool
	nextAt      time.Duration
}

func (k *Keeper) startScrub() bool {
	s := &k.scrubber
	if k.Loop.Uptime() < s.nextAt {
		return false
	}
	if !s.running {
		s.queue, s.running, s.end = k.everything(), true, -1
	}
	for ; len(s.queue) > 0; s.queue, s.end = s.queue[1:], -1 {
		// A snapshot may have replaced the partition.
		h, found := find(s.queue[0].replica, s.queue[0].ID())
		if !found {
			continue
		}
		if s.end < 0 {
			s.offset, s.end = 0, h.Indexed().To
		}
		if s.offset = max(s.offset, h.Start()); s.offset < min(s.end, h.Indexed().To) {
			k.scrub(h)
			return true
		}
	}
	s.running, s.nextAt = false, k.Loop.Uptime()+k.ScrubInterval
	k.stats.Scrubs++
	return false
}

func (k *Keeper) scrub(h held) {
	s, began := &k.scrubber, k.Loop.Uptime()
	request := partition.Request{
		Span: partition.Span{From: s.offset, To: min(s.end, h.Indexed().To)}, MaxBytes: scrubStepBytes, AtLeastOne: true,
	}
	k.Reader.Verify(h.Partition, request, func(bundle partition.Bundle, err error) {
		switch missing := k.noteReadError(h, err); {
		case missing != nil:
			k.Probe.Mark(probe.ScrubFoundDamage)
			s.offset = missing.To
		case err == nil:
			s.offset = bundle.Span().To
		case !h.Dropped() && s.offset >= h.Start():
			s.offset = s.end
		}
		k.stats.ScrubbedBytes += uint64(bundle.Bytes())
		k.busy, s.nextAt = false, began+atRate(max(bundle.Bytes(), minScrubBytes), k.ScrubRate)
		k.Loop.After(s.nextAt-k.Loop.Uptime(), k.next)
	})
}
