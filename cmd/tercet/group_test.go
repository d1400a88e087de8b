package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"tercet/node/api"
	"tercet/node/auth"
)

func TestASeeksTimeIsAMomentOrAnAge(t *testing.T) {
	now := time.Date(2026, 1, 31, 8, 0, 0, 0, time.UTC)
	for text, ago := range map[string]time.Duration{"90m": 90 * time.Minute, "-2h": 2 * time.Hour, "2026-01-31T08:00:00+01:00": time.Hour} {
		if at, err := parseSeekTime(text, now); err != nil || now.Sub(at) != ago {
			t.Errorf("%q gave %v, %v", text, at, err)
		}
	}
	for _, text := range []string{"", "0", "1769846400000", "2026-01-31 08:00", "yesterday"} {
		if at, err := parseSeekTime(text, now); err == nil {
			t.Errorf("%q gave %v", text, at)
		}
	}
}

func TestASeekSaysWhatItSkipsWhereTheGroupHasNoOffset(t *testing.T) {
	moves := []api.Move{{From: -1, To: 5}, {From: 2, Start: 10, To: 17}, {From: -1, Start: 3, To: 3}}
	if text := formatMoves(api.Sought{Moves: moves}); !strings.Contains(text, "skips 5\n") || !strings.Contains(text, "skips 7\n") || strings.Count(text, "skips") != 2 {
		t.Errorf("got %s", text)
	}
}

func TestADoubtIsNoAllClear(t *testing.T) {
	if text := formatWhy(api.Why{Doubt: "It has waited."}); strings.Contains(text, "Nothing") || !strings.Contains(text, "It has waited.") {
		t.Errorf("got %s", text)
	}
}

func TestALoginThatCannotWorkPointsToTheSecret(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprintf(w, `{"error":%q}`, auth.ErrUnavailable)
	}))
	defer node.Close()
	t.Setenv(passwordVariable, "password")
	for login, want := range map[string]string{"--user alice": "only --secret-file", "--secret-file absent": "the file that the nodes were started with"} {
		if _, err := execute("why billing --server " + node.URL + " " + login); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", login, err, want)
		}
	}
}

func TestClientsCannotWriteToTheTerminalThroughTheirNames(t *testing.T) {
	const name = "\x1b[2J"
	text := formatWhy(api.Why{Ref: api.Ref{Kind: api.KindQueue, Vhost: name, Name: name}, Causes: []api.Cause{{Summary: name, Advice: name}}}) +
		formatGroup(api.GroupDetail{Group: api.Group{Name: name}, MemberList: []api.GroupMember{{ID: name, ClientID: name}}}) +
		formatQueue(api.QueueDetail{Queue: api.Queue{Name: name}, Arguments: map[string]any{name: name}, ConsumerList: []api.QueueConsumer{{Tag: name}}})
	if strings.Contains(text, "\x1b") {
		t.Errorf("got %q", text)
	}
}
