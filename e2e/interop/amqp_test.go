package interop

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"tercet/e2e/cluster"
)

const otherVhost = "other"

// notInRabbitMQ are the checks that RabbitMQ 4.2.5 would fail as it is installed.
var notInRabbitMQ = map[string]string{
	"ack-timeout":         "it looks for late acks once a minute",
	"countdowns":          "Celery counts on a prefetch change, with a classic queue",
	"small-frames":        "it takes no frame size under 8192",
	"delayed-exchange":    "it needs a plugin",
	"features-together":   "no queue of its has both priorities and a delivery limit",
	"nested-tables":       "it has no limit on nesting",
	"prefetch-change":     "it fixes a consumer's prefetch at its start",
	"largest-transaction": "it has no limit on a transaction",
	"vhosts":              "it has only the default vhost",
}

// onEachAMQPCluster runs body on one node and on three, or on the RabbitMQ that the flag names.
func onEachAMQPCluster(t *testing.T, body func(r *rig, addresses []string)) {
	if *realRabbitMQ != "" {
		body(&rig{T: t, cluster: &cluster.Cluster{}}, []string{*realRabbitMQ})
		return
	}
	onOneNodeAndThree(t, []string{"--amqp-vhosts", "/," + otherVhost}, func(r *rig) { body(r, r.cluster.AMQPAddresses()) })
}

func onOneNodeAndThree(t *testing.T, flags []string, body func(*rig)) {
	for _, nodes := range []int{1, 3} {
		subtest(t, fmt.Sprint(nodes, "-nodes"), func(t *testing.T) { body(newTercetRig(t, nodes, flags...).settleLeaders()) })
	}
}

// TestAMQPFeatures tries every feature through amqp091-go.
func TestAMQPFeatures(t *testing.T) {
	checks := map[string]func(*scene){}
	for _, group := range []map[string]func(*scene){
		connectionChecks, routingChecks, queueChecks, consumingChecks, topicChecks,
	} {
		maps.Copy(checks, group)
	}
	onEachAMQPCluster(t, func(shared *rig, addresses []string) {
		tests := map[string]func(*testing.T){}
		for i, name := range slices.Sorted(maps.Keys(checks)) {
			tests[name] = func(t *testing.T) {
				if reason := notInRabbitMQ[name]; reason != "" && *realRabbitMQ != "" {
					t.Skip(reason)
				}
				r := &rig{T: t, cluster: shared.cluster}
				checks[name](r.newScene(name+"-"+rand.Text()[:6], addresses[i%len(addresses)], addresses[(i+1)%len(addresses)]))
			}
		}
		together(shared.T, tests)
	})
}

// TestAMQPClients has each other client try what its users commonly do. The programs' interface is in
// clients/amqppython/checks.py.
func TestAMQPClients(t *testing.T) {
	python := filepath.Join(cache, "amqppython/bin/python")
	const scripts = "../clients/amqppython"
	onEachAMQPCluster(t, func(r *rig, addresses []string) {
		near, far := amqpURL(addresses[0])+"%2F", amqpURL(addresses[len(addresses)-1])+"%2F"
		start := func(name string, handle handler, environment []string, command ...string) *driver {
			cmd := exec.Command(command[0], command[1:]...)
			cmd.Env = slices.Concat(os.Environ(), environment, []string{"PYTHONPATH=" + scripts, "PYTHONDONTWRITEBYTECODE=1"})
			return r.startProgram(name, cmd, handle)
		}
		list := func(name, sample string, environment []string, command ...string) checklist {
			return checklist{name, sample, func(handle handler) *driver {
				return start(name, handle, environment, append(command, near, far)...)
			}}
		}
		lists := []checklist{
			list("java", "confirms", nil, javaCommand("amqpjava", "PlainChecks")...),
			list("spring", "listener", nil, javaCommand("amqpjava", "SpringChecks")...),
			list("pika", "confirms", nil, python, "-m", "pika_checks"),
			list("amqplib", "confirms", nil, "node", filepath.Join(cache, "nodejs/amqplib.js")),
		}
		for _, kind := range []string{"classic", "quorum"} {
			name, environment := "celery-"+kind, []string{"TASK_QUEUE=" + rand.Text(), "TASK_QUEUE_TYPE=" + kind}
			ignoreBanner := func(string, []string) error { return nil }
			start(name+" worker", ignoreBanner, environment, python, "-m", "celery", "--app=tasks", "--broker="+far,
				"worker", "--hostname="+name, "--concurrency=1", "--prefetch-multiplier=1", "--task-events", "--loglevel=info")
			lists = append(lists, list(name, "countdowns", environment, python, "-m", "celery_checks"))
		}
		var excuses map[string]string
		if *realRabbitMQ != "" {
			excuses = notInRabbitMQ
		}
		r.runChecklists(lists, excuses)
	})
}
