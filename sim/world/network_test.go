package world_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"syscall"
	"testing"
	"time"

	"tercet/sim/world"
	"tercet/transport"
)

var errTooLarge = errors.New("too large")

// An end keeps the frames that it receives. They are a 4-byte length and that many bytes.
type end struct {
	process *world.Process
	hosts   []*world.Host
	conn    transport.Conn
	got     [][]byte
	cause   error
	hoard   bool
}

func (e *end) PrefixSize() int { return 4 }
func (e *end) FrameSize(prefix []byte) (int, error) {
	if prefix[0] != 0 {
		return 0, errTooLarge
	}
	return 4 + int(binary.BigEndian.Uint32(prefix)), nil
}
func (e *end) Decode(frame []byte) (any, error) { return frame[4:], nil }
func (e *end) Closed(cause error)               { e.cause = cause }
func (e *end) Receive(message any, size int) {
	e.got = append(e.got, message.([]byte))
	if !e.hoard {
		e.conn.Release(size)
	}
}

func (e *end) start(conn transport.Conn) {
	e.conn = conn
	conn.Start(e, e, transport.Window{Frames: 2, Bytes: 1 << 20})
}

func (e *end) send(body []byte) {
	e.conn.Send(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body)
}

func connect(t *testing.T, w *world.World) (client, server *end) {
	client = &end{process: w.Host("a").Start(), hosts: []*world.Host{w.Host("a")}}
	server = &end{process: w.Host("b").Start(), hosts: []*world.Host{w.Host("b")}}
	if _, err := server.process.Listen("b:1", server.start); err != nil {
		t.Fatal(err)
	}
	client.process.Dial("b:1", func(conn transport.Conn, _ error) { client.start(conn) })
	run(t, w, time.Second)
	return client, server
}

func dial(t *testing.T, w *world.World, from *world.Process, address string) error {
	result := errors.New("no answer")
	from.Dial(address, func(_ transport.Conn, err error) { result = err })
	run(t, w, 5*time.Second)
	return result
}

func wantCause(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func transfer(t *testing.T, seed uint64) uint64 {
	w := newWorld(t, seed)
	w.Tuning.SocketBytes, w.Tuning.SplitChance = 700, 0.5
	w.Tuning.SpikeChance, w.Tuning.SpikeDelay = 0.1, 10*time.Millisecond
	client, server := connect(t, w)
	var want [][]byte
	for i := range 50 {
		want = append(want, bytes.Repeat([]byte{byte(i)}, w.Rand().IntN(2000)))
		client.send(want[i])
		w.After(time.Duration(i)*time.Millisecond, w.Partition(client.hosts, server.hosts))
	}
	client.conn.Close()
	run(t, w, time.Minute)
	if !slices.EqualFunc(server.got, want, bytes.Equal) {
		t.Fatalf("seed %d: %d frames arrived, or they differ", seed, len(server.got))
	}
	wantCause(t, server.cause, io.EOF)
	wantCause(t, client.cause, nil)
	return w.Hash()
}

func TestStreamsAreWholeOrderedAndRepeatable(t *testing.T) {
	for seed := range uint64(20) {
		if hash := transfer(t, seed); hash != transfer(t, seed) || hash == transfer(t, seed+1) {
			t.Fatalf("the hash of seed %d does not identify its run", seed)
		}
	}
}

func TestBackPressure(t *testing.T) {
	w := newWorld(t, 1)
	w.Tuning.SocketBytes = 1000
	client, server := connect(t, w)
	server.hoard = true
	for range 10 {
		client.send(make([]byte, 496))
	}
	drains := 0
	client.conn.OnDrain(func() { drains++ })
	run(t, w, time.Second)
	if len(server.got) != 2 || client.conn.Unsent() != 3000 || drains != 0 {
		t.Fatalf("%d frames, %d unsent, %d drains", len(server.got), client.conn.Unsent(), drains)
	}
	server.hoard = false
	server.conn.Release(500)
	run(t, w, time.Second)
	if len(server.got) != 10 || client.conn.Unsent() != 0 || drains != 1 {
		t.Fatalf("%d frames, %d unsent, %d drains", len(server.got), client.conn.Unsent(), drains)
	}
}

func TestStalledSenderLearnsOfAClose(t *testing.T) {
	w := newWorld(t, 1)
	client, server := connect(t, w)
	server.hoard = true
	for range 3 {
		client.send(nil)
	}
	run(t, w, time.Second)
	server.send(make([]byte, 1<<20))
	client.conn.Close()
	run(t, w, time.Second)
	wantCause(t, server.cause, syscall.ECONNRESET)
}

func TestBadBytesCloseTheConnection(t *testing.T) {
	for sent, want := range map[string]error{"\xff\x00\x00\x00": errTooLarge, "\x00\x00": io.ErrUnexpectedEOF} {
		w := newWorld(t, 1)
		client, server := connect(t, w)
		client.conn.Send([]byte(sent))
		client.conn.Close()
		run(t, w, time.Second)
		wantCause(t, server.cause, want)
	}
}

func TestCrashResetsAndRefuses(t *testing.T) {
	w := newWorld(t, 1)
	client, server := connect(t, w)
	server.process.After(time.Millisecond, func() { t.Error("a dead process ran") })
	server.process.Crash()
	run(t, w, 10*time.Millisecond)
	wantCause(t, client.cause, syscall.ECONNRESET)
	wantCause(t, dial(t, w, client.process, "b:1"), syscall.ECONNREFUSED)
}

func TestPowerLossIsSilentUntilTheHostIsBack(t *testing.T) {
	w := newWorld(t, 1)
	client, _ := connect(t, w)
	w.Host("b").LosePower()
	wantCause(t, dial(t, w, client.process, "b:1"), syscall.ETIMEDOUT)
	wantCause(t, client.cause, nil)
	w.Host("b").Start()
	run(t, w, 3*time.Second)
	wantCause(t, client.cause, syscall.ECONNRESET)
}

func TestOneWayCutHoldsBytes(t *testing.T) {
	w := newWorld(t, 1)
	client, server := connect(t, w)
	heal := w.Cut(client.hosts, server.hosts)
	client.send(nil)
	server.send(nil)
	run(t, w, 3*time.Second)
	if len(server.got) != 0 || len(client.got) != 1 {
		t.Fatalf("the server has %d frames and the client %d", len(server.got), len(client.got))
	}
	heal()
	run(t, w, time.Second)
	if len(server.got) != 1 {
		t.Fatal("the held frame did not arrive")
	}
}

func TestLongPartitionKillsConnectionsAndSparesOthers(t *testing.T) {
	w := newWorld(t, 1)
	client, server := connect(t, w)
	heal := w.Partition(client.hosts, server.hosts)
	client.send(nil)
	run(t, w, time.Minute)
	wantCause(t, client.cause, syscall.ETIMEDOUT)
	wantCause(t, server.cause, nil)
	wantCause(t, dial(t, w, client.process, "b:1"), syscall.ETIMEDOUT)
	heal()
	run(t, w, time.Second)
	wantCause(t, server.cause, syscall.ECONNRESET)
	w.Partition(client.hosts, server.hosts)
	wantCause(t, dial(t, w, w.Host("c").Start(), "b:1"), nil)
}

func TestResetConnections(t *testing.T) {
	w := newWorld(t, 1)
	client, server := connect(t, w)
	if n := server.process.ResetConnections(client.hosts); n != 1 {
		t.Fatalf("reset %d connections", n)
	}
	run(t, w, time.Second)
	wantCause(t, client.cause, syscall.ECONNRESET)
	wantCause(t, server.cause, syscall.ECONNRESET)
}

func TestSplitsDoNotWearAFullWindowDown(t *testing.T) {
	w := newWorld(t, 1)
	w.Tuning.SocketBytes, w.Tuning.SplitChance = 4096, 0.1
	client, server := connect(t, w)
	const size = 4 << 20
	client.send(make([]byte, size))
	run(t, w, time.Minute)
	if len(server.got) != 1 || w.Stats.Events > size/100 {
		t.Fatalf("%d frames arrived, in %d events", len(server.got), w.Stats.Events)
	}
}
