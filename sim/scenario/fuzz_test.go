package scenario

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"tercet/transport/fuzzseed"
)

func FuzzParse(f *testing.F) {
	paths, err := filepath.Glob("../../scenarios/*.toml")
	if err != nil || len(paths) == 0 {
		f.Fatalf("no scenario files: %v", err)
	}
	seeds := make([][]byte, len(paths))
	for i, path := range paths {
		if seeds[i], err = os.ReadFile(path); err != nil {
			f.Fatal(err)
		}
	}
	fuzzseed.Add(f, seeds...)
	f.Fuzz(func(t *testing.T, source []byte) {
		s, err := Parse("x.toml", source)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "x.toml:") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		first, err := s.Plan(0)
		if second, _ := s.Plan(0); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("one seed gives two plans, or %v", err)
		}
	})
}
