package amqp_test

import (
	"fmt"
	"strings"
	"testing"

	"tercet/node"
	wire "tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/exchange"
	"tercet/transport"
)

// disguising gives AMQP clients the certificate and the address that their test has chosen.
type disguising struct {
	transport.Network
	*member
}

type disguised struct {
	transport.Conn
	name, ip string
}

func (d disguising) Listen(address string, accept func(transport.Conn)) (transport.Listener, error) {
	return d.Network.Listen(address, func(conn transport.Conn) {
		if address == d.config.AMQPAddress {
			conn = disguised{Conn: conn, name: d.certified, ip: d.clientIP}
		}
		accept(conn)
	})
}

func (d disguised) CertifiedName() string { return d.name }

func (d disguised) RemoteAddress() string {
	if d.ip == "" {
		return d.Conn.RemoteAddress()
	}
	return d.ip + ":1"
}

const password = "open sesame"

func hashed(password string) []auth.Credential {
	credentials, err := auth.HashPassword(password, []byte("a salt for tests"))
	if err != nil {
		panic(err)
	}
	return credentials
}

var credentials = hashed(password)

func inMode(mode auth.Mode) func(*node.Config) {
	return func(c *node.Config) { c.Auth = auth.Config{Mode: mode, Secret: []byte("a secret for tests")} }
}

// startGuarded returns a channel of the administrator "root", to the first node of a cluster that requires logins.
func startGuarded(t *testing.T, size int32, changes ...func(*node.Config)) *channel {
	t.Helper()
	m := startCluster(t, size, append([]func(*node.Config){inMode(auth.Required)}, changes...)...).nodes[0]
	m.changeAccess(auth.Change{Users: []auth.UserChange{{Name: "root", Set: credentials, Admin: new(true)}}})
	return m.openAs("root")
}

func (m *member) changeAccess(change auth.Change) {
	m.t.Helper()
	answered := false
	m.host.Process().After(0, func() {
		m.node.Broker().ChangeAccess(change, func(err error) {
			if answered = true; err != nil {
				m.world.Fail(err)
			}
		})
	})
	m.await("the access has been changed", func() bool { return answered })
}

// A right is an action on a resource.
type right struct {
	auth.Action
	auth.Resource
}

func onQueue(action auth.Action, name string) right { return right{action, auth.Queue("/", name)} }
func onExchange(action auth.Action, name string) right {
	return right{action, auth.Exchange("/", name)}
}
func onTopic(action auth.Action, name string) right { return right{action, auth.Topic(name)} }

var entry = right{auth.Describe, auth.Vhost("/")}

func rules(user string, rights ...right) (all []auth.Rule) {
	for _, r := range rights {
		all = append(all, auth.Rule{User: user, Host: auth.Any, Kind: r.Kind, Vhost: r.Vhost, Match: auth.Literal, Name: r.Name, Action: r.Action})
	}
	return all
}

func (m *member) addUser(user string, rights ...right) {
	m.t.Helper()
	m.changeAccess(auth.Change{Users: []auth.UserChange{{Name: user, Set: credentials}}, Add: rules(user, rights...)})
}

// addTenant makes a user who has all of the vhost, and returns a channel of its own.
func (m *member) addTenant(user string, rights ...right) *channel {
	m.t.Helper()
	m.addUser(user, rights...)
	m.changeAccess(auth.Grant(user, "/", ".*", ".*", ".*"))
	return m.openAs(user)
}

func (m *member) allow(user string, rights ...right) {
	m.t.Helper()
	m.changeAccess(auth.Change{Add: rules(user, rights...)})
}

func (m *member) revoke(user string, rights ...right) {
	m.t.Helper()
	m.changeAccess(auth.Change{Remove: rules(user, rights...)})
}

func loginBy(mechanism, response string) *wire.ConnectionStartOK {
	return &wire.ConnectionStartOK{Mechanism: mechanism, Response: response, Properties: table("capabilities", table("authentication_failure_close", true))}
}

func plain(user, password string) *wire.ConnectionStartOK {
	return loginBy("PLAIN", "\x00"+user+"\x00"+password)
}

func (m *member) openBy(login *wire.ConnectionStartOK, tune wire.ConnectionTuneOK) *channel {
	m.t.Helper()
	zero := m.dial().greet()
	ask[*wire.ConnectionTune](zero, login)
	ask[*wire.ConnectionOpenOK](zero, &tune, &wire.ConnectionOpen{Vhost: "/"})
	return zero.openChannel(1)
}

func (m *member) openAs(user string) *channel {
	m.t.Helper()
	return m.openBy(plain(user, password), tuning)
}

// stored counts a topic's records. It is -1 if there is no such topic.
func (m *member) stored(topic string) (count int) {
	m.t.Helper()
	found := m.node.Broker().Topic(topic)
	if found == nil {
		return -1
	}
	unanswered := len(found.Partitions)
	m.host.Process().After(0, func() {
		for _, p := range found.Partitions {
			m.node.Broker().Bounds(p, func(bounds broker.Bounds, err error) {
				if unanswered, count = unanswered-1, count+int(bounds.End); err != nil {
					m.world.Fail(err)
				}
			})
		}
	})
	m.await("the topic's ends are known", func() bool { return unanswered == 0 })
	return count
}

// everything describes the exchanges, bindings and topics, and the queues that tests name. It needs an administrator.
func (ch *channel) everything() (state []string) {
	ch.t.Helper()
	b := ch.node.Broker()
	for _, x := range b.Exchanges().Exchanges() {
		state = append(state, "exchange "+x.Name.Name)
	}
	for _, binding := range b.Exchanges().Bindings() {
		state = append(state, fmt.Sprintf("binding %+v", *binding))
	}
	for _, topic := range b.Topics() {
		state = append(state, fmt.Sprint("topic ", topic.Name, " ", ch.stored(topic.Name)))
	}
	for _, name := range strings.Fields("q new reader stream") {
		if b.Queue(exchange.Name{Vhost: "/", Name: name}) != nil {
			state = append(state, fmt.Sprintf("queue %+v", ask[*wire.QueueDeclareOK](ch, passive(name))))
		}
	}
	return append(state, fmt.Sprint(b.QueueCount(), " queues"))
}

// wantLogged checks that one line of the log has all of the parts.
func (c *cluster) wantLogged(parts ...string) {
	c.t.Helper()
	if c.countLogged(parts...) == 0 {
		c.t.Fatalf("no line has all of %q\n%s", parts, &c.log)
	}
}

func (c *cluster) countLogged(parts ...string) (count int) {
	for line := range strings.Lines(c.log.String()) {
		has := true
		for _, part := range parts {
			has = has && strings.Contains(line, part)
		}
		if has {
			count++
		}
	}
	return count
}
