package offline

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"tercet/node/auth"
)

func accessOf(t *testing.T, w *writer) (changes []auth.Change) {
	must(t, w.until(func() error { changes = changesThatMake(w.node.Gate().Table()); return nil }))
	return changes
}

func TestSalvageKeepsUsersRulesAndQuotas(t *testing.T) {
	dir := t.TempDir()
	w := run(t, dir)
	credentials, err := auth.HashPassword("correct horse", []byte("salt"))
	must(t, err)
	w.changeAccess(auth.Change{
		Users:  []auth.UserChange{{Name: "alice", Admin: new(true), Set: credentials}, {Name: "bob", SecretKey: new("key")}, {Name: "gone"}},
		Quotas: []auth.QuotaChange{{User: "bob", BytesIn: new(int64(5))}},
	})
	for i := range auth.MaxEdits/9 + 1 { // more rules than one change takes
		w.changeAccess(auth.Grant("bob", fmt.Sprint("v", i), "a", "b", "c"))
	}
	must(t, w.wait())
	w.changeAccess(auth.Change{Users: []auth.UserChange{{Name: "gone", Delete: true}}})
	must(t, w.wait())
	want := accessOf(t, w)
	must(t, w.stop())
	if len(want) != 4 || len(want[0].Users) != 2 {
		t.Fatalf("the source holds %v", want)
	}

	for _, source := range []string{"the index", "the log alone"} {
		if source == "the log alone" {
			must(t, os.RemoveAll(filepath.Join(dir, "index")))
		}
		salvaged := t.TempDir()
		_, err = Salvage(dir, salvaged, false)
		must(t, err)
		w = run(t, salvaged)
		if got := accessOf(t, w); !reflect.DeepEqual(got, want) {
			t.Errorf("from %s it kept %v", source, got)
		}
		must(t, w.stop())
	}
}
