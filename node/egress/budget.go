// Package egress bounds the memory of the messages that are on their way to consumers, in every protocol
// together: those that are being read, and those that a client has yet to take.
package egress

import (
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
)

// A Budget belongs to one loop.
type Budget struct {
	loop           transport.Loop
	limit, reading int
	// unsent is never too low. It is counted afresh only when it stands in the way.
	unsent    int
	countedAt time.Duration
	// outlets[i].slot == i.
	outlets []*Outlet
}

// New returns a budget of so many bytes.
func New(loop transport.Loop, limit int) *Budget { return &Budget{loop: loop, limit: limit} }

// Limit is its size.
func (b *Budget) Limit() int { return b.limit }

// Connections is the number of open outlets.
func (b *Budget) Connections() int { return len(b.outlets) }

// Reserve charges the budget for a read, or with a negative size ends that.
func (b *Budget) Reserve(bytes int) { b.reading += bytes }

// Owe charges it for messages that are about to be sent.
func (b *Budget) Owe(bytes int) { b.unsent += bytes }

func (b *Budget) spent() bool { return b.reading+b.unsent >= b.limit }

// HasRoom reports whether another read may start. It may end connections to make room.
func (b *Budget) HasRoom() bool {
	now := b.loop.Uptime()
	if !b.spent() || now-b.countedAt < Retry {
		return !b.spent()
	}
	b.unsent, b.countedAt = 0, now
	for _, o := range b.outlets {
		b.unsent += o.conn.Unsent()
	}
	for _, o := range slices.Clone(b.outlets) {
		if unsent := o.conn.Unsent(); b.spent() && unsent > 0 && now-o.movedAt > maxHold {
			b.unsent -= unsent
			o.evict(fmt.Errorf("it has left %d bytes unread for %v, and others need the memory", unsent, maxHold))
		}
	}
	return !b.spent()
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

// Send is [transport.Conn.Send].
func (o *Outlet) Send(parts ...[]byte) {
	// A client that keeps asking, and never reads, must not look alive.
	if unsent := o.conn.Unsent(); unsent == 0 || o.queued-unsent > o.taken {
		o.taken, o.movedAt = o.queued-unsent, o.budget.loop.Uptime()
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
