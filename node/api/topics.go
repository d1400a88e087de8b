package api

// TopicsPath lists topics by a [Page] as [Topics], and takes a [NewTopic] by POST.
// TopicsPath/{name} is a [TopicDetail], takes a [TopicEdit] by PATCH, and can be deleted.
// The POST and the PATCH answer with a [ChangedTopic].
const TopicsPath = Root + "/topics"

// Topics is a page of them.
type Topics struct {
	Topics []Topic `json:"topics"`
	// Total counts all that match.
	Total int `json:"total"`
}

// A Topic is its line in a list.
type Topic struct {
	Name              string `json:"name"`
	Partitions        int    `json:"partitions"`
	ReplicationFactor int    `json:"replication_factor"`
	// Messages counts the offsets from each partition's start to its end. Appended sums the ends, so it grows at the rate of writes.
	Messages int64 `json:"messages"`
	Appended int64 `json:"appended"`
	// Unavailable counts the partitions that could not be asked, which those sums leave out.
	Unavailable int `json:"unavailable"`
}

// A TopicDetail adds the partitions, the configs and the readers.
type TopicDetail struct {
	Topic
	PartitionList []TopicPartition `json:"partition_list"`
	Configs       []TopicConfig    `json:"configs"`
	// Readers are the groups and queues that have a place in it.
	Readers []Ref `json:"readers"`
	// Incomplete says why some readers may be missing.
	Incomplete string `json:"incomplete,omitempty"`
}

// A TopicPartition is where one lives, and what it holds.
type TopicPartition struct {
	Partition int32 `json:"partition"`
	// Leader is 0 while there is none. Start and End are then -1.
	Leader   int32   `json:"leader"`
	Replicas []int32 `json:"replicas"`
	InSync   []int32 `json:"in_sync"`
	Start    int64   `json:"start"`
	End      int64   `json:"end"`
}

// A TopicConfig has Kafka's name.
type TopicConfig struct {
	Name    string `json:"name"`
	Value   string `json:"value"`
	Default bool   `json:"default"`
}

// A NewTopic leaves to the cluster what it does not give.
type NewTopic struct {
	Name              string            `json:"name"`
	Partitions        int32             `json:"partitions,omitempty"`
	ReplicationFactor int               `json:"replication_factor,omitempty"`
	Configs           map[string]string `json:"configs,omitempty"`
}

// A TopicEdit adds partitions, and sets or resets configs.
type TopicEdit struct {
	// Partitions is the new total.
	Partitions int32             `json:"partitions,omitempty"`
	Set        map[string]string `json:"set,omitempty"`
	Reset      []string          `json:"reset,omitempty"`
}

// A ChangedTopic is one as a change has left it.
type ChangedTopic struct {
	Name              string `json:"name"`
	Partitions        int    `json:"partitions"`
	ReplicationFactor int    `json:"replication_factor"`
	// Inert names the configs of the request that are kept, and have no effect.
	Inert []string `json:"inert"`
}
