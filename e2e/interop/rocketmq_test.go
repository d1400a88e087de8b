package interop

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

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
	home, path := r.TempDir(), filepath.Join(cache, c.installed)
	cmd := exec.Command(path, args...)
	if c.mainClass != "" {
		cmd = exec.Command("java", append([]string{
			"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.home=" + home,
			"-cp", path + ":" + filepath.Join(path, "lib/*"), c.mainClass,
		}, args...)...)
	}
	cmd.Env = append(os.Environ(), "HOME="+home, "ROCKETMQ_GO_LOG_LEVEL=error")
	return r.startProgram(c.name, cmd, handle)
}

func newRocketRig(t *testing.T, nodes int, flags ...string) *rig {
	if *againstKafka || *realRocketMQ != "" {
		t.Skip("this tests Tercet's RocketMQ")
	}
	r := layOutRig(t, cluster.Tercet{Binary: *binary, Flags: flags}, nodes)
	r.startNodes()
	return r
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
		t.Run(fmt.Sprint(nodes, "-nodes"), func(t *testing.T) {
			r := newRocketRig(t, nodes, "--rocketmq-delay-levels", "500ms 1s 2s 4s",
				"--rocketmq-check-after", "2s", "--rocketmq-check-interval", "2s")
			near, far := r.cluster.NameServers(), r.cluster.NameServers()
			if nodes > 1 {
				far = r.farNameServer()
			}
			checkFeatures(r, near, far, "500,1000,2000,4000")
		})
	}
}

// checkFeatures runs every client's checks at once, and reports each as a subtest.
func checkFeatures(r *rig, near, far, levels string) {
	clients := append(slices.Clone(rocketClients), rocketSpring)
	outcomes := map[string][]string{} // the last event about each CLIENT/FEATURE
	var programs []*driver
	for _, client := range clients {
		program := client.start(r, func(event string, fields []string) error {
			outcomes[client.name+"/"+fields[0]] = append([]string{event}, fields[1:]...)
			return nil
		}, "check", near, far, levels)
		r.mu.Lock()
		program.killed = true // how it ends is judged below, so that the others are still heard
		r.mu.Unlock()
		watchdog := time.AfterFunc(2*cluster.Patience, program.kill)
		defer watchdog.Stop()
		programs = append(programs, program)
	}
	for _, program := range programs {
		if err := program.process.Wait(); err != nil {
			r.Errorf("%s: %v", program.name, err)
		}
		program.stop()
	}
	for _, client := range clients {
		if outcomes[client.name+"/transactions"] == nil {
			r.Errorf("%s has not run its checks", client.name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(outcomes)) {
		r.Run(name, func(t *testing.T) {
			event, detail := outcomes[name][0], strings.Join(outcomes[name][1:], " ")
			switch reason := notInRocketMQ[filepath.Base(name)]; {
			case event == "pass":
				t.Log(detail, "ms")
			case *realRocketMQ != "" && reason != "":
				t.Skipf("%s: %s", reason, detail)
			default:
				t.Error(cmp.Or(strings.ReplaceAll(detail, "|", "\n"), "the check did not end"))
			}
		})
	}
}
