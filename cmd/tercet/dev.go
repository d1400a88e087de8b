package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
)

const (
	maxDevNodes = 9
	// restartDelay is long enough to watch the other nodes take over.
	restartDelay     = 2 * time.Second
	devPollInterval  = 25 * time.Millisecond
	devProbeTimeout  = 3 * time.Second
	devNodeDirPrefix = "node-"
)

func newDevCommand() *cobra.Command {
	var count, portOffset int
	var dataDir string
	command := &cobra.Command{
		Use:     "dev",
		Short:   "Run a local cluster",
		Example: "  tercet dev\n  tercet dev --nodes 5 --data-dir /tmp/cluster",
		Long: "Run a cluster on 127.0.0.1, one process for each node. Kill a node to watch the\n" +
			"others take over; it is restarted after " + restartDelay.String() + ". Ctrl-C stops them all.",
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error {
			switch {
			case count < 1 || count > maxDevNodes:
				return fmt.Errorf("--nodes: give a whole number from 1 to %d", maxDevNodes)
			case portOffset < 0 || portOffset > maxPortOffset-count+1:
				return fmt.Errorf("--port-offset: give a whole number from 0 to %d", maxPortOffset-count+1)
			case dataDir == "":
				return errors.New("--data-dir: give a directory")
			}
			return runDev(dataDir, planDevCluster(count, dataDir, portOffset))
		},
	}
	flags := command.Flags()
	flags.IntVar(&count, "nodes", 3, "the `COUNT` of nodes")
	flags.StringVar(&dataDir, "data-dir", "data/dev", "the `DIR` for the nodes' directories")
	flags.IntVar(&portOffset, "port-offset", 0, "add `N` to every port; each further node adds one more")
	return command
}

// A devNode is one child of `tercet dev`.
type devNode struct {
	settings  settings
	arguments []string
	// scheme is that of its HTTP port.
	scheme string
	// firstPID receives the id of the node's first process.
	firstPID chan int
}

func planDevCluster(count int, dataDir string, portOffset int) []*devNode {
	const host = "127.0.0.1"
	var nodes []*devNode
	var peers []string
	for id := 1; id <= count; id++ {
		s := settings{
			nodeID:     id,
			host:       netip.MustParseAddr(host),
			portOffset: portOffset + id - 1,
			dataDir:    filepath.Join(dataDir, devNodeDirPrefix+strconv.Itoa(id)),
		}
		nodes = append(nodes, &devNode{settings: s, firstPID: make(chan int, 1)})
		peers = append(peers, fmt.Sprintf("%d=%s", id, s.peerAddress()))
	}
	for _, n := range nodes {
		n.arguments = []string{
			"serve", "--" + supervisedFlag, "--host", host, "--advertise", host,
			"--node-id", strconv.Itoa(n.settings.nodeID), "--cluster", strings.Join(peers, ","),
			"--port-offset", strconv.Itoa(n.settings.portOffset), "--data-dir", n.settings.dataDir,
		}
	}
	return nodes
}

func runDev(dataDir string, nodes []*devNode) error {
	signals := stopSignals()
	lock, err := lockDataDir(dataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := prepareDevCluster(dataDir, nodes); err != nil {
		return err
	}

	running, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		<-signals
		stop()
		<-signals
		os.Exit(1) // The nodes have been told, and end within stopTimeout.
	}()

	group, ctx := errgroup.WithContext(running)
	formed := make(chan struct{})
	for _, n := range nodes {
		group.Go(func() error { return n.supervise(ctx, formed) })
	}
	if awaitDevCluster(ctx, nodes) {
		close(formed)
		printDevCluster(nodes)
	}
	return group.Wait()
}

// inherit learns what the node will make of this process's variables.
func (n *devNode) inherit() error {
	flags := newServeCommand().Flags()
	if err := flags.Parse(n.arguments[1:]); err != nil {
		return err
	}
	s, err := loadSettings(flags, os.Getenv)
	switch n.scheme = "http"; {
	case err != nil:
		return err
	case s.requireClientCert:
		return fmt.Errorf("%s: tercet dev has no certificate with which to see that a node is ready; unset this", s.origins["tls-require-client-cert"])
	case s.tlsCert != "":
		n.scheme = "https"
	}
	return nil
}

func prepareDevCluster(dataDir string, nodes []*devNode) error {
	entries, err := os.ReadDir(dataDir)
	if err != nil {
		return err
	}
	existing := 0
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), devNodeDirPrefix) {
			existing++
		}
	}
	if existing != 0 && existing != len(nodes) {
		return fmt.Errorf("%q holds a cluster of %d; use --nodes %[2]d, or choose another --data-dir",
			dataDir, existing)
	}
	for _, n := range nodes {
		if err := cmp.Or(n.inherit(), checkPorts(&n.settings)); err != nil {
			return err
		}
	}
	for _, n := range nodes {
		lock, err := lockDataDir(n.settings.dataDir)
		if err != nil {
			return err
		}
		_ = lock.Close()
	}
	return nil
}

// supervise keeps the node running until ctx ends. Before the cluster has formed, an exit is a
// failure to start, which a restart would only repeat.
func (n *devNode) supervise(ctx context.Context, formed <-chan struct{}) error {
	id := n.settings.nodeID
	for first := true; ; first = false {
		child, err := n.start(ctx)
		if ctx.Err() != nil && err != nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("cannot start node %d: %w", id, err)
		}
		if first {
			n.firstPID <- child.Process.Pid
		} else {
			fmt.Printf("node %d restarted: pid %d\n", id, child.Process.Pid)
		}

		_ = child.Wait()
		if ctx.Err() != nil {
			return nil
		}
		select {
		case <-formed:
		default:
			return fmt.Errorf("node %d ended (%v) before the cluster was ready; see above",
				id, child.ProcessState)
		}
		fmt.Printf("node %d ended (%v); restarting it in %v\n", id, child.ProcessState, restartDelay)
		select {
		case <-time.After(restartDelay):
		case <-ctx.Done():
			return nil
		}
	}
}

// start runs the node's process. It stops when ctx ends or this process dies, since either closes
// its standard input.
func (n *devNode) start(ctx context.Context) (*exec.Cmd, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	child := exec.CommandContext(ctx, program, n.arguments...)
	child.Stderr = os.Stderr
	// Outside the terminal's process group, it does not get Ctrl-C and look as if it had crashed.
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := child.StdinPipe()
	if err != nil {
		return nil, err
	}
	child.Cancel = func() error {
		_ = lifeline.Close()
		return child.Process.Signal(syscall.SIGCONT) // The user may have paused it.
	}
	child.WaitDelay = stopTimeout + time.Second
	return child, child.Start()
}

// awaitDevCluster reports whether every node became ready before ctx ended.
func awaitDevCluster(ctx context.Context, nodes []*devNode) bool {
	unchecked := &tls.Config{InsecureSkipVerify: true} // The nodes are this process's own, and are sent no secret.
	client := &http.Client{Timeout: devProbeTimeout, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: unchecked}}
	isReady := func(n *devNode) bool {
		response, err := client.Get(n.scheme + "://" + n.settings.httpAddress() + "/readyz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK && len(n.firstPID) > 0
	}
	for _, n := range nodes {
		for !isReady(n) {
			select {
			case <-time.After(devPollInterval):
			case <-ctx.Done():
				return false
			}
		}
	}
	return true
}

func printDevCluster(nodes []*devNode) {
	var text strings.Builder
	var bootstrap, nameServers, amqp []string
	for _, n := range nodes {
		s := &n.settings
		fmt.Fprintf(&text, "node %d: pid %d, Kafka %s, %s://%s\n",
			s.nodeID, <-n.firstPID, s.kafkaAddress(), n.scheme, s.httpAddress())
		bootstrap, nameServers = append(bootstrap, s.kafkaAddress()), append(nameServers, s.nameServerAddress())
		amqp = append(amqp, s.amqpAddress())
	}
	fmt.Printf("%sAMQP addresses: %s\nRocketMQ name servers: %s\nready: bootstrap.servers=%s\n",
		&text, strings.Join(amqp, ","), strings.Join(nameServers, ";"), strings.Join(bootstrap, ","))
}
