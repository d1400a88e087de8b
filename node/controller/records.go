package controller

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"tercet/storage/batch"
)

// Kafka compacts only segments that it has closed. These stand in for a segment's size and age, where those are larger.
const (
	compactionStepBytes  = 16 << 20
	compactionStepMillis = 10 * 60 * 1000
)

// Compaction says when a topic's partitions are compacted by key.
type Compaction struct {
	// A record stays as it was written for at least MinLagMillis, and waits for about MaxLagMillis at most.
	MinLagMillis, MaxLagMillis int64
	// TombstoneMillis is how long a tombstone stays after every replica has compacted up to it.
	TombstoneMillis       int64
	DirtyRatio            float64
	StepBytes, StepMillis int64
}

// Due reports whether so many new bytes, of which the oldest has that age, are worth a pass over the old ones.
func (c *Compaction) Due(dirtyBytes, cleanBytes, ageMillis int64) bool {
	return ageMillis >= c.MaxLagMillis ||
		float64(dirtyBytes) >= c.DirtyRatio*float64(dirtyBytes+cleanBytes) && (dirtyBytes >= c.StepBytes || ageMillis >= c.StepMillis)
}

// Compacts reports whether the topic keeps only the last record of each key.
func (t *Topic) Compacts() bool {
	return strings.Contains(strings.ToLower(t.Config[cleanupName]), "compact")
}

// ErrKeyless is what [Topic.CheckKeyless] refuses with.
var ErrKeyless = errors.New("a compacted topic takes no record without a key")

// CheckKeyless is nil if a record may lack a key. One that takes no records at all is left to [Topic.CheckWritable].
func (t *Topic) CheckKeyless() error {
	if t.Compacts() && t.CheckWritable() == nil {
		return ErrKeyless
	}
	return nil
}

// Compaction is nil unless the topic compacts.
func (t *Topic) Compaction() *Compaction {
	if !t.Compacts() {
		return nil
	}
	number := func(name string, fallback int) int64 { return int64(t.number(name, fallback)) }
	c := &Compaction{
		MinLagMillis: number(minLagName, 0), MaxLagMillis: number(maxLagName, math.MaxInt),
		TombstoneMillis: number("delete.retention.ms", 24*60*60*1000), DirtyRatio: 0.5,
		StepBytes:  min(number("segment.bytes", math.MaxInt), compactionStepBytes),
		StepMillis: min(number("segment.ms", math.MaxInt), compactionStepMillis),
	}
	if text, explicit := t.Config["min.cleanable.dirty.ratio"]; explicit {
		c.DirtyRatio, _ = strconv.ParseFloat(text, 64) // checked before it was stored
	}
	return c
}

// StampsAppendTime reports whether records get the broker's time in place of their producer's.
func (t *Topic) StampsAppendTime() bool {
	return strings.EqualFold(t.Config["message.timestamp.type"], "LogAppendTime")
}

// codecNames are in the order of the codecs' numbers.
var codecNames = []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}

// Codec is the one in which the topic stores batches, unless it leaves that to their producers.
func (t *Topic) Codec() (_ batch.Codec, chosen bool) {
	at := slices.Index(codecNames, strings.ToLower(t.Config["compression.type"]))
	return batch.Codec(at), at >= 0
}
