// Package admin serves a node's HTTP port: readiness, Prometheus metrics, the API and the web console. It
// runs off the loop, and posts to the loop whatever reads the node.
package admin

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/operator"
)

const (
	maxConnections = 256
	maxHeaderBytes = 16 << 10
	requestTimeout = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	loopTimeout    = 2 * time.Second
)

var errLoopStuck = errors.New("the node is not responding")

// Node is how the server reaches its node.
type Node struct {
	// Post runs a function on the loop. It is called from any goroutine.
	Post func(func())
	// Ready is nil once the node can serve, and otherwise says why not. It is called on the loop.
	Ready func() error
	// Status is called on the loop, and must return nothing that the loop goes on to change.
	Status func() Status
	// Recoverer is called on the loop. It returns nil while the node is in no cluster.
	Recoverer func() Recoverer
	// Broker is like Recoverer.
	Broker func() *broker.Broker
	// Operator is called on the loop, while there is a broker.
	Operator func() *operator.Operator
	// Gate is called on the loop. It returns nil while the node reads its data directory.
	Gate func() *auth.Gate
	// Auth is what the gate was given.
	Auth auth.Config
	// Hosts are the names by which a browser may reach the node with no login, besides localhost and any IP address.
	Hosts []string
}

// NewServer returns the server for the caller to run on a listener.
func NewServer(node Node, logger *slog.Logger) *http.Server {
	return &http.Server{
		Handler:        newHandler(node, loopTimeout),
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    requestTimeout,
		WriteTimeout:   requestTimeout,
		IdleTimeout:    idleTimeout,
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ConnState:      new(connectionLimit).note,
	}
}

// A connectionLimit has the open connections, by their last change of state. The first gives way to a new one, so that those who
// only hold connections lock nobody out.
type connectionLimit struct {
	mu   sync.Mutex
	open []net.Conn
}

func (c *connectionLimit) note(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := slices.Index(c.open, conn); at >= 0 {
		c.open = slices.Delete(c.open, at, at+1)
	} else if state != http.StateNew {
		return
	}
	if state != http.StateClosed {
		c.open = append(c.open, conn)
	}
	if len(c.open) > maxConnections {
		oldest := c.open[0]
		if secure, is := oldest.(*tls.Conn); is {
			oldest = secure.NetConn() // TLS would wait to say goodbye
		}
		_ = oldest.Close()
		c.open = slices.Delete(c.open, 0, 1)
	}
}

func newHandler(node Node, timeout time.Duration) http.Handler {
	b := &bridge{node: node, timeout: timeout, posted: make(chan struct{}, 1)}
	mux := new(mux)
	for _, to := range routes(b) {
		mux.Handle(to.pattern, b.guard(to))
	}
	return hideSlashes(withManagement(mux))
}

func healthRoutes(b *bridge) []route {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector{b},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return []route{
		{pattern: "GET /readyz", serve: answerReadiness},
		{pattern: "GET /metrics", needs: auth.Describe, serve: func(r *request) { metrics.ServeHTTP(r.w, r.Request) }},
	}
}

func answerReadiness(r *request) {
	reason, answered := ask(r.bridge, r.bridge.node.Ready)
	if !answered {
		reason = errLoopStuck
	}
	if reason != nil {
		http.Error(r.w, "not ready: "+reason.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(r.w, "ready")
}

// A bridge carries questions to the loop.
type bridge struct {
	node    Node
	timeout time.Duration
	// posted is full while a question waits on the loop, so a stuck loop collects no more.
	posted chan struct{}
	// importing is held during an import of definitions, so that only one takes memory.
	importing sync.Mutex
}

// ask runs the question on the loop, and reports whether the answer came in time.
func ask[T any](b *bridge, question func() T) (answer T, answered bool) {
	timeout := time.After(b.timeout)
	select {
	case b.posted <- struct{}{}:
	case <-timeout:
		return answer, false
	}
	answers := make(chan T, 1)
	b.node.Post(func() {
		answers <- question()
		<-b.posted
	})
	select {
	case answer = <-answers:
		return answer, true
	case <-timeout:
		return answer, false
	}
}
