package node

import (
	"net/netip"

	"tercet/node/nameserver"
	"tercet/node/rocketmq"
)

// rocketMQ is the parts of a node that serve that protocol. A node without its ports has only the server, which
// still asks the other nodes' producers about the half messages that this one holds.
type rocketMQ struct {
	server     *rocketmq.Server
	nameServer *nameserver.Server
	registrar  *nameserver.Registrar
}

func (n *Node) assembleRocketMQ() {
	config, env, parts := n.config, n.env, &n.rocketMQ
	options := rocketmq.Options{
		Config: config.RocketMQ, Loop: env.Loop, Logger: env.Logger, Broker: n.broker, Replies: n.replies, Host: config.RocketMQHost,
	}
	if host, err := netip.ParseAddrPort(config.RocketMQAdvertised); err == nil {
		options.Host = host
	}
	if config.RocketMQAddress != "" {
		parts.nameServer = nameserver.New(env.Loop, env.Logger)
		parts.nameServer.MayRegister = env.MayRegister
		parts.registrar = nameserver.NewRegistrar(nameserver.Options{
			Settings: nameserver.Settings{Cluster: config.RocketMQ.Cluster, Alias: config.RocketMQ.Alias, AutoCreate: config.AutoCreateTopics},
			Loop:     env.Loop, Network: env.Network, Logger: env.Logger, Broker: n.broker, Embedded: parts.nameServer,
			Address: config.RocketMQAdvertised, NameServers: config.NameServers, Heartbeat: config.NameServerHeartbeat,
			Describe: rocketmq.Describe,
		})
		options.Announce = parts.registrar.Flush
	}
	parts.server = rocketmq.NewServer(options)
}

func (n *Node) listenForRocketMQ() bool {
	config, parts := n.config, &n.rocketMQ
	return config.RocketMQAddress == "" || n.listen("RocketMQ clients", config.RocketMQAddress, parts.server.Accept) &&
		(config.NameServerAddress == "" || n.listen("name server clients", config.NameServerAddress, parts.nameServer.Accept))
}

func (parts *rocketMQ) tick() {
	parts.server.Tick()
	if parts.registrar != nil {
		parts.registrar.Tick()
	}
}

func (parts *rocketMQ) close() {
	parts.server.Close()
	if parts.registrar != nil {
		parts.registrar.Close()
		parts.nameServer.Close()
	}
}
