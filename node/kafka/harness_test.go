package kafka_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
	"tercet/storage/disk"
	"tercet/storage/index"
	"tercet/transport/realtime"
	"tercet/transport/tcp"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 20 * time.Second

// A testNode is a real node on loopback, which stops when its test ends.
type testNode struct {
	t       *testing.T
	address string
	loop    *realtime.Loop
	node    *node.Node
	log     syncBuffer
	stop    func()
}

// startNode returns a one-node cluster that is ready.
func startNode(t *testing.T, changes ...func(*node.Config)) *testNode {
	t.Helper()
	return startCluster(t, 1, changes...)[0]
}

// startCluster returns ready nodes, with ids from 1.
func startCluster(t *testing.T, size int32, changes ...func(*node.Config)) []*testNode {
	t.Helper()
	return startClusterOn(t, size, tcp.Port{}, changes...)
}

func startClusterOn(t *testing.T, size int32, port tcp.Port, changes ...func(*node.Config)) []*testNode {
	t.Helper()
	addresses := freeAddresses(t, 2*size)
	peers := make(map[int32]string)
	for i := range size {
		peers[i+1] = addresses[size+i]
	}
	var nodes []*testNode
	for i := range size {
		config := node.DefaultConfig()
		config.NodeID, config.Cluster, config.PeerAddress = i+1, peers, peers[i+1]
		config.KafkaAddress, config.KafkaAdvertised = addresses[i], addresses[i]
		config.ShardsPerClass, config.SegmentBytes = 3, 4<<20
		for _, change := range changes {
			change(&config)
		}
		nodes = append(nodes, launch(t, config, port))
	}
	for _, n := range nodes {
		eventually(t, "the node is ready", func() (ready bool) {
			n.onLoop(func() { ready = n.node.Ready() == nil })
			return ready
		})
	}
	return nodes
}

// launch starts a node whose Kafka port is the given one.
func launch(t *testing.T, config node.Config, port tcp.Port) *testNode {
	n := &testNode{t: t, address: config.KafkaAddress, loop: realtime.New()}
	logger := slog.New(slog.NewTextHandler(&n.log, nil))
	dir, err := disk.OpenDir(t.TempDir())
	must(t, err)
	network := tcp.New(n.loop, tcp.DefaultLimits(), logger)
	network.Secure(nil, func(address string) tcp.Port { return map[string]tcp.Port{n.address: port}[address] })
	go n.loop.Run()
	n.onLoop(func() {
		n.node = node.Start(config, node.Env{
			Loop: n.loop, Network: network, LogDir: dir, Logger: logger,
			OpenIndex: func() (index.Store, error) { return index.NewMemory(), nil },
			DataPath:  "/data",
			Fatal:     func(err error) { panic(err) },
		})
	})
	n.stop = sync.OnceFunc(func() {
		stopped := make(chan struct{})
		n.loop.Post(func() { n.node.Stop(func() { close(stopped) }) })
		select {
		case <-stopped:
		case <-time.After(patience):
			t.Error("the node did not stop")
		}
		n.loop.Stop()
	})
	t.Cleanup(func() {
		n.stop()
		if t.Failed() {
			t.Logf("node %d logged:\n%s", config.NodeID, n.log.String())
		}
	})
	return n
}

func freeAddresses(t *testing.T, count int32) []string {
	var addresses []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

func (n *testNode) onLoop(fn func()) {
	done := make(chan struct{})
	n.loop.Post(func() { fn(); close(done) })
	<-done
}

func (n *testNode) status() (status node.Status) {
	n.onLoop(func() { status = n.node.Status() })
	return status
}

func (n *testNode) awaitLog(text string) {
	n.t.Helper()
	eventually(n.t, "the log says "+text, func() bool { return strings.Contains(n.log.String(), text) })
}

// client returns a franz-go client, which closes when the test ends.
func (n *testNode) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(n.address))...)
	must(n.t, err)
	n.t.Cleanup(client.Close)
	return client
}

// A wire is a bare connection. It sends each request in the version that the request holds.
type wire struct {
	t *testing.T
	net.Conn
	lastID int32
	// asked holds the requests that await replies, by correlation id.
	asked map[int32]kmsg.Request
}

func (n *testNode) dial() *wire {
	conn, err := net.Dial("tcp", n.address)
	must(n.t, err)
	n.t.Cleanup(func() { conn.Close() })
	must(n.t, conn.SetDeadline(time.Now().Add(patience)))
	return &wire{t: n.t, Conn: conn, asked: make(map[int32]kmsg.Request)}
}

// send writes the requests together, and returns the first one's correlation id. The rest count up.
func (w *wire) send(requests ...kmsg.Request) int32 {
	w.t.Helper()
	first := w.lastID + 1
	var frames []byte
	for _, request := range requests {
		w.lastID++
		w.asked[w.lastID] = request
		frames = kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(frames, request, w.lastID)
	}
	_, err := w.Write(frames)
	must(w.t, err)
	return first
}

// frame reads the next reply, which must have this correlation id, and returns what follows the id.
func (w *wire) frame(id int32) []byte {
	w.t.Helper()
	var header struct{ Size, ID int32 }
	must(w.t, binary.Read(w, binary.BigEndian, &header))
	if header.ID != id {
		w.t.Fatalf("got reply %d, want %d", header.ID, id)
	}
	body := make([]byte, header.Size-4)
	_, err := io.ReadFull(w, body)
	must(w.t, err)
	return body
}

// receive reads the next reply, which must have this correlation id.
func receive[R kmsg.Response](w *wire, id int32) R {
	w.t.Helper()
	body, response := w.frame(id), w.asked[id].ResponseKind()
	delete(w.asked, id)
	if response.IsFlexible() && response.Key() != int16(kmsg.ApiVersions) {
		body = body[1:]
	}
	must(w.t, response.ReadFrom(body))
	return response.(R)
}

// ask sends a request and reads its reply.
func ask[R kmsg.Response](w *wire, request kmsg.Request) R {
	w.t.Helper()
	return receive[R](w, w.send(request))
}

// wantClosed fails unless the node closes the connection without another reply.
func (w *wire) wantClosed() {
	w.t.Helper()
	if rest, err := io.ReadAll(w); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Fatalf("want a closed connection, got %x, %v", rest, err)
	}
}

// A testTopic has both of the names by which requests know a topic.
type testTopic struct {
	name string
	id   [16]byte
}

// newTopic is a topic for CreateTopics. Configs are "name=value".
func newTopic(name string, partitions int32, configs ...string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	return topic
}

func (w *wire) createTopics(topics ...kmsg.CreateTopicsRequestTopic) []kmsg.CreateTopicsResponseTopic {
	w.t.Helper()
	return ask[*kmsg.CreateTopicsResponse](w, &kmsg.CreateTopicsRequest{Version: 7, Topics: topics}).Topics
}

func (w *wire) createTopic(name string, partitions int32, configs ...string) testTopic {
	w.t.Helper()
	created := w.createTopics(newTopic(name, partitions, configs...))[0]
	wantCode(w.t, created.ErrorCode, nil)
	return testTopic{name, created.TopicID}
}

// wantCode checks an error code. Nil stands for success.
func wantCode(t *testing.T, got int16, want *kerr.Error) {
	t.Helper()
	if kerr.TypedErrorForCode(got) != want {
		t.Fatalf("got %v, want %v", kerr.ErrorForCode(got), want)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
