package peer

import (
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/sim/world"
	"tercet/transport"
)

// A testMesh is one of nodes 1 to 3, and the record of what it has heard.
type testMesh struct {
	*Mesh
	t        *testing.T
	world    *world.World
	log      strings.Builder
	adopted  []*Genesis
	raised   []int
	received []string
	closed   []int32
}

func newWorld(t *testing.T) *world.World {
	w := world.New(1)
	t.Cleanup(w.Close)
	return w
}

func startMesh(t *testing.T, w *world.World, node int32, genesis *Genesis) *testMesh {
	m, process := &testMesh{t: t, world: w}, w.Host(fmt.Sprint("n", node)).Start()
	m.Mesh = New(Options{
		Loop: process, Network: process, Logger: slog.New(slog.NewTextHandler(&m.log, nil)),
		Self: NewID(node, 7), Profile: Profile{Rack: fmt.Sprint("rack", node)}, ShardsPerClass: int(node),
		Addresses: map[int32]string{1: "n1:1", 2: "n2:1", 3: "n3:1"}, Decode: decodeText,
		Raise: func(genesis *Genesis) { m.raised = append(m.raised, genesis.FeatureLevel) },
		Adopt: func(genesis *Genesis) {
			m.adopted = append(m.adopted, genesis)
			process.After(time.Millisecond, func() { m.Join(genesis, m) })
		},
	})
	if _, err := process.Listen(m.Addresses[node], m.Accept); err != nil {
		t.Fatal(err)
	}
	if genesis != nil {
		m.Join(genesis, m)
	}
	var tick func()
	tick = func() {
		process.After(100*time.Millisecond, tick)
		m.Tick()
	}
	tick()
	return m
}

func (m *testMesh) Receive(from int32, message any) {
	m.received = append(m.received, fmt.Sprint(from, " says ", message))
}
func (m *testMesh) PeerConnected(int32)   {}
func (m *testMesh) PeerClosed(node int32) { m.closed = append(m.closed, node) }

func (m *testMesh) await(what string, limit time.Duration, condition func() bool) {
	m.t.Helper()
	if err := m.world.RunUntil(condition, limit); err != nil {
		m.t.Fatalf("waiting until %s: %v\n%s", what, err, &m.log)
	}
}

func founded() *Genesis {
	return &Genesis{
		ClusterID: "ours", Members: []ID{NewID(1, 7), NewID(2, 7), NewID(3, 7)},
		ShardsPerClass: 1, FeatureLevel: FeatureLevel,
	}
}

// A caller is a bare connection to node 2.
type caller struct {
	transport.Conn
	ended bool
}

func (c *caller) Receive(_ any, size int) { c.Release(size) }
func (c *caller) Closed(error)            { c.ended = true }

func (m *testMesh) call() *caller {
	c, host := new(caller), m.world.Host("caller")
	if host.Process() == nil {
		host.Start()
	}
	host.Process().Dial("n2:1", func(conn transport.Conn, err error) {
		if err == nil {
			c.Conn = conn
			conn.Start(new(decoder), c, peerWindow)
		}
	})
	m.await("a connection opens", time.Second, func() bool { return c.Conn != nil })
	return c
}

func (c *caller) say(text string) {
	var frame Frame
	frame.begin()
	frame.Text(text)
	c.Send(frame.take()...)
}

func goodHello() *hello {
	return &hello{
		Protocol: protocolVersion, From: NewID(1, 7), To: 2, Founders: []int32{1, 2, 3}, Genesis: founded(),
		Level: FeatureLevel,
	}
}

func TestHandshakeRefusals(t *testing.T) {
	for _, test := range []struct {
		want   string
		own    *Genesis
		change func(*hello)
	}{
		{"speaks peer protocol 3", founded(), func(h *hello) { h.Protocol = protocolRaised + 1 }},
		{"expects node 3 at this address", founded(), func(h *hello) { h.To = 3 }},
		{"lists nodes [1 2] and", nil, func(h *hello) { h.Founders, h.Genesis = []int32{1, 2}, nil }},
		{"node 2 lists nodes", founded(), func(h *hello) { h.From = NewID(2, 7) }},
		{"node 9 lists nodes", founded(), func(h *hello) { h.From, h.Genesis = NewID(9, 7), nil }},
		{"node 9 lists nodes", nil, func(h *hello) { h.From, h.Genesis.FeatureLevel = NewID(9, 7), LevelTransactions }},
		{"node 2 is already running", founded(), func(h *hello) { h.From, h.Genesis, h.Joining = NewID(2, 7), nil, true }},
		{"is in no cluster yet", nil, func(h *hello) { h.From, h.Genesis, h.Joining = NewID(9, 7), nil, true }},
		{"malformed hello", founded(), func(h *hello) { h.Lane = laneCount }},
		{"belongs to cluster", founded(), func(h *hello) { h.Genesis.ClusterID = "theirs" }},
		{"formed by nodes [1 2]", nil, func(h *hello) { h.Genesis.Members = h.Genesis.Members[:2] }},
		{"and this release stops at", nil, func(h *hello) { h.Genesis.FeatureLevel++ }},
		{"and this release stops at", founded(), func(h *hello) { h.Genesis.FeatureLevel++ }},
		{"runs a release that stops at feature level 1", founded(), func(h *hello) { h.Level = 0 }},
		{"0 shards per class", nil, func(h *hello) { h.Genesis.ShardsPerClass = 0 }},
		{"65 shards per class", nil, func(h *hello) { h.Genesis.ShardsPerClass = MaxShardsPerClass + 1 }},
	} {
		t.Run(test.want, func(t *testing.T) {
			m, h := startMesh(t, newWorld(t), 2, test.own), goodHello()
			test.change(h)
			c := m.call()
			c.Send(h.encode())
			c.say("refused")
			m.await("it hangs up", time.Second, func() bool { return c.ended })
			if !strings.Contains(m.log.String(), test.want) || m.received != nil || m.adopted != nil {
				t.Fatalf("it received %v, adopted %v and logged:\n%s", m.received, m.adopted, &m.log)
			}
			m.call().Send(goodHello().encode())
			m.await("a good hello is taken", time.Second, func() bool { return m.Alive(1) })
		})
	}
}

func TestANewIncarnationIsLetIn(t *testing.T) {
	m, h := startMesh(t, newWorld(t), 2, founded()), goodHello()
	h.From = NewID(1, 8)
	m.call().Send(h.encode())
	m.await("it knows the new id", time.Second, func() bool { return m.Alive(1) && m.IDOf(1) == h.From })

	m, h = startMesh(t, newWorld(t), 2, nil), goodHello()
	h.Genesis.Members[1] = NewID(2, 8)
	m.call().Send(h.encode())
	m.await("an empty node adopts a genesis with its old id", time.Second, func() bool { return m.adopted != nil })
}

func TestAConnectionCannotChangeItsIdentity(t *testing.T) {
	for _, change := range []func(*hello){
		func(h *hello) { h.From = NewID(3, 7) }, func(h *hello) { h.Lane = Data },
	} {
		m, h := startMesh(t, newWorld(t), 2, founded()), goodHello()
		c := m.call()
		c.Send(h.encode())
		change(h)
		c.Send(h.encode())
		m.await("it hangs up", time.Second, func() bool { return c.ended })
	}
}

func TestMessagesCountOnlyOnceTheSenderHasJoined(t *testing.T) {
	m, empty := startMesh(t, newWorld(t), 2, founded()), goodHello()
	empty.Genesis = nil
	c := m.call()
	c.Send(empty.encode())
	c.say("early")
	c.Send(goodHello().encode())
	c.say("late")
	m.await("a message arrives", time.Second, func() bool { return m.received != nil })
	if m.received[0] != "1 says late" {
		t.Errorf("received %q", m.received)
	}
}

func TestIdleConnectionsGiveWayAndTimeOut(t *testing.T) {
	m := startMesh(t, newWorld(t), 2, founded())
	member := m.call()
	member.Send(goodHello().encode())
	var idle []*caller
	for range 2 * maxStrangers {
		idle = append(idle, m.call())
	}
	m.await("the oldest is dropped", time.Second, func() bool { return idle[0].ended })
	member.say("still here")
	m.await("the member is heard", time.Second, func() bool { return m.received != nil })
	m.await("the newest times out", 2*silenceLimit, func() bool { return idle[len(idle)-1].ended })
}

func TestAClusterFormsOnceAndCarriesMessages(t *testing.T) {
	w := newWorld(t)
	one, two := startMesh(t, w, 1, nil), startMesh(t, w, 2, nil)
	if err := w.RunFor(3 * silenceLimit); err != nil || one.adopted != nil || two.adopted != nil {
		t.Fatalf("two of three nodes formed a cluster: %v", err)
	}
	three := startMesh(t, w, 3, nil)
	one.await("all are connected", 5*time.Second, func() bool {
		return one.Alive(3) && three.Alive(2) && two.Alive(1) && two.peers[0].links[Data].conn != nil &&
			one.peers[0].from[Data] != nil && one.peers[0].from[Data].member
	})
	want := founded()
	want.ClusterID = one.adopted[0].ClusterID
	for _, m := range []*testMesh{one, two, three} {
		if !reflect.DeepEqual(m.adopted, []*Genesis{want}) {
			t.Errorf("node %v adopted %+v", m.Self, m.adopted)
		}
	}
	if profile, _ := one.ProfileOf(3); profile.Rack != "rack3" {
		t.Errorf("node 3's profile is %+v", profile)
	}

	var sent []string
	for i := range 5 {
		text := strings.Repeat(fmt.Sprint(i), fullFrameBytes/2)
		two.Frame(1, Data).Text(text)
		sent = append(sent, "2 says "+text)
	}
	one.await("all arrive in order", time.Second, func() bool { return slices.Equal(one.received, sent) })

	w.Host("n3").Process().Crash()
	one.await("the crash is noticed", 50*time.Millisecond, func() bool {
		return slices.Contains(one.closed, 3) && !one.Alive(3) && one.Frame(3, Control) == nil
	})
	startMesh(t, w, 3, want)
	one.await("it is back", time.Second, func() bool { return one.Alive(3) && one.Frame(3, Control) != nil })
}
