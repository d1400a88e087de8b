package tcp

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tercet/transport"
	"tercet/transport/realtime"
	"tercet/transport/testca"
)

const patience = 20 * time.Second

var errRefused = errors.New("refused by the decoder")

var wide = transport.Window{Frames: 64, Bytes: 64 << 20, Budgeted: true}

// sized decodes frames that begin with their own size.
type sized struct{}

func (sized) PrefixSize() int { return 4 }

func (sized) FrameSize(prefix []byte) (int, error) {
	if size := int(binary.BigEndian.Uint32(prefix)); size <= 32<<20 {
		return size, nil
	}
	return 0, errRefused
}

func (sized) Decode(frame []byte) (any, error) {
	switch string(frame[4:min(len(frame), 16)]) {
	case "panic":
		panic("decoder bug")
	case "refuse":
		return nil, errRefused
	}
	return frame, nil
}

func frameOf(body string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(4+len(body))), body...)
}

func frameSized(size int) []byte {
	frame := make([]byte, size)
	for i := range frame {
		frame[i] = byte(i % 251)
	}
	binary.BigEndian.PutUint32(frame, uint32(size))
	return frame
}

// A server is a running loop with one listener.
type server struct {
	t        testing.TB
	loop     *realtime.Loop
	network  *Network
	listener *listener
	accepted chan transport.Conn
	log      logBuffer
	decoder  transport.Decoder
	// clientTLS, if set, is used by dial.
	clientTLS *tls.Config
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), text)
}

func (s *server) awaitLog(text string) {
	s.t.Helper()
	defer func() {
		if s.log.count(text) == 0 {
			s.t.Logf("no %q in:\n%s", text, s.log.text.String())
		}
	}()
	eventually(s.t, func() bool { return s.log.count(text) > 0 })
}

// overTLS names a subtest or benchmark in which, and under which, newServer and its clients speak TLS.
const overTLS = "TLS"

func newServer(t testing.TB, adjust func(*Limits)) *server {
	if !slices.Contains(strings.Split(t.Name(), "/"), overTLS) {
		return newSecureServer(t, adjust, nil, Port{})
	}
	ca := testca.New(t, "ca")
	s := newSecureServer(t, adjust, nil, Port{Certificates: certificatesOf(t, ca.Issue("server"), ""), RequireTLS: true})
	s.clientTLS = ca.Client()
	return s
}

func certificatesOf(t testing.TB, own testca.Identity, ca string) *Certificates {
	t.Helper()
	c, err := LoadCertificates(Files{Cert: own.Cert, Key: own.Key, CA: ca})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func newSecureServer(t testing.TB, adjust func(*Limits), peers *Peers, port Port) *server {
	limits := DefaultLimits()
	if adjust != nil {
		adjust(&limits)
	}
	s := &server{t: t, loop: realtime.New(), accepted: make(chan transport.Conn, 16), decoder: sized{}}
	s.network = New(s.loop, limits, slog.New(slog.NewTextHandler(&s.log, nil)))
	s.network.Secure(peers, func(string) Port { return port })
	l, err := s.network.Listen("127.0.0.1:0", func(c transport.Conn) { s.accepted <- c })
	if err != nil {
		t.Fatal(err)
	}
	s.listener = l.(*listener)
	go s.loop.Run()
	t.Cleanup(func() { s.do(l.Close); s.loop.Stop() })
	return s
}

// do runs fn on the loop and waits for it.
func (s *server) do(fn func()) {
	done := make(chan struct{})
	s.loop.Post(func() { fn(); close(done) })
	next(s.t, done)
}

func (s *server) address() string { return s.listener.socket.Addr().String() }

func (s *server) dial() net.Conn {
	client, err := net.Dial("tcp", s.address())
	if err != nil {
		s.t.Fatal(err)
	}
	_ = client.SetDeadline(time.Now().Add(patience))
	s.t.Cleanup(func() { client.Close() })
	if s.clientTLS == nil {
		return client
	}
	secure, err := shakeHands(client, s.clientTLS)
	if err != nil {
		s.t.Fatal(err)
	}
	return secure
}

func shakeHands(socket net.Conn, config *tls.Config) (*tls.Conn, error) {
	config = config.Clone()
	config.ServerName = "localhost"
	secure := tls.Client(socket, config)
	return secure, secure.Handshake()
}

// A link is a client's socket, the server's end of it, and what that end's handler heard.
type link struct {
	client net.Conn
	conn   transport.Conn
	frames chan []byte
	closed chan error
}

func (s *server) connect(window transport.Window) *link {
	client := s.dial()
	return s.start(client, next(s.t, s.accepted), window)
}

func (s *server) start(client net.Conn, conn transport.Conn, window transport.Window) *link {
	l := &link{client: client, conn: conn, frames: make(chan []byte, 128), closed: make(chan error, 2)}
	s.do(func() { conn.Start(s.decoder, l, window) })
	return l
}

func (l *link) Receive(message any, size int) { l.frames <- message.([]byte)[:size] }
func (l *link) Closed(cause error)            { l.closed <- cause }

// send writes in the background, because the server may not be reading.
func (l *link) send(parts ...[]byte) {
	go func() { _, _ = (*net.Buffers)(&parts).WriteTo(l.client) }()
}

func next[T any](t testing.TB, values <-chan T) T {
	t.Helper()
	select {
	case value := <-values:
		return value
	case <-time.After(patience):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

// quiet checks that nothing comes for a moment.
func quiet[T any](t testing.TB, values <-chan T) {
	t.Helper()
	select {
	case <-values:
		t.Fatal("something came that should not have")
	case <-time.After(30 * time.Millisecond):
	}
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out")
		}
	}
}

// hasRoom reports whether the pool could lend the bytes now.
func hasRoom(p *pool, bytes int) bool {
	ok := p.free.TryAcquire(int64(bytes))
	if ok {
		p.free.Release(int64(bytes))
	}
	return ok
}
