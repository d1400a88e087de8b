package tcp

import (
	"container/list"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// tlsHandshake begins every TLS connection, and no other that a node serves: as the top byte of a Kafka, RocketMQ
// or peer frame's size it is far over the limit, and AMQP and HTTP begin with letters.
const tlsHandshake = 0x16

var (
	errPlaintext     = errors.New("it speaks plaintext, and this port needs TLS; turn TLS on in the client, or give --tls-allow-plaintext")
	errNoCertificate = errors.New("it speaks TLS, and this port has no --tls-cert")
	errNotAPeer      = errors.New("it speaks TLS but not as a peer; this port is only for the cluster's nodes")
)

// A Port says whom a listener takes. The zero Port takes everyone, in plaintext, and looks at nothing.
type Port struct {
	// Certificates, if set, serve TLS to clients. If they have a CA, a client may show a certificate of it.
	Certificates *Certificates
	// RequireCertificate refuses a TLS client that shows none.
	RequireCertificate bool
	// RequireTLS refuses plaintext.
	RequireTLS bool
	// ForPeers lets the network's [Peers] authenticate, and ForPeersOnly says that no clients are expected.
	ForPeers, ForPeersOnly bool
}

// A greeter turns a listener's new sockets into streams, each on a goroutine of its own.
type greeter struct {
	Port
	network *Network
	address string
	// rebuff, if set, is sent to those who are refused for speaking plaintext.
	rebuff string

	mu sync.Mutex
	// pending holds the sockets that are being greeted, oldest first.
	pending list.List
}

// greet calls done once. Without ok, the socket has been closed.
func (g *greeter) greet(socket *net.TCPConn, done func(s stream, ok bool)) {
	if g.Port == (Port{}) {
		done(stream{socket: socket}, true)
		return
	}
	g.mu.Lock()
	place := g.pending.PushBack(socket)
	g.mu.Unlock()
	go func() {
		s, err := g.negotiate(socket)
		if err != nil {
			g.refuse(socket, err)
		}
		g.mu.Lock()
		g.pending.Remove(place)
		g.mu.Unlock()
		done(s, err == nil)
	}()
}

// makeRoom closes the oldest pending socket if there are more than keep, so that stalled handshakes lock nobody out.
func (g *greeter) makeRoom(keep int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pending.Len() <= keep {
		return false
	}
	_ = g.pending.Remove(g.pending.Front()).(*net.TCPConn).Close()
	return true
}

func (g *greeter) negotiate(socket *net.TCPConn) (stream, error) {
	deadline := time.Now().Add(g.network.limits.Handshake)
	first, err := peekByte(socket, deadline)
	switch {
	case err == nil && first == tlsHandshake:
		return g.shake(socket, deadline)
	case !g.RequireTLS && (err == nil || errors.Is(err, os.ErrDeadlineExceeded)):
		// A plaintext client may connect long before it speaks. Its protocol's own limits apply.
		return stream{socket: socket}, nil
	case err != nil:
		return stream{}, err
	case g.ForPeersOnly:
		return stream{}, errPeerWithout
	}
	return stream{}, errPlaintext
}

// peekByte leaves the byte in the socket, so that a plaintext connection needs no wrapper.
func peekByte(socket *net.TCPConn, deadline time.Time) (byte, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	_ = socket.SetReadDeadline(deadline)
	defer func() { _ = socket.SetReadDeadline(time.Time{}) }()
	var first [1]byte
	var got int
	err = raw.Read(func(fd uintptr) bool {
		for {
			var failure error
			if got, _, failure = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK); !errors.Is(failure, syscall.EINTR) {
				return !errors.Is(failure, syscall.EAGAIN)
			}
		}
	})
	if err == nil && got < 1 {
		err = errSaidNothing
	}
	return first[0], err
}

// errSaidNothing is how a load balancer's check ends, so it is not logged.
var errSaidNothing = errors.New("it closed without a word")

func (g *greeter) shake(socket *net.TCPConn, deadline time.Time) (stream, error) {
	s, w := stream{socket: socket}, &wire{Conn: socket}
	// refusal says more than the error that it leads to.
	var refusal error
	s.secure = tls.Server(w, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (config *tls.Config, _ error) {
		s.isPeer = g.ForPeers && slices.ContainsFunc(hello.SupportedProtos, isPeerProtocol)
		if config, refusal = g.configFor(s.isPeer, hello.SupportedProtos); config != nil {
			return config, nil
		}
		_ = socket.CloseWrite() // No alert: a dialer takes silence to mean that there is no TLS here.
		return nil, refusal
	}})
	err := w.handshake(deadline, func() error {
		err := s.secure.Handshake()
		if err == nil && s.isPeer {
			_, err = s.secure.Write([]byte{peerWelcome})
		}
		return err
	})
	if refusal != nil {
		return stream{}, refusal
	}
	if err != nil {
		return stream{}, err
	}
	if chains := s.secure.ConnectionState().VerifiedChains; len(chains) > 0 {
		s.certifiedName = chains[0][0].Subject.CommonName
	}
	return s, nil
}

// configFor returns a config with its refusal if the handshake should fail with TLS's own alert.
func (g *greeter) configFor(isPeer bool, protocols []string) (_ *tls.Config, refusal error) {
	switch peers := g.network.peers; {
	case isPeer && peers == nil:
		return nil, errSelfWithout
	case isPeer:
		if credential, found := peers.find(protocols...); found {
			return credential.listenerConfig(), nil
		}
		return peers.Credentials[0].listenerConfig(), errOtherCredential
	case g.ForPeersOnly:
		return nil, errNotAPeer
	case g.Certificates == nil:
		return nil, errNoCertificate
	}
	// Without tickets, every connection is checked against the CA as it is now.
	m := g.Certificates.current.Load()
	config := &tls.Config{
		MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		Certificates: []tls.Certificate{m.own}, ClientCAs: m.roots,
	}
	switch {
	case m.roots != nil && g.RequireCertificate:
		config.ClientAuth = tls.RequireAndVerifyClientCert
	case m.roots != nil:
		config.ClientAuth = tls.VerifyClientCertIfGiven
	case g.RequireCertificate:
		return nil, errors.New("this port requires a certificate, and has no --tls-client-ca")
	}
	return config, nil
}

// refuse logs why, and closes the socket in a way that lets an alert or the rebuff arrive.
func (g *greeter) refuse(socket *net.TCPConn, cause error) {
	defer socket.Close()
	limits := &g.network.limits
	if errors.Is(cause, errSaidNothing) || errors.Is(cause, net.ErrClosed) {
		return
	}
	timedOut := errors.Is(cause, os.ErrDeadlineExceeded)
	if timedOut {
		cause = fmt.Errorf("it did not finish a TLS handshake in %v", limits.Handshake)
	} else if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		cause = errors.New("it hung up during the TLS handshake, as some clients do if they distrust the certificate")
	}
	g.network.complain("refused a connection", g.address, cause, "from", socket.RemoteAddr().String())
	if timedOut {
		return
	}
	_ = socket.SetDeadline(time.Now().Add(limits.Linger))
	if errors.Is(cause, errPlaintext) {
		_, _ = io.WriteString(socket, g.rebuff)
	}
	_ = socket.CloseWrite()
	_, _ = io.CopyN(io.Discard, socket, maxHandshakeBytes)
}
