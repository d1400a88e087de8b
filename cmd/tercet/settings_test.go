package main

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"pgregory.net/rapid"

	"tercet/node"
)

// load reads settings from flags, "NAME=value" variables and the text of a file, each of which
// may be empty.
func load(t *testing.T, arguments, variables, file string) (*settings, error) {
	t.Chdir(t.TempDir())
	env := map[string]string{}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	if file != "" {
		env["TERCET_CONFIG"] = "t.toml"
		if err := os.WriteFile("t.toml", []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	addSettingFlags(flags)
	if err := flags.Parse(strings.Fields(arguments)); err != nil {
		t.Fatal(err)
	}
	return loadSettings(flags, func(name string) string { return env[name] })
}

func mustLoad(t *testing.T, arguments, variables, file string) *settings {
	t.Helper()
	s, err := load(t, arguments, variables, file)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestNoSettingsGiveTheDefaultNode(t *testing.T) {
	s := mustLoad(t, "", "", "")
	want := node.DefaultConfig()
	want.AMQPAddress = "127.0.0.1:5672"
	want.RocketMQAddress, want.RocketMQAdvertised, want.NameServerAddress = "127.0.0.1:10911", "127.0.0.1:10911", "127.0.0.1:9876"
	if got := s.nodeConfig(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if s.dataDir != "data" || s.httpAddress() != "127.0.0.1:15672" ||
		s.logLevel != slog.LevelInfo || s.logJSON {
		t.Errorf("got %+v", s)
	}
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	s := mustLoad(t, "--rack flag", "TERCET_RACK=variable TERCET_DATA_DIR=variable TERCET_MEMORY=", `
		rack = "file"
		data-dir = "file"
		memory = "2GiB" # The empty variable does not count.
		default-partitions = 8
		auto-create-topics = false
		log-format = "json"
		log-level = "debug"`)
	config := s.nodeConfig()
	got := fmt.Sprintln(config.Rack, s.dataDir, config.TailBytes>>20, config.PendingBytes>>20,
		config.DefaultPartitions, config.AutoCreateTopics, s.logJSON, s.logLevel)
	if want := "flag variable 256 512 8 false true DEBUG\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAddresses(t *testing.T) {
	for arguments, want := range map[string]string{
		"--port-offset 2 --node-id 7": "127.0.0.1:9094 127.0.0.1:9094 127.0.0.1:7402 map[7:127.0.0.1:7402]",
		"--host ::1":                  "[::1]:9092 [::1]:9092 [::1]:7400 map[1:[::1]:7400]",
		"--host 0.0.0.0 --allow-anonymous --advertise b --port-offset 1 --node-id 2 --cluster 1=a:1,2=b:7777": "" +
			"0.0.0.0:9093 b:9093 0.0.0.0:7777 map[1:a:1 2:b:7777]",
	} {
		c := mustLoad(t, arguments, "", "").nodeConfig()
		got := fmt.Sprintln(c.KafkaAddress, c.KafkaAdvertised, c.PeerAddress, c.Cluster)
		if got != want+"\n" {
			t.Errorf("%s: got %q, want %q", arguments, got, want)
		}
	}
}

func TestMistakesAreRefusedWithTheirSource(t *testing.T) {
	for _, test := range []struct{ arguments, variables, file, want string }{
		{arguments: "--data-dir=", want: `--data-dir: cannot use "": give a directory`},
		{arguments: "--host localhost", want: `--host: cannot use "localhost": give an IP`},
		{arguments: "--host 0.0.0.0", want: "--host: clients cannot connect to 0.0.0.0; add --advertise"},
		{arguments: "--advertise a:9092", want: "without a port"},
		{arguments: "--advertise ::", want: "that clients can reach"},
		{arguments: "--port-offset 49864", want: "from 0 to 49863"},
		{arguments: "--node-id 0", want: "from 1 to 65535"},
		{arguments: "--cluster 1=a:1", want: "add --node-id"},
		{arguments: "--cluster 1=a:1 --node-id 2", want: "--node-id: node 2 is not in the cluster"},
		{arguments: "--cluster 1=a:1 --node-id 1", want: "add --host"},
		{arguments: "--cluster 1=localhost:9092 --node-id 1", want: "port for clients"},
		{arguments: "--cluster 1=a", want: "as ID=HOST:PORT"},
		{arguments: "--cluster x=a:1", want: "for the id"},
		{arguments: "--cluster 1=a:0", want: "for the port"},
		{arguments: "--cluster 1=a:1,1=b:1", want: "repeats"},
		{arguments: "--cluster 1=a:1,2=a:01", want: "repeats"},
		{arguments: "--memory 255MiB", want: "at least 256MiB"},
		{arguments: "--memory 1parsec", want: "such as 512MiB"},
		{arguments: "--memory 99999999999TiB", want: "such as 512MiB"},
		{arguments: "--memory 1,5GiB", want: "with no comma"},
		{arguments: "--segment-size 2GiB", want: "at most 1GiB"},
		{arguments: "--segment-size 1KiB", want: "at least 64KiB"},
		{arguments: "--repair-rate 0", want: "such as 512MiB"},
		{arguments: "--disk-reserve 1", want: "at least 1MiB"},
		{arguments: "--scrub-interval 1M", want: "such as 24h"},
		{arguments: "--flush never", want: "use sync"},
		{arguments: "--join a:1", want: "add --node-id"},
		{arguments: "--node-id 4 --join a", want: "as HOST:PORT"},
		{arguments: "--node-id 4 --join 1=a:7400", want: "as HOST:PORT"},
		{arguments: "--node-id 4 --join a:0", want: "for the port"},
		{arguments: "--node-id 4 --join 192.0.2.1:7400", want: "add --host"},
		{arguments: "--node-id 1 --join a:1 --cluster 1=127.0.0.1:7400", want: "not both"},
		{arguments: "--rebuild-after 1s", want: "from 5s"},
		{arguments: "--nameservers a:1,b:2", want: "with ';' between"},
		{arguments: "--nameserver-heartbeat 1ms", want: "from 100ms to 10m"},
		{arguments: "--rocketmq-delay-levels 367d", want: "such as '1s 30s 2m 24h'"},
		{arguments: "--offset-retention 7", want: "such as 168h"},
		{arguments: "--offset-retention 5ms", want: "from 1s"},
		{arguments: "--consumer-session-timeout 0", want: "from 1s to 30m"},
		{arguments: "--amqp-ack-timeout 0s", want: "from 1s"},
		{arguments: "--amqp-vhosts ,", want: "with ',' between"},
		{arguments: "--rocketmq-cluster a/b", want: "letters, digits"},
		{arguments: "--node-id 1 --cluster 1=127.0.0.1:9876", want: "port for clients"},
		{arguments: "--config absent.toml", want: "absent.toml: no such file"},
		{variables: "TERCET_LOG_LEVEL=loud", want: `TERCET_LOG_LEVEL: cannot use "loud"`},
		{variables: "TERCET_AUTO_CREATE_TOPICS=maybe", want: "use true or false"},
		{file: "# Comment\n\nlog-format = 'xml'", want: `t.toml:3: log-format: cannot use "xml"`},
		{file: "\nnode-id = 0", arguments: "--node-id 1", want: "t.toml:2: node-id"},
		{file: "\nhost = '::'", want: "t.toml:2: host: clients cannot"},
		{file: "rack = 'a'\ndata_dir = 'b'", want: `t.toml:2: unknown key "data_dir"`},
		{file: "\n[serve]\nrack = 'a'", want: `t.toml:2: the file has no tables, so remove "[serve]"`},
		{file: "\nrack = ['a']", want: "t.toml:2: rack: give a string"},
		{file: "\nrack.name = 'a'", want: `t.toml:2: unknown key "rack.name"; the nearest is rack`},
		{file: "rack = 'a'\nrack = 'b'", want: "t.toml:2: "},
		{file: "\n\nrack = a", want: "t.toml:3: "},
		{file: strings.Repeat("#", maxConfigBytes+1), want: "is larger than"},
	} {
		_, err := load(t, test.arguments, test.variables, test.file)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

func TestAClusterSurvivesBeingWrittenOut(t *testing.T) {
	hosts := rapid.SampledFrom([]string{"10.0.0.1", "[::1]", "tercet-0.tercet.svc"})
	rapid.Check(t, func(r *rapid.T) {
		want := map[int32]string{}
		var entries []string
		ids := rapid.SliceOfNDistinct(rapid.Int32Range(1, node.MaxNodeID), 1, 9, rapid.ID)
		for _, id := range ids.Draw(r, "ids") {
			want[id] = fmt.Sprintf("%s:%d", hosts.Draw(r, "host"), id)
			entries = append(entries, fmt.Sprintf("%d=%s", id, want[id]))
		}
		if got, err := parseCluster(strings.Join(entries, ", ")); err != nil || !maps.Equal(got, want) {
			r.Fatalf("got %v, %v", got, err)
		}
	})
}

func TestEveryOptionIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, o := range options {
		if !strings.Contains(string(manual), "`--"+o.name) {
			t.Errorf("docs/configuration.md does not mention --%s", o.name)
		}
	}
}
