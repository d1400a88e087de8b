package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"tercet/node/api"
	"tercet/node/doctor"
)

func newQueueCommand() *cobra.Command {
	queues := newParentCommand("queue", "Show, purge and delete AMQP queues",
		newQueueListCommand(), newQueueDescribeCommand(), newQueuePurgeCommand(), newQueueDeleteCommand())
	queues.Example = "  tercet queue list --top 10\n  tercet queue describe jobs"
	return queues
}

// newOneQueueCommand is for a command whose argument is a queue.
func newOneQueueCommand(command *cobra.Command, run func(c *apiClient, name, path string) error) *cobra.Command {
	vhost := command.Flags().String("vhost", "/", "the `NAME` of the queue's vhost")
	command.Args = wantArguments
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		return run(c, arguments[0], pathOf(api.Ref{Kind: api.KindQueue, Vhost: *vhost, Name: arguments[0]}))
	})
}

func newQueueListCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "list", Short: "List the queues, with their lag in messages and in time", Args: noArguments,
		Example: "  tercet queue list\n  tercet queue list --vhost shop --top 10",
	}
	listing, vhost := addLagListing(command), command.Flags().String("vhost", "", "only the vhost of this `NAME`")
	return newAPICommand(command, func(c *apiClient, _ []string) (err error) {
		var list api.Queues
		list.Queues, err = fetchLagging(c, listing, api.QueuesPath, url.Values{"vhost": {*vhost}}, func(page api.Queues) ([]api.Queue, int) {
			list.Total = page.Total
			return page.Queues, page.Total
		})
		if err != nil {
			return err
		}
		var rows [][]string
		for _, q := range list.Queues {
			row := []string{q.Vhost, q.Name, q.Type, strconv.Itoa(q.Consumers), fmt.Sprint(q.Ready), fmt.Sprint(q.Unacknowledged)}
			if q.Unavailable > 0 && q.Lag == 0 {
				row[3], row[4], row[5] = "?", "?", "?"
			}
			rows = append(rows, append(row, flowCells(q.Flow)...))
		}
		return c.print(list, formatTable("VHOST,NAME,TYPE,CONSUMERS,READY,UNACKED,"+flowHeading, rows))
	})
}

func newQueueDescribeCommand() *cobra.Command {
	return newOneQueueCommand(&cobra.Command{
		Use: "describe QUEUE", Short: "Show a queue's settings and lag, and what each consumer holds",
		Example: "  tercet queue describe jobs\n  tercet queue describe jobs --vhost shop --json",
	}, func(c *apiClient, _, path string) error {
		var q api.QueueDetail
		if err := c.call(http.MethodGet, path, nil, &q); err != nil {
			return err
		}
		return c.print(q, formatQueue(q))
	})
}

func formatQueue(q api.QueueDetail) string {
	text := fmt.Sprintf("Queue %q in vhost %q has %d ready and %d unacknowledged, with %s.\n%s",
		q.Name, q.Vhost, q.Ready, q.Unacknowledged, doctor.Counted(q.Consumers, "consumer"), describeFlow(q.Flow))
	if q.Unavailable > 0 {
		text = fmt.Sprintf("Queue %q in vhost %q could not be counted in full; 'tercet why' gives the cause.\n%s", q.Name, q.Vhost, describeFlow(q.Flow))
	}
	settings := [][]string{
		{"type", q.Type}, {"durable", fmt.Sprint(q.Durable)}, {"exclusive", fmt.Sprint(q.Exclusive)}, {"auto-delete", fmt.Sprint(q.AutoDelete)},
		{"replicas", fmt.Sprint(q.Replicas)}, {"leader", map[bool]string{true: fmt.Sprint(q.Leader)}[q.Leader > 0]},
	}
	for _, name := range slices.Sorted(maps.Keys(q.Arguments)) {
		value := fmt.Sprint(q.Arguments[name])
		if number, is := q.Arguments[name].(float64); is {
			value = strconv.FormatFloat(number, 'f', -1, 64)
		}
		settings = append(settings, []string{name, value})
	}
	var consumers [][]string
	for _, c := range q.ConsumerList {
		note := ""
		if c.Oldest != nil {
			note = fmt.Sprintf("has held offset %d of partition %d for %s", c.Oldest.Offset, c.Oldest.Partition, formatWait(c.Oldest.Seconds))
		} else if c.Behind > 0 {
			note = fmt.Sprintf("is %s behind", doctor.Counted(c.Behind, "message"))
		}
		consumers = append(consumers, []string{c.Tag, c.Address, c.User, fmt.Sprint(c.Node), strconv.Itoa(c.Prefetch), strconv.Itoa(c.Held), note})
	}
	if text += "\n" + formatTable("SETTING,VALUE", settings); len(consumers) > 0 {
		text += "\n" + formatTable("CONSUMER,ADDRESS,USER,NODE,PREFETCH,HELD,NOTE", consumers)
	}
	return text
}

// addQueueConfirmation looks at a queue first, so that the question can say what would be lost.
func addQueueConfirmation(command *cobra.Command) func(c *apiClient, path string, question func(api.Queue) string) error {
	confirm := addConfirmation(command)
	return func(c *apiClient, path string, question func(api.Queue) string) error {
		if yes, _ := command.Flags().GetBool("yes"); yes {
			return nil
		}
		var q api.Queue
		if err := c.call(http.MethodGet, path, nil, &q); err != nil {
			return err
		}
		if q.Unavailable > 0 {
			return confirm("The queue could not be counted in full. " + question(q))
		}
		return confirm(question(q))
	}
}

func newQueuePurgeCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "purge QUEUE", Short: "Drop the messages of a queue that no consumer holds",
		Example: "  tercet queue purge jobs\n  tercet queue purge jobs --vhost shop --yes",
	}
	confirm := addQueueConfirmation(command)
	return newOneQueueCommand(command, func(c *apiClient, name, path string) error {
		err := confirm(c, path, func(q api.Queue) string {
			return fmt.Sprintf("Drop %s from queue %q?", doctor.Counted(q.Ready, "message"), name)
		})
		if err != nil {
			return err
		}
		var purged api.Purged
		if err := c.call(http.MethodPost, path+"/purge", nil, &purged); err != nil {
			return err
		}
		return c.print(purged, fmt.Sprintf("Dropped %s from queue %q.\n", doctor.Counted(purged.Messages, "message"), name))
	})
}

func newQueueDeleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "delete QUEUE", Short: "Delete a queue, with its messages and its bindings",
		Example: "  tercet queue delete jobs\n  tercet queue delete jobs --vhost shop --yes",
	}
	confirm := addQueueConfirmation(command)
	return newOneQueueCommand(command, func(c *apiClient, name, path string) error {
		err := confirm(c, path, func(q api.Queue) string {
			return fmt.Sprintf("Delete queue %q, which has %s and %s?", name,
				doctor.Counted(q.Ready+q.Unacknowledged, "message"), doctor.Counted(q.Consumers, "consumer"))
		})
		if err != nil {
			return err
		}
		return c.change(http.MethodDelete, path, nil, fmt.Sprintf("Deleted queue %q.", name))
	})
}
