package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"tercet/transport/fuzzseed"
)

func FuzzSize(f *testing.F) {
	fuzzseed.Add(f, []byte("512MiB"), []byte("1.5 GB"), []byte("4096"), []byte("0.5kb"), []byte("1.5b"))
	f.Fuzz(func(t *testing.T, text []byte) {
		size, err := parseSize(string(text))
		if err != nil || size > 1<<53 { // beyond that, a float64 rounds
			return
		}
		if again, err := parseSize(strconv.Itoa(size)); again != size || err != nil {
			t.Fatalf("%q is %d bytes, which reads as %d, %v", text, size, again, err)
		}
	})
}

func FuzzCluster(f *testing.F) {
	fuzzseed.Add(f, []byte("1=127.0.0.1:7400"), []byte("1=a:7400, 2=b.example:7400,3=[::1]:7401"))
	f.Fuzz(func(t *testing.T, text []byte) {
		cluster, err := parseCluster(string(text))
		if err != nil {
			return
		}
		var entries []string
		for id, address := range cluster {
			entries = append(entries, fmt.Sprint(id, "=", address))
		}
		again, err := parseCluster(strings.Join(entries, ","))
		if err != nil || !maps.Equal(again, cluster) || len(cluster) != 1+strings.Count(string(text), ",") {
			t.Fatalf("%q is %v, which reads as %v, %v", text, cluster, again, err)
		}
	})
}

func FuzzConfigFile(f *testing.F) {
	fuzzseed.Add(f, []byte("# one node\nnode-id = 2\ndata-dir = \"data\"\n"), []byte("memory = '512MiB'\n\"cluster\" = '1=a:1'\n"))
	path := filepath.Join(f.TempDir(), "tercet.toml")
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		assignments, err := readConfigFile(path)
		if err != nil && !strings.Contains(err.Error(), path) {
			t.Fatalf("the error does not name the file: %v", err)
		}
		for _, a := range assignments {
			if !strings.HasPrefix(a.origin, path+":") || !strings.HasSuffix(a.origin, ": "+a.option.name) {
				t.Fatalf("%s comes from %q", a.option.name, a.origin)
			}
			_ = a.option.set(&settings{origins: map[string]string{}}, a.text)
		}
	})
}
