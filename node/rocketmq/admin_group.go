package rocketmq

import (
	"encoding/json"
	"errors"
	"fmt"

	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/nameserver"
	"tercet/node/remoting"
)

// groupNote and a group's name make the key of its config, if it has been given one.
const groupNote = "rocketmq/group/"

// A groupConfig is the part of RocketMQ's subscription group config that has an effect here. Its JSON form is stored.
type groupConfig struct {
	Name        string `json:"groupName"`
	Consumes    bool   `json:"consumeEnable"`
	Broadcasts  bool   `json:"consumeBroadcastEnable"`
	Notifies    bool   `json:"notifyConsumerIdsChangedEnable"`
	RetryQueues int32  `json:"retryQueueNums"`
	MaxRetries  int32  `json:"retryMaxTimes"`
}

var defaultGroupConfig = groupConfig{Consumes: true, Broadcasts: true, Notifies: true, RetryQueues: 1, MaxRetries: 16}

func (s *Server) groupConfig(name string) groupConfig {
	config := defaultGroupConfig
	if note := s.Broker.Note(groupNote + name); note != "" {
		stored := config
		_ = json.Unmarshal([]byte(note), &stored) // this package wrote it
		return stored
	}
	config.Name = name
	return config
}

func (s *Server) updateGroup(r *request) {
	config := defaultGroupConfig
	if r.failed(r.decodeBody(&config)) || r.failed(checkGroupName(config.Name)) || r.failed(r.session.Check(auth.AlterConfigs, auth.Group(config.Name))) {
		return
	}
	if config.RetryQueues < 1 || config.MaxRetries < 0 {
		r.fail(fmt.Errorf("%w: give at least one retry queue, and zero or more retries", remoting.ErrBadRequest))
		return
	}
	queues := nameserver.Queues{Read: config.RetryQueues, Write: config.RetryQueues, Perm: readWrite}
	if topic := s.Broker.Topic(remoting.RetryPrefix + config.Name); topic != nil {
		queues.Read = max(queues.Read, int32(len(topic.Partitions))) // retries may be waiting for any of them
	}
	s.shapeTopic(r, remoting.RetryPrefix+config.Name, queues, func(err error) {
		if !r.failed(err) {
			note := controller.Note{Key: groupNote + config.Name, Text: string(remoting.JSON(config))}
			s.Broker.SetNote(note, adminTimeout, r.audited(s.announce(r), "configured a group", "group", config.Name, "config", note.Text))
		}
	})
}

// deleteGroup removes a group's config and, if asked, its offsets. mqadmin then deletes its topics.
func (s *Server) deleteGroup(r *request) {
	g := s.groupOf(r, "groupName")
	if g == nil {
		return
	}
	// The field has two names, by release.
	withOffsets := r.args.Bool("cleanOffset") || r.args.Bool("removeOffset")
	forget := func(err error) {
		if errors.Is(err, group.ErrNotFound) || !r.failed(err) {
			s.Broker.SetNote(controller.Note{Key: groupNote + g.name}, adminTimeout, r.audited(r.finish, "deleted a group", "group", g.name, "offsets", withOffsets))
		}
	}
	if withOffsets {
		g.core.Delete(forget)
	} else {
		forget(nil)
	}
}

func (s *Server) getGroupConfig(r *request) {
	if g := s.groupOf(r, "group"); g != nil {
		s.Broker.Refresh(func(err error) {
			if !r.failed(err) {
				r.succeed(nil, remoting.JSON(s.groupConfig(g.name)))
			}
		})
	}
}

// getAllGroupConfigs lists the groups that have a config, or consumers.
func (s *Server) getAllGroupConfigs(r *request) {
	s.Broker.Refresh(func(err error) {
		if r.failed(err) {
			return
		}
		configs := map[string]groupConfig{}
		add := func(prefix string, keys []string) {
			for _, key := range keys {
				if name := key[len(prefix):]; r.seesGroup(name) {
					configs[name] = s.groupConfig(name)
				}
			}
		}
		add(groupNote, s.Broker.NoteKeys(groupNote))
		add(clusteringPrefix, s.Broker.Presence().Names(clusteringPrefix))
		add(broadcastPrefix, s.Broker.Presence().Names(broadcastPrefix))
		r.succeed(nil, remoting.JSON(map[string]any{"subscriptionGroupTable": configs}))
	})
}
