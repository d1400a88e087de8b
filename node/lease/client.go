package lease

import (
	"cmp"
	"slices"

	"tercet/node/await"
	"tercet/node/controller"
	"tercet/node/egress"
	"tercet/node/shard"
)

// Once a node holds maxHoldings, each consumer is given no more than leastHoldings.
const (
	maxHoldings   = 1 << 19
	leastHoldings = 4
)

// A Client is a node's side: its consumers, and all that they hold. Callbacks never run before a method returns.
type Client struct {
	*Env
	budget    *egress.Budget
	life      uint64
	links     []*link
	consumers roster[*Consumer]
	holdings  int
	// lastNumber is shared by sessions, consumers and asks.
	lastNumber     uint64
	changed, ended bool
	// rationing is set while some consumer may have been given less than it has room for.
	rationing bool
}

// NewClient returns one with no sessions.
func NewClient(env *Env, life uint64, budget *egress.Budget) *Client {
	return &Client{Env: env, life: life, budget: budget}
}

// Count returns the numbers of consumers, and of the messages that they hold.
func (c *Client) Count() (consumers, holdings int) { return len(c.consumers), c.holdings }

// Close stops all work. Callbacks that are outstanding are never called.
func (c *Client) Close() {
	c.ended = true
	for _, l := range c.links {
		l.settler.stopped = true
	}
}

// NoteChange hears that queues may have changed.
func (c *Client) NoteChange() { c.changed = true }

// Tick must be called several times a second.
func (c *Client) Tick() {
	c.FollowLeaders()
	for _, l := range c.links {
		l.tick()
	}
	if c.rationing && c.holdings < maxHoldings {
		c.rationing = false
		for _, consumer := range c.consumers {
			consumer.reviewCredit()
		}
	}
	if c.changed {
		c.changed = false
		for _, consumer := range slices.Clone(c.consumers) {
			consumer.review()
		}
	}
}

// FollowLeaders opens a session with each new leader. One that has queues waits for that, whether or not this node
// holds anything.
func (c *Client) FollowLeaders() {
	if c.QueueCount() > 0 && len(c.links) < len(c.Shards()) {
		for _, s := range c.Shards() {
			c.linkTo(s.ID)
		}
	}
	for _, l := range c.links {
		l.follow()
	}
}

func (c *Client) number() uint64 {
	c.lastNumber++
	return c.lastNumber
}

func (c *Client) linkTo(id shard.ID) *link {
	at, found := slices.BinarySearchFunc(c.links, id, func(l *link, id shard.ID) int { return cmp.Compare(l.shard, id) })
	if !found {
		l := &link{
			client: c, shard: id, settler: settler{Env: c.Env, shard: id}, sources: map[uint64]*source{}, requests: map[uint64]*request{},
		}
		c.links = slices.Insert(slices.Clip(c.links), at, l)
		l.follow()
	}
	return c.links[at]
}

// Inspect counts. It is a use of the queue, which puts its expiry off.
func (c *Client) Inspect(q *controller.Queue, done func(Census, error)) { c.askAll(q, opInspect, done) }

// Purge settles and counts the messages that no consumer holds.
func (c *Client) Purge(q *controller.Queue, done func(Census, error)) { c.askAll(q, opPurge, done) }

func (c *Client) askAll(q *controller.Queue, what verb, done func(Census, error)) {
	var sum Census
	var failure error
	shards := q.Shards()
	await.Each(len(shards), func(i int, answered func()) {
		c.linkTo(shards[i]).ask(op{verb: what, ticket: ticket{queue: q.ID}}, func(e *event, err error) {
			sum = Census{Messages: sum.Messages + e.Messages, Consumers: max(sum.Consumers, e.Consumers)}
			failure = cmp.Or(failure, err)
			answered()
		})
	}, func() { done(sum, failure) })
}
