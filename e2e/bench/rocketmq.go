package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"syscall"
	"time"

	"tercet/e2e/cluster"
	"tercet/node/remoting"
)

// A server is a running cluster.
type server struct {
	// brokers leaves out a name server that is a process of its own.
	brokers *cluster.Cluster
	// These are for RocketMQ's protocol. The broker is the first node.
	nameServer, broker string
}

func tercetServer(c *cluster.Cluster) server {
	return server{c, c.Nodes[0].NameServerAddress(), c.Nodes[0].RocketMQAddress()}
}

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

// withRocketMQCluster starts Apache RocketMQ, calls use, and deletes it.
func (b *bench) withRocketMQCluster(ctx context.Context, size int, syncFlush bool, use func(server) error) error {
	rocketMQ, err := cluster.InstallRocketMQ(ctx, b.cache)
	if err != nil {
		return err
	}
	rocketMQ.SyncFlush = syncFlush
	return b.withRegistry(ctx, rocketMQ, size, func(brokers, nameServer *cluster.Cluster) error {
		s := server{brokers, nameServer.NameServers(), brokers.Nodes[0].RocketMQAddress()}
		if err := s.awaitMaster(ctx); err != nil {
			return err
		}
		return use(s)
	})
}

// masterInRoute finds the broker of id 0. A route is not quite JSON: numbers as keys may lack their quotes.
var masterInRoute = regexp.MustCompile(`[{,]"?0"?:"([^"]+)"`)

// awaitMaster waits until the first node takes writes, since only a node that has been master is warm as one. A
// DLedger group may elect anew just after a pause, so that must last for a while.
func (s server) awaitMaster(ctx context.Context) error {
	steadyFor := time.Duration(len(s.brokers.Nodes)-1) * time.Second
	var since time.Time
	return cluster.Retry(ctx, 50*time.Millisecond, func(ctx context.Context) error {
		if err := s.probeMaster(ctx); err != nil {
			since = time.Time{}
			return err
		}
		if since = cmp.Or(since, time.Now()); time.Since(since) < steadyFor {
			return errors.New("the master keeps changing")
		}
		return nil
	})
}

func (s server) probeMaster(ctx context.Context) error {
	route, err := demand(ctx, s.nameServer, remoting.GetRoute, remoting.Fields{"topic": remoting.TemplateTopic}, nil)
	if err != nil {
		return err
	}
	if found := masterInRoute.FindSubmatch(route.Body); found == nil || string(found[1]) != s.broker {
		return fmt.Errorf("%s is not the master in the route %s", s.broker, route.Body)
	}
	_, err = demand(ctx, s.broker, remoting.SendV2, sendFields("probe", 0, ""), []byte("probe"))
	return err
}
