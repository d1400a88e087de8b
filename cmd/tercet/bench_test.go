package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tercet/cmd/tercet/loadtest"
	"tercet/node/admin"
	"tercet/transport/testca"
)

var benchProtocols = []string{"kafka", "amqp", "rocketmq"}

func TestBenchRefusesBadFlagsBeforeItCallsANode(t *testing.T) {
	nowhere := shell{t, "--server http://" + local(httpPort+freeOffset(t))}
	for line, want := range map[string]string{
		"kafka --size 23":                     `--size: cannot use "23": give a size from 24 bytes to 15MiB`,
		"rocketmq --size 5MiB":                "from 24 bytes to 4MiB",
		"kafka --rate 0":                      "--rate: cannot use",
		"amqp --producers 257":                "from 1 to 256",
		"amqp --duration 10":                  "give a duration from 1s to 24h",
		"kafka --linger 2s":                   "--linger: give",
		"kafka --messages 5 --duration 5s":    "give one or the other",
		"kafka --consumers 7":                 "each needs a partition of its own; give at most 6",
		"rocketmq --consumers 3 --queues 2":   "each needs a queue of its own",
		"kafka --size 1MiB --retention 10MiB": "must fit in half of --retention",
		"rocketmq --in-flight 2":              "unknown flag",
		"rocketmq --key-file " + t.TempDir():  "--key-file",
	} {
		nowhere.fails("bench "+line, want)
	}
}

func (o shell) verifies(line string, messages int64) {
	o.t.Helper()
	report := benchReport{Report: &loadtest.Report{}}
	must(o.t, json.Unmarshal([]byte(o.does(fmt.Sprint("bench ", line, " --retention 16MiB --json --messages ", messages), "")), &report))
	if !report.Complete || report.Acknowledged.Messages != messages || report.Received.Messages != messages || report.Faults != (loadtest.Faults{}) {
		o.t.Errorf("%s gave %+v", line, report.Report)
	}
}

// holdsOnly checks that no benchmark has left anything, or taken anything else away.
func (o shell) holdsOnly(topic string) {
	o.t.Helper()
	all := o.does("topic list", "") + o.does("queue list", "") + o.does("group list", "")
	if !strings.Contains(all, topic) || strings.Count(all, benchPrefix) != 1 {
		o.t.Errorf("the cluster holds\n%s", all)
	}
}

func TestBenchOnAnOpenNode(t *testing.T) {
	offset := freeOffset(t)
	start(t, "serve", "--port-offset", strconv.Itoa(offset)).awaitHTTP(offset, "/readyz", http.StatusOK)
	server := "http://" + local(httpPort+offset)
	anyone := shell{t, "--server " + server}
	anyone.does("topic create tercet-bench-mine", "")

	for _, protocol := range benchProtocols {
		anyone.verifies(protocol, 101)
	}
	anyone.verifies("kafka --size 2MiB --partitions 1", 2)
	anyone.does("bench amqp --queues 1 --consumers 3 --rate 1000 --messages 50 --retention 1MiB", "")
	anyone.fails("bench kafka --replicas 2 --retention 1MiB", "the cluster has only 1 serving node")
	anyone.fails("bench kafka --retention 1000TiB", "MiB free; give a --retention")

	// Each gets a message that it did not send, and then Ctrl-C.
	var running []*process
	for _, protocol := range benchProtocols {
		p := start(t, "bench", protocol, "--server", server, "--rate", "20", "--duration", "1h", "--retention", "1MiB")
		target := p.awaitMatch(&p.stderr, `Measuring (\S+):`)
		if protocol == "amqp" {
			target += "-0 --queue"
		}
		anyone.does("produce "+target, "")
		running = append(running, p)
	}
	for _, p := range running {
		p.awaitMatch(&p.stderr, "; 1 corrupt\n")
		p.signal(syscall.SIGINT)
		if p.exitCode() != 1 || !strings.HasSuffix(p.stderr.String(), "tercet: messages were wrong: 1 corrupt; interrupted\n") ||
			!strings.Contains(p.stdout.String(), "\nreceived ") {
			t.Errorf("got %s%s", &p.stdout, &p.stderr)
		}
	}
	anyone.holdsOnly("tercet-bench-mine")
}

func TestBenchLogsInOverTLS(t *testing.T) {
	offset, ca, secret := freeOffset(t), testca.New(t, "ca"), newSecretFile(t)
	own, alices := ca.Issue("node"), ca.Issue("alice")
	p := start(t, "serve", "--port-offset", strconv.Itoa(offset), "--secret-file", secret, "--tls-cert", own.Cert, "--tls-key", own.Key, "--tls-client-ca", ca.Cert)
	p.awaitMatch(&p.stderr, "msg=ready")
	server := "--server https://" + local(httpPort+offset) + " --tls-ca " + ca.Cert
	t.Setenv(passwordVariable, "sesame")
	root, byPassword := shell{t, server + " --secret-file " + secret}, shell{t, server + " --user alice"}
	byCertificate := shell{t, server + " --tls-client-cert " + alices.Cert + " --tls-client-key " + alices.Key}

	root.does("topic create tercet-bench-mine", "")
	root.does("user add alice", "")
	root.does("acl allow alice describe --cluster", "")
	byPassword.fails("bench kafka --retention 1MiB", "may not create")
	byPassword.fails("bench amqp --retention 1MiB", "check the login, its rights")
	for _, rule := range []string{ // as in the docs
		"create,delete,read,write --topic tercet-bench- --prefix", "read --group tercet-bench- --prefix",
		"describe --vhost /", "create,delete,read --queue tercet-bench- --prefix", "write --exchange amq.default",
	} {
		root.does("acl allow alice "+rule, "")
	}
	var key admin.Key
	must(t, json.Unmarshal([]byte(root.does("user key alice --json", "")), &key))
	keyFile := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(keyFile, []byte(key.SecretKey+"\n"), 0o600))

	byPassword.fails("bench rocketmq --retention 1MiB", "give the user's RocketMQ key")
	byPassword.verifies("rocketmq --producers 2 --key-file "+keyFile, 10)
	byPassword.verifies("kafka", 10)
	byPassword.verifies("amqp", 10)
	for _, protocol := range benchProtocols {
		byCertificate.verifies(protocol+" --producers 1", 10)
		root.fails("bench "+protocol+" --producers 1 --retention 1MiB", "root can log in only over HTTP")
	}
	root.holdsOnly("tercet-bench-mine")
}
