package auth

import (
	"crypto/sha256"
	"slices"
	"testing"
)

func TestAUserHasAnImportedPasswordOrItsOwnAndNeverBoth(t *testing.T) {
	digest := sha256.Sum256([]byte("saltold"))
	imported, err := ImportHash(RabbitSHA256, slices.Concat([]byte("salt"), digest[:]))
	if _, short := ImportHash(RabbitSHA512, slices.Concat([]byte("salt"), digest[:])); err != nil || short == nil {
		t.Fatal(err, short)
	}
	own, _ := HashPassword("new", []byte("pepper"))
	table := NewTable()
	change := func(u UserChange) *User {
		u.Name = "u"
		if c := (Change{Users: []UserChange{u}}); c.Validate() != nil || table.Apply(c) != nil {
			t.Fatal(u)
		}
		return table.User("u")
	}
	change(UserChange{Set: own})
	if u := change(UserChange{Set: []Credential{imported}}); u.HasSCRAM() || !u.HasPassword("old") || u.HasPassword("new") || u.HasPassword(string(digest[:])) {
		t.Errorf("after an import: %+v", u)
	}
	change(UserChange{Set: own[:1]})
	if u := change(UserChange{Drop: []Mechanism{own[0].Mechanism}}); len(u.Credentials) > 0 {
		t.Errorf("the imported password is back: %+v", u)
	}
}

func TestOnlyWhatAGrantMakesIsAPermission(t *testing.T) {
	table := NewTable()
	whole := []Permission{{Grantee{"a", "/"}, "^c", "", ".*"}, {Grantee{"a", "v"}, "", "", ""}}
	partial := Grant("b", "/", ".*", "", "")
	denial := Rule{User: "a", Host: Any, Kind: KindQueue, Vhost: "/", Match: Regexp, Name: "x", Action: Read, Deny: true}
	for _, c := range []Change{whole[0].Change(), whole[1].Change(), partial, {Remove: partial.Add[1:2], Add: []Rule{denial}}} {
		if err := table.Apply(c); err != nil {
			t.Fatal(err)
		}
	}
	if found, others := Permissions(table.Rules()); !slices.Equal(found, whole) || others != len(partial.Add) {
		t.Error(found, others)
	}
	if p, exists := table.Permission(whole[0].Grantee); !exists || p != whole[0] {
		t.Error(p, exists)
	}
	if _, exists := table.Permission(Grantee{"b", "/"}); exists {
		t.Error("part of a grant counts as one")
	}
}
