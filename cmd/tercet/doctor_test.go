package main

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"tercet/node/api"
	"tercet/transport/testca"
)

// examine runs a command in this process, and returns what it printed with the folding undone.
func examine(offset int, arguments ...string) (string, error) {
	var out strings.Builder
	root := newRootCommand()
	root.SetOut(&out)
	root.SetArgs(append(arguments, "--server", "http://"+local(httpPort+offset)))
	err := root.Execute()
	return strings.Join(strings.Fields(out.String()), " "), err
}

// awaitVerdict waits until a command fails, or does not, and prints what matches every pattern.
func (p *process) awaitVerdict(offset int, command string, fails bool, patterns ...string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		text, err := examine(offset, strings.Fields(command)...)
		matches := (err != nil) == fails
		for _, pattern := range patterns {
			matches = matches && regexp.MustCompile(pattern).MatchString(text)
		}
		if matches {
			return
		} else if time.Now().After(deadline) {
			p.t.Fatalf("%s gave %v and\n%s\nwant %q\n%s", command, err, text, patterns, &p.stderr)
		}
	}
}

func tlsFlags(own testca.Identity, more ...string) []string {
	return append([]string{"--tls-cert", own.Cert, "--tls-key", own.Key, "--tls-allow-plaintext"}, more...)
}

func TestStatusAndDoctorFollowAClusterThroughItsTroubles(t *testing.T) {
	t.Parallel()
	d, own := newDuo(t), testca.New(t, "ca").Issue("node")
	first := d.restart(0, tlsFlags(own)...)
	first.awaitVerdict(d.offset, "cluster status", false, "^FAILING quorums this node is in no cluster now: .*2")

	d.restart(1, tlsFlags(own)...)
	d.awaitReady()
	first.awaitVerdict(d.offset, "doctor", false, "ok quorums 2 nodes are up", "ok clocks", `ok certificates the first to expire is node 1's --tls-cert "node", in 2\dh`,
		"ok addresses 2 nodes reach each other's", "ok addresses this machine reaches all 10 addresses")
	first.awaitVerdict(d.offset+1, "cluster status --shards", false, "as node 2 sees it", "1 serving.* 2 serving.* "+regexp.QuoteMeta(version()), "15 healthy . . . 1 2")
	text, err := examine(d.offset, "cluster", "status", "--json")
	var status api.Cluster
	if err != nil || json.Unmarshal([]byte(text), &status) != nil || strings.Contains(text, "null") ||
		status.Nodes[1].Addresses["amqp"] != local(amqpPort+d.offset+1) {
		t.Errorf("got %v and %s", err, text)
	}
	if log := first.stderr.String(); regexp.MustCompile("refused a connection|EOF").MatchString(log) {
		t.Errorf("trying the addresses left complaints:\n%s", log)
	}

	d.restart(1, tlsFlags(own, "--advertise", "127.0.0.2")...) // it listens on 127.0.0.1
	kafka := fmt.Sprint("127.0.0.2:", kafkaPort+d.offset+1)
	first.awaitVerdict(d.offset, "doctor", true,
		"FAILING addresses this machine cannot reach node 2 at "+kafka+` \(kafka\).* -> Clients here would fail`,
		"DEGRADED addresses node 1 cannot reach node 2 at "+kafka,
		`FAILING certificates node 2's --tls-cert "node" does not cover 127.0.0.2.*it is for localhost, 127.0.0.1 -> Issue`)

	d.nodes[1].signal(syscall.SIGKILL)
	const lost = "FAILING quorums shards 0-15 have lost the quorum, without node 2.* -> Start node 2"
	first.awaitVerdict(d.offset, "cluster status", false, "is failing", lost, "2 DOWN "+local(peerPort+d.offset+1))
	p := start(t, "doctor", "--server", "http://"+local(httpPort+d.offset))
	if code := p.exitCode(); code != 1 || p.stderr.String() != "tercet: the cluster is failing\n" {
		t.Errorf("exit code %d\n%s%s", code, &p.stdout, &p.stderr)
	}
}

func TestTheDoctorWatchesCertificatesRunOut(t *testing.T) {
	t.Parallel()
	lasting := func(left time.Duration) func(*x509.Certificate) {
		return func(c *x509.Certificate) {
			c.NotBefore, c.NotAfter = time.Now().AddDate(-1, 0, 0), time.Now().Add(left)
		}
	}
	ca, peers, offset := testca.New(t, "ca"), testca.New(t, "peers"), freeOffset(t)
	own, peer := ca.Issue("old", lasting(73*time.Hour)), peers.Issue("peer", lasting(97*time.Hour))
	p := start(t, append([]string{"serve", "--port-offset", strconv.Itoa(offset)},
		tlsFlags(own, "--peer-ca", peers.Cert, "--peer-cert", peer.Cert, "--peer-key", peer.Key)...)...)
	p.awaitVerdict(offset, "doctor", false, `DEGRADED certificates node 1's --tls-cert "old" expires in 3 days.* -> Replace`, `--peer-cert "peer" expires in 4 days`)
	p.awaitVerdict(offset, "doctor --strict", true, "DEGRADED")

	must(t, os.WriteFile(own.Key, []byte("cut short"), 0o600))
	p.awaitVerdict(offset, "doctor", false, `"old" is kept, because its files cannot be loaded now: .* -> Mend the files`)

	// A node refuses one that has expired before it is loaded, so a slow machine may need several.
	var expiry time.Time
	p.await("a brief certificate to be loaded", func() bool {
		loaded := strings.Contains(p.stderr.String(), "reloaded certificates")
		if !loaded && time.Now().After(expiry) {
			brief := ca.Issue("brief", lasting(3*time.Second))
			must(t, os.Rename(brief.Cert, own.Cert))
			must(t, os.Rename(brief.Key, own.Key))
			expiry = brief.Pair.Leaf.NotAfter
		}
		return loaded
	})
	p.awaitVerdict(offset, "doctor", true, `FAILING certificates node 1's --tls-cert "brief" expired at`)
}

func TestTheDoctorComparesTheClustersClockWithItsOwn(t *testing.T) {
	sent := time.Now()
	received := sent.Add(5 * time.Second)
	if found := compareClocks(sent.Add(time.Second).UnixMilli(), sent, received); found != nil {
		t.Errorf("a slow answer gave %v", found)
	}
	found := compareClocks(received.Add(-time.Hour-time.Second).UnixMilli(), sent, received)
	if len(found) != 1 || found[0].Summary != "the cluster's clock is 1h0m behind this machine's" {
		t.Errorf("a wrong clock gave %v", found)
	}
}

func TestAClosedPortIsGraveOnlyWhereClientsHaveNoChoice(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	for service, want := range map[string]api.Health{"kafka": api.Failing, "rocketmq": api.Failing, "amqp": api.Degraded} {
		if found := tryAddresses([]api.Address{{Node: 1, Service: service, Address: listener.Addr().String()}}); found[0].Health != want {
			t.Errorf("%s: got %v", service, found)
		}
	}
}

func TestFindingsStayText(t *testing.T) {
	if text := formatFindings([]api.Finding{{Check: "a\x1b", Health: "b\x1b", Summary: "c\x1b[2J", Advice: "d\x1b"}}); strings.Contains(text, "\x1b") {
		t.Errorf("got %q", text)
	}
}

func TestASurvivorTellsRootOfTheLostQuorumThoughLoginsAreRequired(t *testing.T) {
	t.Parallel()
	d, secret := newDuo(t), newSecretFile(t)
	for i := range d.nodes {
		d.restart(i, "--secret-file", secret, "--allow-anonymous=false")
	}
	d.awaitReady()
	d.nodes[1].signal(syscall.SIGKILL)
	d.restart(0, "--secret-file", secret, "--allow-anonymous=false")
	d.nodes[0].awaitVerdict(d.offset, "doctor --secret-file "+secret, true, "lost the quorum, without node 2", "node 1 is not ready")
	if text, err := examine(d.offset, "cluster", "status"); err == nil || text != "" {
		t.Errorf("without a login it gave %v and %q", err, text)
	}
}
