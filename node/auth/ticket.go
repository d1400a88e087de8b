package auth

import (
	"crypto/hmac"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// TicketLifetime is how long a ticket stands for its login.
const TicketLifetime = 12 * time.Hour

// A ticket lets a client that polls log in once. No node stores it, and any can check it. Its seal covers what the
// login was checked against, so it is revoked as a connection would be.
type ticket struct {
	user, method string
	// expires is in Unix seconds.
	expires int64
}

func (t ticket) sealed(clusterSecret []byte, p proof) string {
	encode := base64.RawURLEncoding.EncodeToString
	claim := fmt.Sprintf("%s.%s.%d", encode([]byte(t.user)), t.method, t.expires)
	return claim + "." + encode(SHA256.sign(clusterSecret, "tercet ticket "+claim+"."+string(p.secret)))
}

func parseTicket(text string) (_ ticket, ok bool) {
	parts := strings.SplitN(text, ".", 5)
	if len(parts) != 4 || parts[1] != byPassword && parts[1] != byCertificate {
		return ticket{}, false
	}
	user, badUser := base64.RawURLEncoding.DecodeString(parts[0])
	expires, badTime := strconv.ParseInt(parts[2], 10, 64)
	return ticket{string(user), parts[1], expires}, badUser == nil && badTime == nil
}

// IsTicket reports whether a token has the form of one.
func IsTicket(token string) bool {
	_, ok := parseTicket(token)
	return ok
}

// Ticket returns what [Session.Resume] takes in place of this session's login. It is empty unless a user has logged
// in by a password or a certificate, so one ticket does not buy the next.
func (s *Session) Ticket() string {
	g := s.gate
	if s.resumed || len(g.options.Secret) == 0 || s.proof.method != byPassword && s.proof.method != byCertificate {
		return ""
	}
	return ticket{s.user, s.proof.method, g.loop.Now().Add(TicketLifetime).Unix()}.sealed(g.options.Secret, s.proof)
}

// Resume logs in by a ticket, with no hashing and no record in the audit log. The ticket of a certificate holds only
// together with one for the same user. It fails as [Session.Login] does, and never lets a client in as anonymous.
func (s *Session) Resume(text string, done func(error)) {
	g := s.gate
	if g.Mode() == Open {
		done(nil)
		return
	}
	t, ok := parseTicket(text)
	s.resumed = true
	s.begin(t.user, t.method, func(a attempt) {
		proven := ok && len(g.options.Secret) > 0 && hmac.Equal([]byte(text), []byte(t.sealed(g.options.Secret, a.proof))) &&
			g.loop.Now().Unix() < t.expires && (t.method == byPassword || s.client.Conn.CertifiedName() == t.user)
		done(a.finish(proven))
	})
}
