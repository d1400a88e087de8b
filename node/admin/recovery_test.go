package admin

import (
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/node/broker"
	"tercet/node/shard"
)

type fakeRecoverer struct{ consented []shard.ID }

func (*fakeRecoverer) Outages() []broker.Outage { return []broker.Outage{{Absent: []int32{2}}} }

func (f *fakeRecoverer) Recover(shards []shard.ID) { f.consented = append(f.consented, shards...) }

func TestOnlyAWellFormedPostIsConsent(t *testing.T) {
	node, recoverer := fakeNode(nil), &fakeRecoverer{}
	node.Recoverer = func() Recoverer { return recoverer }
	handler := newHandler(node, time.Minute)
	expect(t, handler, "GET", RecoveryPath, 200,
		`{"outages":[{"shard":0,"live":[],"absent":[2],"metadata":true,"groups":false,"topics":[]}]}`)
	const json = "application/json"
	for _, test := range []struct {
		kind, site, body string
		code             int
	}{
		{"text/plain", "", `{"shards":[1]}`, 415},
		{json, "cross-site", `{"shards":[1]}`, 403},
		{json, "", `{"shards":[]}`, 400},
		{json, "", `{"shards":[-1]}`, 400},
		{json, "", `{"shards":[1]}{}`, 400},
		{json, "", `{"shards":[` + strings.Repeat("1,", maxBodyBytes) + `1]}`, 413},
		{json + "; charset=utf-8", "", `{"shards":[0,3]}`, 202},
	} {
		request, response := httptest.NewRequest("POST", RecoveryPath, strings.NewReader(test.body)), httptest.NewRecorder()
		request.Header.Set("Content-Type", test.kind)
		request.Header.Set("Sec-Fetch-Site", test.site)
		if handler.ServeHTTP(response, request); response.Code != test.code {
			t.Errorf("%s, %.30s: got %d, want %d", test.kind, test.body, response.Code, test.code)
		}
	}
	if !slices.Equal(recoverer.consented, []shard.ID{0, 3}) {
		t.Errorf("the node heard of %v", recoverer.consented)
	}
}

func TestRecoveryNeedsACluster(t *testing.T) {
	node := fakeNode(nil)
	node.Recoverer = func() Recoverer { return nil }
	expect(t, newHandler(node, time.Minute), "GET", RecoveryPath, 503)
}
