package controller

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxBatchBytes is the most that max.message.bytes can allow.
	MaxBatchBytes = 16 << 20
	// defaultMessageBytes is Kafka's default.
	defaultMessageBytes = 1<<20 + 12
	maxConfigValueBytes = 256

	maxMessageBytesName    = "max.message.bytes"
	minInSyncName          = "min.insync.replicas"
	cleanupName            = "cleanup.policy"
	retentionBytesName     = "retention.bytes"
	retentionMillisName    = "retention.ms"
	uncleanName            = "unclean.leader.election.enable"
	defaultRetentionMillis = 7 * 24 * 60 * 60 * 1000
	unlimited              = "9223372036854775807"
)

// TopicConfig holds the settings that were given for a topic, under Kafka's names.
type TopicConfig map[string]string

// A Setting is the value of one config for a topic.
type Setting struct {
	Name, Value string
	// Explicit is set if the topic's creator gave the value.
	Explicit bool
}

// A configRule says what one config may be. check returns nil, or what was expected.
type configRule struct {
	name, fallback string
	check          func(value string) error
}

// configRules is sorted by name, and docs/kafka.md says what each does. A value that would be a
// broken promise is refused. One that only tunes Kafka's storage, or lets it compact, is kept.
var configRules = []configRule{
	{cleanupName, "delete", listOf("delete", "compact")},
	{"compression.gzip.level", "-1", between(-1, 9)},
	{"compression.lz4.level", "9", between(1, 17)},
	{"compression.type", "producer", oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd")},
	{"compression.zstd.level", "3", between(-131072, 22)},
	{"delete.retention.ms", "86400000", atLeast(0)},
	{"file.delete.delay.ms", "60000", atLeast(0)},
	{"flush.messages", "1", atLeast(1)},
	{"flush.ms", "0", atLeast(0)},
	{"index.interval.bytes", "4096", atLeast(0)},
	{"max.compaction.lag.ms", unlimited, atLeast(1)},
	{maxMessageBytesName, strconv.Itoa(defaultMessageBytes), between(0, MaxBatchBytes)},
	{"message.timestamp.after.max.ms", unlimited, oneOf(unlimited)},
	{"message.timestamp.before.max.ms", unlimited, oneOf(unlimited)},
	{"message.timestamp.type", "CreateTime", oneOf("CreateTime")},
	{"min.cleanable.dirty.ratio", "0.5", fraction},
	{"min.compaction.lag.ms", "0", atLeast(0)},
	{minInSyncName, "", between(1, math.MaxInt32)},
	{"preallocate", "false", oneOf("true", "false")},
	{retentionBytesName, "-1", atLeast(-1)},
	{retentionMillisName, strconv.Itoa(defaultRetentionMillis), atLeast(-1)},
	{"segment.bytes", "1073741824", atLeast(14)},
	{"segment.index.bytes", "10485760", atLeast(4)},
	{"segment.jitter.ms", "0", atLeast(0)},
	{"segment.ms", "604800000", atLeast(1)},
	{uncleanName, "false", oneOf("true", "false")},
}

func ruleIndex(name string) int {
	return slices.IndexFunc(configRules, func(rule configRule) bool { return rule.name == name })
}

// Check refuses unknown names and bad values. It is not part of applying a command, so a release
// can learn new configs without forking from replicas that run an older one.
func (c TopicConfig) Check() error {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		at := ruleIndex(name)
		if at < 0 {
			return fmt.Errorf("%w: %.100q is not a config that Tercet knows", ErrInvalidConfig, name)
		}
		if len(c[name]) > maxConfigValueBytes {
			return fmt.Errorf("%w: %s is longer than %d bytes", ErrInvalidConfig, name, maxConfigValueBytes)
		}
		if err := configRules[at].check(c[name]); err != nil {
			return fmt.Errorf("%w: %s is %q, but %w", ErrInvalidConfig, name, c[name], err)
		}
	}
	return nil
}

// Inert lists the configs that ask for something and do not get it. They must have passed Check.
func (c TopicConfig) Inert() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(name string) bool {
		effective := []string{maxMessageBytesName, minInSyncName, retentionBytesName, retentionMillisName, uncleanName}
		return slices.Contains(effective, name) ||
			strings.EqualFold(c[name], configRules[ruleIndex(name)].fallback)
	})
}

// Settings lists every config, by name.
func (t *Topic) Settings() []Setting {
	settings := make([]Setting, len(configRules))
	for i, rule := range configRules {
		value, explicit := t.Config[rule.name]
		switch {
		case explicit:
		case rule.name == minInSyncName:
			value = strconv.Itoa(t.ReplicationFactor/2 + 1)
		default:
			value = rule.fallback
		}
		settings[i] = Setting{Name: rule.name, Value: value, Explicit: explicit}
	}
	return settings
}

// MaxMessageBytes is the size of the largest batch that the topic takes.
func (t *Topic) MaxMessageBytes() int { return t.number(maxMessageBytesName, defaultMessageBytes) }

// MinInSync is how many replicas the topic wants in sync for a write to be tried, besides the majority
// that a commit needs. As in Kafka, it is at most all of them.
func (t *Topic) MinInSync() int { return min(t.number(minInSyncName, 1), t.ReplicationFactor) }

// Retention is how much of each partition is kept. -1 is no limit.
type Retention struct {
	Millis int64 `json:"millis"`
	Bytes  int64 `json:"bytes"`
}

// Deletes reports whether old records may be deleted, by retention or on request.
func (t *Topic) Deletes() bool {
	policy, explicit := t.Config[cleanupName]
	return !explicit || strings.Contains(strings.ToLower(policy), "delete")
}

// Retention returns the topic's limits.
func (t *Topic) Retention() Retention {
	if !t.Deletes() {
		return Retention{Millis: -1, Bytes: -1}
	}
	return Retention{
		Millis: int64(t.number(retentionMillisName, defaultRetentionMillis)), Bytes: int64(t.number(retentionBytesName, -1)),
	}
}

// unclean reports whether the topic would rather lose messages than wait for a majority.
func (t *Topic) unclean() bool { return strings.EqualFold(t.Config[uncleanName], "true") }

func (t *Topic) number(name string, fallback int) int {
	text, explicit := t.Config[name]
	if !explicit {
		return fallback
	}
	value, _ := strconv.Atoi(text) // checked before it was stored
	return value
}

func atLeast(least int64) func(string) error { return between(least, math.MaxInt64) }

func between(least, most int64) func(string) error {
	return func(value string) error {
		if number, err := strconv.ParseInt(value, 10, 64); err != nil || number < least || number > most {
			return fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		return nil
	}
}

func fraction(value string) error {
	if number, err := strconv.ParseFloat(value, 64); err == nil && number >= 0 && number <= 1 {
		return nil
	}
	return errors.New("must be a number from 0 to 1")
}

func oneOf(allowed ...string) func(string) error {
	return func(value string) error {
		if !slices.ContainsFunc(allowed, func(a string) bool { return strings.EqualFold(a, value) }) {
			return fmt.Errorf("the supported values are: %s", strings.Join(allowed, ", "))
		}
		return nil
	}
}

func listOf(allowed ...string) func(string) error {
	return func(value string) error {
		for item := range strings.SplitSeq(value, ",") {
			if err := oneOf(allowed...)(strings.TrimSpace(item)); err != nil {
				return err
			}
		}
		return nil
	}
}
