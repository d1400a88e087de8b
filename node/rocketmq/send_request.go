package rocketmq

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"tercet/node/auth"
	"tercet/node/partition"
	"tercet/node/remoting"
	"tercet/storage/batch"
)

const (
	maxBatchMessages = 10_000
	// maxDelay is a year, with its leap day.
	maxDelay = 366 * 24 * time.Hour
)

// sendFields names a send's fields, which the second form of the header has shortened.
type sendFields struct {
	group, topic, template, templateQueues, queue, sysFlag, born, flag, properties, retries, maxRetries, batch string
}

var (
	longFields = sendFields{
		"producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag", "bornTimestamp", "flag",
		"properties", "reconsumeTimes", "maxReconsumeTimes", "batch",
	}
	shortFields = sendFields{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "l", "m"}
)

func fieldsOf(r *request) *sendFields {
	if r.Code == remoting.Send || r.Code == remoting.SendReply {
		return &longFields
	}
	return &shortFields
}

// A sending is one send, of one message or of a batch.
type sending struct {
	*request
	topicName string
	// queueID is negative for any queue.
	queueID int32
	// newQueues is the size of the topic that the send may create, or zero.
	newQueues int32
	origin
	// maxRetries is negative if the client leaves it to its group.
	maxRetries int64
	properties remoting.Properties

	// contents is nil while the body is still compressed, or after the properties have changed.
	contents []batch.Content
	codec    batch.Codec
	isBatch  bool
	// sources names the topics that messages for a group's own topic claim to be copies from.
	sources []string

	// Of these, at most one of the level, the times and the decision is set.
	level int64
	hold  partition.Hold

	uniqueKey, producerGroup, replyTo string
	// queue is set once it has been found.
	queue queue
}

func illegal(format string, args ...any) error {
	return refuse(remoting.MessageIllegal, format, args...)
}

func prepareSend(d *decoder, r *request) (any, error) {
	names, a := fieldsOf(r), &r.args
	m := &sending{
		request: r, topicName: a.Text(names.topic), queueID: a.Int32(names.queue),
		origin: origin{
			bornMillis: a.Int(names.born), flag: a.Int32(names.flag), retries: int32(a.IntOr(names.retries, 0)), bornHost: d.remote,
		},
		maxRetries: a.IntOr(names.maxRetries, -1), properties: remoting.Properties(a.Fields[names.properties]),
	}
	if a.Fields[names.template] == remoting.TemplateTopic {
		m.newQueues = max(a.Int32(names.templateQueues), 1)
	}
	sysFlag, isBatch := a.Int32(names.sysFlag), r.Code == remoting.SendBatch || a.Bool(names.batch)
	if a.Err != nil {
		return nil, illegal("%v", a.Err)
	}
	if err := cmp.Or(checkMessage(m.topicName, m.properties, r.Body), m.readInstructions()); err != nil {
		return nil, err
	}
	m.isBatch = isBatch
	m.noteSource(m.properties)
	switch {
	case isBatch && (m.isHeld() || sysFlag&remoting.SysCompressed != 0):
		return nil, illegal("a batch cannot be delayed, transactional or compressed")
	case isBatch:
		return m, m.unpackBatch()
	case sysFlag&remoting.SysCompressed == 0:
		m.contents = []batch.Content{contentOf(m.origin, m.properties, r.Body)}
		return m, nil
	}
	codecs, number := [...]batch.Codec{batch.Zlib, batch.LZ4, batch.Zstd, batch.Zlib}, int(sysFlag>>remoting.SysCodecShift&7)
	if number >= len(codecs) {
		return nil, illegal("compression type %d is not zlib, LZ4 or zstd", number)
	}
	if len(r.Body) == 0 {
		return nil, illegal("the compressed body is missing") // the readers of LZ4 and zstd would not mind
	}
	m.codec = codecs[number]
	return m, nil
}

// limitsOf lets a consumer return whatever it was given, since an orderly one has no other way past a message.
func limitsOf(topic string) (maxProperties, maxBody int) {
	if strings.HasPrefix(topic, remoting.RetryPrefix) {
		return 2 * remoting.MaxPropertiesBytes, maxCarriedBody
	}
	return maxSentProperties, maxMessageBytes
}

func checkMessage(topic string, properties remoting.Properties, body []byte) error {
	switch maxProperties, maxBody := limitsOf(topic); {
	case len(body) > maxBody:
		return illegal("the body has %d bytes, and may have %d", len(body), maxBody)
	case len(properties) > maxProperties:
		return illegal("the properties have %d bytes, and may have %d", len(properties), maxProperties)
	case properties.Get(originHeader) != "":
		return illegal("the property %s is the broker's own", originHeader)
	}
	return nil
}

func (m *sending) noteSource(properties remoting.Properties) {
	if _, owned := auth.GroupOwning(m.topicName); owned {
		if source := properties.Get(remoting.PropertyRetryTopic); source != "" && !slices.Contains(m.sources, source) {
			m.sources = append(m.sources, source)
		}
	}
}

func (m *sending) isHeld() bool { return m.level > 0 || m.hold != (partition.Hold{}) }

// readInstructions takes the first of the ways to delay a message, in RocketMQ's order.
func (m *sending) readInstructions() (err error) {
	var level, seconds, millis, deliverAt, checkAfter int64
	var half bool
	number := func(name, text string, most int64) int64 {
		value, failure := strconv.ParseInt(text, 10, 64)
		if failure != nil || value > most {
			err = illegal("the property %s is %.40q; give a whole number up to %d", name, text, most)
		}
		return max(value, 0)
	}
	for name, value := range m.properties.All() {
		switch name {
		case remoting.PropertyDelayLevel:
			level = number(name, value, 1<<31)
		case remoting.PropertyDelaySeconds:
			seconds = number(name, value, int64(maxDelay.Seconds()))
		case remoting.PropertyDelayMillis:
			millis = number(name, value, maxDelay.Milliseconds())
		case remoting.PropertyDeliverMillis:
			deliverAt = number(name, value, 1<<62)
		case remoting.PropertyCheckAfter:
			checkAfter = number(name, value, int64(maxUndecidedAge.Seconds()))
		case remoting.PropertyHalf:
			half = value == "true"
		case remoting.PropertyUniqueKey:
			m.uniqueKey = value
		case remoting.PropertyProducerGroup:
			m.producerGroup = value
		case remoting.PropertyReplyTo:
			m.replyTo = value
		}
	}
	if m.level = level; level == 0 {
		if m.hold.DelayMillis = cmp.Or(seconds*1000, millis); m.hold.DelayMillis == 0 {
			m.hold.DueMillis = deliverAt
		}
	}
	switch {
	case err != nil || !half:
		return err
	case m.isHeld():
		return illegal("a transactional message cannot be delayed")
	case m.uniqueKey == "" || !remoting.CanCarry(m.producerGroup, []byte(m.uniqueKey), maxSentProperties):
		return illegal("a transactional message needs the properties PGROUP and UNIQ_KEY")
	}
	m.hold = partition.Hold{Undecided: true, Token: tokenOf(m.producerGroup, m.uniqueKey), DelayMillis: checkAfter * 1000}
	return nil
}

// tokenOf ties a decision to its message. It is stored.
func tokenOf(producerGroup, uniqueKey string) uint32 {
	return uint32(xxhash.Sum64String(producerGroup + " " + uniqueKey))
}

func (m *sending) unpackBatch() error {
	entries, err := remoting.DecodeBatch(m.Body, maxBatchMessages)
	if err != nil || len(entries) == 0 {
		return illegal("%v", cmp.Or(err, fmt.Errorf("%w: the batch is empty", remoting.ErrBadRequest)))
	}
	for _, entry := range entries {
		one := sending{origin: m.origin, properties: entry.Properties}
		if err := cmp.Or(checkMessage(m.topicName, entry.Properties, entry.Body), one.readInstructions()); err != nil {
			return err
		}
		if one.flag = entry.Flag; one.isHeld() {
			return illegal("a message in a batch cannot be delayed or transactional")
		}
		if m.noteSource(entry.Properties); len(m.sources) > maxSources {
			return illegal("a batch has copies from at most %d topics", maxSources)
		}
		m.contents = append(m.contents, contentOf(one.origin, entry.Properties, entry.Body))
	}
	return nil
}

// inflate stores the body as it was before the producer compressed it, which is what every reader can read. It
// runs off the loop.
func (m *sending) inflate() error {
	if m.codec == batch.None {
		m.contents = []batch.Content{contentOf(m.origin, m.properties, m.Body)}
		return nil
	}
	_, maxBody := limitsOf(m.topicName)
	err := batch.Decompress(m.codec, m.Body, maxBody, func(body []byte) {
		m.contents = []batch.Content{contentOf(m.origin, m.properties, body)}
	})
	if err != nil {
		return illegal("the compressed body is damaged, or expands to more than %d bytes: %v", maxBody, err)
	}
	return nil
}
