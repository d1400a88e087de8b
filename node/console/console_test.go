package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func get(name, etag string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", etag)
	Serve(response, request, name)
	return response
}

// forbidden matches the ways to parse text as HTML or to run it, and any address but the name of SVG's namespace.
var forbidden = regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser|\beval\(|https?://[^"'\s]*`)

func TestEveryFileIsServedUnderThePolicy(t *testing.T) {
	err := fs.WalkDir(files, "web", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name = strings.TrimPrefix(name, "web/")
		response := get(name, "")
		header := response.Header()
		if response.Code != http.StatusOK || header.Get("Content-Type") == "" || header.Get("X-Content-Type-Options") != "nosniff" ||
			!strings.Contains(header.Get("Content-Security-Policy"), "frame-ancestors 'none'") {
			t.Errorf("%s: %d %v", name, response.Code, header)
		}
		for _, found := range forbidden.FindAllString(response.Body.String(), -1) {
			if found != "http://www.w3.org/2000/svg" {
				t.Errorf("%s has %s", name, found)
			}
		}
		if code := get(name, header.Get("ETag")).Code; code != http.StatusNotModified {
			t.Errorf("%s gave %d for its own ETag", name, code)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyTheFilesAreServed(t *testing.T) {
	for name, code := range map[string]int{"": 200, "views": 404, "absent.js": 404, "../console.go": 404} {
		if got := get(name, "").Code; got != code {
			t.Errorf("%q gave %d, want %d", name, got, code)
		}
	}
}
