package kafka

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxScratchBytes is the largest encoding buffer that the server keeps.
const maxScratchBytes = 64 << 10

// A call is one request, from its arrival until its reply is sent.
//
// Its handler answers it exactly once. Answering after the connection has closed is harmless.
type call struct {
	api           *api
	correlationID int32
	clientID      string
	// clientHost is the client's address without the port.
	clientHost string
	// request's byte slices point into the frame: copy any that should outlive the call.
	request kmsg.Request

	connection *connection
	frameSize  int
	// exclusive holds back every later call.
	exclusive bool
	// onClose, if set, runs if the connection closes before the call is answered.
	onClose func()
	// hurry, if set, asks a call that is waiting by choice to answer now.
	hurry func()
	// recheck, if set, tells a call that is waiting that its rights may have changed.
	recheck func()

	// lapse, if set, closes the connection in place of the reply, and last closes it after the reply.
	lapse    error
	last     bool
	answered bool
	parts    [][]byte
	onePart  [1][]byte // Backs parts for most replies.
}

// reply answers the call in the version of its request.
func (c *call) reply(response kmsg.Response) {
	c.replyInVersion(response, c.request.GetVersion())
}

func (c *call) replyInVersion(response kmsg.Response, version int16) {
	response.SetVersion(version)
	// A client must read ApiVersions before it knows whether headers have tags.
	tagged := response.IsFlexible() && c.api.key != kmsg.ApiVersions
	server := c.connection.server
	frame := response.AppendTo(appendReplyHeader(server.scratch[:0], c.correlationID, tagged))
	if frame == nil {
		c.hangUp(fmt.Errorf("a string is too long for the reply to %s", c.api.key.Name()))
		return
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthSize))
	if cap(frame) <= maxScratchBytes {
		server.scratch, frame = frame, bytes.Clone(frame)
	}
	c.onePart[0] = frame
	c.answer(c.onePart[:])
}

// appendReplyHeader leaves the frame's length at zero.
func appendReplyHeader(dst []byte, correlationID int32, tagged bool) []byte {
	dst = binary.BigEndian.AppendUint32(dst, 0)
	dst = binary.BigEndian.AppendUint32(dst, uint32(correlationID))
	if tagged {
		dst = append(dst, 0)
	}
	return dst
}

// answer ends the call with a whole frame, or with nothing for a request that has no reply.
func (c *call) answer(parts [][]byte) {
	if c.answered {
		panic(fmt.Sprintf("kafka: %s was answered twice", c.api.key.Name()))
	}
	c.answered, c.parts = true, parts
	c.connection.advance()
}

// hangUp ends the call by closing its connection.
func (c *call) hangUp(cause error) {
	c.answered = true
	c.connection.fail(cause)
}

// holdBack keeps later calls from starting while this pipelined call waits to take effect.
func (c *call) holdBack() { c.exclusive = true }

// letPass undoes holdBack.
func (c *call) letPass() {
	c.exclusive = false
	c.connection.advance()
}
