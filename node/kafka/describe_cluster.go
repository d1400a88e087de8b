package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
)

const brokerEndpoints = 1

var errEndpointType = &refusal{kerr.UnsupportedEndpointType, "Tercet has only broker endpoints"}

// describeCluster lists the live nodes. Like Metadata, it names this one as the controller.
func (s *Server) describeCluster(c *call, request *kmsg.DescribeClusterRequest) {
	response := kmsg.NewPtrDescribeClusterResponse()
	if request.EndpointType != brokerEndpoints {
		response.ErrorCode, response.ErrorMessage = errorCode(errEndpointType), errorMessage(errEndpointType)
		c.reply(response)
		return
	}
	response.ClusterID, response.ControllerID = s.broker.ClusterID(), s.broker.NodeID()
	response.ClusterAuthorizedOperations = c.operations(request.IncludeClusterAuthorizedOperations, auth.Cluster())
	for _, node := range s.broker.Nodes() {
		described := describeNode(node)
		response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{
			NodeID: described.NodeID, Host: described.Host, Port: described.Port, Rack: described.Rack,
		})
	}
	c.reply(response)
}
