// Package failpoint holds crash points for real processes, and the planted bugs that show that the
// simulator can fail. Both exist only under the build tag "failpoints": a release has neither.
package failpoint
