// Package doctor judges what a cluster's nodes say of themselves, and puts what is wrong, and what to do about it, into
// words. It asks nobody: package operator gathers the evidence.
package doctor

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"tercet/node/api"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/shard"
)

// Vitals are a node's account of itself.
type Vitals struct {
	broker.Condition
	Version     string            `json:"version"`
	Uptime      time.Duration     `json:"uptime"`
	Clock       time.Time         `json:"clock"`
	Addresses   map[string]string `json:"addresses"`
	Connections int               `json:"connections"`
	Traffic     broker.Traffic    `json:"traffic"`
	// Unready says why it cannot serve clients, if it cannot.
	Unready      string        `json:"unready"`
	Certificates []Certificate `json:"certificates"`
	// Led has those of the shards that it was asked about whose leader it hears.
	Led []broker.ShardView `json:"led"`
}

// A Node is one member of the cluster, as the node that asks found it.
type Node struct {
	broker.Member
	// Vitals is nil if it did not give them. Silence says why it left that question unanswered, or the one about addresses.
	Vitals  *Vitals
	Silence error
	// Ahead is how far its clock is ahead of the asker's, give or take Doubt.
	Ahead, Doubt time.Duration
}

func (n Node) id() int32 { return n.ID.Node() }

func (n Node) excuse() string {
	if n.Silence == nil || errors.Is(n.Silence, shard.ErrTimeout) {
		return "did not answer in time"
	}
	return "could not answer: " + n.Silence.Error()
}

// Contents says what lies on shards. A [broker.Broker] does.
type Contents interface {
	TollOf([]shard.ID) broker.Toll
	BelowMinInSync([]broker.ShardView) broker.Toll
}

// Evidence is all that one node has learned of the cluster.
type Evidence struct {
	Self int32
	// Nodes is in the order of their ids.
	Nodes    []Node
	Shards   []broker.ShardView
	Contents Contents
	// Probed is set if the nodes have tried each other's addresses, and Misses has the attempts that failed.
	Probed bool
	Misses []Miss
}

// answered lists the nodes that have vitals.
func (e *Evidence) answered() []Node {
	return slices.DeleteFunc(slices.Clone(e.Nodes), func(n Node) bool { return n.Vitals == nil })
}

// Findings has at least one for each check, gravest first.
func (e *Evidence) Findings() []api.Finding {
	return Sort(slices.Concat(e.checkQuorums(), e.checkDisks(), e.checkClocks(), e.checkCertificates(), e.checkAddresses()))
}

// Sort puts the gravest first, and otherwise keeps the order.
func Sort(findings []api.Finding) []api.Finding {
	gravity := []api.Health{api.Failing, api.Degraded, api.Healthy}
	slices.SortStableFunc(findings, func(a, b api.Finding) int {
		return cmp.Compare(slices.Index(gravity, a.Health), slices.Index(gravity, b.Health))
	})
	return findings
}

// Status describes the nodes and the shards, with the findings that are not healthy.
func (e *Evidence) Status() api.Cluster {
	findings := e.Findings()
	status := api.Cluster{Health: findings[0].Health, Self: e.Self}
	status.Problems = slices.DeleteFunc(findings, func(f api.Finding) bool { return f.Health == api.Healthy })
	for _, n := range e.Nodes {
		status.Nodes = append(status.Nodes, describeNode(n))
	}
	for _, s := range e.judgeShards() {
		if s.ID == shard.ControllerID {
			status.Controller = s.Leader
		}
		status.Shards = append(status.Shards, api.Shard{
			ID: uint32(s.ID), Health: s.state.health(), Leader: s.Leader,
			Replicas: append([]int32{}, s.Replicas...), InSync: append([]int32{}, s.InSync...),
		})
	}
	return status
}

func describeNode(n Node) api.ClusterNode {
	node := api.ClusterNode{
		ID: n.id(), Rack: n.Rack, Alive: n.Alive, State: string(n.Duty), Leaders: n.Leaders, Replicas: n.Replicas,
		Addresses: map[string]string{Peers: n.Address},
	}
	if n.Duty == controller.Serving {
		node.State = "serving"
	}
	if v := n.Vitals; v != nil {
		node.Addresses, node.Version, node.UptimeSeconds, node.Connections = v.Addresses, v.Version, v.Uptime.Seconds(), v.Connections
		node.DiskFree, node.DiskTotal = v.DiskFree, v.DiskTotal
		node.AppendedMessages, node.AppendedBytes, node.FetchedBytes = v.Traffic.AppendedMessages, v.Traffic.AppendedBytes, v.Traffic.FetchedBytes
	}
	return node
}

// Unjoined is the finding of a node that can say only why it is in no cluster.
func Unjoined(reason error) api.Finding {
	return api.Finding{
		Check: api.CheckQuorums, Health: api.Failing, Summary: "this node is in no cluster now: " + reason.Error(),
		Advice: "A new cluster forms once every node in --cluster is up. Read this node's log, or ask another node.",
	}
}

// A report collects the findings of one check.
type report struct {
	check    string
	findings []api.Finding
}

func (r *report) add(health api.Health, nodes []int32, summary, advice string) {
	r.findings = append(r.findings, api.Finding{Check: r.check, Health: health, Nodes: nodes, Summary: summary, Advice: advice})
}

// orElse returns the findings, or a healthy one if there are none.
func (r *report) orElse(summary string) []api.Finding {
	if len(r.findings) == 0 {
		r.add(api.Healthy, nil, summary, "")
	}
	return r.findings
}
