package admin

import (
	"strings"
	"testing"

	"tercet/node"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/exchange"
)

var topicRequests = resourceTable{
	prepare: bindSubjects,
	rows: []resourceRow{
		{pattern: "POST /api/v1/topics", body: `{"name":"subject"}`},
		{pattern: "GET /api/v1/topics", filters: true},
		{pattern: "GET /api/v1/topics/{name}", call: "GET /api/v1/topics/subject"},
		{pattern: "PATCH /api/v1/topics/{name}", call: "PATCH /api/v1/topics/subject", body: `{"partitions":9}`},
		{pattern: "DELETE /api/v1/topics/{name}", call: "DELETE /api/v1/topics/subject"},
		{pattern: "GET /api/v1/exchanges", filters: true},
		{pattern: "GET /api/v1/bindings", filters: true},
		{pattern: "POST /api/v1/exchanges/{vhost}/{name}/route", call: "POST /api/v1/exchanges/%2F/subject/route", body: `{"key":"k"}`},
	},
}

// bindSubjects makes the fanout exchange "subject", which reaches the queues "subject-a" and "subject-b".
func bindSubjects(n *testNode) {
	source := exchange.Name{Vhost: "/", Name: "subject"}
	changes := []controller.Topology{{CreateExchange: &exchange.Exchange{Name: source, Type: exchange.Fanout, Durable: true}}}
	for _, name := range []string{"subject-a", "subject-b"} {
		changes = append(changes, controller.Topology{CreateQueue: &controller.QueueSpec{Name: exchange.Name{Vhost: "/", Name: name}, Lanes: 1, Durable: true}},
			controller.Topology{Bind: &exchange.Binding{Source: source, Destination: name}})
	}
	for _, change := range changes {
		_, err := await(n.bridge, func(reply func(any, error)) {
			n.bridge.node.Broker().ChangeTopology(change, func(err error) { reply(nil, err) })
		})
		if err != nil {
			n.t.Fatal(err)
		}
	}
}

func (n *testNode) says(code int, as login, call, body, want string) {
	n.t.Helper()
	if got := n.expect(code, as, call, body); !strings.Contains(got, want) {
		n.t.Errorf("%s %s gave %.600s, want %s", call, body, got, want)
	}
}

func TestTopicChangesAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Open)
	const create, orders = "POST " + api.TopicsPath, api.TopicsPath + "/orders"
	n.says(200, nobody, create, `{"name":"orders","partitions":2,"configs":{"retention.ms":"5000"}}`, `"partitions":2,"replication_factor":1`)
	for _, row := range []struct {
		code             int
		call, body, want string
	}{
		{409, create, `{"name":"orders"}`, "already exists"},
		{400, create, `{"name":"a/b"}`, "may hold only"},
		{400, create, `{"name":".."}`, "cannot be"},
		{400, create, `{"name":"__consumer_offsets"}`, "only shows where groups are"},
		{400, create, `{"name":"x","partitions":10001}`, "outside 1 to 10000"},
		{400, create, `{"name":"x","replication_factor":2}`, "the number of nodes"},
		{400, create, `{"name":"x","configs":{"retention":"1"}}`, "invalid topic config"},
		{404, "GET " + api.TopicsPath + "/%2E%2E", "", "no such topic"},
		{404, "DELETE " + api.TopicsPath + "/x", "", "no such topic"},
		{400, "GET " + api.TopicsPath + "?sort=lag", "", "only groups and queues"},
		{400, "PATCH " + orders, `{}`, "give a number of partitions"},
		{400, "PATCH " + orders, `{"set":{"retention.ms":"1"},"reset":["retention.ms"]}`, "both set and reset"},
		// Neither half of these is made.
		{400, "PATCH " + orders, `{"partitions":1,"set":{"retention.ms":"1"}}`, "outside 3 to"},
		{400, "PATCH " + orders, `{"partitions":3,"set":{"retention.ms":"soon"}}`, "retention.ms"},
		{200, "GET " + orders, "", `"partitions":2,`},
		{200, "GET " + orders, "", `{"name":"retention.ms","value":"5000","default":false}`},
		{200, "PATCH " + orders, `{"partitions":1500,"reset":["retention.ms"]}`, `"partitions":1500`},
		{200, "GET " + orders, "", `{"name":"retention.ms","value":"604800000","default":true}`},
		{200, "GET " + api.TopicsPath + "?match=ORD", "", `"unavailable":0}],"total":1`},
		{200, "GET " + api.TopicsPath + "?offset=1", "", `{"topics":[],"total":1}`},
	} {
		n.says(row.code, nobody, row.call, row.body, row.want)
	}
}

func TestTopicsAndExchangesShowOnlyWhatIsAllowed(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Required)
	bindSubjects(n)
	n.addUser("ann")
	ann := user("ann")
	const orders, route = api.TopicsPath + "/orders", "POST " + api.ExchangesPath + "/%2F/subject/route"
	n.expect(200, root, "POST "+api.TopicsPath, `{"name":"orders","partitions":1}`)
	n.expect(200, root, "PATCH "+RulesPath, `{"add":[{"user":"ann","host":"*","kind":"topic","match":"literal","name":"orders","action":"alter"}]}`)
	n.says(200, ann, "GET "+orders, "", `"configs":[]`)
	n.says(403, ann, "PATCH "+orders, `{"partitions":2,"set":{"retention.ms":"1"}}`, "alter-configs")
	n.says(200, ann, "PATCH "+orders, `{"partitions":2}`, `"partitions":2`)

	n.expect(200, root, "POST "+GrantsPath, `{"user":"ann","vhost":"/","read":"^subject(-a)?$"}`)
	n.says(200, ann, "GET "+api.ExchangesPath, "", `"total":1`)
	n.says(200, ann, "GET "+api.BindingsPath, "", `"destination":"subject-a","destination_type":"queue","key":""}],"total":1`)
	n.says(200, ann, route, `{}`, `{"destinations":[{"kind":"queue","vhost":"/","name":"subject-a"}],"hidden":1`)
	n.says(400, ann, route, `{"key":"`+strings.Repeat("k", 256)+`"}`, "at most 255 bytes")
	n.says(404, root, "POST "+api.ExchangesPath+"/other/subject/route", `{}`, "there is no exchange")

	audit, _ := ask(n.bridge, n.audit.String)
	if !strings.Contains(audit, `"created a topic"`) || !strings.Contains(audit, `"added partitions"`) {
		t.Errorf("the audit log has %s", audit)
	}
}

func TestARouteDoesNotTellWhetherAHiddenTopicExists(t *testing.T) {
	t.Parallel()
	const route = "POST " + api.ExchangesPath + "/%2F/tercet.topics/route"
	n := startNodeWith(t, auth.Required, func(config *node.Config, _ *node.Env) { config.AutoCreateTopics = false })
	n.expect(200, root, "POST "+api.TopicsPath, `{"name":"secrets"}`)
	n.addUser("ann")
	n.expect(200, root, "POST "+GrantsPath, `{"user":"ann","vhost":"/","write":".*"}`)
	n.says(200, user("ann"), route, `{"key":"absent"}`, n.expect(200, user("ann"), route, `{"key":"secrets"}`))
	n.says(200, root, route, `{"key":"absent"}`, `{"destinations":[],"hidden":0,"notes":[]}`)
}

func TestARouteTakesHeadersThatAMQPCouldNotCarry(t *testing.T) {
	t.Parallel()
	const route = "POST " + api.ExchangesPath + "/%2F/amq.headers/route"
	n := startNode(t, auth.Required)
	n.expect(201, root, "PUT /api/queues/%2F/q", "")
	n.expect(201, root, "POST /api/bindings/%2F/e/amq.headers/q/q", `{"arguments":{"h":1}}`)
	for _, value := range []string{`{"` + strings.Repeat("n", 300) + `":1}`, strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "null", "1e300"} {
		n.says(200, root, route, `{"typed_headers":{"h":`+value+`,"BCC":[]}}`, `"destinations":[]`)
	}
}
