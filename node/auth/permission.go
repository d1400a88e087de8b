package auth

import (
	"maps"
	"slices"
)

// A Permission is what [Grant] takes.
type Permission struct {
	Grantee
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// Change is the grant.
func (p Permission) Change() Change { return Grant(p.User, p.Vhost, p.Configure, p.Write, p.Read) }

// Permission returns the one that a user has in a vhost, unless no [Grant] would make its rules there.
func (t *Table) Permission(g Grantee) (p Permission, exists bool) {
	var rules []Rule
	for _, m := range t.rules[g.User] {
		if g.has(m.Rule) {
			rules = append(rules, m.Rule)
		}
	}
	return permissionOf(g, rules)
}

// permissionOf takes the grantee's rules, in order.
func permissionOf(g Grantee, rules []Rule) (p Permission, exists bool) {
	patterns := map[Action]string{}
	for _, r := range rules {
		patterns[r.Action] = r.Name
	}
	p = Permission{Grantee: g, Configure: patterns[Create], Write: patterns[Write], Read: patterns[Read]}
	granted := p.Change().Add
	slices.SortFunc(granted, compareRules)
	return p, g.User != Any && g.Vhost != Any && slices.Equal(granted, rules)
}

// Permissions finds them in what [Table.Rules] returned, and counts the rules that are part of none.
func Permissions(rules []Rule) (found []Permission, others int) {
	byGrantee := map[Grantee][]Rule{}
	for _, r := range rules {
		g := Grantee{User: r.User, Vhost: r.Vhost}
		if r.Kind == KindVhost {
			g.Vhost = r.Name
		}
		if g.has(r) {
			byGrantee[g] = append(byGrantee[g], r)
		}
	}
	others = len(rules)
	for _, g := range slices.SortedFunc(maps.Keys(byGrantee), func(a, b Grantee) int { return compareRules(a.entry(), b.entry()) }) {
		if p, exists := permissionOf(g, byGrantee[g]); exists {
			found, others = append(found, p), others-len(byGrantee[g])
		}
	}
	return found, others
}
