package partition

import (
	"errors"
	"fmt"
	"testing"
)

func TestALostSegmentSparesTheBatchesBeforeIt(t *testing.T) {
	h := newColdHistory(t, 1000)
	lost := h.Partition(1).recent[500].place.Segment
	must(t, h.disk.Remove(fmt.Sprintf("%016d.log", lost)))
	for offset := int64(0); ; {
		got, err := h.read(offset, 1<<20, true)
		if h.Partition(1).recent[offset].place.Segment == lost {
			if !errors.Is(err, ErrDamaged) {
				t.Fatalf("at the lost offset %d: %v", offset, err)
			}
			return
		}
		must(t, err)
		offset += int64(len(got))
	}
}
