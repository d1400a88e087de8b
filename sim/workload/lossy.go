package workload

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

const (
	// restorePause is the mean time between the restorer's looks at the topics.
	restorePause = 2 * time.Second
	// metadataWithoutCreation is the first version of Metadata that can ask about a topic without creating it.
	metadataWithoutCreation = 4
)

// symptom records an answer that a correct broker gives only after it has lost acknowledged writes.
func (c *client) symptom(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	c.note("sign of loss: %s", text)
	c.history.RecordFault(checker.Fault{At: c.now(), Client: c.name, Text: text, LossExplains: c.w.config.Lossy})
}

// runRestorer creates again the topics and partitions that the cluster has forgotten. If a node is merely
// behind, that changes nothing.
func runRestorer(c *client) {
	for c.awaitPartitions(); c.w.phase < catchingUp; c.sleep(around(c.rng, restorePause)) {
		topics := c.w.createdTopics()
		k := c.ask(c.anyNode(), metadataRequest(topics...), 0)
		if c.learn(k); k.err != nil {
			continue
		}
		listed := map[string]int{}
		for _, topic := range k.response.(*kmsg.MetadataResponse).Topics {
			if topic.Topic != nil {
				listed[*topic.Topic] = len(topic.Partitions)
			}
		}
		for _, name := range topics {
			if wanted := c.w.countPartitions(name); listed[name] == 0 {
				c.createTopic(name, wanted, c.w.config.ReplicationFactor)
			} else if listed[name] < wanted {
				c.growTo(name, wanted)
			}
		}
	}
}

// replaceTopic forgets the routes of a topic that was created again, since its epochs start again.
func (c *client) replaceTopic(name string, old topicView) {
	c.cluster.formerNames[old.id] = name
	for _, partition := range c.w.orAll(c.own) {
		if partition.Topic == name {
			delete(c.cluster.routes, partition)
		}
	}
}

// abandon gives up on the batches of a lane whose partition has lost their predecessors. Under a new
// producer id they could be stored twice.
func (p *producer) abandon(l *lane) {
	for _, b := range l.queue {
		if !b.settled {
			p.kept -= len(b.send.Messages)
		}
	}
	l.queue, l.orphaned, p.orphaned = nil, false, true
}

// restart takes a new producer id, once the other lanes are done with the old one.
func (p *producer) restart() {
	p.flush()
	p.initProducerID()
	for _, l := range p.lanes {
		l.nextSequence = 0
	}
	p.orphaned = false
	p.session++
}
