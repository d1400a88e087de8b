package standin

import (
	"fmt"
	"io"
	"net"

	"tercet/node/amqp091"
)

// answerAMQP confirms each publish, on a connection with one channel.
func answerAMQP(conn net.Conn) error {
	if _, err := io.CopyN(io.Discard, conn, int64(len(amqp091.ProtocolHeader))); err != nil {
		return err
	}
	start := &amqp091.ConnectionStart{Minor: 9, Mechanisms: "PLAIN", Locales: "en_US"}
	if _, err := conn.Write(amqp091.AppendMethod(nil, 0, start)); err != nil {
		return err
	}
	var published uint64
	sizeOf := func(prefix []byte) (int, error) { return amqp091.FrameSize(prefix), nil }
	return answerFrames(conn, amqp091.PrefixSize, sizeOf, func(out, whole []byte) ([]byte, error) {
		frame, err := amqp091.ParseFrame(whole)
		switch {
		case err != nil || frame.Type == amqp091.FrameHeader:
			return out, err
		case frame.Type == amqp091.FrameHeartbeat:
			return append(out, whole...), nil
		case frame.Type == amqp091.FrameBody: // the benchmark's bodies fit into one
			published++
			return amqp091.AppendMethod(out, frame.Channel, &amqp091.BasicAck{Tag: published}), nil
		}
		method, err := amqp091.ParseMethod(frame.Payload)
		var answer amqp091.Method
		switch method := method.(type) {
		case nil, *amqp091.BasicPublish, *amqp091.ConnectionTuneOK:
			return out, err
		case *amqp091.ConnectionStartOK:
			answer = &amqp091.ConnectionTune{FrameMax: 128 << 10}
		case *amqp091.ConnectionOpen:
			answer = &amqp091.ConnectionOpenOK{}
		case *amqp091.ChannelOpen:
			answer = &amqp091.ChannelOpenOK{}
		case *amqp091.QueueDeclare:
			answer = &amqp091.QueueDeclareOK{Queue: method.Queue}
		case *amqp091.ConfirmSelect:
			answer = &amqp091.ConfirmSelectOK{}
		case *amqp091.ConnectionClose:
			answer = &amqp091.ConnectionCloseOK{}
		default:
			return nil, fmt.Errorf("a stand-in does not answer %T", method)
		}
		return amqp091.AppendMethod(out, frame.Channel, answer), nil
	})
}
