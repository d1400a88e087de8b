package kafka

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/group"
)

func groupType(g group.Summary) string {
	switch {
	case g.Shares:
		return "share"
	case g.OfConsumers:
		return "consumer"
	}
	return "classic"
}

// listGroups lists the groups that this node coordinates; clients ask every node.
//
// Version 4 added the filter by state, and 5 the filter by type.
func (s *Server) listGroups(c *call, request *kmsg.ListGroupsRequest) {
	var (
		summaries []group.Summary
		failed    bool
		reads     await.Countdown
	)
	for _, coordinator := range s.broker.Coordinators() {
		reads.Add()
		coordinator.List(func(listed []group.Summary, err error) {
			summaries, failed = append(summaries, listed...), failed || err != nil
			reads.Done()
		})
	}
	reads.Then(func() {
		response := kmsg.NewPtrListGroupsResponse()
		if failed {
			// The request names no group, so NOT_COORDINATOR would mean nothing to the client.
			response.ErrorCode = kerr.CoordinatorNotAvailable.Code
		} else {
			if !c.allows(auth.Describe, auth.Cluster()) {
				summaries = slices.DeleteFunc(summaries, func(g group.Summary) bool { return !c.allows(auth.Describe, auth.Group(g.Name)) })
			}
			response.Groups = filterGroups(summaries, request)
		}
		c.reply(response)
	})
}

func filterGroups(summaries []group.Summary, request *kmsg.ListGroupsRequest) (listed []kmsg.ListGroupsResponseGroup) {
	states, types := map[group.State]bool{}, map[string]bool{}
	for state := group.Empty; state <= group.Reconciling; state++ {
		states[state] = passesFilter(request.StatesFilter, state.String())
	}
	for _, g := range []group.Summary{{}, {OfConsumers: true}, {Shares: true}} {
		types[groupType(g)] = passesFilter(request.TypesFilter, groupType(g))
	}
	slices.SortFunc(summaries, func(a, b group.Summary) int { return cmp.Compare(a.Name, b.Name) })
	for _, g := range summaries {
		if states[g.State] && types[groupType(g)] {
			listed = append(listed, kmsg.ListGroupsResponseGroup{
				Group: g.Name, ProtocolType: g.ProtocolType, GroupState: g.State.String(), GroupType: groupType(g),
			})
		}
	}
	return listed
}

func passesFilter(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool { return strings.EqualFold(f, value) })
}
