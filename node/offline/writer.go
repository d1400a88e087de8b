package offline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"tercet/node"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/partition"
	"tercet/storage/batch"
	"tercet/storage/disk"
	"tercet/storage/index"
	"tercet/transport"
	"tercet/transport/realtime"
)

const (
	writeTimeout = 30 * time.Second
	pollInterval = 5 * time.Millisecond
	// Each write counts for at least leastWeight of the window, which so bounds their number too.
	windowBytes = 32 << 20
	leastWeight = 8 << 10
	// offsetsPerCommit fit in one commit, whatever their metadata.
	offsetsPerCommit = 500
)

// A writer is a real node with no sockets. Writes are applied in the order of their calls, and many are in
// flight at once. The first failure ends them all.
type writer struct {
	loop   *realtime.Loop
	node   *node.Node
	window *semaphore.Weighted
	ctx    context.Context
	fail   context.CancelCauseFunc
}

type noNetwork struct{}

func (noNetwork) Listen(string, func(transport.Conn)) (transport.Listener, error) {
	return noNetwork{}, nil
}
func (noNetwork) Dial(_ string, done func(transport.Conn, error)) { done(nil, errors.ErrUnsupported) }
func (noNetwork) Close()                                          {}

func writerConfig(nodeID int32) node.Config {
	config := node.DefaultConfig()
	config.NodeID, config.Cluster = nodeID, map[int32]string{nodeID: config.PeerAddress}
	config.TailBytes, config.Upkeep.ReserveBytes, config.MaxHeld = 8<<20, 0, math.MaxInt
	config.OffsetRetention = 0 // Expiry then begins as after an upgrade, which spares RocketMQ's groups.
	return config
}

func startWriter(dir string, config node.Config) (*writer, error) {
	logDir, err := disk.OpenDir(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	w := &writer{loop: realtime.New(), window: semaphore.NewWeighted(windowBytes)}
	w.ctx, w.fail = context.WithCancelCause(context.Background())
	env := node.Env{
		Loop: w.loop, Network: noNetwork{}, LogDir: logDir, Logger: slog.New(slog.DiscardHandler), Fatal: w.fail,
		OpenIndex: func() (index.Store, error) {
			return index.OpenPebble(filepath.Join(dir, "index"), index.PebbleOptions{Fatal: func(err error) {
				w.fail(err)
				runtime.Goexit()
			}})
		},
	}
	w.loop.Post(func() { w.node = node.Start(config, env) })
	go w.loop.Run()
	if err := w.until(func() error { return w.node.Ready() }); err != nil {
		w.loop.Stop()
		return nil, err
	}
	w.loop.Post(func() {
		// No producer can reach this node, so giving up on a half message is left to the next.
		w.node.Broker().OnUndecided(func(broker.HeldMessage) (time.Duration, bool) { return config.RocketMQ.CheckInterval, false })
	})
	return w, nil
}

// submit runs a write on the loop once the window has room.
func (w *writer) submit(bytes int, write func(done func(error))) {
	weight := int64(min(max(bytes, leastWeight), windowBytes))
	if w.window.Acquire(w.ctx, weight) != nil {
		return
	}
	w.loop.Post(func() {
		write(func(err error) {
			if err != nil {
				w.fail(err)
			}
			w.window.Release(weight)
		})
	})
}

// wait returns once every write has been answered, or one has failed.
func (w *writer) wait() error {
	if w.window.Acquire(w.ctx, windowBytes) == nil {
		w.window.Release(windowBytes)
	}
	return context.Cause(w.ctx)
}

// until waits for a check on the loop to pass.
func (w *writer) until(check func() error) error {
	passed := make(chan struct{})
	deadline := time.Now().Add(writeTimeout)
	var poll func()
	poll = func() {
		if err := check(); err == nil {
			close(passed)
		} else if time.Now().After(deadline) {
			w.fail(err)
		} else {
			w.loop.After(pollInterval, poll)
		}
	}
	w.loop.Post(poll)
	select {
	case <-passed:
	case <-w.ctx.Done():
	}
	return context.Cause(w.ctx)
}

// stop says nothing of a failure that came before it.
func (w *writer) stop() error {
	defer w.loop.Stop()
	if w.ctx.Err() != nil {
		return nil
	}
	w.submit(0, func(done func(error)) { w.node.Stop(func() { done(nil) }) })
	return w.wait()
}

func (w *writer) createTopic(old *controller.Topic) (*controller.Topic, error) {
	spec := controller.TopicSpec{
		Name: old.Name, Partitions: int32(len(old.Partitions)), ReplicationFactor: 1, Config: old.Config, Salvaged: true,
	}
	var made *controller.Topic
	w.submit(0, func(done func(error)) {
		w.node.Broker().CreateTopic(spec, false, writeTimeout, func(topic *controller.Topic, err error) {
			made = topic
			done(err)
		})
	})
	if err := w.wait(); err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(old.Notes)) {
		w.setNote(controller.Note{Topic: &made.ID, Key: key, Text: old.Notes[key]})
	}
	return made, nil
}

func (w *writer) setNote(note controller.Note) {
	w.submit(0, func(done func(error)) { w.node.Broker().SetNote(note, writeTimeout, done) })
}

func (w *writer) hold(topic *controller.Topic, index int32, body batch.Batch, hold partition.Hold) error {
	w.submit(len(body), func(done func(error)) {
		w.node.Broker().Hold(topic, index, body, hold, writeTimeout, func(_ broker.HoldID, err error) { done(err) })
	})
	return context.Cause(w.ctx)
}

func (w *writer) commit(name string, offsets []group.Offset) {
	for some := range slices.Chunk(offsets, offsetsPerCommit) {
		w.submit(group.MaxCommitBytes/offsetsPerCommit*len(some), func(done func(error)) {
			coordinator, err := w.node.Broker().Coordinator(name)
			if err != nil {
				done(err)
				return
			}
			coordinator.Commit(group.Caller{Group: name, Generation: group.NoGeneration}, some, done)
		})
	}
}

// A partitionWriter fills one partition.
type partitionWriter struct {
	*writer
	topic *controller.Topic
	index int32
	end   int64
}

func (w *writer) openPartition(topic *controller.Topic, index int32) (*partitionWriter, error) {
	return &partitionWriter{writer: w, topic: topic, index: index}, w.until(func() error {
		_, err := w.node.Broker().Led(topic, index)
		return err
	})
}

func (p *partitionWriter) change(bytes int, write func(broker.Log, func(error))) {
	p.submit(bytes, func(done func(error)) {
		if log, err := p.node.Broker().Led(p.topic, p.index); err != nil {
			done(err)
		} else {
			write(log, done)
		}
	})
}

func (p *partitionWriter) skipTo(offset int64) {
	if offset > p.end {
		p.end = offset
		p.change(0, func(log broker.Log, done func(error)) { log.SkipTo(offset, writeTimeout, done) })
	}
}

func (p *partitionWriter) append(offset int64, b batch.Batch) error {
	p.skipTo(offset)
	p.end += b.Offsets()
	p.change(len(b), func(log broker.Log, done func(error)) {
		log.Append(b, writeTimeout, func(got int64, err error) {
			if err == nil && got != offset {
				err = fmt.Errorf("offset %d of topic %q became %d", offset, p.topic.Name, got)
			}
			done(err)
		})
	})
	return context.Cause(p.ctx)
}

func (p *partitionWriter) finish(start, end int64) {
	if p.skipTo(end); start > 0 && p.topic.Deletes() {
		p.change(0, func(log broker.Log, done func(error)) {
			log.DeleteBefore(start, writeTimeout, func(_ int64, err error) { done(err) })
		})
	}
}
