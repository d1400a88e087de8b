package workload

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
	"tercet/transport"
)

// A call is one request and its fate.
type call struct {
	checker.Span
	conn        *conn
	request     kmsg.Request
	correlation int32
	timer       transport.Timer
	// then, if set, is called when the call is done. It must not park.
	then func(*call)

	// written is false if the request never left the client, and so can have had no effect.
	written bool
	done    bool
	// response is nil if err is set, and for a request that gets no answer.
	response kmsg.Response
	err      error
}

func (k *call) String() string {
	name := kmsg.NameForKey(k.request.Key())
	if !k.written {
		return fmt.Sprintf("%s to %s", name, k.conn.address)
	}
	return fmt.Sprintf("%s v%d to %s", name, k.request.GetVersion(), k.conn.address)
}

// send starts a call, which the node may hold for up to the given wait. The version is chosen later, so
// the request must have the fields of every version filled in.
func (n *conn) send(request kmsg.Request, wait time.Duration, then func(*call)) *call {
	c := n.client
	k := &call{conn: n, request: request, then: then}
	k.Start = c.now()
	k.timer = c.w.env.Loop.After(wait+c.timeout(), func() {
		if !n.dead() {
			n.Closed(errNoAnswer)
		}
	})
	n.queued = append(n.queued, k)
	n.flush()
	return k
}

// ask sends a request and parks the task until the call is done.
func (c *client) ask(to endpoint, request kmsg.Request, wait time.Duration) *call {
	k := c.connect(to).send(request, wait, nil)
	c.await(func() bool { return k.done })
	return k
}

func (k *call) finish(response kmsg.Response, err error) {
	c := k.conn.client
	k.done, k.End, k.response, k.err = true, c.now(), response, err
	if k.timer != nil {
		k.timer.Stop()
		if err != nil && !errors.Is(err, errDisconnected) {
			c.obstacle = obstacle{k.End, k, err}
			c.note("%s failed: %v", k, err)
		}
	}
	if k.then != nil {
		k.then(k)
	}
}

// accepted reports whether an error code in the answer is 0. A code that is not among the legal ones for
// these clients is a fault.
func (k *call) accepted(code int16, legal []*kerr.Error) bool {
	if code == 0 {
		return true
	}
	c, err := k.conn.client, kerr.TypedErrorForCode(code)
	c.obstacle = obstacle{k.End, k, errors.New(err.Message)}
	if !among(code, legal) {
		c.fault("%s got %s (code %d), for which the client gave no cause", k, err.Message, code)
	} else if k.request.Key() != kmsg.ListOffsets.Int16() { // probes are refused all the time
		c.note("%s got %s", k, err.Message)
	}
	return false
}

func among(code int16, errs []*kerr.Error) bool {
	return slices.ContainsFunc(errs, func(err *kerr.Error) bool { return err.Code == code })
}

// The errors that a correct broker may give these clients.
var (
	// notServed proves that a partition's request had no effect.
	notServed = []*kerr.Error{
		kerr.NotLeaderForPartition, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.KafkaStorageError,
	}
	produceUndecided = []*kerr.Error{kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend}
	produceErrors    = slices.Concat(notServed, produceUndecided,
		[]*kerr.Error{kerr.NotEnoughReplicas, kerr.LeaderNotAvailable})
	// behindRefusedBatch is legal only while an earlier batch of the producer is unacknowledged.
	behindRefusedBatch = []*kerr.Error{kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID}

	// fetchErrors leaves out those, such as REQUEST_TIMED_OUT, on which the Java consumer throws.
	fetchErrors = slices.Concat(notServed, []*kerr.Error{
		kerr.ReplicaNotAvailable, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.OffsetNotAvailable,
	})
	offsetErrors   = slices.Concat(fetchErrors, []*kerr.Error{kerr.LeaderNotAvailable, kerr.RequestTimedOut})
	metadataErrors = []*kerr.Error{kerr.UnknownTopicOrPartition, kerr.LeaderNotAvailable}
	adminErrors    = []*kerr.Error{kerr.RequestTimedOut, kerr.NotController}

	// coordinatorErrors do not prove that a commit failed.
	coordinatorErrors = []*kerr.Error{
		kerr.NotCoordinator, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.RequestTimedOut,
	}
	groupErrors = slices.Concat(coordinatorErrors, []*kerr.Error{
		kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.FencedInstanceID,
		kerr.MemberIDRequired,
	})
	cursorErrors = slices.Concat(groupErrors, []*kerr.Error{kerr.UnknownTopicOrPartition, kerr.UnknownTopicID})
)
