//go:build !failpoints

package failpoint

// Crash kills the process, if the failpoint is on.
func Crash(string) {}

// Bug reports whether to make the named mistake.
func Bug(string) bool { return false }
