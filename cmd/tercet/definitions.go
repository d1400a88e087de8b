package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tercet/node/admin"
	"tercet/node/api"
	"tercet/node/definitions"
)

// A file is sent in parts, so it may be larger than a request.
const (
	maxDefinitionsBytes = 128 << 20
	maxDefinitions      = 1_000_000
	definitionsPerPart  = 256
)

func newDefinitionsCommand() *cobra.Command {
	group := newParentCommand("definitions", "Export and import users, permissions, exchanges, queues and bindings, in RabbitMQ's format",
		newDefinitionsExportCommand(), newDefinitionsImportCommand())
	group.Example = "  tercet definitions export > definitions.json\n  tercet definitions import definitions.json"
	return group
}

func definitionsPath(vhost string) string {
	return api.DefinitionsPath + "?vhost=" + url.QueryEscape(vhost)
}

func newDefinitionsExportCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "export", Short: "Print the definitions", Args: noArguments,
		Long:    "Print the definitions as JSON. They hold no passwords, keys, quotas, topics or messages.",
		Example: "  tercet definitions export > definitions.json\n  tercet definitions export --vhost shop > shop.json",
	}
	vhost := command.Flags().String("vhost", "", "only the exchanges, queues and bindings of the vhost `NAME`")
	return newAPICommand(command, func(c *apiClient, _ []string) error {
		var file definitions.File
		if err := c.call(http.MethodGet, definitionsPath(*vhost), nil, &file); err != nil {
			return err
		}
		for _, omitted := range file.Omitted {
			fmt.Fprintln(c.prompts, "tercet: left out:", printable(omitted))
		}
		return printJSON(c.out, file)
	})
}

func newDefinitionsImportCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "import FILE", Short: "Add definitions, and list what could not be applied", Args: wantArguments,
		Long: "Add the definitions in a file from RabbitMQ or Tercet, or with - in standard input. It deletes nothing, and may be repeated.\n" +
			"The file's users and permissions replace those of the same names. It fails if anything was not applied, and lists that.",
		Example: "  rabbitmqctl export_definitions rabbit.json\n  tercet definitions import rabbit.json\n  tercet definitions import shop.json --vhost staging",
	}
	vhost := command.Flags().String("vhost", "", "import the file of one vhost into the vhost `NAME`")
	confirm := addConfirmation(command)
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		items, err := readDefinitions(arguments[0], command.InOrStdin(), c.user)
		if err != nil {
			return err
		}
		if *vhost == "" {
			if err := confirmReplacing(c, items, confirm); err != nil {
				return err
			}
		}
		report, err := sendDefinitions(c, definitionsPath(*vhost), items)
		if err != nil {
			return err
		}
		if err := c.print(report, describeImport(report)); err != nil || len(report.Skipped) == 0 {
			return err
		}
		return errors.New("not everything in the file was applied")
	})
}

func readDefinitions(name string, input io.Reader, importer string) ([]definitions.Item, error) {
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	text, err := io.ReadAll(io.LimitReader(input, maxDefinitionsBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxDefinitionsBytes {
		return nil, fmt.Errorf("%q has more than %d MiB; export and import one vhost at a time", name, maxDefinitionsBytes>>20)
	}
	items, err := definitions.Parse(text, maxDefinitions, importer)
	if err != nil {
		return nil, fmt.Errorf("%q: %s", name, strings.TrimPrefix(err.Error(), api.ErrInvalid.Error()+": "))
	}
	return items, nil
}

// confirmReplacing asks if the file names users that exist, whose passwords and rights it may replace.
func confirmReplacing(c *apiClient, items []definitions.Item, confirm func(string) error) error {
	named := map[string]bool{}
	for _, item := range items {
		if item.Section != definitions.Users && item.Section != definitions.Permissions {
			continue
		}
		if step := item.Decode(""); step.Refusal == nil {
			named[step.Label.Name] = true
		}
	}
	if len(named) == 0 {
		return nil
	}
	var list admin.Users
	if err := c.call(http.MethodGet, admin.UsersPath, nil, &list); err != nil {
		return err
	}
	existing := slices.DeleteFunc(list.Users, func(u admin.User) bool { return !named[u.Name] })
	if len(existing) == 0 {
		return nil
	}
	return confirm(fmt.Sprintf("The file names users that exist (%d, such as %q). Replace their passwords and permissions?", len(existing), existing[0].Name))
}

func sendDefinitions(c *apiClient, path string, items []definitions.Item) (api.Imported, error) {
	total, sent, bar := api.Imported{Skipped: []api.Skipped{}}, 0, progress{out: c.prompts}
	defer bar.end()
	for _, batch := range definitions.Batches(items, definitionsPerPart) {
		if len(items) > definitionsPerPart {
			bar.show(int64(sent), int64(len(items)), fmt.Sprintf("importing %s, %d%%", printable(batch[0].Section), sent*100/len(items)))
		}
		var part api.Imported
		if err := c.call(http.MethodPost, path, definitions.FileOf(batch), &part); err != nil {
			if sent > 0 {
				err = fmt.Errorf("after %d of %d items: %w", sent, len(items), err)
			}
			return total, err
		}
		total.Add(part)
		sent += len(batch)
	}
	return total, nil
}

func describeImport(report api.Imported) string {
	text := fmt.Sprintf("Applied %d items, and %d needed no change.\n", report.Applied, report.Unchanged)
	if len(report.Skipped) == 0 {
		return text
	}
	var rows [][]string
	for _, s := range report.Skipped {
		rows = append(rows, []string{s.Section, s.Vhost, s.Name, map[bool]string{false: "no", true: "partly"}[s.Partly], s.Reason})
	}
	return text + "\n" + formatTable("SECTION,VHOST,NAME,APPLIED,REASON", rows)
}
