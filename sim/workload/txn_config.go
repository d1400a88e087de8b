package workload

import (
	"math/rand/v2"
	"time"
)

// TxnConfig is the mix of clients for Kafka's transactions, compaction and share groups.
// They have topics of their own. Start from [DrawTxn].
type TxnConfig struct {
	Enabled bool `toml:"enabled"`
	// Partitions is the number in each of the input and the output topic.
	Partitions int `toml:"partitions"`

	// Producers is the number of transactional ids. V2Percent of their holders speak transactions v2.
	Producers int `toml:"producers"`
	V2Percent int `toml:"v2_percent"`
	// PauseMillis is the mean time between transactions, and also that for which one is held open.
	PauseMillis   int `toml:"pause_ms"`
	TimeoutMillis int `toml:"timeout_ms"`
	// The percentages are of transactions. LatePercent are followed by requests that belonged to them.
	AbortPercent   int `toml:"abort_percent"`
	AbandonPercent int `toml:"abandon_percent"`
	LatePercent    int `toml:"late_percent"`
	// TakeoverMillis is the mean time until a rival takes an id from its holder. At 0 there are no rivals.
	TakeoverMillis int `toml:"takeover_ms"`

	// Processors turn inputs into outputs. With Rebalancing they are members of a group, and otherwise
	// each has fixed partitions and a rival.
	Processors  int  `toml:"processors"`
	Rebalancing bool `toml:"rebalancing"`
	Readers     int  `toml:"readers"`
	// Sharers read the input as a share group, whose locks last for LockMillis.
	Sharers    int `toml:"sharers"`
	LockMillis int `toml:"lock_ms"`

	// Tables is the number of compacted topics. The second also deletes what is TableRetentionMillis old.
	Tables                int `toml:"tables"`
	Keys                  int `toml:"keys"`
	TombstonePercent      int `toml:"tombstone_percent"`
	DeleteRetentionMillis int `toml:"delete_retention_ms"`
	TableRetentionMillis  int `toml:"table_retention_ms"`
}

// DrawTxn returns a random mix that is not yet enabled.
func DrawTxn(rng *rand.Rand) TxnConfig {
	return TxnConfig{
		Partitions:            between(rng, 1, 3),
		Producers:             pick(rng, 1, 1, 2, 2, 3),
		V2Percent:             pick(rng, 0, 50, 50, 100),
		PauseMillis:           pick(rng, 100, 300, 300, 600),
		TimeoutMillis:         pick(rng, 2000, 4000, 8000),
		AbortPercent:          pick(rng, 10, 20, 40),
		AbandonPercent:        pick(rng, 0, 2, 5),
		LatePercent:           pick(rng, 0, 20, 50),
		TakeoverMillis:        pick(rng, 0, 3000, 10_000),
		Processors:            pick(rng, 0, 1, 1, 2, 2),
		Rebalancing:           chance(rng, 50),
		Readers:               between(rng, 1, 2),
		Tables:                pick(rng, 0, 1, 1, 2),
		Keys:                  pick(rng, 3, 10, 40),
		TombstonePercent:      pick(rng, 10, 30),
		DeleteRetentionMillis: pick(rng, 0, 1000, 4000),
		TableRetentionMillis:  pick(rng, 6000, 20_000, 60_000),
		Sharers:               pick(rng, 0, 1, 2, 3),
		LockMillis:            pick(rng, 1000, 3000),
	}
}

func (c TxnConfig) ranges() []keyRange {
	return []keyRange{
		{"txn.partitions", c.Partitions, 1, 64},
		{"txn.producers", c.Producers, 1, 32},
		{"txn.v2_percent", c.V2Percent, 0, 100},
		{"txn.pause_ms", c.PauseMillis, 1, 10_000},
		{"txn.timeout_ms", c.TimeoutMillis, 500, 15_000},
		{"txn.abort_percent", c.AbortPercent, 0, 90},
		{"txn.abandon_percent", c.AbandonPercent, 0, 50},
		{"txn.late_percent", c.LatePercent, 0, 100},
		{"txn.takeover_ms", c.TakeoverMillis, 0, 3_600_000},
		{"txn.processors", c.Processors, 0, 16},
		{"txn.readers", c.Readers, 0, 32},
		{"txn.sharers", c.Sharers, 0, 32},
		{"txn.lock_ms", c.LockMillis, 1000, 10_000},
		{"txn.tables", c.Tables, 0, 2},
		{"txn.keys", c.Keys, 1, 10_000},
		{"txn.tombstone_percent", c.TombstonePercent, 0, 100},
		{"txn.delete_retention_ms", c.DeleteRetentionMillis, 0, 10_000},
		{"txn.table_retention_ms", c.TableRetentionMillis, 1000, 3_600_000},
	}
}

func (c TxnConfig) pause(rng *rand.Rand) time.Duration { return around(rng, millis(c.PauseMillis)) }

// The feats of these clients. docs/checkers.md describes them.
const (
	txnCommits      Feat = "txn-commits"
	txnAborts       Feat = "txn-aborts"
	inputsProcessed Feat = "inputs-processed"
	tableWrites     Feat = "table-writes"
	tableRebuilds   Feat = "table-rebuilds"
	txnPulls        Feat = "txn-pulls"
	txnAbandoned    Feat = "txn-abandoned"
	zombiesRefused  Feat = "zombies-refused"
	commitsRetried  Feat = "commits-retried"
	lateDuplicates  Feat = "late-duplicates"
	lateWrites      Feat = "late-writes"
	abortedSkipped  Feat = "aborted-batches-skipped"
	unstableOffsets Feat = "unstable-offsets"
	staleMembers    Feat = "stale-members-refused"
	compactionGaps  Feat = "compaction-gaps"
	openAtOutage    Feat = "txn-open-at-fault"

	shareFinishes     Feat = "share-finishes"
	shareRedeliveries Feat = "share-redeliveries"
	shareAcksRefused  Feat = "share-acks-refused"
)

var txnFeats = []Feat{
	txnCommits, txnAborts, inputsProcessed, tableWrites, tableRebuilds, txnPulls, txnAbandoned, zombiesRefused,
	commitsRetried, lateDuplicates, lateWrites, abortedSkipped, unstableOffsets, staleMembers, compactionGaps,
	openAtOutage, shareFinishes, shareRedeliveries, shareAcksRefused,
}

// Minimum is the least that a run must do of each kind of work that is enabled.
func (c TxnConfig) Minimum() Tally {
	least, need := newMinimum(c.Enabled)
	need(txnCommits, 15, true)
	need(txnAborts, 2, c.AbortPercent > 0)
	need(inputsProcessed, 20, c.Processors > 0)
	need(tableWrites, 50, c.Tables > 0)
	need(tableRebuilds, 2, c.Tables > 0)
	need(shareFinishes, 20, c.Sharers > 0)
	need(shareRedeliveries, 2, c.Sharers > 0)
	return least
}
