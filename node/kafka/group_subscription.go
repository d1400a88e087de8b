package kafka

import "github.com/twmb/franz-go/pkg/kbin"

// SubscribedTopics reads a classic consumer's metadata, every version of which begins with the topics.
func SubscribedTopics(metadata []byte) (topics []string, readable bool) {
	r := kbin.Reader{Src: metadata}
	r.Int16()
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		topics = append(topics, r.String())
	}
	return topics, r.Ok()
}
