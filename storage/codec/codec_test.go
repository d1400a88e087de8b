package codec_test

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tercet/storage/codec"
)

type fields struct {
	Byte  byte
	Uint  uint64
	Bytes []byte
	Int   int64
	Text  string
	Bool  bool
}

func (f fields) encode() []byte {
	var w codec.Writer
	w.Byte(f.Byte)
	w.Uint(f.Uint)
	w.Bytes(f.Bytes)
	w.Int(f.Int)
	w.Text(f.Text)
	w.Bool(f.Bool)
	return w.Buf
}

func decode(encoded []byte) (fields, error) {
	r := codec.NewReader(encoded)
	return fields{r.Byte(), r.Uint(), r.Bytes(), r.Int(), r.Text(), r.Bool()}, r.Finish()
}

func TestFieldsRoundTripAndNoOtherLengthDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[fields]().Draw(t, "fields")
		encoded := want.encode()
		if got, err := decode(encoded); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v", got, err)
		}
		for size := range len(encoded) + 2 {
			_, err := decode(append(encoded, 0)[:size])
			if errors.Is(err, codec.ErrMalformed) == (size == len(encoded)) {
				t.Fatalf("%d bytes of %d: %v", size, len(encoded), err)
			}
		}
	})
}

func TestTheEncodingIsFixed(t *testing.T) {
	got := fields{Byte: 7, Uint: 300, Bytes: []byte{9}, Int: -2, Text: "ab", Bool: true}.encode()
	if want := []byte{7, 0xac, 2, 1, 9, 3, 2, 'a', 'b', 1}; !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestAfterAFailureAllReadsAsZeroAndTheFirstCauseStays(t *testing.T) {
	ones := strings.Repeat("\xff", 9)
	for _, test := range []struct {
		name, input string
		read        func(*codec.Reader)
		want        string
	}{
		{"a count beyond the end", "\x04abc", func(r *codec.Reader) { r.Count() }, "malformed"},
		{"a huge length", ones + "\x01a", func(r *codec.Reader) { r.Bytes() }, "malformed"},
		{"a varint over 64 bits", ones + "\xffa", func(r *codec.Reader) { r.Uint() }, "malformed"},
		{"another version", "\x02abc", func(r *codec.Reader) { r.Version(1) }, "format version 2"},
		{"no version", "", func(r *codec.Reader) { r.Version(1) }, "malformed"},
	} {
		r := codec.NewReader([]byte(test.input))
		if test.read(r); r.Err() == nil {
			t.Errorf("%s was accepted", test.name)
		}
		if r.Byte() != 0 || r.Int() != 0 || r.Count() != 0 || r.Text() != "" || r.Len() != 0 {
			t.Errorf("%s: reading went on", test.name)
		}
		if err := r.Finish(); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.name, err, test.want)
		}
	}
}

func TestAppendingToBytesLeavesTheBufferAlone(t *testing.T) {
	r := codec.NewReader([]byte{1, 'a', 'b'})
	if longer := append(r.Bytes(), 'x'); string(longer) != "ax" || r.Byte() != 'b' {
		t.Error("the next field was overwritten")
	}
}
