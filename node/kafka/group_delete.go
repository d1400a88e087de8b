package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/controller"
)

// deleteGroups removes groups that have no members, with their offsets.
func (s *Server) deleteGroups(c *call, request *kmsg.DeleteGroupsRequest) {
	names := distinctGroups(request.Groups)
	response := kmsg.NewPtrDeleteGroupsResponse()
	response.Groups = make([]kmsg.DeleteGroupsResponseGroup, len(names))
	var deletions await.Countdown
	for i, name := range names {
		deletions.Add()
		s.deleteGroup(c, name, func(err error) {
			c.audit(err, "deleted a group", "group", name)
			response.Groups[i] = kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: groupErrorCode(err)}
			deletions.Done()
		})
	}
	deletions.Then(func() { c.reply(response) })
}

// deleteGroup has a share group forget its topics first, so that a deletion that is cut off can be repeated.
func (s *Server) deleteGroup(c *call, name string, done func(error)) {
	coordinator, err := c.coordinator(auth.Delete, name)
	remove := func(err error) {
		if err != nil {
			done(err)
		} else {
			coordinator.Delete(name, done)
		}
	}
	if err != nil || !coordinator.IsShared(name) {
		remove(err)
		return
	}
	s.withIdleShare(c, auth.Delete, name, false, func(err error) {
		if err != nil {
			done(err)
			return
		}
		eachTopic(s.shares.Topics(name), func(topic *controller.Topic, done func(error)) { s.shares.Forget(name, topic, done) }, remove)
	})
}
