package nameserver

import (
	"errors"
	"fmt"

	"tercet/node/remoting"
	"tercet/transport"
)

// A link is a broker's connection to one name server. It carries one call at a time, and dials when it must.
type link struct {
	loop    transport.Loop
	network transport.Network
	address string

	conn transport.Conn
	// done is set while a call is out.
	done   func(body []byte, err error)
	timer  transport.Timer
	closed bool
}

func (l *link) call(request *remoting.Command, done func(body []byte, err error)) {
	if l.conn != nil {
		l.done, l.timer = done, l.loop.After(registerTimeout, func() { l.Closed(errors.New("it does not answer")) })
		l.conn.Send(request.Frame()...)
		return
	}
	l.network.Dial(l.address, func(conn transport.Conn, err error) {
		switch {
		case err != nil:
			done(nil, err)
		case l.closed:
			conn.Close()
		default:
			l.conn = conn
			conn.Start(remoting.Decoder{}, l, transport.Window{Frames: 1, Bytes: remoting.MaxFrameBytes})
			l.call(request, done)
		}
	})
}

// Receive implements [transport.Handler].
func (l *link) Receive(message any, size int) {
	l.conn.Release(size)
	switch response := message.(*remoting.Command); response.Code {
	case remoting.Success:
		l.finish(response.Body, nil)
	case remoting.NotSupported:
		l.finish(nil, errors.New("it is not Tercet's; list only Tercet's nodes, or those run by `tercet nameserver`"))
	default:
		l.finish(nil, fmt.Errorf("it refuses: %.200s", response.Remark))
	}
}

// Closed implements [transport.Handler].
func (l *link) Closed(cause error) {
	l.conn.Close()
	l.conn = nil
	l.finish(nil, cause)
}

func (l *link) finish(body []byte, err error) {
	if done := l.done; done != nil {
		l.done = nil
		l.timer.Stop()
		done(body, err)
	}
}

func (l *link) close() {
	if l.closed = true; l.conn != nil {
		l.Closed(errors.New("the node is stopping"))
	}
}
