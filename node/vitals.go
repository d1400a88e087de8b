package node

import (
	"errors"
	"net"

	"tercet/node/doctor"
	"tercet/node/operator"
	"tercet/transport"
)

// Outside is what the process around a node knows, for reports on its health. Any of it may be missing.
type Outside struct {
	Version string
	// HTTPAddress is where the process listens.
	HTTPAddress string
	// Certificates is called on the loop, and must not block.
	Certificates func() []doctor.Certificate
	// Reach is [operator.Process.Reach], for a network whose Dial does more than connect.
	Reach func(address string, done func(error))
}

func (n *Node) process() operator.Process {
	process := operator.Process{Vitals: n.vitals, Reach: n.env.Outside.Reach}
	if process.Reach == nil {
		process.Reach = n.reach
	}
	return process
}

func (n *Node) vitals() doctor.Vitals {
	config, outside := n.config, n.env.Outside
	host, _, _ := net.SplitHostPort(config.KafkaAdvertised)
	v := doctor.Vitals{Version: outside.Version, Connections: n.replies.Connections(), Addresses: map[string]string{
		doctor.Peers: config.Cluster[config.NodeID], doctor.Kafka: config.KafkaAdvertised,
	}}
	for _, other := range []struct{ service, listener string }{
		{doctor.AMQP, config.AMQPAddress}, {doctor.RocketMQ, config.RocketMQAddress},
		{doctor.NameServer, config.NameServerAddress}, {doctor.HTTP, outside.HTTPAddress},
	} {
		if _, port, err := net.SplitHostPort(other.listener); err == nil {
			v.Addresses[other.service] = net.JoinHostPort(host, port)
		}
	}
	if err := n.Ready(); err != nil {
		v.Unready = err.Error()
	}
	if outside.Certificates != nil {
		v.Certificates = outside.Certificates()
	}
	return v
}

func (n *Node) reach(address string, done func(error)) {
	late := false
	timer := n.env.Loop.After(operator.ReachTimeout, func() {
		late = true
		done(errors.New("i/o timeout"))
	})
	n.env.Network.Dial(address, func(conn transport.Conn, err error) {
		if timer.Stop(); err == nil {
			conn.Close()
		}
		if !late {
			done(err)
		}
	})
}
