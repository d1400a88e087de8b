package tcp

import (
	"net"
	"sync"
)

const (
	maxHTTPHandshakes = 256

	httpRebuff = "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\nthis port needs TLS; use https\n"
)

// SecureHTTP applies the port's rules to a TCP listener, for an HTTP server. It accepts a *tls.Conn for each TLS client.
func (n *Network) SecureHTTP(socket net.Listener, port Port) net.Listener {
	if port == (Port{}) {
		return socket
	}
	l := &httpListener{Listener: socket, greeted: make(chan net.Conn), closed: make(chan struct{})}
	g := &greeter{Port: port, network: n, address: socket.Addr().String(), rebuff: httpRebuff}
	go n.acceptAll(socket, func(socket *net.TCPConn) {
		g.makeRoom(maxHTTPHandshakes - 1)
		g.greet(socket, l.deliver)
	})
	return l
}

type httpListener struct {
	net.Listener
	greeted chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func (l *httpListener) deliver(s stream, ok bool) {
	if !ok {
		return
	}
	select {
	case l.greeted <- s.netConn():
	case <-l.closed:
		_ = s.socket.Close()
	}
}

func (l *httpListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.greeted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *httpListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return l.Listener.Close()
}
