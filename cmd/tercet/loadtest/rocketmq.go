package loadtest

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"time"

	"tercet/node/remoting"
)

// These are what RocketMQ's own clients ask for.
const (
	pullMessages = 32
	pullWait     = 15 * time.Second
)

// RocketMQ has producers that send one message at a time, and consumers that keep a pull open on each of their queues.
// Their group has the topic's name, and commits nothing.
type RocketMQ struct {
	Cluster
	Topic string
}

type rocketMQClient struct {
	RocketMQ
	socket net.Conn
	reader *bufio.Reader
	// frame is used again for each request, which so takes one write, also with TLS.
	frame []byte
	// offsets has the next to pull, by queue.
	offsets map[int]int64
}

// connect asks for something, so that a wrong login shows before the run begins.
func (r RocketMQ) connect(ctx context.Context, number int) (*rocketMQClient, error) {
	socket, err := r.dial(ctx, "tcp", r.addressFor(number))
	if err != nil {
		return nil, err
	}
	c := &rocketMQClient{RocketMQ: r, socket: socket, reader: bufio.NewReader(socket), offsets: map[int]int64{}}
	defer context.AfterFunc(ctx, c.Close)()
	if err := c.call(remoting.GetMaxOffset, 0, map[string]string{"topic": r.Topic, "queueId": "0"}, nil); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *rocketMQClient) Close() { _ = c.socket.Close() }

// write numbers a request by its queue, for which at most one is ever open.
func (c *rocketMQClient) write(code remoting.Code, queue int, fields map[string]string, body []byte) error {
	if c.User != "" && c.Secret != "" {
		fields[remoting.FieldAccessKey] = c.User
		signature := hmac.New(sha1.New, []byte(c.Secret))
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			signature.Write([]byte(fields[name]))
		}
		signature.Write(body)
		fields[remoting.FieldSignature] = base64.StdEncoding.EncodeToString(signature.Sum(nil))
	}
	request := remoting.NewRequest(code, fields, body)
	request.Opaque, c.frame = int32(queue), c.frame[:0]
	for _, part := range request.Frame() {
		c.frame = append(c.frame, part...)
	}
	_, err := c.socket.Write(c.frame)
	return err
}

// read returns the next response, and fails unless it has one of the codes.
func (c *rocketMQClient) read(expected ...remoting.Code) (*remoting.Command, error) {
	for {
		var decoder remoting.Decoder
		prefix, err := c.reader.Peek(decoder.PrefixSize())
		if err != nil {
			return nil, fmt.Errorf("reading from %s: %w", c.socket.RemoteAddr(), err)
		}
		size, err := decoder.FrameSize(prefix)
		if err != nil {
			return nil, err
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(c.reader, frame); err != nil {
			return nil, fmt.Errorf("reading from %s: %w", c.socket.RemoteAddr(), err)
		}
		switch answer, err := remoting.Decode(frame); {
		case err != nil:
			return nil, err
		case !answer.IsResponse():
		case !slices.Contains(expected, answer.Code):
			return nil, fmt.Errorf("%s answered with code %d: %q", c.socket.RemoteAddr(), answer.Code, answer.Remark)
		default:
			return answer, nil
		}
	}
}

func (c *rocketMQClient) call(code remoting.Code, queue int, fields map[string]string, body []byte) error {
	if err := c.write(code, queue, fields, body); err != nil {
		return err
	}
	_, err := c.read(remoting.Success)
	return err
}

// Producer implements [Protocol].
func (r RocketMQ) Producer(ctx context.Context, number, _ int) (Producer, error) {
	c, err := r.connect(ctx, number)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Send names no template, so it cannot create the topic again once that has been deleted.
func (c *rocketMQClient) Send(_ context.Context, m *Message) {
	m.Done(c.call(remoting.SendV2, m.Partition, map[string]string{ // group, topic, queue, sysFlag, born time, flag
		"a": c.Topic, "b": c.Topic, "e": remoting.Number(m.Partition), "f": "0", "g": remoting.Number(time.Now().UnixMilli()), "h": "0",
	}, m.Body))
}

// Consumer implements [Protocol].
func (r RocketMQ) Consumer(ctx context.Context, number int, partitions []int) (Consumer, error) {
	c, err := r.connect(ctx, number)
	if err != nil {
		return nil, err
	}
	for _, queue := range partitions {
		if err := c.pull(queue); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

func (c *rocketMQClient) pull(queue int) error {
	return c.write(remoting.Pull, queue, map[string]string{
		"consumerGroup": c.Topic, "topic": c.Topic, "queueId": remoting.Number(queue), "queueOffset": remoting.Number(c.offsets[queue]),
		"maxMsgNums": remoting.Number(pullMessages), "suspendTimeoutMillis": remoting.Number(pullWait.Milliseconds()),
		"sysFlag": remoting.Number(remoting.PullMayWait | remoting.PullHasExpression), "subscription": "*",
	}, nil)
}

func (c *rocketMQClient) Consume(_ context.Context, deliver func(Delivery)) error {
	for {
		answer, err := c.read(remoting.Success, remoting.NothingNew, remoting.PullAgain)
		if err != nil {
			return err
		}
		queue := int(answer.Opaque)
		messages, err := remoting.DecodeMessages(answer.Body)
		if err != nil {
			return fmt.Errorf("pulling queue %d: %w", queue, err)
		}
		for _, m := range messages {
			deliver(Delivery{Partition: queue, Body: m.Body})
			c.offsets[queue] = m.QueueOffset + 1
		}
		if err := c.pull(queue); err != nil {
			return err
		}
	}
}
