package queue

// NextLive is the first offset, from this one on, that has not left the queue. It may have no message yet.
func (l *Lane) NextLive(offset int64) int64 {
	offset = max(offset, l.Floor)
	if at := l.Gone.after(offset); at < len(l.Gone) && l.Gone[at].From <= offset {
		return l.Gone[at].To
	}
	return offset
}

// IsDying reports whether a message has left the queue as a dead letter, and is yet to be sent on.
func (l *Lane) IsDying(offset int64) bool {
	for _, fate := range Deaths {
		if l.DyingOf(fate).Has(offset) {
			return true
		}
	}
	return false
}
