package rocketmq_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/node"
	"tercet/node/auth"
	"tercet/node/remoting"
	"tercet/node/rocketmq"
)

func TestEveryRequestOfAConnectionIsSigned(t *testing.T) {
	root := startGuarded(t, 1)
	root.newUser("alice", writeT)
	c := root.dial()
	for _, size := range []int{1, 100_000} {
		good := signed(send("t", strings.Repeat("x", size)), "alice", keyOf("alice"))
		c.denied(withBody(good, []byte(strings.Repeat("y", size))), "credential is wrong")
		c.ok(good)
		c.denied(with(good, "h", 1), "credential is wrong")
		c.denied(with(good, "AccessKey", "root"), "credential is wrong")
		c.denied(send("t", "x"), "not signed")
	}
	// Each has the rights of its own signer.
	c.ok(signed(send("secret", "x"), "root", keyOf("root")))
	c.denied(signed(send("secret", "x"), "alice", keyOf("alice")), "may not write")
	c.denied(request(9999), "not signed")
	wantEqual(t, "stored", root.end("t"), 2)
}

func TestSignedSendsKeepTheirOrderAndOutliveTheirConnection(t *testing.T) {
	root := startGuarded(t, 1)
	c, want := root.newUser("alice", writeT), []string{}
	for i, size := range []int{200_000, 1, 50_000, 1, 1, 300_000, 1} {
		want = append(want, fmt.Sprint(i, strings.Repeat("x", size)))
		c.post(oneWay(send("t", want[i])))
	}
	c.conn.Close()
	root.eventually("all are stored", func() bool { return root.end("t") == int64(len(want)) })
	wantEqual(t, "in order", slices.Equal(bodies(root.drain(pull("t", 0))), want), true)
}

func TestAFirstRequestMayBeTheLargestSend(t *testing.T) {
	root := startGuarded(t, 1)
	largest := send("t", strings.Repeat("x", 4<<20), "p", strings.Repeat("\x03", 31_000))
	root.dialAs("unknown").denied(largest, "credential is wrong")
	clients := []*client{root.dialAs("root"), root.dialAs("root"), root.dialAs("root")}
	for _, c := range clients {
		c.post(largest)
	}
	for _, c := range clients {
		wantEqual(t, "the code", c.answerTo(1).Code, remoting.Success)
	}

	larger, c := with(send("%RETRY%g", strings.Repeat("x", rocketmq.MaxFirstFrame)), "j", 0), root.dialAs("root")
	c.post(larger)
	root.await("the connection is closed", func() bool { return c.closed })
	wantText(t, "the log", root.log.String(), "before a login")
	clients[0].ok(larger)
}

func TestStrangersHoldLittleAndNotForLong(t *testing.T) {
	root := startGuarded(t, 1)
	large := send("t", strings.Repeat("x", 4<<20))
	stall := func(host string) *client {
		c := root.dialFrom(host)
		c.conn.Send(frameOf(large)[:1000])
		root.pass(100 * time.Millisecond)
		return c
	}
	attempt := func(host string) *client {
		c := root.dialFrom(host)
		c.user = "root"
		c.post(large)
		root.pass(time.Second)
		return c
	}
	// One address has room for one such frame, and the node for four.
	stalled := []*client{stall("10.0.2.1")}
	neighbour := attempt("10.0.2.1")
	wantEqual(t, "behind its own address", neighbour.answers[1], nil)
	wantEqual(t, "from another", attempt("10.0.2.9").answerTo(1).Code, remoting.Success)
	stalled = append(stalled, stall("10.0.2.2"), stall("10.0.2.3"), stall("10.0.2.4"))
	late := attempt("10.0.2.9")
	wantEqual(t, "behind four", late.answers[1], nil)
	root.dialAs("root").ok(send("t", "a small one does not wait"))
	root.ok(large)

	stalled[1].conn.Close()
	wantEqual(t, "once one has gone", late.answerTo(1).Code, remoting.Success)
	refused := root.dial()
	refused.denied(send("t", "x"), "not signed")
	root.pass(auth.LoginTimeout + time.Second)
	wantEqual(t, "closed", []bool{stalled[0].closed, stalled[2].closed, stalled[3].closed, refused.closed, late.closed}, []bool{true, true, true, true, false})
	wantEqual(t, "the room is free again", attempt("10.0.2.1").answerTo(1).Code, remoting.Success)
}

func TestAStrangerThatDoesNotReadIsCutOff(t *testing.T) {
	root := startGuarded(t, 1)
	c, unsigned := root.dialDeaf(root.config.RocketMQAddress), request(remoting.GetRuntimeInfo)
	c.conn.Send(bytes.Repeat(frameOf(unsigned), 50_000))
	root.pass(auth.LoginTimeout / 2)
	wantText(t, "the log", root.log.String(), "does not read its refusals")
}

func TestACertificateLogsInByItself(t *testing.T) {
	root := startGuarded(t, 1)
	root.newUser("alice", writeT)
	root.certified["10.0.2.1"], root.certified["10.0.2.2"] = "alice", "unknown"
	alice, unknown := root.dialFrom("10.0.2.1"), root.dialFrom("10.0.2.2")
	alice.ok(send("t", strings.Repeat("x", 1<<20)))
	alice.denied(send("secret", "x"), `user "alice" may not`)
	alice.denied(signed(send("t", "x"), "alice", "a guess"), "credential is wrong")
	unknown.denied(send("t", "x"), "credential is wrong")
	unknown.ok(signed(send("secret", "x"), "root", keyOf("root")))
	root.pass(auth.LoginTimeout + time.Second)
	alice.ok(send("t", "x"))
	root.change(auth.Change{Users: []auth.UserChange{{Name: "alice", Delete: true}}})
	root.await("the connection is closed", func() bool { return alice.closed })
}

func TestWhereLoginsAreOptionalOnlyUsersAreLimited(t *testing.T) {
	root := startGuarded(t, 1, loginsOptional)
	alice, anonymous := root.newUser("alice", writeT), root.dial()
	anonymous.ok(send("%RETRY%g", strings.Repeat("x", 5<<20)))
	anonymous.ok(send("secret", "x"))
	root.dialAs("unknown").ok(send("secret", "x"))
	alice.ok(send("t", "x"))
	alice.denied(send("secret", "x"), "may not write")
	anonymous.denied(signed(send("t", "x"), "alice", "a guess"), "credential is wrong")
}

// A consumer takes an error about its offset to mean that it has none.
func TestANodeThatCannotCheckRightsRefusesNobody(t *testing.T) {
	root := startGuarded(t, 3)
	root.isolate()
	root.await("its users' connections are closed", func() bool { return root.closed })
	c := root.dialAs("root")
	c.want(remoting.Unavailable, send("t", "x"))
	c = root.dialAs("root")
	posted := c.post(ofQueue(remoting.QueryOffset, "t"))
	root.await("the connection is closed", func() bool { return c.closed })
	wantEqual(t, "the answer about an offset", c.answers[posted], nil)
}

func TestCredentialsAreNeitherStoredNorRepeated(t *testing.T) {
	for _, mode := range []auth.Mode{auth.Open, auth.Required} {
		root := startGuarded(t, 1, func(config *node.Config) { config.Auth.Mode = mode })
		c, token := root.dial(), "the token"
		var seen []*remoting.Command
		secrets := []string{token, keyOf("root"), "AccessKey"}
		post := func(request *remoting.Command) int32 {
			request = signed(with(request, "SecurityToken", token), "root", keyOf("root"))
			secrets = append(secrets, request.Fields["Signature"])
			return c.post(request)
		}
		root.ok(join("a"))
		posted := []int32{post(request(remoting.GetRunningInfo, "consumerGroup", "g", "clientId", "a"))}
		seen = append(seen, root.nextCall(remoting.GetRunningInfo))
		root.conn.Send(seen[0].Response(remoting.Success, "").Frame()...)
		posted = append(posted, post(reply(map[auth.Mode]string{auth.Open: "a", auth.Required: "user:root:a"}[mode])))
		seen = append(seen, root.takeReply())
		for _, opaque := range append(posted, post(send("t", "x")), post(heldPull("t", 0))) {
			seen = append(seen, c.answerTo(opaque))
			wantEqual(t, "the code", c.answerTo(opaque).Code, remoting.Success)
		}
		text := root.log.String()
		for _, command := range seen {
			text += fmt.Sprint(command.Fields, command.Remark, string(command.Body))
		}
		for _, secret := range secrets {
			wantEqual(t, "mentions of "+secret, strings.Count(text, secret), 0)
		}
	}
}

func TestRocketMQsOwnACLRequestsPointToTheCommands(t *testing.T) {
	c := startNode(t)
	for _, code := range []remoting.Code{50, 54, 3001, 3010} {
		wantText(t, "the remark", c.want(remoting.NotSupported, request(code)).Remark, "`tercet user` and `tercet acl`")
	}
}
