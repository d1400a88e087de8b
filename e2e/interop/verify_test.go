package interop

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/e2e/history"
)

// drain ends the traffic, stops the members once they have seen all of it, and returns the checked log.
func (r *rig) drain(p *producer, members ...*member) []history.Entry {
	r.Helper()
	p.finish()
	log := r.readLog()
	r.must(history.CheckLog(r.sends, log)) // the producer has ended, so sends is at rest
	r.await(func() error {
		for _, entry := range log {
			if !r.delivered[entry.Key] {
				return fmt.Errorf("the group has not seen %v", entry)
			}
		}
		return nil
	})
	for _, m := range members {
		m.stop()
	}
	return log
}

// verify is drain, and a check of all that the group was given.
func (r *rig) verify(p *producer, members ...*member) {
	r.Helper()
	log := r.drain(p, members...)
	r.must(history.CheckGroup(log, r.deliveries))
	r.Logf("%d records acknowledged, %d delivered", len(log), len(r.deliveries))
}

// readLog reads the whole topic, with a client of its own and outside the group.
func (r *rig) readLog() []history.Entry {
	r.Helper()
	var log []history.Entry
	read := r.readPartitions(topic, uncommittedToo)
	for _, partition := range slices.Sorted(maps.Keys(read)) {
		for _, record := range read[partition] {
			log = append(log, r.toEntry(record))
		}
	}
	return log
}

// toEntry also checks that the client really was idempotent and really compressed, since clients quietly do
// without either when a broker's API versions displease them.
func (r *rig) toEntry(record *kgo.Record) history.Entry {
	r.Helper()
	var headers []string
	for _, header := range record.Headers {
		headers = append(headers, header.Key+"="+string(header.Value))
	}
	entry := history.Entry{Partition: record.Partition, Offset: record.Offset, Record: history.Record{
		Key: string(record.Key), Value: string(record.Value), Headers: strings.Join(headers, ","),
	}}
	if record.ProducerID < 0 {
		r.Fatalf("%v has no producer id", entry)
	}
	if codec := allCodecs[record.Attrs.CompressionType()]; !strings.HasPrefix(entry.Key, codec+"-") {
		r.Fatalf("%v is stored with the codec %s", entry, codec)
	}
	return entry
}
