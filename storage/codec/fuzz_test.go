package codec_test

import (
	"bytes"
	"testing"

	"tercet/storage/codec"
	"tercet/transport/fuzzseed"
)

// copyFields reads fields, each after a byte that gives its type, and writes them again.
func copyFields(t *testing.T, input []byte) ([]byte, error) {
	var w codec.Writer
	r := codec.NewReader(input)
	for r.Len() > 0 {
		kind := r.Byte()
		switch w.Byte(kind); kind % 6 {
		case 0:
			w.Uint(r.Uint())
		case 1:
			w.Int(r.Int())
		case 2:
			w.Bool(r.Bool())
		case 3:
			w.Bytes(r.Bytes())
		case 4:
			w.Text(r.Text())
		default:
			if count := r.Count(); count < 0 || count > r.Len() {
				t.Fatalf("a count of %d, with %d bytes left", count, r.Len())
			}
			w.Count(0)
		}
		if r.Err() != nil && (r.Len() > 0 || r.Uint() != 0) {
			t.Fatal("it reads on after a failure")
		}
	}
	return w.Buf, r.Finish()
}

func FuzzReader(f *testing.F) {
	seed := []byte("\x00\xac\x02\x01\x05\x05\x00\x02\x01\x03\x03abc\x04\x02hi")
	fuzzseed.Add(f, seed)
	f.Fuzz(func(t *testing.T, input []byte) {
		first, err := copyFields(t, input)
		if bytes.Equal(input, seed) && !bytes.Equal(first, seed) {
			t.Fatalf("the seed became %x", first)
		}
		if err != nil {
			return
		}
		if second, err := copyFields(t, first); err != nil || !bytes.Equal(first, second) || len(first) > len(input) {
			t.Fatalf("%x became %x, and then %x, %v", input, first, second, err)
		}
	})
}
