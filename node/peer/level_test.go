package peer

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/sim/world"
	"tercet/transport"
)

func foundedByFirstRelease() *Genesis {
	genesis := founded()
	genesis.FeatureLevel = levelFirst
	return genesis
}

// An oldNode is node 3 on the first release, which names no level, and hangs up on any protocol but its own.
type oldNode struct {
	process  *world.Process
	refused  int
	received []any
}

type oldConn struct {
	*oldNode
	conn transport.Conn
}

func (c oldConn) Closed(error) {}

func (c oldConn) Receive(frame any, size int) {
	c.conn.Release(size)
	switch frame := frame.(type) {
	case *hello:
		if frame.Protocol != 1 {
			c.refused++
			c.conn.Close()
		}
	case []any:
		c.received = append(c.received, frame...)
	}
}

func startOldNode(t *testing.T, w *world.World) *oldNode {
	n := &oldNode{process: w.Host("n3").Start()}
	keep := func(conn transport.Conn) {
		conn.Start(&decoder{message: decodeText}, oldConn{n, conn}, peerWindow)
		var ping func()
		ping = func() {
			conn.Send(pingFrame)
			n.process.After(pingInterval, ping)
		}
		ping()
	}
	if _, err := n.process.Listen("n3:1", keep); err != nil {
		t.Fatal(err)
	}
	for _, node := range []int32{1, 2} {
		n.process.Dial(fmt.Sprintf("n%d:1", node), func(conn transport.Conn, err error) {
			if err == nil {
				h := hello{Protocol: 1, From: NewID(3, 7), To: node, Founders: []int32{1, 2, 3}, Genesis: foundedByFirstRelease()}
				conn.Send(h.encode())
				keep(conn)
			}
		})
	}
	return n
}

// pester has the mesh send node 3 a message at every chance, for a while.
func (m *testMesh) pester() {
	m.t.Helper()
	for range 1000 {
		m.world.Host("n1").Process().Do(func() {
			if frame := m.Frame(3, Data); frame != nil {
				frame.Text("an entry")
			}
		})
		if err := m.world.RunFor(5 * time.Millisecond); err != nil {
			m.t.Fatal(err)
		}
	}
}

func TestARollingUpgrade(t *testing.T) {
	w := newWorld(t)
	one, two := startMesh(t, w, 1, foundedByFirstRelease()), startMesh(t, w, 2, foundedByFirstRelease())
	wantFirstLevel := func(while string) {
		t.Helper()
		if one.pester(); one.raised != nil || two.raised != nil {
			t.Fatalf("the level rose while %s", while)
		}
	}
	wantFirstLevel("a node had not been heard from")
	old := startOldNode(t, w)
	wantFirstLevel("a node ran the first release")
	if !one.Alive(3) || !two.Alive(3) || old.refused > 0 || len(old.received) == 0 {
		t.Fatalf("the old node was shut out, having refused %d hellos:\n%s", old.refused, &one.log)
	}
	old.process.Crash()
	wantFirstLevel("a node was away")

	three := startMesh(t, w, 3, foundedByFirstRelease())
	one.pester()
	for _, m := range []*testMesh{one, two, three} {
		if !slices.Equal(m.raised, []int{FeatureLevel}) || m.PeersUp() != 2 {
			t.Fatalf("node %v rose to %v, and hears %d peers", m.Self, m.raised, m.PeersUp())
		}
	}

	w.Host("n3").Process().Crash()
	old = startOldNode(t, w)
	one.pester()
	want := fmt.Sprintf("node 3 runs a release that stops at feature level 1, and the cluster is at %d; upgrade it", FeatureLevel)
	if one.Alive(3) || !strings.Contains(fmt.Sprint(one.Refusal()), want) {
		t.Errorf("the refusal is %v", one.Refusal())
	}
	if old.refused == 0 || len(old.received) > 0 {
		t.Errorf("the old node refused %d hellos, and took %d messages", old.refused, len(old.received))
	}
}

func TestANodeRisesBeforeItTakesARaisedPeersMessage(t *testing.T) {
	m := startMesh(t, newWorld(t), 2, foundedByFirstRelease()) // node 3 stays away
	c := m.call()
	c.Send(goodHello().encode())
	c.say("an entry")
	m.await("the message arrives", time.Second, func() bool { return m.received != nil })
	if !slices.Equal(m.raised, []int{FeatureLevel}) {
		t.Errorf("it rose to %v", m.raised)
	}
}
