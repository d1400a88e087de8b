package main

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tercet/node/api"
	"tercet/node/doctor"
)

func newClusterCommand() *cobra.Command {
	return newParentCommand("cluster", "Operate on a running cluster", newClusterStatusCommand(), newRecoverCommand())
}

func newClusterStatusCommand() *cobra.Command {
	var shards bool
	command := newAPICommand(&cobra.Command{
		Use:   "status",
		Short: "Show the nodes, and whatever is wrong with the cluster",
		Long: "Show the nodes, and whatever is wrong with the cluster. Any live node answers, even without a quorum.\n" +
			"The exit code is 0 whatever the health is; 'tercet doctor' is for scripts that need to know.",
		Example: "  tercet cluster status\n  tercet cluster status --shards --server http://broker2:15672",
		Args:    noArguments,
	}, func(c *apiClient, _ []string) error {
		var cluster api.Cluster
		if err := c.call(http.MethodGet, api.ClusterPath, nil, &cluster); err != nil {
			return err
		}
		if cluster.Health == "" {
			return fmt.Errorf("%s gave no status; give --server the HTTP address of a Tercet node", c.server)
		}
		return c.print(cluster, formatCluster(cluster, shards))
	})
	command.Flags().BoolVar(&shards, "shards", false, "also list each shard's leader and replicas")
	return command
}

func formatCluster(c api.Cluster, withShards bool) string {
	if len(c.Nodes) == 0 {
		return formatFindings(c.Problems)
	}
	parts := []string{fmt.Sprintf("Cluster %s is %s, as node %d sees it: %s, %s, %s.\n", printable(c.ID), printable(string(c.Health)), c.Self,
		doctor.Counted(c.Topics, "topic"), doctor.Counted(c.Partitions, "partition"), doctor.Counted(c.Queues, "queue"))}
	if len(c.Problems) > 0 {
		parts = append(parts, formatFindings(c.Problems))
	}
	var rows [][]string
	for _, n := range c.Nodes {
		rows = append(rows, clusterNodeRow(n, n.ID == c.Controller))
	}
	parts = append(parts, formatTable("NODE,STATE,PEER ADDRESS,RACK,LEADERS,REPLICAS,CLIENTS,DISK FREE,UP,VERSION", rows))
	if withShards {
		rows = nil
		for _, s := range c.Shards {
			leader := ""
			if s.Leader != 0 {
				leader = fmt.Sprint(s.Leader)
			}
			rows = append(rows, []string{fmt.Sprint(s.ID), string(s.Health), leader, spacedNodes(s.Replicas), spacedNodes(s.InSync)})
		}
		parts = append(parts, formatTable("SHARD,HEALTH,LEADER,REPLICAS,IN SYNC", rows))
	}
	return strings.Join(parts, "\n")
}

func clusterNodeRow(n api.ClusterNode, controls bool) []string {
	state := n.State
	switch {
	case !n.Alive:
		state = "DOWN"
	case controls:
		state += ", controller"
	}
	row := []string{fmt.Sprint(n.ID), state, n.Addresses[doctor.Peers], n.Rack, strconv.Itoa(n.Leaders), strconv.Itoa(n.Replicas)}
	if n.UptimeSeconds == 0 { // it did not answer
		return append(row, "", "", "", "")
	}
	uptime := time.Duration(n.UptimeSeconds) * time.Second
	return append(row, strconv.Itoa(n.Connections), doctor.Size(n.DiskFree), doctor.Span(uptime), n.Version)
}

func spacedNodes(nodes []int32) string { return strings.Trim(fmt.Sprint(nodes), "[]") }
