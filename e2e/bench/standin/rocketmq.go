package standin

import (
	"fmt"
	"net"

	"tercet/node/remoting"
)

// route gives any topic eight queues on one broker.
const route = `{"brokerDatas":[{"brokerAddrs":{"0":%q},"brokerName":"stand-in","cluster":"stand-in"}],` +
	`"queueDatas":[{"brokerName":"stand-in","perm":6,"readQueueNums":8,"writeQueueNums":8}]}`

// answerRocketMQ is both name server and broker, and grants every request.
func answerRocketMQ(conn net.Conn) error {
	var decoder remoting.Decoder
	stored := remoting.Fields{"msgId": "7F00000100002A9F0000000000000000", "queueId": "0", "queueOffset": "0"}
	return answerFrames(conn, decoder.PrefixSize(), decoder.FrameSize, func(out, frame []byte) ([]byte, error) {
		request, err := remoting.Decode(frame)
		if err != nil || request.IsOneWay() {
			return out, err
		}
		answer := request.Response(remoting.Success, "")
		switch request.Code {
		case remoting.GetRoute:
			answer.Body = fmt.Appendf(nil, route, conn.LocalAddr())
		case remoting.Send, remoting.SendV2:
			answer.Fields = stored
		}
		for _, part := range answer.Frame() {
			out = append(out, part...)
		}
		return out, nil
	})
}
