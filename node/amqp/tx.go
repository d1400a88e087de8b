package amqp

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"tercet/node/amqp091"
	"tercet/node/queue"
)

const (
	maxTxBytes = 32 << 20
	// commitTimeout is how long a commit waits for its acknowledgements to be stored.
	commitTimeout = 30 * time.Second
)

// A transaction holds publishes and acknowledgements back until a commit. As in RabbitMQ, that is not atomic.
type transaction struct {
	publications []*publication
	bytes        int
	verdicts     []judged

	committing bool
	unrouted   []*publication
	failure    error
}

type judged struct {
	outstanding
	verdict verdict
}

func (ch *channel) selectTx() *amqp091.Error {
	if ch.confirming {
		return amqp091.PreconditionFailed.Errorf("cannot switch from confirm to tx mode")
	}
	ch.tx = cmp.Or(ch.tx, &transaction{})
	ch.send(&amqp091.TxSelectOK{})
	return nil
}

func (ch *channel) postpone(p *publication) *amqp091.Error {
	s, tx := ch.server, ch.tx
	switch {
	case tx.bytes+p.size > maxTxBytes:
		return amqp091.PreconditionFailed.Errorf("a transaction may hold %d bytes of messages at most", maxTxBytes)
	case s.uncommitted+p.size > s.PendingBytes+maxTxBytes:
		return amqp091.PreconditionFailed.Errorf("this node's open transactions hold %d bytes, which is all that it has room for", s.uncommitted)
	}
	p.fresh = true // by the time of the commit
	tx.publications, tx.bytes, s.uncommitted = append(tx.publications, p), tx.bytes+p.size, s.uncommitted+p.size
	return nil
}

func (ch *channel) commit() *amqp091.Error {
	if ch.tx == nil {
		return amqp091.PreconditionFailed.Errorf("channel is not transactional")
	}
	if err := ch.checkTx(); err != nil {
		return err
	}
	ch.tx.committing = true
	ch.commitPublications()
	return nil
}

func (ch *channel) commitPublications() {
	tx := ch.tx
	for len(tx.publications) > 0 {
		p := tx.publications[0]
		tx.publications, tx.bytes, ch.server.uncommitted = tx.publications[1:], tx.bytes-p.size, ch.server.uncommitted-p.size
		if ch.orFail(ch.dispatch(p, ch.commitPublications)); ch.busy || ch.closed {
			return
		}
	}
	ch.busy = true
	ch.afterStored(ch.commitVerdicts)
}

// commitVerdicts comes second, so that a failure repeats the work that a client has done, and never loses it.
func (ch *channel) commitVerdicts() {
	tx := ch.tx
	switch {
	case ch.closed:
		return
	case errors.Is(tx.failure, queue.ErrFull):
		ch.fail(amqp091.PreconditionFailed.Errorf("partial tx completion: %v", tx.failure))
		return
	case tx.failure != nil:
		ch.fail(amqp091.InternalError.Errorf("partial tx completion: %v", tx.failure))
		return
	}
	ch.tx = &transaction{}
	_ = ch.holder.TakeDoubt() // that of acknowledgements from before tx.select
	for _, j := range tx.verdicts {
		ch.enforce(j.outstanding, j.verdict)
	}
	timer := ch.server.Loop.After(commitTimeout, func() {
		ch.fail(amqp091.InternalError.Errorf("partial tx completion: the acknowledgements were not stored within %v", commitTimeout))
	})
	ch.holder.Afterwards(func() {
		timer.Stop()
		if err := ch.holder.TakeDoubt(); err != nil && len(tx.verdicts) > 0 {
			ch.fail(amqp091.InternalError.Errorf("partial tx completion: %v", err))
			return
		}
		ch.send(&amqp091.TxCommitOK{})
		for _, p := range tx.unrouted {
			p.giveBack()
		}
		ch.resume()
	})
}

func (ch *channel) rollBack() *amqp091.Error {
	if ch.tx == nil {
		return amqp091.PreconditionFailed.Errorf("channel is not transactional")
	}
	ch.undoTx()
	ch.send(&amqp091.TxRollbackOK{})
	return nil
}

// undoTx leaves the deliveries unacknowledged.
func (ch *channel) undoTx() {
	ch.compact()
	for _, j := range ch.tx.verdicts {
		ch.unacked = append(ch.unacked, j.outstanding)
		ch.nextDeadline = 0
	}
	slices.SortFunc(ch.unacked, func(a, b outstanding) int { return cmp.Compare(a.tag, b.tag) })
	ch.server.uncommitted -= ch.tx.bytes
	ch.tx = &transaction{}
}
