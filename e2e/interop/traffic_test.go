package interop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"tercet/e2e/history"
)

const (
	sendInterval = 5 * time.Millisecond
	// maxUnacked is each partition's bound on records in flight, so a stalled one holds up no other.
	maxUnacked = 1000
)

// producer sends continuously, with every codec of its client to every partition.
type producer struct {
	*driver
	unacked     map[string]int // by key, an index in rig.sends
	backlog     [partitions]int
	stopSending context.CancelFunc
	stopped     chan struct{}
}

func (r *rig) startProducer() *producer {
	r.Helper()
	ctx, cancel := context.WithCancel(r.Context())
	p := &producer{unacked: map[string]int{}, stopSending: cancel, stopped: make(chan struct{})}
	handle := func(event string, fields []string) error { return p.handle(r, event, fields) }
	p.driver = r.startDriver(handle, "produce")
	go func() {
		defer close(p.stopped)
		for round := 0; ctx.Err() == nil; round++ {
			if _, err := p.input.Write(p.nextLines(int32(round % partitions))); err != nil {
				return // the driver has ended, which its listener reports
			}
			time.Sleep(sendInterval)
		}
	}()
	return p
}

// nextLines records one new send to the partition with each codec, and returns their commands.
func (p *producer) nextLines(partition int32) (lines []byte) {
	r := p.rig
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.backlog[partition] >= maxUnacked {
		return nil
	}
	for _, codec := range r.client.codecs {
		n := len(r.sends)
		key := fmt.Sprint(codec, "-", n)
		// Values compress well, because some clients send a batch plain unless compression shrinks it.
		record := history.Record{
			Key:     key,
			Value:   strings.Repeat(key+".", 40+n%41),
			Headers: fmt.Sprint("codec=", codec, ",number=", n),
		}
		entry := history.Entry{Partition: partition, Record: record}
		r.sends = append(r.sends, history.Send{Producer: codec, Entry: entry})
		p.unacked[key] = n
		p.backlog[partition]++
		lines = fmt.Appendln(lines, codec, partition, record.Key, record.Value, record.Headers)
	}
	return lines
}

func (p *producer) handle(r *rig, event string, fields []string) error {
	if event != "acked" || len(fields) != 3 {
		return errors.New("not a producer's event")
	}
	n, awaited := p.unacked[fields[0]]
	if !awaited {
		return errors.New("no such record is in flight")
	}
	send := &r.sends[n]
	partition, offset, err := parsePlace(fields[1], fields[2])
	if err != nil || partition != send.Partition {
		return errors.Join(err, fmt.Errorf("the record was sent to partition %d", send.Partition))
	}
	send.Acked, send.Offset = true, offset
	delete(p.unacked, send.Key)
	p.backlog[partition]--
	return nil
}

// finish stops the traffic, and waits until all of it is acknowledged.
func (p *producer) finish() {
	p.rig.Helper()
	p.stopSending()
	p.rig.await(func() error {
		select {
		case <-p.stopped:
		default:
			return fmt.Errorf("%s does not read its input", p.name)
		}
		if len(p.unacked) > 0 {
			return fmt.Errorf("records are unacknowledged, by partition: %v", p.backlog)
		}
		return nil
	})
	p.stop()
}

// membership is how a consumer joins the group.
type membership struct {
	strategy       string
	instance       string
	sessionTimeout time.Duration
}

var (
	eager       = membership{"eager", "-", 10 * time.Second}
	cooperative = membership{"cooperative", "-", 10 * time.Second}
)

// static has a session long enough for a driver to restart in, on a busy machine.
func static(instance string) membership { return membership{"eager", instance, time.Minute} }

// member is a consumer in the test's one group.
type member struct {
	*driver
	tenures map[int32]int // by the partitions that it owns now
	revoked []int32       // every partition that it has had to give up, in order
}

func (r *rig) startMember(as membership) *member {
	r.Helper()
	m := &member{tenures: map[int32]int{}}
	m.driver = r.startDriver(func(event string, fields []string) error { return m.handle(r, event, fields) },
		"consume", "group", as.strategy, as.instance, fmt.Sprint(as.sessionTimeout.Milliseconds()))
	return m
}

func (m *member) handle(r *rig, event string, fields []string) error {
	switch {
	case event == "record" && len(fields) == 5:
		partition, offset, err := parsePlace(fields[0], fields[1])
		if err != nil {
			return err
		}
		tenure, owned := m.tenures[partition]
		if !owned {
			return errors.New("the member does not own that partition")
		}
		record := history.Record{Key: fields[2], Value: fields[3], Headers: fields[4]}
		entry := history.Entry{Partition: partition, Offset: offset, Record: record}
		r.deliveries = append(r.deliveries, history.Delivery{Tenure: tenure, Entry: entry})
		r.delivered[record.Key] = true
	case event == "assigned" || event == "revoked":
		for _, field := range fields {
			partition, err := strconv.ParseInt(field, 10, 32)
			if err != nil {
				return err
			}
			if event == "assigned" {
				r.tenures++
				m.tenures[int32(partition)] = r.tenures
			} else {
				delete(m.tenures, int32(partition))
				m.revoked = append(m.revoked, int32(partition))
			}
		}
	default:
		return errors.New("not a consumer's event")
	}
	return nil
}

// state returns the partitions that the member owns now, and those that it has given up so far.
func (m *member) state() (owned, revoked []int32) {
	m.rig.mu.Lock()
	defer m.rig.mu.Unlock()
	return slices.Sorted(maps.Keys(m.tenures)), slices.Clone(m.revoked)
}

func parsePlace(partitionField, offsetField string) (partition int32, offset int64, err error) {
	_, err = fmt.Sscan(partitionField+" "+offsetField, &partition, &offset)
	return partition, offset, err
}

// awaitShared waits until the members own all the partitions, in equal shares.
func (r *rig) awaitShared(members ...*member) {
	r.Helper()
	r.await(func() error {
		owned := map[int32]int{}
		for i, m := range members {
			if len(m.tenures) != partitions/len(members) {
				return fmt.Errorf("member %d of %d owns %d partitions", i+1, len(members), len(m.tenures))
			}
			maps.Copy(owned, m.tenures)
		}
		if len(owned) != partitions {
			return errors.New("members own the same partition")
		}
		return nil
	})
}

// awaitProgress waits until, for every partition and codec, records sent from now on have been acknowledged
// and have reached the group.
func (r *rig) awaitProgress(when string) {
	r.Helper()
	const enough = 10
	type stream struct {
		partition int32
		codec     string
	}
	r.mu.Lock()
	first := len(r.sends)
	r.mu.Unlock()
	r.await(func() error {
		acked, consumed := map[stream]int{}, map[stream]int{}
		for _, send := range r.sends[first:] {
			if s := (stream{send.Partition, send.Producer}); send.Acked {
				acked[s]++
				if r.delivered[send.Key] {
					consumed[s]++
				}
			}
		}
		for partition := range int32(partitions) {
			for _, codec := range r.client.codecs {
				if s := (stream{partition, codec}); consumed[s] < enough {
					return fmt.Errorf("no progress %s: of the new %s records for partition %d, %d were "+
						"acknowledged and %d consumed", when, codec, partition, acked[s], consumed[s])
				}
			}
		}
		return nil
	})
}
