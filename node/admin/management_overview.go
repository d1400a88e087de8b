package admin

import (
	"cmp"
	"maps"
	"slices"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/definitions"
	"tercet/node/operator"
)

var overviewRoutes = []route{
	shown("GET /api/overview", findOverview, itself),
	shown("GET /api/whoami", findCaller, itself),
	shown("GET /api/cluster-name", func(_ *request, o *operator.Operator, done func(object, error)) {
		done(object{"name": o.Broker.ClusterID()}, nil)
	}, itself),
	listed("GET /api/nodes", findNodes, func(l operator.AMQPLoad) string { return amqp.NodeName(l.Node) }, nodeObject),
	listed("GET /api/vhosts", func(r *request, o *operator.Operator, done func([]string, error)) { o.Vhosts(r.session, done) }, itself, vhostObject),
	shown("GET /api/vhosts/{vhost}", func(r *request, _ *operator.Operator, done func(string, error)) { done(r.PathValue("vhost"), nil) }, vhostObject),
}

func itself[T any](value T) T { return value }

func vhostObject(name string) object {
	return object{"name": name, "description": "", "tags": []string{}, "default_queue_type": "classic", "tracing": false}
}

func findCaller(r *request, _ *operator.Operator, done func(object, error)) {
	given, _, _ := r.BasicAuth()
	user := definitions.UserOf(&auth.User{Name: cmp.Or(r.session.User(), given), Admin: r.session.Unlimited()})
	done(object{"name": user.Name, "tags": user.Tags}, nil)
}

func findNodes(r *request, o *operator.Operator, done func([]operator.AMQPLoad, error)) {
	if err := r.session.Check(auth.Describe, auth.Cluster()); err != nil {
		done(nil, err)
		return
	}
	o.AMQPLoads(r.session, done)
}

func nodeObject(l operator.AMQPLoad) object {
	return object{
		"name": amqp.NodeName(l.Node), "type": "disc", "running": l.Running, "mem_alarm": l.MemoryAlarm, "disk_free_alarm": l.DiskAlarm,
		"partitions": []string{},
	}
}

// findOverview counts only what the user may see.
func findOverview(r *request, o *operator.Operator, done func(object, error)) {
	o.AMQPLoads(r.session, func(loads []operator.AMQPLoad, loadErr error) {
		o.Exchanges(r.session, "", api.Page{}, func(exchanges api.Exchanges, exchangeErr error) {
			o.Queues(r.session, "", everything, func(queues api.Queues, err error) {
				done(overviewOf(o, loads, exchanges.Total, queues.Queues), cmp.Or(loadErr, exchangeErr, err))
			})
		})
	})
}

func overviewOf(o *operator.Operator, loads []operator.AMQPLoad, exchanges int, queues []api.Queue) object {
	var load operator.AMQPLoad
	for _, l := range loads {
		load.Connections, load.Channels = load.Connections+l.Connections, load.Channels+l.Channels
	}
	var sum api.Queue
	for _, q := range queues {
		sum.Ready, sum.Unacknowledged, sum.Consumers = sum.Ready+q.Ready, sum.Unacknowledged+q.Unacknowledged, sum.Consumers+q.Consumers
		sum.RateIn, sum.RateOut = sum.RateIn+q.RateIn, sum.RateOut+q.RateOut
	}
	node, ports, listening := amqp.NodeName(o.Broker.NodeID()), listeners(o), []object{}
	for _, protocol := range slices.Sorted(maps.Keys(ports)) {
		listening = append(listening, object{"node": node, "protocol": protocol, "port": ports[protocol]})
	}
	version := o.Process.Vitals().Version
	return object{
		"product_name": "Tercet", "product_version": version, "management_version": version,
		"cluster_name": o.Broker.ClusterID(), "node": node, "listeners": listening,
		"queue_totals": messageCounts(sum.Ready, sum.Unacknowledged), "message_stats": messageStats(sum.RateIn, sum.RateOut),
		"object_totals": object{
			"connections": load.Connections, "channels": load.Channels, "exchanges": exchanges, "queues": len(queues), "consumers": sum.Consumers,
		},
	}
}
