package checker

import "fmt"

// A commitLog is the commits to, and reads of, one cursor.
type commitLog struct {
	cursor
	commits []*Commit
	reads   []CommitRead
}

// checkCommits checks each cursor whose commits are tagged against a register.
func checkCommits(h *History, v *verdict) {
	for _, l := range commitLogs(h) {
		if h.subscription(l.group) == nil {
			l.check(v)
		}
	}
}

func commitLogs(h *History) []*commitLog {
	var logs []*commitLog
	byCursor := map[cursor]*commitLog{}
	of := func(at cursor) *commitLog {
		if byCursor[at] == nil {
			byCursor[at] = &commitLog{cursor: at}
			logs = append(logs, byCursor[at])
		}
		return byCursor[at]
	}
	for _, commit := range h.commits {
		l := of(cursor{commit.Group, commit.Partition})
		l.commits = append(l.commits, commit)
	}
	for _, r := range h.commitReads {
		l := of(cursor{r.Group, r.Partition})
		l.reads = append(l.reads, r)
	}
	return logs
}

func (l *commitLog) check(v *verdict) {
	byTag := map[uint64]*Commit{0: {Offset: -1}}
	for _, commit := range l.commits {
		byTag[commit.Tag] = commit
	}
	reads := l.readsByTag(byTag, v)
	operations := reads[0]
	for _, commit := range l.commits {
		seenBy := reads[commit.Tag]
		write := operation{Span: commit.Span, kind: overwrite, to: int64(commit.Tag), client: commit.Client}
		if commit.Outcome != Acked {
			if len(seenBy) == 0 {
				continue // it may as well never have happened
			}
			write.End = never
		}
		for _, r := range seenBy {
			write.End = max(write.Start, min(write.End, r.End))
		}
		operations = append(append(operations, write), seenBy...)
	}
	describe := func(op operation) string {
		if op.kind == read {
			return fmt.Sprintf("%s read offset %d (commit %d) %s",
				op.client, byTag[uint64(op.from)].Offset, op.from, op.Span)
		}
		return fmt.Sprintf("%s stored offset %d (commit %d) %s",
			op.client, byTag[uint64(op.to)].Offset, op.to, op.Span)
	}
	if failure := linearize(operations, describe); failure != "" {
		v.broken(LinearCommits, "group %s, %s: %s", l.group, l.partition, failure)
	}
}

// readsByTag sorts the reads by the commit that they saw, and reports those that saw an impossible one.
func (l *commitLog) readsByTag(commits map[uint64]*Commit, v *verdict) map[uint64][]operation {
	reads := map[uint64][]operation{}
	for _, r := range l.reads {
		const saw = "%s read offset %d (commit %d) for group %s, %s at %s, but "
		switch commit := commits[r.Tag]; {
		case commit == nil || commit.Offset != r.Offset:
			v.broken(LinearCommits, saw+"nobody committed that",
				r.Client, r.Offset, r.Tag, l.group, l.partition, seconds(r.End))
		case commit.Outcome == Refused:
			v.broken(RefusedAbsent, saw+"that commit by %s was refused at %s",
				r.Client, r.Offset, r.Tag, l.group, l.partition, seconds(r.End), commit.Client, seconds(commit.End))
		default:
			reads[r.Tag] = append(reads[r.Tag],
				operation{Span: r.Span, kind: read, from: int64(r.Tag), client: r.Client})
		}
	}
	return reads
}
