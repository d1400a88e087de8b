package node_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/storage/batch"
	"tercet/storage/disk"
	"tercet/storage/index"
)

// onFiles gives each of four nodes a directory under the path.
func onFiles(t *testing.T, path string, life uint64) []*member {
	members := newLoners(t, newWorld(t, life), 4)
	for i, m := range members {
		dir, err := disk.OpenDir(filepath.Join(path, fmt.Sprint(i+1), "log"))
		must(t, err)
		pebble, err := index.OpenPebble(filepath.Join(path, fmt.Sprint(i+1), "index"), index.PebbleOptions{})
		must(t, err)
		m.data, m.config.Rack = dataDir{dir, pebble}, fmt.Sprint("rack", i+1)
	}
	return members
}

func goldenRule(user string) auth.Rule {
	return auth.Rule{User: user, Host: auth.Any, Kind: "topic", Match: "prefix", Name: "ord", Action: auth.Read}
}

func (m *member) addGoldenUser(name string) {
	credentials, err := auth.HashPassword("password", []byte("sixteen-byte-salt"))
	must(m.t, err)
	changed := false
	m.node.Broker().ChangeAccess(auth.Change{
		Users: []auth.UserChange{{Name: name, Set: credentials, SecretKey: new("key-of-the-user-named-" + name)}},
		Add:   []auth.Rule{goldenRule(name)}, Quotas: []auth.QuotaChange{{User: name, BytesIn: new(int64(4096))}},
	}, func(err error) { must(m.t, err); changed = true })
	m.await("the user is added", func() bool { return changed })
}

// makeLevel5 grows a cluster to three nodes and stops it. In its second life a fourth joins, the first begins to
// leave, and all crash in the middle of those moves.
func makeLevel5(t *testing.T, path string) {
	members := onFiles(t, path, 1)
	startAll(members[0])
	members[0].dial().create(plainTopic("orders", 1))
	members[0].dial().produce("orders", 0, batch.NoProducer, 1, 2)
	startAll(members[1:3]...)
	awaitBalance(members[:3]...)
	members[0].addGoldenUser("saved")
	for _, m := range members[:3] {
		m.stop()
	}
	must(t, members[3].data.index.Close())

	members = onFiles(t, path, 2)
	startAll(members...)
	atLeader(members, "orders").produce("orders", 0, batch.NoProducer, 3)
	members[1].addGoldenUser("replayed")
	must(t, members[1].assign(members[0], controller.Leaving, false))
	members[3].await("the fourth has its replicas", func() bool { return len(members[3].node.Status().Shards) == 3 })
	members[3].pass(20 * time.Millisecond)
	wantEqual(t, "the moves are over", members[1].node.Broker().Balanced(), false)
	for _, m := range members {
		m.loseProcess()
	}
}

func checkLevel5(t *testing.T, path string) {
	members := onFiles(t, path, 3)
	startAll(members[1:]...)
	members[0].start()
	members[1].await("the first node has left", func() bool { return members[0].removed })
	members[0].stop()
	members = members[1:]
	awaitBalance(members...)
	wantEqual(t, "the messages", atLeader(members, "orders").consume("orders", 0), []int64{1, 2, 3})
	for _, m := range members {
		wantEqual(t, "the replicas", slices.Sorted(slices.Values(m.dial().topics()["orders"][0])), []int32{2, 3, 4})
		table := m.node.Broker().Gate().Table()
		wantEqual(t, "the users and quotas", fmt.Sprint(len(table.Users()), len(table.Quotas())), "2 2")
		for i, u := range table.Users() {
			want, err := auth.HashPassword("password", []byte("sixteen-byte-salt"))
			must(t, err)
			wantEqual(t, "a password", *u.Credential(want[0].Mechanism), want[0])
			wantEqual(t, "a key", u.SecretKey, "key-of-the-user-named-"+u.Name)
			wantEqual(t, "a rule", slices.Contains(table.Rules(), goldenRule(u.Name)), true)
			wantEqual(t, "a quota", table.Quotas()[i].BytesIn, 4096)
		}
	}
	for _, m := range members {
		m.stop()
	}
}

func TestFormatVersion5(t *testing.T) { checkLevel5(t, unzipGolden(t, "format-v5.zip")) }

// To keep a new version: go test ./node -run CurrentLevel5 -write-golden testdata/format-vN.zip
func TestCurrentLevel5(t *testing.T) {
	path := t.TempDir()
	makeLevel5(t, path)
	keepIfAsked(t, path)
	checkLevel5(t, path)
}

func TestTheFirstVersionGrowsAndLeavesItsNode(t *testing.T) {
	members := newLoners(t, newWorld(t, 9), 4)
	members[0].openFiles(unzipGolden(t, "format-v1.zip"))
	startAll(members[1:]...)
	members[1].dismiss(members[0], false)
	awaitBalance(members[1:]...)
	for topic, want := range map[string][]int64{"orders": {1000, 3000, 2000, 4000, 5000}, "pinned": {1}, "trimmed": {42, 43}} {
		wantEqual(t, topic, atLeader(members[1:], topic).consume(topic, 0), want)
	}
}
