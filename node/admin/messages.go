package admin

import (
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/operator"
)

const (
	topicMessagesPath = api.TopicsPath + "/{name}/messages"
	queueMessagesPath = api.QueuesPath + "/{vhost}/{name}/messages"
)

var messageRoutes = []route{
	{pattern: "GET " + topicMessagesPath, needs: byResource, serve: browseMessages(api.KindTopic)},
	{pattern: "GET " + queueMessagesPath, needs: byResource, serve: browseMessages(api.KindQueue)},
	{pattern: "POST " + topicMessagesPath, needs: byResource, serve: produceMessages(api.KindTopic)},
	{pattern: "POST " + queueMessagesPath, needs: byResource, serve: produceMessages(api.KindQueue)},
	{pattern: "GET " + api.TracePath, needs: byResource, serve: traceMessages},
	{pattern: "GET " + api.DeadLettersPath, needs: byResource, serve: listDeadLetterStores},
	{pattern: "GET " + api.DeadLettersPath + "/messages", needs: byResource, serve: listDeadLetters},
	{pattern: "POST " + api.DeadLettersPath + "/replay", needs: byResource, serve: replayDeadLetters},
}

func browseMessages(kind api.Kind) func(*request) {
	return func(r *request) {
		ref, b := api.Ref{Kind: kind, Vhost: r.PathValue("vhost"), Name: r.PathValue("name")}, api.Browse{Limit: api.DefaultLimit}
		if r.query(&b) {
			operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Messages, error)) { o.Browse(s, ref, b, done) })
		}
	}
}

func traceMessages(r *request) {
	if q := (api.TraceQuestion{}); r.query(&q) {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Trace, error)) { o.Trace(s, q, done) })
	}
}

func listDeadLetterStores(r *request) {
	if page, ok := r.page(); ok {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.DeadLetterStores, error)) {
			o.DeadLetterStores(s, page, done)
		})
	}
}

func listDeadLetters(r *request) {
	if f := (api.DeadLetterFilter{Limit: api.DefaultLimit}); r.query(&f) {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.DeadLetters, error)) {
			o.DeadLetters(s, f, done)
		})
	}
}

func replayDeadLetters(r *request) {
	if f := (api.DeadLetterFilter{Limit: api.DefaultLimit}); r.decode(&f, `send {"kind": "queue", "vhost": "/", "name": "NAME"}, and any filters`) {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Replayed, error)) { o.Replay(s, f, done) })
	}
}
