package controller

import (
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
	minLagName             = "min.compaction.lag.ms"
	maxLagName             = "max.compaction.lag.ms"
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
	// Explicit is set if the value was given for this topic.
	Explicit bool
	Type     ConfigType
	// BrokerName is the name under which a Kafka broker has the Default, if it has.
	BrokerName, Default string
}

// Check refuses unknown names and bad values. It is not part of applying a command, so a release
// can learn new configs without forking from replicas that run an older one.
func (c TopicConfig) Check() error {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		rule, err := ruleFor(name)
		if err != nil {
			return err
		}
		if len(c[name]) > maxConfigValueBytes {
			return errTooLong(name)
		}
		if err := rule.check(c[name]); err != nil {
			return fmt.Errorf("%w: %s is %q, but %w", ErrInvalidConfig, name, c[name], err)
		}
	}
	if t := (Topic{Config: c}); t.number(minLagName, 0) > t.number(maxLagName, math.MaxInt) {
		return fmt.Errorf("%w: %s is greater than %s", ErrInvalidConfig, minLagName, maxLagName)
	}
	return nil
}

func errTooLong(name string) error {
	return fmt.Errorf("%w: %s is longer than %d bytes", ErrInvalidConfig, name, maxConfigValueBytes)
}

// Inert lists the configs that ask for something and do not get it.
func (c TopicConfig) Inert() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(name string) bool {
		rule, err := ruleFor(name)
		return err == nil && (rule.role == effective || strings.EqualFold(c[name], rule.fallback))
	})
}

// Settings lists every config, by name.
func (t *Topic) Settings() []Setting {
	settings := make([]Setting, 0, len(configRules))
	for _, rule := range configRules {
		s := Setting{Name: rule.name, Type: rule.kind, BrokerName: rule.brokerName, Default: rule.fallback}
		if rule.name == minInSyncName {
			s.Default = strconv.Itoa(t.ReplicationFactor/2 + 1)
		}
		if s.Value, s.Explicit = t.Config[rule.name]; !s.Explicit {
			s.Value = s.Default
		}
		if s.Explicit || rule.role != unlisted {
			settings = append(settings, s)
		}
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
