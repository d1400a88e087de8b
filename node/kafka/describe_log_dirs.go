package kafka

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/partition"
)

// describeLogDirs reports the node's one directory. As in Kafka, it leaves out the partitions that have no replica here.
func (s *Server) describeLogDirs(c *call, request *kmsg.DescribeLogDirsRequest) {
	if err := c.check(auth.Describe, auth.Cluster()); err != nil {
		c.reply(&kmsg.DescribeLogDirsResponse{ErrorCode: errorCode(err)})
		return
	}
	l := s.lookup(c, noTopicRight)
	for _, wanted := range request.Topics {
		for _, index := range wanted.Partitions {
			l.expect(l.topic(topicRef{name: wanted.Topic}), index)
		}
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = s.settings.DataDir
	l.refresh(func() {
		replicas := s.replicasToMeasure(request)
		oneByOne(len(replicas), func(i int, next func()) {
			if c.connection.closed {
				next()
				return
			}
			r := replicas[i]
			s.broker.StoredBytes(r.topic.Partitions[r.index], func(size int64, err error) {
				r.addTo(&dir, size, err)
				next()
			})
		}, func() {
			s.broker.DiskSpace(func(free, total int64, err error) {
				if err == nil {
					dir.UsableBytes, dir.TotalBytes = free, total
				}
				c.reply(&kmsg.DescribeLogDirsResponse{Dirs: []kmsg.DescribeLogDirsResponseDir{dir}})
			})
		})
	})
}

type measuredReplica struct {
	topic *controller.Topic
	index int32
}

// replicasToMeasure lists each partition once, topic by topic.
func (s *Server) replicasToMeasure(request *kmsg.DescribeLogDirsRequest) (replicas []measuredReplica) {
	wanted := map[string][]int32{}
	for _, topic := range request.Topics {
		wanted[topic.Topic] = append(wanted[topic.Topic], topic.Partitions...)
	}
	for _, topic := range s.broker.Topics() {
		indexes := slices.Compact(slices.Sorted(slices.Values(wanted[topic.Name])))
		if request.Topics == nil {
			indexes = allIndexes(topic)
		}
		for _, index := range indexes {
			if hasPartition(topic, index) {
				replicas = append(replicas, measuredReplica{topic, index})
			}
		}
	}
	return replicas
}

func (r measuredReplica) addTo(dir *kmsg.DescribeLogDirsResponseDir, size int64, err error) {
	if err != nil {
		if !errors.Is(err, partition.ErrAbsent) {
			dir.ErrorCode = kerr.KafkaStorageError.Code
		}
		return
	}
	if len(dir.Topics) == 0 || dir.Topics[len(dir.Topics)-1].Topic != r.topic.Name {
		dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: r.topic.Name})
	}
	last := &dir.Topics[len(dir.Topics)-1]
	last.Partitions = append(last.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: r.index, Size: size})
}
