package admin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestANameMayBeASlash(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /queues/{vhost}/{name}", func(w http.ResponseWriter, from *http.Request) {
		r := &request{Request: from}
		fmt.Fprint(w, r.PathValue("vhost"), " ", r.PathValue("name"))
	})
	for path, want := range map[string]string{"%2F/a": "/ a", "%2f/%2F": "/ /", "a/%2F": "a /", "%2F%2F/a%2Fb%25": "// a/b%", "%2F/%2E%2E": "/ .."} {
		response := httptest.NewRecorder()
		if hideSlashes(mux).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/queues/"+path, nil)); response.Body.String() != want {
			t.Errorf("%s gave %d %q, want %q", path, response.Code, response.Body, want)
		}
	}
}
