// Package failpoint holds crash points for real processes, and the planted bugs that show that the
// simulator can fail. Both exist only under the build tag "failpoints": a release has neither.
package failpoint

// Both builds offer the same, so a caller that compiles in one does in the other.
var (
	_ bool               = Enabled
	_ func(string)       = Crash
	_ func(string) bool  = Bug
	_ func(string, bool) = SetBug
)
