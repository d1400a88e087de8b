package admin

import (
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/operator"
)

const (
	groupPath = api.GroupsPath + "/{name}"
	queuePath = api.QueuesPath + "/{vhost}/{name}"
)

var consumerRoutes = []route{
	{pattern: "GET " + api.GroupsPath, needs: byResource, serve: listGroups},
	{pattern: "GET " + groupPath, needs: byResource, serve: describeGroup},
	{pattern: "GET " + groupPath + "/why", needs: byResource, serve: explainGroup},
	{pattern: "POST " + groupPath + "/seek", needs: byResource, serve: seekGroup},
	{pattern: "GET " + api.QueuesPath, needs: byResource, serve: listQueues},
	{pattern: "GET " + queuePath, needs: byResource, serve: describeQueue},
	{pattern: "GET " + queuePath + "/why", needs: byResource, serve: explainQueue},
	{pattern: "POST " + queuePath + "/purge", needs: byResource, serve: purgeQueue},
	{pattern: "DELETE " + queuePath, needs: byResource, serve: deleteQueue},
	{pattern: "GET " + api.NamesPath + "/{name}", needs: byResource, serve: findNamed},
}

func listGroups(r *request) {
	if page, ok := r.page(); ok {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Groups, error)) { o.Groups(s, page, done) })
	}
}

func describeGroup(r *request) {
	name := r.PathValue("name")
	operate(r, func(o *operator.Operator, s *auth.Session, done func(api.GroupDetail, error)) { o.Group(s, name, done) })
}

func explainGroup(r *request) {
	var query api.WhyQuery
	if name := r.PathValue("name"); r.query(&query) {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Why, error)) {
			o.WhyGroup(s, name, query, done)
		})
	}
}

func seekGroup(r *request) {
	var seek api.Seek
	if name := r.PathValue("name"); r.decode(&seek, `send one of "to", "offset" and "time", and perhaps "topic", "partitions" and "dry_run"`) {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Sought, error)) {
			o.SeekGroup(s, name, seek, done)
		})
	}
}

func listQueues(r *request) {
	if page, ok := r.page(); ok {
		vhost := r.URL.Query().Get("vhost")
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Queues, error)) {
			o.Queues(s, vhost, page, done)
		})
	}
}

func describeQueue(r *request) {
	vhost, name := r.PathValue("vhost"), r.PathValue("name")
	operate(r, func(o *operator.Operator, s *auth.Session, done func(api.QueueDetail, error)) {
		o.Queue(s, vhost, name, done)
	})
}

func explainQueue(r *request) {
	var query api.WhyQuery
	if vhost, name := r.PathValue("vhost"), r.PathValue("name"); r.query(&query) {
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Why, error)) {
			o.WhyQueue(s, vhost, name, query, done)
		})
	}
}

func purgeQueue(r *request) {
	vhost, name := r.PathValue("vhost"), r.PathValue("name")
	operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Purged, error)) {
		o.PurgeQueue(s, vhost, name, done)
	})
}

func deleteQueue(r *request) {
	vhost, name := r.PathValue("vhost"), r.PathValue("name")
	operate(r, func(o *operator.Operator, s *auth.Session, done func(Done, error)) {
		o.DeleteQueue(s, vhost, name, func(err error) { done(Done{true}, err) })
	})
}

func findNamed(r *request) {
	name := r.PathValue("name")
	operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Named, error)) { o.Named(s, name, done) })
}
