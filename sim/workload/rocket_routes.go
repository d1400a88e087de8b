package workload

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"tercet/node/remoting"
)

const (
	// heartbeatInterval is a quarter of [MemberLife], as RocketMQ's is.
	heartbeatInterval = MemberLife / 4
	masterID          = "0"
)

// routing is what an app has learnt from name servers. It changes only at a poll, however wrong it has become.
type routing struct {
	nameServers []string
	// pinned keeps nameServers as it is.
	pinned bool
	// chosen is the name server that it asks until that one fails.
	chosen int

	watched []string
	routes  map[string]topicRoute
	// masters has the address of each broker name, whatever the topic.
	masters map[string]string
}

type topicRoute struct {
	readable, writable []messageQueue
}

// A messageQueue is also how lock requests name a queue.
type messageQueue struct {
	Topic  string `json:"topic"`
	Broker string `json:"brokerName"`
	ID     int32  `json:"queueId"`
}

type brokerData struct {
	Name      string            `json:"brokerName"`
	Addresses map[string]string `json:"brokerAddrs"`
}

type queueData struct {
	Broker string `json:"brokerName"`
	Read   int32  `json:"readQueueNums"`
	Write  int32  `json:"writeQueueNums"`
	Perm   int    `json:"perm"`
}

type routeBody struct {
	Brokers []brokerData `json:"brokerDatas"`
	Queues  []queueData  `json:"queueDatas"`
}

// listedNameServers follows the nodes, as an operator keeps the clients' settings up to date.
func (c *client) listedNameServers() []string {
	env := c.w.env.RocketMQ
	if len(env.Standalone) == 0 || c.w.rocket.ListEmbedded {
		return slices.Concat(env.Standalone, env.Embedded)
	}
	return env.Standalone
}

func (c *client) newRouting(topics []string) routing {
	servers := c.listedNameServers()
	return routing{
		nameServers: servers, chosen: c.rng.IntN(len(servers)),
		watched: topics, routes: map[string]topicRoute{}, masters: map[string]string{},
	}
}

// decode reads the body of an answer with code 0.
func (t thread) decode(x *exchange, into any) bool {
	err := json.Unmarshal(x.answer.Body, into)
	if err != nil {
		t.fault("the answer to %s is malformed: %v", x, err)
	}
	return err == nil
}

// pollRoutes asks for every watched topic's route at the configured interval.
func (t thread) pollRoutes() {
	t.every(millis(t.w.rocket.RoutePollMillis), func(t thread) {
		for _, topic := range t.watched {
			t.refreshRoute(topic)
		}
	})
}

// route asks at once only if there is no route at all.
func (t thread) route(topic string) topicRoute {
	if _, known := t.routes[topic]; !known {
		t.refreshRoute(topic)
	}
	return t.routes[topic]
}

func (t thread) refreshRoute(topic string) {
	var x *exchange
	if !t.pinned {
		t.nameServers = t.listedNameServers()
		t.chosen %= len(t.nameServers)
	}
	// A refused connection makes a client try the next at once. Any other failure costs it this poll.
	for tries := 0; tries < len(t.nameServers) && (x == nil || !x.written); tries++ {
		asked := t.chosen
		x = t.invoke(t.nameServers[asked], remoting.GetRoute, fields{"topic": topic}, nil, t.timeout())
		if !x.is(remoting.Success, remoting.NoTopic) && t.chosen == asked && len(t.nameServers) > 1 {
			t.chosen = (asked + 1) % len(t.nameServers)
			t.w.rocket.count(serverSwitches)
		}
	}
	var body routeBody
	if !t.succeeded(x, remoting.NoTopic, remoting.Unavailable) || !t.decode(x, &body) {
		return
	}
	for _, broker := range body.Brokers {
		address := broker.Addresses[masterID]
		if !slices.Contains(t.w.env.RocketMQ.EveryBroker, address) {
			t.fault("%s gave %s the master %q, which is no broker", x, broker.Name, address)
			return
		}
		if t.masters[broker.Name] != address {
			t.note("%s is at %s, says %s", broker.Name, address, x.address)
		}
		t.masters[broker.Name] = address
	}
	slices.SortFunc(body.Queues, func(a, b queueData) int { return cmp.Compare(a.Broker, b.Broker) })
	var route topicRoute
	for _, queues := range body.Queues {
		for id := int32(0); queues.Perm&remoting.PermRead != 0 && id < queues.Read; id++ {
			route.readable = append(route.readable, messageQueue{topic, queues.Broker, id})
		}
		for id := int32(0); queues.Perm&remoting.PermWrite != 0 && id < queues.Write; id++ {
			route.writable = append(route.writable, messageQueue{topic, queues.Broker, id})
		}
	}
	t.routes[topic] = route
	// A name that no route has any more is forgotten.
	for _, name := range t.brokerNames() {
		named := func(topic string) bool {
			return slices.ContainsFunc(t.routes[topic].writable, func(q messageQueue) bool { return q.Broker == name })
		}
		if !named(topic) && !slices.ContainsFunc(t.watched, named) {
			delete(t.masters, name)
		}
	}
}

func (a *app) brokerNames() []string { return slices.Sorted(maps.Keys(a.masters)) }

type heartbeatBody struct {
	ClientID  string         `json:"clientID"`
	Producers []producerData `json:"producerDataSet"`
	Consumers []consumerData `json:"consumerDataSet"`
}

type producerData struct {
	Group string `json:"groupName"`
}

// heartbeat tells each broker name in turn.
func (t thread) heartbeat(body []byte, legal []remoting.Code) {
	for _, name := range t.brokerNames() {
		t.succeeded(t.invoke(t.masters[name], remoting.Heartbeat, nil, body, t.timeout()), legal...)
	}
}

// pause is a sleep that the end of a phase does not cut short.
func (c *client) pause(duration time.Duration) { c.awaitFor(duration, func() bool { return false }) }
