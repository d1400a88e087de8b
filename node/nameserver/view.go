package nameserver

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/storage/codec"
	"tercet/transport/failpoint"
)

// The bounds on the time between a broker's heartbeats.
const (
	MinHeartbeat = 100 * time.Millisecond
	MaxHeartbeat = 10 * time.Minute

	missedHeartbeats = 3
	maxBrokers       = 1024
)

// A view is all that a name server knows: the brokers of one cluster that it hears, and the newest topics that
// any of them has told it of. It is forgotten with the last broker.
type view struct {
	// brokers is ordered by node.
	brokers []*registered
	// version is zero until there are topics.
	version broker.Version
	topics  map[string]Queues
}

type registered struct {
	*registration
	heardAt time.Duration
	// through is nil for a broker that registers over the cluster's own connections.
	through *connection
}

// register returns the answer to a heartbeat.
func (s *Server) register(g *registration, through *connection) ([]byte, error) {
	s.dropSilent()
	v := &s.view
	if len(v.brokers) > 0 && v.brokers[0].clusterID != g.clusterID {
		return nil, fmt.Errorf("this name server serves cluster %s; give each cluster its own", v.brokers[0].clusterID)
	}
	at, known := slices.BinarySearchFunc(v.brokers, g.node, func(b *registered, node int32) int { return cmp.Compare(b.node, node) })
	if !known {
		if len(v.brokers) == maxBrokers {
			return nil, fmt.Errorf("a name server takes %d brokers", maxBrokers)
		}
		s.logger.Debug("a broker registered", "broker", g.node, "address", g.address)
		v.brokers = slices.Insert(v.brokers, at, nil)
	}
	v.learnTopics(g)
	g.topics = nil
	v.brokers[at] = &registered{registration: g, heardAt: s.loop.Uptime(), through: through}
	var w codec.Writer
	writeVersion(&w, v.version)
	return w.Buf, nil
}

// learnTopics takes a change on top of any version from the one that it follows, since it gives each topic whole.
func (v *view) learnTopics(g *registration) {
	switch {
	case !v.version.Before(g.version), v.topics != nil && failpoint.Bug("keep-older-routes"):
		return
	case g.extent == allTopics:
		v.topics = make(map[string]Queues, len(g.topics))
	case g.extent != theChange || v.topics == nil || v.version.Before(g.after):
		return
	}
	v.version = g.version
	for _, t := range g.topics {
		if delete(v.topics, t.name); t.Queues != (Queues{}) && len(v.topics) < controller.MaxTopics {
			v.topics[t.name] = t.Queues
		}
	}
}

func (s *Server) dropSilent() {
	now := s.loop.Uptime()
	s.drop("it is silent", func(b *registered) bool { return now-b.heardAt > missedHeartbeats*b.interval })
}

func (s *Server) drop(reason string, gone func(*registered) bool) {
	s.view.brokers = slices.DeleteFunc(s.view.brokers, func(b *registered) bool {
		if !gone(b) || failpoint.Bug("keep-silent-broker") {
			return false
		}
		s.logger.Info("dropped a broker from the routes", "broker", b.node, "reason", reason)
		return true
	})
	if len(s.view.brokers) == 0 {
		s.view = view{}
	}
}
