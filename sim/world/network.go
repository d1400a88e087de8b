package world

import (
	"fmt"
	"net"
	"strconv"
	"syscall"
	"time"

	"tercet/transport"
)

const (
	dialAttempts      = 3
	dialRetryInterval = time.Second
)

// A network is a process's view of the network from one host.
type network struct {
	process *Process
	host    *Host
}

// NetworkOn lets the process use the network from another host, so that one loop can play many
// clients and a partition can separate them.
func (p *Process) NetworkOn(host *Host) transport.Network { return network{p, host} }

// Listen implements [transport.Network]. The address must name the process's host.
func (p *Process) Listen(address string, accept func(transport.Conn)) (transport.Listener, error) {
	return network{p, p.host}.Listen(address, accept)
}

// Dial implements [transport.Network].
func (p *Process) Dial(address string, done func(transport.Conn, error)) {
	network{p, p.host}.Dial(address, done)
}

type listener struct {
	network
	address string
	accept  func(transport.Conn)
	closed  bool
}

func (n network) Listen(address string, accept func(transport.Conn)) (transport.Listener, error) {
	n.process.mustBeOnLoop()
	if n.host.world.resolve(address) != n.host {
		return nil, fmt.Errorf("listen on %s from %s: %w", address, n.host.name, syscall.EADDRNOTAVAIL)
	}
	if n.host.listeners[address] != nil {
		return nil, fmt.Errorf("listen on %s: %w", address, syscall.EADDRINUSE)
	}
	l := &listener{network: n, address: address, accept: accept}
	n.host.listeners[address] = l
	n.process.listeners = append(n.process.listeners, l)
	return l, nil
}

func (l *listener) Close() {
	if !l.closed {
		l.closed = true
		delete(l.host.listeners, l.address)
	}
}

// resolve returns the host that the address names, or nil.
func (w *World) resolve(address string) *Host {
	name, _, _ := net.SplitHostPort(address) // a malformed address names no host
	return w.hostsByName[name]
}

type dial struct {
	network
	address  string
	done     func(transport.Conn, error)
	attempts int
}

func (n network) Dial(address string, done func(transport.Conn, error)) {
	n.process.mustBeOnLoop()
	w := n.host.world
	w.schedule(w.packetDelay(), &dial{network: n, address: address, done: done})
}

// run is the arrival of one attempt to connect.
func (d *dial) run() {
	w := d.host.world
	target := w.resolve(d.address)
	switch {
	case d.process.dead:
	case target == nil:
		d.fail(syscall.EHOSTUNREACH)
	case d.attempts == dialAttempts:
		w.Stats.DialTimeouts++
		d.fail(syscall.ETIMEDOUT)
	case d.host.linkTo(target).blocked() || target.linkTo(d.host).blocked():
		d.attempts++
		w.schedule(dialRetryInterval, d)
	case target.listeners[d.address] == nil:
		d.fail(syscall.ECONNREFUSED)
	default:
		d.connect(target.listeners[d.address])
	}
}

func (d *dial) fail(cause error) { d.answer(nil, fmt.Errorf("dial %s: %w", d.address, cause)) }

func (d *dial) answer(c transport.Conn, err error) {
	w := d.host.world
	w.After(w.packetDelay(), func() { d.process.deliver(call(func() { d.done(c, err) })) })
}

func (d *dial) connect(l *listener) {
	d.host.lastPort++
	port := strconv.Itoa(32768 + d.host.lastPort%32768)
	client := d.process.newConn(d.address)
	server := l.process.newConn(net.JoinHostPort(d.host.name, port))
	join(client, server, d.host.linkTo(l.host))
	join(server, client, l.host.linkTo(d.host))
	d.answer(client, nil)
	l.process.deliver(call(func() {
		if l.closed {
			server.abandon()
		} else {
			l.accept(server)
		}
	}))
}
