package node_test

import (
	"testing"
	"time"
)

// A program that is still writing would take the ballast's room too, and the node could then not even start.
func TestTheBallastOutlastsAProgramThatFillsTheDisk(t *testing.T) {
	for _, left := range []int64{0, 1 << 20} {
		m := newCluster(t, newWorld(t, 1), "node", 1)[0]
		m.config.Upkeep.ReserveBytes = 16 << 20
		startAll(m)
		must(t, m.world.RunFor(time.Minute))
		for room := int64(20 << 20); room > left; room -= 512 << 10 {
			m.host.Disk().Fill(room)
			must(t, m.world.RunFor(250*time.Millisecond))
			wantEqual(t, "ballast files while the disk fills", m.countFiles("BALLAST"), 1)
		}
		m.host.Disk().Fill(left)
		m.await("the ballast is gone", func() bool { return m.countFiles("BALLAST") == 0 })
	}
}
