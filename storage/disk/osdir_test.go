package disk

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNames(t *testing.T) {
	dir, err := OpenDir(filepath.Join(t.TempDir(), "made", "on", "demand"))
	must(t, err)
	for _, name := range []string{"c", "a", "b"} {
		file, err := dir.Create(name)
		must(t, err)
		must(t, file.Close())
	}
	if _, err := dir.Create("a"); !errors.Is(err, fs.ErrExist) {
		t.Errorf("creating a file twice: %v", err)
	}
	must(t, dir.Rename("a", "d"))
	must(t, dir.Remove("b"))
	must(t, dir.Sync())
	if _, err := dir.Open("a"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening a renamed file: %v", err)
	}
	if names, err := dir.List(); err != nil || !slices.Equal(names, []string{"c", "d"}) {
		t.Errorf("List() = %v, %v", names, err)
	}
}

func TestOpenDirRefusesAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, nil, fileMode))
	for _, path := range []string{path, filepath.Join(path, "below")} {
		if _, err := OpenDir(path); err == nil {
			t.Errorf("OpenDir(%s) succeeded", path)
		}
	}
}

// The writes are small and large, aligned and not, direct and not.
func TestFileAgreesWithAByteSlice(t *testing.T) {
	dir, err := OpenDir(t.TempDir())
	must(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	source := make([]byte, 6<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	file, err := dir.Create("file")
	must(t, err)
	defer file.Close()

	var want []byte
	grow := func(size int) { want = append(want, make([]byte, max(size-len(want), 0))...) }
	for step := range 48 {
		size := []int{1, 5000, 4096, 128 << 10, 2 << 20, 4<<20 + 8192}[step%6]
		offset := random.IntN(64)*4096 + []int{0, 0, 0, 0, 17}[step%5]
		data := source[random.IntN(256)*4096+[]int{0, 0, 0, 0, 0, 0, 5}[step%7]:][:size]
		write := []func([]byte, int64) error{file.WriteDirect, file.WriteAt}[step/6%2]
		must(t, write(data, int64(offset)))
		grow(offset + size)
		copy(want[offset:], data)

		allocate := random.IntN(len(want) + 300<<10)
		must(t, file.Allocate(int64(allocate)))
		grow(allocate)

		got := make([]byte, len(want)+1)
		n, err := file.ReadAt(got, 0)
		if !errors.Is(err, io.EOF) || !bytes.Equal(got[:n], want) {
			t.Fatalf("step %d: read %d bytes (%v), which differ from the %d written", step, n, err, len(want))
		}
	}
	must(t, file.Sync())
	if size, err := file.Size(); err != nil || size != int64(len(want)) {
		t.Errorf("Size() = %d, %v; want %d", size, err, len(want))
	}
}

func TestLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data")
	first, err := Lock(path)
	must(t, err)
	if _, err := Lock(path); !errors.Is(err, ErrLocked) {
		t.Fatalf("a second Lock gave %v", err)
	}
	must(t, first.Close())
	second, err := Lock(path)
	must(t, err)
	must(t, second.Close())
}
