package admin

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"tercet/node"
	"tercet/node/auth"
	"tercet/storage/disk"
	"tercet/storage/index"
	"tercet/transport"
	"tercet/transport/realtime"
)

var secret = []byte("the secret of a cluster in a test")

type noNetwork struct{}

func (noNetwork) Listen(string, func(transport.Conn)) (transport.Listener, error) {
	return noNetwork{}, nil
}
func (noNetwork) Dial(_ string, done func(transport.Conn, error)) { done(nil, errors.ErrUnsupported) }
func (noNetwork) Close()                                          {}

// A testNode is a real one, with no sockets.
type testNode struct {
	t       *testing.T
	bridge  *bridge
	handler http.Handler
	// audit belongs to the loop.
	audit bytes.Buffer
}

func startNode(t *testing.T, mode auth.Mode) *testNode {
	return startNodeWith(t, mode, func(*node.Config, *node.Env) {})
}

func startNodeWith(t *testing.T, mode auth.Mode, adjust func(*node.Config, *node.Env)) *testNode {
	dir, err := disk.OpenDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	n, loop, config := &testNode{t: t}, realtime.New(), node.DefaultConfig()
	config.ShardsPerClass, config.SegmentBytes, config.Auth = 1, 64<<10, auth.Config{Mode: mode, Secret: secret}
	served := make(chan *node.Node)
	loop.Post(func() {
		env := node.Env{
			Loop: loop, Network: noNetwork{}, LogDir: dir, OpenIndex: func() (index.Store, error) { return index.NewMemory(), nil },
			Logger: slog.New(slog.DiscardHandler), Audit: slog.New(slog.NewTextHandler(&n.audit, nil)), Fatal: func(err error) { panic(err) },
		}
		adjust(&config, &env)
		served <- node.Start(config, env)
	})
	go loop.Run()
	running := <-served
	t.Cleanup(func() {
		stopped := make(chan struct{})
		loop.Post(func() { running.Stop(func() { close(stopped) }) })
		<-stopped
		loop.Stop()
	})
	view := fakeNode(nil)
	view.Post, view.Ready, view.Broker, view.Gate, view.Auth = loop.Post, running.Ready, running.Broker, running.Gate, config.Auth
	view.Operator = running.Operator
	view.Recoverer = func() Recoverer { return running.Broker() }
	n.handler, n.bridge = newHandler(view, time.Minute), &bridge{node: view, timeout: time.Minute, posted: make(chan struct{}, 1)}
	for deadline := time.Now().Add(time.Minute); n.send(nobody, "GET /readyz", "").Code != http.StatusOK; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the node did not get ready")
		}
	}
	return n
}

type login func(*http.Request)

func nobody(*http.Request) {}
func root(r *http.Request) { r.Header.Set("Authorization", "Bearer "+RootToken(secret)) }
func user(name string) login {
	return func(r *http.Request) { r.SetBasicAuth(name, "password of "+name) }
}

func (n *testNode) send(as login, call, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(call, " ")
	request, response := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	as(request)
	n.handler.ServeHTTP(response, request)
	return response
}

func (n *testNode) expect(code int, as login, call, body string) string {
	n.t.Helper()
	response := n.send(as, call, body)
	if response.Code != code || (code == 401) != (response.Header().Get("WWW-Authenticate") != "") {
		n.t.Errorf("%s gave %d, want %d: %.300s", call, response.Code, code, response.Body)
	}
	return response.Body.String()
}

func (n *testNode) addUser(name string) {
	n.expect(200, root, "POST "+UsersPath, `{"name":"`+name+`","password":"password of `+name+`"}`)
}

func clusterRule(user string, action auth.Action, deny string) string {
	return `{"user":"` + user + `","host":"*","kind":"cluster","match":"literal","name":"kafka-cluster","action":"` + string(action) + `"` + deny + `}`
}

// requests has a row for each route, in an order in which they all succeed.
var requests = []struct {
	pattern, body string
	needs         auth.Action
	manages       bool
	code          int
}{
	{"GET /readyz", "", "", false, 200},
	{"GET /api/v1/openapi.json", "", "", false, 200},
	{"GET /metrics", "", auth.Describe, false, 200},
	{"GET /debug/pprof/{profile}", "", auth.Alter, false, 200},
	{"GET /api/v1/recovery", "", auth.Describe, false, 200},
	{"POST /api/v1/recovery", `{"shards":[1]}`, auth.Alter, false, 202},
	{"GET /api/v1/nodes", "", auth.Describe, false, 200},
	{"PATCH /api/v1/nodes/{id}", `{"state":"serving"}`, auth.Alter, false, 200},
	{"POST /api/v1/users", `{"name":"subject"}`, auth.Alter, true, 200},
	{"GET /api/v1/users", "", auth.Describe, true, 200},
	{"PATCH /api/v1/users/{name}", `{"password":"new"}`, auth.Alter, true, 200},
	{"POST /api/v1/users/{name}/key", "", auth.Alter, true, 200},
	{"DELETE /api/v1/users/{name}/key", "", auth.Alter, true, 200},
	{"PATCH /api/v1/quotas/{name}", `{"bytes_in":5}`, auth.AlterConfigs, true, 200},
	{"GET /api/v1/quotas", "", auth.DescribeConfigs, true, 200},
	{"PATCH /api/v1/rules", `{"add":[` + clusterRule("subject", auth.Read, "") + `]}`, auth.Alter, true, 200},
	{"POST /api/v1/grants", `{"user":"subject","vhost":"/","read":".*"}`, auth.Alter, true, 200},
	{"GET /api/v1/rules", "", auth.Describe, true, 200},
	{"DELETE /api/v1/users/{name}", "", auth.Alter, true, 200},
}

var fillIn = strings.NewReplacer("{name}", "subject", "{id}", "1", "{profile}", "heap")

func TestEveryRouteHasARow(t *testing.T) {
	rows := map[string]bool{}
	for _, row := range requests {
		rows[row.pattern] = true
	}
	for _, table := range resourceTables {
		for _, row := range table.rows {
			rows[row.pattern] = true
		}
	}
	for _, r := range routes(&bridge{}) {
		if !rows[r.pattern] {
			t.Errorf("add %q to the table of requests", r.pattern)
		}
	}
}

// The user "not-X" may do everything but X, and "only-X" nothing else.
func TestEveryRouteNeedsItsRight(t *testing.T) {
	n := startNode(t, auth.Required)
	for _, action := range []auth.Action{auth.Describe, auth.Alter, auth.DescribeConfigs, auth.AlterConfigs} {
		only, not := "only-"+string(action), "not-"+string(action)
		n.addUser(only)
		n.addUser(not)
		rules := clusterRule(only, action, "") + "," + clusterRule(not, auth.All, "") + "," + clusterRule(not, action, `,"deny":true`)
		n.expect(200, root, "PATCH "+RulesPath, `{"add":[`+rules+`]}`)
	}
	for _, row := range requests {
		call := fillIn.Replace(row.pattern)
		if row.needs == "" {
			n.expect(row.code, nobody, call, row.body)
			continue
		}
		n.expect(401, nobody, call, row.body)
		n.expect(401, user("unknown"), call, row.body)
		n.expect(401, func(r *http.Request) { r.SetBasicAuth("only-"+string(row.needs), "wrong") }, call, row.body)
		n.expect(401, func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+string(secret)) }, call, row.body)
		n.expect(403, user("not-"+string(row.needs)), call, row.body)
		n.checkDescribed(row.pattern, row.body, row.code, n.expect(row.code, user("only-"+string(row.needs)), call, row.body))
	}
}

func TestWhatNobodyMayDoInTheOtherModes(t *testing.T) {
	open, optional := startNode(t, auth.Open), startNode(t, auth.Optional)
	for _, row := range requests {
		call := fillIn.Replace(row.pattern)
		open.expect(row.code, nobody, call, row.body)
		if !row.manages {
			optional.expect(row.code, nobody, call, row.body)
			continue
		}
		optional.expect(401, nobody, call, row.body)
		optional.expect(401, user("guest"), call, row.body)
		optional.expect(row.code, root, call, row.body)
	}
}

func TestOnlyAVerifiedCertificateLogsIn(t *testing.T) {
	n := startNode(t, auth.Required)
	n.expect(200, root, "POST "+UsersPath, `{"name":"alice","admin":true}`)
	chain := []*x509.Certificate{{Subject: pkix.Name{CommonName: "alice"}}}
	n.expect(401, func(r *http.Request) { r.TLS = &tls.ConnectionState{PeerCertificates: chain} }, "GET "+UsersPath, "")
	n.expect(200, func(r *http.Request) { r.TLS = &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{chain}} }, "GET "+UsersPath, "")
}

func TestSecretsStayOutOfAnswersAndTheAuditLog(t *testing.T) {
	n := startNode(t, auth.Required)
	n.addUser("alice")
	_, key, _ := strings.Cut(n.expect(200, root, "POST "+UsersPath+"/alice/key", ""), `"secret_key":"`)
	if list := n.expect(200, root, "GET "+UsersPath, ""); list != `{"users":[{"name":"alice","admin":false,"mechanisms":["SCRAM-SHA-256","SCRAM-SHA-512"],"has_key":true}]}`+"\n" {
		t.Error(list)
	}
	said := n.expect(403, user("alice"), "GET /metrics", "") + n.expect(400, root, "POST "+UsersPath, `{"password of bob":1}`) +
		n.expect(400, root, "POST "+UsersPath, `{"name":"bob","password":""}`) + n.expect(409, root, "POST "+UsersPath, `{"name":"alice"}`) +
		n.expect(404, root, "PATCH "+UsersPath+"/bob", `{"password":"password of bob"}`)
	log, _ := ask(n.bridge, n.audit.String)
	for _, hidden := range []string{"password of", key[:40], RootToken(secret), string(secret)} {
		if strings.Contains(said+log, hidden) {
			t.Errorf("%q is in %s%s", hidden, said, log)
		}
	}
	for _, line := range []string{
		`audit=change user="" protocol=http address=192.0.2.1:1234 root=true change="[set user \"alice\", new secret key]"`,
		"audit=login user=alice protocol=http", "audit=refusal user=alice protocol=http address=192.0.2.1:1234 action=describe",
	} {
		if !strings.Contains(log, line) {
			t.Errorf("%q is not in %s", line, log)
		}
	}
}

func TestRootGetsMetricsFromAStuckNode(t *testing.T) {
	view := fakeNode(nil)
	view.Post, view.Auth = func(func()) {}, auth.Config{Mode: auth.Required, Secret: secret}
	n := &testNode{t: t, handler: newHandler(view, time.Millisecond)}
	n.expect(200, root, "GET /metrics", "")
	n.expect(503, user("alice"), "GET /metrics", "")
}
