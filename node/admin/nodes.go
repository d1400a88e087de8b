package admin

import (
	"net/http"
	"strconv"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
)

// NodesPath lists the nodes. One node's is the path, a slash and its id.
const NodesPath = "/api/v1/nodes"

// Serving is the state of a node that is neither draining nor leaving.
const Serving = "serving"

// Nodes is the list of them, as the node that answers knows it.
type Nodes struct {
	Nodes []Member `json:"nodes"`
	// Self is the node that answers.
	Self int32 `json:"self"`
	// Balanced is set when no replica is moving, or due to. Leaders follow within seconds.
	Balanced bool `json:"balanced"`
}

// A Member is one node and its share of the shards.
type Member struct {
	ID      int32  `json:"id"`
	Address string `json:"address"`
	Rack    string `json:"rack"`
	// State is [Serving], "draining" or "leaving".
	State string `json:"state"`
	Alive bool   `json:"alive"`
	// Full is set while its disk has no room for new messages or replicas.
	Full bool `json:"full"`
	// Lost is set once it has been down for so long that its replicas are rebuilt elsewhere.
	Lost bool `json:"lost"`
	// Voter is set if it votes in the controller.
	Voter    bool `json:"voter"`
	Replicas int  `json:"replicas"`
	Leaders  int  `json:"leaders"`
	Arriving int  `json:"arriving"`
	Leaving  int  `json:"leaving"`
}

// A NodeEdit is the body that changes a node's state.
type NodeEdit struct {
	State string `json:"state"`
	// Shrink accepts fewer than three replicas.
	Shrink bool `json:"shrink,omitempty"`
}

var duties = map[string]controller.Duty{
	Serving: controller.Serving, string(controller.Draining): controller.Draining, string(controller.Leaving): controller.Leaving,
}

var nodeRoutes = []route{
	{"GET " + NodesPath, auth.Describe, false, func(r *request) {
		r.call(func(b *broker.Broker, reply func(any, error)) { reply(listNodes(b), nil) })
	}},
	{"PATCH " + NodesPath + "/{id}", auth.Alter, false, editNode},
}

func listNodes(b *broker.Broker) Nodes {
	list := Nodes{Self: b.NodeID(), Balanced: b.Balanced()}
	for _, m := range b.Members() {
		member := Member{
			ID: m.ID.Node(), Address: m.Address, Rack: m.Rack, State: string(m.Duty), Alive: m.Alive, Full: m.Full, Lost: m.Lost, Voter: m.Voter,
			Replicas: m.Replicas, Leaders: m.Leaders, Arriving: m.Arriving, Leaving: m.Leaving,
		}
		if m.Duty == controller.Serving {
			member.State = Serving
		}
		list.Nodes = append(list.Nodes, member)
	}
	return list
}

func editNode(r *request) {
	const advice = `give a node's id, and {"state": "serving"}, "draining" or "leaving"`
	var edit NodeEdit
	if !r.decode(&edit, advice) {
		return
	}
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 32)
	duty, known := duties[edit.State]
	if err != nil || !known {
		r.answer(http.StatusBadRequest, Refusal{advice})
		return
	}
	r.call(func(b *broker.Broker, reply func(any, error)) {
		b.AssignDuty(controller.Assignment{Node: int32(id), Duty: duty, Shrink: edit.Shrink}, func(err error) {
			r.audit(err, "changed a node's state", "peer", id, "state", edit.State)
			reply(listNodes(b), err)
		})
	})
}
