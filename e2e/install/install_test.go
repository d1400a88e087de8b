// Package install_test follows the README word for word, outside the checkout. Run it with `make install-test`, which
// builds the archive and the clients.
package install_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	dist    = flag.String("dist", "", "the directory with this machine's archive, and SHA256SUMS")
	clients = flag.String("clients", "", "the directory with crossprotocol, and RocketMQ's jars in lib")
)

const checkout = "../.."

// commandsUnder returns the shell blocks that stand between a heading of the README and the next.
func commandsUnder(t *testing.T, heading string, count int) (blocks []string) {
	t.Helper()
	_, section, _ := strings.Cut("\n"+read(t, filepath.Join(checkout, "README.md")), "\n"+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) != count {
		t.Fatalf("the README has %d blocks of commands under %q, want %d", len(blocks), heading, count)
	}
	return blocks
}

func TestFromAnArchive(t *testing.T) {
	m := newMachine(t)
	if m == nil {
		return
	}
	m.unpack()
	for _, name := range []string{"README.md", "docs/install.md", "deploy/tercet.service", "deploy/tercet.toml"} {
		if m.run("cat tercet-*/"+name) != read(t, filepath.Join(checkout, name)) {
			t.Errorf("the archive's %s is not the checkout's", name)
		}
	}
	m.run("grep -qF '==== go.etcd.io/raft/v3/LICENSE ====' tercet-*/THIRD-PARTY-NOTICES.txt")
	stamp := strings.Fields(m.run(`~/.local/bin/tercet version`))[1]
	m.run("test -f tercet-" + stamp + "-*.tar.gz")
	m.sendFirstMessages()
}

func TestFromAClone(t *testing.T) {
	m := newMachine(t)
	if m == nil {
		return
	}
	m.env = append(m.env, "REPOSITORY=file://"+absolute(t, checkout))
	m.run(commandsUnder(t, "### From a clone", 1)[0])
	if got, want := m.run("~/.local/bin/tercet version --json"), strings.TrimSpace(m.run("git -C tercet rev-parse HEAD")); !strings.Contains(got, want) {
		t.Errorf("the version is %s, but the commit is %s", got, want)
	}
	m.sendFirstMessages()

	// The first screen's other command is `make test`, which has its own place in CI.
	first, _, _ := strings.Cut(commandsUnder(t, "# Tercet", 1)[0], "\n")
	stop := m.serve("cd tercet\n" + first)
	m.checkAllProtocols("")
	stop()
}

func (m *machine) unpack() {
	if err := os.CopyFS(m.home, os.DirFS(*dist)); err != nil {
		m.Fatal(err)
	}
	m.run(commandsUnder(m.T, "### From an archive", 1)[0])
}

func (m *machine) sendFirstMessages() {
	blocks := commandsUnder(m.T, "### A first message", 4)
	stop := m.serve(blocks[0])
	for i, protocol := range []string{"Kafka", "AMQP", "RocketMQ"} {
		// No tool repeats what it sends, so the text can only have come back from the node.
		if out := m.run(blocks[i+1]); !strings.Contains(out, "hello, "+protocol) || protocol == "RocketMQ" && !strings.Contains(out, "hello, Kafka") {
			m.Errorf("%s did not read its message back:\n%s", protocol, out)
		}
	}
	m.checkAllProtocols("")
	stop()
}

// checkAllProtocols sends a message with each protocol's Go client, and reads all three with each.
func (m *machine) checkAllProtocols(flags string) {
	out := m.run(fmt.Sprintf("'%s/crossprotocol' %s", *clients, flags))
	for _, protocol := range []string{"Kafka", "RocketMQ", "AMQP"} {
		for _, fruit := range []string{"apples", "pears", "plums"} {
			if !regexp.MustCompile(protocol + " +read " + fruit).MatchString(out) {
				m.Errorf("%s did not read the %s:\n%s", protocol, fruit, out)
			}
		}
	}
}

// Without Docker, the containers' names stand for loopback, and their volumes for directories.
func TestTheCommandLinesOfTheComposeFile(t *testing.T) {
	m := newMachine(t)
	if m == nil {
		return
	}
	m.unpack()
	compose := m.run("cat tercet-*/deploy/compose.yml")
	variables := regexp.MustCompile(`(?m)^ENV PATH=\S+ (.+)`).FindStringSubmatch(m.run("cat tercet-*/deploy/Dockerfile"))
	services := regexp.MustCompile(`command: >-\n((?: {6}.+\n)+) {4}ports:\n((?: {6}.+\n)+)`).FindAllStringSubmatch(compose, -1)
	if variables == nil || len(services) != 3 {
		t.Fatalf("found the variables %q, and %d services", variables, len(services))
	}
	var nodes []*background
	for i, service := range services {
		arguments := regexp.MustCompile(`tercet-\d`).ReplaceAllString(strings.Join(strings.Fields(service[1]), " "), "127.0.0.1")
		nodes = append(nodes, m.start(fmt.Sprintf("mkdir %d; cd %[1]d; %s ~/.local/bin/tercet %s", i, variables[1], arguments)))
	}
	for i, node := range nodes {
		node.awaitReady()
		for _, port := range []int{5672 + i, 9092 + i, 9876 + i, 10911 + i, 15672 + i} {
			if !strings.Contains(services[i][2], fmt.Sprintf(`"127.0.0.1:%d:%[1]d"`, port)) {
				t.Errorf("node %d does not publish port %d", i+1, port)
			}
			m.run(fmt.Sprintf(": </dev/tcp/127.0.0.1/%d", port))
		}
	}
	m.checkAllProtocols("-kafka 127.0.0.1:9092 -rocketmq 127.0.0.1:9877 -amqp amqp://127.0.0.1:5674/")
}
