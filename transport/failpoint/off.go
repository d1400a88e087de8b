//go:build !failpoints

package failpoint

// Enabled reports whether this build has failpoints.
const Enabled = false

// Crash kills the process, if the failpoint is on.
func Crash(string) {}

// Bug reports whether to make the named mistake.
func Bug(string) bool { return false }

// SetBug turns a mistake on or off for the whole process.
func SetBug(string, bool) {}
