package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tercet/e2e/cluster"
)

// The last three settings only shorten waits.
const workerSettings = `bootstrap.servers=%s
listeners=http://%s
plugin.path=%s
group.id=connect
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
exactly.once.source.support=enabled
consumer.isolation.level=read_committed
plugin.discovery=service_load
session.timeout.ms=6000
scheduled.rebalance.max.delay.ms=0
offset.flush.interval.ms=200
`

// TestConnect copies a file to another through a worker in distributed mode. That is then killed, and a new one
// must find the connectors and their offsets in Connect's topics.
func TestConnect(t *testing.T) {
	r, dir := newRig(t, java, 3), t.TempDir()
	source, sink := filepath.Join(dir, "source"), filepath.Join(dir, "sink")
	input, err := os.Create(source)
	r.must(err)
	defer input.Close()
	var lines []string
	copyMore := func() {
		for range 500 {
			lines = append(lines, fmt.Sprint("line-", len(lines)))
			_, err := fmt.Fprintln(input, lines[len(lines)-1])
			r.must(err)
		}
		r.await(func() error {
			copied, _ := os.ReadFile(sink) // it may not exist yet
			if got := strings.Fields(string(copied)); !slices.Equal(got, lines) {
				return fmt.Errorf("the sink's %d lines are not the source's %d", len(got), len(lines))
			}
			return nil
		})
		same(r, "the topic", valuesOf(r.readPartitions("lines", committedOnly)[0]), lines)
	}

	worker, api := r.startWorker()
	for name, config := range map[string]map[string]string{
		"source": {
			"connector.class": "FileStreamSource", "file": source, "topic": "lines", "exactly.once.support": "required",
			"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "3",
		},
		"sink": {
			"connector.class": "FileStreamSink", "file": sink, "topics": "lines",
			"consumer.override.group.instance.id": "only", "consumer.override.allow.auto.create.topics": "false",
		},
	} {
		r.retry(func() error { return r.callWorker(http.MethodPut, api+"/"+name+"/config", config, `"name":"`+name+`"`) })
	}
	copyMore()
	// A sink repeats what it has not committed.
	last := r.readPartitions("lines", committedOnly)[0][len(lines)-1]
	r.retry(func() error {
		if at := r.committedOffset(t.Context(), "connect-sink", "lines", 0); at <= last.Offset {
			return fmt.Errorf("the sink has committed offset %d, and has written %d", at, last.Offset)
		}
		return nil
	})

	worker.kill()
	_, api = r.startWorker()
	copyMore()
	for _, name := range []string{"source", "sink"} {
		r.retry(func() error {
			return r.callWorker(http.MethodGet, api+"/"+name+"/status", nil, `"tasks":[{"id":0,"state":"RUNNING"`)
		})
	}
}

// startWorker also returns the URL of the worker's connectors.
func (r *rig) startWorker() (worker *driver, api string) {
	r.Helper()
	address, err := cluster.FreeAddress()
	r.must(err)
	settings := filepath.Join(r.TempDir(), "worker.properties")
	plugins, err := filepath.Abs(filepath.Join(cache, "connectfile"))
	r.must(err)
	r.must(os.WriteFile(settings, fmt.Appendf(nil, workerSettings, r.bootstrap(), address, plugins), 0o600))
	worker = r.startProgram("connect", r.jvm("ecosystem", "org.apache.kafka.connect.cli.ConnectDistributed", settings), ignoreOutput)
	return worker, "http://" + address + "/connectors"
}

func ignoreOutput(string, []string) error { return nil }

// callWorker returns an error unless the request succeeds, with an answer that has that part.
func (r *rig) callWorker(method, url string, config map[string]string, part string) error {
	r.Helper()
	body, err := json.Marshal(config)
	r.must(err)
	request, err := http.NewRequestWithContext(r.Context(), method, url, bytes.NewReader(body))
	r.must(err)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: cluster.Patience}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices || !bytes.Contains(answer, []byte(part)) {
		return fmt.Errorf("%s %s answers %s, without %s: %s", method, url, response.Status, part, answer)
	}
	return err
}
