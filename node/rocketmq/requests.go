package rocketmq

import (
	"encoding/json"
	"fmt"

	"tercet/node/remoting"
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
	handle  func(*Server, *request)
}

var apis = map[remoting.Code]api{
	remoting.Send:           {remoting.MaxFrameBytes, prepareSend, (*Server).send},
	remoting.SendV2:         {remoting.MaxFrameBytes, prepareSend, (*Server).send},
	remoting.SendBatch:      {remoting.MaxFrameBytes, prepareSend, (*Server).send},
	remoting.SendReply:      {maxMessageBytes + remoting.MaxHeaderBytes, nil, (*Server).sendReply},
	remoting.SendReplyV2:    {maxMessageBytes + remoting.MaxHeaderBytes, nil, (*Server).sendReply},
	remoting.SendBack:       {smallFrame, nil, (*Server).sendBack},
	remoting.EndTransaction: {remoting.MaxHeaderBytes, nil, (*Server).endTransaction}, // its remark may be a stack trace

	remoting.Heartbeat:     {listFrame, prepareHeartbeat, (*Server).heartbeat},
	remoting.Unregister:    {smallFrame, nil, (*Server).unregister},
	remoting.ListConsumers: {smallFrame, nil, (*Server).listConsumers},
	remoting.CheckFilter:   {listFrame, prepareFilterCheck, func(_ *Server, r *request) { r.succeed(nil) }},

	remoting.Pull:            {smallFrame, preparePull, (*Server).pull},
	remoting.LitePull:        {smallFrame, preparePull, (*Server).pull},
	remoting.QueryOffset:     {smallFrame, nil, (*Server).queryOffset},
	remoting.CommitOffset:    {smallFrame, nil, (*Server).commitOffset},
	remoting.SearchOffset:    {smallFrame, nil, (*Server).searchOffset},
	remoting.GetMaxOffset:    {smallFrame, nil, (*Server).getBound},
	remoting.GetMinOffset:    {smallFrame, nil, (*Server).getBound},
	remoting.GetEarliestTime: {smallFrame, nil, (*Server).getEarliestTime},
	remoting.Lock:            {listFrame, prepareBody[lockRequest], (*Server).lock},
	remoting.Unlock:          {listFrame, prepareBody[lockRequest], (*Server).lock},

	remoting.ViewMessage:  {smallFrame, nil, (*Server).viewMessage},
	remoting.QueryMessage: {smallFrame, nil, (*Server).queryMessage},

	remoting.UpdateTopic:        {smallFrame, nil, (*Server).updateTopic},
	remoting.DeleteTopic:        {smallFrame, nil, (*Server).deleteTopic},
	remoting.GetTopicConfig:     {smallFrame, nil, (*Server).getTopicConfig},
	remoting.GetAllTopicConfigs: {smallFrame, nil, (*Server).getAllTopicConfigs},
	remoting.GetTopicStats:      {smallFrame, nil, (*Server).getTopicStats},
	remoting.ListTopicGroups:    {smallFrame, nil, (*Server).listTopicGroups},
	remoting.GetRuntimeInfo:     {smallFrame, nil, (*Server).getRuntimeInfo},

	remoting.UpdateGroup:           {smallFrame, nil, (*Server).updateGroup},
	remoting.DeleteGroup:           {smallFrame, nil, (*Server).deleteGroup},
	remoting.GetGroupConfig:        {smallFrame, nil, (*Server).getGroupConfig},
	remoting.GetAllGroupConfigs:    {smallFrame, nil, (*Server).getAllGroupConfigs},
	remoting.GetConsumeStats:       {smallFrame, nil, (*Server).getConsumeStats},
	remoting.GetConsumerConnection: {smallFrame, nil, (*Server).getConsumerConnection},
	remoting.GetProducerConnection: {smallFrame, nil, (*Server).getProducerConnection},
	remoting.GetRunningInfo:        {smallFrame, nil, (*Server).getRunningInfo},
	remoting.ResetOffset:           {smallFrame, nil, (*Server).resetOffset},
}

// A decoder turns one connection's frames into requests. It runs off the loop.
type decoder struct {
	remoting.Decoder
	remote string
	// lastFilter is that of the last pull that had one, and nearly always that of the next.
	lastFilter subscription
}

// Decode returns a *request. One that is refused costs its client nothing but an answer.
func (d *decoder) Decode(frame []byte) (any, error) {
	command, err := remoting.Decode(frame)
	if err != nil {
		return nil, err
	}
	served, known := apis[command.Code]
	r := &request{Command: command, args: remoting.Args{Fields: command.Fields}, handle: served.handle}
	switch {
	case command.IsResponse():
	case !known:
		r.refused = refuse(remoting.NotSupported, "Tercet does not support request %d", command.Code)
	case len(frame) > served.maxFrameBytes:
		r.refused = fmt.Errorf("%w: request %d has %d bytes, and may have %d", remoting.ErrBadRequest, command.Code, len(frame), served.maxFrameBytes)
	case served.prepare != nil:
		r.prepared, r.refused = served.prepare(d, r)
	}
	return r, nil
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
