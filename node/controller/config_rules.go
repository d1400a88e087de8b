package controller

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tercet/storage/batch"
)

// A ConfigType is the type of a config's value, by Kafka's number for it.
type ConfigType int8

// The types that configs have.
const (
	BooleanConfig ConfigType = 1
	StringConfig  ConfigType = 2
	IntConfig     ConfigType = 3
	ShortConfig   ConfigType = 4
	LongConfig    ConfigType = 5
	DoubleConfig  ConfigType = 6
	ListConfig    ConfigType = 7
)

type configRole int

const (
	// An effective config does something here.
	effective configRole = iota
	// An inert config tunes something that Tercet does not have.
	inert
	// An unlisted config is inert, and is reported only where it is set, since Kafka 4 hides it or has dropped it.
	// Mirrors of older clusters copy those.
	unlisted
)

// A configRule says what one config may be.
type configRule struct {
	name, brokerName, fallback string
	role                       configRole
	domain
}

// A domain is a set of values. check returns nil, or what was expected.
type domain struct {
	kind  ConfigType
	check func(value string) error
}

const (
	noRemoteStorage  = "Tercet has no remote storage"
	noTimestampCheck = "Tercet does not check records' timestamps"
)

// configRules is sorted by name, and docs/kafka.md says what each does. A value that would be a
// broken promise is refused.
var configRules = []configRule{
	{cleanupName, "log.cleanup.policy", "delete", effective, listOf(oneOf("delete", "compact").check)},
	{"compression.gzip.level", "compression.gzip.level", "-1", inert, between(-1, 9)},
	{"compression.lz4.level", "compression.lz4.level", "9", inert, between(1, 17)},
	{"compression.type", "compression.type", "producer", effective, oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd")},
	{"compression.zstd.level", "compression.zstd.level", "3", inert, between(-131072, 22)},
	{"delete.retention.ms", "log.cleaner.delete.retention.ms", "86400000", effective, atLeast(0)},
	{"errors.deadletterqueue.group.enable", "", "false", inert, boolean},
	{"file.delete.delay.ms", "log.segment.delete.delay.ms", "60000", inert, atLeast(0)},
	{"flush.messages", "log.flush.interval.messages", "1", inert, atLeast(1)},
	{"flush.ms", "log.flush.interval.ms", "0", inert, atLeast(0)},
	{"follower.replication.throttled.replicas", "", "", inert, listOf(checkThrottled)},
	{"index.interval.bytes", "log.index.interval.bytes", "4096", inert, atLeast(0).as(IntConfig)},
	{"internal.segment.bytes", "", "", unlisted, between(0, math.MaxInt32)},
	{"leader.replication.throttled.replicas", "", "", inert, listOf(checkThrottled)},
	{"local.retention.bytes", "log.local.retention.bytes", "-2", inert, atLeast(-2)},
	{"local.retention.ms", "log.local.retention.ms", "-2", inert, atLeast(-2)},
	{maxLagName, "log.cleaner.max.compaction.lag.ms", unlimited, effective, atLeast(1)},
	{
		"max.decompressed.message.bytes", "max.decompressed.message.bytes", strconv.Itoa(batch.MaxDecompressedBytes), inert,
		between(batch.MaxDecompressedBytes, math.MaxInt32).because("Tercet's limit is fixed, and is on the whole batch"),
	},
	{maxMessageBytesName, "message.max.bytes", strconv.Itoa(defaultMessageBytes), effective, between(0, MaxBatchBytes)},
	{"message.downconversion.enable", "", "", unlisted, boolean},
	{"message.format.version", "", "", unlisted, domain{StringConfig, func(string) error { return nil }}},
	{
		"message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", unlimited, effective,
		oneOf(unlimited).as(LongConfig).because(noTimestampCheck),
	},
	{
		"message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", unlimited, effective,
		oneOf(unlimited).as(LongConfig).because(noTimestampCheck),
	},
	{"message.timestamp.type", "log.message.timestamp.type", "CreateTime", effective, oneOf("CreateTime", "LogAppendTime")},
	{"min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", "0.5", effective, domain{DoubleConfig, checkFraction}},
	{minLagName, "log.cleaner.min.compaction.lag.ms", "0", effective, atLeast(0)},
	{minInSyncName, minInSyncName, "", effective, between(1, math.MaxInt32)},
	{"preallocate", "log.preallocate", "false", inert, boolean},
	{"remote.copy.lag.bytes", "log.remote.copy.lag.bytes", "-1", inert, atLeast(-1)},
	{"remote.copy.lag.ms", "log.remote.copy.lag.ms", "0", inert, atLeast(-1)},
	{"remote.log.copy.disable", "", "false", inert, boolean},
	{"remote.log.delete.on.disable", "", "false", inert, boolean},
	{"remote.storage.enable", "", "false", effective, oneOf("false").as(BooleanConfig).because(noRemoteStorage)},
	{retentionBytesName, "log.retention.bytes", "-1", effective, atLeast(-1)},
	{retentionMillisName, "log.retention.ms", strconv.Itoa(defaultRetentionMillis), effective, atLeast(-1)},
	{"segment.bytes", "log.segment.bytes", "1073741824", effective, atLeast(14).as(IntConfig)},
	{"segment.index.bytes", "log.index.size.max.bytes", "10485760", inert, atLeast(4).as(IntConfig)},
	{"segment.jitter.ms", "log.roll.jitter.ms", "0", inert, atLeast(0)},
	{"segment.ms", "log.roll.ms", "604800000", effective, atLeast(1)},
	{uncleanName, uncleanName, "false", effective, boolean},
}

func ruleFor(name string) (configRule, error) {
	at := slices.IndexFunc(configRules, func(rule configRule) bool { return rule.name == name })
	if at < 0 {
		return configRule{}, fmt.Errorf("%w: %.100q is not a config that Tercet knows", ErrInvalidConfig, name)
	}
	return configRules[at], nil
}

var boolean = oneOf("true", "false").as(BooleanConfig)

func (d domain) as(kind ConfigType) domain { return domain{kind, d.check} }

// because explains why the domain is narrower than Kafka's.
func (d domain) because(reason string) domain {
	return domain{d.kind, func(value string) error {
		if err := d.check(value); err != nil {
			return fmt.Errorf("%w (%s)", err, reason)
		}
		return nil
	}}
}

func atLeast(least int64) domain { return between(least, math.MaxInt64).as(LongConfig) }

func between(least, most int64) domain {
	return domain{IntConfig, func(value string) error {
		if number, err := strconv.ParseInt(value, 10, 64); err != nil || number < least || number > most {
			return fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		return nil
	}}
}

func oneOf(allowed ...string) domain {
	return domain{StringConfig, func(value string) error {
		if !containsFold(allowed, value) {
			return fmt.Errorf("the supported values are: %s", strings.Join(allowed, ", "))
		}
		return nil
	}}
}

func listOf(check func(item string) error) domain {
	return domain{ListConfig, func(value string) error {
		for _, item := range splitList(value) {
			if err := check(item); err != nil {
				return err
			}
		}
		return nil
	}}
}

func checkFraction(value string) error {
	if number, err := strconv.ParseFloat(value, 64); err == nil && number >= 0 && number <= 1 {
		return nil
	}
	return errors.New("must be a number from 0 to 1")
}

var throttledReplica = regexp.MustCompile(`^(\*|\d+:\d+)$`)

func checkThrottled(item string) error {
	if !throttledReplica.MatchString(item) {
		return errors.New("must be * or a list of PARTITION:NODE")
	}
	return nil
}

func splitList(value string) []string {
	if strings.TrimSpace(value) == "" {
		return nil
	}
	items := strings.Split(value, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

func containsFold(items []string, wanted string) bool {
	return slices.ContainsFunc(items, func(item string) bool { return strings.EqualFold(item, wanted) })
}
