package auth

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The limits on a table. The first three decide whether a change applies, so to raise one takes a feature level.
const (
	MaxUsers  = 10_000
	MaxRules  = 20_000
	MaxQuotas = 10_000
	// MaxEdits is how many users, rules and quotas one [Change] may name.
	MaxEdits         = 1000
	MaxUserNameBytes = 128
	MaxPatternBytes  = 512
)

// A User is never changed once it is in a table. Its JSON form is stored, and holds secrets.
type User struct {
	Name string `json:"name"`
	// Admin may do everything, whatever the rules say.
	Admin bool `json:"admin,omitempty"`
	// Credentials has at most one for each mechanism. The last, which is the newest, verifies plain passwords too.
	Credentials []Credential `json:"credentials,omitempty"`
	// SecretKey verifies RocketMQ's signatures, whose access key is the user's name.
	SecretKey string `json:"secret_key,omitempty"`
}

// Credential returns the user's for a mechanism, or nil. The user may be nil.
func (u *User) Credential(m Mechanism) *Credential {
	for i := 0; u != nil && i < len(u.Credentials); i++ {
		if u.Credentials[i].Mechanism == m {
			return &u.Credentials[i]
		}
	}
	return nil
}

// CheckUserName returns an [ErrInvalid], or nil. HTTP's logins have no room for a colon.
func CheckUserName(name string) error {
	if name == "" || name == Any || len(name) > MaxUserNameBytes || !utf8.ValidString(name) ||
		strings.ContainsFunc(name, func(r rune) bool { return r == ':' || !unicode.IsPrint(r) }) {
		return invalid("the user name %.140q must be 1 to %d bytes of printable text with no colon, and not *", name, MaxUserNameBytes)
	}
	return nil
}

// A Quota limits a user on each node. Zero is not set. Its JSON form is stored.
type Quota struct {
	// User is a name, which need not exist yet, or [Any] for the limits of each user that has not set its own.
	User string `json:"user"`
	// BytesIn and BytesOut are for each second.
	BytesIn     int64 `json:"bytes_in,omitempty"`
	BytesOut    int64 `json:"bytes_out,omitempty"`
	Connections int64 `json:"connections,omitempty"`
}

// A Table is the users, rules and quotas of a cluster. Callers must not change what it returns.
type Table struct {
	users  map[string]*User
	quotas map[string]*Quota
	// rules has each user's, in order.
	rules     map[string][]*matcher
	ruleCount int
	// version counts changes since the table was made or restored. It is not replicated state.
	version uint64

	unsavedUsers, unsavedQuotas map[string]struct{}
	unsavedRules                map[string]*Rule
}

// NewTable returns an empty one.
func NewTable() *Table {
	return &Table{
		users: map[string]*User{}, quotas: map[string]*Quota{}, rules: map[string][]*matcher{},
		unsavedUsers: map[string]struct{}{}, unsavedQuotas: map[string]struct{}{}, unsavedRules: map[string]*Rule{},
	}
}

// User returns the one of that name, or nil.
func (t *Table) User(name string) *User { return t.users[name] }

// Users lists them by name.
func (t *Table) Users() (users []*User) {
	for _, name := range slices.Sorted(maps.Keys(t.users)) {
		users = append(users, t.users[name])
	}
	return users
}

// Rules lists them all, by user.
func (t *Table) Rules() (rules []Rule) {
	for _, user := range slices.Sorted(maps.Keys(t.rules)) {
		for _, m := range t.rules[user] {
			rules = append(rules, m.Rule)
		}
	}
	return rules
}

// Quota returns what is set for a user, or for [Any].
func (t *Table) Quota(user string) Quota {
	if q := t.quotas[user]; q != nil {
		return *q
	}
	return Quota{User: user}
}

// Quotas lists those that set anything, by user.
func (t *Table) Quotas() (quotas []Quota) {
	for _, user := range slices.Sorted(maps.Keys(t.quotas)) {
		quotas = append(quotas, *t.quotas[user])
	}
	return quotas
}

// Save passes on what has changed since the last call, with nil for what is gone.
func (t *Table) Save(user func(key string, u *User), rule func(key string, r *Rule), quota func(key string, q *Quota)) {
	for _, name := range slices.Sorted(maps.Keys(t.unsavedUsers)) {
		user(name, t.users[name])
	}
	for _, key := range slices.Sorted(maps.Keys(t.unsavedRules)) {
		rule(key, t.unsavedRules[key])
	}
	for _, name := range slices.Sorted(maps.Keys(t.unsavedQuotas)) {
		quota(name, t.quotas[name])
	}
	clear(t.unsavedUsers)
	clear(t.unsavedRules)
	clear(t.unsavedQuotas)
}

// RestoreUser puts back what was saved.
func (t *Table) RestoreUser(u *User) { t.users[u.Name] = u }

// RestoreQuota puts back what was saved.
func (t *Table) RestoreQuota(q *Quota) { t.quotas[q.User] = q }

// RestoreRule puts back what was saved.
func (t *Table) RestoreRule(r *Rule) {
	if at, exists := t.findRule(*r); !exists {
		t.rules[r.User] = slices.Insert(t.rules[r.User], at, newMatcher(*r))
		t.ruleCount++
	}
}

func (t *Table) findRule(r Rule) (at int, exists bool) {
	return slices.BinarySearchFunc(t.rules[r.User], r, func(m *matcher, r Rule) int { return compareRules(m.Rule, r) })
}

func (t *Table) removeRule(r Rule) {
	at, exists := t.findRule(r)
	if !exists {
		return
	}
	if t.rules[r.User] = slices.Delete(t.rules[r.User], at, at+1); len(t.rules[r.User]) == 0 {
		delete(t.rules, r.User)
	}
	t.ruleCount--
	t.unsavedRules[r.key()] = nil
}
