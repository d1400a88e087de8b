package node_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/api"
	"tercet/sim/world"
)

func (m *member) checkup() (checkup api.Checkup) {
	m.t.Helper()
	m.host.Process().Do(func() { m.node.Operator().Checkup(func(c api.Checkup) { checkup = c }) })
	m.await("the checkup ends", func() bool { return checkup.Health != "" })
	return checkup
}

func (m *member) clusterStatus() (status api.Cluster) {
	m.t.Helper()
	m.host.Process().Do(func() { m.node.Operator().Cluster(func(c api.Cluster) { status = c }) })
	m.await("it gives the status", func() bool { return status.Health != "" })
	return status
}

// awaitProblems waits until the findings that are not healthy match the patterns, one for one.
func (m *member) awaitProblems(patterns ...string) {
	m.t.Helper()
	var problems []string
	for range 60 {
		problems = nil
		for _, f := range m.checkup().Findings {
			if f.Health != api.Healthy {
				problems = append(problems, fmt.Sprintf("%s %s: %s -> %s", f.Health, f.Check, f.Summary, f.Advice))
			}
		}
		if slices.EqualFunc(patterns, problems, func(pattern, problem string) bool { return regexp.MustCompile(pattern).MatchString(problem) }) {
			return
		}
		must(m.t, m.world.RunFor(time.Second/2))
	}
	m.t.Fatalf("%s finds\n%q, want\n%q", m.host.Name(), problems, patterns)
}

func healthyCluster(t *testing.T, size int32) []*member {
	members := newCluster(t, newWorld(t, 1), "node", size)
	startAll(members...)
	members[0].dial().create(plainTopic("orders", 4))
	members[0].awaitProblems()
	return members
}

func TestAHealthyClusterPassesEveryCheck(t *testing.T) {
	for _, size := range []int32{1, 3} {
		last := healthyCluster(t, size)[size-1]
		var checks []string
		for _, f := range last.checkup().Findings {
			checks = append(checks, string(f.Health)+" "+f.Check)
		}
		wantEqual(t, "the checks", checks, []string{"healthy quorums", "healthy disks", "healthy clocks", "healthy certificates", "healthy addresses"})
		s := last.clusterStatus()
		wantEqual(t, "the status", fmt.Sprint(s.Health, s.Problems, s.Self, s.Topics, s.Partitions, len(s.Nodes)), fmt.Sprint("healthy[] ", size, 1, 4, size))
		wantEqual(t, "the controller's replicas in sync", len(s.Shards[0].InSync), int(size))
		wantEqual(t, "the addresses", s.Nodes[0].Addresses, map[string]string{"peers": "node1:7400", "kafka": "node1:9092"})
		if s.Controller == 0 || s.Nodes[0].DiskTotal == 0 || s.Nodes[0].Connections != 1 {
			t.Errorf("the status is %+v", s)
		}
	}
}

func TestTheDoctorFollowsAQuorumAsItGoesAndReturns(t *testing.T) {
	members := healthyCluster(t, 3)
	first := members[0]
	members[2].crash()
	first.awaitProblems("^degraded quorums: node 3 is down.* -> Start it")
	members[1].host.Process().Pause()
	wantEqual(t, "the health just after a second node has frozen", first.checkup().Health, api.Failing)
	members[1].crash()
	const lost = "^failing quorums: shards 0-2 have lost the quorum, without nodes 2-3. Unavailable: 4 partitions of 1 topic; " +
		"consumer groups; changes to.* -> Start nodes 2-3.*tercet cluster recover"
	first.awaitProblems(lost)
	must(t, first.world.RunFor(10*time.Second)) // it gives up leading
	first.awaitProblems(lost)
	s := first.clusterStatus()
	wantEqual(t, "the status", fmt.Sprint(s.Health, s.Controller, s.Shards[1], s.Nodes[1].Alive), "failing0 {1 failing 0 [1 2 3] []} false")

	first.stop()
	first.start()
	first.await("it has read its data", func() bool { return first.node.Broker() != nil })
	first.awaitProblems(lost, "^degraded quorums: node 1 is not ready: waiting for a majority")
	startAll(members[1:]...)
	first.awaitProblems()
}

func TestTheDoctorTellsACutFromALostQuorum(t *testing.T) {
	members := healthyCluster(t, 3)
	w, first := members[0].world, []*world.Host{members[0].host}
	heal := w.Partition(first, []*world.Host{members[1].host, members[2].host})
	members[0].awaitProblems("^failing quorums: .*node 1 is cut off from them, and they may be serving")
	members[1].awaitProblems("^degraded quorums: node 1 is down, or cut off")
	heal()
	members[0].awaitProblems()

	w.Partition(first, []*world.Host{members[2].host})
	must(t, w.RunFor(15*time.Second))
	for i, want := range []string{"node 1 does not hear node 3, though others do", "node 1 cannot reach node 3 at node3:7400 (peers)"} {
		checkup := members[i].checkup()
		said := slices.ContainsFunc(checkup.Findings, func(f api.Finding) bool { return regexp.MustCompile(regexp.QuoteMeta(want)).MatchString(f.Summary) })
		if checkup.Health != api.Degraded || !said {
			t.Errorf("node %d finds %+v, want %q", i+1, checkup.Findings, want)
		}
	}
}

func TestTheDoctorFindsWritesThatNeedMoreReplicas(t *testing.T) {
	members, strict := healthyCluster(t, 3), plainTopic("strict", 2)
	strict.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("3")}}
	members[0].dial().create(strict)
	members[1].crash()
	members[0].awaitProblems("^failing quorums: writes are refused in 2 partitions of 1 topic", "node 2 is down")
}

func TestTheDoctorNamesTheWrongClock(t *testing.T) {
	members := healthyCluster(t, 3)
	members[0].host.JumpClock(-5 * time.Second)
	for _, m := range members {
		m.awaitProblems(`^degraded clocks: node 1's clock is 5s behind node \d's -> Run NTP on node 1`)
	}
	members[0].host.JumpClock(2*time.Hour + 5*time.Second)
	members[0].awaitProblems(`^failing clocks: node 1's clock is 2h0m ahead of`)
	if off := time.UnixMilli(members[0].checkup().Time).Sub(members[1].host.Clock()); off.Abs() > time.Second {
		t.Errorf("the cluster's time is off by %v", off)
	}
}

func TestTheDoctorFindsFullAndStalledDisks(t *testing.T) {
	members := healthyCluster(t, 3)
	disk := members[1].host.Disk()
	disk.Fill(3 << 29)
	members[0].awaitProblems("^degraded disks: node 2's disk is nearly full, with 1.5 GiB free.*refused below 1 GiB")
	empty := disk.Fill(1 << 29)
	members[0].awaitProblems("^failing disks: node 2's disk is full.* -> Add space")
	empty()
	members[0].awaitProblems()

	members[2].host.Disk().Slow(time.Hour, time.Hour)
	members[0].dial().create(plainTopic("another", 1))
	members[0].awaitProblems("^degraded quorums: node 3 is up, and not in sync", "^degraded disks: node 3's disk has stalled")
}

func TestTheDoctorFindsAnAddressThatNodesShare(t *testing.T) {
	members := newCluster(t, newWorld(t, 1), "node", 3)
	members[2].config.KafkaAdvertised = members[1].config.KafkaAdvertised
	startAll(members...)
	members[0].awaitProblems("^failing addresses: nodes 2-3 each advertise node2:9092")
}
