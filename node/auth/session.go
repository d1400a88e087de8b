package auth

import (
	"cmp"
	"container/list"
	"fmt"
	"net/netip"
	"strings"

	"tercet/transport"
	"tercet/transport/failpoint"
)

const (
	maxCachedResources = 1024
	maxCachedNameBytes = 512
)

var (
	errNoLogin = fmt.Errorf("%w: a login is required", ErrDenied)
	errRevoked = fmt.Errorf("%w: the user was deleted, or its credential changed", ErrDenied)
	errClosed  = fmt.Errorf("%w: the connection is closed", ErrUnavailable)
	errStale   = fmt.Errorf("%w: it is out of touch with the controller", ErrUnavailable)
)

// A Session is who a connection is, and what it may do.
type Session struct {
	gate    *Gate
	client  Client
	address string
	host    netip.Addr
	// connection is the session itself, unless that is one of a connection's signers.
	connection *Session
	signers    []*Session
	element    *list.Element
	loginTimer transport.Timer
	closed     bool
	// stranger is the last access key that was found to be no user's, as of strangerAt, which is a generation.
	stranger   string
	strangerAt uint64

	user    string
	root    bool
	proof   proof
	account *account
	// resumed is set if the login was by a ticket.
	resumed bool

	// These follow from the table as it was at generation.
	generation     uint64
	admin, revoked bool
	quota          Quota
	rights         map[Resource]actionSet
}

// User is the name that has logged in. It is empty before that, for an anonymous client, and if the gate is open.
func (s *Session) User() string { return s.user }

// NeedsLogin reports whether logins are required, and the connection has had none.
func (s *Session) NeedsLogin() bool {
	return s.gate.Mode() == Required && s.user == "" && !s.root && len(s.signers) == 0
}

// Close ends a connection's session, and its signers'. Closing twice does nothing.
func (s *Session) Close() {
	s = s.connection
	if s.closed {
		return
	}
	s.closed = true
	s.gate.stopWaiting(s)
	if s.element != nil {
		s.gate.sessions.Remove(s.element)
	}
	for _, each := range append([]*Session{s}, s.signers...) {
		if each.account != nil {
			each.account.connections--
		}
	}
}

func (s *Session) expel(reason error) {
	s.gate.audit.refusal(s, "connection closed", s.user, "reason", reason.Error())
	if s.Close(); s.client.Close != nil {
		s.client.Close(reason)
	}
}

// Check is nil if the action is allowed. Otherwise it is an [ErrDenied] that names the action and the resource, which
// goes to the audit log, or an [ErrUnavailable]. It is cheap enough for every message.
func (s *Session) Check(action Action, r Resource) error {
	allowed, err := s.decide(action, r)
	if allowed {
		return nil
	}
	return s.refuse(action, r, err)
}

// Allows is [Session.Check] without the audit, for filtering lists and for the first of two ways to be allowed.
// It is false for everything while [Session.Err] is not nil.
func (s *Session) Allows(action Action, r Resource) bool {
	allowed, _ := s.decide(action, r)
	return allowed
}

// AllowsAny reports whether the action is allowed on some resource of a kind, which need not exist. It is not cached.
func (s *Session) AllowsAny(action Action, kind Kind) bool {
	return s.Err() == nil && (s.Unlimited() || s.gate.table.allowsAny(s.user, s.host, action, kind))
}

// CheckManage is [Session.Check] on the cluster, for requests that list or change users, rules or quotas. It differs
// in that it refuses an anonymous client where logins are [Optional].
func (s *Session) CheckManage(action Action) error {
	if s.gate.Mode() != Open && s.user == "" && !s.root {
		return s.refuse(action, Cluster(), errNoLogin)
	}
	return s.Check(action, Cluster())
}

// Unlimited reports whether no rule applies to the session, so that a front end can skip working out what to check.
func (s *Session) Unlimited() bool { return s.Err() == nil && (s.user == "" || s.admin) }

// Err is nil unless every check would fail: with [ErrUnavailable], or with [ErrDenied] for want of a valid login. A
// front end that calls it before each request, and closes the connection on ErrUnavailable, need not look for that error elsewhere.
func (s *Session) Err() error {
	g := s.gate
	switch {
	case g.Mode() == Open || s.root || s.user == "" && g.Mode() == Optional:
		return nil
	case s.user == "":
		return errNoLogin
	}
	if s.follow(); s.revoked {
		return errRevoked
	}
	if !g.trusted() {
		return errStale
	}
	return nil
}

// lapsed is why a connection that has logged in must be closed, or nil.
func (s *Session) lapsed() (err error) {
	if s.user != "" {
		err = s.Err()
	}
	for _, signer := range s.signers {
		err = cmp.Or(err, signer.Err())
	}
	return err
}

// follow brings what the session has cached up to date with the table.
func (s *Session) follow() {
	table := s.gate.Table()
	if s.generation == s.gate.generation {
		return
	}
	user := table.User(s.user)
	if s.generation = s.gate.generation; !failpoint.Bug("keep-cached-rights") {
		s.rights = nil
	}
	s.revoked = s.revoked || !s.proof.holdsFor(user)
	s.admin, s.quota = !s.revoked && user.Admin, table.limits(s.user)
}

func (s *Session) decide(action Action, r Resource) (allowed bool, _ error) {
	if err := s.Err(); err != nil || s.user == "" || s.admin {
		return err == nil, err
	}
	rights, cached := s.rights[r]
	if !cached {
		rights = s.gate.table.rights(s.user, s.host, r)
		s.remember(r, rights)
	}
	return rights.has(action), nil
}

func (s *Session) remember(r Resource, rights actionSet) {
	if len(r.Vhost)+len(r.Name) > maxCachedNameBytes {
		return
	}
	if s.rights == nil || len(s.rights) >= maxCachedResources {
		s.rights = map[Resource]actionSet{}
	}
	// A name may be part of a large request.
	r.Vhost, r.Name = strings.Clone(r.Vhost), strings.Clone(r.Name)
	s.rights[r] = rights
}

func (s *Session) refuse(action Action, r Resource, err error) error {
	if err == nil {
		err = fmt.Errorf("%w: user %q may not %s %v%s", ErrDenied, s.user, action, r, r.otherNeeds(action))
	}
	s.gate.audit.refusal(s, "access refused", s.user, "action", string(action), "resource", r.String(), "reason", err.Error())
	return err
}
