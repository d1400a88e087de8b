package sim

import (
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tercet/node"
	"tercet/sim/scenario"
	"tercet/sim/world"
	"tercet/storage/index"
)

// A member is one node of the cluster, through all of its lives.
type member struct {
	run  *run
	id   int32
	host *world.Host

	node     *node.Node // nil while it is down
	stopping bool
	// downs counts the faults that keep it down. It starts again when the last is repaired.
	downs int

	store    index.Store
	pebbleFS vfs.FS // nil with an index in memory

	// Faults that are waiting for a moment in its life.
	onSync, onApply []func()
}

func hostName(id int32) string     { return fmt.Sprintf("node%d", id) }
func peerAddress(id int32) string  { return hostName(id) + ":7400" }
func kafkaAddress(id int32) string { return hostName(id) + ":9092" }

func newMember(r *run, id int32) *member {
	m := &member{run: r, id: id, host: r.world.Host(hostName(id))}
	if r.plan.Index == scenario.PebbleIndex {
		m.pebbleFS = vfs.NewMem()
	} else {
		m.store = index.NewMemory()
	}
	m.host.Disk().IgnoreSync = r.plan.World.DisksIgnoreSync
	m.host.Disk().OnSync = func() { m.reached(&m.onSync) }
	if skew := r.plan.World.ClockSkew.Duration; skew > 0 {
		const wallPPM, monotonicPPM = 10_000, 200
		m.host.JumpClock(r.upTo(2*skew) - skew)
		m.host.DriftClocks(r.rand.Int64N(2*wallPPM)-wallPPM, r.rand.Int64N(2*monotonicPPM)-monotonicPPM)
	}
	return m
}

func (m *member) config() node.Config {
	settings := m.run.plan.Settings
	config := node.DefaultConfig()
	config.NodeID = m.id
	config.Cluster = map[int32]string{}
	for _, other := range m.run.members {
		config.Cluster[other.id] = peerAddress(other.id)
	}
	config.PeerAddress = peerAddress(m.id)
	config.KafkaAddress, config.KafkaAdvertised = kafkaAddress(m.id), kafkaAddress(m.id)
	config.ShardsPerClass = settings.ShardsPerClass
	config.DefaultPartitions = int32(settings.DefaultPartitions)
	config.SegmentBytes = settings.SegmentBytes
	config.TailBytes = settings.TailBytes
	config.PendingBytes = settings.PendingBytes
	config.CheckpointBytes = settings.CheckpointBytes
	config.CheckpointInterval = settings.CheckpointInterval.Duration
	config.ReplicationBytes = settings.ReplicationBytes
	config.InitialRebalanceDelay = settings.InitialRebalanceDelay.Duration
	config.MinSessionTimeout = settings.MinSessionTimeout.Duration
	return config
}

// start begins a new life, unless one is running or a fault forbids it.
func (m *member) start() {
	if m.node != nil || m.downs > 0 {
		return
	}
	r, process := m.run, m.host.Start()
	env := node.Env{
		Loop:      process,
		Network:   process,
		LogDir:    m.host.Disk(),
		OpenIndex: m.openIndex,
		Logger:    r.logger(m.host.Name()),
		Fatal:     func(err error) { panic(fmt.Sprintf("the node gave up: %v", err)) },
		OnApply: func(shard uint32, _, index, digest uint64) {
			r.history.RecordApplied(m.id, shard, index, digest)
			m.reached(&m.onApply)
		},
	}
	r.note(m.host.Name(), logEvent, "process starts")
	process.Do(func() { m.node = node.Start(m.config(), env) })
}

// openIndex reopens Pebble for each life. Its commits are synced and take no simulated time, so a
// crash always finds it between two of them.
func (m *member) openIndex() (index.Store, error) {
	if m.pebbleFS != nil {
		if err := m.closeIndex(); err != nil {
			return nil, err
		}
		store, err := index.OpenPebble("index", index.PebbleOptions{
			FS:    m.pebbleFS,
			Fatal: func(err error) { panic(err) },
		})
		if err != nil {
			return nil, err
		}
		m.store = store
	}
	return m.host.Index(m.store), nil
}

func (m *member) closeIndex() error {
	store := m.store
	if store == nil {
		return nil
	}
	m.store = nil
	return store.Close()
}

// reached lets the waiting faults strike, as soon as the current event is over.
func (m *member) reached(waiting *[]func()) {
	for _, strike := range *waiting {
		m.run.world.After(0, strike)
	}
	*waiting = nil
}

// awake reports whether the node is running, and neither paused nor on its way down.
func (m *member) awake() bool { return m.node != nil && !m.stopping && !m.host.Process().Paused() }

func (m *member) crash() {
	m.host.Process().Crash()
	m.node, m.stopping = nil, false
}

func (m *member) losePower() {
	m.host.LosePower()
	m.node, m.stopping = nil, false
}

// stop asks the node to stop cleanly, as SIGTERM does.
func (m *member) stop() {
	m.stopping = true
	stopped := m.node
	m.host.Process().Do(func() {
		stopped.Stop(func() {
			// The process exits after this turn, so what the node has sent gets on its way.
			m.run.world.After(time.Millisecond, func() {
				if m.node == stopped {
					m.crash()
					m.start()
				}
			})
		})
	})
}

// keepDown stops the member from starting until the result is called.
func (m *member) keepDown() (release func()) {
	m.downs++
	return func() {
		m.downs--
		m.start()
	}
}
