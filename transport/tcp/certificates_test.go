package tcp

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tercet/transport/testca"
)

func contentOf(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// replace writes the file at once, so that each state that a test sees is one that it made.
func replace(t *testing.T, path, text string) string {
	if err := os.WriteFile(path+".new", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFilesAreReloadedAndBadOnesLeaveTheOld(t *testing.T) {
	ca, clients := testca.New(t, "ca"), testca.New(t, "clients")
	inUse, renewed := ca.Issue("old"), ca.Issue("new")
	c := certificatesOf(t, inUse, clients.Cert)
	s := newSecureServer(t, nil, nil, Port{Certificates: c, RequireTLS: true})
	go c.Watch(t.Context(), time.Millisecond, s.network.logger)
	expectServing := func(want string) {
		t.Helper()
		secure, err := shakeHands(s.dial(), ca.Client())
		if err != nil || secure.ConnectionState().PeerCertificates[0].Subject.CommonName != want {
			t.Fatalf("the server is not %q: %v", want, err)
		}
		next(t, s.accepted)
	}
	s.clientTLS = ca.Client(clients.Issue("alice"))
	open := s.connect(wide)
	s.clientTLS = nil

	replace(t, inUse.Cert, contentOf(t, renewed.Cert)[:200])
	s.awaitLog("cut short")
	expectServing("old")
	replace(t, inUse.Cert, contentOf(t, renewed.Cert))
	s.awaitLog("does not match")
	expectServing("old")
	replace(t, inUse.Key, contentOf(t, renewed.Key))
	s.awaitLog("reloaded certificates")
	expectServing("new")
	if complaints := s.log.count("keeping the old certificates"); complaints != 2 {
		t.Errorf("two faults were logged %d times", complaints)
	}

	successor := testca.New(t, "clients")
	replace(t, clients.Cert, contentOf(t, successor.Cert))
	eventually(t, func() bool { return s.log.count("reloaded certificates") == 2 })
	_, _ = shakeHands(s.dial(), ca.Client(clients.Issue("alice")))
	s.awaitLog("unknown authority")
	s.clientTLS = ca.Client(successor.Issue("bob"))
	if name := s.connect(wide).conn.CertifiedName(); name != "bob" {
		t.Errorf("the new authority's client is %q", name)
	}
	open.send(frameOf("an open connection goes on"))
	next(t, open.frames)
}

func TestBadFilesAreRefusedByName(t *testing.T) {
	ca := testca.New(t, "ca")
	good := ca.Issue("node")
	expired := ca.Issue("node", func(c *x509.Certificate) { c.NotAfter = c.NotBefore })
	serverOnly := ca.Issue("node", func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[:1] })
	file := func(text string) string { return replace(t, filepath.Join(t.TempDir(), "bad.pem"), text) }
	chainCutAt := func(size int) string { return file(contentOf(t, good.Cert) + contentOf(t, ca.Cert)[:size]) }
	for _, test := range []struct {
		files Files
		want  string
	}{
		{Files{Cert: "absent.pem", Key: good.Key}, "absent.pem: no such file"},
		{Files{Cert: good.Key, Key: good.Cert}, "key.pem has no PEM certificate"},
		{Files{Cert: good.Cert, Key: ca.Key}, "key.pem is not the unencrypted PEM key of"},
		{Files{Cert: chainCutAt(3), Key: good.Key}, "bad.pem has a PEM block that is damaged or cut short"},
		{Files{Cert: chainCutAt(99), Key: good.Key}, "bad.pem has a PEM block that is damaged or cut short"},
		{Files{Cert: expired.Cert, Key: expired.Key}, "cert.pem is valid only from"},
		{Files{Cert: good.Cert, Key: good.Key, CA: file("")}, "bad.pem has no PEM certificate"},
		{Files{Cert: good.Cert, Key: file(strings.Repeat("x", maxPEMBytes+1))}, "bad.pem is larger than"},
		{Files{Cert: good.Cert, Key: good.Key, CA: testca.New(t, "other").Cert, Mutual: true}, "must be signed by"},
		{Files{Cert: serverOnly.Cert, Key: serverOnly.Key, CA: ca.Cert, Mutual: true}, "both serverAuth and clientAuth"},
		{Files{Cert: good.Cert, Key: good.Key, CA: ca.Cert, OtherCA: file(contentOf(t, ca.Cert))}, "a client could pass as a node"},
	} {
		if _, err := LoadCertificates(test.files); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}

	both := file("a comment\n" + contentOf(t, good.Key) + contentOf(t, good.Cert) + contentOf(t, ca.Cert) + "# another\n")
	if _, err := LoadCertificates(Files{Cert: both, Key: both, CA: ca.Cert, Mutual: true}); err != nil {
		t.Errorf("a key and its chain in one file: %v", err)
	}
}
