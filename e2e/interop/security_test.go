package interop

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"tercet/e2e/cluster"
	"tercet/transport/testca"
)

const (
	// Alice may do anything with any topic but the closed one.
	openTopic, closedTopic = "open", "closed"

	alice, alicePassword, adminPassword = "alice", "correct-horse-battery", "staple-of-the-admin"
)

// A vault is a cluster with a secret and TLS.
type vault struct {
	*rig
	ca, node, alice      testca.Identity
	secretFile, auditLog string
}

func TestSecurity(t *testing.T) {
	v := newVault(t)
	v.run(adminPassword, "user", "add", "admin", "--admin")
	v.run(alicePassword, "user", "add", alice)
	v.run("", "acl", "allow", alice, "read,write", "--topic", "*")
	v.run("", "acl", "allow", alice, "read", "--group", "*")
	v.run("", "acl", "deny", alice, "read,write", "--topic", closedTopic)
	v.run("", "acl", "grant", alice, ".*", ".*", ".*")
	var key struct {
		Secret string `json:"secret_key"`
	}
	v.must(json.Unmarshal(v.run("", "user", "key", alice, "--json"), &key))

	admin := kadm.NewClient(v.kafka(v.rig, v.ca.Client(), kgo.SASL(plain.Auth{User: "admin", Pass: adminPassword}.AsMechanism())))
	for _, name := range []string{openTopic, closedTopic} {
		_, err := admin.CreateTopic(t.Context(), 3, 3, nil, name)
		v.must(err)
	}

	configs, err := admin.DescribeBrokerConfigs(t.Context(), 1)
	v.must(err)
	if !slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool { return c.MaybeValue() == "SASL_SSL://"+v.cluster.Brokers()[0] }) {
		v.Error("the node does not describe its listener as SASL_SSL")
	}

	subtest(t, "franz-go", v.checkFranzGo)
	subtest(t, "amqp091-go", v.checkAMQP)
	lists := []checklist{{"kafka-java", "closed-topic", func(handle handler) *driver {
		return v.startProgram("kafka-java", v.jvm("java", "Logins", v.bootstrap(), alice, alicePassword, v.ca.Cert), handle)
	}}}
	for _, client := range rocketClients {
		args := []string{"login", v.cluster.NameServers(), alice, key.Secret}
		if client.mainClass != "" {
			client.mainClass, args = "Logins", append(args, v.ca.Cert)
		}
		lists = append(lists, checklist{"rocketmq-" + client.name, "closed-topic", func(handle handler) *driver {
			return client.start(v.rig, handle, args...)
		}})
	}
	v.runChecklists(lists, nil)

	ends, err := admin.ListEndOffsets(t.Context(), closedTopic)
	v.must(errors.Join(err, ends.Error()))
	for partition := range int32(3) {
		if end, found := ends.Lookup(closedTopic, partition); !found || end.Offset != 0 {
			v.Errorf("partition %d of the closed topic ends at %+v", partition, end)
		}
	}
	v.checkLogs(key.Secret)
}

func newVault(t *testing.T) *vault {
	skipUnlessTercet(t)
	ca := testca.New(t, "ca")
	v := &vault{
		ca: ca, node: ca.Issue("node"), alice: ca.Issue(alice),
		secretFile: newSecret(t), auditLog: filepath.Join(t.TempDir(), "audit"),
	}
	v.rig = layOutRig(t, cluster.Tercet{Binary: *binary, TLS: ca.Client(), Flags: []string{
		"--secret-file", v.secretFile, "--tls-cert", v.node.Cert, "--tls-key", v.node.Key, "--tls-client-ca", ca.Cert,
		"--log-level", "debug", "--audit-log", v.auditLog,
	}}, 3)
	v.startNodes()
	return v
}

// run runs a command as root, and returns its output.
func (v *vault) run(input string, args ...string) []byte {
	v.Helper()
	cmd := exec.Command(*binary, append(args, "--server", v.cluster.Nodes[0].URL(), "--tls-ca", v.ca.Cert, "--secret-file", v.secretFile)...)
	var complaint strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaint
	output, err := cmd.Output()
	if err != nil {
		v.Fatalf("%q: %v: %s", args, err, &complaint)
	}
	return output
}

func (v *vault) kafka(r *rig, config *tls.Config, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(v.cluster.Brokers()...), kgo.DialTLSConfig(config))...)
	r.must(err)
	r.Cleanup(client.Close)
	return client
}

func (v *vault) checkFranzGo(t *testing.T) {
	r := &rig{T: t, cluster: v.cluster}
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	defer cancel()
	use := func(name string, config *tls.Config, options ...kgo.Opt) {
		client := v.kafka(r, config, append(options, kgo.ConsumeTopics(openTopic))...)
		if err := client.ProduceSync(ctx, &kgo.Record{Topic: openTopic, Value: []byte(name)}).FirstErr(); err != nil {
			r.Fatalf("%s: %v", name, err)
		}
		for found := false; !found; {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				r.Fatalf("%s: %v", name, err)
			}
			found = slices.ContainsFunc(fetches.Records(), func(r *kgo.Record) bool { return string(r.Value) == name })
		}
		written := client.ProduceSync(ctx, &kgo.Record{Topic: closedTopic}).FirstErr()
		read := v.kafka(r, config, append(options, kgo.ConsumeTopics(closedTopic))...).PollFetches(ctx).Err()
		if !errors.Is(written, kerr.TopicAuthorizationFailed) || !errors.Is(read, kerr.TopicAuthorizationFailed) {
			r.Errorf("%s: writing the closed topic gives %v, and reading it %v", name, written, read)
		}
	}
	mechanisms := func(password string) []sasl.Mechanism {
		hashed := scram.Auth{User: alice, Pass: password}
		return []sasl.Mechanism{plain.Auth{User: alice, Pass: password}.AsMechanism(), hashed.AsSha256Mechanism(), hashed.AsSha512Mechanism()}
	}
	for _, mechanism := range mechanisms(alicePassword) {
		use(mechanism.Name(), v.ca.Client(), kgo.SASL(mechanism))
	}
	use("certificate", v.ca.Client(v.alice))

	for _, mechanism := range mechanisms("wrong-" + alicePassword) {
		if err := v.kafka(r, v.ca.Client(), kgo.SASL(mechanism)).Ping(ctx); !errors.Is(err, kerr.SaslAuthenticationFailed) {
			r.Errorf("%s with a wrong password gives %v", mechanism.Name(), err)
		}
	}
	for name, config := range map[string]*tls.Config{
		"no login": v.ca.Client(), "nobody's certificate": v.ca.Client(v.ca.Issue("nobody")),
		"another CA's certificate": v.ca.Client(testca.New(t, "ca").Issue(alice)),
	} {
		if _, err := kadm.NewClient(v.kafka(r, config, kgo.RequestRetries(0))).ListTopics(ctx); err == nil {
			r.Errorf("%s is enough to list the topics", name)
		}
	}
}

func (v *vault) checkAMQP(t *testing.T) {
	r := &rig{T: t, cluster: v.cluster}
	dial := func(login amqp.Authentication, config *tls.Config) (*amqp.Connection, error) {
		return amqp.DialConfig("amqps://"+v.cluster.Nodes[1].AMQPAddress(), amqp.Config{SASL: []amqp.Authentication{login}, TLSClientConfig: config})
	}
	refused := func(err error) bool {
		refusal, ok := errors.AsType[*amqp.Error](err)
		return ok && refusal.Code == amqp.AccessRefused
	}
	for login, config := range map[amqp.Authentication]*tls.Config{
		&amqp.PlainAuth{Username: alice, Password: alicePassword}: v.ca.Client(),
		&amqp.ExternalAuth{}: v.ca.Client(v.alice),
	} {
		name := "amqp-" + login.Mechanism()
		conn, err := dial(login, config)
		r.must(err)
		defer conn.Close()
		channel := func() *amqp.Channel {
			ch, err := conn.Channel()
			r.must(err)
			return ch
		}
		subscribe := func(topic string) error {
			_, err := channel().QueueDeclare(name+"-"+topic, true, false, false, false, amqp.Table{"x-topic": topic})
			return err
		}
		publish := func(topic string) error {
			ch := channel()
			closed := ch.NotifyClose(make(chan *amqp.Error, 1))
			r.must(ch.Confirm(false))
			confirm, err := ch.PublishWithDeferredConfirm(topicsExchange, topic, false, false, amqp.Publishing{Body: []byte(name)})
			if err == nil && confirm.Wait() {
				return nil
			}
			_ = ch.Close()
			return <-closed
		}

		r.must(errors.Join(subscribe(openTopic), publish(openTopic)))
		ch := channel()
		r.retry(func() error {
			for {
				if got, found, err := ch.Get(name+"-"+openTopic, true); !found {
					return errors.Join(err, errors.New("the message has not come"))
				} else if string(got.Body) == name {
					return nil
				}
			}
		})
		if written, read := publish(closedTopic), subscribe(closedTopic); !refused(written) || !refused(read) {
			r.Errorf("%s: writing the closed topic gives %v, and reading it %v", name, written, read)
		}
	}

	if _, err := dial(&amqp.PlainAuth{Username: alice, Password: "wrong-" + alicePassword}, v.ca.Client()); !refused(err) {
		r.Errorf("a wrong password gives %v", err)
	}
	if _, err := dial(&amqp.ExternalAuth{}, v.ca.Client(v.ca.Issue("nobody"))); !refused(err) {
		r.Errorf("nobody's certificate gives %v", err)
	}
}

// checkLogs also finds the wrong passwords and keys, since they contain the right ones.
func (v *vault) checkLogs(key string) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		v.must(err)
		return string(text)
	}
	var logs string
	for _, node := range v.cluster.Nodes {
		v.must(node.Stop())
		logs += node.Log()
	}
	audit := read(v.auditLog)
	if !strings.Contains(logs, "msg=stopped") || !strings.Contains(audit, alice) {
		v.Fatalf("the logs are not whole:\n%s", audit)
	}
	for name, secret := range map[string]string{
		"alice's password": alicePassword, "the admin's password": adminPassword, "alice's RocketMQ key": key,
		"the cluster's secret": strings.TrimSpace(read(v.secretFile)), "the TLS key": strings.Split(read(v.node.Key), "\n")[2],
	} {
		if strings.Contains(logs+audit, secret) {
			v.Errorf("%s is in a log", name)
		}
	}
}
