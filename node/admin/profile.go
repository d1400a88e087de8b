package admin

import (
	"net/http/pprof"

	"tercet/node/auth"
)

// profileRoutes serve `go tool pprof`. A profile slows the node while it is taken, so a right to describe is not enough.
var profileRoutes = []route{{pattern: "GET /debug/pprof/{profile}", needs: auth.Alter, serve: answerProfile}}

func answerProfile(r *request) {
	if name := r.PathValue("profile"); name == "profile" {
		pprof.Profile(r.w, r.Request)
	} else {
		pprof.Handler(name).ServeHTTP(r.w, r.Request)
	}
}
