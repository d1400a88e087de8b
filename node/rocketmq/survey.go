package rocketmq

import (
	"slices"
	"strings"

	"tercet/node/presence"
)

// A Consumer is one client of a group, as operators see it.
type Consumer struct {
	Client, Address string
	Topics          []string
	// Broadcasts says that it reads every message, and keeps its own offsets.
	Broadcasts bool
}

// ConsumersOf lists a group's, on every node, by id.
func ConsumersOf(table *presence.Table, group string) (all []Consumer) {
	for _, p := range profilesOf(slices.Concat(table.Entries(clusteringPrefix+group), table.Entries(broadcastPrefix+group))) {
		if p.Consumer == nil {
			continue
		}
		c := Consumer{Client: p.Client, Address: p.Address, Broadcasts: p.Consumer.broadcasts()}
		for _, u := range p.Consumer.Subscriptions {
			c.Topics = append(c.Topics, u.Topic)
		}
		all = append(all, c)
	}
	return all
}

// GroupsOnline lists those that have consumers. One may come twice.
func GroupsOnline(table *presence.Table) (names []string) {
	for _, prefix := range []string{clusteringPrefix, broadcastPrefix} {
		for _, name := range table.Names(prefix) {
			names = append(names, strings.TrimPrefix(name, prefix))
		}
	}
	return names
}

// GuestsOf lists the ids of the clients that share out a group's queues.
func GuestsOf(table *presence.Table, group string) []string {
	return clientsOf(table.Entries(clusteringPrefix + group))
}
