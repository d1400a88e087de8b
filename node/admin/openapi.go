package admin

import (
	"tercet/docs"
	"tercet/node/api"
)

// openAPIRoutes need no login, since the file is the same for every cluster.
var openAPIRoutes = []route{{pattern: "GET " + api.OpenAPIPath, serve: func(r *request) {
	r.w.Header().Set("Content-Type", "application/json")
	_, _ = r.w.Write(docs.OpenAPI) // the client has gone
}}}
