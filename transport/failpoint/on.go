//go:build failpoints

package failpoint

import (
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/pingcap/failpoint"
)

// Enabled reports whether this build has failpoints.
const Enabled = true

// bugs holds the answer for each name that was asked about. It is replaced whole, so readers need no lock.
var (
	bugs    atomic.Pointer[map[string]bool]
	bugsMux sync.Mutex
)

// Crash kills the process, if the failpoint is on. GO_FAILPOINTS='log-written=2*off->return(true)' kills
// it on the third pass.
func Crash(name string) {
	if isOn(name) {
		// Unlike a panic, SIGKILL runs no deferred code.
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}

// Bug reports whether to make the named mistake. Hot paths call it, so each failpoint is read only once.
func Bug(name string) bool {
	if known := bugs.Load(); known != nil {
		if on, ok := (*known)[name]; ok {
			return on
		}
	}
	on := isOn(name)
	SetBug(name, on)
	return on
}

// SetBug turns a mistake on or off for the whole process.
func SetBug(name string, on bool) {
	bugsMux.Lock()
	defer bugsMux.Unlock()
	next := map[string]bool{}
	if known := bugs.Load(); known != nil {
		next = maps.Clone(*known)
	}
	next[name] = on
	bugs.Store(&next)
}

// isOn tests the value, since the action "off" gives no error either.
func isOn(name string) bool {
	value, _ := failpoint.Eval(name)
	return value == true
}
