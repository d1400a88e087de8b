package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// RabbitMQVersion is the release of RabbitMQ that Tercet is compared with.
const RabbitMQVersion = "4.2.5"

// RabbitMQ runs RabbitMQ with no plugins. The cluster's last node is not a broker but Erlang's port mapper, epmd,
// which must be ready before the others start.
type RabbitMQ struct {
	home string
	// cookie is the secret that admits an Erlang node to the cluster.
	cookie string
}

// InstallRabbitMQ puts conda-forge's build of RabbitMQ and Erlang into cache, unless it is there.
func InstallRabbitMQ(ctx context.Context, cache string) (RabbitMQ, error) {
	home, err := filepath.Abs(filepath.Join(cache, "rabbitmq-"+RabbitMQVersion))
	if err != nil {
		return RabbitMQ{}, err
	}
	r, marker := RabbitMQ{home: home, cookie: rand.Text()}, filepath.Join(home, "installed")
	if _, err := os.Stat(marker); err == nil {
		return r, nil
	}
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return r, fmt.Errorf("RabbitMQ is installed from conda-forge, which needs micromamba on the PATH: %w", err)
	}
	if err := os.RemoveAll(home); err != nil { // what an interrupted installation left
		return r, err
	}
	err = run(ctx, micromamba, "create", "--yes", "--quiet", "--prefix", home,
		"--override-channels", "--channel", "conda-forge", "rabbitmq-server="+RabbitMQVersion)
	if err != nil {
		return r, fmt.Errorf("installing RabbitMQ: %w", err)
	}
	return r, os.WriteFile(marker, nil, 0o600)
}

const rabbitMQSettings = `listeners.tcp.1 = %s
distribution.listener.interface = %s
log.console = true
log.file = false
cluster_formation.peer_discovery_backend = classic_config
`

// erlangFlags cover what the settings do not: RabbitMQ's trial of its distribution port, and the short-lived Erlang
// nodes that it starts. Without the flags those would listen on every interface, and could leave an epmd behind.
const erlangFlags = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}" +
	` -kernel inet_default_listen_options '[{bind_to_device,<<"lo">>}]'`

// epmd listens on its node's AMQP port, so one check of readiness serves both kinds of node.
func (r RabbitMQ) prepare(_ context.Context, node *Node, all []*Node) ([]string, error) {
	brokers, mapper := all[:len(all)-1], all[len(all)-1]
	bin, mapperPort := filepath.Join(r.home, "bin"), fmt.Sprint(amqpPort+mapper.offset)
	if node == mapper {
		return []string{filepath.Join(bin, "epmd"), "-address", host, "-port", mapperPort}, nil
	}
	settings := fmt.Sprintf(rabbitMQSettings, node.AMQPAddress(), host)
	for _, broker := range brokers {
		settings += fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s\n", broker.ID, erlangName(broker))
	}
	dir, err := filepath.Abs(node.dir)
	if err != nil {
		return nil, err
	}
	settingsPath := filepath.Join(dir, "rabbitmq.conf")
	command := []string{
		"env", "--ignore-environment", "PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + dir, "LC_ALL=C.UTF-8",
		"ERL_AFLAGS=" + erlangFlags, "ERL_EPMD_PORT=" + mapperPort, "ERL_CRASH_DUMP_SECONDS=0",
		"RABBITMQ_NODENAME=" + erlangName(node), fmt.Sprint("RABBITMQ_DIST_PORT=", peerPort+node.offset),
		"RABBITMQ_CONFIG_FILE=" + settingsPath, "RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(dir, "plugins"),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(dir, "data"), "RABBITMQ_LOG_BASE=" + dir,
		// With this the start script does not fork, so the process that is measured and killed is the broker.
		"RABBITMQ_ALLOW_INPUT=1",
		filepath.Join(r.home, "lib", "rabbitmq", "sbin", "rabbitmq-server"), "-noinput",
	}
	return command, errors.Join(os.WriteFile(settingsPath, []byte(settings), 0o600),
		os.WriteFile(filepath.Join(dir, ".erlang.cookie"), []byte(r.cookie), 0o400))
}

func erlangName(node *Node) string { return fmt.Sprintf("node%d@localhost", node.ID) }

// RabbitMQ opens its port once the node has joined the cluster and recovered its queues.
func (RabbitMQ) ready(ctx context.Context, node *Node) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", node.AMQPAddress())
	if err != nil {
		return err
	}
	return conn.Close()
}
