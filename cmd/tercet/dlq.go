package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"tercet/node/api"
	"tercet/node/auth"
)

// shownBodyBytes is how much of a body a table has.
const shownBodyBytes = 48

func newDeadLetterCommand() *cobra.Command {
	command := newParentCommand("dlq", "List dead letters, and replay them to their origins", newDeadLetterListCommand(), newReplayCommand())
	command.Example = `  tercet dlq list
  tercet dlq replay jobs.dead --reason rejected`
	return command
}

var filterFlags = []string{"origin", "reason", "key", "contains", "since", "until", "partition", "offset"}

// addDeadLetterFilter gives a command the flags that choose among a store's messages.
func addDeadLetterFilter(command *cobra.Command) (filterFor func(store string) (api.DeadLetterFilter, error)) {
	var f api.DeadLetterFilter
	flags := command.Flags()
	vhost := flags.String("vhost", "/", "the `VHOST` of the queue")
	flags.StringVar(&f.Origin, "origin", "", "only those from the queue or the topic of this `NAME`")
	flags.StringVar(&f.Reason, "reason", "", "only those that died for this `REASON`: rejected, expired, maxlen, delivery_limit or retries")
	flags.StringVar(&f.Key, "key", "", "only those with this `KEY`")
	flags.StringVar(&f.Contains, "contains", "", "only those whose body has this `TEXT`")
	since := flags.String("since", "", "only those that died after this `TIME`, or an age such as 2h")
	until := flags.String("until", "", "only those that died before this `TIME`, or an age")
	offset := flags.Int64("offset", 0, "only the one at this `OFFSET`")
	flags.Int32Var(&f.Partition, "partition", 0, "the `PARTITION` of that offset")
	return func(store string) (_ api.DeadLetterFilter, err error) {
		if f.Ref = (api.Ref{Kind: api.KindQueue, Vhost: *vhost, Name: store}); strings.HasPrefix(store, auth.DeadPrefix) && !flags.Changed("vhost") {
			f.Ref = api.Ref{Kind: api.KindTopic, Name: store}
		}
		if flags.Changed("offset") {
			f.Offset = offset
		}
		for _, name := range filterFlags { // an unset variable in a script must not choose everything
			if flags.Changed(name) && flags.Lookup(name).Value.String() == "" {
				return f, fmt.Errorf("--%s cannot be empty", name)
			}
		}
		if *since != "" {
			if f.Since, err = parseWhen(*since); err != nil {
				return f, fmt.Errorf("--since: %w", err)
			}
		}
		if *until != "" {
			if f.Until, err = parseWhen(*until); err != nil {
				return f, fmt.Errorf("--until: %w", err)
			}
		}
		return f, nil
	}
}

func newDeadLetterListCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "list [STORE]", Short: "List where dead letters collect, or those in one queue or %DLQ% topic", Args: wantArguments,
		Example: `  tercet dlq list
  tercet dlq list jobs.dead --reason expired --since 2h
  tercet dlq list %DLQ%billing --origin orders --json`,
	}
	filterFor := addDeadLetterFilter(command)
	count := command.Flags().IntP("count", "n", api.DefaultLimit, "stop after `COUNT` dead letters")
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		if len(arguments) == 0 {
			for _, name := range append([]string{"vhost", "count"}, filterFlags...) {
				if command.Flags().Changed(name) {
					return fmt.Errorf("--%s needs the name of a store", name)
				}
			}
			return showDeadLetterStores(c)
		}
		f, err := filterFor(arguments[0])
		if err == nil && *count < 1 {
			err = errors.New("--count: give at least 1")
		}
		if err != nil {
			return err
		}
		return showDeadLetters(c, f, *count)
	})
}

func showDeadLetterStores(c *apiClient) error {
	stores, err := fetchPages(c, api.DeadLettersPath, nil, func(p api.DeadLetterStores) ([]api.DeadLetterStore, int) { return p.Stores, p.Total })
	if err != nil {
		return err
	}
	var rows [][]string
	for _, store := range stores {
		count := fmt.Sprint(store.Messages)
		if store.Unavailable > 0 {
			count += " or more"
		}
		rows = append(rows, []string{store.Name, string(store.Kind), store.Vhost, count})
	}
	return c.print(api.DeadLetterStores{Stores: stores, Total: len(stores)}, formatTable("NAME,KIND,VHOST,MESSAGES", rows))
}

func filterQuery(f api.DeadLetterFilter) string {
	query := url.Values{
		"kind": {string(f.Kind)}, "vhost": {f.Vhost}, "name": {f.Name}, "origin": {f.Origin}, "reason": {f.Reason}, "key": {f.Key},
		"contains": {f.Contains}, "since": {fmt.Sprint(f.Since)}, "until": {fmt.Sprint(f.Until)}, "partition": {fmt.Sprint(f.Partition)},
		"cursor": {f.Cursor}, "limit": {fmt.Sprint(f.Limit)}, "max_body": {fmt.Sprint(f.MaxBody)},
	}
	if f.Offset != nil {
		query.Set("offset", fmt.Sprint(*f.Offset))
	}
	return query.Encode()
}

func showDeadLetters(c *apiClient, f api.DeadLetterFilter, count int) error {
	if !c.json {
		f.MaxBody = shownBodyBytes
	}
	all := api.DeadLetters{DeadLetters: []api.DeadLetter{}, More: true}
	for all.More && len(all.DeadLetters) < count {
		var page api.DeadLetters
		f.Cursor, f.Limit = all.Cursor, min(count-len(all.DeadLetters), api.MaxLimit)
		if err := c.call(http.MethodGet, api.DeadLettersPath+"/messages?"+filterQuery(f), nil, &page); err != nil {
			return err
		}
		all = api.DeadLetters{DeadLetters: append(all.DeadLetters, page.DeadLetters...), Cursor: page.Cursor, More: page.More}
	}
	var rows [][]string
	for _, letter := range all.DeadLetters {
		m, origin := letter.Message, cmp.Or(letter.Origin, &api.Ref{})
		body := string(m.Body.Data())
		if len(body) < m.Size {
			body += "..."
		}
		rows = append(rows, []string{
			fmt.Sprint(m.Partition), fmt.Sprint(m.Offset), formatStoredAt(m.StoredAt), cmp.Or(letter.Topic, origin.Name), letter.Reason,
			fmt.Sprint(letter.Deaths), string(m.Key.Data()), body,
		})
	}
	text := formatTable("PARTITION,OFFSET,DIED,ORIGIN,REASON,DEATHS,KEY,BODY", rows)
	if all.More {
		text += "There may be more; raise --count.\n"
	}
	return c.print(all, text)
}
