package cluster

import (
	"context"
	_ "embed" // for the POM
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// KafkaVersion is the release of Apache Kafka that Tercet is compared with.
const KafkaVersion = "4.4.0"

//go:embed kafka-pom.xml
var kafkaPOM []byte

// Kafka runs Apache Kafka, each node both a broker and a KRaft voter.
type Kafka struct {
	// Pauses keeps a broker that was held with SIGSTOP from being fenced.
	Pauses bool

	classPath string
}

// InstallKafka copies Kafka's Maven artifacts into cache, unless they are there.
func InstallKafka(ctx context.Context, cache string) (Kafka, error) {
	classPath, err := installJars(ctx, cache, "kafka", KafkaVersion, kafkaPOM)
	return Kafka{classPath: classPath}, err
}

// The last three settings only remove waits: for a first rebalance, and for a deleted topic's files to go.
const kafkaSettings = `process.roles=broker,controller
node.id=%[1]d
listeners=PLAINTEXT://%[2]s,CONTROLLER://%[3]s
advertised.listeners=PLAINTEXT://%[2]s
controller.listener.names=CONTROLLER
controller.quorum.voters=%[4]s
log.dirs=%[5]s
offsets.topic.replication.factor=%[6]d
transaction.state.log.replication.factor=%[6]d
transaction.state.log.min.isr=%[7]d
min.insync.replicas=%[7]d
group.initial.rebalance.delay.ms=0
log.initial.task.delay.ms=1000
log.segment.delete.delay.ms=500
`

func (k Kafka) prepare(ctx context.Context, node *Node, all []*Node) ([]string, error) {
	path := filepath.Join(node.dir, "server.properties")
	settings := fmt.Sprintf(kafkaSettings, node.ID, address(kafkaPort+node.offset),
		address(peerPort+node.offset), peerList(all, "@"), node.DataDir(), len(all), len(all)/2+1)
	if k.Pauses {
		settings += "broker.session.timeout.ms=600000\n"
	}
	if err := os.WriteFile(path, []byte(settings), 0o600); err != nil {
		return nil, err
	}
	const clusterID = "dGVyY2V0LWUyZS1rYWZrYQ" // any 16 bytes, in base64
	err := run(ctx, "java", "-cp", k.classPath, "kafka.tools.StorageTool", "format",
		"--cluster-id", clusterID, "--config", path)
	// The heap and collector are those of Kafka's own start script.
	return []string{
		"java", "-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
		"-XX:InitiatingHeapOccupancyPercent=35", "-cp", k.classPath, "kafka.Kafka", path,
	}, err
}

// Kafka opens its port once the broker has caught up with the cluster's metadata.
func (Kafka) ready(ctx context.Context, node *Node) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address(kafkaPort+node.offset))
	if err != nil {
		return err
	}
	return conn.Close()
}

func run(ctx context.Context, name string, args ...string) error {
	if output, err := exec.CommandContext(ctx, name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}
