package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"tercet/e2e/cluster"
)

// A server is a running cluster that speaks RocketMQ's protocol.
type server struct {
	// brokers leaves out a name server that is a process of its own.
	brokers    *cluster.Cluster
	nameServer string
}

func tercetServer(c *cluster.Cluster) server { return server{c, c.Nodes[0].NameServerAddress()} }

func (s server) brokerAddress() string { return s.brokers.Nodes[0].RocketMQAddress() }

// isolated makes a case that starts RocketMQ run as a child of this program, with no network but loopback.
// The client and Tercet run there too.
func (b *bench) isolated(name string, measure func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if !b.withRocketMQ {
			return measure(ctx)
		}
		if inside, err := cluster.EnterIsolation(); err != nil {
			return fmt.Errorf("bringing loopback up: %w", err)
		} else if inside {
			return measure(ctx)
		}
		self, selfErr := os.Executable()
		_, installErr := cluster.InstallRocketMQ(ctx, b.cache) // the child cannot reach a registry
		if err := errors.Join(selfErr, installErr); err != nil {
			return err
		}
		child := exec.CommandContext(ctx, self, slices.Concat(os.Args[1:], []string{"-case", name, "-dir", b.dir})...)
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
		cluster.Isolate(child)
		if err := child.Start(); err != nil {
			return fmt.Errorf("RocketMQ needs a network namespace, and -rocketmq=false leaves it out: %w", err)
		}
		err := child.Wait()
		if child.ProcessState.ExitCode() == exitMissed {
			b.missed = append(b.missed, "a target of the case "+name)
			return nil
		}
		return err
	}
}

func rocketMQName(syncFlush bool) string {
	if syncFlush {
		return "RocketMQ " + cluster.RocketMQVersion + ", SYNC_FLUSH"
	}
	return "RocketMQ " + cluster.RocketMQVersion + ", default (no fsync)"
}

// withPeer starts Apache RocketMQ, calls use, and deletes it.
func (b *bench) withPeer(ctx context.Context, syncFlush bool, use func(server) error) error {
	peer, err := cluster.InstallRocketMQ(ctx, b.cache)
	if err != nil {
		return err
	}
	peer.SyncFlush = syncFlush
	return b.withCluster(ctx, peer, cluster.RocketMQNodes, func(c *cluster.Cluster) error {
		// A broker that finds no name server waits 10 s or more before it looks again.
		brokers, nameServers := &cluster.Cluster{Nodes: c.Nodes[:1]}, &cluster.Cluster{Nodes: c.Nodes[1:]}
		if err := nameServers.Start(ctx); err != nil {
			return err
		}
		if err := brokers.Start(ctx); err != nil {
			return err
		}
		return use(server{brokers, nameServers.NameServers()})
	})
}
