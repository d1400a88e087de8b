package sim

import (
	"slices"
	"time"

	"tercet/checker"
	"tercet/node"
	"tercet/sim/scenario"
)

const (
	checkUpInterval = 500 * time.Millisecond
	// lossMargin is how long before a fault the writes that it may lose can have been acknowledged, and
	// fencingMargin how long a majority that was given up may go on after it returns.
	lossMargin    = time.Second
	fencingMargin = 3 * time.Second
)

// A sickness is a member's state from being damaged until it has mended. A cluster promises to survive
// damage to a minority, so only one is sick at once.
//
// Some damage shows only when a node starts. So a member is well once it is whole, has been restarted,
// and is whole again.
type sickness struct {
	// ongoing counts the faults that are still damaging it, and blows all that have.
	ongoing, blows int
	restarted      bool
}

// mayDamage returns those of the victims that can be damaged without risking every copy of something.
func (r *run) mayDamage(victims []*member) []*member {
	if r.plan.Workload.Lossy {
		return victims
	}
	if !r.isReplicated() {
		return nil
	}
	// A reform follows a majority's losses. Until they are made good, the reformer has the only copy of
	// its log's end.
	unwhole := len(slices.DeleteFunc(slices.Clone(r.members), isWhole))
	if unwhole == 0 {
		r.reformers = nil
	}
	victims = slices.DeleteFunc(victims, func(m *member) bool { return slices.Contains(r.reformers, m) })
	// The same holds before the reform, while a majority that crashed with unsynced writes is yet to come back.
	if r.plan.Settings.Flush == scenario.AsyncFlush && unwhole > 1 {
		return nil
	}
	// Groups have three replicas, however many nodes there are.
	if at := slices.IndexFunc(r.members, isSick); at >= 0 {
		return slices.DeleteFunc(victims, func(m *member) bool { return m != r.members[at] })
	}
	return victims[:min(len(victims), 1)]
}

func isWhole(m *member) bool { return m.awake() && m.node.Whole() == nil }

func (m *member) fallSick() {
	if m.sick == nil {
		m.sick = &sickness{}
		m.run.world.After(checkUpInterval, m.checkUp)
	}
	m.sick.blows++
	m.sick.restarted = false
}

func (m *member) checkUp() {
	r, s := m.run, m.sick
	if r.healed || s == nil {
		return
	}
	r.world.After(checkUpInterval, func() {
		if m.sick == s {
			m.checkUp()
		}
	})
	if s.ongoing > 0 || !isWhole(m) {
		return
	}
	examined, blows := m.node, s.blows
	m.host.Process().Do(func() {
		examined.Audit(func(_ []node.ShardAudit, err error) {
			r.world.After(0, func() {
				switch {
				case err != nil || m.sick != s || s.blows != blows || m.node != examined || !m.awake() || r.healed:
				case examined.Whole() != nil:
				case s.restarted:
					r.note(m.host.Name(), faultEvent, "has mended")
					m.sick = nil
				default:
					s.restarted = true
					m.stop()
				}
			})
		})
	})
}

// damage harms a member's files, and says how, or returns "" if it has none to harm.
func (r *run) damage(kind scenario.Kind, m *member, span time.Duration) (detail string) {
	disk := m.host.Disk()
	if kind == scenario.ReadErrors {
		sick := m.sick
		sick.ongoing++
		disk.ReadErrorChance = 0.2
		r.repairAfter(span, func() {
			disk.ReadErrorChance = 0
			sick.ongoing--
		})
		return "a fifth of reads"
	}
	if span > 0 {
		if m.node != nil {
			m.crash()
		}
		defer r.repairAfter(span, m.keepDown())
	}
	switch kind {
	case scenario.BitFlip:
		return disk.FlipBit()
	case scenario.LostWrite:
		return disk.LoseWrite()
	case scenario.MisdirectedWrite:
		return disk.MisdirectWrite()
	case scenario.CutFile:
		return disk.CutFile()
	case scenario.DeletedFile:
		return disk.DeleteFile()
	case scenario.IndexDamage:
		return m.index.damage(r.rand, m.node == nil)
	}
	disk.Wipe()
	m.index.discard()
	return "every file"
}

// recoverWithout has an operator on a surviving node consent to every unclean recovery, for the span.
func (r *run) recoverWithout(victims []*member, span time.Duration) {
	end := r.world.Now() + span - fencingMargin
	var consent func()
	consent = func() {
		if r.world.Now() >= end || r.healed {
			return
		}
		r.world.After(time.Second, consent)
		if at := slices.IndexFunc(r.except(victims...), (*member).awake); at >= 0 {
			r.except(victims...)[at].recoverShards()
		}
	}
	r.world.After(2*time.Second, consent)
}

// excuseLosses tells the checkers when a fault of a lossy plan may lose writes.
func (r *run) excuseLosses(kind scenario.Kind, span time.Duration) {
	now := r.world.Now()
	givenUp := kind == scenario.Recover || r.plan.Workload.Unclean
	record := func(from, to time.Duration) { r.history.RecordLossWindow(checker.LossWindow{From: from, To: to}) }
	if kind.DividesNodes() {
		r.firstCut = min(r.firstCut, now)
	}
	switch {
	case !r.plan.Workload.Lossy:
	case givenUp && (kind == scenario.Crash || kind == scenario.Recover):
		back := min(now+span, r.plan.Duration.Duration)
		if r.firstCut < now {
			// Each side may have a history of its own by now, and either can win when they meet.
			record(r.firstCut-lossMargin, back)
		}
		record(now-lossMargin, now+lossMargin)
		record(back, back+fencingMargin)
	case givenUp:
		record(now-lossMargin, now+span+fencingMargin)
	case r.plan.Damages(kind):
		record(now-lossMargin, now+lossMargin)
	}
}
