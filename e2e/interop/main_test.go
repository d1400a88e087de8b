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
	"path/filepath"
	"testing"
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
	franzGo = client{"franz-go", []string{filepath.Join(cache, "franzgo")}, allCodecs}
	sarama  = client{"sarama", []string{filepath.Join(cache, "sarama")}, allCodecs}
	java    = client{"java", []string{
		"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", filepath.Join(cache, "java") + ":" + filepath.Join(cache, "java/lib/*"), "Driver",
	}, allCodecs}
	librdkafka = client{"librdkafka", []string{
		filepath.Join(cache, "librdkafka/bin/python"), "-B", "../clients/librdkafka/driver.py",
	}, allCodecs}
	kafkaJS = client{"kafkajs", []string{"node", filepath.Join(cache, "nodejs/kafkajs.js")}, allCodecs[:3]}

	allClients = []client{franzGo, sarama, java, librdkafka, kafkaJS}
)

// forEach runs body for each client, on a new cluster of that many nodes.
func forEach(t *testing.T, clients []client, nodes int, body func(*rig)) {
	for _, client := range clients {
		subtest(t, client.name, func(t *testing.T) { body(newRig(t, client, nodes)) })
	}
}
