package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/controller"
)

var errNameAndID = &refusal{kerr.InvalidRequest, "give the topic's name or its id, not both"}

// deletionDenied lets a client that may describe a topic hear that it does not exist.
func deletionDenied(l *lookup, ref topicRef, topic *controller.Topic) error {
	name := ref.name
	if topic != nil {
		name = topic.Name
	}
	if l.call.connection.session.AllowsTopicOrCluster(auth.Delete, name) || topic == nil && l.call.sees(name) {
		return nil
	}
	return l.denied(ref, topic)
}

// deleteTopics always refreshes first: a name that is known here may by now be another topic's.
func (s *Server) deleteTopics(c *call, request *kmsg.DeleteTopicsRequest) {
	var refs []topicRef
	for _, name := range request.TopicNames {
		refs = append(refs, topicRef{name: name})
	}
	for _, topic := range request.Topics {
		refs = append(refs, nameOrID(topic.Topic, topic.TopicID))
	}
	problems := screenTopics(refs, func(ref topicRef) topicRef { return ref })
	l := s.lookup(c, auth.Delete)
	l.refreshNow(func() {
		answers := make([]kmsg.DeleteTopicsResponseTopic, len(refs))
		var deletions await.Countdown
		for i, ref := range refs {
			answer, topic := &answers[i], l.topic(ref)
			deletions.Add()
			done := func(err error) {
				if errors.Is(err, controller.ErrUnknownTopic) {
					err = l.notFound(ref)
				}
				answer.ErrorCode, answer.ErrorMessage = adminOutcome(err)
				deletions.Done()
			}
			if answer.TopicID = ref.id; !ref.byID {
				answer.Topic = new(ref.name)
			}
			switch denied := deletionDenied(l, ref, topic); {
			case denied != nil:
				done(denied)
			case problems[i] != nil:
				done(problems[i])
			case ref.byID && ref.name != "":
				done(errNameAndID)
			case topic == nil:
				done(controller.ErrUnknownTopic)
			case topic.ShowsGroups():
				done(controller.ErrOffsetsTopic)
			default:
				answer.Topic, answer.TopicID = &topic.Name, topic.ID
				s.broker.DeleteTopic(topic.ID, requestTimeout(request.TimeoutMillis), func(err error) {
					c.audit(err, "deleted a topic", "topic", topic.Name)
					done(err)
				})
			}
		}
		deletions.Then(func() { c.reply(&kmsg.DeleteTopicsResponse{Topics: answers}) })
	})
}
