package nameserver_test

import (
	"strings"
	"testing"
	"time"

	"tercet/node"
	"tercet/node/nameserver"
	"tercet/node/remoting"
	"tercet/transport"
)

func TestOnlyAdmittedNodesRegisterAndAnyoneMayAsk(t *testing.T) {
	s := newSite(t)
	const guarded = "guarded:9876"
	process := s.world.Host("guarded").Start()
	server := nameserver.New(process, s.logger())
	server.MayRegister = func(conn transport.Conn) bool { return strings.HasPrefix(conn.RemoteAddress(), "own") }
	_, err := process.Listen(guarded, server.Accept)
	must(t, err)

	s.startCluster("stranger", 1, registeringWith(guarded))
	s.pass(5 * time.Second)
	wantEqual(t, "the brokers", s.brokers(guarded), nil)
	wantEqual(t, "the name server's complaints", strings.Count(s.log.String(), "refused a registration"), 1)
	wantEqual(t, "the stranger's complaints", strings.Count(s.log.String(), "it refuses: only a node with"), 1)

	s.createTopic(s.startCluster("own", 1, registeringWith(guarded))[0], "t", 1)
	s.pass(time.Second)
	wantEqual(t, "the brokers", s.brokers(guarded), []string{"own1:10911"})

	// mqadmin deleteTopic sends this after it has asked the brokers. It only reports whether they obeyed.
	wantEqual(t, "deleting a gone route", s.ask(guarded, remoting.DeleteRoute, remoting.Fields{"topic": "gone"}).Code, remoting.Success)
	wantEqual(t, "deleting a live route", s.ask(guarded, remoting.DeleteRoute, remoting.Fields{"topic": "t"}).Code, remoting.SystemError)
	wantEqual(t, "the route", s.route(guarded, "t").Code, remoting.Success)

	large := s.dial(guarded)
	large.listen()
	large.conn.Send(remoting.NewRequest(remoting.GetRoute, nil, make([]byte, 32<<10)).Frame()...)
	s.await("a client's large request ends its connection", func() bool { return large.closed })
}

func registeringWith(address string) func(*node.Config) {
	return func(c *node.Config) { c.NameServers = []string{address} }
}
