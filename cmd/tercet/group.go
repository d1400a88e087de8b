package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tercet/node/api"
	"tercet/node/doctor"
)

func newGroupCommand() *cobra.Command {
	groups := newParentCommand("group", "Show and move the consumer groups of Kafka and RocketMQ",
		newGroupListCommand(), newGroupDescribeCommand(), newGroupSeekCommand())
	groups.Example = "  tercet group list --top 10\n  tercet group describe billing"
	return groups
}

func newGroupListCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "list", Short: "List the groups, with their lag in messages and in time", Args: noArguments,
		Example: "  tercet group list\n  tercet group list --top 10",
	}
	listing := addLagListing(command)
	return newAPICommand(command, func(c *apiClient, _ []string) (err error) {
		var list api.Groups
		list.Groups, err = fetchLagging(c, listing, api.GroupsPath, url.Values{}, func(page api.Groups) ([]api.Group, int) {
			list.Total, list.Incomplete = page.Total, cmp.Or(list.Incomplete, page.Incomplete)
			return page.Groups, page.Total
		})
		if err != nil {
			return err
		}
		if list.Incomplete != "" {
			fmt.Fprintln(c.prompts, "tercet: warning:", printable(list.Incomplete))
		}
		var rows [][]string
		for _, g := range list.Groups {
			row := append([]string{g.Name, g.Protocol, g.State, strconv.Itoa(g.Members)}, flowCells(g.Flow)...)
			rows = append(rows, append(row, someTopics(g.Topics)))
		}
		return c.print(list, formatTable("NAME,PROTOCOL,STATE,MEMBERS,"+flowHeading+",TOPICS", rows))
	})
}

func someTopics(topics []string) string {
	const most = 3
	if len(topics) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(topics[:most], ", "), len(topics)-most)
	}
	return strings.Join(topics, ", ")
}

func newGroupDescribeCommand() *cobra.Command {
	return newAPICommand(&cobra.Command{
		Use: "describe GROUP", Short: "Show a group's members, and its lag in each partition", Args: wantArguments,
		Example: "  tercet group describe billing\n  tercet group describe billing --json",
	}, func(c *apiClient, arguments []string) error {
		var g api.GroupDetail
		if err := c.call(http.MethodGet, pathTo(api.GroupsPath, arguments[0]), nil, &g); err != nil {
			return err
		}
		return c.print(g, formatGroup(g))
	})
}

func formatGroup(g api.GroupDetail) string {
	text := fmt.Sprintf("Group %q (%s) is %s, with %s.\n%s",
		g.Name, printable(cmp.Or(g.Protocol, "offsets only")), printable(g.State), doctor.Counted(g.Members, "member"), describeFlow(g.Flow))
	var members, partitions [][]string
	for _, m := range g.MemberList {
		members = append(members, []string{m.ID, m.ClientID, m.Address, orDash(m.Partitions)})
	}
	for _, p := range g.Partitions {
		lag, wait := fmt.Sprint(p.Lag), formatWait(p.LagSeconds)
		if p.End < 0 {
			lag, wait = "?", ""
		}
		partitions = append(partitions, []string{p.Topic, fmt.Sprint(p.Partition), orDash(p.Offset), orDash(p.End), lag, wait, p.Member})
	}
	if len(members) > 0 {
		text += "\n" + formatTable("MEMBER,CLIENT,ADDRESS,PARTITIONS", members)
	}
	if len(partitions) > 0 {
		text += "\n" + formatTable("TOPIC,PARTITION,OFFSET,END,LAG,WAIT,MEMBER", partitions)
	}
	return text
}

func newGroupSeekCommand() *cobra.Command {
	const short = "Move a group to an offset, a time, the start or the end"
	command := &cobra.Command{
		Use: "seek GROUP", Short: short, Args: wantArguments,
		Long: short + ".\nA Kafka group's consumers must be stopped first. RocketMQ consumers are moved as they run.",
		Example: "  tercet group seek billing --time 2h --dry-run\n  tercet group seek billing --to end --topic orders\n" +
			"  tercet group seek billing --topic orders --partition 3 --offset 1042",
	}
	var seek api.Seek
	flags := command.Flags()
	flags.StringVar(&seek.Topic, "topic", "", "only the topic of this `NAME`, in place of all that the group reads")
	flags.Int32SliceVar(&seek.Partitions, "partition", nil, "only these `NUMBERS` of the topic's partitions")
	flags.StringVar(&seek.To, "to", "", "go to this `PLACE`: start or end")
	flags.BoolVar(&seek.DryRun, "dry-run", false, "only show the moves")
	offset := flags.Int64("offset", 0, "go to this `OFFSET` in the topic")
	when := flags.String("time", "", "go to the first message from this `TIME` on: 2026-01-31T08:00:00Z, or how long ago, as in 90m")
	confirm := addConfirmation(command)
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		if given := slices.DeleteFunc([]string{"to", "time", "offset"}, func(name string) bool { return !flags.Changed(name) }); len(given) != 1 {
			return withUsageHint(command, errors.New("give just one of --to, --time and --offset"))
		}
		if flags.Changed("offset") {
			seek.Offset = offset
		}
		if flags.Changed("time") {
			at, err := parseSeekTime(*when, time.Now())
			if seek.Time = new(at.UnixMilli()); err != nil {
				return err
			}
		}
		return c.seekGroup(arguments[0], seek, func(plan api.Sought) error {
			if yes, _ := flags.GetBool("yes"); !yes {
				fmt.Fprint(c.prompts, formatMoves(plan))
			}
			return confirm(fmt.Sprintf("Move group %q in %s?", arguments[0], doctor.Counted(len(plan.Moves), "partition")))
		})
	})
}

func parseSeekTime(text string, now time.Time) (time.Time, error) {
	var ago time.Duration
	if parseDuration(strings.TrimPrefix(text, "-"), 0, now.Sub(time.Unix(0, 0)), &ago) && strings.Trim(text, "-0123456789") != "" {
		return now.Add(-ago), nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		err = errors.New("--time: give a time with its zone, such as 2026-01-31T08:00:00Z, or how long ago, such as 90m")
	}
	return at, err
}

func (c *apiClient) seekGroup(name string, seek api.Seek, approve func(api.Sought) error) error {
	var sought api.Sought
	path, trial := pathTo(api.GroupsPath, name)+"/seek", seek
	trial.DryRun = true
	if err := c.call(http.MethodPost, path, trial, &sought); err != nil {
		return err
	}
	if seek.DryRun {
		return c.print(sought, formatMoves(sought)+"Nothing was changed.\n")
	}
	if err := approve(sought); err != nil {
		return err
	}
	if err := c.call(http.MethodPost, path, seek, &sought); err != nil {
		return err
	}
	return c.print(sought, formatMoves(sought)+fmt.Sprintf("Moved group %q.\n", name))
}

func formatMoves(sought api.Sought) string {
	var rows [][]string
	for _, m := range sought.Moves {
		effect := ""
		if first := max(m.From, m.Start); m.To > first {
			effect = fmt.Sprint("skips ", m.To-first)
		} else if m.To < m.From {
			effect = fmt.Sprint("repeats ", m.From-m.To)
		}
		rows = append(rows, []string{m.Topic, fmt.Sprint(m.Partition), orDash(m.From), fmt.Sprint(m.To), effect})
	}
	return formatTable("TOPIC,PARTITION,FROM,TO,EFFECT", rows)
}
