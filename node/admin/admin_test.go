package admin

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"tercet/node/auth"
)

func fakeNode(reason error) Node {
	return Node{
		Post:  func(fn func()) { go fn() },
		Gate:  func() *auth.Gate { return auth.NewGate(auth.Options{}) },
		Ready: func() error { return reason },
		Status: func() Status {
			return Status{
				Connections: 1, Topics: 2, Partitions: 3, PeersUp: 4,
				AppendedMessages: 5, AppendedBytes: 6, FetchedBytes: 7,
				Shards: []ShardStatus{{ID: 0, Term: 8, Applied: 9, Leading: true}, {ID: 12}},
			}
		},
	}
}

func expect(t *testing.T, handler http.Handler, method, path string, code int, lines ...string) string {
	t.Helper()
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(method, path, nil))
	body := response.Body.String()
	if response.Code != code {
		t.Errorf("%s %s gave %d, want %d", method, path, response.Code, code)
	}
	for _, line := range lines {
		if !strings.Contains("\n"+body, "\n"+line+"\n") {
			t.Errorf("%s %s lacks the line %q", method, path, line)
		}
	}
	return body
}

func TestAReadyNode(t *testing.T) {
	handler := newHandler(fakeNode(nil), time.Minute)
	expect(t, handler, "GET", "/readyz", 200, "ready")
	expect(t, handler, "POST", "/readyz", 405)
	expect(t, handler, "GET", "/nothing", 404)
	expect(t, handler, "GET", "/metrics", 200,
		"tercet_ready 1", "tercet_connections 1", "tercet_topics 2", "tercet_partitions 3",
		"tercet_peers_up 4", "tercet_appended_messages_total 5", "tercet_appended_bytes_total 6",
		"tercet_fetched_bytes_total 7", `tercet_shard_term{shard="0"} 8`,
		`tercet_shard_applied_index{shard="0"} 9`, `tercet_shard_leader{shard="0"} 1`,
		`tercet_shard_leader{shard="12"} 0`, "# TYPE go_goroutines gauge")
}

func TestANodeThatIsNotReadySaysWhy(t *testing.T) {
	handler := newHandler(fakeNode(errors.New("waiting for node 3")), time.Minute)
	expect(t, handler, "GET", "/readyz", 503, "not ready: waiting for node 3")
	expect(t, handler, "GET", "/metrics", 200, "tercet_ready 0", "tercet_topics 2")
}

func TestAStuckLoopIsAskedOnlyOnce(t *testing.T) {
	node, posts := fakeNode(nil), make(chan func(), 10)
	node.Post = func(fn func()) { posts <- fn }
	handler := newHandler(node, 20*time.Millisecond)
	for range 3 {
		expect(t, handler, "GET", "/readyz", 503, "not ready: the node is not responding")
	}
	body := expect(t, handler, "GET", "/metrics", 200, "tercet_ready 0")
	if strings.Contains(body, "tercet_topics") {
		t.Error("a stuck node reported its status")
	}
	if len(posts) != 1 {
		t.Errorf("%d questions wait on the loop", len(posts))
	}
}

func TestTheOldestConnectionGivesWayToANewOne(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config = NewServer(fakeNode(nil), slog.New(slog.DiscardHandler))
	server.Config.ReadTimeout = 0
	server.Start()
	defer server.Close()
	var conns []net.Conn
	for range maxConnections + 1 {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		conns = append(conns, conn)
	}
	for _, i := range []int{maxConnections, 1, 0} {
		_, _ = io.WriteString(conns[i], "GET /readyz HTTP/1.1\r\nHost: tercet\r\n\r\n")
		if _, err := conns[i].Read(make([]byte, 512)); (err == nil) != (i > 0) {
			t.Fatalf("connection %d: the error is %v", i+1, err)
		}
	}
}
