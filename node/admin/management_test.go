package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/transport"
)

const subjectConnection = "/api/connections/192.0.2.7:1%20-%3E%20tercet@1"

var managementRequests = resourceTable{
	prepare: func(n *testNode) {
		n.expect(204, root, "POST /api/definitions", `{"users":[{"name":"subject","password":"password of subject"}],
			"permissions":[{"user":"subject","vhost":"subject"}]}`)
		n.connect(1, "subject", "subject")
	},
	rows: []resourceRow{
		{pattern: "POST /api/v1/definitions", body: `{"queues":[]}`},
		{pattern: "GET /api/v1/definitions"},
		{pattern: "POST /api/definitions", body: `{"queues":[]}`, code: 204},
		{pattern: "GET /api/definitions"},
		{pattern: "POST /api/definitions/{vhost}", call: "POST /api/definitions/%2F", body: `{"queues":[]}`, code: 204},
		{pattern: "GET /api/definitions/{vhost}", call: "GET /api/definitions/%2F"},

		{pattern: "GET /api/connections", filters: true},
		{pattern: "GET /api/connections/username/{user}", call: "GET /api/connections/username/subject", filters: true},
		{pattern: "GET /api/vhosts/{vhost}/connections", call: "GET /api/vhosts/subject/connections"},
		{pattern: "GET /api/connections/{name}", call: "GET " + subjectConnection},
		{pattern: "DELETE /api/connections/{name}", call: "DELETE " + subjectConnection, code: 204},
		{pattern: "DELETE /api/connections/username/{user}", call: "DELETE /api/connections/username/subject", code: 204},

		{pattern: "PUT /api/queues/{vhost}/{name}", call: "PUT /api/queues/%2F/subject", code: 201},
		{pattern: "PUT /api/exchanges/{vhost}/{name}", call: "PUT /api/exchanges/%2F/subject", body: `{"type":"topic"}`, code: 201},
		{pattern: "POST /api/bindings/{vhost}/e/{source}/q/{name}", call: "POST /api/bindings/%2F/e/subject/q/subject", code: 201},
		{pattern: "POST /api/bindings/{vhost}/e/{source}/e/{name}", call: "POST /api/bindings/%2F/e/amq.topic/e/subject", code: 201},
		{pattern: "GET /api/queues", filters: true},
		{pattern: "GET /api/queues/{vhost}", call: "GET /api/queues/%2F"},
		{pattern: "GET /api/queues/{vhost}/{name}", call: "GET /api/queues/%2F/subject"},
		{pattern: "GET /api/queues/{vhost}/{name}/bindings", call: "GET /api/queues/%2F/subject/bindings"},
		{pattern: "GET /api/exchanges", filters: true},
		{pattern: "GET /api/exchanges/{vhost}", call: "GET /api/exchanges/%2F"},
		{pattern: "GET /api/exchanges/{vhost}/{name}", call: "GET /api/exchanges/%2F/subject"},
		{pattern: "GET /api/bindings", filters: true},
		{pattern: "GET /api/bindings/{vhost}", call: "GET /api/bindings/%2F"},
		{pattern: "DELETE /api/queues/{vhost}/{name}/contents", call: "DELETE /api/queues/%2F/subject/contents", code: 204},
		{pattern: "DELETE /api/queues/{vhost}/{name}", call: "DELETE /api/queues/%2F/subject", code: 204},
		{pattern: "DELETE /api/exchanges/{vhost}/{name}", call: "DELETE /api/exchanges/%2F/subject", code: 204},

		{pattern: "GET /api/vhosts", filters: true},
		{pattern: "GET /api/vhosts/{vhost}", call: "GET /api/vhosts/subject"},
		{pattern: "GET /api/nodes"},
		{pattern: "GET /api/overview", anyUser: true},
		{pattern: "GET /api/whoami", anyUser: true},
		{pattern: "GET /api/cluster-name", anyUser: true},
		{pattern: "GET /api/aliveness-test/{vhost}", call: "GET /api/aliveness-test/%2F"},
		{pattern: "GET /api/healthchecks/node", anyUser: true},
		{pattern: checksPath + "alarms", anyUser: true},
		{pattern: checksPath + "local-alarms", anyUser: true},
		{pattern: checksPath + "virtual-hosts", anyUser: true},
		{pattern: checksPath + "node-is-quorum-critical", anyUser: true},
		{pattern: checksPath + "is-in-service", anyUser: true},
		{pattern: checksPath + "ready-to-serve-clients", anyUser: true},
		{pattern: checksPath + "port-listener/{port}", call: checksPath + "port-listener/1", code: 503, anyUser: true},
		{pattern: checksPath + "protocol-listener/{protocols}", call: checksPath + "protocol-listener/mqtt", code: 503, anyUser: true},
	},
}

// A scriptedConn is an AMQP client's, with no socket. It belongs to the loop.
type scriptedConn struct {
	transport.Conn
	address string
	decoder transport.Decoder
	handler transport.Handler
	heard   []byte
	frames  atomic.Int32
}

func (c *scriptedConn) Start(d transport.Decoder, h transport.Handler, _ transport.Window) {
	c.decoder, c.handler = d, h
}

func (c *scriptedConn) Send(parts ...[]byte) {
	for _, part := range parts {
		c.heard = append(c.heard, part...)
	}
	c.frames.Add(1)
}

func (c *scriptedConn) RemoteAddress() string { return c.address }
func (*scriptedConn) CertifiedName() string   { return "" }
func (*scriptedConn) Release(int)             {}
func (*scriptedConn) Widen(int, int)          {}
func (*scriptedConn) Unsent() int             { return 0 }
func (*scriptedConn) Close()                  {}

// say sends frames, and waits for an answer.
func (n *testNode) say(c *scriptedConn, frames ...[]byte) {
	before := c.frames.Load()
	n.bridge.node.Post(func() {
		for _, frame := range frames {
			decoded, _ := c.decoder.Decode(frame)
			c.handler.Receive(decoded, len(frame))
		}
	})
	for deadline := time.Now().Add(time.Minute); c.frames.Load() == before; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatal("the node did not answer an AMQP client")
		}
	}
}

func (n *testNode) connect(port int, user, vhost string) *scriptedConn {
	c := &scriptedConn{address: fmt.Sprint("192.0.2.7:", port)}
	n.bridge.node.Post(func() { n.bridge.node.Operator().AMQP.Accept(c) })
	n.say(c, []byte(amqp091.ProtocolHeader))
	n.say(c, amqp091.AppendMethod(nil, 0, &amqp091.ConnectionStartOK{
		Mechanism: "PLAIN", Response: "\x00" + user + "\x00password of " + user, Properties: amqp091.Table{{Name: "connection_name", Value: "of " + user}},
	}))
	n.say(c, amqp091.AppendMethod(nil, 0, &amqp091.ConnectionTuneOK{ChannelMax: 9, FrameMax: 8192}), amqp091.AppendMethod(nil, 0, &amqp091.ConnectionOpen{Vhost: vhost}))
	return c
}

func (n *testNode) expectSame(code int, as login, call, body, want string) {
	n.t.Helper()
	var got, wanted any
	text := n.expect(code, as, call, body)
	if json.Unmarshal([]byte(text), &got) != nil || json.Unmarshal([]byte(want), &wanted) != nil || !reflect.DeepEqual(got, wanted) {
		n.t.Errorf("%s gave\n%s, want\n%s", call, text, want)
	}
}

func TestAUserSeesAndClosesOnlyItsOwnConnections(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Required)
	for _, name := range []string{"ann", "ben"} {
		n.addUser(name)
		n.expect(200, root, "POST "+GrantsPath, `{"user":"`+name+`","vhost":"/"}`)
	}
	ann := n.connect(1, "ann", "/")
	n.connect(2, "ben", "/")
	const list = "GET /api/connections/?columns=name,client_properties.connection_name"
	n.expectSame(200, user("ann"), list, "", `[{"name":"192.0.2.7:1 -> tercet@1","client_properties":{"connection_name":"of ann"}}]`)
	n.expect(403, user("ben"), "DELETE "+subjectConnection, "")
	n.expect(204, func(r *http.Request) { user("ann")(r); r.Header.Set("X-Reason", "for a test") }, "DELETE "+subjectConnection, "")
	n.expect(404, root, "DELETE "+subjectConnection, "")
	n.expectSame(200, root, "GET /api/connections?columns=user", "", `[{"user":"ben"}]`)
	if heard, _ := ask(n.bridge, func() string { return string(ann.heard) }); !strings.Contains(heard, "\x01\x40\x1eCONNECTION_FORCED - for a test") {
		t.Errorf("the client heard %q", heard)
	}
	if log, _ := ask(n.bridge, n.audit.String); strings.Count(log, `msg="closed connections" audit=change user=ann`) != 1 {
		t.Error(log)
	}
}

func TestRabbitMQsParametersAndErrors(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Required)
	for i, name := range []string{"b.1", "a/2", "B%3"} {
		call, body := "PUT /api/queues/%2f/"+url.PathEscape(name), fmt.Sprintf(`{"durable":true,"arguments":{"x-max-length":%d}}`, 9+i)
		n.expect(201, root, call, body)
		n.expect(204, root, call, body)
	}
	n.expect(201, root, "POST /api/bindings/%2F/e/amq.topic/q/b.1", `{"routing_key":"k.#"}`)
	const page = `"page":1,"page_size":100,"total_count":3`
	for call, want := range map[string]string{
		"queues/%2F?columns=name&sort=arguments.x-max-length&sort_reverse=true": `[{"name":"B%3"},{"name":"a/2"},{"name":"b.1"}]`,
		"queues?page=1&name=.&columns=name":                                     `{"items":[{"name":"b.1"}],"item_count":1,"filtered_count":1,"page_count":1,` + page + `}`,
		"queues?page=1&name=none":                                               `{"items":[],"item_count":0,"filtered_count":0,"page_count":0,` + page + `}`,
		"queues/%2F?page=2&page_size=1&use_regex=true&pagination=false&name=^b&columns=name": `{"items":[{"name":"b.1"}],
			"item_count":1,"filtered_count":2,"page_count":2,"page":2,"page_size":1,"total_count":3}`,
		"queues/%2F/a%2F2?columns=node,messages,message_stats.publish_details.rate,arguments,none.none": `{"node":"tercet@1","messages":0,
			"message_stats":{"publish_details":{"rate":0}},"arguments":{"x-max-length":10,"x-queue-type":"classic"}}`,
		"queues/%2F/b.1/bindings?columns=source,routing_key": `[{"source":"","routing_key":"b.1"},{"source":"amq.topic","routing_key":"k.#"}]`,
		"exchanges/%2F/amq.default?columns=name,type":        `{"name":"","type":"direct"}`,
		"overview?columns=object_totals.queues":              `{"object_totals":{"queues":3}}`,
		"queues/other":                                       `[]`,
	} {
		n.expectSame(200, root, "GET /api/"+call, "", want)
	}
	for _, c := range []struct {
		code                   int
		call, body, word, says string
	}{
		{404, "GET /api/queues/%2F/none", "", "Object Not Found", "none"},
		{404, "DELETE /api/queues/%2F/none", "", "Object Not Found", "none"},
		{404, "GET /api/exchanges/%2F/amq", "", "Object Not Found", "amq"},
		{404, "POST /api/bindings/%2F/e/none/q/b.1", "{}", "Object Not Found", "no exchange 'none'"},
		{400, "PUT /api/queues/%2F/b.1", "{}", "bad_request", "inequivalent arg 'durable'"},
		{400, "PUT /api/queues/%2F/c", "[]", "bad_request", "JSON object"},
		{400, "PUT /api/queues/%2F/%0A", "", "bad_request", "no name"},
		{400, "PUT /api/queues/%2F/" + strings.Repeat("q", 256), "", "bad_request", "255 bytes"},
		{403, "PUT /api/queues/%2F/amq.rabbitmq.reply-to", "", "not_authorised", "reserved prefix"},
		{403, "DELETE /api/exchanges/%2F/amq.default", "", "not_authorised", "default exchange"},
		{400, "GET /api/queues?page=2", "", "page_out_of_range", "1 pages"},
		{400, "GET /api/queues?page=1&page_size=501", "", "invalid_pagination_parameters", "500"},
		{400, "GET /api/queues?page=1&use_regex=true&name=(", "", "bad_request", "missing closing )"},
		{501, "GET /api/policies", "", "not_implemented", "does not serve GET"},
		{501, "PUT /api/vhosts/new", "", "not_implemented", "does not serve PUT"},
		{501, "DELETE /api/queues/%2F//contents", "", "not_implemented", "does not serve"},
	} {
		var refusal rabbitRefusal
		if _ = json.Unmarshal([]byte(n.expect(c.code, root, c.call, c.body)), &refusal); refusal.Error != c.word || !strings.Contains(refusal.Reason, c.says) {
			t.Errorf("%s gave %+v", c.call, refusal)
		}
	}
	n.expectSame(401, nobody, "GET /api/overview", "", `{"error":"not_authorized","reason":"a login is required"}`)
}
