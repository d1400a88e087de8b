package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"tercet/node/api"
)

func newTopicCommand() *cobra.Command {
	return newParentCommand("topic", "Create, list, describe, alter and delete topics",
		newTopicCreateCommand(), newTopicListCommand(), newTopicDescribeCommand(), newTopicAlterCommand(), newTopicDeleteCommand())
}

// parseAssignments reads the NAME=VALUE pairs of a flag that may be repeated.
func parseAssignments(flag string, pairs []string) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("--%s: write %q as NAME=VALUE", flag, pair)
		}
		if _, repeated := values[name]; repeated {
			return nil, fmt.Errorf("--%s: %q is given twice", flag, name)
		}
		values[name] = value
	}
	return values, nil
}

// checkCounts refuses what the API would take for "the default".
func checkCounts(command *cobra.Command, flags ...string) error {
	for _, name := range flags {
		flag := command.Flags().Lookup(name)
		if count, _ := strconv.Atoi(flag.Value.String()); flag.Changed && count < 1 {
			return fmt.Errorf("--%s: give at least 1", name)
		}
	}
	return nil
}

func newTopicCreateCommand() *cobra.Command {
	var topic api.NewTopic
	var configs []string
	command := &cobra.Command{
		Use: "create NAME", Short: "Create a topic", Args: wantArguments,
		Example: "  tercet topic create orders --partitions 6\n  tercet topic create prices --set cleanup.policy=compact",
	}
	command.Flags().Int32VarP(&topic.Partitions, "partitions", "p", 0, "the `COUNT` of partitions, if not the cluster's default")
	command.Flags().IntVarP(&topic.ReplicationFactor, "replicas", "r", 0, "the `COUNT` of replicas, if not the cluster's default")
	command.Flags().StringArrayVar(&configs, "set", nil, "a config by Kafka's name, as `NAME=VALUE`; may be repeated")
	return newAPICommand(command, func(c *apiClient, arguments []string) (err error) {
		if err := checkCounts(command, "partitions", "replicas"); err != nil {
			return err
		}
		if topic.Configs, err = parseAssignments("set", configs); err != nil {
			return err
		}
		topic.Name = arguments[0]
		return c.changeTopic(http.MethodPost, api.TopicsPath, topic, "Created")
	})
}

func newTopicAlterCommand() *cobra.Command {
	var edit api.TopicEdit
	var configs []string
	command := &cobra.Command{
		Use: "alter TOPIC", Short: "Add partitions to a topic, or change its configs", Args: wantArguments,
		Long: "Add partitions to a topic, or change its configs. It asks first before adding partitions, which cannot be undone\n" +
			"and moves keys to other partitions, and before changing what the topic keeps.",
		Example: "  tercet topic alter orders --partitions 12\n  tercet topic alter orders --set retention.ms=86400000 --reset retention.bytes",
	}
	command.Flags().Int32VarP(&edit.Partitions, "partitions", "p", 0, "the new total `COUNT` of partitions")
	command.Flags().StringArrayVar(&configs, "set", nil, "a config by Kafka's name, as `NAME=VALUE`; may be repeated")
	command.Flags().StringArrayVar(&edit.Reset, "reset", nil, "give the config `NAME` its default; may be repeated")
	confirm := addTerminalConfirmation(command)
	return newAPICommand(command, func(c *apiClient, arguments []string) (err error) {
		if err := checkCounts(command, "partitions"); err != nil {
			return err
		}
		if edit.Set, err = parseAssignments("set", configs); err != nil {
			return err
		}
		if edit.Partitions == 0 && len(edit.Set)+len(edit.Reset) == 0 {
			return withUsageHint(command, errors.New("give --partitions, --set or --reset"))
		}
		if risks := risksOf(edit); risks != "" {
			if err := confirm(fmt.Sprintf("%sAlter topic %q?", risks, arguments[0])); err != nil {
				return err
			}
		}
		return c.changeTopic(http.MethodPatch, pathTo(api.TopicsPath, arguments[0]), edit, "Altered")
	})
}

// risksOf has a sentence for each part of an edit that cannot be undone.
func risksOf(edit api.TopicEdit) (text string) {
	if edit.Partitions > 0 {
		text = "Partitions cannot be removed again, and keys will go to other ones. "
	}
	for _, name := range []string{"retention.ms", "retention.bytes", "cleanup.policy"} {
		if _, set := edit.Set[name]; set || slices.Contains(edit.Reset, name) {
			return text + "Messages that the new configs do not keep will be deleted. "
		}
	}
	return text
}

func (c *apiClient) changeTopic(method, path string, body any, verb string) error {
	var topic api.ChangedTopic
	if err := c.call(method, path, body, &topic); err != nil {
		return err
	}
	text := fmt.Sprintf("%s topic %q. Partitions: %d, replicas: %d.\n", verb, topic.Name, topic.Partitions, topic.ReplicationFactor)
	if len(topic.Inert) > 0 {
		text += "These configs are kept, but have no effect in Tercet: " + printable(strings.Join(topic.Inert, ", ")) + ".\n"
	}
	return c.print(topic, text)
}

func newTopicDeleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "delete TOPIC", Short: "Delete a topic, with its messages and its readers' places in it", Args: wantArguments,
		Example: "  tercet topic delete orders\n  tercet topic delete orders --yes",
	}
	confirm := addConfirmation(command)
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		path, what := pathTo(api.TopicsPath, arguments[0]), "all of its messages"
		if yes, _ := command.Flags().GetBool("yes"); !yes {
			var topic api.TopicDetail
			switch err := c.call(http.MethodGet, path, nil, &topic); {
			case hasStatus(err, http.StatusForbidden): // the right to delete may be the cluster's, which shows nothing
			case err != nil:
				return err
			case topic.Unavailable == 0:
				what = fmt.Sprintf("all of its messages (%d)", topic.Messages)
			}
			if len(topic.Readers) > 0 {
				what += ", which are read by " + describeReaders(topic.Readers)
			}
		}
		if err := confirm(fmt.Sprintf("Delete topic %q and %s?", arguments[0], what)); err != nil {
			return err
		}
		return c.change(http.MethodDelete, path, nil, fmt.Sprintf("Deleted topic %q.", arguments[0]))
	})
}

func describeReaders(readers []api.Ref) string {
	const most = 10
	var names []string
	for _, r := range readers[:min(len(readers), most)] {
		names = append(names, fmt.Sprintf("%s %q", r.Kind, r.Name))
	}
	if len(readers) > most {
		names = append(names, fmt.Sprintf("and %d more", len(readers)-most))
	}
	return strings.Join(names, ", ")
}

func newTopicListCommand() *cobra.Command {
	var match string
	command := &cobra.Command{
		Use: "list", Short: "List the topics", Args: noArguments,
		Example: "  tercet topic list\n  tercet topic list --match orders --json",
	}
	command.Flags().StringVar(&match, "match", "", "only the names that contain `TEXT`, in any case")
	return newAPICommand(command, func(c *apiClient, _ []string) error {
		topics, err := fetchPages(c, api.TopicsPath, url.Values{"match": {match}}, func(p api.Topics) ([]api.Topic, int) { return p.Topics, p.Total })
		if err != nil {
			return err
		}
		var rows [][]string
		for _, t := range topics {
			rows = append(rows, []string{t.Name, strconv.Itoa(t.Partitions), strconv.Itoa(t.ReplicationFactor), messagesOf(t)})
		}
		return c.print(api.Topics{Topics: topics, Total: len(topics)}, formatTable("NAME,PARTITIONS,REPLICAS,MESSAGES", rows))
	})
}

func messagesOf(t api.Topic) string {
	if t.Unavailable > 0 {
		return fmt.Sprintf("%d or more (%d of %d partitions unavailable)", t.Messages, t.Unavailable, t.Partitions)
	}
	return fmt.Sprint(t.Messages)
}

func newTopicDescribeCommand() *cobra.Command {
	var defaults bool
	command := &cobra.Command{
		Use: "describe TOPIC", Short: "Show a topic's partitions, configs and readers", Args: wantArguments,
		Example: "  tercet topic describe orders\n  tercet topic describe orders --defaults",
	}
	command.Flags().BoolVar(&defaults, "defaults", false, "also show the configs that were not set")
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		var t api.TopicDetail
		if err := c.call(http.MethodGet, pathTo(api.TopicsPath, arguments[0]), nil, &t); err != nil {
			return err
		}
		return c.print(t, formatTopic(t, defaults))
	})
}

func formatTopic(t api.TopicDetail, defaults bool) string {
	nodes := func(ids []int32) string { return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ",") }
	var partitions, configs, readers [][]string
	for _, p := range t.PartitionList {
		row := []string{fmt.Sprint(p.Partition), "none", nodes(p.Replicas), nodes(p.InSync), "", ""}
		if p.Leader != 0 {
			row[1] = fmt.Sprint(p.Leader)
		}
		if p.End >= 0 {
			row[4], row[5] = fmt.Sprint(p.Start), fmt.Sprint(p.End)
		}
		partitions = append(partitions, row)
	}
	for _, config := range t.Configs {
		if defaults || !config.Default {
			configs = append(configs, []string{config.Name, config.Value, map[bool]string{false: "set", true: "default"}[config.Default]})
		}
	}
	for _, r := range t.Readers {
		readers = append(readers, []string{r.Name, string(r.Kind), r.Vhost})
	}
	text := fmt.Sprintf("Topic:     %s\nMessages:  %s\n\n%s", printable(t.Name), messagesOf(t.Topic),
		formatTable("PARTITION,LEADER,REPLICAS,IN-SYNC,START,END", partitions))
	if len(configs) > 0 {
		text += "\n" + formatTable("CONFIG,VALUE,SOURCE", configs)
	}
	if len(readers) > 0 {
		text += "\n" + formatTable("READER,KIND,VHOST", readers)
	}
	if t.Incomplete != "" {
		text += "\nIncomplete: " + printable(t.Incomplete) + "\n"
	}
	return text
}
