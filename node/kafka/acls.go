package kafka

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
)

var (
	// errNoACLs is the answer of a Kafka without an authorizer, which MirrorMaker takes to mean that there is nothing to copy.
	errNoACLs       = &refusal{kerr.SecurityDisabled, "this node checks no ACLs: it was started without --secret-file"}
	errTooManyEdits = &refusal{kerr.PolicyViolation, fmt.Sprintf("more than %d filters, credentials or quotas in one request", auth.MaxEdits)}
)

func (c *call) checkACLs(action auth.Action) error {
	if c.connection.server.isOpen() {
		return errNoACLs
	}
	return c.checkManage(action)
}

// withAccessTable calls next with the current users, rules and quotas, unless the request has been refused.
func (s *Server) withAccessTable(refused error, next func(*auth.Table, error)) {
	if refused != nil {
		next(nil, refused)
		return
	}
	s.broker.Refresh(func(err error) { next(s.broker.Gate().Table(), err) })
}

func (s *Server) changeAccess(c *call, change auth.Change, done func(error)) {
	s.broker.ChangeAccess(change, func(err error) {
		c.audit(err, "changed access", "change", change)
		done(err)
	})
}

func (s *Server) describeACLs(c *call, request *kmsg.DescribeACLsRequest) {
	filter := aclFilter{
		ResourceType: request.ResourceType, ResourceName: request.ResourceName, ResourcePatternType: request.ResourcePatternType,
		Principal: request.Principal, Host: request.Host, Operation: request.Operation, PermissionType: request.PermissionType,
	}
	s.withAccessTable(cmp.Or(c.checkACLs(auth.Describe), filter.check()), func(table *auth.Table, err error) {
		response := kmsg.NewPtrDescribeACLsResponse()
		if response.ErrorCode, response.ErrorMessage = adminOutcome(err); err == nil {
			response.Resources = aclsByResource(table.Rules(), &filter)
		}
		c.reply(response)
	})
}

func aclsByResource(rules []auth.Rule, filter *aclFilter) (resources []kmsg.DescribeACLsResponseResource) {
	places := map[auth.Rule]int{}
	for _, rule := range rules {
		a, expressible := aclOf(rule)
		if !expressible || !filter.matches(&a) {
			continue
		}
		pattern := auth.Rule{Kind: rule.Kind, Match: rule.Match, Name: rule.Name}
		at, listed := places[pattern]
		if !listed {
			at, places[pattern] = len(resources), len(resources)
			resources = append(resources, kmsg.DescribeACLsResponseResource{
				ResourceType: a.ResourceType, ResourceName: a.ResourceName, ResourcePatternType: a.ResourcePatternType,
			})
		}
		resources[at].ACLs = append(resources[at].ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
		})
	}
	return resources
}

// A ruleEdit is a rule to add or remove, and where its outcome goes.
type ruleEdit struct {
	rule   auth.Rule
	report func(error)
}

// editRules takes as few changes as it can, and stops at one that fails. Those that narrow rights go first, so no step
// allows what neither the old rules nor the new do.
func (s *Server) editRules(c *call, edits []ruleEdit, adding bool, done func()) {
	var narrowing, widening []ruleEdit
	for _, edit := range edits {
		if edit.rule.Deny == adding {
			narrowing = append(narrowing, edit)
		} else {
			widening = append(widening, edit)
		}
	}
	steps := slices.Collect(slices.Chunk(append(narrowing, widening...), auth.MaxEdits))
	var failure error
	oneByOne(len(steps), func(i int, next func()) {
		finish := func(err error) {
			for _, edit := range steps[i] {
				edit.report(err)
			}
			failure = err
			next()
		}
		var rules []auth.Rule
		for _, edit := range steps[i] {
			rules = append(rules, edit.rule)
		}
		switch {
		case failure != nil:
			finish(failure)
		case adding:
			s.changeAccess(c, auth.Change{Add: rules}, finish)
		default:
			s.changeAccess(c, auth.Change{Remove: rules}, finish)
		}
	}, done)
}

func (s *Server) createACLs(c *call, request *kmsg.CreateACLsRequest) {
	results, refused := make([]kmsg.CreateACLsResponseResult, len(request.Creations)), c.checkACLs(auth.Alter)
	var edits []ruleEdit
	for i, creation := range request.Creations {
		report := func(err error) { results[i].ErrorCode, results[i].ErrorMessage = adminOutcome(err) }
		if rule, err := ruleOf(creation); refused != nil || err != nil {
			report(cmp.Or(refused, err))
		} else {
			edits = append(edits, ruleEdit{rule, report})
		}
	}
	s.editRules(c, edits, true, func() { c.reply(&kmsg.CreateACLsResponse{Results: results}) })
}

// deleteACLs lists each ACL under the first filter that matches it.
func (s *Server) deleteACLs(c *call, request *kmsg.DeleteACLsRequest) {
	refused := c.checkACLs(auth.Alter)
	if refused == nil && len(request.Filters) > auth.MaxEdits {
		refused = errTooManyEdits
	}
	s.withAccessTable(refused, func(table *auth.Table, err error) {
		results := make([]kmsg.DeleteACLsResponseResult, len(request.Filters))
		for i := range results {
			results[i].ErrorCode, results[i].ErrorMessage = adminOutcome(cmp.Or(err, (*aclFilter)(&request.Filters[i]).check()))
		}
		var edits []ruleEdit
		if err == nil {
			edits = matchDeletions(table.Rules(), request.Filters, results)
		}
		s.editRules(c, edits, false, func() { c.reply(&kmsg.DeleteACLsResponse{Results: results}) })
	})
}

// matchDeletions relies on a filter with an unknown part matching nothing.
func matchDeletions(rules []auth.Rule, filters []kmsg.DeleteACLsRequestFilter, results []kmsg.DeleteACLsResponseResult) (edits []ruleEdit) {
	for _, rule := range rules {
		a, expressible := aclOf(rule)
		for i := 0; expressible && i < len(filters); i++ {
			if !(*aclFilter)(&filters[i]).matches(&a) {
				continue
			}
			edits = append(edits, ruleEdit{rule, func(err error) {
				deleted := kmsg.DeleteACLsResponseResultMatchingACL{
					ResourceType: a.ResourceType, ResourceName: a.ResourceName, ResourcePatternType: a.ResourcePatternType,
					Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
				}
				deleted.ErrorCode, deleted.ErrorMessage = adminOutcome(err)
				results[i].MatchingACLs = append(results[i].MatchingACLs, deleted)
			}})
			break
		}
	}
	return edits
}
