package main

import (
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"tercet/node/remoting"
	"tercet/transport/testca"
)

func TestTLSSettingsThatDoNotFitAreRefused(t *testing.T) {
	const pair = "--tls-cert c --tls-key k "
	for arguments, want := range map[string]string{
		"--tls-cert c":                     "--tls-cert: add --tls-key",
		"--tls-key k":                      "--tls-key: add --tls-cert",
		"--tls-cert=":                      "give a file",
		"--tls-client-ca a":                "add --tls-cert and",
		pair + "--tls-require-client-cert": "add --tls-client-ca",
		pair + "--tls-client-ca a --tls-require-client-cert --tls-allow-plaintext": "a plaintext client has none",
		"--peer-ca a":                                "add --peer-cert",
		"--peer-cert c --peer-key k":                 "--peer-ca",
		pair + "--peer-ca a --peer-key k":            "add --peer-cert",
		"--previous-secret-file " + newSecretFile(t): "add --secret-file",
	} {
		if _, err := load(t, arguments, "", ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", arguments, err, want)
		}
	}
}

func TestBadTLSFilesGiveOneLine(t *testing.T) {
	ca, offset := testca.New(t, "ca"), strconv.Itoa(freeOffset(t))
	own := ca.Issue("node")
	expectRefusal(t, "is not the unencrypted PEM key", "serve", "--port-offset", offset, "--tls-cert", own.Cert, "--tls-key", ca.Key)
	expectRefusal(t, "a client could pass as a node", "serve", "--port-offset", offset, "--tls-cert", own.Cert, "--tls-key", own.Key,
		"--peer-ca", ca.Cert, "--tls-client-ca", ca.Cert)
	expectRefusal(t, "no node could register", "nameserver", "--port-offset", offset, "--tls-cert", own.Cert, "--tls-key", own.Key)
}

// dialPort speaks TLS if it is given a config.
func dialPort(t *testing.T, port int, config *tls.Config) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", local(port))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if _ = conn.SetDeadline(time.Now().Add(patience)); config == nil {
		return conn
	}
	config.ServerName = "localhost"
	return tls.Client(conn, config)
}

func remotingFrame(code remoting.Code) string {
	var frame strings.Builder
	for _, part := range remoting.NewRequest(code, nil, nil).Frame() {
		frame.Write(part)
	}
	return frame.String()
}

// answers reports whether a port replies to the opening of its protocol.
func answers(t *testing.T, port, offset int, config *tls.Config) bool {
	conn := dialPort(t, port+offset, config)
	defer conn.Close()
	_, _ = io.WriteString(conn, map[int]string{
		kafkaPort:      "\x00\x00\x00\x0a\x00\x12\x00\x00\x00\x00\x00\x01\xff\xff",
		amqpPort:       "AMQP\x00\x00\x09\x01",
		rocketMQPort:   remotingFrame(remoting.GetClusterInfo),
		nameServerPort: remotingFrame(remoting.GetClusterInfo),
		httpPort:       "GET /readyz HTTP/1.0\r\n\r\n",
	}[port])
	reply := make([]byte, len("HTTP/1.1 400"))
	_, err := io.ReadFull(conn, reply)
	return err == nil && string(reply) != "HTTP/1.1 400"
}

func TestEveryPortServesTLS(t *testing.T) {
	ca := testca.New(t, "ca")
	own := ca.Issue("node")
	for flag, want := range map[string]string{
		"--tls-allow-plaintext=false": "plaintext false, TLS true, certified true",
		"--tls-allow-plaintext":       "plaintext true, TLS true, certified true",
		"--tls-require-client-cert":   "plaintext false, TLS false, certified true",
	} {
		offset := freeOffset(t)
		p := start(t, "serve", "--port-offset", strconv.Itoa(offset), "--tls-cert", own.Cert, "--tls-key", own.Key, "--tls-client-ca", ca.Cert, flag)
		p.awaitMatch(&p.stderr, "msg=ready")
		for _, port := range []int{kafkaPort, amqpPort, rocketMQPort, nameServerPort, httpPort} {
			got := fmt.Sprintf("plaintext %v, TLS %v, certified %v", answers(t, port, offset, nil),
				answers(t, port, offset, ca.Client()), answers(t, port, offset, ca.Client(ca.Issue("alice"))))
			if got != want {
				t.Errorf("%s, port %d: got %s, want %s", flag, port, got, want)
			}
			if strings.HasPrefix(want, "plaintext false") {
				p.awaitMatch(&p.stderr, "address="+local(port+offset)+` cause="it speaks plaintext`)
			}
		}
		p.expectCleanStop(syscall.SIGTERM)
	}
}

func TestDevInheritsTLSAndASecret(t *testing.T) {
	ca, secret := testca.New(t, "ca"), t.TempDir()+"/secret"
	if err := createSecret(secret); err != nil {
		t.Fatal(err)
	}
	own, offset := ca.Issue("node"), freeOffset(t)
	arguments := []string{"dev", "--nodes", "1", "--port-offset", strconv.Itoa(offset)}
	variables := []string{"TERCET_TLS_CERT=" + own.Cert, "TERCET_TLS_KEY=" + own.Key, "TERCET_SECRET_FILE=" + secret}
	p := startWith(t, variables, arguments...)
	p.awaitMatch(&p.stdout, `(?s)https://.*ready: `)
	expectRefusal(t, "give --tls-ca", "user", "list", "--server", "https://"+local(httpPort+offset))
	p.expectCleanStop(syscall.SIGINT)

	p = startWith(t, append(variables, "TERCET_TLS_CLIENT_CA="+ca.Cert, "TERCET_TLS_REQUIRE_CLIENT_CERT=true"), arguments...)
	if p.awaitMatch(&p.stderr, "TERCET_TLS_REQUIRE_CLIENT_CERT: tercet dev has no certificate"); p.exitCode() != 1 {
		t.Errorf("the exit code is %d", p.exitCode())
	}
}

func TestARunningNodeTakesARenewedCertificate(t *testing.T) {
	before, after, offset := testca.New(t, "before"), testca.New(t, "after"), freeOffset(t)
	own, renewed := before.Issue("node"), after.Issue("node")
	p := start(t, "serve", "--port-offset", strconv.Itoa(offset), "--tls-cert", own.Cert, "--tls-key", own.Key)
	p.awaitMatch(&p.stderr, "msg=ready")
	for _, step := range []struct {
		from, to, logged string
		trusted          testca.Identity
	}{
		{renewed.Cert, own.Cert, "keeping the old certificates", before},
		{renewed.Key, own.Key, "reloaded certificates", after},
	} {
		if err := os.Rename(step.from, step.to); err != nil {
			t.Fatal(err)
		}
		p.awaitMatch(&p.stderr, step.logged)
		if !answers(t, kafkaPort, offset, step.trusted.Client()) || !answers(t, httpPort, offset, step.trusted.Client()) {
			t.Fatalf("after %q the node shows the wrong certificate", step.logged)
		}
	}
}

// A duo is a cluster of two, in which neither node is ready without the other.
type duo struct {
	t      *testing.T
	offset int
	dirs   [2]string
	nodes  [2]*process
}

func newDuo(t *testing.T) *duo {
	return &duo{t: t, offset: freeOffset(t), dirs: [2]string{t.TempDir(), t.TempDir()}}
}

func (d *duo) restart(i int, flags ...string) *process {
	if d.nodes[i] != nil {
		d.nodes[i].expectCleanStop(syscall.SIGTERM)
	}
	d.nodes[i] = start(d.t, append([]string{
		"serve", "--allow-anonymous", "--data-dir", d.dirs[i], "--node-id", strconv.Itoa(i + 1), "--port-offset", strconv.Itoa(d.offset + i),
		"--cluster", "1=" + local(peerPort+d.offset) + ",2=" + local(peerPort+d.offset+1),
	}, flags...)...)
	return d.nodes[i]
}

func (d *duo) awaitReady() {
	for i, p := range d.nodes {
		p.awaitHTTP(d.offset+i, "/readyz", http.StatusOK)
	}
}

// These are the steps of docs/tls.md.
func TestRollingRestartsTurnOnAndReplaceThePeersCredential(t *testing.T) {
	first, second, ca := newSecretFile(t), newSecretFile(t), testca.New(t, "ca")
	own := ca.Issue("node")
	signed := []string{"--secret-file", second, "--peer-ca", ca.Cert, "--peer-cert", own.Cert, "--peer-key", own.Key}
	d := newDuo(t)
	d.restart(0)
	d.restart(1)
	d.awaitReady()
	for _, flags := range [][]string{
		{"--secret-file", first, "--peer-allow-plaintext"},
		{"--secret-file", first},
		{"--secret-file", second, "--previous-secret-file", first},
		{"--secret-file", second},
		append([]string{"--previous-secret-file", second}, signed...),
		signed,
	} {
		for i := range d.nodes {
			d.restart(i, flags...)
			d.awaitReady()
		}
	}

	stale := d.restart(1, "--secret-file", second)
	stale.awaitMatch(&stale.stderr, "only one of the two has --peer-ca")
}

func TestAWrongOrMissingSecretKeepsANodeOutAndBothSayWhy(t *testing.T) {
	d, secret := newDuo(t), newSecretFile(t)
	holder, other := d.restart(0, "--secret-file", secret), d.restart(1, "--secret-file", newSecretFile(t))
	for _, p := range d.nodes {
		p.awaitMatch(&p.stderr, `refused a connection.*it holds another secret`)
		p.awaitMatch(&p.stderr, `cannot authenticate with a peer.*it holds another secret`)
	}
	other.awaitHTTP(d.offset+1, "/readyz", http.StatusServiceUnavailable)

	other = d.restart(1)
	holder.awaitMatch(&holder.stderr, "it speaks plaintext, so it has no secret")
	other.awaitMatch(&other.stderr, "this process has no secret")
	if strings.Contains(holder.stderr.String(), "joined a cluster") {
		t.Fatalf("a cluster formed:\n%s", &holder.stderr)
	}
	d.restart(1, "--secret-file", secret)
	d.awaitReady()
}

func askNameServer(t *testing.T, port int, config *tls.Config, code remoting.Code) *remoting.Command {
	t.Helper()
	conn := dialPort(t, port, config)
	defer conn.Close()
	_, _ = io.WriteString(conn, remotingFrame(code))
	frame := make([]byte, 4)
	_, _ = io.ReadFull(conn, frame)
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	if _, err := io.ReadFull(conn, frame[4:]); err != nil || len(frame) == 4 {
		t.Fatalf("the name server does not answer: %v", err)
	}
	response, err := remoting.Decode(frame)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func TestNameServersTakeRegistrationsOnlyFromTheCluster(t *testing.T) {
	secret, ca, offset := newSecretFile(t), testca.New(t, "ca"), freeOffset(t)
	own, lonePort := ca.Issue("names"), nameServerPort+offset+2
	lone := start(t, "nameserver", "--port-offset", strconv.Itoa(offset+2), "--secret-file", secret, "--tls-cert", own.Cert, "--tls-key", own.Key)
	lone.awaitMatch(&lone.stderr, "msg=ready")
	serve := func(offset int, secret string) *process {
		return start(t, "serve", "--port-offset", strconv.Itoa(offset), "--secret-file", secret, "--nameservers", local(lonePort))
	}
	stranger := serve(offset+1, newSecretFile(t))
	stranger.awaitMatch(&stranger.stderr, "cannot register with a name server.*it holds another secret")
	lone.awaitMatch(&lone.stderr, "it holds another secret")

	member := serve(offset, secret)
	member.awaitMatch(&member.stderr, "msg=ready")
	for port, config := range map[int]*tls.Config{lonePort: ca.Client(), nameServerPort + offset: nil} {
		member.await("its route", func() bool {
			return strings.Contains(string(askNameServer(t, port, config, remoting.GetClusterInfo).Body), local(rocketMQPort+offset))
		})
		if got := askNameServer(t, port, config, remoting.RegisterTercetNode); got.Code != remoting.NoPermission {
			t.Errorf("port %d answers a client's registration with %d: %s", port, got.Code, got.Remark)
		}
	}
}
