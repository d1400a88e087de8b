package admin

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"tercet/node/api"
)

// A mux finds a request's route. Below [api.Root] it refuses in JSON, and no route of the console's catches a mistake.
type mux struct{ versioned, other http.ServeMux }

func isVersioned(path string) bool { return strings.HasPrefix(path+"/", api.Root+"/") }

func (m *mux) Handle(pattern string, handler http.Handler) {
	if _, path, _ := strings.Cut(pattern, " "); isVersioned(path) {
		m.versioned.Handle(pattern, handler)
	} else {
		m.other.Handle(pattern, handler)
	}
}

func (m *mux) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !isVersioned(r.URL.EscapedPath()):
		m.other.ServeHTTP(w, r)
	case m.serves(r.Method, r.URL):
		m.versioned.ServeHTTP(w, r)
	default:
		m.refuse(&request{Request: r, w: w})
	}
}

// serves is false for a path that ServeMux would redirect, since that could turn one name into another.
func (m *mux) serves(method string, address *url.URL) bool {
	_, pattern := m.versioned.Handler(&http.Request{Method: method, URL: address})
	return pattern != "" && path.Clean(address.EscapedPath()) == address.EscapedPath()
}

func (m *mux) refuse(r *request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if m.serves(method, r.URL) {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		r.answer(http.StatusNotFound, Refusal{"the API has no such path; a name in it is one percent-encoded segment, and cannot be empty"})
		return
	}
	list := strings.Join(allowed, ", ")
	r.w.Header().Set("Allow", list)
	r.answer(http.StatusMethodNotAllowed, Refusal{fmt.Sprintf("this path takes %s, and not %.20s", list, r.Method)})
}
