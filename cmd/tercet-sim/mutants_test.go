package main

import (
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tercet/transport/failpoint"
)

func TestTableListsEveryPlantedBug(t *testing.T) {
	t.Chdir("../..")
	call, planted := regexp.MustCompile(`failpoint\.Bug\(([^)]*)\)`), map[string]bool{}
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			for _, match := range call.FindAllStringSubmatch(readFile(t, path), -1) {
				planted[strings.Trim(match[1], `"`)] = true
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	var listed []string
	for _, m := range mutants {
		listed = append(listed, m.name)
		if _, err := findScenario(m.scenario); err != nil {
			t.Errorf("%s: %v", m.name, err)
		}
	}
	slices.Sort(listed)
	if want := slices.Sorted(maps.Keys(planted)); !slices.Equal(listed, want) {
		t.Errorf("the table lists\n%q\nbut the source plants\n%q", listed, want)
	}
}

func TestMutantsExplainsWhatItCannotDo(t *testing.T) {
	cases := map[string]mutantOptions{"--list names them": {only: []string{"typo"}, seeds: 1}, "--seeds must": {}}
	if !failpoint.Enabled {
		cases["-tags failpoints"] = mutantOptions{seeds: 1}
	}
	for want, options := range cases {
		if err := options.run(io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
