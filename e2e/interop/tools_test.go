package interop

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// toolClasses are what Kafka's scripts run.
var toolClasses = map[string]string{
	"kafka-topics":             "org.apache.kafka.tools.TopicCommand",
	"kafka-console-producer":   "org.apache.kafka.tools.ConsoleProducer",
	"kafka-console-consumer":   "org.apache.kafka.tools.consumer.ConsoleConsumer",
	"kafka-consumer-groups":    "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
	"kafka-configs":            "org.apache.kafka.tools.ConfigCommand",
	"kafka-get-offsets":        "org.apache.kafka.tools.GetOffsetShell",
	"kafka-transactions":       "org.apache.kafka.tools.TransactionsCommand",
	"kafka-producer-perf-test": "org.apache.kafka.tools.ProducerPerformance",
	"kafka-consumer-perf-test": "org.apache.kafka.tools.ConsumerPerformance",

	"kafka-console-share-consumer":   "org.apache.kafka.tools.consumer.ConsoleShareConsumer",
	"kafka-share-groups":             "org.apache.kafka.tools.consumer.group.ShareGroupCommand",
	"kafka-share-consumer-perf-test": "org.apache.kafka.tools.ShareConsumerPerformance",
}

// toolbox runs Kafka's tools, through clients/ecosystem/Tools.java.
type toolbox struct {
	*rig
	jvm   *driver
	exits chan []string
}

func TestKafkaTools(t *testing.T) {
	r, exits := newRig(t, java, 3).settleLeaders(), make(chan []string, 1)
	jvm := r.startProgram("tools", r.jvm("ecosystem", "Tools"), func(_ string, fields []string) error {
		exits <- fields
		return nil
	})
	for name, use := range map[string]func(toolbox){
		"topics": toolbox.topics, "console-and-groups": toolbox.consoleAndGroups, "configs": toolbox.configs,
		"transactions": toolbox.transactions, "perf-tests": toolbox.perfTests, "share-groups": toolbox.shareGroups,
	} {
		subtest(t, name, func(t *testing.T) { use(toolbox{&rig{T: t, cluster: r.cluster}, jvm, exits}) })
	}
	jvm.stop()
}

// try runs a command line, in which "< WORD..." gives lines of input. It returns an error unless the tool exits
// with that status, and its output matches each pattern. There, a run of blanks counts as one space.
func (b toolbox) try(status, command string, patterns ...string) error {
	b.Helper()
	arguments, input, _ := strings.Cut(command, " < ")
	words := strings.Fields(arguments)
	fields := append([]string{
		toolClasses[words[0]], strings.ReplaceAll(input, " ", "\n"), "--bootstrap-server", b.bootstrap(),
	}, words[1:]...)
	for i := range fields {
		fields[i] = url.QueryEscape(fields[i])
	}
	_, err := fmt.Fprintln(b.jvm.input, strings.Join(fields, " "))
	b.must(err)
	exit := receive(b.rig, "the end of "+command, b.exits)
	output, err := url.QueryUnescape(exit[1])
	b.must(err)
	if exit[0] != status {
		err = fmt.Errorf("exited with %s", exit[0])
	}
	squeezed := regexp.MustCompile(`[ \t]+`).ReplaceAllString(output, " ")
	squeezed = regexp.MustCompile(`.*\] WARN .*\n`).ReplaceAllString(squeezed, "") // the clients log their retries
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(squeezed) {
			err = errors.Join(err, fmt.Errorf("did not print %q", pattern))
		}
	}
	if status == "0" && regexp.MustCompile(`Exception|ERROR|Error`).MatchString(squeezed) { // several exit with 0 all the same
		err = errors.Join(err, errors.New("printed an error"))
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}

func (b toolbox) run(command string, patterns ...string) {
	b.Helper()
	b.must(b.try("0", command, patterns...))
}

// soon is run for a command that shows a change, which the node that it asks may be yet to hear of. It is also for one that
// a change of leader can mislead: one that shows leaders or members, or asks each node what it coordinates.
func (b toolbox) soon(command string, patterns ...string) {
	b.Helper()
	b.retry(func() error { return b.try("0", command, patterns...) })
}

func (b toolbox) refused(command string, patterns ...string) {
	b.Helper()
	b.must(b.try("1", command, patterns...))
}

const noOutput = `\A\s*\z`

func (b toolbox) topics() {
	const create = "kafka-topics --create --topic made --partitions 2 --replication-factor 3 --config retention.ms=3600000"
	b.run(create, `^Created topic made\.$`)
	b.must(b.cluster.AwaitTopic(b.Context(), "made", 2))
	b.refused(create, "already exists")
	b.refused("kafka-topics --create --topic wide --replication-factor 4", "InvalidReplicationFactorException")
	b.run("kafka-topics --list", "^made$")
	b.run("kafka-topics --alter --topic made --partitions 3")
	b.must(b.cluster.AwaitTopic(b.Context(), "made", 3))
	b.soon("kafka-topics --describe --topic made",
		`^Topic: made TopicId: \S{22} PartitionCount: 3 ReplicationFactor: 3 Configs: \S*retention.ms=3600000`,
		`Topic: made Partition: 2 Leader: \d Replicas: \d,\d,\d Isr: \d,\d,\d`)
	b.soon("kafka-topics --describe --topic made --under-replicated-partitions", noOutput)
	b.run("kafka-topics --delete --topic made")
	b.must(b.cluster.AwaitTopic(b.Context(), "made", 0))
}

func (b toolbox) consoleAndGroups() {
	b.newLedger("console", 1)
	b.run("kafka-console-producer --topic console --reader-property parse.key=true --reader-property key.separator=: " +
		"< a:one b:two c:three d:four")
	b.run("kafka-get-offsets --topic console", `\Aconsole:0:4\n\z`)
	b.run("kafka-get-offsets --topic console --time earliest", `\Aconsole:0:0\n\z`)
	b.run("kafka-get-offsets --topic console --time 1", `\Aconsole:0:0\n\z`)

	const consume = "kafka-console-consumer --topic console --group readers --formatter-property print.key=true "
	const groups, describe = "kafka-consumer-groups --group readers ", "kafka-consumer-groups --group readers --describe"
	b.run(consume+"--from-beginning --max-messages 3", "^a one\nb two\nc three\nProcessed a total of 3 messages")
	b.soon("kafka-consumer-groups --list", "^readers$")
	b.soon(describe, "has no active members", "^readers console 0 3 4 1 ")
	for _, reset := range []struct {
		how string
		to  int
	}{
		{"--to-earliest", 0}, {"--to-latest", 4}, {"--shift-by -2", 2}, {"--by-duration PT1H", 0}, {"--to-offset 1", 1},
	} {
		b.run(groups+"--reset-offsets --topic console --execute "+reset.how, fmt.Sprintf("readers console 0 %d ?$", reset.to))
		b.run(describe, fmt.Sprintf("^readers console 0 %d 4 %d ", reset.to, 4-reset.to))
	}
	b.run(consume+"--max-messages 1", "^b two\nProcessed a total of 1 messages")

	member := b.newClient(kgo.ConsumerGroup("readers"), kgo.ConsumeTopics("console"), kgo.ClientID("live"))
	b.soon(describe+" --state", `^readers .* cooperative-sticky Stable 1 ?$`)
	b.soon(describe+" --members", `^readers live-\S+ /127.0.0.1 live 1 ?$`)
	member.Close()
	b.run(groups+"--delete-offsets --topic console", "^console 0 Successful")
	same(b.rig, "the deleted offset", b.committedOffset(b.Context(), "readers", "console", 0), -1)
	b.run(groups+"--reset-offsets --topic console --execute --to-latest", "readers console 0 4")
	b.run(groups+"--delete", "was successful")
	same(b.rig, "the deleted group's offset", b.committedOffset(b.Context(), "readers", "console", 0), -1)
}

func (b toolbox) configs() {
	b.newLedger("tuned", 1)
	const configs = "kafka-configs --entity-type topics --entity-name tuned "
	b.run(configs+"--alter --add-config retention.ms=60000,cleanup.policy=[compact,delete]", "^Completed updating config")
	b.soon(configs+"--describe", "^ cleanup.policy=compact,delete ",
		"^ retention.ms=60000 sensitive=false synonyms=.DYNAMIC_TOPIC_CONFIG:retention.ms=60000")
	b.run(configs+"--alter --delete-config retention.ms", "^Completed updating config")
	b.soon(configs+"--describe --all", "^ retention.ms=604800000 ", "^ cleanup.policy=compact,delete ")
	b.refused(configs+"--alter --add-config retention.ms=soon", "InvalidConfigurationException.*retention.ms")
	b.run("kafka-configs --entity-type brokers --entity-name 2 --describe --all", "^ message.max.bytes=1048588 ")
}

func (b toolbox) transactions() {
	b.newLedger("pending", 1)
	writer := b.begin("stuck")
	b.write(writer, &kgo.Record{Topic: "pending", Value: []byte("never")})
	id, epoch, err := writer.ProducerID(b.Context())
	b.must(err)
	b.soon("kafka-transactions list", fmt.Sprintf(`^stuck \d %d Ongoing`, id))
	b.run("kafka-transactions describe --transactional-id stuck",
		fmt.Sprintf(`^\d stuck %d %d Ongoing 300000 \d+ \d+ pending-0`, id, epoch))
	b.run("kafka-transactions describe-producers --topic pending --partition 0",
		fmt.Sprintf(`^%d %d -?\d+ 0 \d+ 0 ?$`, id, epoch))
	b.soon("kafka-transactions find-hanging --topic pending --max-transaction-timeout 0", `\ATopic Partition .*\n\z`)
	b.run("kafka-transactions abort --topic pending --partition 0 --start-offset 0")
	b.write(b.newWriter(), &kgo.Record{Topic: "pending", Value: []byte("behind")})
	b.run("kafka-console-consumer --topic pending --from-beginning --isolation-level read_committed --max-messages 1",
		"^behind\nProcessed a total of 1 messages")
	b.run("kafka-transactions forceTerminateTransaction --transactionalId stuck")
	b.soon("kafka-transactions list", fmt.Sprintf(`^stuck \d %d (Empty|CompleteAbort)`, id))
}

func (b toolbox) perfTests() {
	b.newLedger("perf", partitions)
	const produce = "kafka-producer-perf-test --topic perf --num-records 5000 --record-size 100 --throughput -1"
	b.run(produce, "^5000 records sent, .* 99.9th")
	b.run(produce+" --transactional-id perf --transaction-duration-ms 50", "^5000 records sent, .* 99.9th")
	b.run("kafka-consumer-perf-test --topic perf --num-records 10000 --timeout 60000", `^[^,]+, [^,]+, 0.9537, [^,]+, 10000, `)
}

func (b toolbox) shareGroups() {
	b.newLedger("shared", 1)
	const configs = "kafka-configs --entity-type groups --entity-name workers "
	b.run(configs+"--alter --add-config share.auto.offset.reset=earliest", "^Completed updating config")
	b.soon(configs+"--describe", "^ share.auto.offset.reset=earliest ")
	b.run("kafka-console-producer --topic shared < one two three")

	const consume = "kafka-console-share-consumer --topic shared --group workers --formatter-property print.delivery=true --max-messages "
	const groups = "kafka-share-groups --group workers "
	b.run(consume+"3", "^Delivery:1 one\nDelivery:1 two\nDelivery:1 three\nProcessed a total of 3 messages")
	b.soon("kafka-share-groups --list", "^workers$")
	b.soon(groups+"--describe", `^workers shared 0 3 0 ?$`)
	b.run(groups+"--reset-offsets --topic shared --execute --to-earliest", "workers shared 0 0")
	b.run(groups+"--describe", `^workers shared 0 0 3 ?$`)
	b.run(consume+"3", "^Delivery:1 one\n")

	member := b.newClient(kgo.ShareGroup("workers"), kgo.ConsumeTopics("shared"), kgo.ClientID("live"))
	b.soon(groups+"--describe --members", `^workers \S+ /127.0.0.1 live 1 .*shared:0`)
	member.Close()
	b.run(groups+"--delete-offsets --topic shared", "^shared Successful")
	b.run("kafka-share-consumer-perf-test --topic shared --group workers --num-records 3 --timeout 60000", `, 3, `)
	b.run(groups+"--delete", "was successful")
}
