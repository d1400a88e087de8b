package install_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"tercet/e2e/cluster"
)

// patience allows for a build with a cold cache.
const patience = 20 * time.Minute

// A machine is a new user's: an empty home, no TERCET_ variables, and a loopback with every port free.
type machine struct {
	*testing.T
	home string
	env  []string
}

// newMachine runs the test again in a network namespace, and returns nil once that has ended. There it returns the machine.
func newMachine(t *testing.T) *machine {
	if *dist == "" {
		t.Skip("run make install-test")
	}
	isolated, err := cluster.EnterIsolation()
	if err != nil {
		t.Fatal(err)
	}
	if !isolated {
		again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-dist", *dist, "-clients", *clients)
		cluster.Isolate(again)
		out, err := again.CombinedOutput()
		if t.Logf("%s", out); err != nil {
			t.Fatal(err)
		}
		return nil
	}

	// The namespace reaches no module proxy, so a build uses this user's caches.
	goEnv, err := exec.Command("go", "env", "GOROOT", "GOMODCACHE", "GOCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	dirs, tools := strings.Split(string(goEnv), "\n"), t.TempDir()
	m := &machine{T: t, home: t.TempDir()}
	m.env = []string{
		"HOME=" + m.home, "PATH=" + tools + ":" + dirs[0] + "/bin:/usr/bin:/bin",
		"GOMODCACHE=" + dirs[1], "GOCACHE=" + dirs[2], "GOPROXY=off",
	}
	m.provideMQAdmin(tools)
	return m
}

// provideMQAdmin does what the script of that name in RocketMQ's distribution does, with the jars from Maven.
func (m *machine) provideMQAdmin(dir string) {
	java, err := exec.LookPath("java")
	if err != nil {
		m.Fatal(err)
	}
	script := fmt.Sprintf("#!/bin/sh\nROCKETMQ_HOME='%s' exec '%s' -XX:TieredStopAtLevel=1 -Duser.home='%[1]s' -cp '%[3]s/lib/*' "+
		"org.apache.rocketmq.tools.command.MQAdminStartup \"$@\"\n", dir, java, *clients)
	if err := os.WriteFile(filepath.Join(dir, "mqadmin"), []byte(script), 0o755); err != nil {
		m.Fatal(err)
	}
}

// shell is a new terminal in the home directory. Cancelling it is Ctrl-C.
func (m *machine) shell(ctx context.Context, commands string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", commands)
	cmd.Dir, cmd.Env, cmd.WaitDelay = m.home, m.env, time.Minute
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	return cmd
}

func (m *machine) run(commands string) string {
	m.Helper()
	ctx, cancel := context.WithTimeout(m.Context(), patience)
	defer cancel()
	out, err := m.shell(ctx, commands).CombinedOutput()
	if err != nil {
		m.Fatalf("%s\n%v\n%s", commands, err, out)
	}
	return string(out)
}

// A background is a terminal in which a node runs.
type background struct {
	*testing.T
	log       string
	ended     chan struct{}
	interrupt func()
}

func (m *machine) start(commands string) *background {
	log, err := os.Create(filepath.Join(m.TempDir(), "log"))
	if err != nil {
		m.Fatal(err)
	}
	defer log.Close()
	ctx, cancel := context.WithCancel(m.Context())
	b := &background{T: m.T, log: log.Name(), ended: make(chan struct{}), interrupt: cancel}
	cmd := m.shell(ctx, commands)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		m.Fatal(err)
	}
	go func() { _ = cmd.Wait(); close(b.ended) }()
	m.Cleanup(func() { <-b.ended })
	return b
}

func (b *background) awaitReady() {
	b.Helper()
	for deadline := time.After(patience); !strings.Contains(read(b.T, b.log), "msg=ready"); {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-b.ended:
		case <-deadline:
		}
		b.Fatalf("the node never became ready:\n%s", read(b.T, b.log))
	}
}

// serve returns once the node is ready. Stop expects Ctrl-C to end it cleanly.
func (m *machine) serve(commands string) (stop func()) {
	m.Helper()
	b := m.start(commands)
	b.awaitReady()
	return func() {
		b.interrupt()
		if <-b.ended; !strings.Contains(read(m.T, b.log), "msg=stopped") {
			m.Errorf("the node did not stop cleanly:\n%s", read(m.T, b.log))
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func absolute(t *testing.T, path string) string {
	path, err := filepath.Abs(path)
	if err != nil {
		t.Fatal(err)
	}
	return path
}
