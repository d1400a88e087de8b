package offline

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"tercet/node/controller"
)

// The cleaner leaves a small topic's old batches only in bundles, and its new ones only in entries.
func TestALogThatWasCleaned(t *testing.T) {
	dir, config := t.TempDir(), writerConfig(1)
	config.SegmentBytes, config.Upkeep.CleanInterval = 64<<10, 10*time.Millisecond
	config.Upkeep.ReserveBytes = 1 << 20
	w, err := startWriter(dir, config)
	must(t, err)
	var outs []*partitionWriter
	for _, name := range []string{"a", "bulk"} {
		topic, err := w.createTopic(&controller.Topic{Name: name, Partitions: make([]controller.Partition, 1)})
		must(t, err)
		outs = append(outs, &partitionWriter{writer: w, topic: topic})
	}
	small, bulk := outs[0], outs[1]
	for i := range int64(batches) {
		must(t, small.append(small.end, makeBatch("a", 0, small.end)))
		for j := 0; j < 20 && i < batches/2; j++ {
			must(t, bulk.append(bulk.end, makeBatch("bulk", 0, bulk.end)))
		}
		if must(t, w.wait()); i == batches/2 {
			bulk.finish(bulk.end, bulk.end)
			must(t, w.until(func() error {
				if stats := w.node.Status(); stats.MovedBytes == 0 || stats.FreedBytes == 0 {
					return fmt.Errorf("nothing was cleaned: %+v", stats.Stats)
				}
				return nil
			}))
		}
	}
	must(t, w.stop())

	if check, err := Verify(dir, false); err != nil || len(check.Problems) > 0 || check.Messages != total {
		t.Errorf("got %+v, %v", check, err)
	}
	report, topics := salvage(t, dir, false)
	if expectSurvivors(t, dir, report, topics["a"], "a", "a"); topics["bulk"].start != bulk.end {
		t.Errorf("the empty topic starts at %d", topics["bulk"].start)
	}

	gone("index")(t, dir)
	report, topics = salvage(t, dir, false)
	name := "salvaged-1"
	if topics["a"] != nil {
		name = "a"
	}
	t.Logf("%+v", report)
	expectSurvivors(t, dir, report, topics[name], "a", name)
	if h := topics[name]; len(h.labels) != batches || !slices.Equal(h.labels, h.offsets) {
		t.Errorf("%v became %v", h.labels, h.offsets)
	}
}
