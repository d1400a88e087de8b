package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/txn"
)

// The kinds of key.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
)

var errCoordinatorType = &refusal{kerr.InvalidRequest, "Tercet has coordinators only for groups and transactions"}

// findCoordinator names the leader of the shard of each group or transactional id. Version 4 made it a batch.
func (s *Server) findCoordinator(c *call, request *kmsg.FindCoordinatorRequest) {
	s.broker.AwaitElections(func() {
		response := kmsg.NewPtrFindCoordinatorResponse()
		if request.Version < 4 {
			found := s.locateCoordinator(c, request.CoordinatorType, request.CoordinatorKey)
			response.ErrorCode, response.ErrorMessage = found.ErrorCode, found.ErrorMessage
			response.NodeID, response.Host, response.Port = found.NodeID, found.Host, found.Port
		}
		seen := seenSet[string]{}
		for _, key := range request.CoordinatorKeys {
			if !seen.repeats(key) {
				response.Coordinators = append(response.Coordinators, s.locateCoordinator(c, request.CoordinatorType, key))
			}
		}
		c.reply(response)
	})
}

func (s *Server) locateCoordinator(c *call, keyType int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	node, err := s.broker.CoordinatorNode(key)
	switch keyType {
	case groupCoordinator:
		err = cmp.Or(c.check(auth.Describe, auth.Group(key)), err)
	case transactionCoordinator:
		if txn.CheckName(key) != nil {
			err = &refusal{kerr.InvalidRequest, txn.ErrInvalidName.Error()}
		}
		err = cmp.Or(c.check(auth.Describe, auth.TransactionalID(key)), err)
	default:
		err = errCoordinatorType
	}
	if err != nil {
		return kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: -1, Port: -1, ErrorCode: groupErrorCode(err), ErrorMessage: errorMessage(err),
		}
	}
	found := describeNode(node)
	return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: found.NodeID, Host: found.Host, Port: found.Port}
}
