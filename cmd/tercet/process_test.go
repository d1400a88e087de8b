package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const (
	// asProgram makes the test binary act as tercet itself.
	asProgram = "RUN_AS_TERCET"
	patience  = time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		if len(os.Args) == 4 && os.Args[1] == failOnce {
			failWithRestart(os.Args[2], os.Args[3])
		}
		main()
		return
	}
	os.Exit(m.Run())
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type process struct {
	t              *testing.T
	command        *exec.Cmd
	stdout, stderr output
	// ended is closed once the process and all its children have closed their output.
	ended chan struct{}
}

func start(t *testing.T, arguments ...string) *process { return startWith(t, nil, arguments...) }

func startWith(t *testing.T, variables []string, arguments ...string) *process {
	p := &process{t: t, command: exec.Command(os.Args[0], arguments...), ended: make(chan struct{})}
	p.command.Env = append([]string{asProgram + "=1"}, variables...)
	p.command.Dir = t.TempDir()
	p.command.Stdout, p.command.Stderr = &p.stdout, &p.stderr
	if err := p.command.Start(); err != nil {
		t.Fatal(err)
	}
	go func() { _ = p.command.Wait(); close(p.ended) }()
	t.Cleanup(func() { p.signal(syscall.SIGKILL); p.exitCode() })
	return p
}

func (p *process) signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

func (p *process) await(what string, condition func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) || p.hasEnded() && !condition() {
			p.t.Fatalf("waited in vain for %s\n%s%s", what, &p.stdout, &p.stderr)
		}
	}
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *process) exitCode() int {
	p.t.Helper()
	p.await("the exit", p.hasEnded)
	return p.command.ProcessState.ExitCode()
}

// awaitMatch returns the pattern's last group.
func (p *process) awaitMatch(o *output, pattern string) string {
	p.t.Helper()
	var match []string
	p.await(pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(o.String())
		return match != nil
	})
	return match[len(match)-1]
}

func (p *process) awaitHTTP(offset int, path string, code int) (body string) {
	p.t.Helper()
	client := &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	p.await(fmt.Sprint(path, " to give ", code), func() bool {
		response, err := client.Get("http://" + local(httpPort+offset) + path)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		body = string(text)
		return response.StatusCode == code
	})
	return body
}

func (p *process) expectCleanStop(signal syscall.Signal) {
	p.t.Helper()
	p.signal(signal)
	if code := p.exitCode(); code != 0 {
		p.t.Fatalf("exit code %d\n%s", code, &p.stderr)
	}
}

func expectRefusal(t *testing.T, want string, arguments ...string) {
	t.Helper()
	p := start(t, arguments...)
	code, text := p.exitCode(), p.stderr.String()
	if code != 1 || strings.Count(text, "\n") != 1 || !strings.Contains(text, want) ||
		p.stdout.String() != "" {
		t.Errorf("%q: exit code %d and %q, want one line with %q", arguments, code, text, want)
	}
}

func local(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// freeOffset finds an offset at which the ports of three nodes are free, and below those that the
// system hands out.
func freeOffset(t *testing.T) int {
	for range 100 {
		offset := 10_000 + 3*rand.IntN(2000)
		free := true
		for _, n := range planDevCluster(3, "", offset) {
			free = free && checkPorts(&n.settings) == nil
		}
		if free {
			return offset
		}
	}
	t.Fatal("found no free ports")
	return 0
}

func TestABadCommandLineGivesOneLine(t *testing.T) {
	expectRefusal(t, "unknown flag: --port-ofset; the nearest is --port-offset; see 'tercet serve --help'", "serve", "--port-ofset")
	expectRefusal(t, `--memory: cannot use "a\nb"`, "serve", "--memory", "a\nb")
	expectRefusal(t, "--auto-create-topics=false", "serve", "--auto-create-topics", "false")
	expectRefusal(t, `unknown command "broker"`, "broker")
	expectRefusal(t, `--host: cannot use "x"`, "nameserver", "--host", "x")
	expectRefusal(t, "--nodes: give", "dev", "--nodes", "0")
}

func TestHelpShowsOnlyWhatWorks(t *testing.T) {
	p := start(t, "serve", "--help")
	code, help := p.exitCode(), p.stdout.String()
	if code != 0 || !strings.Contains(help, "--data-dir DIR") {
		t.Fatalf("exit code %d\n%s", code, help)
	}
	if hidden := regexp.MustCompile("stdin").FindString(help); hidden != "" {
		t.Errorf("the help mentions %s", hidden)
	}
}

func TestATakenPortGivesOneLine(t *testing.T) {
	for _, port := range []int{kafkaPort, amqpPort, peerPort, httpPort, rocketMQPort, nameServerPort} {
		offset := freeOffset(t)
		holder, err := net.Listen("tcp", local(port+offset))
		if err != nil {
			t.Fatal(err)
		}
		for _, command := range []string{"serve", "dev"} {
			want := local(port+offset) + " is already in use; stop what is using it, or change --port-offset"
			expectRefusal(t, want, command, "--port-offset", strconv.Itoa(offset))
		}
		holder.Close()
	}
}

func TestANodeServesStopsAndStartsAgain(t *testing.T) {
	offset := freeOffset(t)
	arguments := []string{
		"serve", "--port-offset", strconv.Itoa(offset), "--data-dir", t.TempDir(), "--log-format", "json",
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		p := start(t, arguments...)
		p.awaitMatch(&p.stderr, `"msg":"ready".*"kafka":"`+local(kafkaPort+offset))
		p.awaitHTTP(offset, "/readyz", http.StatusOK)
		metrics := p.awaitHTTP(offset, "/metrics", http.StatusOK)
		for _, want := range []string{"tercet_ready 1", `tercet_shard_leader{shard="0"} 1`} {
			if !strings.Contains(metrics, "\n"+want+"\n") {
				t.Errorf("the metrics lack %s", want)
			}
		}
		expectRefusal(t, "is in use by another process; stop that one", arguments...)
		p.expectCleanStop(signal)
		for line := range strings.Lines(p.stderr.String()) {
			if !json.Valid([]byte(line)) {
				t.Errorf("a log line is not JSON: %s", line)
			}
		}
	}
}

func TestANodeWithoutItsPeersIsNotReady(t *testing.T) {
	offset := freeOffset(t)
	p := start(t, "serve", "--port-offset", strconv.Itoa(offset), "--node-id", "1",
		"--cluster", "1="+local(peerPort+offset)+",2="+local(peerPort+offset+1))
	body := p.awaitHTTP(offset, "/readyz", http.StatusServiceUnavailable)
	if !strings.HasPrefix(body, "not ready: ") {
		t.Errorf("the reason is %q", body)
	}
	p.expectCleanStop(syscall.SIGTERM)
}

func TestDevRestartsAKilledNodeAndStopsThemAll(t *testing.T) {
	offset, dir := freeOffset(t), t.TempDir()
	p := start(t, "dev", "--port-offset", strconv.Itoa(offset), "--data-dir", dir)
	port := kafkaPort + offset
	p.awaitMatch(&p.stdout, "ready: bootstrap.servers="+local(port)+","+local(port+1)+","+local(port+2)+"\n")

	pid, _ := strconv.Atoi(p.awaitMatch(&p.stdout, `node 2: pid ([1-9]\d*),`))
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	p.awaitMatch(&p.stdout, `node 2 restarted: pid \d+`)
	p.awaitHTTP(offset+1, "/readyz", http.StatusOK)

	p.expectCleanStop(syscall.SIGINT)
	if stopped := strings.Count(p.stderr.String(), "msg=stopped"); stopped != 3 {
		t.Errorf("%d nodes stopped cleanly\n%s", stopped, &p.stderr)
	}
	expectRefusal(t, "use --nodes 3",
		"dev", "--nodes", "5", "--port-offset", strconv.Itoa(offset), "--data-dir", dir)
}

func TestKillingDevLeavesNoOrphans(t *testing.T) {
	p := start(t, "dev", "--nodes", "1", "--port-offset", strconv.Itoa(freeOffset(t)))
	p.awaitMatch(&p.stdout, "ready: ")
	p.signal(syscall.SIGKILL)
	p.awaitMatch(&p.stderr, "msg=stopped")
	p.await("the node's exit", p.hasEnded)
}
