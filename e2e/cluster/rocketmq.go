package cluster

import (
	"context"
	_ "embed" // for the POM
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// RocketMQVersion is the release of Apache RocketMQ that Tercet is compared with.
const RocketMQVersion = "5.3.3"

//go:embed rocketmq-pom.xml
var rocketMQPOM []byte

// RocketMQ runs Apache RocketMQ as one broker, or as a DLedger group of several. The cluster's last node is
// their name server. It runs only in a process that [Isolate] has started.
type RocketMQ struct {
	// SyncFlush makes the broker sync before it acknowledges.
	SyncFlush bool

	classPath string
}

// InstallRocketMQ copies RocketMQ's Maven artifacts into cache, unless they are there.
func InstallRocketMQ(ctx context.Context, cache string) (RocketMQ, error) {
	classPath, err := installJars(ctx, cache, "rocketmq-broker", RocketMQVersion, rocketMQPOM)
	return RocketMQ{classPath: classPath}, err
}

// installJars copies what a POM names into cache, unless it is there. The POM gets the property NAME.version.
func installJars(ctx context.Context, cache, name, version string, pom []byte) (classPath string, err error) {
	home := filepath.Join(cache, name+"-"+version)
	pomPath, marker := filepath.Join(home, "pom.xml"), filepath.Join(home, "installed")
	classPath = filepath.Join(home, "lib", "*")
	if _, err := os.Stat(marker); err == nil {
		return classPath, nil
	}
	if err := errors.Join(os.MkdirAll(home, 0o750), os.WriteFile(pomPath, pom, 0o600)); err != nil {
		return "", err
	}
	err = run(ctx, "mvn", "--quiet", "--batch-mode", "-f", pomPath, "-D"+name+".version="+version,
		"dependency:copy-dependencies", "-DoutputDirectory=lib")
	if err != nil {
		return "", fmt.Errorf("installing %s, which needs Maven and Java 17: %w", name, err)
	}
	return classPath, os.WriteFile(marker, nil, 0o600)
}

const rocketMQBrokerSettings = `brokerName=broker-a
bindAddress=%[1]s
brokerIP1=%[1]s
brokerIP2=%[1]s
listenPort=%[2]d
haListenPort=%[3]d
namesrvAddr=%[4]s
storePathRootDir=%[5]s
`

// rocketMQBrokerJVM follows RocketMQ's own start script, but with a quarter of its heap, so that several fit.
var rocketMQBrokerJVM = []string{
	"-Xms2g", "-Xmx2g", "-XX:+AlwaysPreTouch", "-XX:+UseG1GC", "-XX:G1HeapRegionSize=16m", "-XX:G1ReservePercent=25",
	"-XX:InitiatingHeapOccupancyPercent=30", "-XX:SoftRefLRUPolicyMSPerMB=0", "-XX:MaxDirectMemorySize=15g",
}

func (r RocketMQ) prepare(_ context.Context, node *Node, all []*Node) ([]string, error) {
	brokers, nameServer := all[:len(all)-1], all[len(all)-1]
	if err := checkOnlyLoopback(); err != nil {
		return nil, err
	}
	settings := fmt.Sprintf("bindAddress=%s\nlistenPort=%d\n", host, namingPort+node.offset)
	program := []string{"-Xmx256m", "org.apache.rocketmq.namesrv.NamesrvStartup"}
	if node != nameServer {
		settings = fmt.Sprintf(rocketMQBrokerSettings, host, remotingPort+node.offset, peerPort+node.offset,
			nameServer.NameServerAddress(), node.DataDir())
		if r.SyncFlush {
			settings += "flushDiskType=SYNC_FLUSH\n"
		}
		if len(brokers) > 1 {
			settings += dledgerSettings(node, brokers)
		}
		program = slices.Concat(rocketMQBrokerJVM, []string{"org.apache.rocketmq.broker.BrokerStartup"})
	}
	// RocketMQ writes its logs under user.home.
	java := []string{"java", "-Drocketmq.home.dir=" + node.dir, "-Duser.home=" + node.dir, "-cp", r.classPath}
	for _, internal := range []string{"java.lang", "java.nio", "sun.nio.ch", "jdk.internal.ref"} {
		java = append(java, "--add-opens", "java.base/"+internal+"=ALL-UNNAMED")
	}
	path := filepath.Join(node.dir, "settings.properties")
	return slices.Concat(java, program, []string{"-c", path}), os.WriteFile(path, []byte(settings), 0o600)
}

// The group talks on its nodes' Kafka ports, and hands the lead back to the first node after any election.
func dledgerSettings(node *Node, brokers []*Node) string {
	var peers []string
	for _, broker := range brokers {
		peers = append(peers, fmt.Sprintf("n%d-%s", broker.ID, address(kafkaPort+broker.offset)))
	}
	return fmt.Sprintf("enableDLegerCommitLog=true\npreferredLeaderId=n1\ndLegerGroup=broker-a\ndLegerPeers=%s\ndLegerSelfId=n%d\n",
		strings.Join(peers, ";"), node.ID)
}

// The broker opens its port before it has started its store and registered.
func (RocketMQ) ready(_ context.Context, node *Node) error {
	if !strings.Contains(node.Log(), "boot success") {
		return errors.New("it has not logged its start")
	}
	return nil
}
