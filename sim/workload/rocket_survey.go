package workload

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
	"tercet/node/remoting"
)

const (
	surveyPause = 2 * time.Second
	// missedHeartbeats is how many make a name server drop a broker.
	missedHeartbeats = 3
	// convergenceMargin is the time that name servers get beyond that, for an election and a new connection.
	convergenceMargin = 10 * time.Second
)

// listBrokers returns the addresses that a name server has, in order. One that knows no broker lists none.
func (t thread) listBrokers(server string) (brokers []string, answered bool) {
	x := t.invoke(server, remoting.GetClusterInfo, nil, nil, t.timeout())
	var body struct {
		Brokers map[string]brokerData `json:"brokerAddrTable"`
	}
	if !t.succeeded(x, remoting.Unavailable) || !t.decode(x, &body) {
		return nil, x.answer != nil
	}
	for _, name := range slices.Sorted(maps.Keys(body.Brokers)) {
		brokers = append(brokers, slices.Sorted(maps.Values(body.Brokers[name].Addresses))...)
	}
	return brokers, true
}

// runSurveyor counts the times that two name servers list different brokers.
func runSurveyor(c *client) {
	c.awaitPartitions()
	t, env := c.newApp(), c.w.env.RocketMQ
	servers := slices.Concat(env.Standalone, env.Embedded)
	for ; c.w.phase == running; c.sleep(around(c.rng, surveyPause)) {
		one, first := t.listBrokers(pick(c.rng, env.Standalone...))
		other, second := t.listBrokers(pick(c.rng, servers...))
		if first && second && !slices.Equal(one, other) {
			c.w.rocket.count(disagreements)
		}
	}
	t.exit(false)
}

// surveyNameServers checks them all with every broker alive, and perhaps with one silent.
func (c *client) surveyNameServers() {
	c.goal = "survey the name servers"
	t, env := c.newApp(), c.w.env.RocketMQ
	t.survey(-1)
	if c.w.rocket.SilenceBroker && len(env.Brokers) >= 3 {
		silent := c.rng.IntN(len(env.Brokers))
		resume := env.Silence(silent)
		c.sleep(missedHeartbeats * millis(c.w.rocket.HeartbeatMillis))
		t.survey(silent)
		resume()
	}
	t.exit(false)
}

// survey asks each name server until it agrees with the cluster, or its time is up.
func (t thread) survey(silent int) {
	env := t.w.env
	awake := func(addresses []string) []string {
		if silent < 0 {
			return addresses
		}
		return slices.Delete(slices.Clone(addresses), silent, silent+1)
	}
	deadline := t.now() + convergenceMargin
	var topics []string
	for _, server := range slices.Concat(env.RocketMQ.Standalone, awake(env.RocketMQ.Embedded)) {
		for {
			if topics == nil {
				topics = t.actualTopics(awake(env.Bootstrap))
			}
			brokers, _ := t.listBrokers(server)
			survey := checker.Survey{
				Server: server, Listed: append(brokers, t.listTopics(server)...),
				Actual: slices.Concat(awake(env.RocketMQ.Brokers), topics), At: t.now(),
			}
			if extra, missing := survey.Differences(); len(extra)+len(missing) == 0 || t.now() > deadline {
				t.history.RecordSurvey(survey)
				break
			}
			// A request that was long on its way may have changed them.
			topics = nil
			t.sleep(recheck)
		}
	}
}

// describeTopic gives the number of queues too for the topics that the clients made.
func (w *Workload) describeTopic(name string, queues func() int) string {
	if slices.Contains(w.topics, name) {
		return fmt.Sprintf("%s with %d queues", name, queues())
	}
	return name
}

// actualTopics asks a node through Kafka.
func (c *client) actualTopics(nodes []string) (topics []string) {
	for ; ; c.sleep(recheck) {
		if k := c.ask(endpoint{address: pick(c.rng, nodes...)}, metadataRequest(), 0); k.err == nil {
			for _, topic := range k.response.(*kmsg.MetadataResponse).Topics {
				if *topic.Topic != "__consumer_offsets" { // only Kafka shows it
					topics = append(topics, c.w.describeTopic(*topic.Topic, func() int { return len(topic.Partitions) }))
				}
			}
			return topics
		}
	}
}

func (t thread) listTopics(server string) (topics []string) {
	var list struct {
		Names []string `json:"topicList"`
	}
	if x := t.invoke(server, remoting.ListTopics, nil, nil, t.timeout()); !t.succeeded(x, remoting.Unavailable) || !t.decode(x, &list) {
		return nil
	}
	for _, name := range list.Names {
		topics = append(topics, t.w.describeTopic(name, func() int {
			t.nameServers, t.chosen, t.pinned = []string{server}, 0, true
			delete(t.routes, name)
			return len(t.route(name).readable)
		}))
	}
	return topics
}
