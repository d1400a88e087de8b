package await

import "testing"

func TestTheEndComesOnceAndAfterTheLastJob(t *testing.T) {
	for _, waits := range [][]bool{{}, {false}, {true}, {false, true}, {true, false}, {true, false, true}} {
		var waiting []func()
		started, ends := 0, 0
		Each(len(waits), func(i int, finished func()) {
			if started++; waits[i] {
				waiting = append(waiting, finished)
			} else {
				finished()
			}
		}, func() {
			if ends++; started < len(waits) || len(waiting) > 0 {
				t.Errorf("%v: the end came with %d jobs started and %d waiting", waits, started, len(waiting))
			}
		})
		for len(waiting) > 0 {
			finished := waiting[0]
			waiting = waiting[1:]
			finished()
		}
		if ends != 1 {
			t.Errorf("%v: the end came %d times", waits, ends)
		}
	}
}
