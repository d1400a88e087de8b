package api

// GroupsPath lists groups by a [Page] as [Groups]. GroupsPath/{name} is a [GroupDetail], GroupsPath/{name}/why is a
// [Why], and GroupsPath/{name}/seek takes a [Seek] by POST and answers with a [Sought].
const GroupsPath = Root + "/groups"

// QueuesPath lists queues by a [Page] as [Queues], of every vhost or of the parameter "vhost".
// QueuesPath/{vhost}/{name} is a [QueueDetail], and can be deleted. Below it, /why is a [Why], and a POST to /purge
// answers with a [Purged].
const QueuesPath = Root + "/queues"

// A Flow is how far behind a group or a queue is, and how fast it moves.
type Flow struct {
	// Lag counts the messages that are not done, and LagSeconds is the age of the oldest of them.
	Lag        int64   `json:"lag"`
	LagSeconds float64 `json:"lag_seconds"`
	// RateIn is messages written each second, and RateOut messages done, lately.
	RateIn  float64 `json:"rate_in"`
	RateOut float64 `json:"rate_out"`
	// Unavailable counts the partitions that could not be asked, which the figures leave out.
	Unavailable int `json:"unavailable"`
}

// Groups is a page of them.
type Groups struct {
	Groups []Group `json:"groups"`
	Total  int     `json:"total"`
	// Incomplete says why some may be missing.
	Incomplete string `json:"incomplete,omitempty"`
}

// A Group is its line in a list.
type Group struct {
	Name string `json:"name"`
	// Protocol is "kafka", "kafka-share" or "rocketmq", or empty if only its offsets are known.
	Protocol string   `json:"protocol"`
	State    string   `json:"state"`
	Members  int      `json:"members"`
	Topics   []string `json:"topics"`
	Flow
}

// A GroupDetail adds the members and the partitions.
type GroupDetail struct {
	Group
	MemberList []GroupMember    `json:"member_list"`
	Partitions []GroupPartition `json:"partitions"`
}

// A GroupMember is one consumer.
type GroupMember struct {
	ID       string `json:"id"`
	ClientID string `json:"client_id"`
	Address  string `json:"address"`
	// Partitions counts those that it has been given, or is -1 where clients share them out unseen.
	Partitions int `json:"partitions"`
}

// A GroupPartition is a group's place in one partition. An offset that is not known is -1.
type GroupPartition struct {
	Topic      string  `json:"topic"`
	Partition  int32   `json:"partition"`
	Offset     int64   `json:"offset"`
	End        int64   `json:"end"`
	Lag        int64   `json:"lag"`
	LagSeconds float64 `json:"lag_seconds"`
	Member     string  `json:"member,omitempty"`
}

// A Seek moves a group. It gives one of To, Offset and Time.
type Seek struct {
	// Topic is all of the group's if empty, and Partitions all of the topic's.
	Topic      string  `json:"topic,omitempty"`
	Partitions []int32 `json:"partitions,omitempty"`
	// To is "start" or "end".
	To     string `json:"to,omitempty"`
	Offset *int64 `json:"offset,omitempty"`
	Time   *int64 `json:"time,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
}

// Sought is what a [Seek] did, or would do.
type Sought struct {
	Moves []Move `json:"moves"`
}

// A Move is the change of one offset. From is -1 if there was none.
type Move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	// Start is the partition's first offset.
	Start int64 `json:"start,omitempty"`
}

// Queues is a page of them.
type Queues struct {
	Queues []Queue `json:"queues"`
	Total  int     `json:"total"`
}

// A Queue is its line in a list. Its lag is Ready and Unacknowledged together, but a stream has none.
type Queue struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	// Type is "classic", "quorum" or "stream", as it was declared.
	Type string `json:"type"`
	// Topic is set if it reads one.
	Topic          string `json:"topic,omitempty"`
	Leader         int32  `json:"leader"`
	Consumers      int    `json:"consumers"`
	Ready          int64  `json:"ready"`
	Unacknowledged int64  `json:"unacknowledged"`
	Flow
}

// A QueueDetail adds its settings and its consumers.
type QueueDetail struct {
	Queue
	Durable      bool            `json:"durable"`
	Exclusive    bool            `json:"exclusive"`
	AutoDelete   bool            `json:"auto_delete"`
	Arguments    map[string]any  `json:"arguments"`
	Replicas     []int32         `json:"replicas"`
	ConsumerList []QueueConsumer `json:"consumer_list"`
}

// A QueueConsumer is one, and what it holds.
type QueueConsumer struct {
	Tag     string `json:"tag"`
	Address string `json:"address"`
	User    string `json:"user,omitempty"`
	Node    int32  `json:"node"`
	// Prefetch is 0 if it has no limit.
	Prefetch int `json:"prefetch"`
	Held     int `json:"held"`
	// Oldest is what it has held for longest.
	Oldest *Holding `json:"oldest,omitempty"`
	// Behind counts the messages of a stream that it has yet to be sent.
	Behind int64 `json:"behind,omitempty"`
}

// A Holding is a message that a consumer has yet to settle.
type Holding struct {
	Partition int32   `json:"partition"`
	Offset    int64   `json:"offset"`
	Seconds   float64 `json:"seconds"`
}

// Purged counts the messages that were dropped.
type Purged struct {
	Messages int64 `json:"messages"`
}
