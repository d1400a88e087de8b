package rocketmq

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"tercet/node/auth"
	"tercet/node/presence"
	"tercet/node/remoting"
)

const (
	// A requester that is not known may be on its way from another node. It is looked for again for so long.
	requesterPatience = time.Second
	requesterRetry    = 20 * time.Millisecond
)

// A client chooses its own id, so anyone could ask for another's replies. A user's client is therefore known by its
// user too, and its requests are stored with that longer name, which the responder copies into its reply.
const userMark = "user:"

// userQualifier goes before the ids of a user's clients. It is empty for an anonymous one.
func userQualifier(session *auth.Session) string {
	if session.User() == "" {
		return ""
	}
	return userMark + url.QueryEscape(session.User()) + ":"
}

// qualifyReplyTo leaves alone a request that is only being passed on.
func (m *sending) qualifyReplyTo() {
	if m.replyTo == "" || m.isBatch || auth.HoldsCopies(m.topicName) || strings.HasPrefix(m.replyTo, userMark) {
		return
	}
	m.replyTo = userQualifier(m.session) + m.replyTo
	m.properties, m.contents = m.properties.Without(remoting.PropertyReplyTo).With(remoting.PropertyReplyTo, m.replyTo), nil
}

// sendReply hands a reply to the client that asked, and succeeds once that has taken it. It is not stored.
func (s *Server) sendReply(r *request) {
	names, a := fieldsOf(r), &r.args
	properties, now := remoting.Properties(a.Text(names.properties)), remoting.Number(s.Broker.NowMillis())
	client := properties.Get(remoting.PropertyReplyTo)
	fields := remoting.Fields{
		"bornHost": r.conn.conn.RemoteAddress(), "storeHost": s.Host.String(), "storeTimestamp": now, "unitMode": "false",
		longFields.properties: string(properties.With(remoting.PropertyReplyPushedAt, now)),
		longFields.retries:    remoting.Number(a.IntOr(names.retries, 0)),
		longFields.group:      a.Text(names.group), longFields.topic: a.Text(names.topic), longFields.queue: a.Text(names.queue),
		longFields.template: a.Text(names.template), longFields.templateQueues: a.Text(names.templateQueues),
		longFields.sysFlag: a.Text(names.sysFlag), longFields.born: a.Text(names.born), longFields.flag: a.Text(names.flag),
	}
	if r.failed(checkMessage(fields[longFields.topic], properties, r.Body)) {
		return
	}
	if client == "" {
		r.fail(illegal("a reply needs the property %s", remoting.PropertyReplyTo))
		return
	}
	r.session.Charge(auth.In, r.size)
	// A client is connected to two nodes, and either may have just lost it.
	var tried []uint64
	var attempt func()
	attempt = func() {
		entries := s.Broker.Presence().Entries(clientPrefix + client)
		at := slices.IndexFunc(entries, func(e presence.Entry) bool { return !slices.Contains(tried, e.Owner) })
		switch {
		case at < 0 && r.age() < requesterPatience:
			s.Loop.After(requesterRetry, attempt)
			return
		case at < 0:
			r.fail(refuse(remoting.SystemError, "the client %.200q, which asked, is not connected or took no reply", client))
			return
		}
		tried = append(tried, entries[at].Owner)
		s.relay(entries[at], remoting.NewRequest(remoting.DeliverReply, fields, r.Body), func(response *remoting.Command, err error) {
			if err != nil || response.Code != remoting.Success {
				attempt()
				return
			}
			r.succeed(remoting.Fields{"msgId": "0", "queueId": fields[longFields.queue], "queueOffset": "0"})
		})
	}
	attempt()
}
