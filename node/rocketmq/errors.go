package rocketmq

import (
	"errors"
	"fmt"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/partition"
	"tercet/node/presence"
	"tercet/node/remoting"
	"tercet/node/shard"
)

// errorCodes is in order of precedence. Every producer retries Unavailable on its other node.
var errorCodes = []struct {
	core error
	code remoting.Code
}{
	{shard.ErrTimeout, remoting.SystemError},
	{group.ErrUnavailable, remoting.SystemError},

	{auth.ErrUnavailable, remoting.Unavailable},
	{shard.ErrNotLeader, remoting.Unavailable},
	{shard.ErrOverloaded, remoting.Unavailable},
	{broker.ErrNoLeader, remoting.Unavailable},
	{broker.ErrNotEnoughReplicas, remoting.Unavailable},
	{broker.ErrDiskFull, remoting.Unavailable},
	{partition.ErrTooManyHeld, remoting.Unavailable},
	{presence.ErrFull, remoting.Unavailable},
	{group.ErrNotCoordinator, remoting.Unavailable},

	{broker.ErrTooLarge, remoting.MessageIllegal},
	{broker.ErrUnknownPartition, remoting.NoTopic},
	{controller.ErrUnknownTopic, remoting.NoTopic},
	{partition.ErrNotHeld, remoting.NotFound},

	{auth.ErrDenied, remoting.NoPermission},
	{auth.ErrBadLogin, remoting.NoPermission},
	{auth.ErrTooManyConnections, remoting.NoPermission},
	{group.ErrNotEmpty, remoting.NoPermission},
	{group.ErrLimit, remoting.NoPermission},
	{controller.ErrLimit, remoting.NoPermission},

	{remoting.ErrBadRequest, remoting.InvalidParameter},
	{group.ErrInvalidRequest, remoting.InvalidParameter},
	{controller.ErrInvalidName, remoting.InvalidParameter},
	{controller.ErrInvalidPartitions, remoting.InvalidParameter},
}

// A refusal is an error that only this protocol has.
type refusal struct {
	code   remoting.Code
	reason string
}

func (r *refusal) Error() string { return r.reason }

func refuse(code remoting.Code, format string, args ...any) error {
	return &refusal{code: code, reason: fmt.Sprintf(format, args...)}
}

// codeOf gives an error that is not listed the one code that promises nothing.
func codeOf(err error) remoting.Code {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.code
	}
	for _, known := range errorCodes {
		if errors.Is(err, known.core) {
			return known.code
		}
	}
	return remoting.SystemError
}
