package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// deleteGroups removes groups that have no members, with their offsets.
func (s *Server) deleteGroups(c *call, request *kmsg.DeleteGroupsRequest) {
	names := distinctGroups(request.Groups)
	response := kmsg.NewPtrDeleteGroupsResponse()
	response.Groups = make([]kmsg.DeleteGroupsResponseGroup, len(names))
	var deletions countdown
	for i, name := range names {
		deletions.add()
		answer := func(err error) {
			response.Groups[i] = kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: groupErrorCode(err)}
			deletions.done()
		}
		if coordinator, err := s.broker.Coordinator(name); err != nil {
			answer(err)
		} else {
			coordinator.Delete(name, answer)
		}
	}
	deletions.then(func() { c.reply(response) })
}
