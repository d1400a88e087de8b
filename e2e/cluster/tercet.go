package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	wholeMetric  = "tercet_whole"
	scrubsMetric = "tercet_scrubs_total"

	metricPollInterval = 50 * time.Millisecond
)

// Tercet runs `tercet serve`.
type Tercet struct {
	Binary string
	// Flags are added to every node's command line.
	Flags []string
	// Links, if set, carries all traffic between the nodes.
	Links *Links
	// TLS is how to trust the nodes, if the flags give them a certificate.
	TLS *tls.Config
}

func (t Tercet) prepare(_ context.Context, node *Node, all []*Node) ([]string, error) {
	command := append([]string{
		t.Binary, "serve", "--data-dir", node.DataDir(),
		"--host", host, "--port-offset", fmt.Sprint(node.offset),
	}, t.Flags...)
	if len(all) == 1 {
		return command, nil
	}
	peers := peerList(all, "=")
	if t.Links != nil {
		var err error
		if peers, err = t.Links.peerList(node, all); err != nil {
			return nil, err
		}
	}
	return append(command, "--node-id", fmt.Sprint(node.ID), "--cluster", peers), nil
}

func (Tercet) ready(ctx context.Context, node *Node) error {
	_, err := node.get(ctx, "/readyz")
	return err
}

func (n *Node) tlsConfig() *tls.Config {
	tercet, _ := n.broker.(Tercet)
	return tercet.TLS
}

// URL is that of a Tercet node's HTTP port.
func (n *Node) URL() string {
	if n.tlsConfig() != nil {
		return "https://" + address(httpPort+n.offset)
	}
	return "http://" + address(httpPort+n.offset)
}

func (n *Node) get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, n.URL()+path, nil)
	if err != nil {
		return "", err
	}
	client := http.DefaultClient
	if config := n.tlsConfig(); config != nil {
		client = &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answers %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// Metric returns one of a Tercet node's metrics that has no labels.
func (n *Node) Metric(ctx context.Context, name string) (float64, error) {
	text, err := n.get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(line, name+" "); found {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("node %d does not report %s", n.ID, name)
}

// Whole returns nil if a Tercet node is ready and knows of nothing that it lacks.
func (n *Node) Whole(ctx context.Context) error {
	whole, err := n.Metric(ctx, wholeMetric)
	if err == nil && whole != 1 {
		_, reason := n.get(ctx, "/readyz")
		return errors.Join(fmt.Errorf("node %d is not whole", n.ID), reason)
	}
	return err
}

// await is [Retry], but gives up at once if a node ends by itself.
func (c *Cluster) await(ctx context.Context, try func(context.Context) error) error {
	err := Retry(ctx, metricPollInterval, func(ctx context.Context) error {
		if c.Crashed() != nil {
			return nil
		}
		return try(ctx)
	})
	return errors.Join(err, c.Crashed())
}

// AwaitWhole waits until every node is whole.
func (c *Cluster) AwaitWhole(ctx context.Context) error {
	return c.await(ctx, func(ctx context.Context) error {
		for _, node := range c.Nodes {
			if err := node.Whole(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// AwaitRepair waits until a node has read all its messages again, and every node is whole. Being whole is not
// enough by itself, since a node may have damage that it has yet to find.
func (c *Cluster) AwaitRepair(ctx context.Context, victim *Node) error {
	if err := c.AwaitWhole(ctx); err != nil {
		return err
	}
	first := -1.0
	err := c.await(ctx, func(ctx context.Context) error {
		scrubs, err := victim.Metric(ctx, scrubsMetric)
		if err != nil {
			return err
		}
		if first < 0 || scrubs < first { // a node that finds its index damaged starts afresh
			first = scrubs
		}
		if scrubs < first+2 { // the first to end may have begun earlier
			return fmt.Errorf("node %d has not finished a scrub", victim.ID)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.AwaitWhole(ctx)
}

// DiskBytes is the space that the node's data takes, as du counts it.
func (n *Node) DiskBytes() (total int64, err error) {
	err = filepath.WalkDir(n.DataDir(), func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		} else if errors.Is(err, fs.ErrNotExist) {
			return nil // the node has just deleted it
		}
		return err
	})
	return total, err
}

// AMQPAddress is where the node serves AMQP 0-9-1.
func (n *Node) AMQPAddress() string { return address(amqpPort + n.offset) }

// AMQPAddresses lists the nodes' AMQP addresses, as HOST:PORT.
func (c *Cluster) AMQPAddresses() []string {
	var addresses []string
	for _, node := range c.Nodes {
		addresses = append(addresses, node.AMQPAddress())
	}
	return addresses
}
