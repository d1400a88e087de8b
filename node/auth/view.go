package auth

import (
	"net/netip"
	"slices"
)

// A View is the topics that a session's user may describe. It outlasts the connection, as a member of a group does.
// Two are equal only if they see the same, and were taken with no change of the table between.
type View struct {
	gate       *Gate
	user       string
	host       netip.Addr
	generation uint64
}

// View is for a session that is not [Session.Unlimited].
func (s *Session) View() View {
	rules := s.gate.Table().rules
	view := View{gate: s.gate, user: s.user, generation: s.gate.generation}
	// Without its host, a user's view is the same from everywhere, so a group works it out once.
	if byHost := func(m *matcher) bool { return m.Host != Any }; slices.ContainsFunc(rules[s.user], byHost) || slices.ContainsFunc(rules[Any], byHost) {
		view.host = s.host
	}
	return view
}

// Sees goes by the current rules.
func (v View) Sees(topic string) bool {
	return v.gate.Table().rights(v.user, v.host, Topic(topic)).has(Describe)
}
