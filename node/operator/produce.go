package operator

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/storage/batch"
)

const produceTimeout = 10 * time.Second

// Produce writes messages to a topic, or straight to a queue. It writes none unless all are valid.
func (o *Operator) Produce(s *auth.Session, ref api.Ref, p api.Produce, done func(api.Produced, error)) {
	var err error
	if ref.Kind == api.KindQueue {
		err = judge(s.Check).publish(ref.Vhost)
	} else {
		err = s.Check(auth.Write, auth.Topic(ref.Name))
	}
	if err == nil && (len(p.Messages) == 0 || len(p.Messages) > api.MaxLimit) {
		err = fmt.Errorf("%w: give 1 to %d messages", api.ErrInvalid, api.MaxLimit)
	}
	if err != nil {
		done(api.Produced{}, err)
		return
	}
	w := &writing{Operator: o, session: s, messages: p.Messages, done: done}
	o.beforeWriting(ref.Kind, func(err error) {
		if err != nil {
			done(api.Produced{}, err)
		} else {
			o.findShelf(ref, w.begin)
		}
	})
}

// A writing is one call of [Operator.Produce].
type writing struct {
	*Operator
	session  *auth.Session
	shelf    shelf
	messages []api.NewMessage
	// letters has one for each message. Only a queue's have targets.
	letters []amqp.Letter
	bytes   int
	answer  api.Produced
	failure error
	done    func(api.Produced, error)
}

// begin waits for the quota before it writes, since a client can hang up on a wait that comes after.
func (w *writing) begin(sh shelf, err error) {
	if w.shelf = sh; err == nil {
		err = w.checkShelf()
	}
	if err != nil {
		w.done(api.Produced{}, err)
		return
	}
	sender := w.session.Principal()
	w.Loop.Offload(func() { err = w.compose(sender) }, func() {
		switch {
		case err != nil:
			w.done(api.Produced{}, err)
		case sh.queue != nil:
			w.afterQuota(w.session, auth.In, w.bytes, w.publish)
		default:
			w.afterQuota(w.session, auth.In, w.bytes, w.append)
		}
	})
}

func (w *writing) checkShelf() error {
	switch q := w.shelf.queue; {
	case q == nil:
		return nil
	case q.Topic != nil:
		return fmt.Errorf("%w: %v reads a topic, which is where to write", api.ErrConflict, w.shelf)
	default:
		if _, _, guarded := w.AMQP.ContentRight(auth.Write, q); guarded {
			return fmt.Errorf("%w: only the server writes to %v", api.ErrConflict, w.shelf)
		}
		return nil
	}
}

// compose runs off the loop.
func (w *writing) compose(sender auth.Principal) error {
	for i, m := range w.messages {
		letter, err := w.composeOne(m, sender)
		if err != nil {
			return fmt.Errorf("%w: message %d: %w", api.ErrInvalid, i+1, err)
		}
		w.letters, w.bytes = append(w.letters, letter), w.bytes+len(letter.Content)
	}
	return nil
}

func (w *writing) composeOne(m api.NewMessage, sender auth.Principal) (amqp.Letter, error) {
	record := batch.Record{Key: m.Key.Data(), Value: m.Body.Data()}
	for _, h := range m.Headers {
		if amqp.IsReserved(h.Name) {
			return amqp.Letter{}, fmt.Errorf("the header %.40q is the server's own", h.Name)
		}
		record.Headers = append(record.Headers, batch.Header{Key: h.Name, Value: h.Value.Data()})
	}
	switch topic := w.shelf.topic; {
	case topic == nil && m.Partition != nil:
		return amqp.Letter{}, errors.New("a queue takes no partition")
	case topic == nil:
		return amqp.Compose(w.shelf.queue, record, sender)
	case m.Partition != nil && w.shelf.checkPartition(*m.Partition) != nil:
		return amqp.Letter{}, fmt.Errorf("%v has partitions 0 to %d", w.shelf, len(topic.Partitions)-1)
	case record.Key == nil && topic.CheckKeyless() != nil:
		return amqp.Letter{}, controller.ErrKeyless
	default:
		content := record.Content()
		return amqp.Letter{Content: content}, cmp.Or(topic.CheckWritable(), broker.Fits(topic, content))
	}
}

// onPublished implements [broker.Sender].
type onPublished func(error)

func (f onPublished) Published(err error) { f(err) }

func (w *writing) publish() {
	if w.failure = w.Broker.DiskPressureOn(w.shelf.partitions); w.failure != nil {
		w.finish()
		return
	}
	await.Each(len(w.letters), func(i int, finished func()) {
		w.Broker.Publish(w.letters[i].Target, w.letters[i].Content, onPublished(func(err error) {
			w.count(1, err)
			finished()
		}))
	}, w.finish)
}

// A bundle is the messages of one batch, by their positions in the request.
type bundle struct {
	partition int32
	positions []int
	bytes     int
	packed    batch.Batch
}

// bundles keeps each partition's messages in order.
func (w *writing) bundles() (all []*bundle) {
	topic, open, anywhere := w.shelf.topic, map[int32]*bundle{}, w.AMQP.PartitionFor(w.shelf.topic, nil)
	for i, m := range w.messages {
		index, size := int32(anywhere), len(w.letters[i].Content)+batch.RecordOverhead
		if m.Partition != nil {
			index = *m.Partition
		} else if m.Key != nil {
			index = int32(w.AMQP.PartitionFor(topic, w.letters[i].Content.Key()))
		}
		if b := open[index]; b == nil || b.bytes+size > topic.MaxMessageBytes() {
			open[index] = &bundle{partition: index, bytes: batch.HeaderSize}
			all = append(all, open[index])
		}
		open[index].positions, open[index].bytes = append(open[index].positions, i), open[index].bytes+size
	}
	return all
}

func (w *writing) append() {
	bundles, now := w.bundles(), w.Broker.NowMillis()
	w.answer.Places = make([]api.Place, len(w.messages))
	w.Loop.Offload(func() {
		for _, b := range bundles {
			contents := make([]batch.Content, len(b.positions))
			for i, at := range b.positions {
				contents[i] = w.letters[at].Content
			}
			b.packed = batch.Pack(now, contents...)
		}
	}, func() {
		await.Each(len(bundles), func(i int, finished func()) {
			b := bundles[i]
			w.Broker.Append(w.shelf.topic, b.partition, b.packed, produceTimeout, func(base int64, err error) {
				for j, at := range b.positions {
					w.answer.Places[at] = api.Place{Partition: b.partition, Offset: base + int64(j)}
				}
				w.count(len(b.positions), err)
				finished()
			})
		}, w.finish)
	})
}

// count keeps a failure that leaves the outcome open, before any other.
func (w *writing) count(messages int, err error) {
	if err == nil {
		w.answer.Messages += messages
	} else if w.failure == nil || errors.Is(err, shard.ErrTimeout) {
		w.failure = err
	}
}

func (w *writing) finish() {
	if w.answer.Messages > 0 || errors.Is(w.failure, shard.ErrTimeout) {
		w.session.Audit("produced messages", "kind", w.shelf.Kind, "vhost", w.shelf.Vhost, "name", w.shelf.Name, "messages", w.answer.Messages)
	}
	err := w.failure
	switch {
	case errors.Is(err, queue.ErrFull):
		err = fmt.Errorf("%w: %w", api.ErrConflict, err)
	case errors.Is(err, controller.ErrUnknownQueue):
		err = fmt.Errorf("%w: %w", api.ErrNotFound, err)
	case errors.Is(err, shard.ErrTimeout):
		err = fmt.Errorf("others may be too: %w", err)
	}
	if err != nil {
		w.done(api.Produced{}, fmt.Errorf("%d of %d messages are written; %w", w.answer.Messages, len(w.messages), err))
		return
	}
	w.answer.Places = append([]api.Place{}, w.answer.Places...)
	w.done(w.answer, nil)
}
