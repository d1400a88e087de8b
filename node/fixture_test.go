package node_test

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
	"tercet/sim/world"
	"tercet/storage/disk"
	"tercet/storage/index"
	"tercet/transport"
	"tercet/transport/probe"
)

// A member is one node in a simulated world, through all of its lives.
type member struct {
	t      *testing.T
	world  *world.World
	host   *world.Host
	config node.Config
	data   dataDir
	probe  probe.Probe
	// onApply, if set, hears of each entry.
	onApply func()

	node    *node.Node
	fatal   error
	removed bool
	log     strings.Builder
}

type dataDir struct {
	log   disk.Dir
	index index.Store
}

func newWorld(t *testing.T, seed uint64) *world.World {
	w := world.New(seed)
	t.Cleanup(w.Close)
	return w
}

// newCluster returns empty nodes that have not started. Their hosts are name1, name2 and so on.
func newCluster(t *testing.T, w *world.World, name string, size int32) (members []*member) {
	cluster := map[int32]string{}
	for id := int32(1); id <= size; id++ {
		m := &member{t: t, world: w, host: w.Host(fmt.Sprint(name, id)), config: node.DefaultConfig()}
		cluster[id] = m.host.Name() + ":7400"
		c := &m.config
		c.NodeID, c.Cluster, c.PeerAddress = id, cluster, cluster[id]
		c.KafkaAddress, c.KafkaAdvertised = m.host.Name()+":9092", m.host.Name()+":9092"
		c.ShardsPerClass, c.SegmentBytes, c.CheckpointInterval = 2, 64<<10, time.Hour
		m.data = dataDir{m.host.Disk(), m.host.Index(index.NewMemory())}
		members = append(members, m)
	}
	return members
}

func (m *member) start() {
	process := m.host.Start()
	m.fatal, m.removed = nil, false
	m.node = node.Start(m.config, node.Env{
		Loop: process, Network: process, LogDir: m.data.log,
		OpenIndex: func() (index.Store, error) { return m.data.index, nil },
		SetIndexAside: func() error {
			m.data.index = m.host.Index(index.NewMemory())
			return nil
		},
		Logger:  slog.New(slog.NewTextHandler(&m.log, nil)),
		Fatal:   func(err error) { m.fatal = err },
		Removed: func() { m.removed = true },
		Probe:   m.probe,
		OnApply: func(uint32, uint64, uint64, uint64) {
			if m.onApply != nil {
				m.onApply()
			}
		},
	})
}

// startAll starts the nodes, and waits until they are ready.
func startAll(members ...*member) {
	for _, m := range members {
		m.start()
	}
	for _, m := range members {
		m.t.Helper()
		m.await("it is ready", func() bool { return m.node.Ready() == nil })
	}
}

func (m *member) stop() {
	m.t.Helper()
	stopped := false
	m.node.Stop(func() { stopped = true })
	m.await("it has stopped", func() bool { return stopped })
	m.crash()
}

func (m *member) crash() { m.host.Process().Crash() }

func (m *member) await(what string, condition func() bool) {
	m.t.Helper()
	err := m.world.RunUntil(func() bool { return m.fatal != nil || condition() }, time.Minute)
	if err != nil || m.fatal != nil {
		m.t.Fatalf("%s, waiting until %s: %v; fatal: %v; ready: %v\n%s",
			m.host.Name(), what, err, m.fatal, m.node.Ready(), &m.log)
	}
}

// A client is one connection. Both protocols start a frame with its length.
type client struct {
	*member
	conn  transport.Conn
	reply []byte
}

func (m *member) dial() *client {
	m.t.Helper()
	return m.dialTo(m.config.KafkaAddress)
}

func (m *member) dialTo(address string) *client {
	m.t.Helper()
	host := m.world.Host("client")
	if host.Process() == nil {
		host.Start()
	}
	c := &client{member: m}
	host.Process().Dial(address, func(conn transport.Conn, err error) {
		if err == nil {
			c.conn = conn
			conn.Start(c, c, transport.Window{Frames: 1, Bytes: 1 << 20})
		}
	})
	m.await("a client has connected", func() bool { return c.conn != nil })
	return c
}

func (*client) PrefixSize() int                  { return 4 }
func (*client) Decode(frame []byte) (any, error) { return frame, nil }
func (*client) Closed(error)                     {}

func (*client) FrameSize(prefix []byte) (int, error) {
	return 4 + int(binary.BigEndian.Uint32(prefix)), nil
}

func (c *client) Receive(frame any, size int) {
	c.conn.Release(size)
	c.reply = frame.([]byte)
}

// ask sends the request in the version that it holds, and waits for the reply.
func ask[R kmsg.Response](c *client, request kmsg.Request) R {
	c.t.Helper()
	c.reply = nil
	c.conn.Send(kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, request, 1))
	c.await("it answers "+kmsg.NameForKey(request.Key()), func() bool { return c.reply != nil })
	response := request.ResponseKind()
	c.reply = c.reply[8:]
	if response.IsFlexible() {
		c.reply = c.reply[1:]
	}
	must(c.t, response.ReadFrom(c.reply))
	return response.(R)
}

func (c *client) wantNoError(code int16) {
	c.t.Helper()
	must(c.t, kerr.ErrorForCode(code))
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
