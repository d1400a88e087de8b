package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestTheLedgerRefusesWhatWasNotPublished(t *testing.T) {
	var source ledger
	first, second, third := source.next(1, nil), source.next(1, nil), source.next(1, nil)
	other := source.next(2, nil)
	damaged := slices.Clone(first)
	damaged[valueBytes-1]++
	for _, test := range []struct {
		bodies                   [][]byte
		failingOver, redelivered bool
		want                     string
	}{
		{bodies: [][]byte{first, second, other}, want: "3 delivered, 0 again"},
		{bodies: [][]byte{first, first}, failingOver: true, redelivered: true, want: "1 delivered, 1 again"},
		{bodies: [][]byte{first, first}, failingOver: true, want: "came twice"},
		{bodies: [][]byte{first, first}, redelivered: true, want: "came twice"},
		{bodies: [][]byte{second, first}, want: "after a later one"},
		{bodies: [][]byte{third}, want: "never sent"},
		{bodies: [][]byte{damaged}, want: "another body"},
		{bodies: [][]byte{first[:3]}, want: "has 3 bytes"},
	} {
		l := ledger{failingOver: test.failingOver}
		l.published[1].Store(2)
		l.published[2].Store(1)
		var at position
		var got string
		for _, body := range test.bodies {
			if err := l.take(body, test.redelivered, &at); err != nil {
				got = err.Error()
				break
			}
			got = fmt.Sprintf("%d delivered, %d again", l.delivered.Load(), l.repeats.Load())
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestANackedMessageDoesNotStandInForALostOne(t *testing.T) {
	l := ledger{failingOver: true}
	stored, confirmed := l.next(1, nil), l.next(1, nil)
	l.next(1, nil) // never stored
	if err := errors.Join(l.nack(1, 3), l.nack(1, 1)); err != nil {
		t.Fatal(err)
	}
	var at position
	for want, body := range [][]byte{stored, confirmed} {
		if err := l.take(body, false, &at); err != nil || l.arrived() != int64(want) {
			t.Errorf("got %d and %v, want %d", l.arrived(), err, want)
		}
	}
	if new(ledger).nack(0, 1) == nil {
		t.Error("a nack was allowed with no failover")
	}
}
