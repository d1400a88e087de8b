package node_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"tercet/node"
	"tercet/storage/disk"
	"tercet/storage/index"
)

// backUp copies a stopped member's files to the disk of another host.
func (m *member) backUp() dataDir {
	host := m.world.Host("backup")
	keys, changes := index.NewMemory(), new(index.Batch)
	must(m.t, m.data.index.Scan(nil, nil, func(key, value []byte) bool {
		changes.Set([]byte(string(key)), []byte(string(value)))
		return true
	}))
	must(m.t, keys.Commit(changes))
	names, err := m.data.log.List()
	must(m.t, err)
	for _, name := range names {
		copyFile(m.t, m.data.log, host.Disk(), name)
	}
	return dataDir{host.Disk(), host.Index(keys)}
}

func copyFile(t *testing.T, from, to disk.Dir, name string) {
	source, err := from.Open(name)
	must(t, err)
	size, err := source.Size()
	must(t, err)
	contents := make([]byte, min(size, 1<<20)) // only the ballast is larger
	_, err = source.ReadAt(contents, 0)
	must(t, err)
	target, err := to.Create(name)
	must(t, err)
	must(t, target.WriteAt(contents, 0))
}

func TestANodePutBackFromAnOldCopyRejoinsAsANewIncarnation(t *testing.T) {
	for victim := range 3 {
		members := newCluster(t, newWorld(t, 1), "node", 3)
		startAll(members...)
		m := members[victim]
		m.stop()
		old := m.backUp()
		for life := range 2 {
			startAll(m)
			m.dial().create(plainTopic(fmt.Sprint("t", life), 1))
			m.stop()
		}

		m.data = old
		m.start()
		must(t, m.world.RunUntil(func() bool { return m.fatal != nil }, time.Minute))
		if !errors.Is(m.fatal, node.ErrRestart) {
			t.Fatalf("node %d: %v", victim+1, m.fatal)
		}
		m.crash()
		startAll(m)
		m.dial().create(plainTopic("after", 1))
		wantEqual(t, "topics", m.node.Status().Topics, 3)
	}
}
