package admin

import (
	"cmp"
	"net/http"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/doctor"
	"tercet/node/operator"
)

var clusterRoutes = []route{
	{pattern: "GET " + api.ClusterPath, needs: auth.Describe, serve: func(r *request) {
		examine(r, (*operator.Operator).Cluster, func(only []api.Finding) api.Cluster {
			return api.Cluster{Health: api.Failing, Problems: only, Nodes: []api.ClusterNode{}, Shards: []api.Shard{}}
		})
	}},
	{pattern: "GET " + api.DoctorPath, needs: auth.Describe, serve: func(r *request) {
		examine(r, (*operator.Operator).Checkup, func(only []api.Finding) api.Checkup {
			return api.Checkup{Health: api.Failing, Findings: only, Addresses: []api.Address{}}
		})
	}},
}

// examine answers with 200 whatever the health is, even for a node that is in no cluster.
func examine[A any](r *request, method func(*operator.Operator, func(A)), unjoined func([]api.Finding) A) {
	node := r.bridge.node
	answer, err := await(r.bridge, func(reply func(any, error)) {
		if node.Broker() == nil {
			reply(unjoined([]api.Finding{doctor.Unjoined(cmp.Or(node.Ready(), errNoCluster))}), nil)
			return
		}
		method(node.Operator(), func(answer A) { reply(answer, nil) })
	})
	if err != nil {
		r.refuse(err)
		return
	}
	r.answer(http.StatusOK, answer)
}
