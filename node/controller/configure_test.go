package controller

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func reconfigure(name string, from, to TopicConfig) Command {
	return Command{Configure: &Reconfiguration{Topic: idOf(name), From: from, To: to}}
}

func TestAReconfigurationAppliesOnlyToWhatItSaw(t *testing.T) {
	r := newRig(t, genesisOf(1, 1))
	r.do(create("a", 1, 1))
	first, second, held := TopicConfig{"retention.ms": "1"}, TopicConfig{"segment.ms": "2"}, r.Topic("a")
	changed := r.do(note("a", "k", "text"), grow("a", 2), reconfigure("a", nil, first))
	wantEqual(t, "the loser of a race", r.submit(reconfigure("a", nil, second).Encode()).Err, ErrConfigChanged)
	wantEqual(t, "an unknown topic", r.submit(reconfigure("b", nil, second).Encode()).Err, ErrUnknownTopic)
	names, _ := r.ChangedAfter(changed.Index - 1)
	wantEqual(t, "the journal", names, []string{"a"})
	wantEqual(t, "a topic that was handed out", len(held.Config), 0)
	for range 2 {
		topic, _ := r.TopicOfPartition(2)
		wantEqual(t, "the topic", []any{topic.Config, topic.Notes["k"]}, []any{first, "text"})
		r.restart()
	}
	r.do(reconfigure("a", first, TopicConfig{}), reconfigure("a", nil, second))
}

func TestConfigEdits(t *testing.T) {
	const policy, unclean = "cleanup.policy", "unclean.leader.election.enable"
	both, lossy := TopicConfig{policy: "compact, delete", "segment.ms": "1"}, TopicConfig{unclean: "true"}
	for _, test := range []struct {
		from    TopicConfig
		replace bool
		edit    ConfigEdit
		want    string
	}{
		{both, false, ConfigEdit{SetConfig, policy, "delete"}, "map[cleanup.policy:delete segment.ms:1]"},
		{both, true, ConfigEdit{SetConfig, policy, "delete"}, "map[cleanup.policy:delete]"},
		{both, false, ConfigEdit{DeleteConfig, policy, ""}, "map[segment.ms:1]"},
		{both, false, ConfigEdit{AppendConfig, policy, "DELETE"}, "map[cleanup.policy:compact,delete segment.ms:1]"},
		{both, false, ConfigEdit{SubtractConfig, policy, "compact"}, "map[cleanup.policy:delete segment.ms:1]"},
		{nil, false, ConfigEdit{AppendConfig, policy, "compact,compact"}, "map[cleanup.policy:delete,compact]"},
		{nil, false, ConfigEdit{SubtractConfig, policy, "delete"}, "map[cleanup.policy:]"},
		{nil, false, ConfigEdit{AppendConfig, policy, "keep"}, "the supported values are"},
		{nil, false, ConfigEdit{AppendConfig, policy, strings.Repeat("delete,", 40) + "delete"}, "longer than 256 bytes"},
		{nil, false, ConfigEdit{AppendConfig, "segment.ms", "1"}, "is not a list"},
		{nil, false, ConfigEdit{DeleteConfig, "no.such.config", ""}, "not a config that Tercet knows"},
		{TopicConfig{maxLagName: "5"}, false, ConfigEdit{SetConfig, minLagName, "6"}, "is greater than"},
		{nil, false, ConfigEdit{SetConfig, unclean, "false"}, "map[unclean.leader.election.enable:false]"},
		{nil, false, ConfigEdit{SetConfig, unclean, "true"}, "never changes shard"},
		{lossy, false, ConfigEdit{DeleteConfig, unclean, ""}, "never changes shard"},
		{lossy, true, ConfigEdit{SetConfig, policy, "delete"}, "never changes shard"},
	} {
		before := fmt.Sprint(test.from)
		command, err := (&Topic{Config: test.from}).Reconfigure(ConfigChange{Replace: test.replace, Edits: []ConfigEdit{test.edit}})
		if err == nil {
			wantEqual(t, fmt.Sprint(test), fmt.Sprint(command.To), test.want)
		} else if !errors.Is(err, ErrInvalidConfig) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%v: got %v", test, err)
		}
		wantEqual(t, "the old configs", fmt.Sprint(test.from), before)
	}
}

func TestTheManualListsEveryConfigByItsEffect(t *testing.T) {
	manual, err := os.ReadFile("../../docs/kafka.md")
	must(t, err)
	working, rest, _ := strings.Cut(string(manual), "**have no effect**")
	idle, _, _ := strings.Cut(rest, "\n## ")
	for _, rule := range configRules {
		section := idle
		if rule.role == effective {
			section = working
		}
		if !strings.Contains(section, "`"+rule.name) {
			t.Errorf("docs/kafka.md does not say what %s does", rule.name)
		}
	}
	config := TopicConfig{"cleanup.policy": "compact", "compression.type": "lz4", "flush.ms": "1", "preallocate": "FALSE"}
	wantEqual(t, "inert", config.Inert(), []string{"flush.ms"})
}

func TestAStoredTopicHidesTheOffsetsTopic(t *testing.T) {
	r, command := newRig(t, genesisOf(3, 2)), create(OffsetsTopicName, 1, 1)
	wantEqual(t, "the second partition's shard", r.OffsetsTopic().Partitions[1].Shard, r.Homes()[1].ID)
	_, err := r.Check(command)
	wantEqual(t, "a new topic of that name", err, ErrOffsetsTopic)
	command.Create.Salvaged = true
	_, err = r.Check(command)
	must(t, err)

	r.do(create(OffsetsTopicName, 1, 1)) // as an earlier release proposed it
	r.restart()
	must(t, r.Topic(OffsetsTopicName).CheckWritable())
	wantEqual(t, "hidden", r.OffsetsTopic(), nil)
	r.do(grow(OffsetsTopicName, 2), remove(OffsetsTopicName))
	wantEqual(t, "a write to the built-in one", r.OffsetsTopic().CheckWritable(), ErrOffsetsTopic)
}
