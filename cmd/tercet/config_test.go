package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"tercet/spelling"
)

func TestTheSampleFileHasEveryKeyWithItsDefault(t *testing.T) {
	const sample = "../../deploy/tercet.toml"
	if assignments, err := readConfigFile(sample); err != nil || len(assignments) > 0 {
		t.Fatalf("as it is shipped, the file gives %v, %v", assignments, err)
	}
	text, _ := os.ReadFile(sample)
	path := filepath.Join(t.TempDir(), "all.toml")
	if err := os.WriteFile(path, regexp.MustCompile(`(?m)^#(\w)`).ReplaceAll(text, []byte("$1")), 0o600); err != nil {
		t.Fatal(err)
	}
	assignments, err := readConfigFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, o := range options {
		found := slices.IndexFunc(assignments, func(a assignment) bool { return a.option.name == o.name })
		comment := regexp.MustCompile(`(?m)^# (.+)\n#` + o.name + ` = `).FindSubmatch(text)
		if found < 0 || comment == nil {
			t.Errorf("the file lacks %s, or a comment above it", o.name)
			continue
		}
		switch value, isExample := assignments[found].text, strings.HasSuffix(string(comment[1]), "Example:"); {
		case isExample != (o.initial == ""):
			t.Errorf("%s: its comment must end in \"Example:\" just if it has no default", o.name)
		case !isExample && value != o.initial:
			t.Errorf("%s is %q, but its default is %q", o.name, value, o.initial)
		case !strings.HasSuffix(o.name, "secret-file"): // which is read at once
			if err := o.set(&settings{}, value); err != nil {
				t.Errorf("%s: %v", o.name, err)
			}
		}
	}
}

func TestSpellingsOfOneFileMeanTheSame(t *testing.T) {
	const plain = `memory = "4GiB"
		repair-rate = "64MiB"
		offset-retention = "336h"
		amqp-ack-timeout = "1m30s"
		node-id = 4
		join = "127.0.0.1:7400,127.0.0.2:7400"
		amqp-vhosts = "/,orders"
		nameservers = "a:1;b:2"
		rocketmq-delay-levels = "1s 24h"`
	const loose = `memory = "4G"
		repair-rate = "64 MiB/s"
		offset-retention = "2 weeks"
		amqp-ack-timeout = "90 s"
		node-id = "4"
		join = ["127.0.0.1:7400", "127.0.0.2:7400"]
		amqp-vhosts = ["/", "orders"]
		nameservers = ["a:1", "b:2"]
		rocketmq-delay-levels = "1 s 1d"`
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	want := mustLoad(t, "", "", plain).nodeConfig()
	for _, file := range []string{loose, "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), wide} {
		if got := mustLoad(t, "", "", file).nodeConfig(); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, want %+v", file, got, want)
		}
	}
}

func TestAnUnknownKeyPointsToOurs(t *testing.T) {
	for line, want := range map[string]string{
		"memroy = '1G'":                           `unknown key "memroy"; the nearest is memory`,
		"data_dir = 'b'":                          "the nearest is data-dir",
		"partitions = 3":                          "the nearest is default-partitions",
		"node.id = 1":                             `unknown key "node.id"; the nearest is node-id`,
		"log.retention.hours = 168":               `"log.retention.hours"; Tercet has nothing for this setting of Kafka's, since retention belongs to each topic`,
		"'log.retention.hours' = 168":             "retention.ms",
		"advertised.listeners=PLAINTEXT://a:9092": "for this setting of Kafka's, use advertise (it takes one host without a port)",
		"listeners=PLAINTEXT://:9092":             "Kafka's, use host",
		"listeners.tcp.default = 5672":            "RabbitMQ's, use port-offset",
		"log.cleaner.dedupe.buffer.size = 1":      "use memory",
		"vm_memory_high_watermark.relative = 0.6": "RabbitMQ's, use memory",
		"flushDiskType = ASYNC_FLUSH":             "RocketMQ's, use flush",
		"namesrvAddr=a:9876;b:9876":               "RocketMQ's, use nameservers",
		"KAFKA_NUM_PARTITIONS: 3":                 "use default-partitions",
		"[log]\nlevel = 'info'":                   `remove "[log]"; unknown key "log.level"; the nearest is log-level`,
		"[ssl_options]\nkeyfile = 'a'":            "use tls-key",
		"config = 'b.toml'":                       "cannot include another",
		"memory = 4GiB":                           `write memory = "VALUE"`,
		"memory: '4GiB'":                          `write memory = "VALUE"`,
		`data-dir = "C:\Users"`:                   "in single quotes",
		"amqp-vhosts = ['a,b']":                   `with no "," in it`,
		"memory =\u00a0'4GiB'":                    "a no-break space",
		"memory = “4GiB”":                         "curly quotes",
		"'' = 1":                                  `unknown key ""`,
	} {
		_, err := load(t, "", "", "rack = 'a'\n"+line)
		if err == nil || !strings.HasPrefix(err.Error(), "t.toml:2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestEveryFamiliarNameIsFoundAndLeadsSomewhere(t *testing.T) {
	commands := regexp.MustCompile(`'tercet ([a-z ]*[a-z])( --help)?'`)
	for _, broker := range familiars {
		for _, f := range broker.settings {
			if _, known := optionNamed(f.ours); !known && (f.ours != "" || f.note == "") {
				t.Errorf("%s lead to no option and no reason", f.names)
			}
			for _, named := range commands.FindAllStringSubmatch(f.note, -1) {
				if _, rest, err := newRootCommand().Find(strings.Fields(named[1])); err != nil || len(rest) > 0 {
					t.Errorf("%s lead to %s, which is no command", f.names, named[0])
				}
			}
			for name := range strings.FieldsSeq(strings.ReplaceAll(f.names, "*", "x")) {
				if advice := adviseOnKey(name); !strings.Contains(advice, broker.product) || !strings.Contains(advice, f.ours+" ("+f.note) &&
					!strings.HasSuffix(advice, f.ours+f.note) {
					t.Errorf("%s gets %q", name, advice)
				}
			}
		}
	}
}

func TestOneSlipInAKeyLeadsBackToIt(t *testing.T) {
	for _, name := range optionNames() {
		for i := 1; i < len(name); i++ {
			if slip := name[:i] + name[i+1:]; spelling.Nearest(slip, optionNames()) != name {
				t.Errorf("%s leads to %s, not %s", slip, spelling.Nearest(slip, optionNames()), name)
			}
		}
	}
}

func execute(arguments string) (string, error) {
	var out strings.Builder
	root := newRootCommand()
	root.SetOut(&out)
	root.SetArgs(strings.Fields(arguments))
	err := root.Execute()
	return out.String(), err
}

func TestAnUnknownFlagPointsToOurs(t *testing.T) {
	for arguments, want := range map[string]string{
		"serve --datadir x":                "unknown flag: --datadir; the nearest is --data-dir; see 'tercet serve --help'",
		"serve -data-dir=x":                "the nearest is --data-dir",
		"serve --log.dirs=x":               "Kafka's, use --data-dir",
		"serve --log.retention.hours 1":    "retention belongs to each topic",
		"nameserver --listenPort 1":        "RocketMQ's, use --port-offset",
		"node list --bootstrap-server x":   "the nearest is --server",
		"node list --log.retention.ms 100": "the nearest is --",
	} {
		if _, err := execute(arguments); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", arguments, err, want)
		}
	}
}

func TestAnUnknownVariableGetsAWarning(t *testing.T) {
	p := startWith(t, []string{
		"TERCET_PASWORD=hunter2", "TERCET_NUM_PARTITIONS=3",
		"TERCET_MEMORY=4G", "TERCET_SERVER=x", "TERCET_EMPTY=", "OTHER=1",
		"TERCET_SERVICE_HOST=10.0.0.1", "TERCET_PORT=tcp://10.0.0.1:9092", "TERCET_PEERS_PORT_7400_TCP_PORT=7400",
	}, "version")
	const want = "tercet: warning: the unknown variable TERCET_PASWORD is ignored; the nearest is TERCET_PASSWORD\n" +
		"tercet: warning: the unknown variable TERCET_NUM_PARTITIONS is ignored; for this setting of Kafka's, use TERCET_DEFAULT_PARTITIONS\n"
	if code := p.exitCode(); code != 0 || p.stderr.String() != want {
		t.Errorf("got code %d and %q", code, &p.stderr)
	}
}

func TestConfigCheckShowsWhatItUnderstood(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("TERCET_DISK_RESERVE", "4GB")
	if err := os.WriteFile("t.toml", []byte("\noffset-retention = '2d'\nrack = '4G'"), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := execute("config check --config t.toml --memory 4G --json")
	var rows []shownSetting
	if err != nil || json.Unmarshal([]byte(out), &rows) != nil {
		t.Fatalf("got %q, %v", out, err)
	}
	for _, want := range []shownSetting{
		{"memory", "4GiB", "--memory"}, {"disk-reserve", "3906250KiB", "TERCET_DISK_RESERVE"},
		{"offset-retention", "48h0m0s", "t.toml:2"}, {"rack", "4G", "t.toml:3"}, {"flush", "sync", "default"},
	} {
		if !slices.Contains(rows, want) {
			t.Errorf("%v is not in %v", want, rows)
		}
	}
	if _, err := execute("config check --tls-cert absent.pem --tls-key absent.pem"); !strings.Contains(fmt.Sprint(err), "absent.pem") {
		t.Errorf("a missing certificate gave %v", err)
	}
	if entries, _ := os.ReadDir("."); len(entries) != 1 {
		t.Errorf("it left %v", entries)
	}
}

func TestVersionShowsTheStamp(t *testing.T) {
	release, commit = "v1.2.3", "abc"
	t.Cleanup(func() { release, commit = "", "" })
	for _, arguments := range []string{"version", "--version"} {
		if out, err := execute(arguments); err != nil || !strings.HasPrefix(out, "tercet v1.2.3 (go") {
			t.Errorf("%s: got %q, %v", arguments, out, err)
		}
	}
	var facts buildFacts
	if out, err := execute("version --json"); err != nil || json.Unmarshal([]byte(out), &facts) != nil || facts.Version != "v1.2.3" || facts.Commit != "abc" {
		t.Errorf("got %q, %v", out, err)
	}
}
