package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"tercet/e2e/cluster"
	"tercet/node/remoting"
)

const (
	benchGroup = "bench"
	// pullMessages is what the Java and Go clients ask for.
	pullMessages  = 32
	pullWait      = 15 * time.Second
	firstPatience = 20 * time.Millisecond
)

// A remotingConn speaks RocketMQ's protocol directly, for one goroutine. It reads a queue from a given offset,
// with none of a consumer's rebalancing or pauses.
type remotingConn struct {
	conn   net.Conn
	reader *bufio.Reader
	opaque int32
	// overdue, if set, is asked while no answer comes. If it says so, the request is repeated, and waits twice as long.
	overdue func() bool
}

// withRemoting dials, and calls use. The end of ctx breaks off a request.
func withRemoting(ctx context.Context, address string, use func(*remotingConn) error) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	return use(&remotingConn{conn: conn, reader: bufio.NewReader(conn)})
}

func (c *remotingConn) request(code remoting.Code, fields remoting.Fields, body []byte) *remoting.Command {
	request := remoting.NewRequest(code, fields, body)
	c.opaque++
	request.Opaque = c.opaque
	return request
}

// call takes the first answer to the request, or to any repeat of it.
func (c *remotingConn) call(code remoting.Code, fields remoting.Fields, body []byte) (*remoting.Command, error) {
	first, patience := c.opaque+1, firstPatience
	send := func() error {
		frame := net.Buffers(c.request(code, fields, body).Frame())
		_, err := frame.WriteTo(c.conn)
		return err
	}
	err := send()
	for err == nil {
		if c.overdue == nil || !c.silentFor(patience) {
			var answer *remoting.Command
			if answer, err = readCommand(c.reader); err == nil && answer.IsResponse() && answer.Opaque >= first {
				return answer, nil
			}
		} else if c.overdue() {
			patience, err = 2*patience, send()
		}
	}
	return nil, err
}

// silentFor leaves any other error for the next read to find.
func (c *remotingConn) silentFor(duration time.Duration) bool {
	_ = c.conn.SetReadDeadline(time.Now().Add(duration))
	_, err := c.reader.Peek(1)
	_ = c.conn.SetReadDeadline(time.Time{})
	return errors.Is(err, os.ErrDeadlineExceeded)
}

func readCommand(reader *bufio.Reader) (*remoting.Command, error) {
	var decoder remoting.Decoder
	prefix, err := reader.Peek(decoder.PrefixSize())
	if err != nil {
		return nil, err
	}
	size, err := decoder.FrameSize(prefix)
	if err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(reader, frame); err != nil {
		return nil, err
	}
	return remoting.Decode(frame)
}

// pull returns the messages from offset on, or none at the queue's end.
func (c *remotingConn) pull(topic string, queue int, offset int64, mayWait bool) ([]remoting.Message, error) {
	sysFlag := remoting.PullHasExpression
	if mayWait {
		sysFlag |= remoting.PullMayWait
	}
	answer, err := c.call(remoting.Pull, remoting.Fields{
		"consumerGroup": benchGroup, "topic": topic, "queueId": remoting.Number(queue),
		"queueOffset": remoting.Number(offset), "maxMsgNums": remoting.Number(pullMessages),
		"sysFlag": remoting.Number(sysFlag), "suspendTimeoutMillis": remoting.Number(pullWait.Milliseconds()),
		"commitOffset": "0", "subscription": "*", "subVersion": "0", "expressionType": "TAG",
	}, nil)
	switch {
	case err != nil:
		return nil, err
	case answer.Code == remoting.Success:
		return remoting.DecodeMessages(answer.Body)
	case answer.Code == remoting.NothingNew || answer.Code == remoting.PullAgain:
		return nil, nil
	}
	return nil, fmt.Errorf("a pull at offset %d got code %d: %s", offset, answer.Code, answer.Remark)
}

func sendFields(topic string, queue int, properties remoting.Properties) remoting.Fields {
	return remoting.Fields{
		"a": benchGroup, "b": topic, "c": remoting.TemplateTopic, "d": "4", "e": remoting.Number(queue),
		"f": "0", "g": remoting.Number(time.Now().UnixMilli()), "h": "0", "i": string(properties), "j": "0",
		"k": "false", "m": "false",
	}
}

// demand makes one request on a new connection, and fails unless it succeeds.
func demand(
	ctx context.Context, address string, code remoting.Code, fields remoting.Fields, body []byte,
) (answer *remoting.Command, err error) {
	err = withRemoting(ctx, address, func(c *remotingConn) error {
		if answer, err = c.call(code, fields, body); err == nil && answer.Code != remoting.Success {
			return fmt.Errorf("request %d got code %d: %s", code, answer.Code, answer.Remark)
		}
		return err
	})
	return answer, err
}

// insist repeats a request until it succeeds.
func insist(ctx context.Context, address string, code remoting.Code, fields remoting.Fields) error {
	return cluster.Retry(ctx, 50*time.Millisecond, func(ctx context.Context) error {
		_, err := demand(ctx, address, code, fields, nil)
		return err
	})
}

// createTopic does what `mqadmin updateTopic` does, and waits for the topic's route.
func (s server) createTopic(ctx context.Context, topic string, queues int) error {
	err := insist(ctx, s.broker, remoting.UpdateTopic, remoting.Fields{
		"topic": topic, "readQueueNums": remoting.Number(queues), "writeQueueNums": remoting.Number(queues),
		"perm": remoting.Number(remoting.PermRead | remoting.PermWrite), "defaultTopic": remoting.TemplateTopic,
		"topicFilterType": "SINGLE_TAG", "topicSysFlag": "0", "order": "false",
	})
	if err != nil {
		return err
	}
	return insist(ctx, s.nameServer, remoting.GetRoute, remoting.Fields{"topic": topic})
}
