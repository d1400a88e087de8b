package batch

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

func TestLoadKeepsNothingOfTheLastRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var loaded Record
		for _, record := range drawRecords(t) {
			for _, want := range []Record{record, record, {Headers: record.Headers[len(record.Headers)/2:]}} {
				if loaded.Load(want.Content()); !bytes.Equal(loaded.Content(), want.Content()) {
					t.Fatalf("got %+v, want %+v", loaded, want)
				}
			}
		}
	})
}
