// Package scenario decides what a simulated run does. A seed draws a whole [Plan]; a scenario
// file fixes some of its keys and supplies the faults.
package scenario

import (
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"tercet/sim/workload"
	"tercet/spelling"
)

// A Plan is everything about one run that is decided before it starts. Its keys are those of a
// scenario file.
type Plan struct {
	Description string `toml:"description"`
	Nodes       int    `toml:"nodes"`
	// SpareNodes wait for a [Join]. All nodes are dealt in turn to the Racks, if there are any.
	SpareNodes int `toml:"spare_nodes"`
	Racks      int `toml:"racks"`
	// OldRelease starts each node one feature level back, until an [Upgrade] or the end of the faults.
	OldRelease bool `toml:"old_release"`
	// Duration is how long faults go on. Then everything heals.
	Duration Duration `toml:"duration"`
	// After healing, the clients go on until the run has both of these. It fails if it cannot.
	MinDuration Duration `toml:"min_duration"`
	MinAcked    int      `toml:"min_acked"`
	// Index is [MemoryIndex] or [PebbleIndex].
	Index string `toml:"index"`

	Settings Settings        `toml:"settings"`
	World    World           `toml:"world"`
	Workload workload.Config `toml:"workload"`
	Expect   Expect          `toml:"expect"`
	Faults   []Fault         `toml:"fault"`

	// FaultsMustFire fails a run in which one of the faults never happened.
	FaultsMustFire bool `toml:"-"`
}

// Expect is what a scenario demands of the clients, beyond the promises that always hold.
type Expect struct {
	// SendsResume is how long after a fault strikes a node a plain synchronous send may begin, and still fail.
	SendsResume Duration `toml:"sends_resume"`
	// TimersWithin is how late a timer may be released. At 0 there is no bound, as for SendsResume.
	TimersWithin Duration `toml:"timers_within"`
	// Removals is how many nodes must have left.
	Removals int `toml:"removals"`
	// Checkups has an operator keep running the doctor, which must meet a lost quorum and a wrong clock.
	Checkups bool `toml:"checkups,omitempty"`
	// AtLeast shows that the run met the situations that the scenario is about.
	AtLeast workload.Tally `toml:"at_least,omitempty"`
}

// The stores that a node's index may use.
const (
	MemoryIndex = "memory"
	PebbleIndex = "pebble"
)

// The values of [Settings.Flush].
const (
	SyncFlush  = "sync"
	AsyncFlush = "async"
)

// Settings are the fields of node.Config that vary between runs.
type Settings struct {
	ShardsPerClass        int      `toml:"shards_per_class"`
	DefaultPartitions     int      `toml:"default_partitions"`
	SegmentBytes          int      `toml:"segment_bytes"`
	TailBytes             int      `toml:"tail_bytes"`
	PendingBytes          int      `toml:"pending_bytes"`
	ReplyBytes            int      `toml:"reply_bytes"`
	CheckpointBytes       int      `toml:"checkpoint_bytes"`
	CheckpointInterval    Duration `toml:"checkpoint_interval"`
	ReplicationBytes      int      `toml:"replication_bytes"`
	InitialRebalanceDelay Duration `toml:"initial_rebalance_delay"`
	MinSessionTimeout     Duration `toml:"min_session_timeout"`
	KeptEntries           int      `toml:"kept_entries"`
	// Flush is [SyncFlush] or [AsyncFlush].
	Flush           string   `toml:"flush"`
	CleanInterval   Duration `toml:"clean_interval"`
	ScrubInterval   Duration `toml:"scrub_interval"`
	RebuildAfter    Duration `toml:"rebuild_after"`
	RepairRate      int      `toml:"repair_rate"`
	CompactionBytes int      `toml:"compaction_bytes"`
	// SwitchPercent is the chance that each of the node's switches is on for the run.
	SwitchPercent float64 `toml:"switch_percent"`
}

// World is how the network, disks and clocks behave between faults.
type World struct {
	Latency Duration `toml:"latency"`
	// SpikePercent of packets are delayed by up to SpikeDelay more.
	SpikePercent float64  `toml:"spike_percent"`
	SpikeDelay   Duration `toml:"spike_delay"`
	// SplitPercent of sends arrive in two parts.
	SplitPercent float64 `toml:"split_percent"`
	SocketBytes  int     `toml:"socket_bytes"`
	// BusyPercent of turns take time, so that the next one handles several events.
	BusyPercent float64  `toml:"busy_percent"`
	DiskLatency Duration `toml:"disk_latency"`
	// ClockSkew is the most that a node's wall clock is wrong by at the start. Unless it is zero,
	// the clocks drift too.
	ClockSkew Duration `toml:"clock_skew"`
	// DisksIgnoreSync plants a failure: no node can keep its promises on such a disk.
	DisksIgnoreSync bool `toml:"disks_ignore_sync"`
}

// A Duration is written as a string, such as "250ms".
type Duration struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	var ok bool
	if d.Duration, ok = spelling.Duration(string(text)); !ok {
		// Only this kind of error gets a position when the value is not a string.
		return unstable.NewParserError(text, `%q is not a duration, such as "250ms" or "5s"`, text)
	}
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }
