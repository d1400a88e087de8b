// Package interop tests real Kafka, RocketMQ and AMQP clients against real nodes. Run it with `make interop`, which
// builds the binary and installs the clients.
//
// To tell a fault of Tercet's from one of a client's or of these tests, run them against the original:
//
//	ARGS=-kafka                                        Apache Kafka, which is installed and started
//	ARGS='-run RocketMQFeatures -rocketmq NAMESERVER'  a running Apache RocketMQ 5.3.3, with enablePropertyFilter
//	                                                   and traceTopicEnable set
//	ARGS='-run AMQP -rabbitmq HOST:PORT'               a running RabbitMQ 4.2 that admits guest; it is left with
//	                                                   the tests' queues
package interop

import (
	"flag"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"
)

const cache = "../../.cache/e2e"

var (
	binary       = flag.String("tercet", "../../bin/tercet", "the binary to test")
	againstKafka = flag.Bool("kafka", false, "test Apache Kafka in place of Tercet")
	realRocketMQ = flag.String("rocketmq", "", "check features against this name server's Apache RocketMQ")
	realRabbitMQ = flag.String("rabbitmq", "", "check AMQP features against the RabbitMQ at this address")
)

// client is one Kafka client library, behind a driver that speaks the protocol of clients/driver.
type client struct {
	name    string
	command []string
	codecs  []string
}

// allCodecs is in the order of the codecs' numbers in a record batch.
var allCodecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

var (
	franzGo    = client{"franz-go", []string{filepath.Join(cache, "franzgo")}, allCodecs}
	sarama     = client{"sarama", []string{filepath.Join(cache, "sarama")}, allCodecs}
	java       = client{"java", javaCommand("java", "Driver"), allCodecs}
	librdkafka = client{"librdkafka", []string{
		filepath.Join(cache, "librdkafka/bin/python"), "-B", "../clients/librdkafka/driver.py",
	}, allCodecs}
	kafkaJS = client{"kafkajs", []string{"node", filepath.Join(cache, "nodejs/kafkajs.js")}, allCodecs[:3]}

	allClients = []client{franzGo, sarama, java, librdkafka, kafkaJS}
)

// javaCommand runs a program of the classes and jars in a directory of the cache. These JVMs live for seconds, so
// their flags make the start cheap.
func javaCommand(installed string, args ...string) []string {
	path := filepath.Join(cache, installed)
	return slices.Concat([]string{
		"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-cp", path + ":" + filepath.Join(path, "lib/*"),
	}, args)
}

// jvm is a [javaCommand] whose temporary files end with the test.
func (r *rig) jvm(installed string, args ...string) *exec.Cmd {
	command := javaCommand(installed, append([]string{"-Djava.io.tmpdir=" + r.TempDir()}, args...)...)
	return exec.Command(command[0], command[1:]...)
}

// forEach runs body for each client, on a new cluster of that many nodes. Two run at a time, so body must set no
// deadline but the rig's patience. The last clients start first, since KafkaJS waits longest after a kill.
func forEach(t *testing.T, clients []client, nodes int, body func(*rig)) {
	var running errgroup.Group
	if running.SetLimit(2); *againstKafka {
		running.SetLimit(1) // its nodes take gigabytes, and the first test installs it
	}
	for _, client := range slices.Backward(clients) {
		running.Go(func() error {
			subtest(t, client.name, func(t *testing.T) { body(newRig(t, client, nodes)) })
			return nil
		})
	}
	_ = running.Wait() // a subtest reports its own failure
}
