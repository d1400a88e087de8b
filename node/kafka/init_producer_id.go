package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// initProducerID gives an idempotent producer a new id, whatever id it had before.
func (s *Server) initProducerID(c *call, request *kmsg.InitProducerIDRequest) {
	response := &kmsg.InitProducerIDResponse{ProducerID: -1, ProducerEpoch: -1}
	if request.TransactionalID != nil {
		s.logger.Warn("refusing a transactional producer: transactions are not supported",
			"client", c.clientHost, "client_id", c.clientID)
		// librdkafka retries the more fitting codes until it times out.
		response.ErrorCode = kerr.TransactionalIDAuthorizationFailed.Code
		c.reply(response)
		return
	}
	s.broker.NewProducerID(func(id int64, err error) {
		if err != nil {
			response.ErrorCode = kerr.CoordinatorLoadInProgress.Code
		} else {
			response.ProducerID, response.ProducerEpoch = id, 0
		}
		c.reply(response)
	})
}
