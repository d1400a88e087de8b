package admin

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
)

// RabbitMQ's management routes are the paths below /api that are not of Tercet's own API. They have its JSON.

var managementRoutes = slices.Concat(definitionRoutes, connectionRoutes, topologyRoutes, checkRoutes, overviewRoutes)

func managed(pattern string, serve func(*request)) route {
	return route{pattern: pattern, needs: byResource, serve: serve}
}

func isManagement(path string) bool { return strings.HasPrefix(path, "/api/") && !isVersioned(path) }

// withManagement lets such a path end in a slash, and answers for those that are not served. That is with 501, since
// tools take 404 to mean that an object does not exist.
func withManagement(m *mux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, from *http.Request) {
		if !isManagement(from.URL.Path) {
			m.ServeHTTP(w, from)
			return
		}
		r := from.Clone(from.Context())
		if strings.HasSuffix(r.URL.EscapedPath(), "/") {
			r.URL.Path, r.URL.RawPath = strings.TrimSuffix(r.URL.Path, "/"), strings.TrimSuffix(r.URL.RawPath, "/")
		}
		if _, pattern := m.other.Handler(r); strings.Contains(pattern, " /api/") && path.Clean(r.URL.EscapedPath()) == r.URL.EscapedPath() {
			m.ServeHTTP(w, r)
			return
		}
		(&request{Request: from, w: w}).answer(http.StatusNotImplemented, Refusal{fmt.Sprintf(
			"Tercet does not serve %.20s on this path of RabbitMQ's management API; docs/management.md lists what it does", r.Method)})
	})
}

// A rabbitRefusal is the body of an error on those routes.
type rabbitRefusal struct {
	Error  string `json:"error"`
	Reason string `json:"reason"`
}

// rabbitErrors has RabbitMQ's words, in both of its spellings.
var rabbitErrors = map[int]string{
	http.StatusUnauthorized: "not_authorized", http.StatusForbidden: "not_authorised", http.StatusNotFound: "Object Not Found",
}

func rabbitRefusalOf(code int, reason string) rabbitRefusal {
	if word := rabbitErrors[code]; word != "" {
		return rabbitRefusal{word, reason}
	}
	return rabbitRefusal{strings.ReplaceAll(strings.ToLower(http.StatusText(code)), " ", "_"), reason}
}

// answerEmpty ends a change, which on those routes has no body.
func (r *request) answerEmpty(code int, err error) {
	if err != nil {
		r.refuse(err)
	} else {
		r.w.WriteHeader(code)
	}
}
