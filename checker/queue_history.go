package checker

import (
	"fmt"
	"slices"
	"time"
)

// A Queue hands each of its messages to one consumer at a time, until one settles it.
type Queue struct {
	Name string
	// DeadLetters names the queues that its dead letters reach.
	DeadLetters []string
	// TTL, MaxLength and DeliveryLimit are 0 for none.
	TTL                      time.Duration
	MaxLength, DeliveryLimit int
	Overflow                 Overflow
	// Lone marks one whose consumers each ask to be the only one.
	Lone, SingleActive bool
	// Stream marks one that keeps its messages. It is read again from the start after healing.
	Stream bool
	// Mailbox marks one that takes the replies to a channel's requests, and goes with that channel.
	Mailbox bool
	// Topic is set if the queue's messages are those of that topic, which must hold none twice.
	Topic string
}

// An Overflow is what a full queue does with another message.
type Overflow uint8

const (
	// DropOldest takes it, and makes the oldest a dead letter.
	DropOldest Overflow = iota
	// RefuseNew does not take it.
	RefuseNew
	// RefuseAndBury does not take it, and makes it a dead letter.
	RefuseAndBury
)

// A Channel is a client's session with one node. Its end returns what it holds.
type Channel struct {
	Client     string
	Node       int32
	Connection uint64
	// SharedPrefetch says that its consumers have one limit together.
	SharedPrefetch bool
	// OpenUntil is when the last of its requests that got an answer was sent. The node may have ended it at any
	// time after that, long before the client heard.
	OpenUntil time.Duration
}

func (c *Channel) String() string { return fmt.Sprintf("%s on node %d", c.Client, c.Node) }

// A Publish is the one try at sending a message to some queues. The client fills in End and Outcome, which is
// [Refused] while a transaction that has it is not being committed.
type Publish struct {
	Span
	Channel    *Channel
	ID, Digest uint64
	Outcome    Outcome
	// Route is its address. It must reach Queues, and may reach those in Maybe.
	Route         string
	Queues, Maybe []string
	// Mandatory asks for its return if it reaches no queue.
	Mandatory bool
	// Delay is how long it must be kept from its queues, and TTL how long it may wait in one.
	Delay, TTL time.Duration
	Priority   uint8
	// Request is the id of the message that it replies to, if any.
	Request uint64

	answers []Answer
	order   int
}

func (p *Publish) String() string {
	return fmt.Sprintf("message %d, published by %s to %s %s,", p.ID, p.Channel, p.Route, p.Span)
}

// An Answer is something that a publisher is told of one message.
type Answer string

// The answers. A return comes before the confirm.
const (
	Confirm Answer = "confirm"
	Nack    Answer = "nack"
	Return  Answer = "return"
)

// A Consumer is one subscription of a channel to a queue, or a series of its requests for one message each.
// The span is from asking for it until asking for its end, or losing the channel.
type Consumer struct {
	Span
	Channel *Channel
	Queue   string
	// NoAck has each message settled as it is sent.
	NoAck bool
	// From is the offset at which a stream's consumer asked to begin.
	From int64
	// Gone is when the node confirmed its end, or 0 if it never did.
	Gone time.Duration
	// Cancelled says that it was the node that ended it, and Quit that the client did, but kept its channel.
	Cancelled, Quit bool
}

// A Receipt is one delivery from a queue. The client fills in Released and Fate, and perhaps Vouched.
type Receipt struct {
	At          time.Duration
	Consumer    *Consumer
	ID, Digest  uint64
	Redelivered bool
	Death       Death
	// Offset is the message's place in a stream.
	Offset int64
	// Prefetch is the highest limit that can have been in force when it was sent, or 0 for none.
	Prefetch int

	// Released is when the client settled or returned it, or began to close its channel.
	Released time.Duration
	Fate     Fate
	// Vouched is when the node said that its acknowledgement was safe, or 0 if it never did.
	Vouched time.Duration
}

func (r *Receipt) String() string { return fmt.Sprintf("%s at %s", r.Consumer.Channel, seconds(r.At)) }

// A Fate is what a consumer did with a delivery.
type Fate uint8

const (
	// Unsettled deliveries go back to their queue with their channel's end.
	Unsettled Fate = iota
	// Done is an acknowledgement.
	Done
	// Requeued asks for another delivery.
	Requeued
	// Discarded asks for a dead letter.
	Discarded
)

// A Death is a dead letter's account of itself. It is zero for any other message.
type Death struct {
	Queue, Reason string
	// Route is the address that the message was published to.
	Route string
	Count int64
}

// The reasons for a [Death].
const (
	DiedRejected = "rejected"
	DiedExpired  = "expired"
	DiedOverflow = "maxlen"
	DiedReturned = "delivery_limit"
)

// A Cut is a time in which a queue's leader may have failed to hear a node, and so given away what that held.
type Cut struct {
	Span
	// Node is 0 for every node.
	Node int32
	// Divides marks a fault that can also leave a leader unaware that it has been replaced.
	Divides bool
}

// RecordQueue records a queue before its first use.
func (h *History) RecordQueue(queue Queue) { h.queues = append(h.queues, &queue) }

// RecordPublish records a publish as it is sent.
func (h *History) RecordPublish(p *Publish) {
	p.End, p.order = never, len(h.publishes)
	h.publishes = append(h.publishes, p)
}

// RecordAnswer records what a publisher was told, and fills in the publish's End and Outcome.
func (h *History) RecordAnswer(p *Publish, answer Answer, at time.Duration) {
	p.answers = append(p.answers, answer)
	if answer != Return && p.End == never {
		p.End = at
	}
	if answer == Confirm {
		p.Outcome = Acked
	}
}

// RecordConsumer records a consumer as it is asked for.
func (h *History) RecordConsumer(c *Consumer) {
	c.End = never
	h.consumers = append(h.consumers, c)
}

// RecordReceipt records a delivery as it arrives.
func (h *History) RecordReceipt(r *Receipt) {
	r.Released = never
	h.receipts = append(h.receipts, r)
}

// RecordCut records a fault's effect on what nodes hold.
func (h *History) RecordCut(cut Cut) { h.cuts = append(h.cuts, cut) }

// A removal is when a node stopped, on hearing that it was no longer in the cluster.
type removal struct {
	node int32
	at   time.Duration
}

// hearingOfRemoval is how long a node may run on after the controller has removed it, and deleted its exclusive queues.
const hearingOfRemoval = 3 * time.Second

// RecordRemoval records one.
func (h *History) RecordRemoval(node int32, at time.Duration) {
	h.removals = append(h.removals, removal{node, at})
}

func (h *History) wasBeingRemoved(node int32, at time.Duration) bool {
	return slices.ContainsFunc(h.removals, func(r removal) bool { return r.node == node && (r.at-at).Abs() <= hearingOfRemoval })
}

// RecordReform records that a shard began again from one log, and so sends again what it was passing to others.
func (h *History) RecordReform(at time.Duration) { h.reforms = append(h.reforms, at) }

func (c Cut) touches(during Span, nodes ...int32) bool {
	return c.Start <= during.End && c.End >= during.Start && (c.Node == 0 || slices.Contains(nodes, c.Node))
}

// cutOff reports whether one of the nodes may have lost what it held.
func (h *History) cutOff(during Span, nodes ...int32) bool {
	return slices.ContainsFunc(h.cuts, func(c Cut) bool { return c.touches(during, nodes...) })
}

// divided reports whether the node may have been served by a leader that had been replaced.
func (h *History) divided(during Span, node int32) bool {
	return slices.ContainsFunc(h.cuts, func(c Cut) bool { return c.Divides && c.touches(during, node) })
}

// lingering is the longest that a node may take to notice that a client has gone, with its own pauses.
const lingering = 30 * time.Second

// mayLose reports whether a message could have been on its way to the consumer as that ended, during a span.
func (c *Consumer) mayLose(during Span) bool {
	if c.End == never || c.Start > during.End {
		return false
	}
	return c.Gone >= during.Start || c.Gone == 0 && c.End+lingering >= during.Start
}

// heldUntil is how long the delivery was for certain out on its channel. It is before At if that is not known
// to have been open even then.
func (r *Receipt) heldUntil() time.Duration { return min(r.Released, r.Consumer.Channel.OpenUntil) }

func (r *Receipt) node() int32 { return r.Consumer.Channel.Node }
