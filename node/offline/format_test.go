package offline

import (
	"archive/zip"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func unzipGolden(t *testing.T, name string) (dir string) {
	archive, err := zip.OpenReader("../testdata/" + name)
	must(t, err)
	defer archive.Close()
	dir = t.TempDir()
	must(t, os.CopyFS(dir, archive))
	return dir
}

func TestEveryStoredFormatIsVerifiedAndSalvaged(t *testing.T) {
	for name, want := range map[string]string{
		"format-v1.zip": "12 in topics, 0 held, 0 in queues", "format-v2.zip": "4 in topics, 10 held, 0 in queues",
		"format-v3.zip": "8 in topics, 2 held, 28 in queues",
		// Only the committed records count.
		"format-v4.zip": "6 in topics, 0 held, 0 in queues",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := unzipGolden(t, name)
			check, err := Verify(dir, false)
			must(t, err)
			report, _ := salvageQueues(t, dir)
			for _, r := range []*Report{check, report} {
				got := fmt.Sprintf("%d in topics, %d held, %d in queues", r.Messages, r.HeldMessages, r.QueuedMessages)
				if got != want || len(r.Problems) > 0 {
					t.Errorf("got %s and %v, want %s", got, r.Problems, want)
				}
			}
		})
	}
}

func TestAShareGroupKeepsItsPlaceAndItsConfigsInASalvage(t *testing.T) {
	report, target := salvageQueues(t, unzipGolden(t, "format-v4.zip"))
	// Of three records, one was accepted and two were released.
	if left := describe(t, target)["share-saved/saved"]; left != "0*1 0*1" {
		t.Errorf("the group has %q left", left)
	}
	s, err := openSurvey(target, false, filepath.Join(t.TempDir(), "catalog"))
	must(t, err)
	defer s.close()
	must(t, s.replay(false))
	const key = "group/share-saved/share.auto.offset.reset"
	if kept := s.state.controller.Note(key); kept != "earliest" || noted(report, key) {
		t.Errorf("the config is %q, and the notes are %q", kept, report.Notes)
	}
}
