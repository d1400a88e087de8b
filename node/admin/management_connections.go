package admin

import (
	"cmp"
	"net"
	"net/http"
	"strconv"
	"time"

	"tercet/node/amqp"
	"tercet/node/auth"
	"tercet/node/operator"
)

// incompleteHeader says why a list may lack something, since an array has no room for that.
const incompleteHeader = "Tercet-Incomplete"

var connectionRoutes = []route{
	managed("GET /api/connections", listConnections),
	managed("GET /api/connections/username/{user}", listConnections),
	managed("GET /api/vhosts/{vhost}/connections", listConnections),
	shown("GET /api/connections/{name}", findConnections, func(list operator.AMQPClients) object { return connectionObject(list.Clients[0]) }),
	managed("DELETE /api/connections/{name}", closeConnections),
	managed("DELETE /api/connections/username/{user}", closeConnections),
}

func (r *request) clientFilter() amqp.ClientFilter {
	return amqp.ClientFilter{Name: r.PathValue("name"), Vhost: r.PathValue("vhost"), User: r.PathValue("user")}
}

func findConnections(r *request, o *operator.Operator, done func(operator.AMQPClients, error)) {
	o.AMQPClients(r.session, r.clientFilter(), done)
}

func listConnections(r *request) {
	l, ok := r.listing()
	if !ok {
		return
	}
	list, err := finder[operator.AMQPClients](findConnections).run(r)
	if err != nil {
		r.refuse(err)
		return
	}
	if list.Incomplete != "" {
		r.w.Header().Set(incompleteHeader, list.Incomplete)
	}
	answerList(r, l, list.Clients, func(c amqp.Client) string { return c.Name }, connectionObject)
}

func splitAddress(address string) (host string, port int) {
	host, digits, _ := net.SplitHostPort(address) // one that is no address has neither
	port, _ = strconv.Atoi(digits)
	return host, port
}

func connectionObject(c amqp.Client) object {
	host, port := splitAddress(c.Address)
	state, properties := "running", object{}
	if c.Blocked {
		state = "blocked"
	}
	for name, value := range c.Properties {
		properties[name] = value
	}
	o := object{
		"name": c.Name, "node": amqp.NodeName(c.Node), "type": "network", "protocol": "AMQP 0-9-1", "state": state,
		"peer_host": host, "peer_port": port, "user": c.User, "vhost": c.Vhost, "auth_mechanism": c.Mechanism,
		"connected_at": c.SinceMillis, "channels": c.Channels, "channel_max": c.ChannelMax, "frame_max": c.FrameMax,
		"timeout": int(c.Heartbeat / time.Second), "client_properties": properties,
	}
	if name := c.Properties["connection_name"]; name != "" {
		o["user_provided_name"] = name
	}
	return o
}

func closeConnections(r *request) {
	reason := cmp.Or(r.Header.Get("X-Reason"), "Closed via management plugin")
	_, err := consult(r, func(o *operator.Operator, s *auth.Session, done func(int, error)) {
		o.CloseAMQPClients(s, r.clientFilter(), reason, done)
	})
	r.answerEmpty(http.StatusNoContent, err)
}
