package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"tercet/cmd/tercet/loadtest"
	"tercet/node/admin"
	"tercet/node/api"
	"tercet/node/doctor"
)

// benchPrefix begins the name of all that a benchmark makes, so that one rule can allow it.
const benchPrefix = "tercet-bench-"

// maxSpareServers bounds how long the cleaning up can take.
const maxSpareServers = 2

var errBenchInterrupted = errors.New("interrupted")

// A benchmark is one run of `tercet bench`.
type benchmark struct {
	*apiClient
	protocol benchProtocol
	plan     loadtest.Plan
	replicas int
	name     string
	cluster  loadtest.Cluster
	// spareServers are the other nodes' URLs, for cleaning up if the given one has failed.
	spareServers []string
	// made has what must be removed. It may exist, and nobody else can have made it.
	made []api.Ref
}

func newBenchCommand() *cobra.Command {
	command := newParentCommand("bench", "Measure a cluster's throughput and latency, and verify what it delivers",
		newKafkaBench(), newAMQPBench(), newRocketMQBench())
	command.Long = "Produce and consume at once, over one protocol, and verify every message. Each run makes a topic or queues of its own,\n" +
		"and removes them at the end. Without --rate it takes all that the cluster can give, which slows its other clients."
	return command
}

func newProtocolBench(command *cobra.Command, protocol benchProtocol) *cobra.Command {
	command.Use, command.Args = protocol.service, noArguments
	readFlags := addBenchFlags(command, protocol)
	return newAPICommand(command, func(c *apiClient, _ []string) error {
		b := &benchmark{apiClient: c, protocol: protocol, name: benchPrefix + strings.ToLower(rand.Text()[:16])}
		if err := readFlags(b); err != nil {
			return err
		}
		if b.takeLogin(); protocol.readFlags != nil {
			if err := protocol.readFlags(b); err != nil {
				return err
			}
		}
		if err := b.findNodes(); err != nil {
			return err
		}
		return b.run(command.Context())
	})
}

func (b *benchmark) findNodes() error {
	var cluster api.Cluster
	if err := b.call(http.MethodGet, api.ClusterPath, nil, &cluster); err != nil {
		return err
	}
	serving := 0
	for _, n := range cluster.Nodes {
		if n.State == "serving" {
			serving++
		}
		if address := n.Addresses[b.protocol.service]; n.Alive && address != "" {
			b.cluster.Addresses = append(b.cluster.Addresses, address)
		}
		if address := n.Addresses[doctor.HTTP]; n.ID != cluster.Self && n.Alive && address != "" && len(b.spareServers) < maxSpareServers {
			scheme, _, _ := strings.Cut(b.server, ":")
			b.spareServers = append(b.spareServers, scheme+"://"+address)
		}
		if n.DiskTotal > 0 && n.DiskFree/2 < int64(b.plan.Retention) {
			return fmt.Errorf("node %d has only %d MiB free; give a --retention of at most half that", n.ID, n.DiskFree>>20)
		}
	}
	switch b.replicas = cmp.Or(b.replicas, min(serving, 3)); {
	case len(b.cluster.Addresses) == 0:
		return fmt.Errorf("no live node serves %s; see 'tercet cluster status'", b.protocol.service)
	case b.replicas > serving:
		return fmt.Errorf("--replicas: the cluster has only %s", doctor.Counted(serving, "serving node"))
	case cluster.Health != api.Healthy:
		fmt.Fprintf(b.prompts, "tercet: warning: the cluster is %s; see 'tercet doctor'\n", printable(string(cluster.Health)))
	}
	return nil
}

// takeLogin takes over the TLS and the login of the HTTP port, which the other ports share.
func (b *benchmark) takeLogin() {
	if b.user != "" { // its file may have been a pipe, so the password is not read again
		login := &http.Request{Header: http.Header{}}
		b.authorize(login)
		b.cluster.User, b.cluster.Secret, _ = login.BasicAuth()
	}
	if strings.HasPrefix(strings.ToLower(b.server), "https:") {
		b.cluster.TLS = b.client.Transport.(*http.Transport).TLSClientConfig
	}
}

func (b *benchmark) run(ctx context.Context) error {
	// No signal may end the process before it has cleaned up, not even that of a reader who has left.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)

	var report *loadtest.Report
	protocol, err := b.protocol.prepare(ctx, b)
	if err == nil {
		fmt.Fprintln(b.prompts, b.describe())
		bar := &progress{out: b.prompts}
		report, err = loadtest.Run(ctx, b.plan, protocol, b.showOn(bar))
		bar.end()
	}
	switch _, byAPI := errors.AsType[refusedError](err); {
	case err != nil && ctx.Err() != nil:
		err = errBenchInterrupted
	case err != nil && report == nil && !byAPI:
		err = fmt.Errorf("%w; %s", err, b.adviseOnConnecting())
	}
	failures := []error{err, b.remove()}
	if report != nil {
		if faults := report.Faults.String(); faults != "" {
			failures[0] = joinFailures(fmt.Errorf("messages were wrong: %s", faults), err)
		}
		failures = append(failures, b.printReport(report))
	}
	return joinFailures(failures...)
}

// joinFailures is [errors.Join] for one line.
func joinFailures(failures ...error) error {
	if all := errors.Join(failures...); all != nil {
		return errors.New(strings.ReplaceAll(all.Error(), "\n", "; "))
	}
	return nil
}

func (b *benchmark) adviseOnConnecting() string {
	switch {
	case b.secretFile != "" && b.certificate == "":
		return "root can log in only over HTTP, so give --user if the cluster requires logins"
	case b.user != "" && b.cluster.Secret == "":
		return "give the user's RocketMQ key in " + rocketMQKeyVariable + " or --key-file if the cluster requires logins"
	case b.user != "" || b.certificate != "":
		return "check the login, its rights to the names that begin with " + benchPrefix + ", and the addresses with 'tercet doctor'"
	}
	return "'tercet doctor' tries the nodes' addresses"
}

func (b *benchmark) remove() error {
	for i, made := range b.made {
		path := pathOf(made)
		err := b.call(http.MethodDelete, path, nil, &admin.Done{})
		for err != nil && !isFinalRefusal(err) && len(b.spareServers) > 0 {
			b.server, b.spareServers = b.spareServers[0], b.spareServers[1:]
			err = b.call(http.MethodDelete, path, nil, &admin.Done{})
		}
		if err != nil && !hasStatus(err, http.StatusNotFound) {
			left := fmt.Sprintf("%s %q", made.Kind, made.Name)
			if more := len(b.made) - i - 1; more > 0 {
				left += fmt.Sprintf(" and %d more", more)
			}
			return fmt.Errorf("could not remove %s, so use 'tercet %s delete': %w", left, made.Kind, err)
		}
	}
	return nil
}

// isFinalRefusal reports whether a call has surely changed nothing, and would fare no better on another node.
func isFinalRefusal(err error) bool {
	refused, is := errors.AsType[refusedError](err)
	return is && refused.status < http.StatusInternalServerError
}

func (b *benchmark) showOn(bar *progress) func(loadtest.Progress) {
	var before loadtest.Progress
	return func(now loadtest.Progress) {
		seconds := (now.Elapsed - before.Elapsed).Seconds()
		text := fmt.Sprintf("%s: %.0f acknowledged and %.0f received a second", now.Elapsed.Truncate(time.Second),
			float64(now.Acknowledged-before.Acknowledged)/seconds, float64(now.Received-before.Received)/seconds)
		if before.Elapsed < b.plan.Warmup {
			text += " (warming up)"
		}
		if faults := now.Faults.String(); faults != "" {
			text += "; " + faults
		}
		if before = now; b.plan.Messages > 0 {
			bar.show(now.Received, int64(b.plan.Messages), text)
		} else {
			bar.show(now.Elapsed.Milliseconds(), (b.plan.Warmup + b.plan.Duration).Milliseconds(), text)
		}
	}
}
