package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tercet/node/remoting"
)

// timersInFlight is how many sends each connection writes before it reads their answers.
const timersInFlight = 128

// sendTimers has count timers acknowledged, over all queues in turn, and returns how many that was a second.
// It writes the Java client's requests itself: rocketmq-client-go would take longer over them than the broker.
func (s server) sendTimers(
	parent context.Context, topic string, queues, count int, due time.Time,
) (all sent, rate float64, err error) {
	var progress atomic.Int64
	watched, stop := watch(parent, &progress)
	defer stop(nil)
	group, ctx := errgroup.WithContext(watched)
	start, each := time.Now(), make([]sent, loadProducers)
	for i := range each {
		share := (count + i) / loadProducers
		group.Go(func() error {
			return withRemoting(ctx, s.broker, func(c *remotingConn) error {
				for mine := &each[i]; len(mine.receipts) < share; {
					window, err := c.sendTimers(topic, queues, min(timersInFlight, share-len(mine.receipts)), due)
					if mine.add(window); err != nil {
						return err
					}
					progress.Add(int64(len(window.receipts)))
				}
				return nil
			})
		})
	}
	if err := group.Wait(); err != nil {
		return sent{}, 0, fmt.Errorf("sending timers: %w", errors.Join(err, context.Cause(watched)))
	}
	for _, one := range each {
		all.add(one)
	}
	return all, float64(count) / time.Since(start).Seconds(), nil
}

// sendTimers goes on only after the failures that a broker under load may answer with.
func (c *remotingConn) sendTimers(topic string, queues, count int, due time.Time) (result sent, err error) {
	const busy remoting.Code = 2
	var frames net.Buffers
	ids := make(map[int32]uint64, count)
	for range count {
		id, body := newMessage()
		properties := remoting.Properties("").With(remoting.PropertyUniqueKey, fmt.Sprintf("%032X", id)).
			With(remoting.PropertyWait, "true").With(remoting.PropertyDeliverMillis, remoting.Number(due.UnixMilli()))
		request := c.request(remoting.SendV2, sendFields(topic, int(id)%queues, properties), body)
		frames, ids[request.Opaque] = append(frames, request.Frame()...), id
	}
	if _, err := frames.WriteTo(c.conn); err != nil {
		return sent{}, err
	}
	for len(ids) > 0 {
		answer, err := readCommand(c.reader)
		if err != nil {
			return sent{}, err
		}
		switch id, asked := ids[answer.Opaque]; {
		case !asked || !answer.IsResponse():
			return sent{}, fmt.Errorf("a frame with code %d answers no send", answer.Code)
		case answer.Code == remoting.Success:
			result.receipts = append(result.receipts, receipt{id: id})
		case answer.Code == busy || answer.Code == remoting.SystemError:
			result.failed = append(result.failed, id)
		default:
			return sent{}, fmt.Errorf("a send got code %d: %s", answer.Code, answer.Remark)
		}
		delete(ids, answer.Opaque)
	}
	return result, nil
}
