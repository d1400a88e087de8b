package rocketmq

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"tercet/node/auth"
	"tercet/node/group"
	"tercet/node/presence"
	"tercet/node/remoting"
)

const maxHeartbeatObjects = 4 * maxClaims

type heartbeatBody struct {
	Client    string `json:"clientID"`
	Producers []struct {
		Group string `json:"groupName"`
	} `json:"producerDataSet"`
	Consumers []consumerData `json:"consumerDataSet"`
}

type consumerData struct {
	Group         string         `json:"groupName"`
	Type          string         `json:"consumeType"`
	Model         string         `json:"messageModel"`
	FromWhere     string         `json:"consumeFromWhere"`
	Subscriptions []subscription `json:"subscriptionDataSet"`
}

func (d *consumerData) broadcasts() bool { return d.Model == "BROADCASTING" }

func prepareHeartbeat(_ *decoder, r *request) (any, error) {
	// Each group and each subscription is an object, and takes far more memory than its text.
	if objects := bytes.Count(r.Body, []byte("{")); objects > maxHeartbeatObjects {
		return nil, fmt.Errorf("%w: a heartbeat lists at most %d groups and subscriptions", remoting.ErrBadRequest, maxHeartbeatObjects)
	}
	body := new(heartbeatBody)
	if err := r.decodeBody(body); err != nil {
		return nil, err
	}
	if body.Client == "" || len(body.Client) > maxNameBytes || len(body.Producers)+len(body.Consumers) > maxClaims {
		return nil, fmt.Errorf("%w: a heartbeat has a client id of 1 to %d bytes, and at most %d groups", remoting.ErrBadRequest, maxNameBytes, maxClaims)
	}
	for i := range body.Consumers {
		consumer := &body.Consumers[i]
		consumer.Model = strings.ToUpper(consumer.Model) // the Go client has its own spelling
		slices.SortFunc(consumer.Subscriptions, func(a, b subscription) int { return cmp.Compare(a.Topic, b.Topic) })
		for j := range consumer.Subscriptions {
			consumer.Subscriptions[j].compile()
		}
	}
	return body, nil
}

// heartbeat takes all that it can, and reports the first thing that it cannot.
func (s *Server) heartbeat(r *request) {
	c, body := r.conn, r.prepared.(*heartbeatBody)
	own := profileOf(r, body.Client)
	c.introduced = true
	failure := c.claim(clientPrefix+userQualifier(r.session)+body.Client, r.session, own)
	for _, producer := range body.Producers {
		// Every client lists some, and only transactions need them, so to be left out is no failure.
		if r.session.Allows(auth.Write, auth.TransactionalID(producer.Group)) {
			failure = cmp.Or(failure, c.claim(producerPrefix+producer.Group, r.session, own))
		}
	}
	s.forEach(len(body.Consumers), func(i int, next func(error)) {
		own.Consumer = &body.Consumers[i]
		c.join(r.session, own, func(err error) {
			if err != nil {
				failure = cmp.Or(failure, fmt.Errorf("group %.200q: %w", body.Consumers[i].Group, err))
			}
			next(nil)
		})
	}, func(error) { r.finish(failure) })
}

func (c *connection) join(session *auth.Session, p profile, done func(error)) {
	s, consumer := c.server, p.Consumer
	name := clusteringPrefix + consumer.Group
	if consumer.broadcasts() {
		name = broadcastPrefix + consumer.Group
	}
	if err := mayJoin(session, consumer.Group, consumer.Subscriptions); err != nil {
		if c.claims[name] == nil {
			done(err)
		} else {
			c.disclaim(name, func() { done(err) })
		}
		return
	}
	g, err := s.group(consumer.Group)
	var held *claim
	if err == nil {
		held, err = c.renew(name, session)
	}
	if err != nil {
		done(err)
		return
	}
	held.group, held.subscriptions = consumer.Group, consumer.Subscriptions
	turnAway := func(err error) { c.disclaim(name, func() { done(err) }) }
	enter := func() {
		if err := s.Broker.Presence().Set(name, c.id, p.encode()); err != nil {
			turnAway(err)
			return
		}
		if !held.admitted {
			held.admitted = true
			s.notify(c.id, consumer.Group) // it may have asked for the list before it was on it
		}
		done(nil)
	}
	if held.admitted || consumer.broadcasts() {
		enter()
		return
	}
	// With no answer the consumer is let in. Should the group have members after all, its first commit tells.
	g.core.Admit(func(err error) {
		switch {
		case c.claims[name] != held:
			done(nil)
		case errors.Is(err, group.ErrHasMembers):
			s.warn("refused a RocketMQ consumer", "group", consumer.Group, "client", p.Client, "cause", err)
			turnAway(err)
		default:
			enter()
		}
	})
}

func (s *Server) unregister(r *request) {
	var names []string
	if producers := r.Fields["producerGroup"]; producers != "" {
		names = append(names, producerPrefix+producers)
	}
	if consumers := r.Fields["consumerGroup"]; consumers != "" {
		names = append(names, clusteringPrefix+consumers, broadcastPrefix+consumers)
	}
	s.forEach(len(names), func(i int, next func(error)) { r.conn.disclaim(names[i], func() { next(nil) }) }, r.finish)
}

// consumersOf lists a group's connections on every node.
func (s *Server) consumersOf(name string) []presence.Entry {
	return slices.Concat(s.Broker.Presence().Entries(clusteringPrefix+name), s.Broker.Presence().Entries(broadcastPrefix+name))
}

func clientsOf(entries []presence.Entry) []string {
	clients := make([]string, len(entries))
	for i, entry := range entries {
		clients[i] = clientOf(entry)
	}
	slices.Sort(clients)
	return slices.Compact(clients)
}

// listConsumers gives the list by which each consumer works out its own queues.
func (s *Server) listConsumers(r *request) {
	name := r.args.Text("consumerGroup")
	if r.failed(nil) {
		return
	}
	clients := clientsOf(s.consumersOf(name))
	if len(clients) == 0 {
		r.fail(refuse(remoting.SystemError, "the group %.200q has no RocketMQ consumers", name))
		return
	}
	r.succeed(nil, remoting.JSON(map[string]any{"consumerIdList": clients}))
}

func (s *Server) notePresence(entryName string) {
	name, isGroup := strings.CutPrefix(entryName, clusteringPrefix)
	if !isGroup || s.groups[name] == nil {
		return
	}
	if len(s.changedGroups) == 0 {
		s.Loop.Later(s.announceChanges)
	}
	s.changedGroups[name] = struct{}{}
}

// announceChanges has this node's consumers rebalance. Each node does so when its own list changes, since that
// is the list that they will be given.
func (s *Server) announceChanges() {
	names := slices.Sorted(maps.Keys(s.changedGroups))
	clear(s.changedGroups)
	for _, name := range names {
		g, entries := s.groups[name], slices.Clone(s.Broker.Presence().Entries(clusteringPrefix+name))
		digest := xxhash.Sum64String(strings.Join(clientsOf(entries), "\x00"))
		if g == nil || g.listDigest == digest {
			continue
		}
		g.listDigest = digest
		for _, entry := range entries {
			if entry.Node == s.Broker.NodeID() {
				s.notify(entry.Owner, name)
			}
		}
	}
}

func (s *Server) notify(connection uint64, name string) {
	if s.groupConfig(name).Notifies {
		notice := remoting.NewRequest(remoting.ConsumersChanged, remoting.Fields{"consumerGroup": name}, nil)
		notice.Flag = remoting.FlagOneWay
		s.callClient(connection, notice, func(*remoting.Command, error) {}) // it also asks by itself
	}
}
