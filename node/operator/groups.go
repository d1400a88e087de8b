package operator

import (
	"fmt"
	"slices"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/group"
)

// Groups lists them. It asks only about the page, unless that is sorted by lag.
func (o *Operator) Groups(s *auth.Session, page api.Page, done func(api.Groups, error)) {
	o.groupNames(s, nil, nil, func(names []string, err error) {
		names = slices.DeleteFunc(names, func(name string) bool { return !page.Matches(name) })
		list := api.Groups{Groups: []api.Group{}, Total: len(names)}
		if err != nil {
			list.Incomplete = fmt.Sprintf("some groups' shards could not be asked: %v", err)
		}
		if page.Sort != "lag" {
			names = api.Cut(page, names)
		}
		o.gaugeGroups(s, names, false, func(v *groupView) { list.Groups = append(list.Groups, v.line()) }, func() {
			if page.Sort == "lag" {
				slices.SortStableFunc(list.Groups, func(a, b api.Group) int { return byLongestWait(a.Flow, b.Flow) })
				list.Groups = api.Cut(page, list.Groups)
			}
			done(list, s.Err())
		})
	})
}

func (v *groupView) flow() api.Flow {
	if v.err != nil {
		return api.Flow{Unavailable: 1}
	}
	return flowOf(v.lanes, v.Outflow)
}

func (v *groupView) line() api.Group {
	line := api.Group{
		Name: v.Name, Protocol: v.protocol, State: v.State.String(), Members: len(v.Members) + len(v.guests),
		Topics: append([]string{}, v.topics...), Flow: v.flow(),
	}
	switch {
	case v.err != nil:
		line.State = "Unknown"
	case v.broadcasts():
		line.State = "Broadcasting"
	case len(v.guests) > 0:
		line.State = group.Stable.String()
	}
	return line
}

// viewGroup succeeds even if its coordinator cannot be asked, which the view then says.
func (o *Operator) viewGroup(s *auth.Session, action auth.Action, name string, done func(*groupView, error)) {
	if err := group.CheckName(name); err != nil {
		done(nil, fmt.Errorf("%w: %w", api.ErrInvalid, err))
		return
	}
	if err := s.Check(action, auth.Group(name)); err != nil {
		done(nil, err)
		return
	}
	o.afterRefresh(func() {
		var v *groupView
		o.gaugeGroups(s, []string{name}, false, func(only *groupView) { v = only }, func() {
			if v.Exists || v.err != nil {
				done(v, nil)
			} else {
				done(nil, fmt.Errorf("%w: there is no %v", api.ErrNotFound, auth.Group(name)))
			}
		})
	})
}

// Group describes one.
func (o *Operator) Group(s *auth.Session, name string, done func(api.GroupDetail, error)) {
	o.viewGroup(s, auth.Describe, name, func(v *groupView, err error) {
		switch {
		case err != nil:
			done(api.GroupDetail{}, err)
		case v.err != nil:
			done(api.GroupDetail{}, fmt.Errorf("%w; 'tercet why' says which nodes they need", v.err))
		default:
			done(v.detail(), nil)
		}
	})
}

func (v *groupView) detail() api.GroupDetail {
	d := api.GroupDetail{Group: v.line(), MemberList: []api.GroupMember{}, Partitions: []api.GroupPartition{}}
	for i, m := range v.Members {
		d.MemberList = append(d.MemberList, api.GroupMember{ID: m.ID, ClientID: m.ClientID, Address: m.Host, Partitions: v.given[i]})
	}
	for _, c := range v.guests {
		d.MemberList = append(d.MemberList, api.GroupMember{ID: c.Client, ClientID: c.Client, Address: c.Address, Partitions: -1})
	}
	for _, l := range v.lanes {
		p := api.GroupPartition{Topic: l.topic.Name, Partition: l.index, Offset: l.offset(), End: l.End, Lag: l.Lag, LagSeconds: l.Age.Seconds()}
		if l.err != nil {
			p.End = -1
		}
		if owner, owned := v.owners[l.spot.Partition]; owned {
			p.Member = v.Members[owner].ID
		}
		d.Partitions = append(d.Partitions, p)
	}
	return d
}

// offset is the one that a group has committed, or the first that a share group has not finished with, or else -1.
func (l *readerLane) offset() int64 {
	switch {
	case l.spot.Queue == 0:
		return max(l.spot.Offset, -1)
	case l.err != nil || l.Absent:
		return -1
	}
	return l.Next
}
