package auth

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Any stands for every user, host or vhost in a rule, and for every name in a [Literal] one.
const Any = "*"

// A Match says how a rule's name is compared with a resource's. Its text is stored.
type Match string

// The ways to match.
const (
	Literal Match = "literal"
	Prefix  Match = "prefix"
	// Regexp is unanchored, as in RabbitMQ, and has Go's syntax.
	Regexp Match = "regexp"
)

// A Rule allows or denies an action. What no rule allows is denied, and a denial wins. Its JSON form is stored.
type Rule struct {
	// User is a bare name, which need not exist yet, or [Any].
	User string `json:"user"`
	// Host is the client's IP address, or [Any].
	Host string `json:"host"`
	Kind Kind   `json:"kind"`
	// Vhost is a name or [Any] for queues and exchanges, and otherwise empty.
	Vhost  string `json:"vhost,omitempty"`
	Match  Match  `json:"match"`
	Name   string `json:"name"`
	Action Action `json:"action"`
	Deny   bool   `json:"deny,omitempty"`
}

// Validate returns an [ErrInvalid] that says what is wrong, or nil.
func (r Rule) Validate() error {
	_, hostErr := netip.ParseAddr(r.Host)
	switch {
	case r.User != Any && CheckUserName(r.User) != nil:
		return CheckUserName(r.User)
	case r.Host != Any && (hostErr != nil || len(r.Host) > MaxUserNameBytes || !utf8.ValidString(r.Host)):
		return invalid("the host %.100q is neither an IP address nor *", r.Host)
	case !slices.Contains(Kinds, r.Kind):
		return invalid("the kind %.100q is not one of %v", r.Kind, Kinds)
	case !slices.Contains(Actions, r.Action):
		return invalid("the action %.100q is not one of %v", r.Action, Actions)
	case r.Kind.InVhost() != (r.Vhost != ""):
		return invalid("a rule has a vhost if it is for queues or exchanges, and only then")
	case r.Name == "" || len(r.Name) > MaxPatternBytes || len(r.Vhost) > MaxPatternBytes || !utf8.ValidString(r.Name) || !utf8.ValidString(r.Vhost):
		return invalid("a rule's name and vhost are 1 to %d bytes of UTF-8", MaxPatternBytes)
	case r.Kind == KindCluster && (r.Match != Literal || r.Name != ClusterName && r.Name != Any):
		return invalid("the cluster's name is %s", ClusterName)
	case r.Match == Regexp:
		if _, err := regexp.Compile(r.Name); err != nil {
			return invalid("%q", err.Error())
		}
	case r.Match != Literal && r.Match != Prefix:
		return invalid("the match %.100q is not literal, prefix or regexp", r.Match)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func (r Rule) String() string {
	verb, where := "allow", ""
	if r.Deny {
		verb = "deny"
	}
	if r.Vhost != "" {
		where = fmt.Sprintf(" in vhost %q", r.Vhost)
	}
	return fmt.Sprintf("%s %q from %q to %s %s %s %q%s", verb, r.User, r.Host, r.Action, r.Kind, r.Match, r.Name, where)
}

// key is the rule's identity in saved state, so its form is fixed.
func (r Rule) key() string {
	var key strings.Builder
	for _, part := range []string{r.User, string(r.Kind), r.Vhost, r.Name, string(r.Match), string(r.Action), r.Host} {
		fmt.Fprintf(&key, "%d:%s", len(part), part)
	}
	fmt.Fprint(&key, r.Deny)
	return key.String()
}

func compareRules(a, b Rule) int {
	if order := cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name),
		cmp.Compare(a.Match, b.Match), cmp.Compare(a.Action, b.Action), cmp.Compare(a.Host, b.Host)); order != 0 || a.Deny == b.Deny {
		return order
	}
	if a.Deny {
		return 1
	}
	return -1
}

// A matcher is a rule that is ready for checks.
type matcher struct {
	Rule
	host    netip.Addr
	actions actionSet
	// expression is compiled on first use, so that applying a change costs little.
	expression *regexp.Regexp
	compiled   bool
}

func newMatcher(r Rule) *matcher {
	m := &matcher{Rule: r, host: parseHost(r.Host), actions: r.Action.implied()}
	if r.Deny {
		m.actions = r.Action.set()
	}
	return m
}

// parseHost gives one form to the spellings of an address. It is the zero address for anything else.
func parseHost(text string) netip.Addr {
	host, _ := netip.ParseAddr(text)
	return host.Unmap().WithZone("")
}

func (m *matcher) concerns(host netip.Addr, kind Kind) bool {
	return m.Kind == kind && (m.Host == Any || m.host == host && host.IsValid())
}

func (m *matcher) matches(r Resource) bool {
	switch {
	case m.Vhost != Any && m.Vhost != r.Vhost:
		return false
	case m.Match == Literal:
		return m.Name == Any || m.Name == r.Name
	case m.Match == Prefix:
		return strings.HasPrefix(r.Name, m.Name)
	}
	if !m.compiled && m.Match == Regexp {
		m.expression, _ = regexp.Compile(m.Name)
		m.compiled = true
	}
	if m.expression == nil { // only another release understands it
		return m.Deny
	}
	return m.expression.MatchString(r.Name)
}

// covers reports whether m is sure to match all that the other does.
func (m *matcher) covers(other *matcher) bool {
	switch {
	case m.Vhost != Any && m.Vhost != other.Vhost:
		return false
	case m.Match == Literal && m.Name == Any, m.Match == other.Match && m.Name == other.Name:
		return true
	case other.Match == Literal && other.Name != Any:
		return m.matches(Resource{Vhost: other.Vhost, Name: other.Name})
	}
	return m.Match == Prefix && other.Match == Prefix && strings.HasPrefix(other.Name, m.Name)
}

// rights is what the rules let a user do to a resource.
func (t *Table) rights(user string, host netip.Addr, r Resource) actionSet {
	allowed, denied := t.matching(user, host, r)
	if r.Kind == KindTopic && HoldsCopies(r.Name) {
		allowed = t.copyRights(user, host, r, allowed)
	}
	return allowed &^ denied
}

// matching sums the rules that name a resource.
func (t *Table) matching(user string, host netip.Addr, r Resource) (allowed, denied actionSet) {
	for _, rules := range [][]*matcher{t.rules[user], t.rules[Any]} {
		for _, m := range rules {
			switch {
			case !m.concerns(host, r.Kind) || !m.matches(r):
			case m.Deny:
				denied |= m.actions
			default:
				allowed |= m.actions
			}
		}
	}
	return allowed, denied
}

func (t *Table) allowsAny(user string, host netip.Addr, action Action, kind Kind) bool {
	var allowing, denying []*matcher
	for _, m := range slices.Concat(t.rules[user], t.rules[Any]) {
		switch {
		case !m.concerns(host, kind) || !m.actions.has(action):
		case m.Deny:
			denying = append(denying, m)
		default:
			allowing = append(allowing, m)
		}
	}
	return slices.ContainsFunc(allowing, func(allow *matcher) bool {
		return !slices.ContainsFunc(denying, func(deny *matcher) bool { return deny.covers(allow) })
	})
}
