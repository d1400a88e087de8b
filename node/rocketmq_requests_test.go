package node_test

import (
	"encoding/json"
	"fmt"
	"strconv"

	"tercet/node/remoting"
)

// A rocket is one RocketMQ connection. It uses the first queue of each topic.
type rocket struct {
	*client
	opaque int32
}

func (r *rocket) call(code remoting.Code, fields remoting.Fields, body []byte) *remoting.Command {
	r.t.Helper()
	request := remoting.NewRequest(code, fields, body)
	r.opaque++
	request.Opaque, r.reply = r.opaque, nil
	r.conn.Send(request.Frame()...)
	r.await(fmt.Sprint("it answers request ", code), func() bool { return r.reply != nil })
	response, err := remoting.DecodeWhole(r.reply)
	must(r.t, err)
	return response
}

func (r *rocket) mustCall(code remoting.Code, fields remoting.Fields, body []byte) *remoting.Command {
	r.t.Helper()
	response := r.call(code, fields, body)
	if response.Code != remoting.Success {
		r.t.Fatalf("request %d got code %d: %s", code, response.Code, response.Remark)
	}
	return response
}

// send takes properties as names and values, and returns the message id. The body is also the unique key.
func (r *rocket) send(topic, body string, more ...string) (id string) {
	r.t.Helper()
	properties := remoting.Properties("").With(remoting.PropertyUniqueKey, body)
	for i := 0; i < len(more); i += 2 {
		properties = properties.With(more[i], more[i+1])
	}
	return r.mustCall(remoting.Send, remoting.Fields{
		"producerGroup": "senders", "topic": topic, "queueId": "0", "sysFlag": "0", "bornTimestamp": "1234", "flag": "5",
		"reconsumeTimes": "2", "properties": string(properties),
	}, []byte(body)).Fields["msgId"]
}

func (r *rocket) sendHalf(topic, body string) (id string) {
	r.t.Helper()
	return r.send(topic, body, remoting.PropertyHalf, "true", remoting.PropertyProducerGroup, "senders")
}

func (r *rocket) locatorOf(id string) string {
	locator, err := strconv.ParseInt(id[len(id)-16:], 16, 64)
	must(r.t, err)
	return remoting.Number(locator)
}

func (r *rocket) decide(id, body string, verdict int) remoting.Code {
	r.t.Helper()
	return r.call(remoting.EndTransaction, remoting.Fields{
		"producerGroup": "senders", "msgId": body, "commitLogOffset": r.locatorOf(id), "commitOrRollback": remoting.Number(verdict),
	}, nil).Code
}

func (r *rocket) view(id string) remoting.Message {
	r.t.Helper()
	messages, err := remoting.DecodeMessages(r.mustCall(remoting.ViewMessage, remoting.Fields{"offset": r.locatorOf(id)}, nil).Body)
	must(r.t, err)
	return messages[0]
}

// bodies pulls a whole queue.
func (r *rocket) bodies(topic string) (bodies []string) {
	r.t.Helper()
	messages, err := remoting.DecodeMessages(r.mustCall(remoting.Pull, remoting.Fields{
		"consumerGroup": "viewers", "topic": topic, "queueId": "0", "queueOffset": "0", "maxMsgNums": "32",
		"sysFlag": remoting.Number(remoting.PullHasExpression), "subscription": "*", "expressionType": "TAG",
	}, nil).Body)
	must(r.t, err)
	for _, m := range messages {
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}

func (r *rocket) changeLock(code remoting.Code, group, client, topic string) (held bool) {
	r.t.Helper()
	response := r.mustCall(code, nil, remoting.JSON(map[string]any{
		"consumerGroup": group, "clientId": client, "mqSet": []any{map[string]any{"topic": topic, "brokerName": "tercet", "queueId": 0}},
	}))
	var locked struct{ LockOKMQSet []any }
	if code == remoting.Lock {
		must(r.t, json.Unmarshal(response.Body, &locked))
	}
	return len(locked.LockOKMQSet) > 0
}

// settings returns some fields of a config.
func (r *rocket) settings(code remoting.Code, fields remoting.Fields, names ...string) (values []any) {
	r.t.Helper()
	var config map[string]any
	must(r.t, json.Unmarshal(r.mustCall(code, fields, nil).Body, &config))
	for _, name := range names {
		values = append(values, config[name])
	}
	return values
}
