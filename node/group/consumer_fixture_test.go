package group

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tercet/node/controller"
)

// fakeCatalog numbers its topics from 1. Partition i of topic n has the id 100n+i.
type fakeCatalog struct {
	topics  map[string]*controller.Topic
	made    int
	changes []string
}

// set makes, grows or, with no partitions, deletes a topic.
func (c *fakeCatalog) set(name string, partitions int) {
	c.changes = append(c.changes, name)
	number := c.made + 1
	if old := c.topics[name]; old != nil {
		number = int(old.Partitions[0].ID / 100)
	}
	topic := sizedTopic(number, partitions)
	for i := range topic.Partitions {
		topic.Partitions[i].ID = controller.PartitionID(100*number + i)
	}
	if c.made, topic.Name, c.topics[name] = max(c.made, number), name, topic; partitions == 0 {
		delete(c.topics, name)
	}
}

func (c *fakeCatalog) Topic(name string) *controller.Topic { return c.topics[name] }

func (c *fakeCatalog) Topics() []*controller.Topic {
	return slices.SortedFunc(maps.Values(c.topics), func(a, b *controller.Topic) int { return cmp.Compare(a.Name, b.Name) })
}

func (c *fakeCatalog) TopicByID(id controller.TopicID) *controller.Topic {
	for _, topic := range c.topics {
		if topic.ID == id {
			return topic
		}
	}
	return nil
}

func (c *fakeCatalog) TopicOfPartition(id controller.PartitionID) (*controller.Topic, int32) {
	return c.TopicByID(sizedTopic(int(id/100), 0).ID), int32(id % 100)
}

func (c *fakeCatalog) WatchTopics() func() ([]string, bool) {
	seen := len(c.changes)
	return func() (changed []string, known bool) {
		changed, seen = c.changes[seen:], len(c.changes)
		return changed, true
	}
}

// A client is a consumer of group "g", as it knows itself.
type client struct {
	f *fixture
	// next is its next beat. It says everything each time.
	next Beat
	// assigned is the latest assignment, which becomes next.Owned when the test says so.
	assigned []Partition
}

func (f *fixture) client(id string, topics ...string) *client {
	return &client{f: f, next: Beat{
		Caller: Caller{Group: "g", MemberID: id}, RebalanceTimeout: rebalance, Topics: append([]string{}, topics...), Owned: []Partition{},
	}}
}

func (f *fixture) beat(beat Beat) *answer[BeatResult] {
	beat.Topics, beat.Owned = slices.Clone(beat.Topics), slices.Clone(beat.Owned)
	return ask(f, func(done func(BeatResult, error)) { f.c.Beat(beat, done) })
}

// send beats without taking in the answer.
func (c *client) send() *answer[BeatResult] { return c.f.beat(c.next) }

// hear beats, and takes in the answer without acting on the assignment.
func (c *client) hear() *client {
	c.f.t.Helper()
	result := c.send().ok()
	c.next.Generation, c.assigned = result.Epoch, result.Assignment
	return c
}

// obey hears, and then reads just what it was assigned.
func (c *client) obey() *client {
	c.f.t.Helper()
	c.next.Owned = c.hear().assigned
	return c
}

func (c *client) leave(epoch int32) *answer[BeatResult] {
	from := c.next.Caller
	from.Generation = epoch
	return c.f.beat(Beat{Caller: from})
}

// has compares the assignment with a list of partition ids.
func (c *client) has(want string) {
	c.f.t.Helper()
	var ids []string
	for _, p := range c.assigned {
		ids = append(ids, fmt.Sprint(100*(int(p.Topic[0])+int(p.Topic[1])<<8)+int(p.Index)))
	}
	equal(c.f.t, strings.Join(ids, " "), want)
}

func (c *client) commit(epoch int32, partition controller.PartitionID) *answer[struct{}] {
	from := c.next.Caller
	from.Generation = epoch
	return askError(c.f, func(done func(error)) { c.f.c.Commit(from, []Offset{{Partition: partition}}, done) })
}

// converge lets the clients beat until any rebalance is over.
func converge(clients ...*client) {
	for range 4 {
		for _, c := range clients {
			c.obey()
		}
	}
}

// pair is two consumers that share topic "t", of four partitions.
func (f *fixture) pair() (a, b *client) {
	f.catalog.set("t", 4)
	a, b = f.client("a", "t"), f.client("b", "t")
	converge(a, b)
	a.has("100 101")
	b.has("102 103")
	return a, b
}

// passHearing lets time pass while the clients beat.
func (f *fixture) passHearing(span time.Duration, clients ...*client) {
	for ; span > 0; span -= time.Second {
		for _, c := range clients {
			c.hear()
		}
		f.pass(time.Second)
	}
}
