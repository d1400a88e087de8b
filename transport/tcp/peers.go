package tcp

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"tercet/transport"
)

// Peers speak mutual TLS 1.3. The dialer offers one ALPN protocol for each credential that it holds, and the
// listener picks one that it holds too. That tells a peer from a client on a port that serves both, and lets
// credentials overlap while they are replaced. The listener then sends one byte, because in TLS 1.3 a client
// finishes before it learns whether its certificate was accepted.
const (
	peerProtocolPrefix      = "tercet-peer/"
	peerWelcome        byte = 1
	peerKeyPurpose          = "tercet peer key 1"
)

var (
	errOtherCredential = errors.New("it holds another secret, or only one of the two has --peer-ca; give both the same --secret-file or --peer-ca")
	errPeerWithout     = errors.New("it speaks plaintext, so it has no secret; give it the cluster's --secret-file or --peer-ca")
	errSelfWithout     = errors.New("it authenticates as a peer, and this process has no secret; give this one the cluster's --secret-file or --peer-ca")
	errHungUp          = errors.New("it hung up on TLS, so it is stopping or has no secret; give it the cluster's --secret-file or --peer-ca")
)

// Peers is how the processes of a cluster know each other.
type Peers struct {
	// Credentials is not empty. Any of them will do, and the first is preferred.
	Credentials []Credential
	// AllowPlaintext also takes and dials those that have no credential, for a cluster that is getting its first.
	AllowPlaintext bool
}

// A Credential is one way to prove and check that a process is of the cluster.
type Credential struct {
	protocol string
	own      func() *tls.Certificate
	verify   func(chain []*x509.Certificate, usage x509.ExtKeyUsage) error
}

// SecretCredential derives a key from the secret, and trusts only those that have the same key.
func SecretCredential(secret []byte) (Credential, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, peerKeyPurpose, ed25519.SeedSize)
	if err != nil {
		return Credential{}, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := key.Public().(ed25519.PublicKey)
	// The certificate only carries the key. It has no name or dates, so no clock can split a cluster.
	blank := &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, blank, blank, public, key)
	if err != nil {
		return Credential{}, err
	}
	own, fingerprint := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, sha256.Sum256(public)
	return Credential{
		protocol: fmt.Sprintf("%ssecret/%x", peerProtocolPrefix, fingerprint[:8]),
		own:      func() *tls.Certificate { return own },
		verify: func(chain []*x509.Certificate, _ x509.ExtKeyUsage) error {
			if !public.Equal(chain[0].PublicKey) {
				return errOtherCredential
			}
			return nil
		},
	}, nil
}

// AuthorityCredential trusts all whom the certificates' CA has signed, by any name. Their files must be Mutual.
func AuthorityCredential(c *Certificates) Credential {
	return Credential{
		protocol: peerProtocolPrefix + "ca",
		own:      func() *tls.Certificate { return &c.current.Load().own },
		verify: func(chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
			if err := verifyChain(chain, c.current.Load().roots, usage); err != nil {
				return fmt.Errorf("--peer-ca does not vouch for its certificate: %w", err)
			}
			return nil
		},
	}
}

// IsPeer reports whether the other end of one of this package's connections has proved a [Credential].
func IsPeer(c transport.Conn) bool {
	own, ok := c.(*conn)
	return ok && own.isPeer
}

func isPeerProtocol(protocol string) bool { return strings.HasPrefix(protocol, peerProtocolPrefix) }

func (p *Peers) find(protocols ...string) (Credential, bool) {
	for _, c := range p.Credentials {
		if slices.Contains(protocols, c.protocol) {
			return c, true
		}
	}
	return Credential{}, false
}

func (c Credential) listenerConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		NextProtos: []string{c.protocol}, Certificates: []tls.Certificate{*c.own()},
		ClientAuth: tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			return c.verify(state.PeerCertificates, x509.ExtKeyUsageClientAuth)
		},
	}
}

// dialerConfig is for one connection.
func (p *Peers) dialerConfig() *tls.Config {
	var chosen Credential
	config := &tls.Config{
		MinVersion: tls.VersionTLS13, DynamicRecordSizingDisabled: true,
		InsecureSkipVerify: true, // VerifyConnection replaces the check by host name.
		VerifyConnection: func(state tls.ConnectionState) error {
			var found bool
			if chosen, found = p.find(state.NegotiatedProtocol); !found {
				return errors.New("it is not a Tercet peer port or name server")
			}
			return chosen.verify(state.PeerCertificates, x509.ExtKeyUsageServerAuth)
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return chosen.own(), nil },
	}
	for _, c := range p.Credentials {
		config.NextProtos = append(config.NextProtos, c.protocol)
	}
	return config
}

// introduce is the dialer's side of the handshake. It closes the socket if that fails.
func (p *Peers) introduce(socket *net.TCPConn, timeout time.Duration) (stream, error) {
	w := &wire{Conn: socket}
	secure := tls.Client(w, p.dialerConfig())
	err := w.handshake(time.Now().Add(timeout), func() error {
		_, err := io.ReadFull(secure, make([]byte, 1))
		return err
	})
	if err == nil {
		return stream{socket: socket, secure: secure, isPeer: true}, nil
	}
	_ = socket.Close()
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return stream{}, fmt.Errorf("it did not finish the TLS handshake in %v", timeout)
	case w.handshakeBytes == 0:
		return stream{}, errHungUp
	case alert == nil || alert.Op != "remote error":
		return stream{}, err
	case alert.Err.Error() == tls.AlertError(noApplicationProtocol).Error():
		return stream{}, errOtherCredential
	}
	return stream{}, fmt.Errorf("it refuses this node's certificate; compare the two --peer-ca files: %w", err)
}

// noApplicationProtocol is the alert of a listener that holds none of the offered credentials.
const noApplicationProtocol = 120
