package egress

import (
	"testing"
	"time"

	"tercet/transport"
)

type clock struct {
	transport.Loop
	now time.Duration
}

func (c *clock) Uptime() time.Duration { return c.now }

// A client reads nothing unless a test lowers unsent.
type client struct {
	transport.Conn
	outlet *Outlet
	unsent int
	closed bool
}

func (c *client) Unsent() int { return c.unsent }
func (c *client) Close()      { c.closed = true }

func (c *client) Send(parts ...[]byte) {
	for _, part := range parts {
		c.unsent += len(part)
	}
}

func connect(b *Budget, bytes int) *client {
	c := new(client)
	c.outlet = b.Open(c, func(error) { c.outlet.Close() })
	c.deliver(bytes)
	return c
}

func (c *client) deliver(bytes int) {
	c.outlet.budget.Owe(bytes)
	c.outlet.Send(make([]byte, bytes))
}

func wantRoom(t *testing.T, b *Budget, want bool, when string) {
	t.Helper()
	if b.HasRoom() != want {
		t.Fatalf("%s, room is not %v", when, want)
	}
}

func TestReadsAndUnsentBytesShareTheBudget(t *testing.T) {
	loop := &clock{now: time.Hour}
	b := New(loop, 100)
	c := connect(b, 60)
	b.Reserve(39)
	wantRoom(t, b, true, "just under the limit")
	b.Reserve(1)
	wantRoom(t, b, false, "at the limit")
	c.unsent = 0
	wantRoom(t, b, false, "right after a count")
	loop.now += Retry
	wantRoom(t, b, true, "once the client has read")
	b.Reserve(60)
	loop.now += 2 * maxHold
	wantRoom(t, b, false, "with reads alone")
	b.Reserve(-100)
	if wantRoom(t, b, true, "after the reads"); c.closed {
		t.Error("a client that owed nothing was evicted")
	}
}

func TestOnlyStalledClientsAreEvictedAndOnlyForRoom(t *testing.T) {
	loop := &clock{now: time.Hour}
	b := New(loop, 100)
	idle, slow, asking, stalled := connect(b, 0), connect(b, 50), connect(b, 50), connect(b, 40)
	for range 2 {
		loop.now += maxHold / 2 // too seldom for a famine
		slow.unsent--
		slow.deliver(1)
		asking.deliver(1)
		wantRoom(t, b, false, "while they may yet read")
	}
	loop.now += time.Second
	wantRoom(t, b, true, "after that")
	if idle.closed || slow.closed || !asking.closed || stalled.closed || b.Connections() != 3 {
		t.Fatalf("closed: idle %v, slow %v, asking %v, stalled %v", idle.closed, slow.closed, asking.closed, stalled.closed)
	}
	idle.deliver(20) // its wait starts now
	loop.now += time.Second
	if wantRoom(t, b, true, "when more is needed"); idle.closed || !stalled.closed {
		t.Fatalf("closed: idle %v, stalled %v", idle.closed, stalled.closed)
	}
	idle.outlet.Close()
	if slow.outlet.Close(); b.Connections() != 0 {
		t.Errorf("%d connections are left", b.Connections())
	}
}

func TestAFamineEndsWithHalfOfTheBudgetFree(t *testing.T) {
	loop := &clock{now: time.Hour}
	b := New(loop, 1000)
	slow, small, large, larger := connect(b, 400), connect(b, 90), connect(b, 300), connect(b, 500)
	began := loop.now
	for !b.HasRoom() {
		loop.now += 100 * time.Millisecond
		slow.unsent--
	}
	if waited := loop.now - began; waited <= maxFamine || waited > maxFamine+100*time.Millisecond {
		t.Errorf("the reader waited %v", waited)
	}
	if slow.closed || small.closed || !large.closed || !larger.closed {
		t.Errorf("closed: slow %v, small %v, large %v, larger %v", slow.closed, small.closed, large.closed, larger.closed)
	}
}

func TestClientsThatNeverReadLeaveRoomForOneThatDoes(t *testing.T) {
	loop := &clock{now: time.Hour}
	b := New(loop, 1<<20)
	for range 30 {
		deaf := connect(b, 0)
		for !deaf.outlet.Lags() {
			wantRoom(t, b, true, "with clients that take all that they may")
			deaf.deliver(b.Allowance())
		}
	}
	if connect(b, 0).outlet.Lags() || b.Connections() != 31 {
		t.Errorf("a new client lags, or only %d are left", b.Connections())
	}
}
