package auth

import "fmt"

// A Principal is who a session was, for what is done on its behalf once it has gone. The zero value is an anonymous
// client. Its JSON form is stored.
type Principal struct {
	User string `json:"user"`
	// Host is the IP address that it came from, if it had one.
	Host string `json:"host,omitempty"`
}

// Principal is the zero value unless a user has logged in.
func (s *Session) Principal() Principal {
	if s.user == "" || !s.host.IsValid() {
		return Principal{User: s.user}
	}
	return Principal{User: s.user, Host: s.host.String()}
}

// CheckLater is [Session.Check] for a principal, by the rules as they are now. A user that was deleted has no rights,
// and one whose credential has changed keeps them.
func (g *Gate) CheckLater(protocol string, p Principal, action Action, r Resource) error {
	allowed, err := g.decideLater(p, action, r)
	if allowed || err != nil && p.User != "" {
		return err
	}
	s := Session{gate: g, client: Client{Protocol: protocol}, address: p.Host, user: p.User}
	return s.refuse(action, r, err)
}

// AllowsLater is [Gate.CheckLater] without the audit.
func (g *Gate) AllowsLater(p Principal, action Action, r Resource) bool {
	allowed, _ := g.decideLater(p, action, r)
	return allowed
}

func (g *Gate) decideLater(p Principal, action Action, r Resource) (allowed bool, _ error) {
	switch {
	case g.Mode() == Open || g.Mode() == Optional && p.User == "":
		return true, nil
	case p.User == "":
		return false, fmt.Errorf("%w: a client with no login may not %s %v", ErrDenied, action, r)
	case !g.trusted():
		return false, errStale
	}
	user := g.Table().User(p.User)
	return user != nil && (user.Admin || g.table.rights(p.User, parseHost(p.Host), r).has(action)), nil
}
