package auth

import (
	"slices"
	"strings"
	"testing"
)

// withRules logs in a user who has rules such as "read topic a", or "!read topic a" for a denial.
func withRules(t *testing.T, rules []string) *testConn {
	r, change := newRig(t, Required), addUser("alice")
	for _, text := range rules {
		parts := strings.Fields(strings.TrimPrefix(text, "!"))
		change.Add = append(change.Add, Rule{
			User: "alice", Host: Any, Action: Action(parts[0]), Kind: Kind(parts[1]), Match: Literal, Name: parts[2], Deny: text[0] == '!',
		})
	}
	r.change(change)
	return r.as("alice")
}

func TestTopicsThatHoldCopies(t *testing.T) {
	const dead, member = "%DLQ%g", "read group g"
	for _, c := range []struct {
		topic         string
		rules         []string
		sifted, whole string
	}{
		{dead, []string{"all topic *", "all group h"}, "", ""},
		{dead, []string{member}, "read write describe", "describe"},
		{"%RETRY%g", []string{member, "all topic %RETRY%g"}, "read write describe", "describe"},
		{dead, []string{member, "read topic *"}, "read write describe", "read describe"},
		{dead, []string{member, "all topic *"}, "read write describe", "read write describe"},
		{dead, []string{member, "all topic *", "!write topic a"}, "read write describe", "read describe"},
		{dead, []string{member, "all topic *", "!read topic a"}, "read write describe", "describe"},
		{dead, []string{member, "all topic *", "!read topic " + dead}, "write describe", "describe"},
		{dead, []string{"all group *", "all topic *", "!all topic " + dead}, "", ""},
		{dead, []string{"all group *", "all topic *", "!all group g"}, "", ""},
		{dead, []string{"alter-configs group g", "delete group g"}, "create delete alter describe", "create delete alter describe"},
		{AbandonedTopic, []string{"read topic " + AbandonedTopic}, "read describe", "describe"},
		{AbandonedTopic, []string{"read topic *"}, "read describe", "read describe"},
	} {
		s := withRules(t, c.rules)
		for r, wanted := range map[Resource]string{SiftedTopic(c.topic): c.sifted, Topic(c.topic): c.whole} {
			for _, action := range []Action{Read, Write, Create, Delete, Alter, Describe} {
				allowed := slices.Contains(strings.Fields(wanted), string(action))
				if s.Allows(action, r) != allowed || s.rig.AllowsLater(s.Principal(), action, r) != allowed {
					t.Errorf("with %q, %s on %#v is not %v", c.rules, action, r, allowed)
				}
			}
		}
	}
}

func TestARightOnTheClusterYieldsToADenialOnTheTopic(t *testing.T) {
	s := withRules(t, []string{"all cluster *", "!all topic secret"})
	for _, action := range []Action{Create, Delete} {
		must(t, s.CheckTopicOrCluster(action, "other"))
		want(t, "a denied topic", s.CheckTopicOrCluster(action, "secret"), ErrDenied)
		want(t, "a group's topic", s.CheckTopicOrCluster(action, "%DLQ%g"), ErrDenied)
	}
}
