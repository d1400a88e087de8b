package main

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"tercet/node/admin"
	"tercet/node/auth"
)

const passwordHelp = "The password is asked for at a terminal, and is otherwise read from standard input."

func newUserCommand() *cobra.Command {
	return newParentCommand("user", "Manage users, their keys and their quotas",
		newUserAddCommand(), newUserListCommand(), newUserPasswdCommand(), newUserAdminCommand(), newUserDeleteCommand(),
		newUserKeyCommand(), newUserQuotaCommand())
}

// wantUser is wantArguments for a command whose first is a user's name.
func wantUser(command *cobra.Command, arguments []string) error {
	if err := wantArguments(command, arguments); err != nil {
		return err
	}
	return auth.CheckUserName(arguments[0])
}

func newUserAddCommand() *cobra.Command {
	var isAdmin, noPassword bool
	command := &cobra.Command{
		Use: "add NAME", Short: "Add a user", Long: "Add a user. " + passwordHelp, Args: wantUser,
		Example: "  tercet user add alice --admin --secret-file tercet.secret\n  tercet user add billing < password.txt",
	}
	command.Flags().BoolVar(&isAdmin, "admin", false, "let the user do everything")
	command.Flags().BoolVar(&noPassword, "no-password", false, "for a user who logs in by a certificate or a RocketMQ key")
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		user := admin.NewUser{Name: arguments[0], UserEdit: admin.UserEdit{Admin: &isAdmin}}
		if !noPassword {
			password, err := readNewPassword(command.InOrStdin(), c.prompts)
			if err != nil {
				return err
			}
			user.Password = &password
		}
		return c.change(http.MethodPost, admin.UsersPath, user, fmt.Sprintf("Added user %q.", user.Name))
	})
}

func newUserListCommand() *cobra.Command {
	return newAPICommand(&cobra.Command{
		Use: "list", Short: "List the users", Args: noArguments,
		Example: "  tercet user list --secret-file tercet.secret",
	}, func(c *apiClient, _ []string) error {
		var list admin.Users
		if err := c.call(http.MethodGet, admin.UsersPath, nil, &list); err != nil {
			return err
		}
		var rows [][]string
		yes := map[bool]string{true: "yes"}
		for _, u := range list.Users {
			rows = append(rows, []string{u.Name, yes[u.Admin], yes[len(u.Mechanisms) > 0], yes[u.HasKey]})
		}
		return c.print(list, formatTable("NAME,ADMIN,PASSWORD,KEY", rows))
	})
}

func newUserPasswdCommand() *cobra.Command {
	const short = "Change a user's password, closing the connections that used the old one"
	command := &cobra.Command{
		Use: "passwd USER", Short: short, Long: short + ".\n" + passwordHelp, Args: wantUser,
		Example: "  tercet user passwd alice",
	}
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		password, err := readNewPassword(command.InOrStdin(), c.prompts)
		if err != nil {
			return err
		}
		return c.change(http.MethodPatch, pathTo(admin.UsersPath, arguments[0]), admin.UserEdit{Password: &password},
			fmt.Sprintf("Changed the password of %q.", arguments[0]))
	})
}

func newUserAdminCommand() *cobra.Command {
	var remove bool
	command := &cobra.Command{
		Use: "admin USER", Short: "Let a user do everything", Args: wantUser,
		Example: "  tercet user admin alice\n  tercet user admin alice --remove",
	}
	command.Flags().BoolVar(&remove, "remove", false, "leave the user only what the rules allow")
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		return c.change(http.MethodPatch, pathTo(admin.UsersPath, arguments[0]), admin.UserEdit{Admin: new(!remove)},
			fmt.Sprintf("User %q is %s admin.", arguments[0], map[bool]string{false: "an", true: "no"}[remove]))
	})
}

func newUserDeleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "delete USER", Short: "Delete a user with its rules and quota, closing its connections", Args: wantUser,
		Example: "  tercet user delete alice",
	}
	confirm := addTerminalConfirmation(command)
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		if err := confirm(fmt.Sprintf("Delete user %q with its rules and quota, and close its connections?", arguments[0])); err != nil {
			return err
		}
		return c.change(http.MethodDelete, pathTo(admin.UsersPath, arguments[0]), nil, fmt.Sprintf("Deleted user %q.", arguments[0]))
	})
}

func newUserKeyCommand() *cobra.Command {
	var remove bool
	command := &cobra.Command{
		Use: "key USER", Short: "Make a user a new key for RocketMQ, and show it once", Args: wantUser,
		Example: "  tercet user key billing\n  tercet user key billing --remove",
	}
	command.Flags().BoolVar(&remove, "remove", false, "remove the key, and make none")
	confirm := addTerminalConfirmation(command)
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		if err := confirm(fmt.Sprintf("Any key that %q has now will stop working. Go on?", arguments[0])); err != nil {
			return err
		}
		path := pathTo(admin.UsersPath, arguments[0]) + admin.KeySuffix
		if remove {
			return c.change(http.MethodDelete, path, nil, fmt.Sprintf("Removed the key of %q.", arguments[0]))
		}
		var key admin.Key
		if err := c.call(http.MethodPost, path, nil, &key); err != nil {
			return err
		}
		return c.print(key, fmt.Sprintf("Access key: %s\nSecret key: %s\nIt replaces any earlier key, and cannot be shown again.\n",
			printable(key.AccessKey), printable(key.SecretKey)))
	})
}

func newUserQuotaCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "quota [USER]", Short: "Show or set the limits on a user", Args: wantArguments,
		Example: "  tercet user quota billing --bytes-in 10MiB --connections 50\n  tercet user quota",
		Long:    "Show or set the limits on a user, which hold on each node. 0 removes one. The name * sets the defaults.",
	}
	flags := command.Flags()
	flags.String("bytes-in", "", "the `SIZE` that the user may publish each second")
	flags.String("bytes-out", "", "the `SIZE` that the user may consume each second")
	flags.String("connections", "", "the `COUNT` of connections that the user may have")
	return newAPICommand(command, func(c *apiClient, arguments []string) (err error) {
		limit := func(name string) *int64 {
			if !flags.Changed(name) {
				return nil
			}
			text := flags.Lookup(name).Value.String()
			value, bad := strconv.Atoi(text)
			if bad != nil && name != "connections" {
				value, bad = parseSize(text)
			} else {
				bad = require(bad == nil && value >= 0, "give a whole number, or 0 for no limit")
			}
			if bad != nil {
				err = fmt.Errorf("--%s: cannot use %q: %w", name, text, bad)
			}
			return new(int64(value))
		}
		switch edit := (admin.QuotaEdit{BytesIn: limit("bytes-in"), BytesOut: limit("bytes-out"), Connections: limit("connections")}); {
		case err != nil:
			return err
		case edit == admin.QuotaEdit{}:
			return showQuotas(c, arguments)
		case len(arguments) == 0 || arguments[0] == "":
			return errors.New("name the user, or * for the defaults")
		default:
			return c.change(http.MethodPatch, pathTo(admin.QuotasPath, arguments[0]), edit, fmt.Sprintf("Set the quota of %q.", arguments[0]))
		}
	})
}

// showQuotas shows a named user's with the defaults.
func showQuotas(c *apiClient, names []string) error {
	var list admin.Quotas
	if err := c.call(http.MethodGet, admin.QuotasPath, nil, &list); err != nil {
		return err
	}
	list.Quotas = slices.DeleteFunc(list.Quotas, func(q auth.Quota) bool { return len(names) > 0 && q.User != names[0] && q.User != auth.Any })
	var rows [][]string
	for _, q := range list.Quotas {
		row := []string{q.User}
		for _, limit := range []int64{q.BytesIn, q.BytesOut, q.Connections} {
			row = append(row, strings.TrimPrefix(strconv.FormatInt(limit, 10), "0"))
		}
		rows = append(rows, row)
	}
	return c.print(list, formatTable("USER,BYTES-IN,BYTES-OUT,CONNECTIONS", rows))
}
