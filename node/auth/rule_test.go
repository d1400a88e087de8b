package auth

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var (
	someNames = []string{"a", "ab", "abc", "b", "ba", "*"}
	someHosts = map[string]string{"10.0.0.1": "one", "::ffff:10.0.0.1": "one", "::1": "two", "0:0:0:0:0:0:0:1": "two"}
)

func pick[T any](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "") }

func drawRule(t *rapid.T) Rule {
	r := Rule{
		User: pick(t, "alice", "bob", Any), Host: pick(t, Any, Any, "::ffff:10.0.0.1", "0:0:0:0:0:0:0:1"), Kind: pick(t, KindTopic, KindQueue),
		Match: pick(t, Literal, Prefix, Regexp), Name: pick(t, someNames...), Action: pick(t, Actions...), Deny: pick(t, false, false, true),
	}
	if r.Match == Regexp {
		r.Name = pick(t, "a", "^a", "b$", "^(ab|b)$", ".*")
	}
	if r.Kind.InVhost() {
		r.Vhost = pick(t, "/", "v", Any)
	}
	return r
}

func naivelyAllows(rules []Rule, user, host string, action Action, on Resource) (allowed bool) {
	for _, r := range rules {
		named := r.Match == Literal && (r.Name == on.Name || r.Name == "*") || r.Match == Prefix && strings.HasPrefix(on.Name, r.Name) ||
			r.Match == Regexp && regexp.MustCompile(r.Name).MatchString(on.Name)
		if !named || r.Kind != on.Kind || r.User != user && r.User != "*" || r.Host != "*" && someHosts[r.Host] != someHosts[host] ||
			r.Vhost != on.Vhost && r.Vhost != "*" {
			continue
		}
		exact := r.Action == action || r.Action == All
		if r.Deny && exact {
			return false
		}
		implied := action == Describe && slices.Contains([]Action{Read, Write, Delete, Alter}, r.Action) ||
			action == DescribeConfigs && r.Action == AlterConfigs
		allowed = allowed || !r.Deny && (exact || implied)
	}
	return allowed
}

// The sessions live through the changes, so their caches are tested too.
func TestRulesAgreeWithANaiveModel(t *testing.T) {
	r := newRig(t, Required)
	r.change(addUser("alice"), addUser("bob"))
	sessions := map[string]*testConn{}
	for user, address := range map[string]string{"alice": "10.0.0.1:1", "bob": "[::1]:1"} {
		c, err := r.dial(address)
		must(t, err)
		must(t, c.login(user, password))
		sessions[user] = c
	}
	hosts, outcomes := map[string]string{"alice": "10.0.0.1", "bob": "::1"}, map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		r.change(Change{Remove: r.replica.Rules()})
		var model []Rule
		for range 8 {
			change := Change{Add: rapid.SliceOfN(rapid.Custom(drawRule), 0, 4).Draw(t, "add"), Remove: []Rule{drawRule(t)}}
			if len(model) > 0 {
				change.Remove = append(change.Remove, pick(t, model...))
			}
			model = append(slices.DeleteFunc(model, func(old Rule) bool { return slices.Contains(change.Remove, old) }), change.Add...)
			r.change(change)
			user, on := pick(t, "alice", "bob"), pick(t, Topic(""), Topic(""), Queue("/", ""), Queue("v", ""), Group(""))
			for _, on.Name = range someNames {
				for _, action := range Actions[:len(Actions)-1] {
					wanted := naivelyAllows(model, user, hosts[user], action, on)
					if outcomes[wanted]++; sessions[user].Allows(action, on) != wanted || wanted && !sessions[user].AllowsAny(action, on.Kind) {
						t.Fatalf("%s, %s, %v: want %t under %v", user, action, on, wanted, model)
					}
				}
			}
		}
	})
	if outcomes[true] < 100 || outcomes[false] < 100 {
		t.Errorf("the model's answers were %v", outcomes)
	}
}

func TestAllowsAnyCountsOnlyWhatNoDenialCovers(t *testing.T) {
	rule := func(match Match, name string, deny bool) Rule {
		return Rule{User: "alice", Host: Any, Kind: KindTopic, Match: match, Name: name, Action: Write, Deny: deny}
	}
	for _, test := range []struct {
		rules []Rule
		want  bool
	}{
		{nil, false},
		{[]Rule{topicRule("alice", Read, "a")}, false},
		{[]Rule{rule(Literal, "ab", false), rule(Prefix, "a", true)}, false},
		{[]Rule{rule(Prefix, "ab", false), rule(Prefix, "a", true)}, false},
		{[]Rule{rule(Regexp, "a", false), rule(Literal, Any, true)}, false},
		{[]Rule{rule(Prefix, "a", false), rule(Literal, "a", true)}, true},
		{[]Rule{rule(Literal, Any, false), rule(Prefix, "a", true)}, true},
	} {
		table := NewTable()
		must(t, table.Apply(Change{Add: test.rules}))
		if table.allowsAny("alice", parseHost("::1"), Write, KindTopic) != test.want {
			t.Errorf("want %t under %v", test.want, test.rules)
		}
	}
}

func TestAGrantReplacesTheLastAndGivesNoTopic(t *testing.T) {
	r := newRig(t, Required)
	denial := Rule{User: "alice", Host: Any, Kind: KindQueue, Vhost: "/", Match: Regexp, Name: "secret", Action: Read, Deny: true}
	r.change(addUser("alice"), Change{Add: []Rule{denial}}, Grant("alice", "/", ".*", ".*", ".*"), Grant("alice", "v", "", "", "x"),
		Grant("alice", "/", "^mine", "", "e"))
	c := r.as("alice")
	for i, test := range []struct {
		action Action
		on     Resource
		want   bool
	}{
		{Describe, Vhost("/"), true}, {Describe, Vhost("w"), false}, {Read, Queue("v", "x"), true},
		{Create, Queue("/", "mine-1"), true}, {Delete, Exchange("/", "mine-1"), true}, {Create, Queue("/", "not-mine"), false},
		{Write, Exchange("/", ""), false}, {Read, Exchange("/", ""), true}, {Read, Queue("/", "secret"), false}, {Read, Topic("e"), false},
	} {
		if c.Allows(test.action, test.on) != test.want {
			t.Errorf("%d: %s %v: want %t", i, test.action, test.on, test.want)
		}
	}
}

func TestBadChangesAreRefusedWithTheirCause(t *testing.T) {
	rule := func(spoil func(*Rule)) Change {
		c := allow("alice", Read, "a")
		spoil(&c.Add[0])
		return c
	}
	weak := usualCredentials[0]
	weak.Iterations = 1
	for cause, change := range map[string]Change{
		"no colon":     edit(UserChange{Name: "a:b"}),
		`"\x1b[2J"`:    edit(UserChange{Name: "\x1b[2J"}),
		"not *":        edit(UserChange{Name: Any}),
		"iterations":   edit(UserChange{Name: "a", Set: []Credential{weak}}),
		"IP address":   rule(func(r *Rule) { r.Host = "example" }),
		"the kind":     rule(func(r *Rule) { r.Kind = "" }),
		"the action":   rule(func(r *Rule) { r.Action = "fly" }),
		"the match":    rule(func(r *Rule) { r.Match = "" }),
		"has a vhost":  rule(func(r *Rule) { r.Vhost = "/" }),
		"512 bytes":    rule(func(r *Rule) { r.Name = strings.Repeat("a", 513) }),
		"UTF-8":        rule(func(r *Rule) { r.Name = "\xff" }),
		ClusterName:    rule(func(r *Rule) { r.Kind = KindCluster }),
		"missing clos": Grant("alice", "/", "(", "", ""),
		"negative":     {Quotas: []QuotaChange{{User: Any, BytesOut: new(int64(-1))}}},
		"at most 1000": {Add: make([]Rule, MaxEdits+1)},
	} {
		if err := change.Validate(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestAChangeIsWholeOrAbsent(t *testing.T) {
	table := NewTable()
	must(t, table.Apply(edit(UserChange{Name: "alice"})))
	for wanted, last := range map[error]UserChange{
		ErrUserExists: {Name: "alice", MustBeNew: true}, ErrUnknownUser: {Name: "carol", Delete: true},
		ErrNoCredential: {Name: "alice", Drop: []Mechanism{SHA256}},
	} {
		want(t, "the change", table.Apply(Change{Users: []UserChange{{Name: "bob"}, last}, Add: allow("bob", Read, "a").Add}), wanted)
	}
	if len(table.Users()) != 1 || len(table.Rules()) != 0 {
		t.Errorf("the table has %v and %v", table.Users(), table.Rules())
	}
}

func TestAFullTableTakesOnlyWhatFits(t *testing.T) {
	table, full := NewTable(), Change{}
	for i := range MaxRules {
		name := fmt.Sprint(i % MaxUsers)
		full.Users, full.Add = append(full.Users, UserChange{Name: name}), append(full.Add, topicRule(name, Read, fmt.Sprint(i)))
		full.Quotas = append(full.Quotas, QuotaChange{User: name, Connections: new(int64(1))})
	}
	must(t, table.Apply(full))
	more := Change{Users: []UserChange{{Name: "new"}}, Add: allow("new", Read, "a").Add, Quotas: []QuotaChange{{User: "new", BytesIn: new(int64(1))}}}
	for _, c := range []Change{{Users: more.Users}, {Add: more.Add}, {Quotas: more.Quotas}} {
		want(t, "one more", table.Apply(c), ErrFull)
	}
	more.Users = append(more.Users, UserChange{Name: "0", Delete: true})
	must(t, table.Apply(more))
}

func TestTheCacheIsBoundedAndAHitAllocatesNothing(t *testing.T) {
	r := newRig(t, Required)
	r.change(addUser("alice"), allow("alice", Write, Any))
	c := r.as("alice")
	for i := range 3 * maxCachedResources {
		must(t, c.Check(Write, Topic(fmt.Sprint(i))))
	}
	if allocations := testing.AllocsPerRun(100, func() { _ = c.Check(Write, Topic("a")) }); allocations > 0 || len(c.rights) > maxCachedResources {
		t.Errorf("%v allocations, and %d resources cached", allocations, len(c.rights))
	}
}
