package tcp

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// smallFrameBytes is the largest frame that bypasses the budget, so heartbeats, fetches and
	// commits get through however many large writes wait.
	smallFrameBytes = 32 << 10
	// hugeFrameBytes is above what clients send with their default settings.
	hugeFrameBytes = 2 << 20
)

// A budget bounds the memory of large frames. A frame is charged in full before its buffer is
// made, so a frame that has begun can always finish.
//
// The price is that a stalled sender holds memory that it does not fill. Three things limit the
// harm: a frame is not charged until its start has arrived, a slow holder is closed while others
// wait, and huge frames, of which a few would take everything, have a queue of their own.
type budget struct {
	// all is held from before a frame is read until it is released.
	all *pool
	// arrivingHuge is taken before all, and held only while a huge frame is being read.
	arrivingHuge *pool
}

func newBudget(bytes int) *budget {
	return &budget{all: newPool(bytes), arrivingHuge: newPool(bytes / 2)}
}

// reserve waits for room for a frame. After success the caller must call arrived, and later
// all.give.
func (b *budget) reserve(ctx context.Context, size int) error {
	if size > hugeFrameBytes {
		if err := b.arrivingHuge.take(ctx, size); err != nil {
			return err
		}
	}
	err := b.all.take(ctx, size)
	if err != nil {
		b.arrived(size)
	}
	return err
}

// arrived says that a reserved frame is no longer being read.
func (b *budget) arrived(size int) {
	if size > hugeFrameBytes {
		b.arrivingHuge.give(size)
	}
}

// wanted reports whether another frame waits for what an arriving frame of this size holds.
func (b *budget) wanted(size int) bool {
	return b.all.waiting.Load() > 0 || size > hugeFrameBytes && b.arrivingHuge.waiting.Load() > 0
}

// A pool lends bytes, first come first served. A request for more than it has waits until it can
// take the whole pool.
type pool struct {
	capacity int
	free     *semaphore.Weighted
	waiting  atomic.Int32
}

func newPool(capacity int) *pool {
	return &pool{capacity: capacity, free: semaphore.NewWeighted(int64(capacity))}
}

// charge is what a frame of the size takes from the pool.
func (p *pool) charge(size int) int64 { return int64(min(size, p.capacity)) }

func (p *pool) take(ctx context.Context, size int) error {
	if p.free.TryAcquire(p.charge(size)) {
		return nil
	}
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	return p.free.Acquire(ctx, p.charge(size))
}

func (p *pool) give(size int) { p.free.Release(p.charge(size)) }
