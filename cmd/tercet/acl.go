package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tercet/node/admin"
	"tercet/node/auth"
)

// rulesPerCall of the largest rules fit in a request.
const rulesPerCall = 8

var ruleHelp = "USER may be *, and so may a name. ACTIONS is a list with commas, of:\n" + strings.Trim(fmt.Sprint(auth.Actions), "[]")

func newACLCommand() *cobra.Command {
	return newParentCommand("acl", "Manage the rules that say what users may do",
		newRuleCommand("allow", "Allow a user some actions"), newRuleCommand("deny", "Deny a user some actions, whatever else allows them"),
		newGrantCommand(), newRuleListCommand(), newRuleDeleteCommand())
}

// ruleFlags name the resources of some rules.
type ruleFlags struct {
	names                   map[auth.Kind]*[]string
	vhost, host             string
	cluster, prefix, regexp bool
}

func addRuleFlags(command *cobra.Command) *ruleFlags {
	f, flags := &ruleFlags{names: map[auth.Kind]*[]string{}}, command.Flags()
	flags.SortFlags = false
	for _, kind := range []auth.Kind{auth.KindTopic, auth.KindGroup, auth.KindTransactionalID, auth.KindQueue, auth.KindExchange} {
		f.names[kind] = flags.StringArray(string(kind), nil, fmt.Sprintf("the %s of this `NAME`; may be repeated", kind))
	}
	flags.BoolVar(&f.cluster, "cluster", false, "the cluster")
	flags.StringVar(&f.vhost, "vhost", "", "the `NAME` of the vhost of --queue and --exchange (default /), or else the vhost itself")
	flags.BoolVar(&f.prefix, "prefix", false, "the names are prefixes")
	flags.BoolVar(&f.regexp, "regexp", false, "the names are regular expressions, which are not anchored")
	flags.StringVar(&f.host, "host", auth.Any, "only for clients at this `IP`")
	return f
}

// rules has one for each resource and action.
func (f *ruleFlags) rules(user, actions string, deny bool) (rules []auth.Rule, _ error) {
	match := auth.Literal
	switch {
	case f.prefix && f.regexp:
		return nil, errors.New("give --prefix or --regexp, not both")
	case f.prefix:
		match = auth.Prefix
	case f.regexp:
		match = auth.Regexp
	}
	for _, r := range f.resources(match) {
		for action := range strings.SplitSeq(actions, ",") {
			r.User, r.Host, r.Action, r.Deny = user, f.host, auth.Action(action), deny
			if err := r.Validate(); err != nil {
				return nil, err
			}
			rules = append(rules, r)
		}
	}
	return rules, require(len(rules) > 0, "name a resource, with --topic, --group, --transactional-id, --cluster, --vhost, --queue or --exchange")
}

func (f *ruleFlags) resources(match auth.Match) (rules []auth.Rule) {
	for _, kind := range auth.Kinds {
		for _, name := range *cmp.Or(f.names[kind], new([]string)) {
			rule := auth.Rule{Kind: kind, Match: match, Name: name}
			if kind.InVhost() {
				rule.Vhost = cmp.Or(f.vhost, "/")
			}
			rules = append(rules, rule)
		}
	}
	if f.vhost != "" && !slices.ContainsFunc(rules, func(r auth.Rule) bool { return r.Kind.InVhost() }) {
		rules = append(rules, auth.Rule{Kind: auth.KindVhost, Match: match, Name: f.vhost})
	}
	if f.cluster {
		rules = append(rules, auth.Rule{Kind: auth.KindCluster, Match: auth.Literal, Name: auth.ClusterName})
	}
	return rules
}

func newRuleCommand(verb, short string) *cobra.Command {
	command := &cobra.Command{
		Use: verb + " USER ACTIONS", Short: short, Long: short + ".\n" + ruleHelp, Args: wantArguments,
		Example: "  tercet acl " + verb + " alice read,write --topic orders. --prefix",
	}
	flags := addRuleFlags(command)
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		rules, err := flags.rules(arguments[0], arguments[1], verb == "deny")
		if err == nil {
			err = c.call(http.MethodPatch, admin.RulesPath, admin.RuleEdit{Add: rules}, &admin.Done{})
		}
		if err != nil {
			return err
		}
		return printRules(c, "Added:\n", rules)
	})
}

func newGrantCommand() *cobra.Command {
	var vhost string
	command := &cobra.Command{
		Use: "grant USER CONFIGURE WRITE READ", Short: "Set a user's permissions in a vhost, as RabbitMQ has them", Args: wantArguments,
		Long: "Let a user open a vhost, and replace its permissions there. Each is a regular expression for the names of\n" +
			"queues and exchanges, and an empty one allows nothing. It gives no right to any topic.",
		Example: "  tercet acl grant alice '^alice-' '.*' '.*' --vhost /",
	}
	command.Flags().StringVar(&vhost, "vhost", "/", "the `NAME` of the vhost")
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		grant := admin.Grant{User: arguments[0], Vhost: vhost, Configure: arguments[1], Write: arguments[2], Read: arguments[3]}
		return c.change(http.MethodPost, admin.GrantsPath, grant, fmt.Sprintf("Set the permissions of %q in vhost %q.", grant.User, vhost))
	})
}

func newRuleListCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "list [USER]", Short: "List the rules, or those that apply to a user", Args: wantArguments,
		Example: "  tercet acl list alice",
	}
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		rules, err := findRules(c, func(r auth.Rule) bool { return len(arguments) == 0 || r.User == arguments[0] || r.User == auth.Any })
		if err != nil {
			return err
		}
		return printRules(c, "", rules)
	})
}

func newRuleDeleteCommand() *cobra.Command {
	var deny, all bool
	command := &cobra.Command{
		Use: "delete USER [ACTIONS]", Short: "Delete rules", Args: wantArguments,
		Example: "  tercet acl delete alice write --topic orders. --prefix\n  tercet acl delete alice --all --vhost /",
		Long: "Delete the rules that 'tercet acl allow' would add with the same arguments, or with --all every rule\n" +
			"that names the user. --all with --vhost deletes those for that vhost, and so undoes 'tercet acl grant'.",
	}
	flags := addRuleFlags(command)
	command.Flags().BoolVar(&deny, "deny", false, "delete what 'tercet acl deny' would add")
	command.Flags().BoolVar(&all, "all", false, "delete all of the user's rules, denials included")
	confirm := addTerminalConfirmation(command)
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		user := arguments[0]
		narrowed := slices.ContainsFunc(flags.resources(auth.Literal), func(r auth.Rule) bool { return r.Kind != auth.KindVhost })
		switch {
		case all && (len(arguments) > 1 || narrowed || deny || flags.prefix || flags.regexp || flags.host != auth.Any):
			return errors.New("--all takes only a user, and perhaps --vhost")
		case all:
			return deleteRules(c, confirm, func(r auth.Rule) bool {
				return r.User == user && (flags.vhost == "" || r.Vhost == flags.vhost || r.Kind == auth.KindVhost && r.Name == flags.vhost)
			})
		case len(arguments) == 1:
			return withUsageHint(command, errors.New("give ACTIONS and a resource, or --all"))
		}
		named, err := flags.rules(user, arguments[1], deny)
		if err != nil {
			return err
		}
		return deleteRules(c, confirm, func(r auth.Rule) bool { return slices.Contains(named, r) })
	})
}

func findRules(c *apiClient, matches func(auth.Rule) bool) ([]auth.Rule, error) {
	var list admin.Rules
	err := c.call(http.MethodGet, admin.RulesPath, nil, &list)
	return slices.DeleteFunc(list.Rules, func(r auth.Rule) bool { return !matches(r) }), err
}

// deleteRules leaves the denials for last, so that nothing is allowed meanwhile that was not before.
func deleteRules(c *apiClient, confirm func(question string) error, matches func(auth.Rule) bool) error {
	rules, err := findRules(c, matches)
	if err = cmp.Or(err, require(len(rules) > 0, "there is no such rule; see 'tercet acl list'")); err != nil {
		return err
	}
	slices.SortStableFunc(rules, func(a, b auth.Rule) int { return strings.Compare(effectOf(a), effectOf(b)) })
	if err := confirm(formatRules(rules) + "Delete these rules?"); err != nil {
		return err
	}
	for some := range slices.Chunk(rules, rulesPerCall) {
		if err := c.call(http.MethodPatch, admin.RulesPath, admin.RuleEdit{Remove: some}, &admin.Done{}); err != nil {
			return err
		}
	}
	return printRules(c, "Deleted:\n", rules)
}

func effectOf(r auth.Rule) string {
	if r.Deny {
		return "deny"
	}
	return "allow"
}

func printRules(c *apiClient, title string, rules []auth.Rule) error {
	return c.print(admin.Rules{Rules: rules}, title+formatRules(rules))
}

func formatRules(rules []auth.Rule) string {
	var rows [][]string
	for _, r := range rules {
		rows = append(rows, []string{r.User, r.Host, effectOf(r), string(r.Action), string(r.Kind), r.Vhost, string(r.Match), r.Name})
	}
	return formatTable("USER,HOST,EFFECT,ACTION,KIND,VHOST,MATCH,NAME", rows)
}
