package rocketmq_test

import (
	"maps"
	"net"
	"slices"
	"testing"

	"tercet/node"
	"tercet/node/auth"
	"tercet/node/remoting"
	"tercet/transport"
)

func loginsRequired(config *node.Config) { config.Auth.Mode = auth.Required }
func loginsOptional(config *node.Config) { config.Auth.Mode = auth.Optional }

// startGuarded returns a client of the first node, signing as "root", who may do everything. The topics "t" and
// "secret" exist.
func startGuarded(t testing.TB, size int32, changes ...func(*node.Config)) *client {
	t.Helper()
	m := startCluster(t, size, append([]func(*node.Config){loginsRequired}, changes...)...).nodes[0]
	m.change(auth.Change{Users: []auth.UserChange{{Name: "root", Admin: new(true), SecretKey: new(keyOf("root"))}}})
	root := m.dialAs("root")
	root.createTopic("t", 1)
	root.createTopic("secret", 1)
	return root
}

func keyOf(user string) string { return "key of " + user }

func (m *member) change(change auth.Change) {
	m.t.Helper()
	done := false
	m.host.Process().After(0, func() {
		m.node.Broker().ChangeAccess(change, func(err error) {
			if done = true; err != nil {
				m.world.Fail(err)
			}
		})
	})
	m.await("the change is made", func() bool { return done })
}

// A right is a rule for a user that is yet to be named.
type right = auth.Rule

func may(action auth.Action, on auth.Resource) right {
	return right{Host: auth.Any, Kind: on.Kind, Match: auth.Literal, Name: on.Name, Action: action}
}

func mayNot(r right) right {
	r.Deny = true
	return r
}

var (
	readT, writeT = may(auth.Read, auth.Topic("t")), may(auth.Write, auth.Topic("t"))
	readSecret    = may(auth.Read, auth.Topic("secret"))
	readG         = may(auth.Read, auth.Group("g"))
	transact      = may(auth.Write, auth.TransactionalID("producers"))
	everything    = []right{
		may(auth.All, auth.Topic(auth.Any)), may(auth.All, auth.Group(auth.Any)), may(auth.All, auth.TransactionalID(auth.Any)),
		may(auth.Describe, auth.Cluster()),
	}
)

func rulesOf(user string, rights ...right) []auth.Rule {
	rules := slices.Clone(rights)
	for i := range rules {
		rules[i].User = user
	}
	return rules
}

// newUser makes one, and returns a client that signs as it.
func (m *member) newUser(name string, rights ...right) *client {
	m.t.Helper()
	m.change(auth.Change{Users: []auth.UserChange{{Name: name, SecretKey: new(keyOf(name))}}, Add: rulesOf(name, rights...)})
	return m.dialAs(name)
}

func (m *member) dialAs(user string) *client {
	c := m.dial()
	c.user = user
	return c
}

func (m *member) dialFrom(host string) *client {
	return (&client{member: m, conn: m.connect(host, m.config.RocketMQAddress), answers: map[int32]*remoting.Command{}}).listen()
}

// signed returns a copy with the signature that the Java client makes.
func signed(request *remoting.Command, user, key string) *remoting.Command {
	request = with(request, "AccessKey", user)
	var values []byte
	for _, name := range slices.Sorted(maps.Keys(request.Fields)) {
		values = append(values, request.Fields[name]...)
	}
	return with(request, "Signature", auth.Sign([]byte(key), values, request.Body))
}

// denied asks, and checks that the refusal names its cause.
func (c *client) denied(request *remoting.Command, cause string) *remoting.Command {
	c.t.Helper()
	response := c.want(remoting.NoPermission, request)
	wantText(c.t, "the remark", response.Remark, cause)
	return response
}

// A certifying network gives the connections from some hosts a verified certificate.
type certifying struct {
	transport.Network
	names map[string]string
}

type certifiedConn struct {
	transport.Conn
	name string
}

func (c certifiedConn) CertifiedName() string { return c.name }

func (n certifying) Listen(address string, accept func(transport.Conn)) (transport.Listener, error) {
	return n.Network.Listen(address, func(conn transport.Conn) {
		if host, _, _ := net.SplitHostPort(conn.RemoteAddress()); n.names[host] != "" {
			conn = certifiedConn{conn, n.names[host]}
		}
		accept(conn)
	})
}
