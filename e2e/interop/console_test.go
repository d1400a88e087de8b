package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

// The script in clients/browser looks for these.
const (
	htmlBody  = `<img src=x onerror="document.title=1"><b>bold</b><script>document.title=1</script>`
	htmlQueue = "<i>mail</i> #1/50%"

	manyDeadLetters = 130
)

func TestConsole(t *testing.T) {
	t.Parallel()
	secretFile, auditLog := newSecret(t), filepath.Join(t.TempDir(), "audit")
	r, open := newTercetRig(t, 3, "--secret-file", secretFile, "--audit-log", auditLog), newTercetRig(t, 1)
	for name, password := range map[string]string{"guest": "guest", "alice": "pässword of alice"} {
		r.retry(func() error {
			_, err := r.tercetAt(r.cluster.Nodes[0], password, "user", "add", name, "--admin", "--secret-file", secretFile)
			return err
		})
	}
	r.stageLaggingGroup()
	l := r.stageDeadLetters()

	script := exec.Command("node", filepath.Join(cache, "browser/console.js"), r.cluster.Nodes[1].URL(), open.cluster.Nodes[0].URL())
	r.runChecklists([]checklist{{"chromium", "no-complaints", func(handle handler) *driver {
		return r.startProgram("chromium", script, handle)
	}}}, nil)

	l.holds(htmlQueue, "second try")
	l.holds("dead", "stays dead")
	audit, err := os.ReadFile(auditLog)
	r.must(err)
	same(r, "the logins of the browser's user", strings.Count(string(audit), `"audit":"login","user":"alice"`), 1)
}

// stageLaggingGroup leaves the group billing 40 messages behind, and the group audit at the end.
func (r *rig) stageLaggingGroup() {
	client, err := r.cluster.Client(kgo.SASL(plain.Auth{User: "guest", Pass: "guest"}.AsMechanism()), kgo.DefaultProduceTopic("orders"))
	r.must(err)
	defer client.Close()
	admin := kadm.NewClient(client)
	_, err = admin.CreateTopic(r.Context(), 1, 3, nil, "orders")
	r.must(err)
	var records []*kgo.Record
	for order := range 39 {
		records = append(records, kgo.StringRecord(fmt.Sprintf(`{"order":%d,"id":9007199254740993}`, order)))
	}
	records = append(records, &kgo.Record{
		Key: []byte(htmlBody), Value: []byte(htmlBody), Headers: []kgo.RecordHeader{{Key: htmlBody, Value: []byte(htmlBody)}},
	})
	r.must(client.ProduceSync(r.Context(), records...).FirstErr())
	for group, at := range map[string]int64{"billing": 0, "audit": 40} {
		var offsets kadm.Offsets
		offsets.AddOffset("orders", 0, at, -1)
		r.retry(func() error { return admin.CommitAllOffsets(r.Context(), group, offsets) })
	}
}

func (r *rig) stageDeadLetters() *line {
	l := r.connect(r.cluster.Nodes[0].AMQPAddress()).confirming()
	l.declare("dead", nil)
	l.declare(htmlQueue, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	r.must(l.ExchangeDeclare("shop", "topic", true, false, false, false, nil))
	l.bind(htmlQueue, "shop", "order.#", nil)
	for _, body := range []string{"stays dead", "second try"} {
		l.publish("shop", "order.paid", text(body))
		r.must(l.get(htmlQueue).Reject(false))
	}
	l.awaitReady("dead", 2)

	l.declare("expired", nil)
	l.declare("brief", amqp.Table{"x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "expired"})
	for range manyDeadLetters {
		l.post("", "brief", text("too late"))
	}
	l.awaitReady("expired", manyDeadLetters)
	return l
}
