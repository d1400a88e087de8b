package scenario

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
	"pgregory.net/rapid"
)

const (
	head  = "description = 'A test.'\n"
	crash = "[[fault]]\nkind = 'crash'\ntarget = 'any'\nfor = '1s'\n"

	rocket     = "workload.rocketmq.enabled = true\n"
	amqp       = "workload.amqp.enabled = true\n"
	twoServers = "workload.rocketmq.name_servers = 2\n"
	names      = "[[fault]]\ntarget = 'name-server'\nfor = '1s'\n"
)

func TestMistakesNameTheirLineAndKey(t *testing.T) {
	for source, want := range map[string]string{
		"nodes = 3":                                                 "1: description: is missing",
		head + "nodes = = 3":                                        "2: nodes: ",
		head + "nodes =\u00a03":                                     "2: nodes: the line has a no-break space",
		head + "[world\n":                                           "2: [world: ",
		head + "nodes = 3\nnodes = 5":                               "3: nodes: ",
		head + "noodles = 3":                                        "2: noodles: unknown key; the nearest is nodes,",
		head + "nodes = 'three'":                                    "2: nodes: cannot decode",
		head + "nodes = 0":                                          "2: nodes: is 0, but must be from 1 to 64",
		head + "nodes = 70":                                         "2: nodes: is 70",
		head + "duration = 'long'":                                  `2: duration: "long" is not a duration`,
		head + "duration = 5":                                       "2: duration: ",
		head + "duration = true":                                    "2: duration: ",
		head + "fault = 1":                                          "2: fault: ",
		head + "\nworld.busy_percent = nan":                         "3: world.busy_percent: is NaN",
		head + "\nsettings = { tail_bytes = -1 }":                   "3: settings.tail_bytes: is -1",
		head + "[workload]\ntopic = 1":                              "3: workload.topic: unknown key; the nearest is workload.topics,",
		head + "[workload]\ngroups = 1\ntopics = 99":                "4: workload.topics: is 99",
		head + "[workload]\nreplication_factor = 10":                "3: workload.replication_factor: is 10",
		head + crash + "[[fault]]\nkind = 'flood'":                  `7: fault.kind: is "flood", but must be one of ["crash"`,
		head + crash + "[[fault]]\nkind = 'pause'":                  `6: fault.target: is ""`,
		head + crash + "at = '2m'\n" + crash:                        "6: fault.at: is 2m0s",
		head + crash + "evry = '1s'":                                "6: fault.evry: unknown key; the nearest is fault.every,",
		head + crash + "nodes = 3":                                  "6: fault.nodes: unknown key; the nearest is nodes, outside this table",
		"\ufeff" + head + crash + "at = '2 min'":                    "6: fault.at: is 2m0s",
		head + crash + "times = 'many'":                             "6: fault.times: cannot decode",
		head + crash + "times = 3":                                  "6: fault.times: needs the key every",
		head + "[expect]\nsends_resume = '1s'":                      "3: expect.sends_resume: needs workload.rocketmq.enabled",
		head + rocket + "expect.at_least.miracles = 1":              `3: expect.at_least.miracles: is "miracles"`,
		head + rocket + "workload.rocketmq.groups = 9":              "3: workload.rocketmq.groups: is 9",
		head + "expect.at_least.confirms = 1":                       "2: expect.at_least.confirms: needs workload.amqp.enabled",
		head + amqp + "workload.amqp.workers = 0":                   "3: workload.amqp.workers: is 0",
		head + amqp + "workload.amqp.overflow = 'spill'":            `3: workload.amqp.overflow: is "spill"`,
		head + "[[fault]]\nkind = 'reset'\ntarget = 'queue-leader'": "4: fault.target: needs workload.amqp.enabled",
		head + names + "kind = 'crash'":                             "3: fault.target: needs workload.rocketmq.enabled",
		head + rocket + twoServers + names + "kind = 'wipe'":        `7: fault.kind: is "wipe"`,
		head + "fault = [\n{kind = 'crash', target=''}]":            "3: fault.target: ",
	} {
		_, err := Parse("x.toml", []byte(source))
		if err == nil || !strings.HasPrefix(err.Error(), "x.toml:"+want) {
			t.Errorf("%q:\n got %v\nwant x.toml:%s", source, err, want)
		}
	}
}

func TestDamagedFilesAreAcceptedOrLocated(t *testing.T) {
	valid := head + "nodes = 3\n[world]\nlatency = '1ms'\n" + crash
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(0, len(valid)-1).Draw(t, "at")
		source := valid[:at] + rapid.StringMatching(`[\[\]{}=.'"\n a1-]{0,3}`).Draw(t, "text") + valid[at+1:]
		if _, err := Parse("x.toml", []byte(source)); err != nil && strings.HasPrefix(err.Error(), "x.toml: ") {
			t.Fatalf("no line in %v", err)
		}
	})
}

func TestFileFixesOnlyItsOwnKeys(t *testing.T) {
	s, err := Parse("x.toml", []byte(head+"world.latency = '7ms'\nworkload.replication_factor = 3\n"+crash))
	if err != nil {
		t.Fatal(err)
	}
	diskLatencies := map[Duration]bool{}
	for seed := range uint64(50) {
		plan, err := s.Plan(seed)
		if err != nil || plan.World.Latency.Duration != 7*time.Millisecond || plan.Nodes < 3 || len(plan.Faults) != 1 {
			t.Fatalf("seed %d: %+v, %v", seed, plan, err)
		}
		diskLatencies[plan.World.DiskLatency] = true
	}
	if len(diskLatencies) < 2 {
		t.Fatal("the seed drew nothing")
	}
}

func TestOnlyMixesTurnProtocolsOnUnasked(t *testing.T) {
	file, err := Parse("x.toml", []byte(head))
	if err != nil {
		t.Fatal(err)
	}
	type share struct{ least, most int }
	for s, shares := range map[*Scenario]map[string]share{
		file:        {"RocketMQ": {}, "AMQP": {}, "transactional": {}},
		Mix():       {"RocketMQ": {35, 65}, "AMQP": {12, 38}, "transactional": {12, 38}},
		RocketMix(): {"RocketMQ": {100, 100}, "AMQP": {}, "transactional": {}},
		AMQPMix():   {"RocketMQ": {4, 22}, "AMQP": {100, 100}, "transactional": {}},
		TxnMix():    {"RocketMQ": {4, 22}, "AMQP": {}, "transactional": {100, 100}},
	} {
		counts := map[string]int{}
		for seed := range uint64(100) {
			plan, _ := s.Plan(seed)
			if plan.Workload.RocketMQ.Enabled {
				counts["RocketMQ"]++
			}
			if plan.Workload.AMQP.Enabled {
				counts["AMQP"]++
			}
			if plan.Workload.Txn.Enabled {
				counts["transactional"]++
			}
		}
		for protocol, want := range shares {
			if count := counts[protocol]; count < want.least || count > want.most {
				t.Errorf("%d of 100 seeds of %s have %s clients, want %d to %d", count, s.Name, protocol, want.least, want.most)
			}
		}
	}
}

// A trace prints its plan, which must be a scenario file that says the same.
func TestMixPlansAreValidScenarioFiles(t *testing.T) {
	kinds, sizes := map[Kind]bool{}, map[int]bool{}
	for seed := range uint64(300) {
		plan, _ := []*Scenario{Mix(), Mix(), MembershipMix()}[seed%3].Plan(seed)
		source, err := toml.Marshal(plan)
		if err != nil {
			t.Fatal(err)
		}
		s, err := Parse("x.toml", source)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if !reflect.DeepEqual(s.fixed, plan) {
			t.Fatalf("seed %d:\n got %+v\nwant %+v", seed, s.fixed, plan)
		}
		sizes[plan.Nodes] = true
		for _, fault := range plan.Faults {
			kinds[fault.Kind] = true
		}
	}
	// An unclean recovery excuses losses, so it has scenarios of its own.
	if kinds[Recover] || len(kinds) != len(Kinds)-1 || !reflect.DeepEqual(sizes, map[int]bool{1: true, 3: true, 5: true}) {
		t.Fatalf("the mix drew only %v and %v", kinds, sizes)
	}
}
