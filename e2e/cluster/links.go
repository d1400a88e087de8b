package cluster

import (
	"fmt"
	"net"
	"strings"
	"sync"
)

// Links is a loopback proxy from each node to each other. A cut is silent, as a pulled cable is: connections
// stay open, and their bytes wait until it heals.
type Links struct {
	mu      sync.Mutex
	changed *sync.Cond
	cut     map[[2]int32]bool // by sender and receiver
	open    []net.Listener
}

// NewLinks returns links for one cluster's [Tercet].
func NewLinks() *Links {
	l := &Links{cut: map[[2]int32]bool{}}
	l.changed = sync.NewCond(&l.mu)
	return l
}

// Cut stops the bytes that go from one node to another, whichever of them dialled.
func (l *Links) Cut(from, to int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut[[2]int32{from, to}] = true
}

// Heal ends every cut.
func (l *Links) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.cut)
	l.changed.Broadcast()
}

// Close stops listening. Open connections end with their nodes.
func (l *Links) Close() {
	l.Heal()
	for _, listener := range l.open {
		_ = listener.Close()
	}
}

// peerList starts one node's proxies, and returns its --cluster.
func (l *Links) peerList(from *Node, all []*Node) (string, error) {
	var peers []string
	for _, to := range all {
		target := address(peerPort + to.offset)
		if to != from {
			listener, err := net.Listen("tcp", address(0))
			if err != nil {
				return "", err
			}
			l.open = append(l.open, listener)
			go l.accept(listener, target, from.ID, to.ID)
			target = listener.Addr().String()
		}
		peers = append(peers, fmt.Sprint(to.ID, "=", target))
	}
	return strings.Join(peers, ","), nil
}

func (l *Links) accept(listener net.Listener, target string, from, to int32) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				return
			}
			go l.relay(far, near, [2]int32{to, from})
			l.relay(near, far, [2]int32{from, to})
		}()
	}
}

func (l *Links) relay(source, sink net.Conn, way [2]int32) {
	defer func() { _, _ = source.Close(), sink.Close() }()
	buffer := make([]byte, 64<<10)
	for {
		n, readErr := source.Read(buffer)
		l.mu.Lock()
		for l.cut[way] {
			l.changed.Wait()
		}
		l.mu.Unlock()
		if _, err := sink.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
