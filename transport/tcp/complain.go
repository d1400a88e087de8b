package tcp

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

// namedCauses each have a rate of their own, so that a noisy client does not hide a peer with the wrong secret.
var namedCauses = []error{errPlaintext, errNoCertificate, errNotAPeer, errOtherCredential, errPeerWithout, errSelfWithout, errHungUp}

// complaints remembers what has been logged about failed handshakes.
type complaints struct {
	mu     sync.Mutex
	latest map[complaintKind]complaint
}

// A complaintKind has this node's address, or one that it dials, and so nothing that a stranger chooses.
type complaintKind struct {
	address string
	named   error
}

type complaint struct {
	at       time.Time
	unlogged int
}

// complain logs one line in each refusalLogInterval, for each address and kind of cause.
func (n *Network) complain(message, address string, cause error, more ...any) {
	kind := complaintKind{address: address}
	for _, named := range namedCauses {
		if errors.Is(cause, named) {
			kind.named = named
		}
	}
	if unlogged, due := n.complaints.note(kind); due {
		fields := append([]any{"address", address, "cause", fmt.Sprintf("%.400s", cause.Error())}, more...)
		if unlogged > 0 {
			fields = append(fields, "unlogged", unlogged)
		}
		n.logger.Warn(message, fields...)
	}
}

func (c *complaints) note(kind complaintKind) (unlogged int, due bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.latest[kind]
	if time.Since(last.at) < refusalLogInterval {
		c.latest[kind] = complaint{last.at, last.unlogged + 1}
		return 0, false
	}
	c.latest[kind] = complaint{at: time.Now()}
	return last.unlogged, true
}
