package admin

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"tercet/node/api"
	"tercet/node/auth"
)

var consoleRequests = resourceTable{rows: []resourceRow{
	{pattern: "GET /{$}", call: "GET /", public: true},
	{pattern: "GET /console/{file...}", call: "GET /console/main.js", public: true},
	// Any user gets a ticket, so the other tests here have the rest.
	{pattern: "POST " + api.TicketPath, public: true, code: http.StatusUnauthorized},
}}

func (n *testNode) ticket(as login) (ticket api.Ticket) {
	n.t.Helper()
	if err := json.Unmarshal([]byte(n.expect(200, as, "POST "+api.TicketPath, "")), &ticket); err != nil {
		n.t.Fatal(err)
	}
	return ticket
}

func bearer(token string) login {
	return func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+token) }
}

func TestATicketHasItsUsersRightsAndIsOneLogin(t *testing.T) {
	n := startNode(t, auth.Required)
	n.addUser("alice")
	n.expect(401, user("unknown"), "POST "+api.TicketPath, "")
	alice := bearer(n.ticket(user("alice")).Ticket)
	n.expect(403, alice, "GET "+NodesPath, "")
	n.expect(200, root, "PATCH "+RulesPath, `{"add":[`+clusterRule("alice", auth.Describe, "")+`]}`)
	n.expect(200, alice, "GET "+NodesPath, "")
	if again := n.ticket(alice); again != (api.Ticket{User: "alice"}) {
		t.Errorf("a ticket bought %+v", again)
	}
	if roots := n.ticket(root); roots != (api.Ticket{}) {
		t.Errorf("root got %+v", roots)
	}
	if log, _ := ask(n.bridge, n.audit.String); strings.Count(log, "audit=login user=alice") != 1 {
		t.Errorf("want one login in %s", log)
	}
	n.expect(200, root, "PATCH "+UsersPath+"/alice", `{"password":"another"}`)
	n.expect(401, alice, "GET "+NodesPath, "")
}

func TestACertificatesTicketNeedsTheCertificate(t *testing.T) {
	n := startNode(t, auth.Required)
	n.expect(200, root, "POST "+UsersPath, `{"name":"alice","admin":true}`)
	certified := func(r *http.Request) {
		r.TLS = &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{{Subject: pkix.Name{CommonName: "alice"}}}}}
	}
	alice := bearer(n.ticket(certified).Ticket)
	n.expect(401, alice, "GET "+NodesPath, "")
	n.expect(200, func(r *http.Request) { certified(r); alice(r) }, "GET "+NodesPath, "")
}

func TestAScriptGetsNoChallengeThatOpensADialog(t *testing.T) {
	n := startNode(t, auth.Required)
	script := func(r *http.Request) { r.Header.Set("X-Requested-With", "console") }
	for scheme, as := range map[string]login{"Basic ": nobody, "Bearer ": script} {
		if got := n.send(as, "GET "+NodesPath, "").Header().Get("WWW-Authenticate"); !strings.HasPrefix(got, scheme) {
			t.Errorf("got %q, want %s", got, scheme)
		}
	}
}

func TestOnlyABrowserMustUseAKnownName(t *testing.T) {
	view := fakeNode(nil)
	view.Hosts = []string{"Broker.example.com"}
	n := &testNode{t: t, handler: newHandler(view, time.Minute)}
	by := func(host, header, value string) login {
		return func(r *http.Request) { r.Host = host; r.Header.Set(header, value) }
	}
	for host, code := range map[string]int{
		"127.0.0.1:15672": 200, "[::1]:15672": 200, "10.0.0.7": 200, "localhost:80": 200, "a.localhost": 200, "broker.EXAMPLE.com.:1": 200,
		"other.example.com:15672": 421, "127.0.0.1.example.com": 421, "localhost.example.com": 421, "notlocalhost": 421,
	} {
		n.expect(code, by(host, "Accept-Language", ""), "GET /metrics", "")
		n.expect(code, by(host, "User-Agent", "Mozilla/5.0"), "GET /metrics", "")
		n.expect(200, by(host, "User-Agent", "Prometheus/3.5.0"), "GET /metrics", "")
		n.expect(200, by(host, "User-Agent", "Mozilla/5.0"), "GET /readyz", "")
	}
	n.expect(421, by("other.example.com", "Origin", "http://other.example.com"), "POST "+UsersPath, `{"name":"mallory"}`)
	n.expect(403, by("localhost", "Origin", "http://other.example.com"), "POST "+UsersPath, `{"name":"mallory"}`)

	browser := by("other.example.com", "Accept-Language", "en")
	n.expect(200, func(r *http.Request) { browser(r); r.TLS = &tls.ConnectionState{} }, "GET /metrics", "")
	view.Auth = auth.Config{Mode: auth.Optional, Secret: secret}
	n.handler = newHandler(view, time.Minute)
	n.expect(421, browser, "GET /metrics", "")
	view.Auth.Mode = auth.Required
	n.handler = newHandler(view, time.Minute)
	n.expect(200, func(r *http.Request) { browser(r); root(r) }, "GET /metrics", "")
}

func TestARequestThatGivesUpOnAStuckLoopLeavesNoSessionOpen(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Required)
	n.addUser("alice")
	n.expect(200, root, "PATCH "+QuotasPath+"/alice", `{"connections":1}`)
	var login api.Ticket
	if err := json.Unmarshal([]byte(n.expect(200, user("alice"), "POST "+api.TicketPath, "")), &login); err != nil {
		t.Fatal(err)
	}
	poller := func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+login.Ticket) }

	stuck, impatient := make(chan struct{}), &testNode{t: t, handler: newHandler(n.bridge.node, 50*time.Millisecond)}
	n.bridge.node.Post(func() { <-stuck })
	impatient.expect(503, poller, "GET "+api.GroupsPath, "")
	close(stuck)
	n.expect(200, poller, "GET "+api.GroupsPath, "")
}
