package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// apiVersions lists the table. A client that is too new is told, in version 0, which versions of
// this request to try instead.
func (s *Server) apiVersions(c *call, request *kmsg.ApiVersionsRequest) {
	response := kmsg.NewPtrApiVersionsResponse()
	if request.Version > c.api.maxVersion {
		response.ErrorCode = kerr.UnsupportedVersion.Code
		response.ApiKeys = []kmsg.ApiVersionsResponseApiKey{c.api.advertised()}
		c.replyInVersion(response, 0)
		return
	}
	response.ApiKeys = make([]kmsg.ApiVersionsResponseApiKey, len(s.apis))
	for i := range s.apis {
		response.ApiKeys[i] = s.apis[i].advertised()
	}
	s.describeFeatures(response)
	c.reply(response)
}

func (a api) advertised() kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: int16(a.key), MinVersion: a.minVersion, MaxVersion: a.maxVersion}
}
