// Package admin serves a node's HTTP port: readiness, Prometheus metrics and unclean recovery. It
// runs off the loop, and posts to the loop whatever reads the node.
package admin

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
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
}

// NewServer returns the server for the caller to run on a listener.
func NewServer(node Node, logger *slog.Logger) *http.Server {
	var open atomic.Int64
	return &http.Server{
		Handler:        newHandler(node, loopTimeout),
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    requestTimeout,
		WriteTimeout:   requestTimeout,
		IdleTimeout:    idleTimeout,
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch {
			case state == http.StateNew && open.Add(1) > maxConnections:
				_ = conn.Close()
			case state == http.StateClosed:
				open.Add(-1)
			}
		},
	}
}

func newHandler(node Node, timeout time.Duration) http.Handler {
	b := &bridge{node: node, timeout: timeout, posted: make(chan struct{}, 1)}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector{b},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		reason, answered := ask(b, node.Ready)
		if !answered {
			reason = errLoopStuck
		}
		if reason != nil {
			http.Error(w, "not ready: "+reason.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	addRecoveryRoutes(mux, b)
	return mux
}

// A bridge carries questions to the loop.
type bridge struct {
	node    Node
	timeout time.Duration
	// posted is full while a question waits on the loop, so a stuck loop collects no more.
	posted chan struct{}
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
