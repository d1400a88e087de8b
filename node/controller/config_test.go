package controller

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestConfigsAreChecked(t *testing.T) {
	m := NewMachine(genesisOf(1, 1))
	for name, values := range map[string]struct{ good, bad []string }{
		"cleanup.policy":   {[]string{"compact", "delete, compact", ""}, []string{"delete,", "keep"}},
		"compression.type": {[]string{"zstd", "GZIP"}, []string{"brotli"}},
		"max.message.bytes": {
			[]string{"0", "16777216"}, []string{"-1", "16777217", "1k", " 1", strings.Repeat("0", 257)},
		},
		"message.timestamp.type":                {[]string{"CreateTime", "LogAppendTime"}, []string{"Now"}},
		"message.timestamp.after.max.ms":        {[]string{unlimited}, []string{"3600000"}},
		"max.decompressed.message.bytes":        {[]string{"134217728", "2147483647"}, []string{"1000"}},
		"remote.storage.enable":                 {[]string{"false"}, []string{"true"}},
		"leader.replication.throttled.replicas": {[]string{"", "*", "0:1, 1:2"}, []string{"0", "a:b"}},
		"message.format.version":                {[]string{"3.0-IV1"}, nil},
		"min.cleanable.dirty.ratio":             {[]string{"0", "0.25", "1"}, []string{"-0.1", "1.1", "NaN"}},
		"min.insync.replicas":                   {[]string{"1", "9"}, []string{"0", "2147483648"}},
		"retention.ms":                          {[]string{"-1", unlimited}, []string{"-2", unlimited + "0"}},
		"unclean.leader.election.enable":        {[]string{"false", "true"}, []string{"1"}},
		"no.such.config":                        {nil, []string{"1"}},
	} {
		for _, value := range slices.Concat(values.good, values.bad) {
			command := create("a", 1, 1)
			command.Create.Config = TopicConfig{name: value}
			_, err := m.Check(command)
			refused := errors.Is(err, ErrInvalidConfig) && strings.Contains(err.Error(), name)
			if bad := slices.Contains(values.bad, value); bad && !refused || !bad && err != nil {
				t.Errorf("%s=%q: got %v", name, value, err)
			}
		}
	}
}

// A replica on an older release must not fork from those that know a new config.
func TestApplyKeepsConfigsThatItDoesNotKnow(t *testing.T) {
	r, command := newRig(t, genesisOf(1, 1)), create("a", 1, 1)
	command.Create.Config = TopicConfig{"from.a.later.release": "1"}
	r.do(command)
	wantEqual(t, "the config", r.Topic("a").Config, command.Create.Config)
}

// Tools copy a topic by describing it and creating another with the same values.
func TestDescribedSettingsAreSortedAndValid(t *testing.T) {
	topic := Topic{ReplicationFactor: 3, Config: TopicConfig{"max.message.bytes": "77"}}
	copied, names := TopicConfig{}, []string{}
	for _, s := range topic.Settings() {
		copied[s.Name], names = s.Value, append(names, s.Name)
		wantEqual(t, s.Name+" is explicit", s.Explicit, s.Name == "max.message.bytes")
	}
	must(t, copied.Check())
	wantEqual(t, "sorted", slices.IsSorted(names), true)
	wantEqual(t, "a given value", copied["max.message.bytes"], "77")
	wantEqual(t, "a derived value", copied["min.insync.replicas"], "2")
	wantEqual(t, "limits", []int{topic.MaxMessageBytes(), new(Topic).MaxMessageBytes()}, []int{77, 1048588})
}

func TestMinInSyncIsWhatWasSetUpToAll(t *testing.T) {
	for _, test := range []struct {
		replicas int
		set      string
		want     int
	}{{1, "", 1}, {3, "", 1}, {3, "1", 1}, {3, "9", 3}, {3, "3", 3}, {5, "4", 4}, {1, "2", 1}} {
		topic := Topic{ReplicationFactor: test.replicas}
		if test.set != "" {
			topic.Config = TopicConfig{"min.insync.replicas": test.set}
		}
		wantEqual(t, fmt.Sprint(test), topic.MinInSync(), test.want)
	}
}

func TestRetentionFollowsTheConfigs(t *testing.T) {
	const week = 7 * 24 * 3600 * 1000
	for _, test := range []struct {
		config TopicConfig
		want   Retention
	}{
		{nil, Retention{Millis: week, Bytes: -1}},
		{TopicConfig{"retention.ms": "-1", "retention.bytes": "5"}, Retention{Millis: -1, Bytes: 5}},
		{TopicConfig{"cleanup.policy": "", "retention.ms": "5"}, Retention{Millis: -1, Bytes: -1}},
		{TopicConfig{"cleanup.policy": "compact", "retention.ms": "5"}, Retention{Millis: -1, Bytes: -1}},
		{TopicConfig{"cleanup.policy": "compact, DELETE", "retention.ms": "5"}, Retention{Millis: 5, Bytes: -1}},
	} {
		wantEqual(t, fmt.Sprint(test.config), (&Topic{Config: test.config}).Retention(), test.want)
	}
}
