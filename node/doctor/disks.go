package doctor

import (
	"fmt"

	"tercet/node/api"
)

// A disk is nearly full with less free than lowReserves times its reserve, or than one part in lowShare.
const lowReserves, lowShare = 2, 20

const makeRoom = "Add space, shorten retention.ms or retention.bytes, or delete topics or purge queues."

func (e *Evidence) checkDisks() []api.Finding {
	r, summary := &report{check: api.CheckDisks}, "no disk has been measured yet"
	var least int64
	for _, n := range e.answered() {
		self, v := []int32{n.id()}, n.Vitals
		room := fmt.Sprintf("%s free of %s", Size(v.DiskFree), Size(v.DiskTotal))
		switch {
		case v.DiskFull:
			r.add(api.Failing, self, fmt.Sprintf("node %d's disk is full, with %s, so its shards refuse new messages", n.id(), room),
				fmt.Sprintf("%s Writes resume by themselves once a quarter more than the reserve of %s is free.", makeRoom, Size(v.DiskReserve)))
		case v.DiskFree < max(lowReserves*v.DiskReserve, v.DiskTotal/lowShare):
			r.add(api.Degraded, self, fmt.Sprintf("node %d's disk is nearly full, with %s", n.id(), room),
				fmt.Sprintf("%s New messages are refused below %s.", makeRoom, Size(v.DiskReserve)))
		case v.DiskTotal > 0 && (least == 0 || v.DiskFree < least):
			least, summary = v.DiskFree, fmt.Sprintf("the least room is on node %d, with %s", n.id(), room)
		}
		if v.DiskStalled {
			r.add(stallHealth(len(e.Nodes)), self, fmt.Sprintf("node %d's disk has stalled: a write has taken seconds", n.id()),
				"Look at the device and the kernel's log. The node hands its leaderships over meanwhile, where others can take them.")
		}
		if v.MissingOffsets > 0 {
			r.add(api.Degraded, self, fmt.Sprintf("node %d has no good copy of %s", n.id(), Counted(v.MissingOffsets, "message")),
				"It copies them from its peers. If the number does not fall, start the nodes that are down, or see docs/repair.md.")
		}
	}
	return r.orElse(summary)
}

// stallHealth is failing where every commit needs every disk.
func stallHealth(nodes int) api.Health {
	if nodes < 3 {
		return api.Failing
	}
	return api.Degraded
}
