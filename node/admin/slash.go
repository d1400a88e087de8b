package admin

import (
	"net/http"
	"net/url"
	"strings"
)

// The default vhost is the segment %2F, which [http.ServeMux] takes for a trailing slash, and matches to no wildcard.
// So a stand-in is routed in its place. That is not UTF-8, so it is nothing's name.
const slashStandIn = "\xff/"

// hideSlashes goes before the mux.
func hideSlashes(mux http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "//") {
			segments := strings.Split(r.URL.EscapedPath(), "/")
			for i, segment := range segments {
				if strings.EqualFold(segment, "%2F") {
					segments[i] = url.PathEscape(slashStandIn)
				}
			}
			r = r.Clone(r.Context())
			r.URL.RawPath = strings.Join(segments, "/")
			r.URL.Path, _ = url.PathUnescape(r.URL.RawPath) // it was escaped well
		}
		mux.ServeHTTP(w, r)
	})
}

// PathValue is [http.Request.PathValue], for a name that may be a slash.
func (r *request) PathValue(wildcard string) string {
	if value := r.Request.PathValue(wildcard); value != slashStandIn {
		return value
	}
	return "/"
}
