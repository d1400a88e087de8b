package admin

import (
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/operator"
)

var topicRoutes = []route{
	{pattern: "GET " + api.TopicsPath, needs: byResource, serve: listTopics},
	{pattern: "POST " + api.TopicsPath, needs: byResource, serve: createTopic},
	{pattern: "GET " + api.TopicsPath + "/{name}", needs: byResource, serve: describeTopic},
	{pattern: "PATCH " + api.TopicsPath + "/{name}", needs: byResource, serve: alterTopic},
	{pattern: "DELETE " + api.TopicsPath + "/{name}", needs: byResource, serve: deleteTopic},
	{pattern: "GET " + api.ExchangesPath, needs: byResource, serve: pageOfExchanges},
	{pattern: "POST " + api.ExchangesPath + "/{vhost}/{name}/route", needs: byResource, serve: findRoute},
	{pattern: "GET " + api.BindingsPath, needs: byResource, serve: pageOfBindings},
}

func listTopics(r *request) {
	if page, ok := r.page(); ok {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Topics, error)) { o.Topics(s, page, done) })
	}
}

func createTopic(r *request) {
	var topic api.NewTopic
	if r.decode(&topic, `describe the topic, as in {"name": "orders", "partitions": 6, "configs": {"retention.ms": "86400000"}}`) {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.ChangedTopic, error)) {
			o.CreateTopic(s, topic, done)
		})
	}
}

func describeTopic(r *request) {
	operate(r, func(o *operator.Operator, s *auth.Session, done func(api.TopicDetail, error)) {
		o.Topic(s, r.PathValue("name"), done)
	})
}

func alterTopic(r *request) {
	var edit api.TopicEdit
	if r.decode(&edit, `say what to change, as in {"partitions": 12, "set": {"retention.ms": "86400000"}, "reset": ["retention.bytes"]}`) {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.ChangedTopic, error)) {
			o.AlterTopic(s, r.PathValue("name"), edit, done)
		})
	}
}

func deleteTopic(r *request) {
	operate(r, func(o *operator.Operator, s *auth.Session, done func(Done, error)) {
		o.DeleteTopic(s, r.PathValue("name"), func(err error) { done(Done{true}, err) })
	})
}

func pageOfExchanges(r *request) {
	if page, ok := r.page(); ok {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Exchanges, error)) {
			o.Exchanges(s, r.URL.Query().Get("vhost"), page, done)
		})
	}
}

func pageOfBindings(r *request) {
	if page, ok := r.page(); ok {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Bindings, error)) {
			o.Bindings(s, r.URL.Query().Get("vhost"), page, done)
		})
	}
}

func findRoute(r *request) {
	var question api.RouteQuestion
	if r.decode(&question, `describe the message, as in {"key": "orders.eu", "headers": {"format": "pdf"}, "typed_headers": {"pages": 3}}`) {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Route, error)) {
			o.Route(s, r.PathValue("vhost"), r.PathValue("name"), question, done)
		})
	}
}
