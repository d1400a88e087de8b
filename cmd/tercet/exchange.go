package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"tercet/node/api"
)

func newExchangeCommand() *cobra.Command {
	return newParentCommand("exchange", "List AMQP exchanges, and see where they route",
		newExchangeListCommand(), newExchangeBindingsCommand(), newExchangeRouteCommand())
}

// addExchangeFilter gives a list its flags, and returns them as parameters.
func addExchangeFilter(command *cobra.Command) (query func() url.Values) {
	vhost := command.Flags().String("vhost", "", "only the vhost of this `NAME`")
	match := command.Flags().String("match", "", "only the names that contain `TEXT`, in any case")
	return func() url.Values { return url.Values{"vhost": {*vhost}, "match": {*match}} }
}

func newExchangeListCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "list", Short: "List the exchanges", Args: noArguments,
		Example: "  tercet exchange list\n  tercet exchange list --vhost billing --match events",
	}
	query := addExchangeFilter(command)
	return newAPICommand(command, func(c *apiClient, _ []string) error {
		all, err := fetchPages(c, api.ExchangesPath, query(), func(p api.Exchanges) ([]api.Exchange, int) { return p.Exchanges, p.Total })
		if err != nil {
			return err
		}
		var rows [][]string
		for _, x := range all {
			var traits []string
			for i, has := range []bool{x.Durable, x.AutoDelete, x.Internal, x.Delays} {
				if has {
					traits = append(traits, []string{"durable", "auto-delete", "internal", "delays"}[i])
				}
			}
			rows = append(rows, []string{x.Vhost, x.Name, x.Type, strconv.Itoa(x.Bindings), x.Alternate, strings.Join(traits, ",")})
		}
		return c.print(api.Exchanges{Exchanges: all, Total: len(all)}, formatTable("VHOST,NAME,TYPE,BINDINGS,ALTERNATE,FLAGS", rows))
	})
}

func newExchangeBindingsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "bindings", Short: "List the bindings", Args: noArguments,
		Example: "  tercet exchange bindings --match events",
	}
	query := addExchangeFilter(command)
	return newAPICommand(command, func(c *apiClient, _ []string) error {
		all, err := fetchPages(c, api.BindingsPath, query(), func(p api.Bindings) ([]api.Binding, int) { return p.Bindings, p.Total })
		if err != nil {
			return err
		}
		var rows [][]string
		for _, b := range all {
			var arguments []byte
			if len(b.Arguments) > 0 {
				arguments, _ = json.Marshal(b.Arguments) // they came as JSON
			}
			rows = append(rows, []string{b.Vhost, b.Source, b.Key, b.DestinationType, b.Destination, string(arguments)})
		}
		return c.print(api.Bindings{Bindings: all, Total: len(all)}, formatTable("VHOST,EXCHANGE,KEY,TO,NAME,ARGUMENTS", rows))
	})
}

func newExchangeRouteCommand() *cobra.Command {
	var vhost string
	var headers, typed []string
	command := &cobra.Command{
		Use: "route EXCHANGE [KEY]", Short: "Show where a message would go, and send nothing", Args: wantArguments,
		Long: "Show the queues and topics that a message would reach, through bindings between exchanges and alternate\n" +
			"exchanges too. Nothing is sent. The nameless exchange is " + api.DefaultExchange + ".",
		Example: "  tercet exchange route events orders.eu.created\n  tercet exchange route reports --header format=pdf --typed-header pages=3",
	}
	command.Flags().StringVar(&vhost, "vhost", "/", "the `NAME` of the exchange's vhost")
	command.Flags().StringArrayVar(&headers, "header", nil, "a header whose value is text, as `NAME=VALUE`; may be repeated")
	command.Flags().StringArrayVar(&typed, "typed-header", nil, "a header that is a number, a boolean or a list, as `NAME=JSON`; may be repeated")
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		question, err := routeQuestion(strings.Join(arguments[1:], ""), headers, typed)
		if err != nil {
			return err
		}
		var route api.Route
		path := pathTo(pathTo(api.ExchangesPath, vhost), cmp.Or(arguments[0], api.DefaultExchange)) + "/route"
		if err := c.call(http.MethodPost, path, question, &route); err != nil {
			return err
		}
		return c.print(route, formatRoute(route))
	})
}

func routeQuestion(key string, headers, typed []string) (question api.RouteQuestion, err error) {
	question = api.RouteQuestion{Key: key, TypedHeaders: map[string]any{}}
	if question.Headers, err = parseAssignments("header", headers); err != nil {
		return question, err
	}
	values, err := parseAssignments("typed-header", typed)
	for name, text := range values {
		if !json.Valid([]byte(text)) {
			return question, fmt.Errorf(`--typed-header: %q is not JSON, such as 3, true or ["a"]; for text give --header`, text)
		}
		question.TypedHeaders[name] = json.RawMessage(text)
	}
	return question, err
}

func formatRoute(route api.Route) (text string) {
	var rows [][]string
	for _, to := range route.Destinations {
		rows = append(rows, []string{string(to.Kind), to.Name})
	}
	if len(rows) > 0 {
		text = formatTable("KIND,NAME", rows)
	}
	if route.Hidden > 0 {
		text += fmt.Sprintf("Destinations that you may not see: %d.\n", route.Hidden)
	}
	if text == "" {
		text = "It reaches nothing. It would be dropped, or returned if it were mandatory.\n"
	}
	for _, note := range route.Notes {
		text += printable(note) + "\n"
	}
	return text
}
