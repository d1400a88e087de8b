// Package egress bounds the memory of the messages that are on their way to consumers, in every protocol
// together: those that are being read, and those that a client has yet to take.
//
// Clients that do not read must not hold up those that do. So one read takes only a part of what is free, the second
// half of the budget is kept from clients that lag, and when all is spent those that have stalled are closed.
package egress

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tercet/transport"
)

const (
	// Retry is how often a reader that found no room looks again.
	Retry = 5 * time.Millisecond
	// maxHold is how long a client may leave bytes unread while others wait for room.
	maxHold = 5 * time.Second
	// maxFamine takes its place once no reader has found room for that long. Clients that are only slow never cause
	// that, since they make room as they read.
	maxFamine = time.Second

	// One read may take a part of what is free, which is smaller once the budget is crowded.
	readShare, crowdedReadShare = 4, 16
	// leastShare of the budget is what a client may always have on its way.
	leastShare = 256
	// staleShare of the budget may be counted as unsent before that is checked.
	staleShare = 8
)

// A Budget belongs to one loop.
type Budget struct {
	loop           transport.Loop
	limit, reading int
	// unsent is never too low. It is counted afresh only when it matters.
	unsent    int
	countedAt time.Duration
	// Readers have been refused from refusedSince to refusedAt, if refusing is set, and none has found room.
	refusing                bool
	refusedSince, refusedAt time.Duration
	// outlets[i].slot == i.
	outlets []*Outlet
}

// New returns a budget of so many bytes.
func New(loop transport.Loop, limit int) *Budget { return &Budget{loop: loop, limit: limit} }

// Limit is its size.
func (b *Budget) Limit() int { return b.limit }

// Connections is the number of open outlets.
func (b *Budget) Connections() int { return len(b.outlets) }

// Reserve charges the budget for messages that are being read or kept, or with a negative size ends that.
func (b *Budget) Reserve(bytes int) { b.reading += bytes }

// Owe charges it for messages that are about to be sent.
func (b *Budget) Owe(bytes int) { b.unsent += bytes }

func (b *Budget) free() int { return b.limit - b.reading - b.unsent }

func (b *Budget) spent() bool { return b.free() <= 0 }

func (b *Budget) crowded() bool { return b.free() <= b.limit/2 }

// count asks the connections what they have left, unless that is known well enough.
func (b *Budget) count() {
	if b.unsent < b.limit/staleShare && !b.spent() {
		return
	}
	if now := b.loop.Uptime(); now-b.countedAt >= Retry {
		b.unsent, b.countedAt = 0, now
		for _, o := range b.outlets {
			b.unsent += o.look()
		}
	}
}

// HasRoom reports whether another read may start. It may end connections to make room.
func (b *Budget) HasRoom() bool {
	if b.count(); b.spent() {
		now := b.loop.Uptime()
		if !b.refusing || now-b.refusedAt > maxFamine {
			b.refusing, b.refusedSince = true, now
		} else if now-b.refusedAt < Retry {
			return false
		}
		b.refusedAt = now
		if b.evictWhile(b.spent, maxHold); b.spent() && now-b.refusedSince >= maxFamine {
			b.evictWhile(b.crowded, maxFamine)
		}
	}
	b.refusing = b.spent()
	return !b.refusing
}

// evictWhile closes the clients that have taken nothing for so long, from the one that holds the most.
func (b *Budget) evictWhile(needed func() bool, hold time.Duration) {
	var stalled []*Outlet
	for _, o := range b.outlets {
		if o.look() > 0 && b.loop.Uptime()-o.movedAt > hold {
			stalled = append(stalled, o)
		}
	}
	slices.SortStableFunc(stalled, func(x, y *Outlet) int { return cmp.Compare(y.queued-y.taken, x.queued-x.taken) })
	for _, o := range stalled {
		if unsent := o.queued - o.taken; needed() {
			b.unsent = max(b.unsent-unsent, 0)
			o.evict(fmt.Errorf("it has left %d bytes unread for %v, and others need the memory", unsent, hold))
		}
	}
}

// Allowance is how much a read should take now, unless its first batch alone is more.
func (b *Budget) Allowance() int {
	share := readShare
	if b.crowded() {
		share = crowdedReadShare
	}
	return max(b.free()/share, b.limit/leastShare)
}

// An Outlet is the sending side of one client's connection.
type Outlet struct {
	budget *Budget
	conn   transport.Conn
	slot   int
	// queued counts all that it has been given, and taken what the client had taken of that at movedAt.
	queued, taken int
	movedAt       time.Duration
	evict         func(cause error)
}

// Open counts a connection's unsent bytes from now on. evict must close the outlet.
func (b *Budget) Open(conn transport.Conn, evict func(cause error)) *Outlet {
	o := &Outlet{budget: b, conn: conn, slot: len(b.outlets), evict: evict}
	b.outlets = append(b.outlets, o)
	return o
}

// look returns the unsent bytes, and notes whether the client has taken any. One that keeps asking, and never reads,
// must not look alive.
func (o *Outlet) look() int {
	unsent := o.conn.Unsent()
	if o.queued-unsent > o.taken {
		o.taken, o.movedAt = o.queued-unsent, o.budget.loop.Uptime()
	}
	return unsent
}

// Lags reports whether the client must read what it has before it is given more, because memory is short.
func (o *Outlet) Lags() bool {
	b := o.budget
	if o.conn.Unsent() <= b.limit/leastShare {
		return false
	}
	b.count()
	return b.crowded()
}

// Send is [transport.Conn.Send].
func (o *Outlet) Send(parts ...[]byte) {
	if o.look() == 0 {
		o.movedAt = o.budget.loop.Uptime()
	}
	for _, part := range parts {
		o.queued += len(part)
	}
	o.conn.Send(parts...)
}

// Close closes the connection. It is called once.
func (o *Outlet) Close() {
	o.conn.Close()
	b := o.budget
	last := len(b.outlets) - 1
	b.outlets[o.slot], b.outlets[last].slot = b.outlets[last], o.slot
	b.outlets[last] = nil
	b.outlets = b.outlets[:last]
}
