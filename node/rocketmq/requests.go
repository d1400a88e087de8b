package rocketmq

import (
	"bytes"
	"encoding/json"
	"fmt"

	"tercet/node/auth"
	"tercet/node/remoting"
	"tercet/transport"
)

const (
	// maxBodyBytes leaves a frame room for its header.
	maxBodyBytes = remoting.MaxFrameBytes - remoting.MaxHeaderBytes
	// A request that may wait is small, so that it holds none of the memory that all clients share.
	smallFrame = 32 << 10
	listFrame  = 2 << 20
)

// An api is one kind of request.
type api struct {
	maxFrameBytes int
	// prepare, if set, runs off the loop. Its result is the request's prepared.
	prepare func(*decoder, *request) (any, error)
	needs   need
	handle  func(*Server, *request)
}

var mayConsume = onGroupAndTopic(auth.Read, "consumerGroup")

var apis = map[remoting.Code]*api{
	remoting.Send:           {remoting.MaxFrameBytes, prepareSend, maySend, (*Server).send},
	remoting.SendV2:         {remoting.MaxFrameBytes, prepareSend, maySend, (*Server).send},
	remoting.SendBatch:      {remoting.MaxFrameBytes, prepareSend, maySend, (*Server).send},
	remoting.SendReply:      {maxMessageBytes + remoting.MaxHeaderBytes, nil, mayReply, paced(auth.In, (*Server).sendReply)},
	remoting.SendReplyV2:    {maxMessageBytes + remoting.MaxHeaderBytes, nil, mayReply, paced(auth.In, (*Server).sendReply)},
	remoting.SendBack:       {smallFrame, nil, onGroup(auth.Read, "group"), paced(auth.In, (*Server).sendBack)},
	remoting.EndTransaction: {remoting.MaxHeaderBytes, nil, onProducers(auth.Write), (*Server).endTransaction}, // its remark may be a stack trace

	remoting.Heartbeat:     {listFrame, prepareHeartbeat, inHandler, (*Server).heartbeat},
	remoting.Unregister:    {smallFrame, nil, mayUnregister, (*Server).unregister},
	remoting.ListConsumers: {smallFrame, nil, onGroup(auth.Describe, "consumerGroup"), (*Server).listConsumers},
	remoting.CheckFilter:   {listFrame, prepareFilterCheck, mayFilter, func(_ *Server, r *request) { r.succeed(nil) }},

	remoting.Pull:            {smallFrame, preparePull, mayConsume, (*Server).pull},
	remoting.LitePull:        {smallFrame, preparePull, mayConsume, (*Server).pull},
	remoting.QueryOffset:     {smallFrame, nil, onGroupAndTopic(auth.Describe, "consumerGroup"), (*Server).queryOffset},
	remoting.CommitOffset:    {smallFrame, nil, mayConsume, (*Server).commitOffset},
	remoting.SearchOffset:    {smallFrame, nil, onTopic(auth.Describe), (*Server).searchOffset},
	remoting.GetMaxOffset:    {smallFrame, nil, onTopic(auth.Describe), (*Server).getBound},
	remoting.GetMinOffset:    {smallFrame, nil, onTopic(auth.Describe), (*Server).getBound},
	remoting.GetEarliestTime: {smallFrame, nil, onTopic(auth.Describe), (*Server).getEarliestTime},
	remoting.Lock:            {listFrame, prepareBody[lockRequest], mayLock, (*Server).lock},
	remoting.Unlock:          {listFrame, prepareBody[lockRequest], mayLock, (*Server).lock},

	remoting.ViewMessage:  {smallFrame, nil, inHandler, paced(auth.Out, (*Server).viewMessage)},
	remoting.QueryMessage: {smallFrame, nil, onTopic(auth.Read), paced(auth.Out, (*Server).queryMessage)},

	remoting.UpdateTopic:        {smallFrame, nil, inHandler, (*Server).updateTopic},
	remoting.DeleteTopic:        {smallFrame, nil, mayDeleteTopic, (*Server).deleteTopic},
	remoting.GetTopicConfig:     {smallFrame, nil, onTopic(auth.Describe), (*Server).getTopicConfig},
	remoting.GetAllTopicConfigs: {smallFrame, nil, inHandler, (*Server).getAllTopicConfigs},
	remoting.GetTopicStats:      {smallFrame, nil, onTopic(auth.Describe), (*Server).getTopicStats},
	remoting.ListTopicGroups:    {smallFrame, nil, onTopic(auth.Describe), (*Server).listTopicGroups},
	remoting.GetRuntimeInfo:     {smallFrame, nil, onCluster, (*Server).getRuntimeInfo},

	remoting.UpdateGroup:           {smallFrame, nil, inHandler, (*Server).updateGroup},
	remoting.DeleteGroup:           {smallFrame, nil, onGroup(auth.Delete, "groupName"), (*Server).deleteGroup},
	remoting.GetGroupConfig:        {smallFrame, nil, onGroup(auth.Describe, "group"), (*Server).getGroupConfig},
	remoting.GetAllGroupConfigs:    {smallFrame, nil, inHandler, (*Server).getAllGroupConfigs},
	remoting.GetConsumeStats:       {smallFrame, nil, onGroup(auth.Describe, "consumerGroup"), (*Server).getConsumeStats},
	remoting.GetConsumerConnection: {smallFrame, nil, onGroup(auth.Describe, "consumerGroup"), (*Server).getConsumerConnection},
	remoting.GetProducerConnection: {smallFrame, nil, onProducers(auth.Describe), (*Server).getProducerConnection},
	remoting.GetRunningInfo:        {smallFrame, nil, onGroup(auth.Read, "consumerGroup"), (*Server).getRunningInfo},
	remoting.ResetOffset:           {smallFrame, nil, onGroupAndTopic(auth.Read, "group"), (*Server).resetOffset},
}

// A decoder turns one connection's frames into requests. It runs off the loop. login.go has its other half.
type decoder struct {
	remoting.Decoder
	remote string
	// guarded is set unless the node is open.
	guarded bool
	// The loop clears these once it has accepted a request. While unwelcomed, requests are not prepared. A stranger
	// must also log in.
	unwelcomed, stranger bool
	// announced is the prefix of a frame of announcedSize, whose rest comes next.
	announced     []byte
	announcedSize int
	// lastFilter is that of the last pull that had one, and nearly always that of the next.
	lastFilter subscription
}

// decodeRequest keeps a refusal in the request, so that it costs its client nothing but an answer.
func (d *decoder) decodeRequest(prefix, rest []byte) (any, error) {
	command, err := remoting.DecodeParts(prefix, rest)
	if err != nil {
		return nil, err
	}
	r := &request{Command: command, args: remoting.Args{Fields: command.Fields}, api: apis[command.Code]}
	size := len(prefix) + len(rest)
	if lent := size <= transport.MaxLentBytes; !d.guarded {
		defer r.leaveFrame(lent)
	} else if lent { // its signature covers the body, and a user's send may be encoded again
		r.Body = bytes.Clone(r.Body)
	}
	if d.guarded {
		r.signature = new(command.TakeSignature())
	}
	switch {
	case command.IsResponse():
	case r.api == nil && command.Code.ManagesAccess():
		r.refused = refuse(remoting.NotSupported, "Tercet has its own users and rules; manage them with `tercet user` and `tercet acl`")
	case r.api == nil:
		r.refused = refuse(remoting.NotSupported, "Tercet does not support request %d", command.Code)
	case size > r.api.maxFrameBytes:
		r.refused = fmt.Errorf("%w: request %d has %d bytes, and may have %d", remoting.ErrBadRequest, command.Code, size, r.api.maxFrameBytes)
	case !d.unwelcomed:
		d.prepare(r)
	}
	return r, nil
}

// KeepsNoFrame implements [transport.Borrower].
func (*decoder) KeepsNoFrame() {}

// leaveFrame lets go of a body that preparing a send has copied, and copies any other out of a frame that is only lent.
func (r *request) leaveFrame(lent bool) {
	if m, isSend := r.prepared.(*sending); isSend && m.contents != nil {
		r.Body = nil
	} else if lent {
		r.Body = bytes.Clone(r.Body)
	}
}

func (d *decoder) prepare(r *request) {
	if r.refused == nil && r.api.prepare != nil {
		r.prepared, r.refused = r.api.prepare(d, r)
	}
}

func prepareBody[B any](_ *decoder, r *request) (any, error) {
	body := new(B)
	return body, r.decodeBody(body)
}

func (r *request) decodeBody(into any) error {
	if err := json.Unmarshal(r.Body, into); err != nil {
		return fmt.Errorf("%w: its body cannot be read: %w", remoting.ErrBadRequest, err)
	}
	return nil
}
