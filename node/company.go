package node

import (
	"time"

	"tercet/storage"
)

// mayHaveGrown is false if the cluster's nodes are its founders, as far as this one can tell without its log.
func (n *Node) mayHaveGrown() bool { return n.company.Grown || len(n.config.Join) > 0 }

// hasPeers reports whether there is anyone to repair this node from.
func (n *Node) hasPeers() bool {
	return (len(n.config.Cluster) > 1 || n.mayHaveGrown()) && !n.company.Alone
}

// noteCompany is [broker.Options.NoteCompany].
func (n *Node) noteCompany(alone bool, done func(error)) {
	wanted := storage.Company{Grown: true, Alone: alone}
	switch {
	case n.notingCompany:
		n.env.Loop.After(time.Millisecond, func() { n.noteCompany(alone, done) })
	case n.company == wanted, alone && !n.hasPeers():
		done(nil)
	default:
		var err error
		n.notingCompany = true
		n.env.Loop.Offload(func() { err = storage.NoteCompany(n.env.LogDir, alone) }, func() {
			if n.notingCompany = false; err == nil {
				n.company = wanted
			}
			done(err)
		})
	}
}
