package api

// ClusterPath is a [Cluster], and DoctorPath a [Checkup].
const (
	ClusterPath = Root + "/cluster"
	DoctorPath  = Root + "/doctor"
)

// A Health is how bad things are.
type Health string

// The healths. A degraded cluster serves everything, and a failing one does not.
const (
	Healthy  Health = "healthy"
	Degraded Health = "degraded"
	Failing  Health = "failing"
)

// A Cluster is its state as a whole.
type Cluster struct {
	ID     string `json:"id"`
	Health Health `json:"health"`
	// Problems has the findings that are not healthy, gravest first.
	Problems []Finding `json:"problems"`
	// Self is the node that answers, and Controller the one that leads the metadata, or 0.
	Self       int32         `json:"self"`
	Controller int32         `json:"controller"`
	Topics     int           `json:"topics"`
	Partitions int           `json:"partitions"`
	Queues     int           `json:"queues"`
	Nodes      []ClusterNode `json:"nodes"`
	Shards     []Shard       `json:"shards"`
}

// A ClusterNode is one node. What follows Replicas is zero if it did not answer.
type ClusterNode struct {
	ID    int32  `json:"id"`
	Rack  string `json:"rack"`
	Alive bool   `json:"alive"`
	// State is "serving", "draining" or "leaving".
	State string `json:"state"`
	// Addresses are the advertised ones, by "peers", "kafka", "amqp", "rocketmq", "nameserver" and "http".
	Addresses     map[string]string `json:"addresses"`
	Leaders       int               `json:"leaders"`
	Replicas      int               `json:"replicas"`
	Version       string            `json:"version"`
	UptimeSeconds float64           `json:"uptime_seconds"`
	Connections   int               `json:"connections"`
	DiskFree      int64             `json:"disk_free"`
	DiskTotal     int64             `json:"disk_total"`
	// These count from the node's start.
	AppendedMessages uint64 `json:"appended_messages"`
	AppendedBytes    uint64 `json:"appended_bytes"`
	FetchedBytes     uint64 `json:"fetched_bytes"`
}

// A Shard is one Raft group. Shard 0 is the controller.
type Shard struct {
	ID       uint32  `json:"id"`
	Health   Health  `json:"health"`
	Leader   int32   `json:"leader"`
	Replicas []int32 `json:"replicas"`
	InSync   []int32 `json:"in_sync"`
}

// A Checkup has at least one finding for each check.
type Checkup struct {
	Health   Health    `json:"health"`
	Findings []Finding `json:"findings"`
	// Addresses are those of the nodes that answered, for the caller to try from where it is.
	Addresses []Address `json:"addresses"`
	// Time is the median of the nodes' clocks as the answer left, or 0 if the node is in no cluster.
	Time int64 `json:"time"`
}

// An Address is one that a node advertises. Service is a key of [ClusterNode.Addresses].
type Address struct {
	Node    int32  `json:"node"`
	Service string `json:"service"`
	Address string `json:"address"`
}

// The checks.
const (
	CheckQuorums      = "quorums"
	CheckDisks        = "disks"
	CheckClocks       = "clocks"
	CheckCertificates = "certificates"
	CheckAddresses    = "addresses"
)

// A Finding is the outcome of a check.
type Finding struct {
	// Check is "quorums", "disks", "clocks", "certificates" or "addresses".
	Check   string `json:"check"`
	Health  Health `json:"health"`
	Summary string `json:"summary"`
	Advice  string `json:"advice,omitempty"`
	// Nodes are those that it is about, if it is about any.
	Nodes []int32 `json:"nodes,omitempty"`
}
