package broker

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"tercet/node/auth"
	"tercet/node/shard"
)

type someConn struct{}

func (someConn) RemoteAddress() string { return "10.0.0.1:5" }
func (someConn) CertifiedName() string { return "" }

func TestAChangeThatMayHaveBeenMadeIsAudited(t *testing.T) {
	var log strings.Builder
	session := auth.NewGate(auth.Options{Audit: slog.New(slog.NewTextHandler(&log, nil))}).OpenAsRoot(auth.Client{Conn: someConn{}})
	for err, want := range map[error]string{
		nil: "topic=t\n", fmt.Errorf("late: %w", shard.ErrTimeout): "topic=t outcome=unknown\n", auth.ErrFull: "",
	} {
		log.Reset()
		Audit(session, err, "deleted a topic", "topic", "t")
		if _, got, _ := strings.Cut(log.String(), "root=true "); got != want {
			t.Errorf("after %v the log has %q", err, &log)
		}
	}
}
