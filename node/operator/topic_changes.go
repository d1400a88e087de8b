package operator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
)

// topicChangeTimeout outlasts several elections, and two of them end before an HTTP request does.
const topicChangeTimeout = 8 * time.Second

// CreateTopic makes one, by the rules for a Kafka client.
func (o *Operator) CreateTopic(s *auth.Session, wanted api.NewTopic, done func(api.ChangedTopic, error)) {
	if err := cmp.Or(s.CheckTopicOrCluster(auth.Create, wanted.Name), controller.CheckKafkaName(wanted.Name)); err != nil {
		done(api.ChangedTopic{}, err)
		return
	}
	spec := controller.TopicSpec{
		Name: wanted.Name, Config: wanted.Configs,
		Partitions: cmp.Or(wanted.Partitions, controller.Default), ReplicationFactor: cmp.Or(wanted.ReplicationFactor, controller.Default),
	}
	o.Broker.CreateTopic(spec, false, topicChangeTimeout, func(topic *controller.Topic, err error) {
		if broker.Audit(s, err, "created a topic", "topic", spec.Name); err != nil {
			done(api.ChangedTopic{}, err)
			return
		}
		done(changedTopic(topic, wanted.Configs), nil)
	})
}

func changedTopic(topic *controller.Topic, set controller.TopicConfig) api.ChangedTopic {
	return api.ChangedTopic{
		Name: topic.Name, Partitions: len(topic.Partitions), ReplicationFactor: topic.ReplicationFactor, Inert: append([]string{}, set.Inert()...),
	}
}

// AlterTopic checks the whole edit before it makes any of it. The configs go first, since they can be changed back.
func (o *Operator) AlterTopic(s *auth.Session, name string, edit api.TopicEdit, done func(api.ChangedTopic, error)) {
	fail := func(err error) { done(api.ChangedTopic{}, err) }
	change, refusal := topicConfigChange(edit)
	grows, configures := edit.Partitions != 0, len(change.Edits) > 0
	if grows {
		refusal = cmp.Or(s.Check(auth.Alter, auth.Topic(name)), refusal)
	}
	if configures {
		refusal = cmp.Or(s.Check(auth.AlterConfigs, auth.Topic(name)), refusal)
	}
	// step runs a part of the work if that is wanted, and goes on if it succeeds.
	step := func(wanted bool, work func(finished func(error)), next func()) {
		if !wanted {
			next()
			return
		}
		work(func(err error) {
			if err != nil {
				fail(err)
			} else {
				next()
			}
		})
	}
	validate := func(finished func(error)) {
		o.Broker.GrowTopic(name, edit.Partitions, nil, true, topicChangeTimeout, finished)
	}
	configure := func(finished func(error)) {
		o.Broker.ConfigureTopic(name, change, false, topicChangeTimeout, func(err error) {
			broker.Audit(s, err, "changed configs", "resource", auth.Topic(name).String(), "set", edit.Set, "reset", edit.Reset)
			finished(err)
		})
	}
	grow := func(finished func(error)) {
		o.Broker.GrowTopic(name, edit.Partitions, nil, false, topicChangeTimeout, func(err error) {
			if broker.Audit(s, err, "added partitions", "topic", name, "partitions", edit.Partitions); err != nil && configures {
				err = fmt.Errorf("the configs were changed, but adding partitions failed: %w", err)
			}
			finished(err)
		})
	}
	o.withTopic(name, refusal, func(topic *controller.Topic, err error) {
		if err != nil {
			fail(err)
			return
		}
		answer := func() { done(changedTopic(cmp.Or(o.Broker.TopicByID(topic.ID), topic), edit.Set), nil) }
		step(grows && configures, validate, func() { step(configures, configure, func() { step(grows, grow, answer) }) })
	})
}

func topicConfigChange(edit api.TopicEdit) (change controller.ConfigChange, err error) {
	for _, name := range slices.Sorted(maps.Keys(edit.Set)) {
		change.Edits = append(change.Edits, controller.ConfigEdit{Verb: controller.SetConfig, Name: name, Value: edit.Set[name]})
	}
	for _, name := range edit.Reset {
		if _, set := edit.Set[name]; set {
			err = fmt.Errorf("%w: the config %.100q is both set and reset", api.ErrInvalid, name)
		}
		change.Edits = append(change.Edits, controller.ConfigEdit{Verb: controller.DeleteConfig, Name: name})
	}
	if len(change.Edits) == 0 && edit.Partitions == 0 {
		err = fmt.Errorf("%w: give a number of partitions, or configs to set or reset", api.ErrInvalid)
	}
	return change, err
}

// DeleteTopic deletes one, with its messages and every group's offsets in it.
func (o *Operator) DeleteTopic(s *auth.Session, name string, done func(error)) {
	o.withTopic(name, s.CheckTopicOrCluster(auth.Delete, name), func(topic *controller.Topic, err error) {
		if err != nil {
			done(err)
			return
		}
		o.Broker.DeleteTopic(topic.ID, topicChangeTimeout, func(err error) {
			broker.Audit(s, err, "deleted a topic", "topic", name)
			done(err)
		})
	})
}
