package tcp

import (
	"crypto/tls"
	"crypto/x509"
	"testing"

	"tercet/transport"
	"tercet/transport/testca"
)

func secret(t *testing.T, text string) Credential {
	c, err := SecretCredential([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func holding(credentials ...Credential) *Peers { return &Peers{Credentials: credentials} }

func newPeer(t *testing.T, peers *Peers) *server {
	return newSecureServer(t, nil, peers, Port{ForPeers: true, ForPeersOnly: true, RequireTLS: peers != nil && !peers.AllowPlaintext})
}

// call dials the other, and sends it a frame if that succeeds.
func (s *server) call(other *server) (conn transport.Conn) {
	done := make(chan struct{})
	s.do(func() {
		s.network.Dial(other.address(), func(c transport.Conn, err error) {
			if conn = c; err == nil {
				c.Send(frameOf("hello"))
			}
			close(done)
		})
	})
	next(s.t, done)
	return conn
}

func TestPeersThatShareACredentialConnect(t *testing.T) {
	old, renewed, ca := secret(t, "old"), secret(t, "new"), testca.New(t, "ca")
	signed := func() Credential { return AuthorityCredential(certificatesOf(t, ca.Issue("node"), ca.Cert)) }
	lenient := &Peers{Credentials: []Credential{old}, AllowPlaintext: true}
	for name, test := range map[string]struct {
		a, b   *Peers
		proved bool
	}{
		"one secret":            {holding(old), holding(secret(t, "old")), true},
		"one authority":         {holding(signed()), holding(signed()), true},
		"turning on, first":     {nil, lenient, false},
		"turning on, between":   {lenient, lenient, true},
		"turning on, second":    {lenient, holding(old), true},
		"rotating, first":       {holding(old), holding(renewed, old), true},
		"rotating, second":      {holding(renewed, old), holding(renewed), true},
		"to an authority":       {holding(old), holding(signed(), old), true},
		"to an authority, then": {holding(signed(), old), holding(signed()), true},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newPeer(t, test.a), newPeer(t, test.b)
			for from, to := range map[*server]*server{a: b, b: a} {
				dialed := from.call(to)
				if dialed == nil {
					t.Fatal(from.log.text.String())
				}
				accepted := to.start(nil, next(t, to.accepted), wide)
				next(t, accepted.frames)
				to.do(func() { accepted.conn.Send(frameOf("back")) })
				next(t, from.start(nil, dialed, wide).frames)
				if IsPeer(dialed) != test.proved || IsPeer(accepted.conn) != test.proved || accepted.conn.CertifiedName() != "" {
					t.Errorf("the ends are peers: %v, %v", IsPeer(dialed), IsPeer(accepted.conn))
				}
			}
		})
	}
}

func TestOthersAreRefusedAndBothEndsSayWhy(t *testing.T) {
	right, wrong := secret(t, "right"), secret(t, "wrong")
	ca, other := testca.New(t, "ca"), testca.New(t, "other")
	signed := func(by, trusting testca.Identity) *Peers {
		return holding(AuthorityCredential(certificatesOf(t, by.Issue("node"), trusting.Cert)))
	}
	// These name the right secret and trust anyone. One has the right certificate too, but neither has the key.
	trustAll := func([]*x509.Certificate, x509.ExtKeyUsage) error { return nil }
	claiming := Credential{right.protocol, wrong.own, trustAll}
	copying := Credential{right.protocol, func() *tls.Certificate {
		return &tls.Certificate{Certificate: right.own().Certificate, PrivateKey: wrong.own().PrivateKey}
	}, trustAll}
	const another = "it holds another secret"
	for name, test := range map[string]struct {
		dialer, listener         *Peers
		dialerLogs, listenerLogs string
	}{
		"wrong secret":            {holding(wrong), holding(right), another, another},
		"wrong, though lenient":   {&Peers{[]Credential{wrong}, true}, &Peers{[]Credential{right}, true}, another, another},
		"the listener has none":   {holding(right), nil, "has no secret", "this process has no secret"},
		"the dialer has none":     {nil, holding(right), "", "so it has no secret"},
		"a secret and a CA":       {holding(right), signed(ca, ca), another, another},
		"the dialer's CA":         {signed(other, ca), signed(ca, ca), "it refuses this node's certificate", "does not vouch"},
		"the listener's CA":       {signed(ca, ca), signed(other, ca), "does not vouch", "bad certificate"},
		"a dialer's false name":   {holding(claiming), holding(right), "it refuses", another},
		"a listener's false name": {holding(right), holding(claiming), another, "bad certificate"},
		"a dialer's copy":         {holding(copying), holding(right), "it refuses", "invalid signature"},
		"a listener's copy":       {holding(right), holding(copying), "invalid signature", "refused a connection"},
	} {
		t.Run(name, func(t *testing.T) {
			dialer, listener := newPeer(t, test.dialer), newPeer(t, test.listener)
			if conn := dialer.call(listener); conn != nil && test.dialer != nil {
				t.Error("the dial succeeded")
			}
			dialer.awaitLog(test.dialerLogs)
			listener.awaitLog(test.listenerLogs)
			quiet(t, listener.accepted)
		})
	}
}

func TestOnePortTellsPeersFromClients(t *testing.T) {
	peers := holding(secret(t, "secret"))
	ca, port := tlsOnly(t)
	port.ForPeers, port.RequireCertificate = true, true
	s := newSecureServer(t, nil, peers, port)
	if newPeer(t, peers).call(s) == nil || !IsPeer(next(t, s.accepted)) {
		t.Error("a peer is not known as one")
	}
	s.clientTLS = ca.Client(ca.Issue("alice"))
	if IsPeer(s.connect(wide).conn) {
		t.Error("a client passes as a peer")
	}

	s = newPeer(t, peers)
	if _, err := shakeHands(s.dial(), ca.Client()); err == nil {
		t.Error("the peer port serves a client")
	}
	s.awaitLog("only for the cluster's nodes")
}
