package amqp_test

import (
	"strings"
	"testing"
	"time"

	wire "tercet/node/amqp091"
	"tercet/node/auth"
)

func amqplain(user, password string) *wire.ConnectionStartOK {
	return loginBy("AMQPLAIN", string(table("LOGIN", user, "PASSWORD", password).Append(nil)[4:]))
}

func (m *member) offered() string {
	c := m.dial()
	c.conn.Send([]byte(wire.ProtocolHeader))
	return next[*wire.ConnectionStart](c.channel(0)).Mechanisms
}

// wantUserID checks whose messages a connection may publish.
func (ch *channel) wantUserID(own, other string) {
	ch.t.Helper()
	ch.confirming().publishWith(to("q"), properties{UserID: own}, "a")
	wantEqual(ch.t, "the confirm", ch.outcomes(1, 1), "+")
	ch.publishWith(to("q"), properties{UserID: other}, "a")
	ch.wantClosed(wire.PreconditionFailed, "user_id")
}

func TestEachWayToLogIn(t *testing.T) {
	root := startGuarded(t, 1)
	root.addTenant("ann")
	wantEqual(t, "the mechanisms", root.offered(), "PLAIN AMQPLAIN")
	root.openBy(amqplain("ann", password), tuning).wantUserID("ann", "root")
	root.openBy(loginBy("PLAIN", "root\x00ann\x00"+password), tuning).wantUserID("ann", "root")
	for _, wrong := range []*wire.ConnectionStartOK{
		plain("ann", "a near miss"), plain("nobody", password), plain("", ""), amqplain("ann", "a near miss"), amqplain("ann", ""),
		loginBy("PLAIN", "ann"), loginBy("AMQPLAIN", "?"), loginBy("ANONYMOUS", ""), loginBy("EXTERNAL", "ann"),
	} {
		root.dial().greet().wantRefused(wrong, wire.AccessRefused, "Login was refused using authentication mechanism "+wrong.Mechanism)
	}
	deaf := root.dial().greet()
	deaf.send(&wire.ConnectionStartOK{Mechanism: "PLAIN", Response: "\x00ann\x00a near miss"})
	deaf.awaitEnd()
	wantEqual(t, "what a client is told that has not asked to be", len(deaf.inbox), 0)

	root.certified = "ann"
	wantEqual(t, "the mechanisms with a certificate", root.offered(), "PLAIN AMQPLAIN EXTERNAL")
	root.openBy(loginBy("EXTERNAL", "root"), tuning).wantUserID("ann", "root")
	root.certified = "nobody"
	root.dial().greet().wantRefused(loginBy("EXTERNAL", ""), wire.AccessRefused, "Login was refused")

	root.wantLogged("audit=refusal", "login refused", "user=ann", "protocol=amqp")
	wantEqual(t, "the passwords in the log", root.countLogged(password)+root.countLogged("near miss"), 0)
}

func TestAVhostNeedsItsRight(t *testing.T) {
	root := startGuarded(t, 1)
	root.addUser("ann", entry)
	zero := root.dial().greet()
	ask[*wire.ConnectionTune](zero, plain("ann", password))
	zero.send(&tuning)
	zero.wantRefused(&wire.ConnectionOpen{Vhost: "other"}, wire.NotAllowed, "access to vhost 'other' refused for user 'ann'")
	ch := root.openAs("ann")
	root.revoke("ann", entry)
	ch.wantClosed(wire.NotAllowed, "access to vhost '/' refused")
}

func TestAStrangerGetsLittleTimeAndMemory(t *testing.T) {
	root := startGuarded(t, 1)
	root.takes("a silent client", auth.LoginTimeout, auth.LoginTimeout+time.Second, func() { root.dial().greet().awaitEnd() })

	zero := root.dial().greet()
	zero.send(plain("root", strings.Repeat("x", auth.MaxFrameBeforeLogin)))
	wantEqual(t, "the code for a large frame", next[*wire.ConnectionClose](zero).Code, wire.FrameError)

	ch := root.dial().greet().channel(1)
	ch.frameMax = auth.MaxFrameBeforeLogin
	ch.publish("q", strings.Repeat("x", 8<<20))
	root.pass(time.Second)
	wantAtMost(t, "what the node holds of a stranger's message", root.sum("amqp.intake.partial"), 2*auth.MaxFrameBeforeLogin)
	wantEqual(t, "whether it has all been read", len(ch.channel(0).inbox), 0)
	ch.awaitEnd()

	// A login lifts the limits.
	root.declare("q").publish("q", strings.Repeat("x", 1<<20))
	wantEqual(t, "the messages", root.ready("q"), 1)
}

func TestALoginCannotBeSkipped(t *testing.T) {
	root := startGuarded(t, 1)
	for _, methods := range [][]wire.Method{
		{&tuning}, {&wire.ConnectionOpen{Vhost: "/"}}, {plain("root", "wrong"), &tuning, &wire.ConnectionOpen{Vhost: "/"}},
	} {
		zero := root.dial().greet()
		ask[*wire.ConnectionClose](zero, methods...)
		zero.awaitEnd()
		wantEqual(t, "what followed the close", len(zero.inbox), 0)
	}
}

func TestAConnectionEndsWithItsLogin(t *testing.T) {
	for _, change := range []auth.UserChange{{Name: "ann", Delete: true}, {Name: "ann", Set: hashed("another")}} {
		root := startGuarded(t, 3).declare("q")
		root.addUser("ann", entry, onQueue(auth.Read, "q"))
		ch := root.nodes[1].openAs("ann").consume("q", 1)
		root.publish("q", "a")
		ch.wantDeliveries("a")
		root.changeAccess(auth.Change{Users: []auth.UserChange{change}})
		ch.wantClosed(wire.ConnectionForced, "the user was deleted, or its credential changed")
		root.consume("q", 1).wantDeliveries("a*")
	}
}

func TestANodeThatIsCutOffCannotVouchForItsUsers(t *testing.T) {
	root := startGuarded(t, 3)
	heal := root.isolate()
	defer heal()
	root.takes("the close", 0, auth.MaxStaleness+4*time.Second, func() { root.wantClosed(wire.ConnectionForced, "out of touch") })
}

func TestANewSecretIsChecked(t *testing.T) {
	root := startGuarded(t, 1)
	ask[*wire.ConnectionUpdateSecretOK](root.channel(0), &wire.ConnectionUpdateSecret{Secret: password})
	root.declare("q").channel(0).wantRefused(&wire.ConnectionUpdateSecret{Secret: "wrong"}, wire.NotAllowed, "New secret was refused")
}

func TestOptionalLoginsLimitOnlyUsers(t *testing.T) {
	m := startCluster(t, 1, inMode(auth.Optional)).nodes[0]
	m.addUser("guest", entry)
	wantEqual(t, "the mechanisms", m.offered(), "PLAIN AMQPLAIN ANONYMOUS")
	m.openAs("guest").wantRefused(passive("q"), wire.AccessRefused, "may not")
	m.dial().greet().wantRefused(plain("guest", "wrong"), wire.AccessRefused, "Login was refused")

	anonymous := m.openBy(loginBy("ANONYMOUS", ""), tuning).declare("q")
	anonymous.publishWith(to("q"), properties{UserID: "guest"}, "a")
	anonymous.wantClosed(wire.PreconditionFailed, "has not logged in as that user")

	ch := m.openAs("bob").declare("reader", "x-topic", "t").consume("reader", 1)
	ch.openChannel(2).wantUserID("bob", "guest")
	m.addUser("bob", entry)
	ask[*wire.ConnectionUpdateSecretOK](ch.channel(0), &wire.ConnectionUpdateSecret{Secret: password})
	ch.wantClosed(wire.AccessRefused, `user "bob" may not read`)
}
