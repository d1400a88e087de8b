package main

import (
	"context"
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
	all := sent{receipts: []receipt{{id: firstID}, {id: secondID, offset: 1}}, failed: []uint64{failedID}}
	ended, end := context.WithCancel(t.Context())
	end()
	for want, bodies := range map[string][][]byte{
		"<nil>":              {first, second, failed},
		"has not come":       {first, failed},
		"is a copy":          {first, second, first},
		"should not be here": {first, second, foreign},
		"another body":       {damaged},
		"was acknowledged":   {second, first},
		"got 3 bytes":        {first[:3]},
	} {
		a := server{}.newAudit("topic", 1, false)
		var messages []remoting.Message
		for offset, body := range bodies {
			messages = append(messages, remoting.Message{QueueOffset: int64(offset), Body: body})
		}
		err := inTurn(func() error { return a.take(0, messages) },
			func() error { _, err := a.claim(ended, all); return err }, a.checkRest)
		if got := fmt.Sprint(err); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
