package broker

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/node/txn"
	"tercet/storage/codec"
)

// A Procedure is something that one node does for another. That is how any node serves any partition and
// any group.
//
//	question  procedure | arguments
//	answer    0 | result,    or    the error's number | its text
type Procedure byte

// The procedures. Their numbers pass between releases.
const (
	procPresence Procedure = iota + 1
	procBounds
	procFindOffset
	procFetch
	procAwait
	procReadHeld
	procAdmit
	procOffsets
	procCommit
	procReset
	procResume
	procLock
	procUnlock
	procHasLocks
	procDeleteGroup
	procReaders
	procTell
	procPoll
	procLife
	procHandBack
	procJoin
	procAbort
	procOutcome
	procEnlist
	procLocate
	procPeek

	// Front ends serve the rest, through [Broker.Handle].
	ProcRegister  Procedure = 64
	ProcRelay     Procedure = 65
	ProcNoteReset Procedure = 66
	ProcReply     Procedure = 67

	// ProcOperator is the first of those of package operator.
	ProcOperator Procedure = 128
)

const (
	// callTimeout is for an answer that is lost, though its node is alive.
	callTimeout = 5 * time.Second
	// callRetry is the pause before a call looks for its leader again.
	callRetry = 20 * time.Millisecond
)

// ErrRemote is any failure of a call that has no number of its own.
var ErrRemote = errors.New("another node failed")

// callErrors numbers the errors in answers, from 1. An error takes the first that it matches. It only grows.
var callErrors = []error{
	ErrRemote, group.ErrUnavailable, partition.ErrAbsent, shard.ErrNotLeader, shard.ErrTimeout, shard.ErrOverloaded,
	partition.ErrDamaged, partition.ErrOffsetOutOfRange, partition.ErrNotHeld, group.ErrNotCoordinator,
	group.ErrHasMembers, group.ErrNotEmpty, group.ErrNotFound, group.ErrLimit, group.ErrInvalidRequest,
	txn.ErrUnknown, txn.ErrFenced, txn.ErrInvalidState, txn.ErrLimit, txn.ErrBusy, controller.ErrRemoved,
}

type remoteError struct {
	kind error
	text string
}

func (e remoteError) Error() string { return e.text }
func (e remoteError) Unwrap() error { return e.kind }

// A Handler serves a procedure, and calls reply exactly once. The result must never change.
type Handler func(from int32, args []byte, reply func(result []byte, err error))

// Handle sets the handler of a procedure.
func (b *Broker) Handle(p Procedure, handler Handler) { b.handlers[p] = handler }

// Call has a node, which may be this one, run a procedure. No answer within the timeout is [shard.ErrTimeout].
func (b *Broker) Call(node int32, p Procedure, args []byte, timeout time.Duration, done func(result []byte, err error)) {
	if node == b.NodeID() {
		b.handlers[p](node, args, done)
		return
	}
	b.host.Call(node, append([]byte{byte(p)}, args...), timeout, func(answer []byte, answered bool) {
		switch {
		case !answered || len(answer) == 0:
			done(nil, fmt.Errorf("%w: node %d is silent", shard.ErrTimeout, node))
		case answer[0] == 0:
			done(answer[1:], nil)
		case int(answer[0]) <= len(callErrors):
			done(nil, remoteError{kind: callErrors[answer[0]-1], text: string(answer[1:])})
		default:
			done(nil, remoteError{kind: ErrRemote, text: string(answer[1:])})
		}
	})
}

// Serve implements [shard.Observer].
func (b observer) Serve(from int32, question []byte, reply func([]byte)) {
	answer := func(result []byte, err error) {
		if err == nil {
			reply(append([]byte{0}, result...))
			return
		}
		number := max(slices.IndexFunc(callErrors, func(known error) bool { return errors.Is(err, known) }), 0) + 1
		reply(append([]byte{byte(number)}, err.Error()...))
	}
	if len(question) == 0 || b.handlers[Procedure(question[0])] == nil {
		answer(nil, fmt.Errorf("node %d does not know that procedure; upgrade it", b.NodeID()))
		return
	}
	b.handlers[Procedure(question[0])](from, question[1:], answer)
}

// IsTransient reports whether an error is one that an election, or a moment's wait, may end.
func IsTransient(err error) bool {
	return slices.ContainsFunc([]error{
		ErrNoLeader, shard.ErrNotLeader, shard.ErrTimeout, shard.ErrOverloaded, group.ErrNotCoordinator, group.ErrUnavailable,
	}, func(transient error) bool { return errors.Is(err, transient) })
}

// callLeader calls whichever node leads a shard, and tries again for as long as patience lasts. The procedure
// must be one that can be repeated. The reader is empty after an error.
func (b *Broker) callLeader(id shard.ID, p Procedure, args []byte, patience time.Duration, done func(*codec.Reader, error)) {
	deadline := b.loop.Uptime() + patience
	var attempt func()
	var indefinite error
	finish := func(result []byte, err error) {
		if errors.Is(err, shard.ErrTimeout) || errors.Is(err, group.ErrUnavailable) {
			indefinite = err
		} else if err != nil && indefinite != nil && IsTransient(err) {
			err = indefinite // the earlier attempt may have taken effect
		}
		if IsTransient(err) && b.loop.Uptime()+callRetry < deadline && !b.closed {
			b.loop.After(callRetry, attempt)
			return
		}
		done(codec.NewReader(result), err)
	}
	attempt = func() {
		if leader := b.host.Leader(id).Node; leader != 0 && !b.closed {
			b.Call(leader, p, args, callTimeout, finish)
		} else {
			finish(nil, ErrNoLeader)
		}
	}
	attempt()
}

func (b *Broker) handleOwnProcedures() {
	b.Handle(procPresence, func(from int32, args []byte, reply func([]byte, error)) {
		b.presence.Answer(from, args, func(answer []byte) { reply(answer, nil) })
	})
	b.handleReads()
	b.handleGuests()
	b.handleLeases()
	b.handleTransactions()
	b.Handle(procEnlist, b.serveEnlist)
	b.Handle(procLocate, b.serveLocate)
	b.Handle(procPeek, b.servePeek)
	b.Handle(procLife, b.serveLife)
	b.Handle(procHandBack, b.serveHandBack)
	b.Handle(procReadHeld, b.serveReadHeld)
}
