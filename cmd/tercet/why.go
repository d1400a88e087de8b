package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tercet/node/api"
)

func newWhyCommand() *cobra.Command {
	const short = "Say why a group or a queue is not moving, and what to do"
	command := &cobra.Command{
		Use: "why NAME", Short: short, Args: wantArguments,
		Long: short + ".\nIt looks for a lost quorum, no consumer, a rebalance loop, an open transaction, a message that keeps failing,\n" +
			"a full prefetch, slow consumers, and more consumers than partitions.",
		Example: "  tercet why billing\n  tercet why jobs --vhost shop\n  tercet why nightly-export --patience 10m --json",
	}
	flags := command.Flags()
	kind := flags.String("kind", "", "the `KIND`, group or queue, if both have the name")
	vhost := flags.String("vhost", "", "the `NAME` of the queue's vhost, if several have such a queue")
	patience := flags.Duration("patience", api.DefaultPatience*time.Second, "how long a message may wait before that needs a cause, as a `DURATION`")
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		ref, err := c.resolveName(api.Ref{Kind: api.Kind(*kind), Vhost: *vhost, Name: arguments[0]})
		if err != nil {
			return err
		}
		var why api.Why
		if err := c.call(http.MethodGet, fmt.Sprintf("%s/why?patience=%f", pathOf(ref), patience.Seconds()), nil, &why); err != nil {
			return err
		}
		return c.print(why, formatWhy(why))
	})
}

// resolveName fills in what the flags have left open.
func (c *apiClient) resolveName(ref api.Ref) (api.Ref, error) {
	switch {
	case ref.Name == "":
		return ref, errors.New("NAME is empty")
	case ref.Kind != "" && ref.Kind != api.KindGroup && ref.Kind != api.KindQueue:
		return ref, fmt.Errorf("--kind: give group or queue, not %q", ref.Kind)
	case ref.Kind == api.KindGroup && ref.Vhost != "":
		return ref, errors.New("--vhost: only a queue has one")
	case ref.Kind == api.KindGroup:
		return ref, nil
	case ref.Vhost != "":
		ref.Kind = api.KindQueue
		return ref, nil
	}
	var named api.Named
	if err := c.call(http.MethodGet, pathTo(api.NamesPath, ref.Name), nil, &named); err != nil {
		return ref, err
	}
	found := slices.DeleteFunc(named.Found, func(other api.Ref) bool { return ref.Kind != "" && other.Kind != ref.Kind })
	switch len(found) {
	case 0:
		return ref, fmt.Errorf("there is no %s named %q that you may see; try 'tercet group list' or 'tercet queue list', "+
			"or for a topic's readers 'tercet topic describe'",
			cmp.Or(ref.Kind, "group or queue"), ref.Name)
	case 1:
		return found[0], nil
	}
	choices := make([]string, len(found))
	for i, other := range found {
		if choices[i] = "--kind group"; other.Kind == api.KindQueue {
			choices[i] = "--vhost " + shellWord(printable(other.Vhost))
		}
	}
	return ref, fmt.Errorf("%d things are named %q; choose with %s", len(found), ref.Name, strings.Join(choices, " or "))
}

func formatWhy(why api.Why) string {
	subject := fmt.Sprintf("Group %q", why.Name)
	if why.Kind == api.KindQueue {
		subject = fmt.Sprintf("Queue %q in vhost %q", why.Name, why.Vhost)
	}
	text := subject + "\n" + describeFlow(why.Flow)
	if len(why.Causes) == 0 && why.Doubt == "" {
		return text + "\nNothing is holding it up.\n"
	}
	for _, cause := range why.Causes {
		text += fmt.Sprintf("\n%s: %s\n  What to do: %s\n", printable(string(cause.Code)), printable(cause.Summary), printable(cause.Advice))
	}
	if why.Doubt != "" {
		text += "\n" + printable(why.Doubt) + "\n"
	}
	return text
}
