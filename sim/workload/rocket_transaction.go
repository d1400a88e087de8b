package workload

import (
	"strconv"
	"time"

	"tercet/checker"
	"tercet/node/remoting"
)

// A verdict is the state of a local transaction, as request 37 writes it.
type verdict int32

const (
	undecided verdict = 0
	commit    verdict = remoting.SysCommit
	rollback  verdict = remoting.SysRollback
	// forgotten is undecided for good, so the broker must give up.
	forgotten verdict = -1
)

// locatorDigits is how many hexadecimal digits at the end of a message's id hold its locator.
const locatorDigits = 16

// A half is what a decision must say about its message.
type half struct {
	id              uint64
	key             string
	locator, offset int64
}

func (t thread) transact(d *draft) {
	r := &t.w.rocket
	h := half{key: d.properties.Get(remoting.PropertyUniqueKey)}
	d.properties = d.properties.With(remoting.PropertyHalf, "true").With(remoting.PropertyProducerGroup, senderGroup)
	d.hold = &checker.Hold{Half: true, Delay: CheckAfter + MaxChecks*CheckInterval}
	d.made = func(id uint64) { h.id = id }
	x := t.send(d)
	if x.err != nil {
		return
	}
	r.count(halfSends)
	msgID := x.answer.Fields["msgId"]
	locator, err := strconv.ParseInt(msgID[max(0, len(msgID)-locatorDigits):], 16, 64)
	if err != nil {
		t.fault("%s got the id %q: %v", x, msgID, err)
		return
	}
	h.locator, h.offset = locator, t.number(x, "queueOffset")
	first := pick(t.rng, commit, commit, commit, commit, commit, rollback, rollback, rollback, undecided, undecided)
	if r.verdicts[h.id] = first; first == undecided && chance(t.rng, 25) {
		r.verdicts[h.id] = forgotten
	}
	t.fork(func(t thread) {
		if chance(t.rng, 10) {
			return // the end is lost, and a check-back must ask
		}
		if first == undecided || !chance(t.rng, r.LatePercent) {
			t.decide(x.address, h, first, chance(t.rng, 20))
			return
		}
		taken := t.decide(x.address, h, first, chance(t.rng, 70)) == checker.Acked
		t.pause(pick(t.rng, 0, around(t.rng, CheckAfter)))
		elsewhere := t.masters[pick(t.rng, t.brokerNames()...)]
		if t.decide(elsewhere, h, first.opposite(), chance(t.rng, 70)) == checker.Refused && taken && first == rollback {
			r.count(lateCommits)
		}
	})
}

func (v verdict) opposite() verdict { return commit + rollback - v }

// decide sends request 37. Real clients never wait for the answer, but one that does learns more.
func (t thread) decide(address string, h half, v verdict, wait bool) checker.Outcome {
	args := fields{
		"producerGroup": senderGroup, "msgId": h.key, "transactionId": h.key, "commitOrRollback": remoting.Number(v),
		"commitLogOffset": remoting.Number(h.locator), "tranStateTableOffset": remoting.Number(h.offset),
	}
	if v == undecided {
		t.tell(address, remoting.EndTransaction, args, nil)
		return checker.Unknown
	}
	decision := &checker.Decision{Span: checker.Span{Start: t.now()}, Client: t.name, ID: h.id, Commit: v == commit}
	t.history.RecordDecision(decision)
	t.note("decides message %d at %s: commit is %t", h.id, address, decision.Commit)
	if !wait {
		t.tell(address, remoting.EndTransaction, args, nil)
		return checker.Unknown
	}
	x := t.invoke(address, remoting.EndTransaction, args, nil, t.timeout())
	if t.succeeded(x, remoting.NotFound, remoting.SystemError) {
		decision.End, decision.Outcome = x.End, checker.Acked
	} else if x.is(remoting.NotFound) {
		decision.End, decision.Outcome = x.End, checker.Refused
	}
	return decision.Outcome
}

// answerCheckBack looks the transaction up. One whose send had failed never ran. Some answers are late, or wrong.
func (t thread) answerCheckBack(address string, got *command) {
	r, args := &t.w.rocket, remoting.Args{Fields: got.Fields}
	h := half{locator: args.Int("commitLogOffset"), offset: args.Int("tranStateTableOffset")}
	messages, err := remoting.DecodeMessages(got.Body)
	if err != nil || args.Err != nil || len(messages) != 1 || messages[0].Topic != r.topic ||
		messages[0].Properties.Get(remoting.PropertyProducerGroup) != senderGroup {
		t.fault("%s sent a check-back with %q and %d messages: %v", address, got.Fields, len(messages), err)
		return
	}
	h.id, h.key = idOf(messages[0].Body), messages[0].Properties.Get(remoting.PropertyUniqueKey)
	r.count(checkBacks)
	v, ran := r.verdicts[h.id]
	switch {
	case !ran:
		v = rollback
	case v == forgotten:
		v = undecided
	case v == undecided:
		r.verdicts[h.id] = pick(t.rng, undecided, commit, commit, rollback)
	case chance(t.rng, r.LatePercent/2):
		v = v.opposite()
	}
	t.fork(func(t thread) {
		t.pause(pick(t.rng, 0, 0, 0, around(t.rng, time.Second)))
		t.decide(address, h, v, chance(t.rng, 20))
	})
}
