package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tercet/node/admin"
	"tercet/node/api"
)

// completionTimeout keeps a node that hangs from hanging the shell.
const completionTimeout = 3 * time.Second

// A nameList is where the API has the names for a placeholder: in which field of which list, at which path.
type nameList struct{ path, list, field string }

// liveNames is by the placeholders in the commands' usage. A flag with such a name, in lower case, is completed alike.
var liveNames = map[string]nameList{
	"TOPIC":    {api.TopicsPath, "topics", "name"},
	"GROUP":    {api.GroupsPath, "groups", "name"},
	"QUEUE":    {api.QueuesPath, "queues", "name"},
	"EXCHANGE": {api.ExchangesPath, "exchanges", "name"},
	"STORE":    {api.DeadLettersPath, "stores", "name"},
	"USER":     {admin.UsersPath, "users", "name"},
	"NODE":     {admin.NodesPath, "nodes", "id"},
}

// addCompletions gives every command below this one its completions.
func addCompletions(command *cobra.Command) {
	for _, below := range command.Commands() {
		addCompletions(below)
	}
	if command.HasSubCommands() || command.ValidArgsFunction != nil {
		return
	}
	placeholders := strings.Fields(command.Use)[1:]
	command.ValidArgsFunction = func(command *cobra.Command, given []string, begun string) ([]string, cobra.ShellCompDirective) {
		if len(given) >= len(placeholders) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(command, narrow(command.Flags(), placeholders[len(given)]), begun)
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.NoOptDefVal != "" { // a switch
			return
		}
		placeholder, _ := pflag.UnquoteUsage(flag)
		if _, named := liveNames[strings.ToUpper(flag.Name)]; named && flag.Name != "user" { // --user is who logs in
			placeholder = strings.ToUpper(flag.Name)
		}
		// It fails only for a flag that has completions of its own.
		_ = command.RegisterFlagCompletionFunc(flag.Name, func(command *cobra.Command, _ []string, begun string) ([]string, cobra.ShellCompDirective) {
			return complete(command, placeholder, begun)
		})
	})
}

// narrow applies the flags that choose among the kinds of a placeholder such as TOPIC|QUEUE.
func narrow(flags *pflag.FlagSet, placeholder string) string {
	kind := flags.Lookup("kind")
	if placeholder == "NAME" && kind != nil {
		placeholder = "GROUP|QUEUE"
	}
	switch {
	case !strings.Contains(placeholder, "|QUEUE"):
		return placeholder
	case flags.Changed("vhost") || flags.Changed("queue"):
		return "QUEUE"
	case kind != nil:
		return cmp.Or(strings.ToUpper(kind.Value.String()), placeholder)
	}
	return strings.Replace(placeholder, "|QUEUE", "", 1)
}

func complete(command *cobra.Command, placeholder, begun string) (names []string, _ cobra.ShellCompDirective) {
	switch placeholder = strings.Trim(placeholder, "[]."); {
	case strings.HasSuffix(placeholder, "FILE"):
		return nil, cobra.ShellCompDirectiveDefault
	case strings.HasSuffix(placeholder, "DIR"):
		return nil, cobra.ShellCompDirectiveFilterDirs
	}
	for choice := range strings.SplitSeq(placeholder, "|") {
		if list, live := liveNames[choice]; live && command.Flags().Lookup("server") != nil {
			names = append(names, list.fetch(command, begun)...)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, begun) || !isPlainWord(name) })
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}

// isPlainWord reports whether every shell takes a name as it is. Clients choose names, so no other is handed to one.
func isPlainWord(name string) bool {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-%/@+:", r)
	}
	return name != "" && name[0] != '-' && !strings.ContainsFunc(name, special)
}

// fetch finds nothing if the node does not answer, or refuses.
func (l nameList) fetch(command *cobra.Command, begun string) (names []string) {
	c, err := newAPIClient(command, io.Discard)
	if err != nil {
		return nil
	}
	c.client.Timeout = completionTimeout
	query := url.Values{"match": {begun}, "limit": {fmt.Sprint(api.MaxLimit)}}
	if vhost := command.Flags().Lookup("vhost"); vhost != nil && (l.path == api.QueuesPath || l.path == api.ExchangesPath) {
		query.Set("vhost", vhost.Value.String())
	}
	var answer map[string]any
	if c.call(http.MethodGet, l.path+"?"+query.Encode(), nil, &answer) != nil {
		return nil
	}
	entries, _ := answer[l.list].([]any)
	for _, entry := range entries {
		fields, _ := entry.(map[string]any)
		names = append(names, fmt.Sprint(cmp.Or(fields[l.field], any(""))))
	}
	return names
}
