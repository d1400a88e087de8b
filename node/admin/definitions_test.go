package admin

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"tercet/node/amqp091"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/definitions"
)

func rabbitExport(t *testing.T, suffix string) string {
	text, err := os.ReadFile("../definitions/testdata/rabbitmq-4.2.5" + suffix + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (n *testNode) importAs(as login, query, file string) (report api.Imported) {
	n.t.Helper()
	if err := json.Unmarshal([]byte(n.expect(200, as, "POST "+api.DefinitionsPath+query, file)), &report); err != nil {
		n.t.Fatal(err)
	}
	return report
}

func withPassword(name, password string) login {
	return func(r *http.Request) { r.SetBasicAuth(name, password) }
}

func TestRabbitMQsExportImportsOnceAndSaysWhatItCannot(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Required)
	report := n.importAs(root, "", rabbitExport(t, ""))
	want := []string{
		"global_parameters  owner false: no global parameters",
		"parameters shop cap (operator_policy) false: no parameters",
		"parameters shop limits (vhost-limits) false: no parameters",
		"policies shop short false: no policies",
		"topic_permissions shop bob (orders) false: may use any key",
		"vhosts  shop true: x-queue-type=quorum",
		"vhosts  shop true: no description",
		"exchanges / random false: unknown exchange type 'x-local-random'",
		"queues / reports true: no effect: x-queue-mode",
		`bindings / random -> reports, key "" false: no exchange 'random'`,
		"permissions shop erin false: unsupported Perl syntax",
		"users  bob true: limits",
		"users  carol true: monitoring",
		"users  dave true: rabbit_password_hashing_md5",
		"users  erin true: no password",
		"users  guest false: its password is guest",
	}
	if report.Applied != 26 || report.Unchanged != 5 || len(report.Skipped) != len(want) {
		t.Fatalf("%+v", report)
	}
	for i, s := range report.Skipped {
		if item, reason, _ := strings.Cut(want[i], ": "); fmt.Sprint(s.Section, " ", s.Vhost, " ", s.Name, " ", s.Partly) != item || !strings.Contains(s.Reason, reason) {
			t.Errorf("got %+v, want %s", s, want[i])
		}
	}
	n.expectSame(200, user("alice"), "GET /api/whoami", "", `{"name":"alice","tags":["administrator"]}`)
	n.expectSame(200, withPassword("carol", "pässword of carol"), "GET /api/vhosts?columns=name", "", `[{"name":"shop"}]`)
	n.expect(201, user("bob"), "PUT /api/queues/shop/orders.us", "")
	n.expect(403, user("bob"), "PUT /api/queues/shop/payments", "")
	for _, wrong := range []login{user("carol"), user("dave"), withPassword("erin", ""), withPassword("guest", "guest")} {
		n.expect(401, wrong, "GET /api/whoami", "")
	}

	n.connect(1, "bob", "shop")
	if again := n.importAs(user("alice"), "", rabbitExport(t, "")); again.Applied != 0 || !slices.Equal(again.Skipped, report.Skipped) {
		t.Errorf("a second import gave %+v", again)
	}
	n.expectSame(200, root, "GET /api/connections?columns=user", "", `[{"user":"bob"}]`)
	n.expect(200, root, "PATCH "+UsersPath+"/bob", `{"password":"another"}`)
	n.expect(401, user("bob"), "GET /api/whoami", "")

	log, _ := ask(n.bridge, n.audit.String)
	if !strings.Contains(log, `set user \"carol\", admin=false, new RABBITMQ-SHA-512`) || !strings.Contains(log, "queue=orders.eu") || strings.Contains(log, "AXvHV2NQ") {
		t.Error(log)
	}
}

func TestAnExportHasNoSecretAndMakesTheSameClusterAgain(t *testing.T) {
	t.Parallel()
	first, second := startNode(t, auth.Required), startNode(t, auth.Required)
	first.importAs(root, "", rabbitExport(t, ""))
	first.addUser("frank")
	first.expect(200, root, "POST "+UsersPath+"/frank/key", "")
	first.expect(200, root, "PATCH "+RulesPath, `{"add":[`+clusterRule("frank", auth.Alter, `,"deny":true`)+`]}`)
	first.expect(201, root, "PUT /api/exchanges/%2F/later", `{"type":"x-delayed-message","arguments":{"x-delayed-type":"topic"}}`)
	c := first.connect(1, "alice", "/")
	for _, m := range []amqp091.Method{
		&amqp091.ChannelOpen{}, &amqp091.QueueDeclare{Queue: "mine", Exclusive: true}, &amqp091.QueueBind{Queue: "mine", Exchange: "later"},
		&amqp091.QueueBind{Queue: "reports", Exchange: "documents", Arguments: amqp091.Table{{Name: "pages", Value: int32(3)}}},
	} {
		first.say(c, amqp091.AppendMethod(nil, 1, m))
	}

	file := first.expect(200, root, "GET /api/definitions", "")
	rest, omitted, _ := strings.Cut(file, `,"omitted":`)
	if omitted != `["passwords: 4","RocketMQ keys: 1","rules that are not vhost permissions, such as denials: 1"]}`+"\n" ||
		strings.Count(file, `"password_hash":""`) != 6 || strings.Contains(file, "mine") || !strings.Contains(file, `"pages":3`) {
		t.Error(file)
	}
	if report := first.importAs(root, "", file); report.Applied != 0 {
		t.Errorf("its own export changed the cluster: %+v", report)
	}
	first.expect(200, user("frank"), "GET /api/whoami", "")
	if report := second.importAs(root, "", file); len(report.Skipped) != 6 || report.Skipped[0].Section != definitions.Users {
		t.Errorf("%+v", report)
	}
	if again := second.expect(200, root, "GET /api/definitions", ""); again != rest+"}\n" {
		t.Errorf("got %s, want %s", again, rest)
	}

	if report := second.importAs(root, "?vhost=copy", rabbitExport(t, "-shop")); report.Applied != 10 {
		t.Errorf("%+v", report)
	}
	second.expectSame(200, root, "GET /api/definitions/copy", "", first.expect(200, root, "GET /api/definitions/shop", ""))
}

func TestAnImportLeavesWhatConflictsAndHasLimits(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Optional)
	n.expect(401, nobody, "POST /api/definitions", `{"queues":[]}`)
	n.expect(401, nobody, "GET /api/definitions", "")
	n.expect(201, nobody, "PUT /api/queues/%2F/q0", "")
	n.expect(200, root, "POST "+UsersPath, `{"name":"boss","password":"password of boss","admin":true}`)
	queues, users := make([]string, 300), make([]string, 200)
	for i := range queues {
		queues[i] = fmt.Sprintf(`{"name":"q%d","vhost":"/"}`, i)
	}
	for i := range users {
		users[i] = fmt.Sprintf(`{"name":"u%d"}`, i)
	}
	report := n.importAs(user("boss"), "", `{"users":[{"name":"boss","password":"new"},`+strings.Join(users, ",")+`],"queues":[`+strings.Join(queues, ",")+`]}`)
	if report.Applied != 500 || !strings.Contains(report.Skipped[0].Reason, "inequivalent arg 'durable'") {
		t.Errorf("%.300v", fmt.Sprint(report))
	}
	n.expectSame(200, root, "GET /api/queues/%2F/q0?columns=durable", "", `{"durable":false}`)
	n.expectSame(200, withPassword("boss", "new"), "GET /api/whoami", "", `{"name":"boss","tags":["management"]}`)

	n.expect(413, root, "POST /api/definitions", strings.Repeat(" ", definitions.MaxBytes+1))
	n.expect(413, root, "POST /api/definitions", `{"queues":[`+strings.Repeat("0,", definitions.MaxItems)+`0]}`)
	n.expect(400, root, "POST /api/definitions", `{"queues":[{"name":"early","vhost":"/"}`)
	n.expect(404, root, "GET /api/queues/%2F/early", "")
}

// RabbitMQ keeps such a hash for a user who is to log in by certificate, and refuses every empty password.
func TestTheHashOfAnEmptyPasswordLetsNobodyIn(t *testing.T) {
	t.Parallel()
	n := startNode(t, auth.Required)
	digest := sha256.Sum256([]byte("salt"))
	hash := base64.StdEncoding.EncodeToString(append([]byte("salt"), digest[:]...))
	report := n.importAs(root, "", `{"users":[{"name":"robot","tags":"administrator","password_hash":"`+hash+`"}]}`)
	if report.Applied != 1 || len(report.Skipped) != 1 || !strings.Contains(report.Skipped[0].Reason, "empty password") {
		t.Errorf("%+v", report)
	}
	n.expect(401, withPassword("robot", ""), "GET /api/whoami", "")
}
