package main

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"tercet/node"
	"tercet/node/amqp"
	"tercet/node/amqp091"
)

const maxAckTimeout = 366 * 24 * time.Hour

type amqpSettings struct {
	withoutAMQP bool
	amqp        amqp.Config
}

var amqpOptions = []option{
	{name: "amqp", initial: "true", usage: "serve AMQP 0-9-1 clients, as RabbitMQ does", isSwitch: true,
		set: func(s *settings, text string) error {
			on, err := strconv.ParseBool(text)
			s.withoutAMQP = !on
			return require(err == nil, "use true or false")
		}},
	{name: "amqp-vhosts", separator: ",", usage: "the `LIST` of vhosts that AMQP clients may open, as '/,orders'; by default any",
		set: func(s *settings, text string) error {
			valid := true
			s.amqp.Vhosts = nil
			for name := range strings.SplitSeq(text, ",") {
				if name = strings.TrimSpace(name); name != "" {
					s.amqp.Vhosts, valid = append(s.amqp.Vhosts, name), valid && len(name) <= amqp091.MaxShortString && utf8.ValidString(name)
				}
			}
			return require(valid && (len(s.amqp.Vhosts) > 0 || strings.TrimSpace(text) == ""),
				"give names of 255 bytes at most, with ',' between them")
		}},
	{name: "amqp-ack-timeout", initial: "30m", usage: "the `DURATION` for which an AMQP client may leave a delivery unacknowledged",
		set: func(s *settings, text string) error {
			return require(parseDuration(text, time.Second, maxAckTimeout, &s.amqp.AckTimeout), "give a duration from 1s to 8784h")
		}},
}

func (s *settings) amqpAddress() string { return s.address(s.host.String(), amqpPort) }

func (s *settings) configureAMQP(config *node.Config) {
	if config.AMQP = s.amqp; !s.withoutAMQP {
		config.AMQPAddress = s.amqpAddress()
	}
}
