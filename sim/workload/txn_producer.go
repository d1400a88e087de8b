package workload

import (
	"fmt"

	"tercet/checker"
)

// runProducer writes transactions until the faults have ended, and then commits one more.
func (t *transactor) runProducer() {
	t.goal = "commit a transaction after healing"
	for done := false; !done && !t.leaves(); t.sleep(t.w.txn.pause(t.rng)) {
		for !t.ready() && !t.leaves() {
			t.initialise()
		}
		if healed := t.w.phase > running; t.ready() {
			done = t.transact(t.writeSome) && healed
		}
	}
}

func (t *transactor) ready() bool {
	return t.incarnation != nil && !t.spent && *t.transactionalID == t.id.name
}

// transact runs a transaction whose writes the body makes, and reports whether its commit was acknowledged.
func (t *transactor) transact(body func() (whole bool, refused *refusal)) (committed bool) {
	x := &t.w.txn
	x.lastTransaction++
	t.transaction = &checker.Transaction{Number: x.lastTransaction, Producer: t.incarnation, ProducerID: t.from.producer}
	t.history.RecordTransaction(t.transaction)
	t.note("begins %s", t.transaction)
	t.began, t.added, t.echoes, t.nextEchoes = t.now(), nil, t.nextEchoes, nil
	defer func() { t.transaction = nil }()

	whole, refused := body()
	t.sendEchoes()
	switch {
	case refused != nil:
		// A zombie may not have noticed.
		if t.lose(refused); among(refused.code, fenced) && chance(t.rng, 50) {
			t.end(true)
		}
		return false
	case !whole:
		// Under v1 what was not acknowledged could arrive during the next transaction.
		t.spent = t.spent || !t.v2
		t.end(false)
		return false
	case t.w.phase > running:
		return !t.leaves() && t.end(true)
	case chance(t.rng, x.AbandonPercent):
		return t.abandon()
	case chance(t.rng, x.AbortPercent):
		t.abort()
		return false
	}
	return t.end(true)
}

// writeSome writes a few rounds of batches, and takes its time.
func (t *transactor) writeSome() (whole bool, refused *refusal) {
	for range pick(t.rng, 1, 1, 2, 3) {
		parcels := make([]*parcel, between(t.rng, 1, 3))
		for i := range parcels {
			partition := t.drawPartition()
			parcels[i] = t.pack(partition, t.drawEntries(partition))
		}
		if whole, refused = t.write(parcels); !whole {
			return false, refused
		}
		if chance(t.rng, 50) {
			t.sendEchoes()
			t.sleep(t.w.txn.pause(t.rng))
		}
	}
	return true, nil
}

func (t *transactor) write(parcels []*parcel) (whole bool, refused *refusal) {
	if refused = t.add(parcels); refused != nil {
		return false, refused
	}
	if whole, refused = t.deliver(15, parcels...); whole && t.v2 {
		p := pick(t.rng, parcels...)
		request, leader := t.produceRequest(p), endpoint{address: t.leader(p.Partition)}
		t.echo(lateDuplicates, func() { t.ask(leader, request, 0) })
	}
	return whole, refused
}

// echo may keep a request for the middle of the next transaction, as if the network had held it up.
func (t *transactor) echo(feat Feat, send func()) {
	if number := t.transaction.Number; chance(t.rng, t.w.txn.LatePercent) {
		t.nextEchoes = append(t.nextEchoes, func() {
			t.note("sends a late request of transaction %d", number)
			t.w.txn.count(feat)
			send()
		})
	}
}

func (t *transactor) sendEchoes() {
	for _, send := range t.echoes {
		send()
	}
	t.echoes = nil
}

// abort may leave a batch behind that is first sent afterwards. It must not open the transaction again, nor
// join the next, which only a new epoch can make sure of.
func (t *transactor) abort() {
	if len(t.added) == 0 || !chance(t.rng, t.w.txn.LatePercent) {
		t.end(false)
		return
	}
	partition := pick(t.rng, t.added...)
	p := t.pack(partition, t.drawEntries(partition))
	if !t.end(false) {
		return
	}
	send := func() {
		if t.leader(partition) == "" {
			return
		}
		t.note("sends message %d, after the end of %s", p.Entries[0].ID, p.Transaction)
		t.w.txn.count(lateWrites)
		// Its fate is not judged, since any error would do.
		learn := t.try(&p.Effort)
		learn(unanswered(t.ask(endpoint{address: t.leader(partition)}, t.produceRequest(p), 0)))
	}
	if t.v2 && chance(t.rng, 50) {
		t.nextEchoes = append(t.nextEchoes, send)
		return
	}
	// Sent at once, it races with the marker.
	t.sleep(pick(t.rng, 0, 0, t.w.txn.pause(t.rng)/4))
	send()
	t.spent = t.spent || !t.v2
}

// abandon stalls for about the timeout and then commits, or leaves the id for good, so that only the timeout
// can end the transaction.
func (t *transactor) abandon() (committed bool) {
	t.note("abandons %s", t.transaction)
	t.w.txn.count(txnAbandoned)
	if !t.keepsID && t.id.holder == t && chance(t.rng, 50) {
		t.id.name = fmt.Sprintf("%s-%d", t.name, t.transaction.Number)
		return false
	}
	timeout := millis(t.w.txn.TimeoutMillis)
	t.sleep(timeout/2 + around(t.rng, timeout/2))
	return !t.leaves() && t.end(true)
}
