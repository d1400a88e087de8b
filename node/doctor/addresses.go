package doctor

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"tercet/node/api"
)

// The services that a node has addresses for.
const (
	Peers      = "peers"
	Kafka      = "kafka"
	AMQP       = "amqp"
	RocketMQ   = "rocketmq"
	NameServer = "nameserver"
	HTTP       = "http"
)

var services = []string{Peers, Kafka, AMQP, RocketMQ, NameServer, HTTP}

// A Miss is an attempt to connect that failed.
type Miss struct {
	api.Address
	// From is the node that tried.
	From  int32  `json:"from"`
	Cause string `json:"cause"`
}

// Addresses lists those of the nodes that answered.
func (e *Evidence) Addresses() []api.Address {
	all := []api.Address{}
	for _, n := range e.answered() {
		for _, service := range services {
			if address := n.Vitals.Addresses[service]; address != "" {
				all = append(all, api.Address{Node: n.id(), Service: service, Address: address})
			}
		}
	}
	return all
}

func (e *Evidence) checkAddresses() []api.Finding {
	r, nodes := &report{check: api.CheckAddresses}, e.answered()
	// A connection to a shared address succeeds, and may reach the wrong node.
	users := map[string][]int32{}
	for _, n := range nodes {
		users[n.Vitals.Addresses[Kafka]] = append(users[n.Vitals.Addresses[Kafka]], n.id())
	}
	for _, n := range nodes {
		switch address := n.Vitals.Addresses[Kafka]; {
		case len(users[address]) > 1 && users[address][0] == n.id():
			r.add(api.Failing, users[address], fmt.Sprintf("%s each advertise %s, so clients cannot reach the one that they need", Named("node", users[address]), address),
				"Give each node its own --advertise, or its own --port-offset. A load balancer can serve only for the first connection.")
		case len(users[address]) == 1 && len(nodes) > 1 && isLoopback(address) && !isLoopback(n.Vitals.Addresses[Peers]):
			r.add(api.Healthy, []int32{n.id()}, fmt.Sprintf("node %d advertises %s, which suits only clients on its own machine", n.id(), address), "")
		}
	}
	for _, n := range nodes {
		if n.Silence != nil {
			r.add(api.Degraded, []int32{n.id()}, fmt.Sprintf("node %d was asked which addresses it reaches, and %s", n.id(), n.excuse()), "Ask again.")
		}
	}
	for _, misses := range byNode(e.Misses) {
		var from []int32
		for _, m := range misses {
			from = append(from, m.From)
		}
		advice := "Check --advertise, DNS and the firewalls. If the address is meant to work only from outside the cluster, ignore this."
		if slices.ContainsFunc(misses, func(m Miss) bool { return m.Service == Peers }) {
			advice = "Check its peer address in --cluster or --advertise, DNS and the firewalls. A connection that breaks cannot be made again."
		}
		r.add(api.Degraded, []int32{misses[0].Node}, describeMisses(misses, Named("node", distinct(from))), advice)
	}
	switch {
	case !e.Probed:
		return r.orElse("no two nodes advertise the same address")
	case len(nodes) == 1:
		return r.orElse("the node reaches each of its own addresses")
	}
	return r.orElse(fmt.Sprintf("%d nodes reach each other's addresses", len(nodes)))
}

// Triable picks the addresses that a node should try. It tries its own only if there is nobody else to. A loopback
// address of a node on another machine would be one of the wrong machine.
func (e *Evidence) Triable(from int32, all []api.Address) []api.Address {
	nodes, elsewhere := e.answered(), map[int32]bool{}
	for _, n := range nodes {
		elsewhere[n.id()] = !isLoopback(n.Vitals.Addresses[Peers])
	}
	return slices.DeleteFunc(slices.Clone(all), func(a api.Address) bool {
		return len(nodes) > 1 && (a.Node == from || elsewhere[a.Node] && isLoopback(a.Address))
	})
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}

// FromOutside judges the attempts to reach clients' addresses from a place where clients run. Kafka's and RocketMQ's
// have no choice of address.
func FromOutside(place string, tried int, misses []Miss) []api.Finding {
	r := &report{check: api.CheckAddresses}
	for _, misses := range byNode(misses) {
		health := api.Degraded
		if slices.ContainsFunc(misses, func(m Miss) bool { return m.Service == Kafka || m.Service == RocketMQ }) {
			health = api.Failing
		}
		r.add(health, []int32{misses[0].Node}, describeMisses(misses, place),
			"Clients here would fail too. Give the node an --advertise that they can reach, or open the ports to them.")
	}
	return r.orElse(fmt.Sprintf("%s reaches all %d addresses for clients", place, tried))
}

// byNode groups misses by whose address it was.
func byNode(misses []Miss) (groups [][]Miss) {
	for _, m := range misses {
		if at := slices.IndexFunc(groups, func(group []Miss) bool { return group[0].Node == m.Node }); at >= 0 {
			groups[at] = append(groups[at], m)
		} else {
			groups = append(groups, []Miss{m})
		}
	}
	return groups
}

func describeMisses(misses []Miss, from string) string {
	var addresses []string
	for _, m := range misses {
		if text := fmt.Sprintf("%s (%s)", m.Address.Address, m.Service); !slices.Contains(addresses, text) {
			addresses = append(addresses, text)
		}
	}
	return fmt.Sprintf("%s cannot reach node %d at %s: %s", from, misses[0].Node, strings.Join(addresses, ", "), misses[0].Cause)
}
