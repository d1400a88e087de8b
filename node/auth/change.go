package auth

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
)

// A Change edits a table, wholly or not at all, in the order of its fields. Its JSON form is stored. It may be
// logged as a value, which leaves out its secrets.
type Change struct {
	Users []UserChange `json:"users,omitempty"`
	// Ungrant removes the rules that [Grant] made.
	Ungrant *Grantee `json:"ungrant,omitempty"`
	// Remove ignores rules that do not exist, and Add those that do. To remove by a filter, catch up with the
	// controller, and choose from [Table.Rules].
	Remove []Rule        `json:"remove,omitempty"`
	Add    []Rule        `json:"add,omitempty"`
	Quotas []QuotaChange `json:"quotas,omitempty"`
}

// A UserChange makes a user if there is none, and sets what it names. Its JSON form is stored.
type UserChange struct {
	Name string `json:"name"`
	// MustBeNew fails with [ErrUserExists], and MustExist with [ErrUnknownUser].
	MustBeNew bool `json:"must_be_new,omitempty"`
	MustExist bool `json:"must_exist,omitempty"`
	// Delete removes the user, its quota and the rules that name it. The user must exist.
	Delete bool  `json:"delete,omitempty"`
	Admin  *bool `json:"admin,omitempty"`
	// Drop removes credentials, or fails with [ErrNoCredential]. The user stays.
	Drop []Mechanism `json:"drop,omitempty"`
	// Set replaces the credentials of the same mechanisms. An imported one replaces all, and is replaced by any.
	Set []Credential `json:"set,omitempty"`
	// SecretKey is from [NewSecretKey], or empty to remove the key.
	SecretKey *string `json:"secret_key,omitempty"`
}

// A QuotaChange sets the limits that are not nil. Zero removes one. Its JSON form is stored.
type QuotaChange struct {
	User        string `json:"user"`
	BytesIn     *int64 `json:"bytes_in,omitempty"`
	BytesOut    *int64 `json:"bytes_out,omitempty"`
	Connections *int64 `json:"connections,omitempty"`
}

// A Grantee is a user in a vhost. Its JSON form is stored.
type Grantee struct {
	User  string `json:"user"`
	Vhost string `json:"vhost"`
}

// Grant is RabbitMQ's set_permissions: it lets a user open a vhost, and replaces its three regular expressions there.
// An empty one allows nothing.
func Grant(user, vhost, configure, write, read string) Change {
	c := Change{Ungrant: &Grantee{User: user, Vhost: vhost}}
	c.Add = []Rule{c.Ungrant.entry()}
	for _, right := range []struct {
		action  Action
		pattern string
	}{{Create, configure}, {Delete, configure}, {Write, write}, {Read, read}} {
		for _, kind := range []Kind{KindQueue, KindExchange} {
			if right.pattern != "" {
				c.Add = append(c.Add, Rule{User: user, Host: Any, Kind: kind, Vhost: vhost, Match: Regexp, Name: right.pattern, Action: right.action})
			}
		}
	}
	return c
}

func (g Grantee) entry() Rule {
	return Rule{User: g.User, Host: Any, Kind: KindVhost, Match: Literal, Name: g.Vhost, Action: Describe}
}

func (g Grantee) has(r Rule) bool {
	return r == g.entry() || r.Kind.InVhost() && r.Vhost == g.Vhost && r.Match == Regexp && r.Host == Any && !r.Deny
}

// Validate returns an [ErrInvalid] that says what is wrong, or nil. It is for the proposer, and is no part of applying,
// so that a release can accept more without forking from older replicas.
func (c Change) Validate() error {
	if len(c.Users)+len(c.Remove)+len(c.Add)+len(c.Quotas) > MaxEdits {
		return invalid("one change has at most %d users, rules and quotas", MaxEdits)
	}
	var err error
	if c.Ungrant != nil {
		err = c.Ungrant.entry().Validate()
	}
	for _, u := range c.Users {
		err = cmp.Or(err, u.validate())
	}
	for _, r := range slices.Concat(c.Remove, c.Add) {
		err = cmp.Or(err, r.Validate())
	}
	for _, q := range c.Quotas {
		if q.User != Any {
			err = cmp.Or(err, CheckUserName(q.User))
		}
		if set := q.appliedTo(Quota{}); min(set.BytesIn, set.BytesOut, set.Connections) < 0 {
			err = cmp.Or(err, invalid("a quota cannot be negative"))
		}
	}
	return err
}

func (u UserChange) validate() error {
	err := CheckUserName(u.Name)
	for _, c := range u.Set {
		err = cmp.Or(err, c.validate())
	}
	if len(u.Set) > 2 || len(u.Drop) > 2 || u.SecretKey != nil && len(*u.SecretKey) > MaxPasswordBytes {
		err = cmp.Or(err, invalid("a user has two credentials at most, and a key of up to %d bytes", MaxPasswordBytes))
	}
	return err
}

// appliedTo returns nil for a user that is deleted.
func (u UserChange) appliedTo(old *User) (*User, error) {
	user := &User{Name: u.Name}
	switch {
	case old != nil && u.MustBeNew:
		return nil, fmt.Errorf("%w: %q", ErrUserExists, u.Name)
	case old == nil && (u.MustExist || u.Delete):
		return nil, fmt.Errorf("%w: %q", ErrUnknownUser, u.Name)
	case u.Delete:
		return nil, nil
	case old != nil:
		*user = *old
	}
	without := func(m Mechanism) []Credential {
		return slices.DeleteFunc(slices.Clone(user.Credentials), func(c Credential) bool { return c.Mechanism == m })
	}
	for _, m := range u.Drop {
		if user.Credential(m) == nil {
			return nil, fmt.Errorf("%w: %q has none for %.100q", ErrNoCredential, u.Name, m)
		}
		user.Credentials = without(m)
	}
	for _, c := range u.Set {
		foreign := func(old Credential) bool { return old.Mechanism.imported() || c.Mechanism.imported() }
		user.Credentials = append(slices.DeleteFunc(without(c.Mechanism), foreign), c)
	}
	assign(&user.Admin, u.Admin)
	assign(&user.SecretKey, u.SecretKey)
	return user, nil
}

func (q QuotaChange) appliedTo(quota Quota) Quota {
	assign(&quota.BytesIn, q.BytesIn)
	assign(&quota.BytesOut, q.BytesOut)
	assign(&quota.Connections, q.Connections)
	return quota
}

func assign[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// A plan is what a change would leave of all that it touches, with nil for what goes.
type plan struct {
	users  map[string]*User
	quotas map[string]*Quota
	rules  map[Rule]bool
}

func (t *Table) plan(c Change) (plan, error) {
	p := plan{users: map[string]*User{}, quotas: map[string]*Quota{}, rules: map[Rule]bool{}}
	removeRules := func(user string, matches func(Rule) bool) {
		for _, m := range t.rules[user] {
			if matches(m.Rule) {
				p.rules[m.Rule] = false
			}
		}
	}
	for _, u := range c.Users {
		var err error
		if p.users[u.Name], err = u.appliedTo(planned(p.users, t.users, u.Name)); err != nil {
			return plan{}, err
		}
		if u.Delete {
			p.quotas[u.Name] = nil
			removeRules(u.Name, func(Rule) bool { return true })
		}
	}
	if c.Ungrant != nil {
		removeRules(c.Ungrant.User, c.Ungrant.has)
	}
	for _, r := range c.Remove {
		p.rules[r] = false
	}
	for _, r := range c.Add {
		p.rules[r] = true
	}
	for _, q := range c.Quotas {
		quota := q.appliedTo(*cmp.Or(planned(p.quotas, t.quotas, q.User), &Quota{User: q.User}))
		if p.quotas[q.User] = &quota; quota == (Quota{User: q.User}) {
			p.quotas[q.User] = nil
		}
	}
	return p, t.checkRoom(p)
}

func planned[T any](edits, stored map[string]*T, name string) *T {
	if value, edited := edits[name]; edited {
		return value
	}
	return stored[name]
}

func (t *Table) checkRoom(p plan) error {
	rules := t.ruleCount
	for _, r := range slices.SortedFunc(maps.Keys(p.rules), compareRules) {
		_, exists := t.findRule(r)
		rules += count(p.rules[r]) - count(exists)
	}
	if rules > MaxRules || sizeAfter(p.users, t.users) > MaxUsers || sizeAfter(p.quotas, t.quotas) > MaxQuotas {
		return fmt.Errorf("%w: it keeps %d users, %d rules and %d quotas", ErrFull, MaxUsers, MaxRules, MaxQuotas)
	}
	return nil
}

func sizeAfter[T any](edits, stored map[string]*T) int {
	size := len(stored)
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		size += count(edits[name] != nil) - count(stored[name] != nil)
	}
	return size
}

func count(present bool) int {
	if present {
		return 1
	}
	return 0
}

// Check returns the error that [Table.Apply] would.
func (t *Table) Check(c Change) error {
	_, err := t.plan(c)
	return err
}

// Apply makes a change. In a node, only the controller calls it.
func (t *Table) Apply(c Change) error {
	p, err := t.plan(c)
	if err != nil {
		return err
	}
	t.version++
	write(p.users, t.users, t.unsavedUsers)
	write(p.quotas, t.quotas, t.unsavedQuotas)
	for _, r := range slices.SortedFunc(maps.Keys(p.rules), compareRules) {
		if p.rules[r] {
			t.RestoreRule(&r)
			t.unsavedRules[r.key()] = &r
		} else {
			t.removeRule(r)
		}
	}
	return nil
}

func write[T any](edits, stored map[string]*T, unsaved map[string]struct{}) {
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		if stored[name], unsaved[name] = edits[name], struct{}{}; edits[name] == nil {
			delete(stored, name)
		}
	}
}

// LogValue implements [slog.LogValuer].
func (c Change) LogValue() slog.Value {
	var edits []string
	for _, u := range c.Users {
		edits = append(edits, u.describe())
	}
	if c.Ungrant != nil {
		edits = append(edits, fmt.Sprintf("remove the grant to %q in vhost %q", c.Ungrant.User, c.Ungrant.Vhost))
	}
	for _, r := range c.Remove {
		edits = append(edits, "remove: "+r.String())
	}
	for _, r := range c.Add {
		edits = append(edits, r.String())
	}
	for _, q := range c.Quotas {
		edits = append(edits, fmt.Sprintf("set the quota of %q", q.User)+
			describeSet("bytes_in", q.BytesIn)+describeSet("bytes_out", q.BytesOut)+describeSet("connections", q.Connections))
	}
	return slog.AnyValue(edits)
}

func (u UserChange) describe() string {
	if u.Delete {
		return fmt.Sprintf("delete user %q", u.Name)
	}
	text := fmt.Sprintf("set user %q", u.Name) + describeSet("admin", u.Admin)
	for _, m := range u.Drop {
		text += ", no " + string(m)
	}
	for _, c := range u.Set {
		text += ", new " + string(c.Mechanism)
	}
	switch {
	case u.SecretKey == nil:
	case *u.SecretKey == "":
		text += ", no secret key"
	default:
		text += ", new secret key"
	}
	return text
}

func describeSet[T any](name string, value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprintf(", %s=%v", name, *value)
}
