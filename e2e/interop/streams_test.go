package interop

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const salesPartitions, mostUncounted = 3, 200

// shop feeds clients/ecosystem/Sales.java, and follows its output. The counts are guarded by rig.mu.
type shop struct {
	*rig
	// sold and counted are by the key of a count: what was paid for, and the last count that was committed.
	sold, counted map[string]int
	// written and committed are numbers of output records. Each of the sales should give one.
	sales, written, committed int
	newest                    map[int32]time.Time // the time of the last committed count in each partition
}

// TestStreams kills each node in turn, and the application while that node is down.
func TestStreams(t *testing.T) {
	s := &shop{rig: newRig(t, java, 3), sold: map[string]int{}, counted: map[string]int{}, newest: map[int32]time.Time{}}
	for _, topic := range []string{"orders", "payments", "sales"} {
		s.newLedger(topic, salesPartitions)
	}
	state := t.TempDir()
	start := func() *driver {
		return s.startProgram("streams", s.jvm("ecosystem", "Sales", s.bootstrap(), state), nil)
	}
	application := start()
	s.follow(uncommittedToo, func(*kgo.Record) { s.written++ })
	s.follow(committedOnly, s.count)
	closeShop := s.sell()

	s.awaitSales("at first")
	for _, node := range s.cluster.Nodes {
		node.Kill()
		s.awaitSales(fmt.Sprintf("while node %d is down", node.ID))
		s.awaitOpenTransaction()
		application.kill()
		application = start()
		s.startNodes()
		s.must(s.cluster.AwaitTopic(t.Context(), "sales", salesPartitions))
		s.awaitSales("after the application was killed")
	}

	closeShop()
	s.await(func() error {
		if !maps.Equal(s.counted, s.sold) {
			return fmt.Errorf("the counts are %v, want %v", s.counted, s.sold)
		}
		return nil
	})
	application.stop()
	output := 0
	for _, records := range s.readPartitions("sales", committedOnly) {
		output += len(records)
	}
	same(s.rig, "the committed records once the application has stopped", output, s.sales)
	s.await(func() error {
		t.Logf("%d sales in %d counts; %d more records were aborted", s.sales, len(s.sold), s.written-s.committed)
		return nil
	})
}

// background repeats a step until stop is called, or the test ends. A step that has begun is finished.
func (s *shop) background(step func(ctx context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := step(s.Context()); err != nil {
				s.mu.Lock()
				s.fail(err)
				s.mu.Unlock()
				return
			}
		}
	})
	s.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

// sell writes orders at a steady pace, and pays for four in five. It pauses while the application is far behind.
func (s *shop) sell() (stop func()) {
	writer, id := s.newClient(kgo.RecordDeliveryTimeout(time.Minute)), 0
	return s.background(func(ctx context.Context) error {
		time.Sleep(100 * time.Millisecond)
		var records []*kgo.Record
		s.mu.Lock()
		for n := 0; n < 10 && s.sales < s.committed+mostUncounted; n++ {
			id++
			now, key := time.Now(), []byte(strconv.Itoa(id))
			product, method := fmt.Sprint("product-", id%7), fmt.Sprint("method-", id%2)
			records = append(records, &kgo.Record{Topic: "orders", Key: key, Value: []byte(product), Timestamp: now})
			if id%5 != 0 {
				records = append(records, &kgo.Record{Topic: "payments", Key: key, Value: []byte(method), Timestamp: now})
				s.sold[fmt.Sprintf("%s/%s@%d", product, method, now.Unix()*1000)]++
				s.sales++
			}
		}
		s.mu.Unlock()
		return writer.ProduceSync(ctx, records...).FirstErr()
	})
}

// follow calls see, with mu held, for each record of the output.
func (s *shop) follow(isolation kgo.IsolationLevel, see func(*kgo.Record)) {
	reader := s.newClient(kgo.ConsumeTopics("sales"), kgo.FetchIsolationLevel(isolation), kgo.FetchMaxWait(500*time.Millisecond))
	s.background(func(ctx context.Context) error {
		fetches := reader.PollFetches(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		fetches.EachRecord(see)
		return fetches.Err()
	})
}

// count requires each key's counts to be 1, 2, 3 and so on, and never more than was sold.
func (s *shop) count(record *kgo.Record) {
	key := string(record.Key)
	s.committed++
	s.counted[key]++
	if string(record.Value) != strconv.Itoa(s.counted[key]) || s.counted[key] > s.sold[key] {
		s.fail(fmt.Errorf("offset %d of partition %d counts %s for %s; want %d, of %d sold",
			record.Offset, record.Partition, record.Value, key, s.counted[key], s.sold[key]))
	}
	s.newest[record.Partition] = record.Timestamp
}

// awaitSales waits until every partition has a committed count of a sale that is yet to be made.
func (s *shop) awaitSales(when string) {
	s.Helper()
	start := time.Now()
	s.await(func() error {
		for partition := range int32(salesPartitions) {
			if !s.newest[partition].After(start) {
				return fmt.Errorf("partition %d has no new counts %s", partition, when)
			}
		}
		return nil
	})
	s.Logf("counting %s took %v", when, time.Since(start).Round(time.Millisecond))
}

// awaitOpenTransaction waits until more of the output is uncommitted than at some moment since the call.
func (s *shop) awaitOpenTransaction() {
	s.Helper()
	least := endless
	s.await(func() error {
		uncommitted := s.written - s.committed
		if least = min(least, uncommitted); uncommitted == least {
			return fmt.Errorf("the uncommitted output stays at %d records", least)
		}
		return nil
	})
}
