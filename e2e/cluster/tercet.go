package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

// Tercet runs `tercet serve` with its default settings.
type Tercet struct {
	Binary string
}

func (t Tercet) prepare(_ context.Context, node *Node, all []*Node) ([]string, error) {
	command := []string{
		t.Binary, "serve", "--data-dir", node.DataDir(),
		"--host", host, "--port-offset", fmt.Sprint(node.offset),
	}
	if len(all) > 1 {
		command = append(command, "--node-id", fmt.Sprint(node.ID), "--cluster", peerList(all, "="))
	}
	return command, nil
}

func (Tercet) ready(ctx context.Context, node *Node) error {
	url := "http://" + address(httpPort+node.offset) + "/readyz"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	reason, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz answers %s: %s", response.Status, reason)
	}
	return err
}
