package timer

import "tercet/node/controller"

// EachFor visits the offsets in [from, to) whose messages are held for the target. It looks at no more than most, and
// returns where it stopped.
func (s *Schedule) EachFor(target controller.PartitionID, from, to, most int64, visit func(offset int64)) int64 {
	if s.perTarget[target] == 0 {
		return to
	}
	to = min(to, from+most)
	for offset := from; offset < to; offset++ {
		if h := s.at(offset); h != nil && h.Target == target {
			visit(offset)
		}
	}
	return to
}
