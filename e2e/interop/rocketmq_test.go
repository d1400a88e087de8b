package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"tercet/e2e/cluster"
)

// rocketClient is one RocketMQ client library, behind a program that speaks the protocol of clients/rocketmqgo.
type rocketClient struct {
	name      string
	installed string // in the cache
	mainClass string // empty for Go
}

var (
	rocketJava4  = rocketClient{"java-4.9", "rocketmq-4.9.8", "Main"}
	rocketJava5  = rocketClient{"java-5.3", "rocketmq-5.3.3", "Main"}
	rocketGo     = rocketClient{"go", "rocketmqgo", ""}
	rocketSpring = rocketClient{"spring", "spring", "Application"}

	rocketClients = []rocketClient{rocketJava4, rocketJava5, rocketGo}
)

// start gives the client a home of its own, where it keeps its logs and a broadcast consumer's offsets.
func (c rocketClient) start(r *rig, handle handler, args ...string) *driver {
	r.Helper()
	home, cmd := r.TempDir(), exec.Command(filepath.Join(cache, c.installed), args...)
	if c.mainClass != "" {
		cmd = r.jvm(c.installed, append([]string{"-Duser.home=" + home, c.mainClass}, args...)...)
	}
	cmd.Env = append(os.Environ(), "HOME="+home, "ROCKETMQ_GO_LOG_LEVEL=error")
	return r.startProgram(c.name, cmd, handle)
}

// notInRocketMQ are the checks that Apache RocketMQ 5.3.3 fails.
var notInRocketMQ = map[string]string{
	"batch-ids":              "it gives each message of a batch the batch's id",
	"distant-timer":          "its timers reach three days",
	"mqadmin-delete-offsets": "it does not know 4.9's name for the option",
	"first-decision-stands":  "it applies every decision",
}

func TestRocketMQFeatures(t *testing.T) {
	if *realRocketMQ != "" {
		checkFeatures(&rig{T: t, cluster: &cluster.Cluster{}}, *realRocketMQ, *realRocketMQ, "1000,5000,10000,30000")
		return
	}
	for _, nodes := range []int{1, 3} {
		subtest(t, fmt.Sprint(nodes, "-nodes"), func(t *testing.T) {
			r := newTercetRig(t, nodes, "--rocketmq-delay-levels", "500ms 1s 2s 4s",
				"--rocketmq-check-after", "2s", "--rocketmq-check-interval", "2s").settleLeaders()
			near, far := r.cluster.NameServers(), r.cluster.NameServers()
			if nodes > 1 {
				far = r.farNameServer()
			}
			checkFeatures(r, near, far, "500,1000,2000,4000")
		})
	}
}

func checkFeatures(r *rig, near, far, levels string) {
	var lists []checklist
	for _, client := range append(slices.Clone(rocketClients), rocketSpring) {
		lists = append(lists, checklist{client.name, "transactions", func(handle handler) *driver {
			return client.start(r, handle, "check", near, far, levels)
		}})
	}
	var excuses map[string]string
	if *realRocketMQ != "" {
		excuses = notInRocketMQ
	}
	r.runChecklists(lists, excuses)
}
