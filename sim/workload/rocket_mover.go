package workload

import (
	"time"

	"tercet/checker"
)

// stay is the mean time that the moving group spends on one protocol.
const stay = 5 * time.Second

// startMovingGroup starts a group of one member, which reads every topic through each protocol in turn.
func (w *Workload) startMovingGroup() {
	s := &subscription{name: "moving", topics: w.topics, filter: everything, maxRetries: 1, shared: true}
	w.subscribe(s)
	m := &member{client: w.newClient("moving-member"), group: &group{name: s.name, shared: true}, session: maxSession / 2}
	m.fetcher = newFetcher(m.client)
	m.fetcher.group = s.name
	m.start(func(*client) { m.alternate(s) })
}

// alternate stays on whichever protocol it is using when the faults end.
func (m *member) alternate(s *subscription) {
	m.awaitTopic(m.w.rocket.topic)
	for {
		t, guest := m.startConsumer(s)
		if m.sleep(stay/2 + around(m.rng, stay/2)); m.w.phase > running {
			return
		}
		if guest.shutDown(t); guest.handled > 0 {
			m.w.rocket.count(moves)
		}

		m.life = life{generation: -1, committed: map[checker.Partition]int64{}}
		if m.live(m.now()+stay/2+around(m.rng, stay/2), m.step); m.w.phase > running {
			return
		}
		if m.stable && len(m.cursors) > 0 {
			m.w.rocket.count(moves)
			m.commit()
		}
		// One that vanishes keeps RocketMQ's members out until its session ends.
		if m.stable && chance(m.rng, 70) {
			m.leave()
		}
		m.disconnect()
	}
}
