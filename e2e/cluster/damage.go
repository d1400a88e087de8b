package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// A Damage is one way to harm a Tercet node's files.
type Damage struct {
	Name  string
	apply func(dir string, random *rand.Rand) (what string, err error)
}

// Apply harms a node that is down, and says what it did.
func (d Damage) Apply(node *Node, random *rand.Rand) (string, error) {
	what, err := d.apply(node.DataDir(), random)
	return strings.ReplaceAll(what, node.DataDir()+"/", ""), err
}

// Wipe is a new disk.
var Wipe = Damage{"wiped-directory", func(dir string, _ *rand.Rand) (string, error) {
	return "deleted everything", os.RemoveAll(dir)
}}

// Damages lists every kind.
var Damages = []Damage{
	Wipe,
	{"flipped-segments", func(dir string, random *rand.Rand) (string, error) {
		return flipSome(filepath.Join(dir, segments), 4, random)
	}},
	{"cut-segment", func(dir string, random *rand.Rand) (string, error) {
		path, offset, err := pickByte(filepath.Join(dir, segments), random)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("cut %s at %d", path, offset), os.Truncate(path, offset)
	}},
	{"deleted-segment", func(dir string, random *rand.Rand) (string, error) {
		path, _, err := pickByte(filepath.Join(dir, segments), random)
		if err != nil {
			return "", err
		}
		return "deleted " + path, os.Remove(path)
	}},
	{"deleted-index", func(dir string, _ *rand.Rand) (string, error) {
		return "deleted index", os.RemoveAll(filepath.Join(dir, "index"))
	}},
	{"flipped-index", func(dir string, random *rand.Rand) (string, error) {
		return flipSome(filepath.Join(dir, "index/*"), 3, random)
	}},
	{"damaged-superblock", func(dir string, random *rand.Rand) (string, error) {
		const block, sequenceField = 4096, 16
		path := filepath.Join(dir, "log/SUPERBLOCK")
		copies := [][]int64{{0}, {1}, {0, 1}}[random.IntN(3)]
		var err error
		for _, number := range copies {
			err = errors.Join(err, flip(path, number*block+sequenceField))
		}
		return fmt.Sprintf("flipped a byte in copies %v of %s", copies, path), err
	}},
}

const segments = "log/*.log"

// FlipWithin flips a byte of some content, wherever a segment of a node that is down holds it.
func (n *Node) FlipWithin(content []byte) error {
	paths, err := filepath.Glob(filepath.Join(n.DataDir(), segments))
	if err != nil {
		return err
	}
	found := false
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if at := bytes.Index(data, content); at >= 0 {
			found, err = true, flip(path, int64(at+len(content)/2))
		}
		if err != nil {
			return err
		}
	}
	if !found {
		return errors.New("no segment holds the content")
	}
	return nil
}

func flipSome(pattern string, count int, random *rand.Rand) (string, error) {
	var places []string
	for range count {
		path, offset, err := pickByte(pattern, random)
		if err == nil {
			err = flip(path, offset)
		}
		if err != nil {
			return "", err
		}
		places = append(places, fmt.Sprint(path, ":", offset))
	}
	return "flipped " + strings.Join(places, " "), nil
}

// pickByte draws one of the files' bytes that are not zero, so that it is seldom padding or unused room.
func pickByte(pattern string, random *rand.Rand) (path string, offset int64, err error) {
	paths, err := filepath.Glob(pattern)
	if err != nil {
		return "", 0, err
	}
	draw, total := random.Float64(), 0 // one draw, so that the files' sizes do not shift a seed's schedule
	contents := make([][]byte, len(paths))
	for i, path := range paths {
		if contents[i], err = os.ReadFile(path); err != nil {
			return "", 0, err
		}
		total += len(contents[i]) - bytes.Count(contents[i], []byte{0})
	}
	skip := int(draw * float64(total))
	for i, content := range contents {
		for at, b := range content {
			if b == 0 {
				continue
			}
			if skip--; skip < 0 {
				return paths[i], int64(at), nil
			}
		}
	}
	return "", 0, fmt.Errorf("%s holds nothing to damage", pattern)
}

func flip(path string, offset int64) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	var b [1]byte
	if _, err = file.ReadAt(b[:], offset); err == nil {
		_, err = file.WriteAt([]byte{^b[0]}, offset)
	}
	return errors.Join(err, file.Close())
}
