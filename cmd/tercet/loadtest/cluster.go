package loadtest

import (
	"context"
	"crypto/tls"
	"net"
)

// A Cluster is how to reach the nodes on one protocol's port.
type Cluster struct {
	Addresses []string
	// TLS is nil for plaintext. With no User, its certificate is the login, if it has one.
	TLS *tls.Config
	// Secret is the user's password, or for RocketMQ its key.
	User, Secret string
}

// addressFor deals clients out over the nodes.
func (c Cluster) addressFor(number int) string { return c.Addresses[number%len(c.Addresses)] }

func (c Cluster) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if c.TLS == nil {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return (&tls.Dialer{Config: c.TLS}).DialContext(ctx, network, address)
}
