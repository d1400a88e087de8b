package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"tercet/node/remoting"
)

func TestTheAuditRefusesWhatWasNotAcknowledged(t *testing.T) {
	firstID, first := newMessage()
	secondID, second := newMessage()
	failedID, failed := newMessage()
	_, foreign := newMessage()
	damaged := slices.Clone(first)
	damaged[valueBytes-1]++
	for want, bodies := range map[string][][]byte{
		"true <nil>":         {first, second, failed},
		"false <nil>":        {first, failed},
		"is a copy":          {first, first},
		"should not be here": {first, second, foreign},
		"another body":       {damaged},
		"was acknowledged":   {second},
		"got 3 bytes":        {first[:3]},
	} {
		a := &audit{
			next: []int64{0}, possible: map[uint64]bool{failedID: true},
			awaited: map[uint64]receipt{firstID: {offset: 0}, secondID: {offset: 1}},
		}
		var messages []remoting.Message
		for offset, body := range bodies {
			messages = append(messages, remoting.Message{QueueOffset: int64(offset), Body: body})
		}
		if got := fmt.Sprintln(a.take(0, messages)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
