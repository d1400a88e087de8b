package workload

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

// runFinisher shows, after healing, that everything works again and that nothing was lost.
func runFinisher(c *client) {
	w := c.w
	c.goal = "begin its final writes and reads, since it was waiting for the admin and the producers"
	c.await(func() bool { return w.phase > running && w.writers == 0 })

	for _, node := range w.env.Bootstrap {
		c.goal = "find every partition in the metadata of " + node
		c.awaitKnowledge(node)
	}

	c.goal = "get a producer id"
	p := newProducer(c)
	p.initProducerID()
	p.addLanes()
	for _, l := range p.lanes {
		c.goal = fmt.Sprintf("write to %s", l.partition)
		p.enqueue(l)
		for p.flush(); p.orphaned; p.flush() {
			p.restart()
			p.enqueue(l)
		}
	}
	written := c.now()
	c.awaitReleases()

	ends := map[checker.Partition]int64{}
	for _, partition := range w.partitions {
		c.goal = fmt.Sprintf("read %s to its end", partition)
		ends[partition] = c.drain(partition)
	}

	w.advance(catchingUp)
	for _, g := range w.groups {
		c.awaitGroup(g, ends)
	}
	if w.amqp.Enabled {
		c.finishAMQP()
	}
	if w.rocket.Enabled {
		c.finishRocket(ends)
		w.advance(finishing)
		c.surveyNameServers()
	}
	c.awaitRetention(written)
	w.advance(finished)
	w.env.Loop.After(0, w.done)
}

// awaitKnowledge waits until a node lists every partition that was created.
func (c *client) awaitKnowledge(node string) {
	// Older versions would create a topic that had been forgotten.
	c.versions[kmsg.Metadata] = max(c.versions[kmsg.Metadata], metadataWithoutCreation)
	unknown := func(partition checker.Partition) bool {
		return int(partition.Index) >= c.cluster.topics[partition.Topic].partitions
	}
	for pace := (backoff{}); ; c.sleep(pace.next(c.rng)) {
		for _, topic := range c.w.topics {
			if known, ok := c.cluster.topics[topic]; ok {
				c.cluster.topics[topic] = topicView{id: known.id}
			}
		}
		c.learn(c.ask(endpoint{address: node}, metadataRequest(c.w.topics...), 0))
		if !slices.ContainsFunc(c.w.partitions, unknown) {
			return
		}
	}
}

// drain reads a partition from its start to its end, and returns that.
func (c *client) drain(partition checker.Partition) int64 {
	drain := checker.Drain{Partition: partition, Start: c.now()}
	var pace backoff
	drain.First, drain.End = c.awaitBounds(partition)
	f := &fetcher{
		client: c, final: true, maxWait: 100 * time.Millisecond,
		minBytes: 1, maxBytes: c.w.env.FetchBytes, partitionBytes: c.w.env.FetchBytes,
	}
	at := newCursor(partition, drain.First, -1)
	for at.position < drain.End {
		from := at.position
		if f.poll([]*cursor{at}); at.position <= from {
			c.sleep(pace.next(c.rng))
		}
	}
	drain.First = max(drain.First, at.resetTo)
	c.history.RecordDrain(drain)
	return drain.End
}

// awaitGroup waits until a group has committed the end of every partition.
func (c *client) awaitGroup(g *group, ends map[checker.Partition]int64) {
	c.goal = "read the offsets of " + g.name
	var coordinator endpoint
	for ; ; c.sleep(300 * time.Millisecond) {
		if coordinator.address == "" {
			if coordinator = c.findCoordinator(g.name); coordinator.address == "" {
				continue
			}
		}
		cursors := c.readCommits(c.ask(coordinator, c.offsetFetchRequest(g.name, c.w.partitions), 0), g.name)
		if len(cursors) < len(c.w.partitions) {
			coordinator = endpoint{}
			continue
		}
		i := slices.IndexFunc(cursors, func(at *cursor) bool { return at.position < ends[at.partition] })
		if i < 0 {
			return
		}
		at := cursors[i]
		c.goal = fmt.Sprintf("see %s reach offset %d of %s: it had committed %d",
			g.name, ends[at.partition], at.partition, at.position)
	}
}
