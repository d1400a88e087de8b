package auth

import (
	"log/slog"
	"time"

	"tercet/transport"
)

// maxRefusalsPerSecond bounds what clients without rights can make a node write.
const maxRefusalsPerSecond = 20

type auditLog struct {
	loop   transport.Loop
	logger *slog.Logger
	logins bool
	// written and omitted count the refusals of the second that began at since.
	since            time.Duration
	written, omitted int
}

func newAuditLog(options Options) auditLog {
	if options.Audit != nil {
		return auditLog{loop: options.Loop, logger: options.Audit, logins: true}
	}
	return auditLog{loop: options.Loop, logger: options.Logger}
}

// Audit records an administrative change that the session has made, such as "deleted a topic", with slog's pairs of
// keys and values. Those must hold no secret. An open gate records it only in an audit log of its own.
func (s *Session) Audit(what string, details ...any) {
	if a := &s.gate.audit; a.logins || s.gate.Mode() != Open {
		a.logger.Info(what, s.describe("change", s.user, details)...)
	}
}

func (s *Session) describe(event, user string, details []any) []any {
	who := []any{"audit", event, "user", user, "protocol", s.client.Protocol, "address", s.address}
	if s.root {
		who = append(who, "root", true)
	}
	return append(who, details...)
}

func (a *auditLog) login(s *Session, method string) {
	if a.logins {
		a.logger.Info("logged in", s.describe("login", s.user, []any{"method", method})...)
	}
}

func (a *auditLog) refusal(s *Session, what, user string, details ...any) {
	if a.flush(); a.written >= maxRefusalsPerSecond {
		a.omitted++
		return
	}
	a.written++
	a.logger.Warn(what, s.describe("refusal", user, details)...)
}

// flush starts a new second, if it is time.
func (a *auditLog) flush() {
	now := a.loop.Uptime()
	if now-a.since < time.Second {
		return
	}
	if a.omitted > 0 {
		a.logger.Warn("refusals were left out of the log", "audit", "omitted", "count", a.omitted)
	}
	a.since, a.written, a.omitted = now, 0, 0
}
