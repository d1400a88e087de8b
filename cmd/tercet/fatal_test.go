package main

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"tercet/node"
)

// failOnce is a command that only the test binary has. It takes a directory and a port, and then fails.
const failOnce = "fail-with-restart"

func failWithRestart(dir, address string) {
	lock, lockErr := lockDataDir(dir)
	listener, listenErr := net.Listen("tcp", address)
	fmt.Println("started:", os.Getpid(), lockErr, listenErr)
	defer lock.Close()
	defer listener.Close()
	(&server{logger: slog.Default()}).fatal(node.ErrRestart)
}

func TestARestartKeepsTheProcessAndFreesItsClaims(t *testing.T) {
	p := start(t, failOnce, t.TempDir(), local(kafkaPort+freeOffset(t)))
	line := fmt.Sprintln("started:", p.command.Process.Pid, nil, nil)
	p.await("a second start", func() bool { return strings.HasPrefix(p.stdout.String(), line+line) })
	p.signal(syscall.SIGKILL)
}
