package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

// atTerminal runs a command on a pseudo-terminal of 60 columns, and returns all that it showed.
func atTerminal(t *testing.T, typed, line string) (string, error) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	defer keyboard.Close()
	must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	must(t, unix.IoctlSetWinsize(int(keyboard.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 60}))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	_, err = keyboard.WriteString(typed)
	must(t, err)
	root := newRootCommand()
	root.SetArgs(strings.Fields(line))
	root.SetIn(terminal)
	root.SetOut(terminal)
	root.SetErr(terminal)
	err = root.Execute()
	must(t, terminal.Close())
	shown, _ := io.ReadAll(keyboard) // it ends with EIO
	return string(shown), err
}

func TestDestructiveCommandsAskAtATerminal(t *testing.T) {
	var changes atomic.Int32
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			changes.Add(1)
		}
		fmt.Fprint(w, `{"rules":[{"user":"ann"}],"messages":7,"readers":[{"kind":"group","name":"billing"}]}`)
	}))
	defer node.Close()
	for line, question := range map[string]string{
		"user delete ann": `Delete user "ann"`, "user key ann": "stop working", "acl delete ann --all": "Delete these rules?",
		"node remove 3": "Remove node 3", "node drain 3 --shrink": "fewer than three", "topic alter a -p 2": "cannot be removed",
		"topic alter a --set retention.ms=1": "will be deleted", "topic delete a": `(7), which are read by group "billing"?`,
	} {
		line += " --server " + node.URL
		shown, err := atTerminal(t, "\n", line)
		if err == nil || !strings.Contains(shown, question) || changes.Swap(0) != 0 {
			t.Errorf("%s, with no answer, gave %v and %q", line, err, shown)
		}
		if shown, err = atTerminal(t, "y\n", line); err != nil || changes.Swap(0) != 1 {
			t.Errorf("%s, with yes for an answer, gave %v and %q", line, err, shown)
		}
		if shown, err = atTerminal(t, "\n", line+" --yes"); err != nil || changes.Swap(0) != 1 {
			t.Errorf("%s --yes gave %v and %q", line, err, shown)
		}
	}
}

func TestADrainShowsABarThatFits(t *testing.T) {
	var calls atomic.Int32
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"nodes":[{"id":3,"state":"draining","replicas":%d},{"id":1}]}`, 6-2*calls.Add(1))
	}))
	defer node.Close()
	shown, err := atTerminal(t, "", "node drain 3 --server "+node.URL)
	must(t, err)
	if want := "\r\x1b[K[############------------] node 3: 2 replicas left, 0 movin\r\x1b[KNode 3 is drained.\r\n"; !strings.HasSuffix(shown, want) {
		t.Errorf("it showed %q", shown)
	}
}
