package interop

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"tercet/e2e/cluster"
)

// rabbitDefinitions is an export of RabbitMQ's. Alice is its administrator, and Carol's password is hashed by SHA-512.
const rabbitDefinitions = "../../node/definitions/testdata/rabbitmq-4.2.5.json"

var rabbitPasswords = map[string]string{"alice": "password of alice", "bob": "password of bob", "carol": "pässword of carol"}

// TestManagement moves RabbitMQ's definitions into three nodes, and then uses them as its clients and tools would.
func TestManagement(t *testing.T) {
	t.Parallel()
	secret := newSecret(t)
	r := newTercetRig(t, 3, "--secret-file", secret)
	nodes := r.cluster.Nodes
	output, err := r.tercetAt(nodes[0], "", "definitions", "import", rabbitDefinitions, "--secret-file", secret)
	if err == nil || !strings.HasPrefix(output, "Applied 26 items") || !strings.Contains(output, "there are no policies") {
		t.Fatal(output, err)
	}
	exported := r.tercet("definitions", "export", "--secret-file", secret)
	if _, err = r.tercetAt(nodes[1], exported, "definitions", "import", "-", "--secret-file", secret); err == nil || !strings.Contains(err.Error(), "--yes") {
		t.Errorf("an import over users that exist gave %v", err)
	}
	if output, _ = r.tercetAt(nodes[1], exported, "definitions", "import", "-", "--yes", "--secret-file", secret); !strings.HasPrefix(output, "Applied 0 items") {
		t.Error(output)
	}
	r.checkImportedKafkaLogins()
	r.checkImportedQueues()
}

// manage calls a management route as Alice.
func (r *rig) manage(node *cluster.Node, call string, code int, answer any) error {
	method, path, _ := strings.Cut(call, " ")
	request, err := http.NewRequestWithContext(r.Context(), method, node.URL()+"/api/"+path, nil)
	r.must(err)
	request.SetBasicAuth("alice", rabbitPasswords["alice"])
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != code {
		return fmt.Errorf("%s gave %s, want %d", call, response.Status, code)
	}
	if answer == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

func (r *rig) checkImportedKafkaLogins() {
	try := func(mechanism sasl.Mechanism) error {
		client, err := r.cluster.Client(kgo.SASL(mechanism))
		r.must(err)
		defer client.Close()
		return client.Ping(r.Context())
	}
	r.must(try(plain.Auth{User: "carol", Pass: rabbitPasswords["carol"]}.AsMechanism()))
	if err := try(scram.Auth{User: "bob", Pass: rabbitPasswords["bob"]}.AsSha256Mechanism()); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		r.Errorf("SCRAM with an imported password gave %v", err)
	}
}

func (r *rig) checkImportedQueues() {
	nodes := r.cluster.Nodes
	as := func(user string, node *cluster.Node) *line {
		return r.connectWith(node.AMQPAddress(), amqp.Config{
			SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: rabbitPasswords[user]}}, Vhost: "shop",
		})
	}
	bob, carol := as("bob", nodes[0]).confirming(), as("carol", nodes[1])
	for _, body := range []string{"a", "b", "c"} {
		bob.publish("orders", "eu.new", text(body))
	}
	carol.prefetch(1).consume("orders.eu", false, nil).expect("a")

	// These are the fields that KEDA reads.
	type queue struct {
		Messages, Consumers int
		Ready               int `json:"messages_ready"`
		Unacknowledged      int `json:"messages_unacknowledged"`
	}
	r.retry(func() error {
		var one queue
		var page struct{ Items []queue }
		err := cmp.Or(r.manage(nodes[2], "GET queues/shop/orders.eu", 200, &one),
			r.manage(nodes[2], "GET queues/shop?page=1&use_regex=true&pagination=false&page_size=100&name="+url.QueryEscape(`\.(eu|log)$`), 200, &page))
		if got := fmt.Sprint(one, page.Items); err == nil && got != "{3 1 2 1} [{3 1 2 1} {3 0 3 0}]" {
			err = errors.New(got)
		}
		return err
	})
	r.must(r.manage(nodes[2], "DELETE queues/shop/orders.eu?if-empty=true", 400, nil))

	var connections []struct{ Name, Node string }
	r.must(r.manage(nodes[2], "GET connections?sort=user", 200, &connections))
	if len(connections) != 2 || connections[0].Node != "tercet@1" || connections[1].Node != "tercet@2" {
		r.Fatal(connections)
	}
	r.must(r.manage(nodes[2], "DELETE connections/"+url.PathEscape(connections[1].Name), 204, nil))
	carol.closedWith(amqp.ConnectionForced, "Closed via management plugin")
	bob.awaitReady("orders.eu", 3)
	r.must(r.manage(nodes[2], "DELETE queues/shop/orders.eu/contents", 204, nil))
	bob.awaitReady("orders.eu", 0)
}

// awaitCheck waits until a health check has the status "ok" or "failed".
func (r *rig) awaitCheck(node *cluster.Node, check, status string) {
	r.Helper()
	r.retry(func() error {
		var answer struct{ Status string }
		err := r.manage(node, "GET health/checks/"+check, map[string]int{"ok": 200, "failed": 503}[status], &answer)
		if err == nil && answer.Status != status {
			err = fmt.Errorf("%s has the status %q", check, answer.Status)
		}
		return err
	})
}

func TestManagementAsNodesDie(t *testing.T) {
	t.Parallel()
	r := newTercetRig(t, 3)
	nodes := r.cluster.Nodes
	r.connect(nodes[0].AMQPAddress()).declare("orders", nil)
	_, port, _ := strings.Cut(nodes[0].AMQPAddress(), ":")
	for _, check := range []string{"port-listener/" + port, "protocol-listener/amqp,http", "node-is-quorum-critical", "is-in-service"} {
		r.awaitCheck(nodes[0], check, "ok")
	}
	nodes[2].Kill()
	r.awaitCheck(nodes[0], "node-is-quorum-critical", "failed")
	r.awaitCheck(nodes[0], "virtual-hosts", "ok")
	nodes[1].Kill()
	r.awaitCheck(nodes[0], "virtual-hosts", "failed")
	r.awaitCheck(nodes[0], "is-in-service", "failed")
	r.must(r.manage(nodes[0], "GET aliveness-test/%2F", 503, nil))
	var queue map[string]any
	if r.must(r.manage(nodes[0], "GET queues/%2F/orders", 200, &queue)); queue["state"] != "down" || queue["messages"] != nil {
		r.Errorf("a queue with no leader is %v", queue)
	}
}
