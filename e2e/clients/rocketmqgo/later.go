package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

const mostLateness = 8 * time.Second

func expectOnTime(in *inbox, due map[string]time.Time) {
	bodies := []string{"awake"}
	for body, at := range due {
		lateness := in.await(body).at.Sub(at.Truncate(time.Millisecond))
		require(lateness >= 0 && lateness < mostLateness, "%s was %v late", body, lateness)
		bodies = append(bodies, body)
	}
	in.expect(bodies...)
}

func checkLevels(s *scene) {
	in, due := awake(s), map[string]time.Time{}
	for level := 3; level >= 1; level-- {
		body := fmt.Sprint("level-", level)
		due[body] = time.Now().Add(s.levels[level-1])
		s.send(s.message(body).WithDelayTimeLevel(level))
	}
	expectOnTime(in, due)
}

func checkTimers(s *scene) {
	in, now := awake(s), time.Now()
	due := map[string]time.Time{"second": now.Add(4321 * time.Millisecond), "first": now.Add(2500 * time.Millisecond)}
	for body, at := range due {
		s.send(s.message(body).WithDelayTimestamp(at))
	}
	expectOnTime(in, due)
}

func checkDistantTimer(s *scene) {
	in := awake(s)
	s.send(s.message("next month").WithDelayTimestamp(time.Now().AddDate(0, 0, 30)))
	s.send(s.message("soon").WithDelayTimestamp(time.Now().Add(2 * time.Second)))
	in.expect("awake", "soon")
}

func checkRetries(s *scene) {
	s.createTopic(1)
	in := s.read(member{
		options:  []consumer.Option{consumer.WithMaxReconsumeTimes(2)},
		succeeds: func(d delivery) bool { return d.body == "good" || d.body == "flaky" && d.retries == 1 },
	})
	id := s.send(s.message("poison")).MsgID
	s.send(s.message("flaky"))
	s.send(s.message("good"))
	in.expect("good", "flaky", "flaky", "poison", "poison", "poison")
	attempts := in.of("poison")
	for i, attempt := range attempts[1:] {
		pause := attempt.at.Sub(attempts[i].at.Truncate(time.Millisecond))
		require(pause >= s.levels[2+i], "retry %d came after only %v", i+1, pause)
		same("retries", int(attempt.retries), i+1)
		same("topic", attempt.Topic, s.topic)
		same("id", attempt.MsgId, id)
	}
	expectDeadLetter(s)
	same("attempts", len(in.of("poison")), 3)
}

func checkOrderlyDeadLetter(s *scene) {
	s.createTopic(1)
	for _, body := range []string{"before", "poison", "after"} {
		s.send(s.message(body))
	}
	in := s.read(member{
		orderly: true, options: []consumer.Option{consumer.WithMaxReconsumeTimes(1)},
		succeeds: func(d delivery) bool { return d.body != "poison" },
	})
	expectDeadLetter(s)
	// This client gives up only once the count is above the limit.
	same("attempts", in.bodies(), []string{"before", "poison", "poison", "poison", "after"})
}

func expectDeadLetter(s *scene) {
	topic := "%DLQ%" + s.group
	s.awaitRoute(topic)
	dead := s.read(member{topic: topic})
	dead.expect("poison")
	same("original topic", dead.await("poison").GetProperty("RETRY_TOPIC"), s.topic)
}

// transactor takes a body such as "unknown/commit" as its answers: at once, and when it is asked.
type transactor struct {
	asked inbox
	// slow holds back each first answer until a check-back has had its effect.
	slow bool
}

var decisions = map[string]primitive.LocalTransactionState{
	"commit": primitive.CommitMessageState, "rollback": primitive.RollbackMessageState, "unknown": primitive.UnkonwnState,
}

func (t *transactor) ExecuteLocalTransaction(message *primitive.Message) primitive.LocalTransactionState {
	if t.slow {
		t.asked.await(string(message.Body))
		settle()
	}
	atOnce, _, _ := strings.Cut(string(message.Body), "/")
	return decisions[atOnce]
}

func (t *transactor) CheckLocalTransaction(message *primitive.MessageExt) primitive.LocalTransactionState {
	_, whenAsked, _ := strings.Cut(t.asked.take(message).body, "/")
	return decisions[whenAsked]
}

func (t *transactor) send(s *scene, bodies ...string) {
	p := must(rocketmq.NewTransactionProducer(t,
		s.producerOptions(s.near, producer.WithGroupName(s.group+"-transactions"))...))
	succeed(p.Start())
	for _, body := range bodies {
		same("send status", must(p.SendMessageInTransaction(ctx, s.message(body))).Status, primitive.SendOK)
	}
}

func checkTransactions(s *scene) {
	in, t := awake(s), &transactor{}
	t.send(s, "rollback/unknown", "unknown/unknown", "unknown/rollback", "unknown/commit", "commit/unknown")
	t.asked.await("unknown/rollback")
	question := t.asked.await("unknown/commit")
	same("topic asked about", question.Topic, s.topic)
	in.expect("awake", "commit/unknown", "unknown/commit")
	require(!in.await("unknown/commit").at.Before(question.at), "the message arrived before it was committed")
}

func checkFirstDecisionStands(s *scene) {
	in := awake(s)
	(&transactor{slow: true}).send(s, "commit/rollback", "commit/commit")
	in.expect("awake", "commit/commit")
}
