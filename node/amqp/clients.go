package amqp

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tercet/node/amqp091"
)

// keptProperties are those of a client's that an operator is shown. The rest would take memory for each connection.
var keptProperties = [...]string{"connection_name", "product", "version", "platform"}

// An introduction is what a client said of itself, and when.
type introduction struct {
	properties  [len(keptProperties)]string
	mechanism   string
	sinceMillis int64
}

func shorten(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), amqp091.MaxShortString)], "?"))
}

func (c *connection) introduce(m *amqp091.ConnectionStartOK) {
	c.mechanism, c.sinceMillis = shorten(m.Mechanism), c.server.Broker.NowMillis()
	for i, name := range keptProperties {
		text, _ := amqp091.Text(m.Properties.Get(name))
		c.properties[i] = shorten(text)
	}
}

// A Client is an open connection, as an operator sees it. Its JSON form passes between nodes.
type Client struct {
	Name        string            `json:"name"`
	Node        int32             `json:"node"`
	Address     string            `json:"address"`
	User        string            `json:"user"`
	Vhost       string            `json:"vhost"`
	Mechanism   string            `json:"mechanism"`
	Properties  map[string]string `json:"properties"`
	SinceMillis int64             `json:"since_millis"`
	Blocked     bool              `json:"blocked"`
	Channels    int               `json:"channels"`
	ChannelMax  uint16            `json:"channel_max"`
	FrameMax    int               `json:"frame_max"`
	Heartbeat   time.Duration     `json:"heartbeat"`
}

// A ClientFilter chooses connections by the fields that are set. Its JSON form passes between nodes.
type ClientFilter struct {
	Name  string `json:"name"`
	Vhost string `json:"vhost"`
	// User is the name that a client gave, and Proven one that it has logged in as.
	User   string `json:"user"`
	Proven string `json:"proven"`
}

// NodeName is a node's, in the form of RabbitMQ's.
func NodeName(id int32) string { return fmt.Sprint("tercet@", id) }

// ConnectionName is that of the connection from an address to a node.
func ConnectionName(address string, node int32) string { return address + " -> " + NodeName(node) }

func (c *connection) name() string {
	return ConnectionName(c.conn.RemoteAddress(), c.server.Broker.NodeID())
}

func (c *connection) passes(f ClientFilter) bool {
	return c.stage == running && !c.gone && (f.Vhost == "" || f.Vhost == c.vhost) && (f.User == "" || f.User == c.user) &&
		(f.Proven == "" || f.Proven == c.session.User()) && (f.Name == "" || f.Name == c.name())
}

// The limits on one list of clients, which has to fit into a message between nodes.
const (
	MaxListedClients = 10_000
	maxListedText    = 3 << 20
)

// Clients lists this node's, and counts those that it has no room for.
func (s *Server) Clients(f ClientFilter) (clients []Client, omitted int) {
	text := 0
	for _, c := range s.connections {
		switch {
		case !c.passes(f):
		case len(clients) == MaxListedClients || text > maxListedText:
			omitted++
		default:
			client := Client{
				Name: c.name(), Node: s.Broker.NodeID(), Address: c.conn.RemoteAddress(), User: shorten(c.user), Vhost: c.vhost,
				Mechanism: c.mechanism, Properties: map[string]string{}, SinceMillis: c.sinceMillis, Blocked: c.blocked,
				Channels: c.unfinished, ChannelMax: c.channelMax, FrameMax: c.frameMax, Heartbeat: c.heartbeat,
			}
			for i, value := range c.properties {
				if text += len(value); value != "" {
					client.Properties[keptProperties[i]] = value
				}
			}
			clients, text = append(clients, client), text+len(client.User)+len(client.Vhost)
		}
	}
	return clients, omitted
}

// CountClients counts this node's connections, and their channels.
func (s *Server) CountClients(f ClientFilter) (connections, channels int) {
	for _, c := range s.connections {
		if c.passes(f) {
			connections, channels = connections+1, channels+c.unfinished
		}
	}
	return connections, channels
}

// CloseClients closes connections with 320, after which clients reconnect.
func (s *Server) CloseClients(f ClientFilter, reason string) (closed int) {
	for _, c := range slices.Clone(s.connections) {
		if c.passes(f) {
			c.fail(amqp091.ConnectionForced.Errorf("%s", reason))
			closed++
		}
	}
	return closed
}

// ShortOfMemory reports whether publishers are held up for want of it.
func (s *Server) ShortOfMemory() bool {
	return s.intake.load > 0 && s.Loop.Uptime()-s.intake.easyAt > pressurePatience
}
