// Package lease hands the messages of queues to consumers, one holder at a time. It knows no protocol.
//
// A shard's leader runs a [Dispatcher], and every node a [Client], which keeps one session with each dispatcher:
//
//	Client                                 Dispatcher
//	  | -- tell: holdings, credit, asks ------> |
//	  | <-- poll: grants, answers ------------- |
//	  | -- settlements --> the shard's log ---> |
//
// Leases are not replicated. The nodes that hold them are their record: a session opens with a report of all that
// its node holds, and any failure opens a new one. So a consumer outlives its queue's leader. Settlements go
// straight to the log, and count whoever holds the lease by then.
package lease

import (
	"errors"
	"log/slog"
	"math"
	"strconv"
	"time"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/batch"
	"tercet/transport"
	"tercet/transport/probe"
)

// TTLHeader holds a message's own time to live, in decimal milliseconds.
const TTLHeader = "tercet.ttl"

// ErrExclusive refuses a consumer that cannot share a queue with those that it has.
var ErrExclusive = errors.New("the queue is in exclusive use")

// ErrTooManyHeld refuses a get.
var ErrTooManyHeld = errors.New("this node's clients hold too many unacknowledged messages")

const (
	// callTimeout is for an answer that is lost, though its node is alive.
	callTimeout = 5 * time.Second
	// pollWait is how long a dispatcher keeps a poll for which it has nothing.
	pollWait = time.Second
	// A session is lost after maxSilence, or with its node. Its messages go to others lossGrace later.
	maxSilence = 3 * time.Second
	lossGrace  = 2 * time.Second
	// reportPatience is how long a new leader waits for the reports of the live nodes.
	reportPatience = 3 * time.Second
	// commandTimeout is long, because only a command that is never given up is sure to be applied just once.
	commandTimeout = 30 * time.Second
	retryPause     = 20 * time.Millisecond

	never = math.MaxInt64
)

// Cluster is what both sides need of their node.
type Cluster interface {
	NodeID() int32
	Members() []int32
	Alive(node int32) bool
	NowMillis() int64
	Shards() []controller.Shard
	Leader(shard.ID) shard.Leader
	// ReformedSince is [shard.Host.ReformedSince].
	ReformedSince(id shard.ID, term uint64) bool
	QueueByID(controller.QueueID) *controller.Queue
	QueueCount() int
	// Submit is [shard.Host.Submit].
	Submit(target shard.ID, kind shard.Kind, head, body []byte, timeout time.Duration, done func([]byte, error))
	// Tell and Poll reach the methods of those names on a node's dispatcher. They may call back at once.
	Tell(node int32, call []byte, timeout time.Duration, done func([]byte, error))
	Poll(node int32, call []byte, timeout time.Duration, done func([]byte, error))
}

// Env is one node's part of the world.
type Env struct {
	Cluster
	Loop   transport.Loop
	Logger *slog.Logger
	Probe  probe.Probe

	// dispatchers are the node's own. Its client takes their events as they are, with no message copied.
	dispatchers map[shard.ID]*Dispatcher
}

// A Message is one record of a partition.
type Message struct {
	Offset int64
	// TimeMillis is the record's own time, and StoredAt the shard's when it took it.
	TimeMillis, StoredAt int64
	Content              batch.Content

	// These are noted while the content is in the processor's cache: the size of its body, and its own time to live.
	size, ttl int64
}

func newMessage(offset, millis, storedAt int64, content batch.Content) Message {
	m := Message{Offset: offset, TimeMillis: millis, StoredAt: storedAt, Content: content, size: int64(len(content.Value())), ttl: never}
	if text := content.Header(TTLHeader); text != nil {
		if own, err := strconv.ParseInt(string(text), 10, 64); err == nil && own >= 0 {
			m.ttl = own
		}
	}
	return m
}

// deadline is when the message expires.
func (m *Message) deadline(policy *controller.Policy) int64 {
	if policy.IgnoresTTL {
		return never
	}
	ttl := m.ttl
	if policy.TTLMillis != nil {
		ttl = min(ttl, *policy.TTLMillis)
	}
	return m.StoredAt + min(ttl, never-max(m.StoredAt, 0))
}

// A roster is a list in no particular order, which its members can leave at no cost.
type roster[M interface{ place() *int }] []M

// A seat is a member's place in one roster, counted from 1.
type seat struct{ number int }

func (s *seat) place() *int { return &s.number }

func (r *roster[M]) add(member M) {
	*r = append(*r, member)
	*member.place() = len(*r)
}

func (r *roster[M]) remove(member M) {
	list, at := *r, *member.place()
	var none M
	last := list[len(list)-1]
	list[at-1], *last.place() = last, at
	list[len(list)-1], *member.place() = none, 0
	*r = list[:len(list)-1]
}
