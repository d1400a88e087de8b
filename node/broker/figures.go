package broker

import (
	"time"

	"tercet/transport/latency"
)

// A Protocol is one that clients speak.
type Protocol int

// The protocols.
const (
	Kafka Protocol = iota
	AMQP
	RocketMQ
	protocols
)

func (p Protocol) String() string { return [protocols]string{"kafka", "amqp", "rocketmq"}[p] }

// A Meter counts the messages of one protocol's clients on this node.
type Meter struct {
	PublishedMessages, PublishedBytes, FailedMessages uint64
	DeliveredMessages, DeliveredBytes                 uint64
}

// Published counts messages once their write has ended.
func (m *Meter) Published(messages, bytes int, err error) {
	if err != nil {
		m.FailedMessages += uint64(messages)
		return
	}
	m.PublishedMessages += uint64(messages)
	m.PublishedBytes += uint64(bytes)
}

// Delivered counts messages that are sent to a consumer.
func (m *Meter) Delivered(messages, bytes int) {
	m.DeliveredMessages += uint64(messages)
	m.DeliveredBytes += uint64(bytes)
}

// Meter is for the protocol's front end to count on.
func (b *Broker) Meter(p Protocol) *Meter { return &b.meters[p] }

// noteStored counts a batch that a majority has synced, and whose write began at that uptime.
func (b *Broker) noteStored(messages, bytes uint64, began time.Duration) {
	b.traffic.AppendedMessages += messages
	b.traffic.AppendedBytes += bytes
	b.writeTimes.Observe(b.loop.Uptime() - began)
}

// Figures are for a node's metrics.
type Figures struct {
	Meters     [protocols]Meter
	WriteTimes latency.Histogram
	// PendingBytes is the size of the writes that are under way, and MaxPendingBytes where more are refused.
	PendingBytes, MaxPendingBytes int
	Nodes                         int
	Views                         []ShardView
	// Behind is [shard.Host.Behind].
	Behind      map[int32]uint64
	ClockOffset time.Duration
	DiskStalled bool
}

// Figures returns a copy.
func (b *Broker) Figures() Figures {
	return Figures{
		Meters: b.meters, WriteTimes: b.writeTimes, PendingBytes: b.host.Unanswered(), MaxPendingBytes: b.host.PendingBytes,
		Nodes: len(b.roster.nodes), Views: b.ShardViews(), Behind: b.host.Behind(),
		ClockOffset: b.host.ClockOffset(), DiskStalled: b.host.Stalled(),
	}
}
