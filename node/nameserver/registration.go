package nameserver

import (
	"time"

	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/storage/codec"
)

const formatVersion = 1

// Settings are a broker's choices about its routes. The nodes of a cluster should agree on them.
type Settings struct {
	// Cluster is the name that RocketMQ's tools know the cluster by.
	Cluster string
	// Alias adds the write-only broker name to routes.
	Alias bool
	// AutoCreate gives the template topic a route.
	AutoCreate bool
}

// Queues is what a route says of a topic. It is zero for one that does not exist.
type Queues struct{ Read, Write, Perm int32 }

type topicChange struct {
	name string
	Queues
}

// What a registration says about topics.
const (
	noTopics  byte = 0
	theChange byte = 1 // those that have changed after one version
	allTopics byte = 2
)

// A registration is a broker's heartbeat. It is answered with the version of the name server's view.
//
//	format | cluster id | cluster | alias | auto-create | node | address | serving | interval |
//	extent | after | version | count | (name | read queues | write queues | permission)...
type registration struct {
	Settings
	clusterID string
	node      int32
	address   string
	// serving is unset while the broker is starting, or cut off from the others.
	serving  bool
	interval time.Duration

	extent         byte
	after, version broker.Version
	topics         []topicChange
}

func (g *registration) encode() []byte {
	w := codec.Writer{Buf: []byte{formatVersion}}
	w.Text(g.clusterID)
	w.Text(g.Cluster)
	w.Bool(g.Alias)
	w.Bool(g.AutoCreate)
	w.Int(int64(g.node))
	w.Text(g.address)
	w.Bool(g.serving)
	w.Int(g.interval.Milliseconds())
	w.Byte(g.extent)
	writeVersion(&w, g.after)
	writeVersion(&w, g.version)
	w.Count(len(g.topics))
	for _, t := range g.topics {
		w.Text(t.name)
		w.Int(int64(t.Read))
		w.Int(int64(t.Write))
		w.Int(int64(t.Perm))
	}
	return w.Buf
}

func decodeRegistration(encoded []byte) (*registration, error) {
	const maxTextBytes = 1024
	r := codec.NewReader(encoded)
	r.Version(formatVersion)
	g := &registration{
		clusterID: r.Text(), Settings: Settings{Cluster: r.Text(), Alias: r.Bool(), AutoCreate: r.Bool()},
		node: int32(r.Int()), address: r.Text(), serving: r.Bool(), interval: time.Duration(r.Int()) * time.Millisecond,
		extent: r.Byte(), after: readVersion(r), version: readVersion(r),
	}
	count := r.Count()
	if count > controller.MaxTopics || len(g.clusterID)+len(g.Cluster)+len(g.address) > maxTextBytes ||
		r.Err() == nil && (g.interval < MinHeartbeat || g.interval > MaxHeartbeat) {
		return nil, codec.ErrMalformed
	}
	for ; count > 0 && r.Err() == nil; count-- {
		t := topicChange{r.Text(), Queues{Read: int32(r.Int()), Write: int32(r.Int()), Perm: int32(r.Int())}}
		if len(t.name) > controller.MaxNameBytes {
			return nil, codec.ErrMalformed
		}
		g.topics = append(g.topics, t)
	}
	return g, r.Finish()
}

func writeVersion(w *codec.Writer, v broker.Version) {
	w.Uint(v.Epoch)
	w.Uint(v.Index)
}

func readVersion(r *codec.Reader) broker.Version {
	return broker.Version{Epoch: r.Uint(), Index: r.Uint()}
}
