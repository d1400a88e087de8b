package broker

import (
	"time"

	"tercet/node/controller"
	"tercet/node/shard"
)

const reservationTimeout = 5 * time.Second

// producerIDs is the block [next, end) that this node gives out. It asks for a new one when half is
// used, so producers can start while the controller has no leader.
type producerIDs struct {
	next, end int64
	reserving bool
	waiting   []func(int64, error)
}

// NewProducerID returns an id that no producer has had.
func (b *Broker) NewProducerID(done func(int64, error)) {
	ids := &b.producers
	if ids.end-ids.next <= controller.ProducerBlock/2 {
		b.reserveProducerIDs()
	}
	if ids.next == ids.end {
		ids.waiting = append(ids.waiting, done)
		return
	}
	ids.next++
	done(ids.next-1, nil)
}

func (b *Broker) reserveProducerIDs() {
	ids := &b.producers
	if ids.reserving {
		return
	}
	ids.reserving = true
	command := controller.Command{ReserveProducers: true}.Encode()
	b.host.Submit(shard.ControllerID, shard.KindController, nil, command, reservationTimeout,
		func(encoded []byte, err error) {
			waiting := ids.waiting
			ids.reserving, ids.waiting = false, nil
			result := controller.Result{Err: err}
			if err == nil {
				result = controller.DecodeResult(encoded)
			}
			if result.Err == nil {
				ids.next, ids.end = result.FirstProducer, result.FirstProducer+controller.ProducerBlock
			}
			for _, done := range waiting {
				if result.Err != nil {
					done(0, result.Err)
				} else {
					b.NewProducerID(done)
				}
			}
		})
}
