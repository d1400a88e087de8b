package rocketmq

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"tercet/node/broker"
	"tercet/node/presence"
	"tercet/node/remoting"
)

const (
	// clientTimeout is how long a client has to answer this side's request.
	clientTimeout = 10 * time.Second
	maxOpenCalls  = 4096
)

var errClientGone = errors.New("the client is not connected, does not read, or did not answer")

// relay sends a request to the connection that owns an entry, on whichever node. A one-way request has no response.
// Between nodes it is the connection's id in 8 bytes and a frame, and is answered with a frame or with nothing.
func (s *Server) relay(to presence.Entry, command *remoting.Command, done func(*remoting.Command, error)) {
	if to.Node == s.Broker.NodeID() {
		s.callClient(to.Owner, command, done)
		return
	}
	args := bytes.Join(append([][]byte{binary.BigEndian.AppendUint64(nil, to.Owner)}, command.Frame()...), nil)
	s.Broker.Call(to.Node, broker.ProcRelay, args, clientTimeout+time.Second, func(frame []byte, err error) {
		if err != nil || command.IsOneWay() {
			done(nil, err)
			return
		}
		done(remoting.DecodeWhole(frame))
	})
}

func (s *Server) serveRelay(_ int32, args []byte, reply func([]byte, error)) {
	command, err := remoting.DecodeWhole(args[min(8, len(args)):])
	if err != nil {
		reply(nil, err)
		return
	}
	s.callClient(binary.BigEndian.Uint64(args), command, func(response *remoting.Command, err error) {
		if response == nil {
			reply(nil, err)
			return
		}
		reply(bytes.Join(response.Frame(), nil), nil)
	})
}

func (s *Server) callClient(id uint64, command *remoting.Command, done func(*remoting.Command, error)) {
	c := s.connections[id]
	if c == nil || c.isSwamped() || len(c.calls) >= maxOpenCalls || command.Code == remoting.CheckTransaction && !c.mayBeAsked(command) {
		done(nil, errClientGone)
		return
	}
	c.lastOpaque++
	opaque := c.lastOpaque
	command.Opaque, command.Binary = opaque, c.binary
	c.send(command.Frame())
	if command.IsOneWay() {
		done(nil, nil)
		return
	}
	timer := s.Loop.After(clientTimeout, func() { c.finishCall(opaque, nil) })
	c.calls[opaque] = func(response *remoting.Command) {
		if timer.Stop(); response == nil {
			done(nil, errClientGone)
		} else {
			done(response, nil)
		}
	}
}

func (c *connection) finishCall(opaque int32, response *remoting.Command) {
	if finish := c.calls[opaque]; finish != nil {
		delete(c.calls, opaque)
		finish(response)
	}
}
