package main

import (
	"bufio"
	"log"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"tercet/e2e/clients/driver"
)

// obey sends and consumes as it is told, and leaves the judging to the test.
func obey(nameServers []string) {
	p := must(rocketmq.NewProducer(producer.WithNameServer(nameServers), producer.WithGroupName("agent")))
	succeed(p.Start())
	members := map[string]rocketmq.PushConsumer{}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		switch fields := strings.Split(lines.Text(), " "); fields[0] {
		case "send":
			go send(p, fields[1], fields[2], must(url.ParseQuery(fields[3])))
		case "join":
			group, end := fields[1], must(strconv.ParseInt(fields[5], 10, 64))
			members[group] = must(listen((&scene{group: group}).memberOptions(nameServers), fields[2],
				consumer.MessageSelector{Type: consumer.TAG, Expression: fields[3]}, fields[4] == "orderly",
				func(got *primitive.MessageExt) bool { return report(group, got, end) }))
		case "leave":
			succeed(members[fields[1]].Shutdown())
			driver.Emit("left", fields[1])
		default:
			log.Fatalf("unknown command %q", fields[0])
		}
	}
	succeed(lines.Err())
}

func send(p rocketmq.Producer, topic, body string, properties url.Values) {
	message := primitive.NewMessage(topic, []byte(body))
	for name := range properties {
		message.WithProperty(name, properties.Get(name))
	}
	started := time.Now().UnixMilli()
	switch result, err := p.SendSync(ctx, message); {
	case err != nil:
		driver.Emit("failed", body, started, strings.ReplaceAll(err.Error(), "\n", " "))
	case result.Status != primitive.SendOK:
		driver.Emit("failed", body, started, "status", result.Status)
	default:
		driver.Emit("sent", body, started, result.MessageQueue.QueueId, result.QueueOffset)
	}
}

func report(group string, got *primitive.MessageExt, end int64) bool {
	if got.QueueOffset >= end {
		driver.Emit("paused", group, got.Queue.QueueId)
		return false
	}
	properties := url.Values{}
	for name, value := range got.GetProperties() {
		properties.Set(name, value)
	}
	driver.Emit("got", group, time.Now().UnixMilli(), got.Queue.QueueId, got.QueueOffset,
		url.QueryEscape(string(got.Body)), properties.Encode())
	return true
}
