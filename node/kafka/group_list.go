package kafka

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/group"
)

const classicGroupType = "classic"

// listGroups lists the groups that this node coordinates; clients ask every node.
//
// Version 4 added the filter by state, and 5 the filter by type.
func (s *Server) listGroups(c *call, request *kmsg.ListGroupsRequest) {
	var (
		summaries []group.Summary
		failed    bool
		reads     countdown
	)
	if passesFilter(request.TypesFilter, classicGroupType) {
		for _, coordinator := range s.broker.Coordinators() {
			reads.add()
			coordinator.List(func(listed []group.Summary, err error) {
				summaries, failed = append(summaries, listed...), failed || err != nil
				reads.done()
			})
		}
	}
	reads.then(func() {
		response := kmsg.NewPtrListGroupsResponse()
		if failed {
			// The request names no group, so NOT_COORDINATOR would mean nothing to the client.
			response.ErrorCode = kerr.CoordinatorNotAvailable.Code
		} else {
			response.Groups = groupsInStates(summaries, request.StatesFilter)
		}
		c.reply(response)
	})
}

func groupsInStates(summaries []group.Summary, filter []string) (listed []kmsg.ListGroupsResponseGroup) {
	wanted := map[group.State]bool{}
	for state := group.Empty; state <= group.Stable; state++ {
		wanted[state] = passesFilter(filter, state.String())
	}
	slices.SortFunc(summaries, func(a, b group.Summary) int { return cmp.Compare(a.Name, b.Name) })
	for _, g := range summaries {
		if wanted[g.State] {
			listed = append(listed, kmsg.ListGroupsResponseGroup{
				Group: g.Name, ProtocolType: g.ProtocolType, GroupState: g.State.String(), GroupType: classicGroupType,
			})
		}
	}
	return listed
}

func passesFilter(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool { return strings.EqualFold(f, value) })
}
