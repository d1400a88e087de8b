package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tercet/checker"
	"tercet/node"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/group"
	"tercet/node/operator"
	"tercet/sim/workload"
)

const (
	// bystander names a group and a queue that never read the first topic, so that their true lag is known.
	bystander     = "bystander"
	questionPause = 200 * time.Millisecond
)

// An operatorsDesk puts questions about lag to any node, all through a run.
type operatorsDesk struct {
	*run
	tally workload.Tally
	// groups and queues are those that a list has shown.
	groups, queues     []string
	hasGroup, hasQueue bool
	asked              []askedQuestion
	// final is set once the clients have drained the cluster, at finalFrom.
	final     bool
	finalFrom time.Duration
}

type askedQuestion struct {
	*checker.Question
	member *member
	life   *node.Node
}

// A consultation is one question on its way.
type consultation struct {
	*operator.Operator
	desk     *operatorsDesk
	session  *auth.Session
	question *checker.Question
}

func (*operatorsDesk) RemoteAddress() string { return "operator:1" }
func (*operatorsDesk) CertifiedName() string { return "" }

func (r *run) startOperator() {
	r.desk = &operatorsDesk{run: r, tally: workload.Tally{}, groups: []string{bystander}, queues: []string{bystander}}
	r.world.After(questionPause, r.desk.turn)
}

func (d *operatorsDesk) turn() {
	if d.final {
		return
	}
	d.world.After(questionPause, d.turn)
	m := shuffled(d.run, d.members)[0]
	if !m.awake() || m.node.Broker() == nil {
		return
	}
	d.makeBystanders(m)
	name, queue := shuffled(d.run, d.groups)[0], shuffled(d.run, d.queues)[0]
	page := api.Page{Limit: api.DefaultLimit, Sort: shuffled(d.run, []string{"name", "lag"})[0]}
	switch d.rand.IntN(8) {
	case 0:
		d.ask(m, "the list of groups", func(c consultation) { c.listGroups(page) })
	case 1:
		d.ask(m, "the list of queues", func(c consultation) { c.listQueues(page) })
	case 2, 3:
		d.ask(m, "describe "+name, func(c consultation) { c.describeGroup(name) })
	case 4:
		d.ask(m, "why "+name, func(c consultation) { c.WhyGroup(c.session, name, api.WhyQuery{}, c.hearWhy) })
	case 5:
		d.ask(m, "why "+queue, func(c consultation) { c.WhyQueue(c.session, "/", queue, api.WhyQuery{}, c.hearWhy) })
	case 6:
		d.ask(m, "a dry run of seeking "+name, func(c consultation) { c.seek(name, api.Seek{Time: new(int64(1)), DryRun: true}) })
	default:
		d.ask(m, "the sample", consultation.readSample)
	}
}

func (d *operatorsDesk) makeBystanders(m *member) {
	b := m.node.Broker()
	topic := b.Topic(d.workload.Topics()[0])
	if topic == nil || d.hasGroup && d.hasQueue {
		return
	}
	m.host.Process().Do(func() {
		b.Group(bystander).Commit([]group.Offset{{Partition: topic.Partitions[0].ID}}, func(_ []group.Offset, err error) {
			d.hasGroup = d.hasGroup || err == nil
		})
		spec := controller.QueueSpec{Name: exchange.Name{Vhost: "/", Name: bystander}, Topic: &topic.ID, FromStart: true, Durable: true}
		spec.Policy = controller.Policy{Order: controller.InTurn, IgnoresTTL: true}
		b.ChangeTopology(controller.Topology{CreateQueue: &spec}, func(err error) {
			d.hasQueue = d.hasQueue || err == nil || errors.Is(err, controller.ErrQueueExists)
		})
	})
}

func (d *operatorsDesk) ask(m *member, what string, put func(consultation)) {
	question := d.history.RecordQuestion(d.world.Now(), m.id, what)
	d.asked = append(d.asked, askedQuestion{question, m, m.node})
	m.host.Process().Do(func() {
		put(consultation{m.node.Operator(), d, m.node.Gate().OpenAsRoot(auth.Client{Protocol: "http", Conn: d}), question})
	})
}

// hear counts an answer, and reports whether it has anything to check. After the drain, it must.
func (c consultation) hear(err error) bool {
	if c.question.Answers++; err == nil {
		c.desk.tally[workload.OperatorAnswers]++
	} else if c.desk.isFinal(c.question) {
		c.desk.broken(checker.LagIsTrue, "node %d refused %s: %v", c.question.Node, c.question.What, err)
	}
	return err == nil
}

func (d *operatorsDesk) isFinal(q *checker.Question) bool { return d.final && q.At >= d.finalFrom }

func (c consultation) note(reader string, flow api.Flow) {
	if flow.Unavailable > 0 {
		c.desk.tally[workload.PartialAnswers]++
	}
	c.question.Lags = append(c.question.Lags, checker.Lag{Reader: reader, Messages: flow.Lag, Seconds: flow.LagSeconds})
}

func (c consultation) listGroups(page api.Page) {
	c.Groups(c.session, page, func(list api.Groups, err error) {
		c.hear(err)
		for _, g := range list.Groups {
			c.desk.groups = appendUnique(c.desk.groups, g.Name)
			c.note(g.Name, g.Flow)
		}
	})
}

func (c consultation) listQueues(page api.Page) {
	c.Queues(c.session, "/", page, func(list api.Queues, err error) {
		c.hear(err)
		for _, q := range list.Queues {
			c.desk.queues = appendUnique(c.desk.queues, q.Name)
			c.note(q.Name, q.Flow)
		}
	})
}

// describeGroup has the ends that it is told checked like any client's, which a deposed leader's would fail.
func (c consultation) describeGroup(name string) {
	c.Group(c.session, name, func(g api.GroupDetail, err error) {
		c.hear(err)
		for _, p := range g.Partitions {
			partition := checker.Partition{Topic: p.Topic, Index: p.Partition}
			c.note(fmt.Sprint(name, " in ", partition), api.Flow{Lag: p.Lag, LagSeconds: p.LagSeconds})
			if span := (checker.Span{Start: c.question.At, End: c.desk.world.Now()}); p.End > 0 && name == bystander {
				c.desk.history.RecordEndRead(checker.EndRead{Span: span, Client: "operator", Partition: partition, Offset: p.End})
			}
		}
	})
}

func (c consultation) hearWhy(why api.Why, err error) {
	if !c.hear(err) {
		return
	}
	c.note(fmt.Sprint(why.Kind, " ", why.Name), why.Flow)
	lost := slices.ContainsFunc(why.Causes, func(cause api.Cause) bool { return cause.Code == api.LostQuorum })
	if lost {
		c.desk.tally[workload.LostQuorumsNamed]++
	}
	if lost != (why.Unavailable > 0) || lost && c.desk.isFinal(c.question) {
		c.desk.broken(checker.LagIsTrue, "node %d answered %s with %+v", c.question.Node, c.question.What, why)
	}
}

func (c consultation) seek(name string, seek api.Seek) {
	c.SeekGroup(c.session, name, seek, func(_ api.Sought, err error) { c.hear(err) })
}

func (c consultation) readSample() {
	c.hear(nil)
	for _, f := range c.Flows() {
		c.note(f.Name, f.Flow)
	}
}

// conclude asks every node about readers whose lag is known, once the clients have drained the cluster.
func (d *operatorsDesk) conclude() error {
	d.final, d.finalFrom = true, d.world.Now()+1
	if err := d.awaitAnswers(func() {}); err != nil {
		return err
	}
	topic := d.workload.Topics()[0]
	err := d.askEveryNode(func(m *member) {
		d.askFinally(m, api.KindGroup, bystander, topic)
		d.askFinally(m, api.KindQueue, bystander, topic)
		for i := range d.plan.Workload.Groups {
			d.askFinally(m, api.KindGroup, fmt.Sprint("group-", i+1), "")
		}
	})
	if err == nil {
		err = d.awaitAnswers(func() {
			m := shuffled(d.run, d.answering())[0]
			d.ask(m, "seek to the end", func(c consultation) { c.seek(bystander, api.Seek{To: "end"}) })
		})
	}
	if err != nil {
		return err
	}
	return d.askEveryNode(func(m *member) { d.askFinally(m, api.KindGroup, bystander, "") })
}

func (d *operatorsDesk) answering() []*member {
	return slices.DeleteFunc(slices.Clone(d.members), func(m *member) bool { return !m.awake() || m.node.Broker() == nil })
}

func (d *operatorsDesk) askEveryNode(ask func(*member)) error {
	return d.awaitAnswers(func() {
		for _, m := range d.answering() {
			ask(m)
		}
	})
}

func (d *operatorsDesk) askFinally(m *member, kind api.Kind, name, unread string) {
	d.ask(m, fmt.Sprint("why ", kind, " ", name), func(c consultation) {
		hear := func(why api.Why, err error) {
			if c.hearWhy(why, err); err == nil {
				c.question.Lags[0].Final, c.question.Lags[0].Unread = true, unread
			}
		}
		if kind == api.KindGroup {
			c.WhyGroup(c.session, name, api.WhyQuery{}, hear)
		} else {
			c.WhyQueue(c.session, "/", name, api.WhyQuery{}, hear)
		}
	})
}

// awaitAnswers leaves one that never comes for the checker to report.
func (d *operatorsDesk) awaitAnswers(ask func()) error {
	asked := false
	d.world.After(time.Millisecond, func() {
		ask()
		asked = true
	})
	_, err := d.await(settlePatience, func() bool {
		d.excuseOrphans()
		return asked && len(d.asked) == 0
	})
	return err
}

func (d *operatorsDesk) excuseOrphans() {
	d.asked = slices.DeleteFunc(d.asked, func(q askedQuestion) bool {
		q.Orphaned = q.member.node != q.life
		return q.Orphaned || q.Answers > 0
	})
}

// close excuses what a run that has failed otherwise left no time to answer.
func (d *operatorsDesk) close() {
	if d == nil || d.final {
		return
	}
	for _, q := range d.asked {
		q.Orphaned = true
	}
}
