package workload

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

const (
	// The first versions of OffsetFetch that waits for transactions, and of TxnOffsetCommit that names a member.
	offsetFetchStable, txnCommitMember = 7, 3
	// maxInputs ends the reading for one transaction.
	maxInputs = 50
)

// memberLost refuses the offsets of a member whose partitions may have gone to another.
var memberLost = []*kerr.Error{kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.RebalanceInProgress}

// A processor makes one output of each input, and commits its place in the same transaction.
type processor struct {
	*transactor
	// member is used for its coordinator and its partitions alone, unless the processors rebalance.
	member  *member
	scanner *scanner
	// cursors is nil until it has learnt where the last committed transaction stopped.
	cursors []*cursor
}

func (w *Workload) startProcessors() {
	x, pipeline := &w.txn, &group{name: pipelineGroup}
	for i := range x.Processors {
		for _, t := range w.newRivals(fmt.Sprintf("processor-%d", i+1), !x.Rebalancing && x.TakeoverMillis > 0) {
			p := &processor{transactor: t, scanner: newScanner(t.client, true)}
			p.keepsID, p.scanner.feeds = !x.Rebalancing, true
			p.member = &member{client: t.client, group: pipeline, session: maxSession / 2, life: life{generation: -1}}
			p.versions[kmsg.OffsetFetch] = max(p.versions[kmsg.OffsetFetch], offsetFetchStable)
			if x.Rebalancing {
				p.subscribed = x.inputs
				p.versions[kmsg.TxnOffsetCommit] = max(p.versions[kmsg.TxnOffsetCommit], txnCommitMember)
			}
			for j := i; j < len(x.inputs) && !x.Rebalancing; j += x.Processors {
				p.member.assigned = append(p.member.assigned, x.inputs[j])
			}
			w.startTxnTask(t.client, &x.processors, func(*client) { p.run() })
		}
	}
}

func (p *processor) run() {
	p.goal = "process every input"
	x, m := &p.w.txn, p.member
	for pace := (backoff{}); !x.processed && !p.leaves(); {
		progressed := true
		switch {
		case !p.ready():
			p.initialise()
			p.cursors = nil
		case m.coordinator.address == "":
			m.coordinator = p.findCoordinator(pipelineGroup)
			progressed = m.coordinator.address != "" && pace == backoff{}
		case x.Rebalancing && !m.stable:
			progressed, p.cursors = m.rebalance(), nil
		case x.Rebalancing && p.now() >= m.nextHeartbeat:
			progressed = m.heartbeat()
		case len(m.assigned) == 0:
			p.sleep(m.session / 3)
		case p.cursors == nil:
			p.cursors = p.stableOffsets(m, m.assigned)
			progressed = p.cursors != nil
		default:
			p.process()
			pace = backoff{}
		}
		if !progressed {
			p.sleep(pace.next(p.rng))
		}
	}
}

// stableOffsets returns a cursor at each of the processors' offsets, or nil unless it learnt them all.
func (c *client) stableOffsets(m *member, partitions []checker.Partition) (cursors []*cursor) {
	if len(c.cluster.topics) < len(c.w.txn.topics) || c.w.config.Lossy {
		c.refresh() // for the topic ids
	}
	request := c.offsetFetchRequest(pipelineGroup, partitions)
	request.RequireStable = true
	k := m.askCoordinator(request, 0)
	c.eachOffset(k, func(partition checker.Partition, answer kmsg.OffsetFetchResponseTopicPartition) {
		if answer.ErrorCode == kerr.UnstableOffsetCommit.Code {
			k.accepted(answer.ErrorCode, []*kerr.Error{kerr.UnstableOffsetCommit})
			c.w.txn.count(unstableOffsets)
		} else if k.accepted(answer.ErrorCode, cursorErrors) {
			c.note("%s is at %d in %s, says %s", pipelineGroup, answer.Offset, partition, k.conn.address)
			cursors = append(cursors, newCursor(partition, max(answer.Offset, 0), -1))
		}
	})
	if len(cursors) < len(partitions) {
		m.coordinator = endpoint{}
		return nil
	}
	return cursors
}

// process reads what has come, and commits its outputs with the new offsets.
func (p *processor) process() {
	x := &p.w.txn
	if p.w.phase > running {
		p.scanner.liftLimits()
	}
	var read []*checker.Scan
	var outputs []checker.Entry
	p.scanner.each = func(scan *checker.Scan) {
		read = append(read, scan)
		for _, record := range scan.Records {
			outputs = append(outputs, checker.Entry{Input: record.ID})
		}
	}
	for range 3 {
		if !p.scanner.poll(p.cursors) || len(outputs) >= maxInputs || !slices.ContainsFunc(p.cursors, behind) {
			break
		}
	}
	if !slices.ContainsFunc(read, func(scan *checker.Scan) bool { return scan.Next > scan.From }) {
		if p.sleep(x.pause(p.rng)); chance(p.rng, 10) {
			p.cursors = nil // a loss may have taken its last commit
		}
		return
	}
	committed := p.transact(func() (whole bool, refused *refusal) {
		for batch := range slices.Chunk(outputs, max(len(outputs)/3+1, 4)) {
			if whole, refused = p.write([]*parcel{p.pack(pick(p.rng, x.outputs...), batch)}); !whole {
				return false, refused
			}
		}
		// A stall here lets the group move on, and one after the offsets keeps its successor waiting.
		p.dawdle()
		defer p.dawdle()
		return p.sendOffsets()
	})
	if !committed {
		p.cursors = nil
		return
	}
	for range outputs {
		x.count(inputsProcessed)
	}
	if !slices.ContainsFunc(p.cursors, behind) {
		p.sleep(x.pause(p.rng))
	}
}

func behind(at *cursor) bool { return at.position < at.end }

func (p *processor) dawdle() {
	if p.w.phase == running && chance(p.rng, p.w.txn.AbandonPercent) {
		p.sleep(around(p.rng, p.member.session))
	}
}

// sendOffsets adds the cursors' positions to the transaction.
func (p *processor) sendOffsets() (whole bool, refused *refusal) {
	if !p.v2 {
		add := kmsg.NewPtrAddOffsetsToTxnRequest()
		add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = *p.transactionalID, p.from.producer, p.from.epoch, pipelineGroup
		effort := untried
		if _, refused = p.coordinate(&effort, add, func(response kmsg.Response) int16 {
			return response.(*kmsg.AddOffsetsToTxnResponse).ErrorCode
		}); refused != nil {
			return false, refused
		}
	}
	m, request := p.member, kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = *p.transactionalID, p.from.producer, p.from.epoch
	request.Group, request.Generation, request.MemberID = pipelineGroup, m.generation, m.id
	request.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: inputTopic}}
	for _, at := range p.cursors {
		p.note("sends offset %d of %s to %s", at.position, at.partition, p.transaction)
		request.Topics[0].Partitions = append(request.Topics[0].Partitions,
			kmsg.TxnOffsetCommitRequestTopicPartition{Partition: at.partition.Index, Offset: at.position, LeaderEpoch: -1})
	}
	for pace := (backoff{}); ; p.sleep(pace.next(p.rng)) {
		code := kerr.CoordinatorNotAvailable.Code
		if m.coordinator.address == "" {
			m.coordinator = p.findCoordinator(pipelineGroup)
		}
		if coordinator := m.coordinator; coordinator.address != "" {
			k := m.askCoordinator(request, 0)
			if k.err == nil {
				code = p.offsetsError(k)
			}
			switch {
			case code == 0 && p.v2:
				p.echo(lateDuplicates, func() { p.ask(coordinator, request, 0) })
			case among(code, producerLost):
				return false, &refusal{k, code}
			case among(code, memberLost):
				p.w.txn.count(staleMembers)
				return false, nil
			}
		}
		if code == 0 || chance(p.rng, 15) {
			return code == 0, nil
		}
		p.spent = p.spent || !p.v2 && among(code, coordinatorErrors)
	}
}

// offsetsError returns the error in an answer to TxnOffsetCommit, and does what it asks of a member.
func (p *processor) offsetsError(k *call) (code int16) {
	legal, answers := slices.Concat(txnErrors, producerLost, metadataErrors), 0
	if p.w.txn.Rebalancing {
		legal = append(legal, memberLost...)
	}
	for _, topic := range k.response.(*kmsg.TxnOffsetCommitResponse).Topics {
		for _, answer := range topic.Partitions {
			if answers++; !p.member.accepted(k, answer.ErrorCode, legal) {
				code = answer.ErrorCode
			}
		}
	}
	if answers != len(p.cursors) {
		p.fault("the answer to %s is about %d partitions of %d", k, answers, len(p.cursors))
	}
	return code
}
