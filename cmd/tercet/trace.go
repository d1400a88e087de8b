package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"tercet/node/api"
)

func newTraceCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "trace TOPIC|QUEUE", Short: "Find a message, and say what each group and queue has done with it", Args: wantName,
		Long: "Find the newest messages with a key or an id, or the one at an offset. Say when each was stored, and for each\n" +
			"group or queue whether it is waiting, held, done or dead-lettered. It fails if it finds none.",
		Example: `  tercet trace orders --key customer-1
  tercet trace orders --partition 2 --offset 1041
  tercet trace jobs --queue --id 7f3a`,
	}
	refTo, flags := addQueueSwitch(command), command.Flags()
	flags.String("key", "", "the message's `KEY`")
	flags.String("id", "", "its `ID`: AMQP's message-id, or either of RocketMQ's")
	flags.Int64("offset", 0, "its `OFFSET`")
	flags.Int32("partition", 0, "the `PARTITION` of that offset")
	command.MarkFlagsOneRequired("key", "id", "offset")
	command.MarkFlagsMutuallyExclusive("key", "id", "offset")
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		ref := refTo(arguments[0])
		query := url.Values{"kind": {string(ref.Kind)}, "vhost": {ref.Vhost}, "name": {ref.Name}}
		for _, name := range []string{"key", "id", "offset", "partition"} {
			if flags.Changed(name) {
				query.Set(name, flags.Lookup(name).Value.String())
			}
		}
		var trace api.Trace
		if err := c.call(http.MethodGet, api.TracePath+"?"+query.Encode(), nil, &trace); err != nil {
			return adviseQueueSwitch(ref, err)
		}
		if err := c.print(trace, formatTrace(trace)); err != nil || len(trace.Found) > 0 {
			return err
		}
		return errors.New("no such message was found")
	})
}

func formatTrace(trace api.Trace) string {
	var parts []string
	for _, traced := range trace.Found {
		text := fmt.Sprintf("In %s %s: ", traced.In.Kind, printable(traced.In.Name))
		if m := traced.Message; m.StoredAt == 0 {
			text += fmt.Sprintf("partition %d, offset %d, deleted\n", m.Partition, m.Offset)
		} else {
			text += describeMessage(m)
		}
		var rows [][]string
		for _, fate := range traced.Fates {
			rows = append(rows, []string{fate.Name, string(fate.Kind), fate.Vhost, fate.State, fate.Detail})
		}
		if len(rows) == 0 {
			parts = append(parts, text+"No group or queue is known to read it.\n")
		} else {
			parts = append(parts, text+formatTable("READER,KIND,VHOST,STATE,DETAIL", rows))
		}
	}
	if trace.Incomplete != "" {
		parts = append(parts, "Note: "+printable(trace.Incomplete)+".\n")
	}
	return strings.Join(parts, "\n")
}
