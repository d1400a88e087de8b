package upkeep

import (
	"testing"

	"tercet/transport"
)

// heldLoop leaves it to the test to finish offloaded work.
type heldLoop struct {
	transport.Loop
	finish []func()
}

func (l *heldLoop) Offload(work, done func()) {
	l.finish = append(l.finish, func() { work(); done() })
}

func TestAStopWaitsForAllOffloadedWork(t *testing.T) {
	for jobs := range 3 {
		loop := &heldLoop{}
		k, stops := &Keeper{Options: Options{Loop: loop}}, 0
		k.offload(func() {}, func() {})
		loop.finish[0]()
		loop.finish = nil

		offload := func() { k.offload(func() {}, func() { t.Error("a closed keeper went on with its job") }) }
		for range jobs {
			offload()
		}
		k.Close()
		k.AfterClose(func() { stops++ })
		if offload(); len(loop.finish) != jobs {
			t.Fatal("a closed keeper started more work")
		}
		for i, finish := range loop.finish {
			if stops > 0 {
				t.Fatalf("it stopped with %d of %d jobs done", i, jobs)
			}
			finish()
		}
		if stops != 1 {
			t.Errorf("it stopped %d times after %d jobs", stops, jobs)
		}
	}
}
