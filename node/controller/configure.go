package controller

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ErrConfigChanged refuses a [Reconfiguration] that another has overtaken. Its proposer starts again.
var ErrConfigChanged = errors.New("the topic's configs were changed meanwhile")

// A Reconfiguration replaces a topic's configs if they are still From. So changes that race cannot undo each other,
// nor add up to configs that nobody has checked.
type Reconfiguration struct {
	Topic TopicID     `json:"topic"`
	From  TopicConfig `json:"from,omitempty"`
	To    TopicConfig `json:"to,omitempty"`
}

func (m *Machine) planReconfiguration(r *Reconfiguration) (plan, error) {
	old := m.topicsByID[r.Topic]
	if old == nil {
		return plan{}, ErrUnknownTopic
	}
	if !maps.Equal(old.Config, r.From) {
		return plan{}, ErrConfigChanged
	}
	topic := *old
	topic.Config = r.To
	return plan{topic: &topic, shards: m.shards}, nil
}

// An EditVerb is what a [ConfigEdit] does, by Kafka's number for it.
type EditVerb int8

// The verbs. The last two are for lists, and start from the default if the config is not set.
const (
	SetConfig EditVerb = iota
	DeleteConfig
	AppendConfig
	SubtractConfig
)

// A ConfigEdit changes one config.
type ConfigEdit struct {
	Verb        EditVerb
	Name, Value string
}

// A ConfigChange is what a client asks of a topic's configs.
type ConfigChange struct {
	// Replace deletes the configs that no edit names.
	Replace bool
	Edits   []ConfigEdit
}

// Reconfigure returns the command that makes a change, or why the topic cannot have it.
func (t *Topic) Reconfigure(change ConfigChange) (*Reconfiguration, error) {
	edited := Topic{Config: TopicConfig{}}
	if !change.Replace {
		maps.Copy(edited.Config, t.Config)
	}
	for _, edit := range change.Edits {
		if err := edited.Config.edit(edit); err != nil {
			return nil, err
		}
	}
	if err := edited.Config.Check(); err != nil {
		return nil, err
	}
	if edited.unclean() != t.unclean() {
		return nil, fmt.Errorf("%w: %s must stay %t, since it chose the topic's shards and a partition never changes shard",
			ErrInvalidConfig, uncleanName, t.unclean())
	}
	return &Reconfiguration{Topic: t.ID, From: t.Config, To: edited.Config}, nil
}

func (c TopicConfig) edit(e ConfigEdit) error {
	rule, err := ruleFor(e.Name)
	switch {
	case err != nil:
		return err
	case len(e.Value) > maxConfigValueBytes:
		return errTooLong(e.Name)
	case e.Verb == SetConfig:
		c[e.Name] = e.Value
	case e.Verb == DeleteConfig:
		delete(c, e.Name)
	case rule.kind != ListConfig:
		return fmt.Errorf("%w: %s is not a list, so it can only be set or deleted", ErrInvalidConfig, e.Name)
	default:
		list, explicit := c[e.Name]
		if !explicit {
			list = rule.fallback
		}
		c[e.Name] = strings.Join(e.applyTo(splitList(list)), ",")
	}
	return nil
}

func (e ConfigEdit) applyTo(items []string) []string {
	named := splitList(e.Value)
	if e.Verb == SubtractConfig {
		return slices.DeleteFunc(items, func(item string) bool { return containsFold(named, item) })
	}
	for _, item := range named {
		if !containsFold(items, item) {
			items = append(items, item)
		}
	}
	return items
}
