package workload

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tercet/checker"
	"tercet/node/remoting"
	"tercet/transport"
)

type (
	command = remoting.Command
	fields  = remoting.Fields
)

var errNoRoute = errors.New("no route names that broker")

// A channel is one connection of an app. Answers come in any order, and the other end sends requests too.
type channel struct {
	owner   thread
	address string
	stream  transport.Conn
	// pending has the exchanges that wait for the connection, or for their answers.
	pending []*exchange
	closed  bool
}

// An exchange is one request and its fate.
type exchange struct {
	checker.Span
	caller  *client
	address string
	request *command
	// written is false if the request never left the client. An answer of nil is a failure, unless it was one-way.
	written, done bool
	answer        *command
	err           error
}

func (x *exchange) String() string { return fmt.Sprintf("request %d to %s", x.request.Code, x.address) }

// is reports whether the answer came, with one of the codes.
func (x *exchange) is(codes ...remoting.Code) bool {
	return x.answer != nil && slices.Contains(codes, x.answer.Code)
}

// invoke sends a request, and parks the thread until it is answered or the time is up.
func (t thread) invoke(address string, code remoting.Code, args fields, body []byte, limit time.Duration) *exchange {
	return t.exchange(address, remoting.NewRequest(code, args, body), limit)
}

// tell sends a request without waiting for an answer. The Go client does not say so, and drops the answer.
func (t thread) tell(address string, code remoting.Code, args fields, body []byte) *exchange {
	request := remoting.NewRequest(code, args, body)
	request.Flag = remoting.FlagOneWay
	return t.exchange(address, request, t.timeout())
}

func (t thread) exchange(address string, request *command, limit time.Duration) *exchange {
	t.lastOpaque++
	request.Opaque, request.Binary = t.lastOpaque, t.binary
	request.Version = [...]int{java4: 409, java5: 479, golang: 317}[t.dialect]
	if t.dialect == golang {
		request.Language = "GO"
	}
	x := &exchange{Span: checker.Span{Start: t.now()}, caller: t.client, address: address, request: request, err: errNoRoute}
	if address != "" {
		ch := t.channelTo(address)
		x.err, ch.pending = errNoAnswer, append(ch.pending, x)
		if ch.flush(); !x.done {
			t.awaitFor(limit, func() bool { return x.done })
		}
		ch.forget(x)
		// Java gives up on a connection that lets a synchronous call time out. Its pulls are not synchronous.
		if !x.done && t.dialect != golang && request.Code != remoting.Pull {
			ch.close(errNoAnswer)
		}
	}
	if x.End = t.now(); x.err != nil {
		t.hinder(x, x.err)
	}
	return x
}

func (t thread) hinder(x *exchange, err error) {
	t.obstacle = obstacle{x.End, x, err}
	t.note("%s failed: %v", x, err)
}

// succeeded reports whether the answer has code 0. Another code that is not among the legal ones is a fault.
func (t thread) succeeded(x *exchange, legal ...remoting.Code) bool {
	if x.answer == nil || x.is(remoting.Success) {
		return x.answer != nil
	}
	x.err = fmt.Errorf("code %d: %s", x.answer.Code, x.answer.Remark)
	t.hinder(x, x.err)
	switch {
	case x.is(legal...):
	case x.is(remoting.NoTopic):
		t.symptom("%s got %v, though the topic was never deleted", x, x.err)
	default:
		t.fault("%s got %v, for which the client gave no cause", x, x.err)
	}
	return false
}

// away has the codes of a broker that cannot reach a leader.
var away = []remoting.Code{remoting.SystemError, remoting.Unavailable}

// number returns a field that the answer must have.
func (t thread) number(x *exchange, name string) int64 {
	args := remoting.Args{Fields: x.answer.Fields}
	value := args.Int(name)
	if args.Err != nil {
		t.fault("in the answer to %s: %v", x, args.Err)
	}
	return value
}

func (t thread) channelTo(address string) *channel {
	if i := slices.IndexFunc(t.channels, func(ch *channel) bool { return ch.address == address }); i >= 0 {
		return t.channels[i]
	}
	ch := &channel{owner: t, address: address}
	t.channels = append(t.channels, ch)
	t.network.Dial(address, ch.dialed)
	return ch
}

func (ch *channel) dead() bool { return ch.closed || ch.owner.ended || ch.owner.w.phase == stopped }

func (ch *channel) dialed(stream transport.Conn, err error) {
	switch {
	case err != nil:
		ch.Closed(err)
	case ch.dead():
		stream.Close()
	default:
		ch.stream = stream
		stream.Start(remoting.Decoder{}, ch, transport.Window{Frames: 64, Bytes: maxResponseBytes})
		ch.flush()
	}
}

func (ch *channel) flush() {
	for _, x := range ch.pending {
		if x.written || ch.stream == nil {
			continue
		}
		oneWay := x.request.IsOneWay()
		if ch.owner.dialect == golang {
			x.request.Flag = 0
		}
		x.written = true
		if ch.stream.Send(x.request.Frame()...); oneWay {
			ch.finishLater(x, nil)
		}
	}
}

// finishLater leaves the waking to the loop, since another thread may be running.
func (ch *channel) finishLater(x *exchange, err error) {
	if !x.done {
		x.done, x.err = true, err
		ch.owner.w.env.Loop.Later(x.caller.wake)
	}
}

func (ch *channel) forget(x *exchange) {
	ch.pending = slices.DeleteFunc(ch.pending, func(other *exchange) bool { return other == x })
}

// Receive implements [transport.Handler].
func (ch *channel) Receive(message any, size int) {
	if ch.dead() {
		return
	}
	ch.stream.Release(size)
	got := message.(*command)
	if !got.IsResponse() {
		if ch.owner.serve != nil {
			ch.owner.serve(ch, got)
		}
		return
	}
	// One that comes too late is dropped.
	if i := slices.IndexFunc(ch.pending, func(x *exchange) bool { return x.request.Opaque == got.Opaque && !x.done }); i >= 0 {
		x := ch.pending[i]
		x.done, x.answer, x.err = true, got, nil
		x.caller.wake()
	}
}

// Closed implements [transport.Handler].
func (ch *channel) Closed(cause error) {
	if ch.dead() {
		return
	}
	if errors.Is(cause, remoting.ErrBadFrame) {
		ch.owner.fault("%s: %v", ch.address, cause)
	}
	ch.close(cause)
}

// close fails what was under way. The Go client leaves that to its time limits, once it has connected.
func (ch *channel) close(cause error) {
	if ch.closed {
		return
	}
	ch.closed = true
	ch.owner.channels = slices.DeleteFunc(ch.owner.channels, func(open *channel) bool { return open == ch })
	if ch.stream != nil {
		ch.stream.Close()
	}
	for _, x := range ch.pending {
		if ch.owner.dialect != golang || !x.written {
			ch.finishLater(x, cause)
		}
	}
}
