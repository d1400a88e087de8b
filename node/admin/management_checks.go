package admin

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/doctor"
	"tercet/node/operator"
)

const checksPath = "GET /api/health/checks/"

var checkRoutes = []route{
	check(checksPath+"alarms", func(r *request, o *operator.Operator, done func(object, error)) { checkAlarms(r, o, false, done) }),
	check(checksPath+"local-alarms", func(r *request, o *operator.Operator, done func(object, error)) { checkAlarms(r, o, true, done) }),
	check(checksPath+"virtual-hosts", checkVhosts),
	check(checksPath+"node-is-quorum-critical", checkQuorumCritical),
	check(checksPath+"port-listener/{port}", checkPort),
	check(checksPath+"protocol-listener/{protocols}", checkProtocols),
	check(checksPath+"is-in-service", checkReady),
	check(checksPath+"ready-to-serve-clients", checkReady),
	check("GET /api/healthchecks/node", checkReady),
	check("GET /api/aliveness-test/{vhost}", checkAliveness),
}

// check is a route for any user. What it finds has a status only if the check fails.
func check(pattern string, find finder[object]) route {
	return managed(pattern, func(r *request) {
		switch found, err := find.run(r); {
		case err != nil:
			r.refuse(err)
		case found["status"] != nil:
			r.answer(http.StatusServiceUnavailable, found)
		default:
			found["status"] = "ok"
			r.answer(http.StatusOK, found)
		}
	})
}

// verdict adds the reason for a failure, unless that is empty.
func verdict(reason string, details object) object {
	if reason == "" {
		return object{}
	}
	details["status"], details["reason"] = "failed", reason
	return details
}

func verdictOf(err error) object {
	if err != nil {
		return verdict(err.Error(), object{})
	}
	return object{}
}

func checkReady(r *request, _ *operator.Operator, done func(object, error)) {
	done(verdictOf(r.bridge.node.Ready()), nil)
}

// checkAliveness sends no message. It takes a round with a majority of the controller.
func checkAliveness(r *request, o *operator.Operator, done func(object, error)) {
	o.Broker.Freshen(func(err error) { done(verdictOf(cmp.Or(r.bridge.node.Ready(), err)), nil) })
}

func checkAlarms(r *request, o *operator.Operator, local bool, done func(object, error)) {
	o.AMQPLoads(r.session, func(loads []operator.AMQPLoad, err error) {
		var alarms []object
		reason := ""
		for _, load := range loads {
			for _, resource := range load.Alarms() {
				if !local || load.Node == o.Broker.NodeID() {
					alarms, reason = append(alarms, object{"node": amqp.NodeName(load.Node), "resource": resource}), "publishers are blocked by an alarm"
				}
			}
		}
		done(verdict(reason, object{"alarms": alarms}), err)
	})
}

func checkVhosts(r *request, o *operator.Operator, done func(object, error)) {
	vhosts, reason := o.VhostsDown(r.session)
	done(verdict(reason, object{"virtual-hosts": vhosts}), nil)
}

func checkQuorumCritical(_ *request, o *operator.Operator, done func(object, error)) {
	if len(o.Broker.Members()) == 1 {
		done(object{"reason": "single node cluster"}, nil)
		return
	}
	reason, shards := "", o.Broker.QuorumCritical()
	if len(shards) > 0 {
		reason = fmt.Sprintf("without this node, %d shards would have no majority in sync", len(shards))
	}
	done(verdict(reason, object{"shards": shards}), nil)
}

// listeners has this node's ports, by RabbitMQ's names for their protocols where it has any.
func listeners(o *operator.Operator) map[string]int {
	ports := map[string]int{}
	for service, address := range o.Process.Vitals().Addresses {
		if service == doctor.Peers {
			service = "clustering"
		}
		if _, port := splitAddress(address); port != 0 {
			ports[service] = port
		}
	}
	return ports
}

const noListener = "No active listener"

func checkPort(r *request, o *operator.Operator, done func(object, error)) {
	ports := slices.Sorted(maps.Values(listeners(o)))
	switch port, err := strconv.Atoi(r.PathValue("port")); {
	case err != nil:
		done(nil, fmt.Errorf("%w: a port is a number", api.ErrInvalid))
	case slices.Contains(ports, port):
		done(object{"port": port}, nil)
	default:
		done(verdict(noListener, object{"missing": port, "ports": ports}), nil)
	}
}

var protocolAliases = map[string]string{"amqp091": "amqp", "amqp0-9-1": "amqp", "management": "http"}

func checkProtocols(r *request, o *operator.Operator, done func(object, error)) {
	protocols := slices.Sorted(maps.Keys(listeners(o)))
	missing := slices.DeleteFunc(strings.Split(strings.ToLower(r.PathValue("protocols")), ","), func(name string) bool {
		return slices.Contains(protocols, cmp.Or(protocolAliases[name], name))
	})
	if len(missing) > 0 {
		done(verdict(noListener, object{"missing": missing, "protocols": protocols}), nil)
	} else {
		done(object{"protocols": protocols}, nil)
	}
}
