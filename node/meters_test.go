package node_test

import (
	"fmt"
	"testing"
	"time"

	"tercet/node/amqp091"
	"tercet/node/broker"
	"tercet/storage/batch"
)

func TestEachProtocolsMessagesAreCountedAndTheirWritesTimed(t *testing.T) {
	m := newCluster(t, newWorld(t, 1), "node", 1)[0]
	c := &m.config
	c.AMQPAddress, c.RocketMQAddress, c.RocketMQAdvertised = "node1:5672", "node1:10911", "127.0.0.1:10911"
	startAll(m)
	kafka, rabbit, rocket := m.dial(), m.dialAMQP(), &rocket{client: m.dialTo(c.RocketMQAddress)}
	kafka.create(plainTopic("orders", 1))
	rabbit.call(&amqp091.QueueDeclare{Queue: "jobs", Durable: true, Arguments: table("x-max-length", int32(2), "x-overflow", "reject-publish")})

	const syncTime = 40 * time.Millisecond
	m.host.Disk().Slow(syncTime, time.Hour)
	kafka.produce("orders", 0, batch.NoProducer, 1, 2, 3)
	kafka.consume("orders", 0)
	rocket.send("orders", "hello")
	for i, body := range []string{"one", "three", "too many"} {
		wantEqual(t, body+" is confirmed", rabbit.offer("", "jobs", body, amqp091.Properties{}), i < 2)
	}
	rocket.bodies("orders")
	rabbit.get("jobs", true)

	figures := m.node.Broker().Figures()
	for protocol, want := range map[broker.Protocol]string{broker.Kafka: "3 0 3", broker.RocketMQ: "1 0 4", broker.AMQP: "2 1 1"} {
		meter := figures.Meters[protocol]
		wantEqual(t, fmt.Sprint(protocol, "'s published, failed and delivered messages"),
			fmt.Sprint(meter.PublishedMessages, meter.FailedMessages, meter.DeliveredMessages), want)
		if meter.PublishedBytes == 0 || meter.DeliveredBytes == 0 {
			t.Errorf("%v has no bytes: %+v", protocol, meter)
		}
	}
	var writes uint64
	for _, count := range figures.WriteTimes.Counts {
		writes += count
	}
	if mean := figures.WriteTimes.Seconds / 4; writes != 4 || mean < syncTime.Seconds()/2 || mean > 5*syncTime.Seconds() {
		t.Errorf("the writes took %+v", figures.WriteTimes)
	}
}

func TestFiguresShowANodeThatIsBehindAndAWrongClock(t *testing.T) {
	members := healthyCluster(t, 3)
	members[0].host.JumpClock(time.Hour)
	members[2].crash()
	must(t, members[0].world.RunFor(5*time.Second))
	atLeader(members[:2], "orders").produce("orders", 0, batch.NoProducer, 1)
	first, second := members[0].node.Broker().Figures(), members[1].node.Broker().Figures()
	if first.Behind[3]+second.Behind[3] == 0 || !first.Views[1].Short() {
		t.Errorf("node 3 does not seem behind: %v, %v, %+v", first.Behind, second.Behind, first.Views)
	}
	wantEqual(t, "the clocks' offsets", []time.Duration{first.ClockOffset.Round(time.Second), second.ClockOffset.Round(time.Second)}, []time.Duration{time.Hour, 0})
}
