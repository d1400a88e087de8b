package auth

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// The topics into which RocketMQ copies other topics' messages.
const (
	// RetryPrefix and DeadPrefix go before the name of the group that owns the topic.
	RetryPrefix    = "%RETRY%"
	DeadPrefix     = "%DLQ%"
	AbandonedTopic = "TRANS_CHECK_MAX_TIME_TOPIC"
)

// GroupOwning returns the group whose retry or dead-letter topic this is.
func GroupOwning(topic string) (group string, owned bool) {
	if group, owned = strings.CutPrefix(topic, RetryPrefix); owned {
		return group, true
	}
	return strings.CutPrefix(topic, DeadPrefix)
}

// HoldsCopies reports whether a topic's messages may have come from any other.
func HoldsCopies(topic string) bool {
	_, owned := GroupOwning(topic)
	return owned || topic == AbandonedTopic
}

// SiftedTopic is [Topic] for a caller that checks [Read] on the source of each copy that it moves. Any other caller
// needs the action on every topic to read or write one that holds copies.
func SiftedTopic(name string) Resource { return Resource{Kind: KindTopic, Name: name, sifted: true} }

// onOwner is the action on a group that stands for one on the group's own topics.
func onOwner(action Action) Action {
	if action == Write {
		return Read
	}
	if action == Create || action == Alter {
		return AlterConfigs
	}
	return action
}

// copyRights replaces what the rules allow on a topic that holds copies. What they deny on it stays denied.
func (t *Table) copyRights(user string, host netip.Addr, r Resource, allowed actionSet) actionSet {
	if group, owned := GroupOwning(r.Name); owned {
		onGroup := t.rights(user, host, Group(group))
		allowed = 0
		for _, action := range Actions {
			if onGroup.has(onOwner(action)) {
				allowed |= action.set()
			}
		}
	}
	switch {
	case r.sifted:
	case !t.allowsEveryTopic(user, host, Read):
		allowed &^= Read.set() | Write.set()
	case !t.allowsEveryTopic(user, host, Write):
		allowed &^= Write.set()
	}
	return allowed
}

// allowsEveryTopic includes those yet to be made, so it takes a rule for [Any] name, and no denial of the action.
func (t *Table) allowsEveryTopic(user string, host netip.Addr, action Action) (allowed bool) {
	for _, m := range slices.Concat(t.rules[user], t.rules[Any]) {
		switch {
		case !m.concerns(host, KindTopic) || !m.actions.has(action):
		case m.Deny:
			return false
		case m.Match == Literal && m.Name == Any:
			allowed = true
		}
	}
	return allowed
}

// otherNeeds ends a refusal, if the action takes more than a rule about the resource.
func (r Resource) otherNeeds(action Action) (text string) {
	if r.Kind != KindTopic || !HoldsCopies(r.Name) {
		return ""
	}
	if group, owned := GroupOwning(r.Name); owned {
		text = fmt.Sprintf("; it needs %s on %v, and no denial on the topic", onOwner(action), Group(group))
	}
	if !r.sifted && (action == Read || action == Write) {
		text += "; it holds copies, so the user must be free to read every topic, and to write them all to write it"
	}
	return text
}

// AllowsTopicOrCluster is for making or deleting a topic. As in Kafka, the right on the cluster will do too, but not
// against a denial, nor for a group's own topics.
func (s *Session) AllowsTopicOrCluster(action Action, topic string) bool {
	if s.Allows(action, Topic(topic)) {
		return true
	}
	if _, owned := GroupOwning(topic); owned || !s.Allows(action, Cluster()) {
		return false
	}
	_, denied := s.gate.table.matching(s.user, s.host, Topic(topic))
	return !denied.has(action)
}

// CheckTopicOrCluster is to [Session.AllowsTopicOrCluster] as [Session.Check] is to [Session.Allows].
func (s *Session) CheckTopicOrCluster(action Action, topic string) error {
	if s.AllowsTopicOrCluster(action, topic) {
		return nil
	}
	return s.Check(action, Topic(topic))
}
