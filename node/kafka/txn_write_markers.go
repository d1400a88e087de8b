package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/txn"
)

var errCommitByHand = &refusal{kerr.InvalidRequest, "only its producer can commit a transaction"}

// writeTxnMarkers is how an operator aborts a transaction. That ends it in all of its partitions.
func (s *Server) writeTxnMarkers(c *call, request *kmsg.WriteTxnMarkersRequest) {
	response := &kmsg.WriteTxnMarkersResponse{Markers: make([]kmsg.WriteTxnMarkersResponseMarker, len(request.Markers))}
	l := s.lookup(c, noTopicRight)
	if !c.allows(auth.ClusterAction, auth.Cluster()) {
		l.barred = c.check(auth.Alter, auth.Cluster())
	}
	var aborts []func(next func())
	for i, marker := range request.Markers {
		producer := txn.Producer{ID: marker.ProducerID, Epoch: marker.ProducerEpoch}
		response.Markers[i].ProducerID = producer.ID
		aborted := false
		for _, t := range marker.Topics {
			answers := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(t.Partitions))
			response.Markers[i].Topics = append(response.Markers[i].Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic, Partitions: answers})
			for j, index := range t.Partitions {
				answers[j].Partition = index
				l.expect(s.broker.Topic(t.Topic), index)
				aborts = append(aborts, func(next func()) {
					finish := func(err error) {
						answers[j].ErrorCode, aborted = errorCode(err), aborted || err == nil
						next()
					}
					switch log, err := l.log(topicRef{name: t.Topic}, index, noEpoch); {
					case marker.Committed:
						finish(cmp.Or[error](l.barred, errCommitByHand))
					case err != nil || aborted:
						finish(err)
					default:
						log.AbortTransaction(producer, func(err error) {
							c.audit(err, "aborted a transaction", "producer", producer.ID, "topic", t.Topic, "partition", index)
							finish(err)
						})
					}
				})
			}
		}
	}
	l.refresh(func() {
		oneByOne(len(aborts), func(i int, next func()) { aborts[i](next) }, func() { c.reply(response) })
	})
}
