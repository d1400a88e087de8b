package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"tercet/transport"
	"tercet/transport/tcp"
)

const certificateReloadInterval = time.Second

type tlsSettings struct {
	tlsCert, tlsKey, clientCA         string
	requireClientCert, allowPlaintext bool
	peerCert, peerKey, peerCA         string
	previousSecret                    []byte
	allowPlaintextPeers               bool
}

var tlsOptions = []option{
	fileOption("tls-cert", "serve clients and HTTP over TLS, with the certificate chain in this PEM `FILE`",
		func(s *settings) *string { return &s.tlsCert }),
	fileOption("tls-key", "the PEM `FILE` with the key of --tls-cert", func(s *settings) *string { return &s.tlsKey }),
	fileOption("tls-client-ca", "the PEM `FILE` of the authorities that sign clients' certificates",
		func(s *settings) *string { return &s.clientCA }),
	switchOption("tls-require-client-cert", false, "refuse a client that shows no certificate",
		func(s *settings) *bool { return &s.requireClientCert }),
	switchOption("tls-allow-plaintext", false, "also serve clients without TLS, on the same ports",
		func(s *settings) *bool { return &s.allowPlaintext }),
	fileOption("peer-ca", "know peers by the authorities in this PEM `FILE`, and not by the secret",
		func(s *settings) *string { return &s.peerCA }),
	fileOption("peer-cert", "the PEM `FILE` with the certificate chain for peers (default: --tls-cert)",
		func(s *settings) *string { return &s.peerCert }),
	fileOption("peer-key", "the PEM `FILE` with the key of --peer-cert", func(s *settings) *string { return &s.peerKey }),
	{name: "previous-secret-file", usage: "the `FILE` with a secret that peers may still use while it is replaced",
		set: func(s *settings, text string) (err error) {
			s.previousSecret, err = readSecret(text)
			return err
		}},
	switchOption("peer-allow-plaintext", false, "also work with peers that have no secret, while a cluster gets its first",
		func(s *settings) *bool { return &s.allowPlaintextPeers }),
}

func (s *settings) authenticatesPeers() bool { return s.secret != nil || s.peerCA != "" }

// kafkaProtocol is Kafka's name for the best that the port offers, or empty for neither TLS nor logins.
func (s *settings) kafkaProtocol() string {
	switch {
	case s.tlsCert != "" && s.secret != nil:
		return "SASL_SSL"
	case s.tlsCert != "":
		return "SSL"
	case s.secret != nil:
		return "SASL_PLAINTEXT"
	}
	return ""
}

// checkTLS refuses a setting that would otherwise do less than it says.
func (s *settings) checkTLS() error {
	for _, rule := range []struct {
		name   string
		broken bool
		advice string
	}{
		{"tls-cert", s.tlsCert != "" && s.tlsKey == "", "add --tls-key"},
		{"tls-key", s.tlsKey != "" && s.tlsCert == "", "add --tls-cert"},
		{"tls-client-ca", s.clientCA != "" && s.tlsCert == "", "add --tls-cert and --tls-key"},
		{"tls-require-client-cert", s.requireClientCert && s.clientCA == "", "add --tls-client-ca"},
		{"tls-require-client-cert", s.requireClientCert && s.allowPlaintext, "a plaintext client has none; remove this or --tls-allow-plaintext"},
		{"peer-cert", s.peerCert != "" && (s.peerKey == "" || s.peerCA == ""), "give it with both --peer-key and --peer-ca"},
		{"peer-key", s.peerKey != "" && s.peerCert == "", "add --peer-cert"},
		{"peer-ca", s.peerCA != "" && s.peerCert == "" && s.tlsCert == "", "add --peer-cert and --peer-key"},
		{"previous-secret-file", s.previousSecret != nil && !s.authenticatesPeers(), "add --secret-file or --peer-ca"},
	} {
		if rule.broken {
			return fmt.Errorf("%s: %s", s.origins[rule.name], rule.advice)
		}
	}
	return nil
}

// wireSecurity is the TLS settings, with their files read.
type wireSecurity struct {
	// clients is the rule for every port but the peers'.
	clients tcp.Port
	// peers is nil if they are not authenticated.
	peers        *tcp.Peers
	certificates []*tcp.Certificates
}

func (s *settings) loadWireSecurity() (*wireSecurity, error) {
	w := &wireSecurity{}
	if s.tlsCert != "" {
		own, err := tcp.LoadCertificates(tcp.Files{Cert: s.tlsCert, Key: s.tlsKey, CA: s.clientCA})
		if err != nil {
			return nil, fmt.Errorf("cannot set up TLS: %w", err)
		}
		w.clients = tcp.Port{Certificates: own, RequireCertificate: s.requireClientCert, RequireTLS: !s.allowPlaintext}
		w.certificates = append(w.certificates, own)
	}
	if !s.authenticatesPeers() {
		return w, nil
	}
	w.peers = &tcp.Peers{AllowPlaintext: s.allowPlaintextPeers}
	secrets := [][]byte{s.secret, s.previousSecret}
	if s.peerCA != "" {
		own, err := tcp.LoadCertificates(tcp.Files{
			Cert: cmp.Or(s.peerCert, s.tlsCert), Key: cmp.Or(s.peerKey, s.tlsKey), CA: s.peerCA, Mutual: true, OtherCA: s.clientCA,
		})
		if err != nil {
			return nil, fmt.Errorf("cannot set up TLS for peers: %w", err)
		}
		w.certificates, w.peers.Credentials = append(w.certificates, own), []tcp.Credential{tcp.AuthorityCredential(own)}
		secrets = secrets[1:]
	}
	for _, secret := range secrets {
		if secret == nil {
			continue
		}
		credential, err := tcp.SecretCredential(secret)
		if err != nil {
			return nil, fmt.Errorf("cannot derive the peers' key: %w", err)
		}
		w.peers.Credentials = append(w.peers.Credentials, credential)
	}
	return w, nil
}

func (w *wireSecurity) refusesStrangers() bool { return w.peers != nil && !w.peers.AllowPlaintext }

// apply secures the network, and keeps its certificates fresh for the life of the process.
func (w *wireSecurity) apply(network *tcp.Network, s *settings, logger *slog.Logger) {
	nameServer := w.clients
	nameServer.ForPeers = true
	network.Secure(w.peers, func(address string) tcp.Port {
		switch {
		case address == s.peerAddress():
			return tcp.Port{ForPeers: true, ForPeersOnly: true, RequireTLS: w.refusesStrangers()}
		case address == s.nameServerAddress() && !s.withoutRocketMQ:
			return nameServer
		}
		return w.clients
	})
	for _, c := range w.certificates {
		go c.Watch(context.Background(), certificateReloadInterval, logger)
	}
	if w.peers != nil && w.peers.AllowPlaintext {
		logger.Warn("--peer-allow-plaintext lets anyone act as a node; remove it once every node and name server has the secret or --peer-ca")
	}
}

// mayRegister says whose registrations a name server takes. Nil is anyone's.
func (w *wireSecurity) mayRegister() func(transport.Conn) bool {
	if w.refusesStrangers() {
		return tcp.IsPeer
	}
	return nil
}
