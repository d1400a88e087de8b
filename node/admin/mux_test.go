package admin

import (
	"testing"
	"time"
)

func TestAnUnknownPathOrMethodIsRefusedInJSON(t *testing.T) {
	handler := newHandler(fakeNode(nil), time.Minute)
	expect(t, handler, "PUT", "/api/v1/topics/%2F", 405, `{"error":"this path takes GET, PATCH, DELETE, and not PUT"}`)
	for _, path := range []string{"", "/topic", "/topics/", "/topics//a", "/topics/a/../b"} {
		expect(t, handler, "GET", "/api/v1"+path, 404,
			`{"error":"the API has no such path; a name in it is one percent-encoded segment, and cannot be empty"}`)
	}
}
