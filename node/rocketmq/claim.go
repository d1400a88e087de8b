package rocketmq

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/presence"
	"tercet/node/remoting"
	"tercet/storage/codec"
)

// A connection's claims are entries in the cluster's presence. Clustering consumers are a group's guests.
const (
	clusteringPrefix = broker.GuestPrefix
	broadcastPrefix  = "rocketmq/broadcast/"
	producerPrefix   = "rocketmq/producer/"
	clientPrefix     = "rocketmq/client/"

	maxClaims    = 4096
	maxNameBytes = 512
)

// A claim is one thing that a connection has said it is.
type claim struct {
	seenAt time.Duration
	// session is that of the last request that made it.
	session *auth.Session
	// group and subscriptions are set for a consumer. It is in the presence only once it is admitted.
	group         string
	subscriptions []subscription
	admitted      bool
}

// A profile is the value of an entry: the client's id, so that a list of them needs no more, and then JSON.
type profile struct {
	Client   string `json:"clientId"`
	Address  string `json:"clientAddr"`
	Language string `json:"language"`
	Version  int    `json:"version"`

	Consumer *consumerData `json:"consumer,omitempty"`
}

func profileOf(r *request, client string) profile {
	return profile{Client: client, Address: r.conn.conn.RemoteAddress(), Language: r.Language, Version: r.Version}
}

func (p profile) encode() []byte {
	var w codec.Writer
	w.Text(p.Client)
	return append(w.Buf, remoting.JSON(p)...)
}

func clientOf(entry presence.Entry) string { return codec.NewReader(entry.Value).Text() }

// profilesOf gives one for each client, in the order of their ids. A client has a connection to several nodes.
func profilesOf(entries []presence.Entry) []profile {
	byClient := map[string]profile{}
	for _, entry := range entries {
		var p profile
		r := codec.NewReader(entry.Value)
		if r.Text(); json.Unmarshal(entry.Value[len(entry.Value)-r.Len():], &p) == nil {
			byClient[p.Client] = p
		}
	}
	profiles := make([]profile, 0, len(byClient))
	for _, client := range slices.Sorted(maps.Keys(byClient)) {
		profiles = append(profiles, byClient[client])
	}
	return profiles
}

// renew returns the connection's claim of that name, which may be new.
func (c *connection) renew(name string, session *auth.Session) (*claim, error) {
	held := c.claims[name]
	if held == nil {
		if len(c.claims) >= maxClaims || len(name) > maxNameBytes+len(broadcastPrefix) || c.closed {
			return nil, refuse(remoting.NoPermission, "a connection is in at most %d groups, with names of up to %d bytes", maxClaims, maxNameBytes)
		}
		held = &claim{}
		c.claims[name] = held
	}
	held.seenAt, held.session = c.server.Loop.Uptime(), session
	return held, nil
}

func (c *connection) claim(name string, session *auth.Session, p profile) error {
	if _, err := c.renew(name, session); err != nil {
		return err
	}
	return c.server.Broker.Presence().Set(name, c.id, p.encode())
}

// claimIfNew does without if there is no room, as the client's next heartbeat will report.
func (c *connection) claimIfNew(name string, r *request, client string) {
	if held := c.claims[name]; held != nil {
		held.seenAt = r.arrivedAt
	} else {
		_ = c.claim(name, r.session, profileOf(r, client))
	}
}

// disclaim keeps a consumer's place until the offsets that it left are stored, so that its successor, in either
// protocol, starts from them.
func (c *connection) disclaim(name string, done func()) {
	s, held := c.server, c.claims[name]
	delete(c.claims, name)
	remove := func() {
		if c.claims[name] == nil {
			s.Broker.Presence().Remove(name, c.id)
		}
		done()
	}
	if held == nil || s.groups[held.group] == nil {
		remove()
		return
	}
	s.groups[held.group].enqueue(func(next func()) {
		remove()
		next()
	})
}

func (c *connection) expireClaims(seenBefore time.Duration) {
	for _, name := range slices.Sorted(maps.Keys(c.claims)) {
		if held := c.claims[name]; held != nil && held.seenAt < seenBefore {
			c.disclaim(name, func() {})
		}
	}
}
