package amqp

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"tercet/node/amqp091"
	"tercet/node/peer"
)

const offeredHeartbeat = 60

var capabilities = []string{
	"authentication_failure_close", "basic.nack", "connection.blocked", "consumer_cancel_notify", "consumer_priorities",
	"direct_reply_to", "exchange_exchange_bindings", "per_consumer_qos", "publisher_confirms",
}

func (c *connection) greet(understood bool) {
	if !understood {
		c.out = append(c.reserve(0), amqp091.ProtocolHeader...)
		c.drop()
		return
	}
	var offered amqp091.Table
	for _, name := range capabilities {
		offered = append(offered, amqp091.Field{Name: name, Value: true})
	}
	c.enter(awaitingStartOK)
	c.send(0, &amqp091.ConnectionStart{Minor: 9, Mechanisms: strings.Join(c.mechanisms(), " "), Locales: "en_US", Properties: amqp091.Table{
		{Name: "capabilities", Value: offered},
		{Name: "cluster_name", Value: c.server.Broker.ClusterID()},
		{Name: "platform", Value: "Go"},
		{Name: "product", Value: "Tercet"},
		{Name: "version", Value: fmt.Sprintf("0.%d.0", peer.LevelAMQP)},
	}})
}

// negotiate takes the methods of channel 0.
func (c *connection) negotiate(method amqp091.Method) *amqp091.Error {
	switch m := method.(type) {
	case *amqp091.ConnectionStartOK:
		if c.stage == awaitingStartOK {
			return c.logIn(m)
		}
	case *amqp091.ConnectionTuneOK:
		if c.stage == awaitingTuneOK {
			return c.tune(m)
		}
	case *amqp091.ConnectionOpen:
		if c.stage == awaitingOpen {
			return c.openVhost(m.Vhost)
		}
	case *amqp091.ConnectionUpdateSecret:
		if c.stage == running && !c.renewing {
			c.updateSecret(m)
			return nil
		}
	case *amqp091.ConnectionClose:
		c.enter(closing)
		c.windDown()
		return nil
	}
	return amqp091.CommandInvalid.Errorf("the connection does not expect that method now")
}

func (c *connection) tune(m *amqp091.ConnectionTuneOK) *amqp091.Error {
	switch {
	case m.ChannelMax == 0 || m.ChannelMax > maxChannel:
		return amqp091.NotAllowed.Errorf("negotiated channel_max = %d is outside 1 to %d", m.ChannelMax, maxChannel)
	case m.FrameMax < leastFrame || m.FrameMax > maxFrame:
		return amqp091.NotAllowed.Errorf("negotiated frame_max = %d is outside %d to %d", m.FrameMax, leastFrame, maxFrame)
	}
	c.channelMax, c.frameMax, c.heartbeat = m.ChannelMax, int(m.FrameMax), time.Duration(m.Heartbeat)*time.Second
	c.enter(awaitingOpen)
	return nil
}

// ServesVhost reports whether a client with the right may open it.
func (s *Server) ServesVhost(name string) bool {
	return name != "" && len(name) <= amqp091.MaxShortString && utf8.ValidString(name) && (len(s.Vhosts) == 0 || slices.Contains(s.Vhosts, name))
}

func (c *connection) openVhost(name string) *amqp091.Error {
	if err := c.checkVhost(name); err != nil {
		return err
	}
	if !c.server.ServesVhost(name) {
		return amqp091.NotAllowed.Errorf("vhost %s not found", name)
	}
	c.vhost = name
	c.enter(running)
	c.send(0, &amqp091.ConnectionOpenOK{})
	return nil
}
