package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tercet/node/nameserver"
	"tercet/transport/realtime"
	"tercet/transport/tcp"
)

var nameServerOptions = slices.Concat(slices.DeleteFunc(slices.Clone(nodeOptions), func(o option) bool {
	return !slices.Contains([]string{"host", "port-offset", "log-level", "log-format"}, o.name)
}), secretOptions, tlsOptions)

func newNameServerCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "nameserver",
		Short:   "Run a RocketMQ name server alone",
		Example: "  tercet nameserver --host 10.0.0.9 --secret-file tercet.secret",
		Long: "Run a RocketMQ name server on port 9876. Every node already has one; this is for an address that\n" +
			"outlasts the nodes. It keeps nothing on disk. List it in each node's --nameservers.",
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			s, err := loadNameServerSettings(command.Flags(), os.Getenv)
			if err != nil {
				return err
			}
			return runNameServer(s)
		},
	}
	addFlags(command.Flags(), nameServerOptions)
	command.Flags().Lookup("port-offset").Usage = "add `N` to the port"
	command.Flags().Lookup("secret-file").Usage = "the `FILE` with the cluster's secret; only nodes that hold it may register"
	command.Flags().Lookup("allow-anonymous").Usage = "listen on any --host without a secret, so that anyone may register"
	return command
}

func loadNameServerSettings(flags *pflag.FlagSet, getenv func(string) string) (*settings, error) {
	s, err := assign(slices.Concat(defaultsOf(nameServerOptions), givenValues(nameServerOptions, flags, getenv)))
	if err != nil {
		return nil, err
	}
	if s.tlsCert != "" && !s.allowPlaintext && !s.authenticatesPeers() {
		return nil, fmt.Errorf("%s: no node could register over TLS; add the cluster's --secret-file or --peer-ca, or --tls-allow-plaintext",
			s.origins["tls-cert"])
	}
	if s.authenticatesPeers() { // It has no logins, so --peer-ca is as good as a secret.
		return s, s.checkTLS()
	}
	return s, cmp.Or(s.checkExposure("nameserver"), s.checkTLS())
}

func runNameServer(s *settings) error {
	signals, address := stopSignals(), s.nameServerAddress()
	if err := (port{"name server", address, "--port-offset"}).check(); err != nil {
		return err
	}
	security, err := s.loadWireSecurity()
	if err != nil {
		return err
	}
	loop, logger := realtime.New(), newLogger(s)
	network := newNetwork(loop, s, security, tcp.DefaultLimits().BudgetBytes, logger)
	server := nameserver.New(loop, logger)
	server.MayRegister = security.mayRegister()
	listening := make(chan error)
	loop.Post(func() {
		_, err := network.Listen(address, server.Accept)
		listening <- err
	})
	go loop.Run()
	defer loop.Stop()
	if err := <-listening; err != nil {
		return fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	logger.Info("ready", "nameserver", address)
	<-signals
	return nil
}
