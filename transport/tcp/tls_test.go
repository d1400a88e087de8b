package tcp

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"tercet/transport/testca"
)

func TestAConnectionBehavesTheSameWithTLS(t *testing.T) {
	t.Run(overTLS, func(t *testing.T) {
		t.Run("cutting", TestFramesSurviveAnyCutting)
		t.Run("causes", TestTheCauseOfAnEndComesLastAndOnce)
		t.Run("window", TestTheWindowStopsReading)
		t.Run("order", TestSendKeepsOrderAndReportsTheDrain)
		t.Run("close", TestCloseSendsWhatIsQueuedDespiteUnreadInput)
		t.Run("linger", TestCloseGivesUpOnAnEndThatDoesNotRead)
		t.Run("copies", TestAClientThatDoesNotReadPinsOnlyWhatItIsOwed)
		t.Run("stalls", TestStalledEndsAreClosedAndIdleOnesAreNot)
	})
}

func tlsOnly(t *testing.T) (testca.Identity, Port) {
	ca := testca.New(t, "ca")
	return ca, Port{Certificates: certificatesOf(t, ca.Issue("server"), ca.Cert), RequireTLS: true}
}

func expectEnd(t *testing.T, client net.Conn) {
	t.Helper()
	if _, err := io.ReadAll(client); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection stays open")
	}
}

func TestSmallPartsShareRecords(t *testing.T) {
	ca, port := tlsOnly(t)
	s := newSecureServer(t, nil, nil, port)
	s.clientTLS = ca.Client()
	l := s.connect(wide)
	const parts, size = 4000, 10
	s.do(func() {
		for range parts {
			l.conn.Send(make([]byte, size))
		}
		l.conn.Close()
	})
	// A record costs 22 bytes, so this allows for nine.
	raw, err := io.ReadAll(l.client.(*tls.Conn).NetConn())
	if err != nil || len(raw) < parts*size || len(raw) > parts*size+200 {
		t.Fatalf("%d bytes took %d on the wire: %v", parts*size, len(raw), err)
	}
}

// trickle takes one byte of each write, and then times out.
type trickle struct {
	net.Conn
	got []byte
}

func (*trickle) SetWriteDeadline(time.Time) error { return nil }

func (c *trickle) Write(p []byte) (int, error) {
	if c.got = append(c.got, p[0]); len(p) > 1 {
		return 1, os.ErrDeadlineExceeded
	}
	return 1, nil
}

func TestASlowReaderIsNotATimeoutToTLS(t *testing.T) {
	slow, owner := &trickle{}, &conn{network: &Network{limits: DefaultLimits()}}
	if written, err := (&wire{Conn: slow, owner: owner}).Write([]byte("record")); written != 6 || err != nil || string(slow.got) != "record" {
		t.Fatalf("wrote %d, as %q: %v", written, slow.got, err)
	}
}

func TestPlaintextOnATLSPortIsRefusedAndLoggedOnce(t *testing.T) {
	_, port := tlsOnly(t)
	s := newSecureServer(t, nil, nil, port)
	s.dial().Close() // as a load balancer checks
	for range 5 {
		client := s.dial()
		_, _ = client.Write(frameOf("password"))
		expectEnd(t, client)
		client.Close()
	}
	eventually(t, func() bool { return s.listener.open.Load() == 0 })
	if s.log.count("\n") != 1 || s.log.count("it speaks plaintext, and this port needs TLS") != 1 || len(s.accepted) > 0 {
		t.Fatalf("%d were accepted, and the log is:\n%s", len(s.accepted), s.log.text.String())
	}
}

func TestOnePortTakesBothIfAllowed(t *testing.T) {
	ca, port := tlsOnly(t)
	port.RequireTLS = false
	s := newSecureServer(t, nil, nil, port)
	for _, s.clientTLS = range []*tls.Config{nil, ca.Client()} {
		client := s.dial()
		_, _ = client.Write(frameOf("hello"))
		if l := s.start(client, next(t, s.accepted), wide); !bytes.Equal(next(t, l.frames), frameOf("hello")) {
			t.Fatal("the frame differs")
		}
	}

	s = newSecureServer(t, func(l *Limits) { l.Handshake = time.Millisecond }, nil, port)
	late := s.connect(wide)
	late.send(frameOf("a plaintext client may be silent at first"))
	next(t, late.frames)
}

func TestClientCertificates(t *testing.T) {
	ca, port := tlsOnly(t)
	const refused = "refused"
	for name, test := range map[string]struct {
		config             *tls.Config
		optional, required string
	}{
		"none":         {ca.Client(), "", refused},
		"good":         {ca.Client(ca.Issue("alice")), "alice", "alice"},
		"another CA's": {ca.Client(testca.New(t, "ca").Issue("alice")), refused, refused},
		"expired":      {ca.Client(ca.Issue("alice", func(c *x509.Certificate) { c.NotAfter = c.NotBefore })), refused, refused},
		"for servers":  {ca.Client(ca.Issue("alice", func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[:1] })), refused, refused},
	} {
		for required, want := range map[bool]string{false: test.optional, true: test.required} {
			for _, test.config.MaxVersion = range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
				port.RequireCertificate = required
				s := newSecureServer(t, nil, nil, port)
				_, _ = shakeHands(s.dial(), test.config)
				eventually(t, func() bool { return len(s.accepted) > 0 || s.log.count("certificate") > 0 })
				got := refused
				if len(s.accepted) > 0 {
					conn := <-s.accepted
					if got = conn.CertifiedName(); IsPeer(conn) {
						t.Errorf("%s passes as a peer", name)
					}
				}
				if got != want {
					t.Errorf("%s, required %v: got %q, want %q", name, required, got, want)
				}
			}
		}
	}
}

func TestAHandshakeHasLimits(t *testing.T) {
	ca, port := tlsOnly(t)
	for _, sent := range []string{"", "\x16\x03\x01\x02\x00\x01"} {
		s := newSecureServer(t, func(l *Limits) { l.Handshake = 20 * time.Millisecond }, nil, port)
		client := s.dial()
		_, _ = io.WriteString(client, sent)
		expectEnd(t, client)
		s.awaitLog("did not finish a TLS handshake in 20ms")
		eventually(t, func() bool { return s.listener.open.Load() == 0 })
	}

	s := newSecureServer(t, nil, nil, port)
	bloated := ca.Issue("alice", func(c *x509.Certificate) { c.Subject.Organization = []string{strings.Repeat("x", maxHandshakeBytes)} })
	_, _ = shakeHands(s.dial(), ca.Client(bloated))
	s.awaitLog("larger than 32768 bytes")

	s = newSecureServer(t, nil, nil, port)
	quitter := s.dial()
	_, _ = io.WriteString(quitter, "\x16")
	quitter.Close()
	s.awaitLog("it hung up during the TLS handshake")

	old := ca.Client()
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	if _, err := shakeHands(s.dial(), old); err == nil || len(s.accepted) > 0 {
		t.Fatalf("TLS 1.1 gives %v, and %d were accepted", err, len(s.accepted))
	}
}

func TestStalledHandshakesGiveWayAtTheLimit(t *testing.T) {
	ca, port := tlsOnly(t)
	s := newSecureServer(t, func(l *Limits) { l.Connections, l.Handshake = 2, time.Hour }, nil, port)
	oldest, _ := s.dial(), s.dial()
	s.clientTLS = ca.Client()
	first := s.connect(wide)
	expectEnd(t, oldest)
	s.connect(wide)

	s.clientTLS = nil
	expectEnd(t, s.dial())
	s.awaitLog("the limit is reached")
	first.send(frameOf("those that have finished stay"))
	next(t, first.frames)
}

func TestHTTP(t *testing.T) {
	ca, port := tlsOnly(t)
	for _, port.RequireTLS = range []bool{true, false} {
		socket, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, _ = io.WriteString(w, "hello"); r.TLS != nil {
				_, _ = io.WriteString(w, " "+r.TLS.VerifiedChains[0][0].Subject.CommonName)
			}
		})}
		ended, listener := make(chan error), newServer(t, nil).network.SecureHTTP(socket, port)
		go func() { ended <- server.Serve(listener) }()

		client := &http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: ca.Client(ca.Issue("alice"))}}
		plain := map[bool]string{true: "this port needs TLS; use https\n", false: "hello"}[port.RequireTLS]
		for scheme, want := range map[string]string{"https://": "hello alice", "http://": plain} {
			response, err := client.Get(scheme + socket.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			if body, _ := io.ReadAll(response.Body); string(body) != want {
				t.Errorf("%s gives %q, want %q", scheme, body, want)
			}
			response.Body.Close()
		}
		server.Close()
		if err := next(t, ended); !errors.Is(err, http.ErrServerClosed) {
			t.Errorf("the server ended with %v", err)
		}
	}
}
