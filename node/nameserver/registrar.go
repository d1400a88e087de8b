package nameserver

import (
	"log/slog"
	"slices"
	"time"

	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/peer"
	"tercet/node/remoting"
	"tercet/storage/codec"
	"tercet/transport"
)

const (
	// registerTimeout has room for every topic on a slow link.
	registerTimeout = 10 * time.Second
	// flushPatience is how long a change waits for a name server that does not answer.
	flushPatience = 500 * time.Millisecond
)

// Options is what a [Registrar] is made from.
type Options struct {
	Settings
	Loop    transport.Loop
	Network transport.Network
	Logger  *slog.Logger
	Broker  *broker.Broker
	// Embedded is this node's own name server.
	Embedded *Server
	// Address is where clients find this node.
	Address string
	// NameServers lists the addresses of those that are not embedded in the cluster's nodes.
	NameServers []string
	Heartbeat   time.Duration
	Describe    func(*controller.Topic) Queues
}

// A Registrar keeps one node registered with every name server. It sends a heartbeat at each interval and at each
// change, with the topics that the name server lacks.
type Registrar struct {
	Options
	targets []*target
	flushes []*flush
	poked   bool
	closed  bool
	// The node first can serve when announcing is set, and the name servers know when announced is.
	announcing, announced bool
}

// A target is one name server: a node's, or else one at the end of a link.
type target struct {
	node int32
	link *link

	busy   bool
	nextAt time.Duration
	// The rest is from its last answer. serving is what it was told.
	version         broker.Version
	serving, failed bool
}

type flush struct {
	version broker.Version
	until   time.Duration
	done    func()
}

// NewRegistrar also has the embedded name server take the heartbeats of the cluster's nodes.
func NewRegistrar(options Options) *Registrar {
	r := &Registrar{Options: options}
	for _, address := range options.NameServers {
		r.targets = append(r.targets, &target{link: &link{loop: r.Loop, network: r.Network, address: address}})
	}
	r.Broker.OnChange(r.poke)
	r.Broker.Handle(broker.ProcRegister, func(_ int32, args []byte, reply func([]byte, error)) {
		if g, err := decodeRegistration(args); err != nil {
			reply(nil, err)
		} else {
			reply(r.Embedded.register(g, nil))
		}
	})
	return r
}

// Close ends the connections, which takes this node out of those name servers' routes.
func (r *Registrar) Close() {
	r.closed = true
	for _, t := range r.targets {
		if t.link != nil {
			t.link.close()
		}
	}
}

// Flush calls done once every name server that answers has this node's present topics, or after half a second.
func (r *Registrar) Flush(done func()) {
	r.flushes = append(r.flushes, &flush{version: r.Broker.Version(), until: r.Loop.Uptime() + flushPatience, done: done})
	r.poke()
}

// Starting reports whether the name servers have yet to be told, for the first time, that this node serves.
func (r *Registrar) Starting() bool { return !r.announced && r.Broker.Supports(peer.LevelRocketMQ) }

func (r *Registrar) poke() {
	if !r.poked {
		r.poked = true
		r.Loop.Later(func() {
			r.poked = false
			r.Tick()
		})
	}
}

// Tick must be called several times a second.
func (r *Registrar) Tick() {
	if r.closed || !r.Broker.Supports(peer.LevelRocketMQ) {
		return
	}
	r.followNodes()
	now, version, serving := r.Loop.Uptime(), r.Broker.Version(), r.Broker.InTouch()
	if serving && !r.announcing {
		r.announcing = true
		r.Flush(func() { r.announced = true })
	}
	lacks := func(t *target, version broker.Version) bool {
		return !t.failed && (t.serving != serving || serving && t.version.Before(version))
	}
	for _, t := range r.targets {
		if !t.busy && (now >= t.nextAt || lacks(t, version)) {
			r.register(t)
		}
	}
	r.flushes = slices.DeleteFunc(r.flushes, func(f *flush) bool {
		if now < f.until && slices.ContainsFunc(r.targets, func(t *target) bool { return lacks(t, f.version) }) {
			return false
		}
		r.Loop.Later(f.done)
		return true
	})
}

// followNodes keeps a target for each live node that has a name server, and a broker in this node's for each.
func (r *Registrar) followNodes() {
	r.Embedded.drop("its node is not heard", func(b *registered) bool { return b.through == nil && !r.Broker.Alive(b.node) })
	r.targets = slices.DeleteFunc(r.targets, func(t *target) bool { return t.link == nil && !r.Broker.Alive(t.node) })
	for _, node := range r.Broker.Nodes() {
		if node.RocketMQAddress != "" && r.Broker.Alive(node.ID) &&
			!slices.ContainsFunc(r.targets, func(t *target) bool { return t.node == node.ID }) {
			r.targets = append(r.targets, &target{node: node.ID})
		}
	}
}

func (r *Registrar) register(t *target) {
	g := r.registrationFor(t)
	t.busy, t.nextAt = true, r.Loop.Uptime()+r.Heartbeat
	done := func(answer []byte, err error) {
		before := t.version
		if err == nil {
			t.version, t.serving = readVersion(codec.NewReader(answer)), g.serving
		} else if !t.failed && t.link != nil && !r.closed {
			r.Logger.Warn("cannot register with a name server", "address", t.link.address, "cause", err)
		}
		// One that was given topics, and has not moved, waits for the next heartbeat too.
		t.busy, t.failed = false, err != nil || g.extent != noTopics && t.version == before
		if err != nil {
			t.nextAt = min(t.nextAt, r.Loop.Uptime()+r.Heartbeat/4)
		}
		r.poke()
	}
	if t.link != nil {
		t.link.call(remoting.NewRequest(remoting.RegisterTercetNode, nil, g.encode()), done)
	} else {
		r.Broker.Call(t.node, broker.ProcRegister, g.encode(), registerTimeout, done)
	}
}

// registrationFor lists no topics until the name server has said which it has, nor while this node's may be old.
func (r *Registrar) registrationFor(t *target) *registration {
	b := r.Broker
	g := &registration{
		Settings: r.Settings, clusterID: b.ClusterID(), node: b.NodeID(), address: r.Address, serving: b.InTouch(),
		interval: r.Heartbeat, after: t.version, version: b.Version(),
	}
	if !g.serving || !t.serving || t.failed || !t.version.Before(g.version) {
		return g
	}
	add := func(name string, topic *controller.Topic) {
		switch {
		case len(name) > remoting.MaxTopicBytes: // no message of it could be delivered
		case topic == nil:
			g.topics = append(g.topics, topicChange{name: name})
		default:
			g.topics = append(g.topics, topicChange{name, r.Describe(topic)})
		}
	}
	if names, known := b.ChangedAfter(t.version); known && t.version != (broker.Version{}) {
		g.extent = theChange
		for _, name := range names {
			add(name, b.Topic(name))
		}
		return g
	}
	g.extent = allTopics
	for _, topic := range b.Topics() {
		add(topic.Name, topic)
	}
	return g
}
