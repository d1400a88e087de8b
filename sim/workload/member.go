package workload

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

const (
	// maxSession is the longest session, and rebalance timeout, that a member asks for.
	maxSession = 4 * time.Second
	// commitPause is the mean time between a member's commits.
	commitPause = time.Second
)

// A group is a consumer group that subscribes to every topic.
type group struct {
	name        string
	cooperative bool
	// serverAssigns is set if the members speak the consumer protocol.
	serverAssigns bool
	// shared is set if RocketMQ members use the group too, and so may keep these out.
	shared bool
}

// A member consumes in a group, and commits only what it has read.
type member struct {
	*client
	group *group
	// instance is the name of a static member, and otherwise nil.
	instance *string
	session  time.Duration
	fetcher  *fetcher
	life
}

// A life is what a member forgets when its process ends.
type life struct {
	coordinator endpoint
	id          string
	generation  int32
	// stable is false when the member must join.
	stable bool
	// assigned is what it holds; cursors has those whose committed offsets it has learnt.
	assigned  []checker.Partition
	cursors   []*cursor
	committed map[checker.Partition]int64
	// covered is how many partitions the generation gave out, to all members.
	covered int

	nextHeartbeat, nextCommit time.Duration
}

func (w *Workload) startGroup(name string) {
	g := &group{name: name, cooperative: chance(w.rng, 50), serverAssigns: chance(w.rng, w.config.ConsumerProtocolPercent)}
	w.groups = append(w.groups, g)
	staticPercent := pick(w.rng, 0, 0, 50, 100)
	for i := range w.config.GroupMembers {
		m := &member{client: w.newClient(fmt.Sprintf("%s-member-%d", name, i+1)), group: g}
		m.session = maxSession / time.Duration(pick(w.rng, 1, 1, 2, 2, 3))
		m.fetcher = newFetcher(m.client)
		m.fetcher.group = name
		if chance(w.rng, staticPercent) {
			m.instance = &m.name
			m.versions.allowStatic()
		}
		m.start(func(*client) { m.run() })
	}
}

func (m *member) run() {
	if m.group.serverAssigns {
		m.runBeater()
		return
	}
	m.comeAndGo(m.session, func(end time.Duration) {
		m.life = life{generation: -1, committed: map[checker.Partition]int64{}}
		m.live(end, m.step)
	}, 50, func() {
		m.commit()
		m.leave()
	})
}

// comeAndGo has the member live one life after another. It ends so many percent of them by leaving, and vanishes from the rest.
func (m *member) comeAndGo(session time.Duration, live func(end time.Duration), leavePercent int, leave func()) {
	m.awaitPartitions()
	lifetime := millis(m.w.config.MemberLifetimeMillis)
	for m.w.phase < finishing {
		end := time.Duration(math.MaxInt64)
		if lifetime > 0 {
			end = m.now() + around(m.rng, lifetime)
		}
		if live(end); m.w.phase == running {
			if m.stable && chance(m.rng, leavePercent) {
				leave()
			} else {
				m.note("vanishes")
			}
			m.disconnect()
			m.sleep(around(m.rng, min(lifetime/2, session)))
		}
	}
}

// live takes part in the group until the given time or, once the faults have ended, for good.
func (m *member) live(end time.Duration, step func() (progressed bool)) {
	var pace backoff
	for m.w.phase < finishing && (m.w.phase > running || m.now() < end) {
		if m.w.phase == catchingUp {
			m.goal = "help " + m.group.name + " to commit the end of every partition"
			m.fetcher.maxBytes, m.fetcher.partitionBytes = m.w.env.FetchBytes, m.w.env.FetchBytes
		}
		switch {
		case m.coordinator.address == "":
			if m.coordinator = m.findCoordinator(m.group.name); m.coordinator.address == "" || pace != (backoff{}) {
				m.sleep(pace.next(m.rng))
			}
		case step():
			pace = backoff{}
		default:
			m.sleep(pace.next(m.rng))
		}
	}
}

// step does the next thing that a classic member must.
func (m *member) step() (progressed bool) {
	switch {
	case !m.stable:
		return m.rebalance()
	case m.now() >= m.nextHeartbeat:
		return m.heartbeat()
	case len(m.cursors) < len(m.assigned):
		return m.resumeFromCommits()
	}
	m.consume()
	return true
}

func (m *member) consume() {
	if len(m.cursors) == 0 {
		m.sleep(m.nextHeartbeat - m.now())
		return
	}
	served := m.fetcher.poll(m.cursors)
	if m.now() >= m.nextCommit {
		m.commit()
		m.nextCommit = m.now() + around(m.rng, commitPause)
	}
	// A node with little memory for replies gives so little at once that a member who paused could not catch up in time.
	hurrying := served && m.w.phase == catchingUp && slices.ContainsFunc(m.cursors, func(at *cursor) bool { return at.position < at.end })
	if m.stable && m.now() < m.nextHeartbeat && !hurrying {
		m.sleep(min(around(m.rng, 2*pollPause), m.nextHeartbeat-m.now()))
	}
}

// resumeFromCommits makes cursors for the partitions that the member has just been given.
func (m *member) resumeFromCommits() bool {
	if len(m.cluster.topics) < len(m.w.createdTopics()) || m.w.config.Lossy {
		m.refresh() // for the topic ids, which a loss can change
	}
	missing := slices.DeleteFunc(slices.Clone(m.assigned), func(partition checker.Partition) bool {
		return findCursor(m.cursors, partition) != nil
	})
	k := m.askCoordinator(m.offsetFetchRequest(m.group.name, missing), 0)
	for _, at := range m.readCommits(k, m.group.name) {
		m.cursors = append(m.cursors, at)
		m.committed[at.partition] = at.position
	}
	if len(m.cursors) < len(m.assigned) {
		m.coordinator = endpoint{}
		return false
	}
	return true
}

func (m *member) heartbeat() bool {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.Generation = m.group.name, m.generation
	request.MemberID, request.InstanceID = m.id, m.instance
	k := m.askCoordinator(request, 0)
	if k.err != nil {
		return false
	}
	m.nextHeartbeat = m.now() + m.session/3
	if m.accepted(k, k.response.(*kmsg.HeartbeatResponse).ErrorCode, groupErrors) {
		// A partition that nobody holds is new, or was withheld for a member that has since restarted.
		m.stable = m.covered >= len(m.dealt())
	}
	if !m.stable && m.id != "" {
		m.commit()
	}
	return m.coordinator.address != ""
}

func (m *member) leave() {
	if m.coordinator.address == "" {
		return
	}
	m.note("leaves")
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.MemberID = m.group.name, m.id
	request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}
	if k := m.askCoordinator(request, 0); k.err == nil {
		response := k.response.(*kmsg.LeaveGroupResponse)
		k.accepted(response.ErrorCode, groupErrors)
		for _, left := range response.Members {
			k.accepted(left.ErrorCode, groupErrors)
		}
	}
}

func (m *member) askCoordinator(request kmsg.Request, wait time.Duration) *call {
	k := m.ask(m.coordinator, request, wait)
	if k.err != nil {
		m.coordinator = endpoint{}
	}
	return k
}

// accepted is [call.accepted] for the coordinator's answers, and does what each error asks of a member.
func (m *member) accepted(k *call, code int16, legal []*kerr.Error) bool {
	switch code {
	case kerr.UnknownMemberID.Code, kerr.FencedInstanceID.Code:
		// A join from the member's own past, delayed in the network, can fence it.
		m.id, m.stable = "", false
		m.keepOnly(nil)
	case kerr.IllegalGeneration.Code:
		m.stable = false
		m.keepOnly(nil)
	case kerr.RebalanceInProgress.Code:
		m.stable = false
	case kerr.StaleMemberEpoch.Code:
		if m.nextHeartbeat = 0; m.group.serverAssigns {
			legal = []*kerr.Error{kerr.StaleMemberEpoch}
		}
	default:
		if among(code, coordinatorErrors) {
			m.coordinator = endpoint{}
		}
	}
	return k.accepted(code, legal)
}

// keepOnly makes the given partitions the member's, and reports whether it had to give any up.
func (m *member) keepOnly(partitions []checker.Partition) (revoked bool) {
	lost := func(partition checker.Partition) bool { return !slices.Contains(partitions, partition) }
	revoked = slices.ContainsFunc(m.assigned, lost)
	m.assigned = partitions
	m.cursors = slices.DeleteFunc(m.cursors, func(at *cursor) bool { return lost(at.partition) })
	return revoked
}
