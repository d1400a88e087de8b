package kafka_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	saslplain "github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"tercet/node/auth"
	"tercet/transport/tcp"
	"tercet/transport/testca"
)

func mechanismsOf(user, pass string) []sasl.Mechanism {
	salted := scram.Auth{User: user, Pass: pass}
	return []sasl.Mechanism{saslplain.Auth{User: user, Pass: pass}.AsMechanism(), salted.AsSha256Mechanism(), salted.AsSha512Mechanism()}
}

func as(user string) kgo.Opt { return kgo.SASL(mechanismsOf(user, password)[1]) }

func inTime(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// produceLarge sends far more than a client may before it has logged in.
func produceLarge(t *testing.T, client *kgo.Client) error {
	return client.ProduceSync(inTime(t), &kgo.Record{Topic: "t", Value: make([]byte, 200<<10)}).FirstErr()
}

var uncompressed = kgo.ProducerBatchCompression(kgo.NoCompression())

func TestLogins(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	root.createTopic("t", 1)
	n.addUser("alice", false, "write topic t")
	for i, mechanism := range mechanismsOf("alice", password) {
		must(t, produceLarge(t, n.client(kgo.SASL(mechanism), uncompressed)))
		for _, wrong := range []sasl.Mechanism{mechanismsOf("alice", "wrong horse")[i], mechanismsOf("nobody", password)[i]} {
			if err := n.client(kgo.SASL(wrong)).Ping(inTime(t)); !errors.Is(err, kerr.SaslAuthenticationFailed) {
				t.Errorf("%s: got %v", wrong.Name(), err)
			}
		}
	}
	n.awaitLog("login refused")
	if strings.Contains(n.log.String(), "horse") {
		t.Error("the log has a password")
	}
}

func TestBareTokensFollowTheFirstHandshake(t *testing.T) {
	t.Parallel()
	n, _ := startSecure(t)
	exchange := func(w *wire, token []byte) []byte {
		_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...))
		must(t, err)
		var size uint32
		if binary.Read(w, binary.BigEndian, &size) != nil {
			return nil
		}
		reply := make([]byte, size)
		_, err = io.ReadFull(w, reply)
		must(t, err)
		return reply
	}
	for _, mechanism := range mechanismsOf("root", password) {
		w := n.dial()
		wantCode(t, w.shakeHands(0, mechanism.Name()), nil)
		session, token, err := mechanism.Authenticate(t.Context(), "")
		for done := false; !done; {
			must(t, err)
			done, token, err = session.Challenge(exchange(w, token))
		}
		must(t, err)
		w.createTopic(mechanism.Name(), 1)
	}
	for _, token := range []string{"\x00root\x00wrong", "", strings.Repeat("x", 5000)} {
		w := n.dial()
		wantCode(t, w.shakeHands(0, "PLAIN"), nil)
		wantEqual(t, "answered", exchange(w, []byte(token)) != nil, false)
		w.wantClosed()
	}
	n.awaitLog("a SASL token of 5000 bytes is over the limit")
}

func TestALoginOutOfOrderClosesTheConnection(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	topic, token := root.createTopic("t", 1), &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00root\x00wrong")}
	for name, misstep := range map[string]func(*wire){
		"unknown mechanism": func(w *wire) { wantCode(t, w.shakeHands(1, "GSSAPI"), kerr.UnsupportedSaslMechanism) },
		"no handshake":      func(w *wire) { w.wantOutcome(token, kerr.IllegalSaslState) },
		"two handshakes": func(w *wire) {
			wantCode(t, w.shakeHands(1, "PLAIN"), nil)
			wantCode(t, w.shakeHands(1, "PLAIN"), kerr.IllegalSaslState)
		},
		"for another user": func(w *wire) {
			wantCode(t, w.logIn("bob\x00root\x00"+password).ErrorCode, kerr.SaslAuthenticationFailed)
		},
		"a write behind a wrong password": func(w *wire) {
			id := w.send(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, token, topic.write(0, plain("v")))
			w.frame(id)
			wantCode(t, receive[*kmsg.SASLAuthenticateResponse](w, id+1).ErrorCode, kerr.SaslAuthenticationFailed)
		},
		"only the start of a large frame": func(w *wire) {
			_, err := w.Write([]byte("\x00\x00\x20\x00\x00\x12"))
			must(t, err)
			n.awaitLog("ApiVersions of 8192 bytes is over the limit of 4096 before a login")
		},
	} {
		t.Log(name)
		w := n.dial()
		w.advertised()
		misstep(w)
		w.wantClosed()
	}
	wantCode(t, root.shakeHands(1, "PLAIN"), kerr.IllegalSaslState)

	w := n.dial()
	token.SASLAuthBytes = []byte("\x00root\x00" + password)
	id := w.send(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, token, topic.write(0, plain(strings.Repeat("v", 100<<10))))
	w.frame(id)
	w.frame(id + 1)
	wantEqual(t, "the offset of a write behind a right password", w.written(id+2).BaseOffset, 0)
}

func TestAnOpenNodeAcceptsAnyPlainLogin(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.dialAs("anybody").createTopic("t", 1)
	must(t, produceLarge(t, n.client(kgo.SASL(mechanismsOf("guest", "guest")[0]))))
}

func TestACertificateLogsInByItself(t *testing.T) {
	t.Parallel()
	ca := testca.New(t, "ca")
	server := ca.Issue("server")
	certificates, err := tcp.LoadCertificates(tcp.Files{Cert: server.Cert, Key: server.Key, CA: ca.Cert})
	must(t, err)
	n := startClusterOn(t, 1, tcp.Port{Certificates: certificates}, inMode(auth.Required))[0]
	n.addUser("root", true)
	n.addUser("alice", false, "write topic t")
	topic := n.dialAs("root").createTopic("t", 1)
	dial := func(own ...testca.Identity) *wire {
		w, config := n.dial(), ca.Client(own...)
		config.ServerName = "127.0.0.1"
		w.Conn = tls.Client(w.Conn, config)
		return w
	}

	alice := dial(ca.Issue("alice"))
	alice.wantWritten(topic.write(0, plain(strings.Repeat("v", 100<<10))), 0)
	alice.wantOutcome(topic.read(0), kerr.TopicAuthorizationFailed)
	must(t, produceLarge(t, n.client(kgo.DialTLSConfig(ca.Client(ca.Issue("alice"))), uncompressed)))
	must(t, produceLarge(t, n.client(kgo.DialTLSConfig(ca.Client(ca.Issue("no user"))), as("alice"), uncompressed)))
	wantCode(t, dial(ca.Issue("alice")).logIn("\x00root\x00"+password).ErrorCode, kerr.SaslAuthenticationFailed)
	for _, stranger := range []*wire{dial(), dial(ca.Issue("no user"))} {
		stranger.send(topic.read(0))
		stranger.wantClosed()
	}
	n.changeAccess(auth.Change{Users: []auth.UserChange{{Name: "alice", Delete: true}}})
	alice.wantClosed()
}

func TestALoginThatMayWorkLaterGetsNoErrorCode(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	n.changeAccess(auth.Change{Quotas: []auth.QuotaChange{{User: "root", Connections: new(int64(1))}}})
	w := n.dial()
	wantCode(t, w.shakeHands(1, "PLAIN"), nil)
	w.send(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00root\x00" + password)})
	w.wantClosed()
	must(t, root.Close())
	eventually(t, "its place is free", func() bool { return n.status().Connections == 0 })
	n.dialAs("root")
}
