package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/controller"
	"tercet/node/group"
)

// shareAPIs are the table's rows for share groups.
func shareAPIs() []api {
	return []api{
		serve(1, 1, (*Server).shareGroupHeartbeat),
		serve(1, 1, (*Server).shareGroupDescribe),
		serve(1, 2, (*Server).shareFetch),
		serve(1, 2, (*Server).shareAcknowledge),
		serve(0, 1, (*Server).describeShareGroupOffsets),
		serve(0, 0, (*Server).alterShareGroupOffsets),
		serve(0, 0, (*Server).deleteShareGroupOffsets),
	}
}

// typedGroupOutcome is the code and message for a request that is for one type of group.
func typedGroupOutcome(err error) (int16, *string) {
	switch {
	case errors.Is(err, group.ErrInconsistentProtocol):
		return kerr.GroupIDNotFound.Code, errorMessage(err) // As Kafka says of a group that is of another type.
	case errors.Is(err, controller.ErrLimit):
		return kerr.GroupMaxSizeReached.Code, errorMessage(err)
	}
	return groupErrorCode(err), errorMessage(err)
}

// withIdleShare calls next once the group is known to be a share group without members, and this node knows its topics.
func (s *Server) withIdleShare(c *call, action auth.Action, name string, create bool, next func(error)) {
	coordinator, err := c.coordinator(action, name)
	if err != nil {
		next(err)
		return
	}
	s.broker.Refresh(func(err error) {
		if err != nil {
			next(group.ErrUnavailable)
		} else {
			coordinator.CheckIdleShare(name, create, next)
		}
	})
}

// eachTopic runs a change for all of the topics at once, and reports the first failure.
func eachTopic(topics []*controller.Topic, change func(*controller.Topic, func(error)), done func(error)) {
	var changes await.Countdown
	var failure error
	for _, topic := range topics {
		changes.Add()
		change(topic, func(err error) {
			if failure == nil && !errors.Is(err, controller.ErrUnknownTopic) {
				failure = err
			}
			changes.Done()
		})
	}
	changes.Then(func() { done(failure) })
}
