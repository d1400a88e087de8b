package main

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"tercet/node"
	"tercet/node/admin"
	"tercet/node/controller"
)

const movePollInterval = 250 * time.Millisecond

func newNodeCommand() *cobra.Command {
	return newParentCommand("node", "List, drain and remove the cluster's nodes",
		newNodeListCommand(),
		newDepartureCommand(controller.Draining, &cobra.Command{
			Use: "drain NODE", Short: "Move every replica off a node, and keep it in the cluster",
			Example: "  tercet node drain 4\n  tercet node drain 4 --wait=false",
		}),
		newDepartureCommand(controller.Leaving, &cobra.Command{
			Use: "remove NODE", Short: "Drain a node, and then take it out of the cluster, which stops it",
			Example: "  tercet node remove 4\n  tercet node remove 3 --shrink --yes",
		}),
		newAPICommand(&cobra.Command{
			Use: "resume NODE", Short: "Let a node that was being drained or removed serve again", Args: wantArguments,
			Example: "  tercet node resume 4",
		},
			func(c *apiClient, arguments []string) error {
				id, list, err := c.editNode(arguments[0], admin.NodeEdit{State: admin.Serving})
				if err != nil {
					return err
				}
				return c.print(list, fmt.Sprintf("Node %d serves again.\n", id))
			}))
}

func newNodeListCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "list", Short: "List the nodes, their replicas, and the moves under way", Args: noArguments,
		Example: "  tercet node list",
	}
	return newAPICommand(command, func(c *apiClient, _ []string) error {
		var list admin.Nodes
		if err := c.call(http.MethodGet, admin.NodesPath, nil, &list); err != nil {
			return err
		}
		var rows [][]string
		for _, m := range list.Nodes {
			health, vote := "down", "learner"
			switch {
			case m.Alive && m.Full:
				health = "full"
			case m.Alive:
				health = "up"
			case m.Lost:
				health = "lost"
			}
			if m.Voter {
				vote = "voter"
			}
			rows = append(rows, []string{
				fmt.Sprint(m.ID), m.Address, m.Rack, health, m.State, vote,
				strconv.Itoa(m.Replicas), strconv.Itoa(m.Leaders), strconv.Itoa(m.Arriving), strconv.Itoa(m.Leaving),
			})
		}
		text := formatTable("ID,ADDRESS,RACK,HEALTH,STATE,CONTROLLER,REPLICAS,LEADERS,ARRIVING,LEAVING", rows)
		if !list.Balanced {
			text += "\nReplicas are moving.\n"
		}
		return c.print(list, text)
	})
}

func newDepartureCommand(duty controller.Duty, command *cobra.Command) *cobra.Command {
	var shrink, wait bool
	command.Args = wantArguments
	command.Long = command.Short + ".\n\nThe cluster does the work, so interrupting this command does not stop it; `tercet node resume` does."
	command.Flags().BoolVar(&shrink, "shrink", false, "accept that topics and queues are left with fewer than three replicas")
	command.Flags().BoolVar(&wait, "wait", true, "show the progress, and return when it is done")
	confirm := addTerminalConfirmation(command)
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		if question := departureQuestion(printable(arguments[0]), duty, shrink); question != "" {
			if err := confirm(question); err != nil {
				return err
			}
		}
		id, list, err := c.editNode(arguments[0], admin.NodeEdit{State: string(duty), Shrink: shrink})
		switch {
		case err != nil:
			return err
		case !wait:
			return c.print(list, fmt.Sprintf("Node %d is %s; see `tercet node list`.\n", id, duty))
		}
		outcome, err := c.awaitDeparture(id, duty, &list)
		if err != nil {
			return err
		}
		return c.print(list, outcome)
	})
}

// departureQuestion is empty for a plain drain, which `tercet node resume` undoes.
func departureQuestion(id string, duty controller.Duty, shrink bool) string {
	const fewer = "Topics and queues may be left with fewer than three replicas. "
	switch remove := fmt.Sprintf("Remove node %s from the cluster, and stop it?", id); {
	case duty == controller.Leaving && shrink:
		return fewer + remove
	case duty == controller.Leaving:
		return remove
	case shrink:
		return fewer + fmt.Sprintf("Drain node %s?", id)
	}
	return ""
}

func (c *apiClient) editNode(argument string, edit admin.NodeEdit) (id int, list admin.Nodes, err error) {
	if err := parseInteger(argument, 1, node.MaxNodeID, &id); err != nil {
		return 0, list, fmt.Errorf("for the node's id, %w", err)
	}
	err = c.call(http.MethodPatch, fmt.Sprint(admin.NodesPath, "/", id), edit, &list)
	return id, list, err
}

// awaitDeparture keeps the list current until the node has done its duty.
func (c *apiClient) awaitDeparture(id int, duty controller.Duty, list *admin.Nodes) (outcome string, _ error) {
	bar := &progress{out: c.prompts}
	defer bar.end()
	for most := 0; ; time.Sleep(movePollInterval) {
		at := slices.IndexFunc(list.Nodes, func(m admin.Member) bool { return int(m.ID) == id })
		if at < 0 {
			return fmt.Sprintf("Node %d has been removed. Its data directory can be deleted.\n", id), nil
		}
		m := list.Nodes[at]
		switch {
		case m.State != string(duty):
			return "", fmt.Errorf("node %d is now %s, by another command", id, m.State)
		case duty == controller.Draining && m.Replicas+m.Arriving == 0 && !m.Voter:
			return fmt.Sprintf("Node %d is drained.\n", id), nil
		}
		text := fmt.Sprintf("node %d: %d replicas left, %d moving", id, m.Replicas, m.Leaving)
		if down := slices.IndexFunc(list.Nodes, func(m admin.Member) bool { return (!m.Alive || m.Full) && int(m.ID) != id }); down >= 0 {
			text += fmt.Sprintf("; node %d is down or full, which may hold some up", list.Nodes[down].ID)
		}
		most = max(most, m.Replicas)
		bar.show(int64(most-m.Replicas), int64(most), text)
		*list = admin.Nodes{}
		if err := c.call(http.MethodGet, admin.NodesPath, nil, list); err != nil {
			return "", fmt.Errorf("the cluster carries on, but its progress cannot be read: %w", err)
		}
	}
}
