package main

import (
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
}), secretOptions)

func newNameServerCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "nameserver",
		Short: "Run a RocketMQ name server alone",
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
	return command
}

func loadNameServerSettings(flags *pflag.FlagSet, getenv func(string) string) (*settings, error) {
	s, err := assign(slices.Concat(defaultsOf(nameServerOptions), givenValues(nameServerOptions, flags, getenv)))
	if err != nil {
		return nil, err
	}
	return s, s.checkExposure("nameserver")
}

func runNameServer(s *settings) error {
	signals, address := stopSignals(), s.nameServerAddress()
	if err := (port{"name server", address, "--port-offset"}).check(); err != nil {
		return err
	}
	loop, logger, limits := realtime.New(), newLogger(s), tcp.DefaultLimits()
	limits.AllConnections = connectionLimit(limits.AllConnections)
	listening := make(chan error)
	loop.Post(func() {
		_, err := tcp.New(loop, limits, logger).Listen(address, nameserver.New(loop, logger).Accept)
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
