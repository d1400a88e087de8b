package sim

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"tercet/node"
	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/sim/scenario"
	"tercet/sim/workload"
	"tercet/sim/world"
	"tercet/storage/index"
	"tercet/transport/probe"
)

const (
	reserveBytes = 4 << 20
	uncleanDelay = 3 * time.Second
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

	wallGainPPM int64

	// joined is set if it starts with --join, and outdated while it runs the older release.
	joined, outdated bool
	relocations      int
	seeds            []string
	// duty is what the operator last wanted of it. orders rises with each command, and with each answer.
	duty   controller.Duty
	orders int

	index memberIndex
	sick  *sickness // nil while it is well

	// votes holds the last term in which each of its replicas voted for another.
	votes map[ballot]uint64

	// Faults that are waiting for a moment in its life.
	onSync, onApply []func()
}

func hostName(id int32) string     { return fmt.Sprintf("node%d", id) }
func kafkaAddress(id int32) string { return hostName(id) + ":9092" }

func newMember(r *run, id int32) *member {
	m := &member{run: r, id: id, host: r.world.Host(hostName(id)), votes: map[ballot]uint64{}}
	m.outdated = r.plan.OldRelease
	m.index.usePebble = r.plan.Index == scenario.PebbleIndex
	m.host.Disk().Ledger = "SUPERBLOCK"
	m.host.Disk().IgnoreSync = r.plan.World.DisksIgnoreSync
	m.host.Disk().OnSync = func() { m.reached(&m.onSync) }
	if skew := r.plan.World.ClockSkew.Duration; skew > 0 {
		const wallPPM, monotonicPPM = 10_000, 200
		m.host.JumpClock(r.upTo(2*skew) - skew)
		m.wallGainPPM = r.rand.Int64N(2*wallPPM) - wallPPM
		m.host.DriftClocks(m.wallGainPPM, r.rand.Int64N(2*monotonicPPM)-monotonicPPM)
	}
	return m
}

func (m *member) config() node.Config {
	settings := m.run.plan.Settings
	config := node.DefaultConfig()
	config.NodeID = m.id
	m.configurePeers(&config)
	config.KafkaAddress, config.KafkaAdvertised = kafkaAddress(m.id), kafkaAddress(m.id)
	config.ShardsPerClass = settings.ShardsPerClass
	config.DefaultPartitions = int32(settings.DefaultPartitions)
	config.SegmentBytes = settings.SegmentBytes
	config.TailBytes = settings.TailBytes
	config.PendingBytes = settings.PendingBytes
	config.ReplyBytes = settings.ReplyBytes
	config.CheckpointBytes = settings.CheckpointBytes
	config.CheckpointInterval = settings.CheckpointInterval.Duration
	config.ReplicationBytes = settings.ReplicationBytes
	config.InitialRebalanceDelay = settings.InitialRebalanceDelay.Duration
	config.MinSessionTimeout = settings.MinSessionTimeout.Duration
	config.ConsumerSessionTimeout = workload.ConsumerSession
	config.KeptEntries = settings.KeptEntries
	config.AsyncFlush = settings.Flush == scenario.AsyncFlush
	config.UncleanDelay = uncleanDelay
	config.Upkeep.ReserveBytes = reserveBytes
	config.Upkeep.CleanInterval = settings.CleanInterval.Duration
	config.Upkeep.ScrubInterval = settings.ScrubInterval.Duration
	config.Upkeep.RepairRate = settings.RepairRate
	config.Upkeep.CompactionBytes = settings.CompactionBytes
	if m.run.hasRocketMQ() {
		m.configureRocketMQ(&config)
	}
	if m.run.hasAMQP() {
		config.AMQPAddress = amqpAddress(m.id)
	}
	if m.run.plan.Workload.Replay {
		m.configureReplay(&config)
	}
	if m.run.plan.Workload.Access {
		m.configureAccess(&config)
	}
	return config
}

// start begins a new life, unless one is running or a fault forbids it.
func (m *member) start() {
	if m.node != nil || m.downs > 0 {
		return
	}
	r, process := m.run, m.host.Start()
	env := node.Env{
		Loop:          process,
		Network:       process,
		LogDir:        m.host.Disk(),
		OpenIndex:     m.openIndex,
		Logger:        r.logger(m.host.Name()),
		Fatal:         func(err error) { m.gaveUp(process, err) },
		Removed:       func() { r.world.After(0, m.leave) },
		SetIndexAside: func() error { m.index.discard(); return nil },
		Probe:         probe.Probe{Hook: m},
		OnApply: func(shard uint32, epoch, index, digest uint64) {
			r.history.RecordApplied(m.id, shard, epoch, index, digest)
			m.reached(&m.onApply)
		},
	}
	r.note(m.host.Name(), logEvent, "process starts")
	r.recordCut(0, 0, 0, false)
	process.Do(func() { m.node = node.Start(m.config(), env) })
}

func (m *member) openIndex() (index.Store, error) {
	if err := m.index.open(); err != nil {
		return nil, err
	}
	return m.host.Index(&m.index), nil
}

// gaveUp restarts a node that has stopped for a fault of its disk, as a supervisor would.
func (m *member) gaveUp(process *world.Process, cause error) {
	deletedUnderIt := errors.Is(cause, fs.ErrNotExist) && m.sick != nil
	if !deletedUnderIt && !errors.Is(cause, node.ErrRestart) && !errors.Is(cause, syscall.EIO) && !errors.Is(cause, syscall.ENOSPC) {
		panic(fmt.Sprintf("the node gave up: %v", cause))
	}
	// Damage must be found by the node's own recovery, before any peer can show it up.
	explained := errors.Is(cause, syscall.ENOSPC) || errors.Is(cause, index.ErrCorrupt) && m.sick != nil
	if errors.Is(cause, node.ErrRestart) && !explained {
		m.harmedItself(cause.Error())
	}
	r := m.run
	r.note(m.host.Name(), logEvent, "process exits: "+cause.Error())
	r.world.After(0, func() {
		if m.host.Process() == process {
			m.crash()
			r.world.After(r.upTo(time.Second), m.start)
		}
	})
}

// recoverShards does what `tercet cluster recover` does.
func (m *member) recoverShards() {
	life := m.node
	m.host.Process().Do(func() {
		if b := life.Broker(); b != nil {
			var shards []shard.ID
			for _, outage := range b.Outages() {
				shards = append(shards, outage.Shard)
			}
			b.Recover(shards)
		}
	})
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
	// The process exits after this turn, so what the node has sent gets on its way.
	exit := func() {
		m.run.world.After(time.Millisecond, func() {
			if m.node == stopped {
				m.crash()
				m.start()
			}
		})
	}
	m.host.Process().Do(func() {
		stopped.Resign(func() { stopped.Stop(exit) })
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
