// Package loadtest is the client side of `tercet bench`. It produces and consumes at once over a real wire protocol,
// verifies all that it reads, and measures rates and latencies. It runs in the command, never in a node.
package loadtest

import (
	"context"
	"time"
)

const (
	// MaxUnreadBytes bounds what has been sent and not yet received, and so the memory of a run.
	MaxUnreadBytes    = 256 << 20
	maxUnreadMessages = 1 << 18
	// storedOverhead is more than any protocol adds to a stored message.
	storedOverhead = 256

	// patience is how long a run waits for a cluster that owes it something and gives nothing.
	patience       = 30 * time.Second
	connectTimeout = 10 * time.Second
	// afterword is how long consumers listen for duplicates after the last message.
	afterword = 100 * time.Millisecond
)

// A Plan says what to send. A partition is one of a topic's, or one of several AMQP queues.
type Plan struct {
	Producers  int `json:"producers"`
	Consumers  int `json:"consumers"`
	Partitions int `json:"partitions"`
	// Size is that of a message's body, and at least [MinSize].
	Size int `json:"size"`
	// InFlight is how many messages of one producer may await their acknowledgement.
	InFlight int `json:"in_flight"`
	// Rate is in messages a second for all producers together, or 0 for as many as the cluster takes.
	Rate int `json:"rate"`
	// Retention is how many bytes the partitions keep, together. Producers wait rather than let it delete unread messages.
	Retention int `json:"retention_bytes"`
	// Messages ends the run if it is not 0. Otherwise it ends after Warmup, which is not measured, and Duration.
	Messages int           `json:"-"`
	Warmup   time.Duration `json:"-"`
	Duration time.Duration `json:"-"`
}

// Window is how many messages of one partition may be unread. A plan can run only if that is at least 1.
func (p Plan) Window() int {
	return min(min(p.Retention/2, MaxUnreadBytes)/(p.Size+storedOverhead), maxUnreadMessages) / p.Partitions
}

// MostInFlight is the highest InFlight at which all producers together stay within the limits on unread messages.
func (p Plan) MostInFlight() int { return max(p.Window()*p.Partitions/p.Producers, 1) }

// SharesPartitions reports whether consumers compete for messages, which leaves those in no order.
func (p Plan) SharesPartitions() bool { return p.Consumers > p.Partitions }

func (p Plan) partitionsOf(consumer int) (partitions []int) {
	for i := consumer % p.Partitions; i < p.Partitions; i += p.Consumers {
		partitions = append(partitions, i)
	}
	return partitions
}

// A Protocol connects clients. Their numbers spread them over the nodes, and ctx bounds only the connecting.
type Protocol interface {
	Producer(ctx context.Context, number, inFlight int) (Producer, error)
	Consumer(ctx context.Context, number int, partitions []int) (Consumer, error)
}

// A Producer is used by one goroutine, but for Close, which breaks off a Send.
type Producer interface {
	// Send calls the message's Done when it has been acknowledged or refused, perhaps later and from another goroutine.
	Send(ctx context.Context, m *Message)
	Close()
}

// A Consumer reads its partitions from their start.
type Consumer interface {
	// Consume ends at a failure, or after Close. It may deliver different partitions from different goroutines.
	Consume(ctx context.Context, deliver func(Delivery)) error
	Close()
}

// A Message is on its way to the cluster. Its body is used again after Done.
type Message struct {
	Partition int
	Body      []byte
	Done      func(error)
	due       time.Duration
}

// A Delivery is a message as a consumer got it.
type Delivery struct {
	Partition int
	Body      []byte
	// Redelivered is AMQP's warning that it may have come before.
	Redelivered bool
}
