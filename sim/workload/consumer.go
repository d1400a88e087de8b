package workload

import "time"

// pollPause is the mean time between a reader's fetches.
const pollPause = 200 * time.Millisecond

// runConsumer reads every partition outside any group, and now and then jumps.
func runConsumer(c *client) {
	c.awaitPartitions()
	f := newFetcher(c)
	var cursors []*cursor
	for c.w.phase == running {
		for _, partition := range c.w.partitions[len(cursors):] {
			cursors = append(cursors, newCursor(partition, 0, -1))
		}
		at := pick(c.rng, cursors...)
		switch roll := c.rng.IntN(100); {
		case roll < 3: // back, to data that has left the node's memory
			*at = *newCursor(at.partition, c.rng.Int64N(at.position+1), -1)
		case roll < 6 && at.end > at.position: // forward, to the tail
			*at = *newCursor(at.partition, at.end, -1)
		case roll == 6: // far beyond the end, where there must be nothing
			f.poll([]*cursor{newCursor(at.partition, at.position+farBeyond, -1)})
		}
		f.poll(cursors)
		c.sleep(around(c.rng, pollPause))
	}
}
