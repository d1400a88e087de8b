package auth

import (
	"crypto/hmac"
	"fmt"
	"strings"
)

const (
	maxHashing       = 2
	maxWaitingHashes = MaxPending
)

var errBusy = fmt.Errorf("%w: too many logins are waiting", ErrUnavailable)

// The ways to log in, besides the mechanisms of SCRAM.
const (
	byPassword      = "password"
	byCertificate   = "certificate"
	bySignature     = "signature"
	byClusterSecret = "cluster secret"
)

// A proof is what a login was checked against. The login lasts while the user still has that.
type proof struct {
	method string
	secret []byte
}

// proofOf returns what a user, who may be nil, has for a method.
func proofOf(u *User, method string) (_ proof, exists bool) {
	p := proof{method: method}
	switch c := credentialOf(u, method); {
	case u == nil:
	case method == byCertificate:
		return p, true
	case method == bySignature:
		p.secret = []byte(u.SecretKey)
	case c != nil:
		p.secret = c.StoredKey
	}
	return p, len(p.secret) > 0
}

func credentialOf(u *User, method string) *Credential {
	if method == byPassword && u != nil && len(u.Credentials) > 0 {
		return &u.Credentials[len(u.Credentials)-1]
	}
	return u.Credential(Mechanism(method))
}

func (p proof) holdsFor(u *User) bool {
	now, exists := proofOf(u, p.method)
	return exists && hmac.Equal(now.secret, p.secret)
}

// An attempt is a login that is being judged.
type attempt struct {
	session *Session
	name    string
	proof   proof
	// user is nil if there is none of that name.
	user *User
	// confirmed is set if the table was current when the attempt began.
	confirmed bool
}

// begin catches up with the controller. It does so for every login, so that one for an unknown user takes no longer.
func (s *Session) begin(name, method string, done func(attempt)) {
	s.gate.refresh(func(confirmed bool) {
		a := attempt{session: s, name: name, user: s.gate.table.User(name), confirmed: confirmed}
		a.proof, _ = proofOf(a.user, method)
		done(a)
	})
}

// anonymous reports whether the attempt is no user's, and is let in as such.
func (a attempt) anonymous() bool {
	return a.user == nil && a.confirmed && a.session.gate.Mode() == Optional && a.session.user == ""
}

// credential is the user's, or else one that looks like it and that nothing satisfies.
func (a attempt) credential(m Mechanism) Credential {
	if c := credentialOf(a.user, a.proof.method); c != nil {
		return *c
	}
	salt := SHA256.sign(a.session.gate.options.Secret, "tercet salt for "+a.name)[:saltBytes]
	return Credential{Mechanism: m, Iterations: MinIterations, Salt: salt}
}

// finish logs the session in if the client has given the proof, and that still holds.
func (a attempt) finish(proven bool) error {
	s, g := a.session, a.session.gate
	proven = proven && a.proof.holdsFor(g.Table().User(a.name))
	var err error
	switch {
	case s.connection.closed:
		return errClosed
	case g.Mode() == Open && proven:
		return nil
	case !g.trusted() || !proven && !a.confirmed:
		err = errStale
	case !proven:
		err = ErrBadLogin
	case s.user != "" && s.user != a.name:
		err = fmt.Errorf("%w: a connection cannot change its user", ErrDenied)
	case s.user == "":
		err = s.enter(a.name)
	}
	if err != nil {
		return a.fail(err)
	}
	s.user, s.proof, s.generation = strings.Clone(a.name), a.proof, 0
	g.stopWaiting(s.connection)
	if !s.resumed {
		g.audit.login(s, a.proof.method)
	}
	return nil
}

// fail logs the name only if it is a user's, since people type passwords in its place.
func (a attempt) fail(err error) error {
	name := ""
	if a.user != nil {
		name = a.name
	}
	a.session.gate.audit.refusal(a.session, "login refused", name, "method", a.proof.method, "reason", err.Error())
	return err
}

// Login checks a plain password, off the loop. It fails with [ErrBadLogin], [ErrUnavailable] or [ErrTooManyConnections].
// A session may log in again, by any method, but as another user that is an [ErrDenied].
func (s *Session) Login(name, password string, done func(error)) {
	if s.gate.Mode() == Open {
		done(nil)
		return
	}
	s.begin(name, byPassword, func(a attempt) {
		if a.anonymous() {
			done(nil)
			return
		}
		credential, proven := a.credential(SHA256), false
		work := func() { proven = len(password) <= MaxPasswordBytes && credential.verifies(password) }
		if !s.gate.hash(hashJob{session: s, work: work, done: func() { done(a.finish(proven)) }}) {
			done(a.fail(errBusy))
		}
	})
}

// LoginByCertificate logs in as the user that the connection's verified certificate names. It fails as [Session.Login]
// does. To have no certificate is to be an unknown user.
func (s *Session) LoginByCertificate(done func(error)) {
	if s.gate.Mode() == Open {
		done(nil)
		return
	}
	s.begin(s.client.Conn.CertifiedName(), byCertificate, func(a attempt) {
		if a.anonymous() {
			done(nil)
			return
		}
		done(a.finish(true))
	})
}

// RefuseAsRoot records that the client has wrongly claimed to hold the cluster's secret, and returns [ErrBadLogin].
func (s *Session) RefuseAsRoot() error {
	return attempt{session: s, proof: proof{method: byClusterSecret}}.fail(ErrBadLogin)
}

type hashJob struct {
	session    *Session
	work, done func()
}

// hash keeps a flood of logins from taking every core.
func (g *Gate) hash(job hashJob) (accepted bool) {
	l := g.lobbyOf(job.session.client.Protocol)
	if len(l.hashes) >= maxWaitingHashes {
		return false
	}
	l.hashes = append(l.hashes, job)
	g.startHashing()
	return true
}

// startHashing serves the protocols in turn.
func (g *Gate) startHashing() {
	for idle := 0; g.hashing < maxHashing && idle < len(g.lobbies); {
		g.turn = (g.turn + 1) % len(g.lobbies)
		l := g.lobbies[g.turn]
		if len(l.hashes) == 0 {
			idle++
			continue
		}
		job := l.hashes[0]
		l.hashes[0], l.hashes, idle = hashJob{}, l.hashes[1:], 0
		if job.session.closed {
			g.loop.Later(job.done)
			continue
		}
		g.hashing++
		g.loop.Offload(job.work, func() {
			g.hashing--
			job.done()
			g.startHashing()
		})
	}
}
