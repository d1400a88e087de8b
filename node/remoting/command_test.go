package remoting

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tercet/transport/fuzzseed"
)

// framed puts the lengths before a header and a body.
func framed(headerType uint32, header, body string) []byte {
	frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(body)))
	return append(binary.BigEndian.AppendUint32(frame, headerType<<24|uint32(len(header))), header+body...)
}

func sameCommand(a, b Command) bool {
	same := maps.Equal(a.Fields, b.Fields) && bytes.Equal(a.Body, b.Body)
	a.Fields, a.Body, b.Fields, b.Body = nil, nil, nil, nil
	return same && reflect.DeepEqual(a, b)
}

const (
	jsonHeader   = `{"code":105,"language":"GO","version":317,"opaque":-2,"flag":2,"remark":"hi","extFields":{"topic":"t"}}`
	binaryHeader = "\x00\x69" + "\x09" + "\x01\x3d" + "\xff\xff\xff\xfe" + "\x00\x00\x00\x02" + "\x00\x00\x00\x02hi" +
		"\x00\x00\x00\x0c" + "\x00\x05topic" + "\x00\x00\x00\x01t"
)

func TestBothHeadersHaveTheirExactBytes(t *testing.T) {
	for headerType, header := range []string{jsonHeader, binaryHeader} {
		frame, want := framed(uint32(headerType), header, "body"), Command{
			Code: GetRoute, Language: "GO", Version: 317, Opaque: -2, Flag: FlagOneWay, Remark: "hi",
			Fields: Fields{"topic": "t"}, Binary: headerType == 1, Body: []byte("body"),
		}
		if got, err := DecodeWhole(frame); err != nil || !sameCommand(*got, want) {
			t.Errorf("%q decodes to %+v, %v", frame, got, err)
		}
		want.Body = []byte("bo")
		if got := bytes.Join(want.Frame([]byte("d"), []byte("y")), nil); !bytes.Equal(got, frame) {
			t.Errorf("got %q, want %q", got, frame)
		}
	}
}

func TestCommandsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Command{
			Code: Code(rapid.Int16().Draw(t, "code")), Language: rapid.SampledFrom(languages).Draw(t, "language"),
			Version: int(rapid.Int16().Draw(t, "version")), Opaque: rapid.Int32().Draw(t, "opaque"), Flag: rapid.Int32().Draw(t, "flag"),
			Remark: rapid.String().Draw(t, "remark"), Fields: rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "fields"),
			Binary: rapid.Bool().Draw(t, "binary"), Body: rapid.SliceOf(rapid.Byte()).Draw(t, "body"),
		}
		if got, err := DecodeWhole(bytes.Join(want.Frame(), nil)); err != nil || !sameCommand(*got, want) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestFrameSizesAtTheirEdges(t *testing.T) {
	for _, example := range []struct {
		rest, header uint32
		why          string
	}{
		{4, 0, ""}, {3, 0, "does not fit"}, {14, 10, ""}, {13, 10, "does not fit"},
		{16<<20 - 4, 0, ""}, {16<<20 - 3, 0, "over the limit"}, {1<<32 - 1, 0, "over the limit"},
		{1 << 20, 256 << 10, ""}, {1 << 20, 256<<10 + 1, "a header of"},
		{4, 1 << 24, ""}, {4, 2 << 24, "header type 2"}, {0x16030102, 0, "TLS"},
	} {
		size, err := Decoder{}.FrameSize(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, example.rest), example.header))
		if example.why == "" && (err != nil || size != int(example.rest)+4) ||
			example.why != "" && (!errors.Is(err, ErrBadFrame) || !strings.Contains(err.Error(), example.why)) {
			t.Errorf("%+v: got %d, %v", example, size, err)
		}
	}
}

func TestBrokenHeadersAreRefused(t *testing.T) {
	broken := [][]byte{
		nil, framed(0, jsonHeader, "")[1:], append(framed(0, jsonHeader, ""), 0), framed(0, `{"extFields":{"a":1}}`, ""),
		framed(1, strings.Replace(binaryHeader, "\x00\x05topic", "\x80\x05topic", 1), ""),
		framed(1, strings.Replace(binaryHeader, "\x01t", "\x02t", 1), "body"),
	}
	for headerType, header := range []string{jsonHeader, binaryHeader} {
		for cut := range len(header) {
			broken = append(broken, framed(uint32(headerType), header[:cut], header[cut:]))
		}
	}
	for _, frame := range broken {
		if got, err := DecodeWhole(frame); !errors.Is(err, ErrBadFrame) {
			t.Errorf("%q gave %+v, %v", frame, got, err)
		}
	}
}

func TestAResponseFollowsItsRequestAndBoundsItsRemark(t *testing.T) {
	got := (&Command{Opaque: 7, Flag: FlagOneWay, Binary: true, Version: 317}).Response(NoTopic, strings.Repeat("x", 5000))
	want := Command{Code: NoTopic, Language: "JAVA", Version: 479, Opaque: 7, Flag: 1, Remark: strings.Repeat("x", 1000), Binary: true}
	if !sameCommand(*got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestArgsKeepTheFirstFailure(t *testing.T) {
	a := Args{Fields: Fields{"wide": "2147483648", "empty": "", "yes": "true"}}
	if a.Int("wide") != 1<<31 || a.IntOr("empty", 5) != 5 || a.IntOr("absent", 6) != 6 || a.Text("empty") != "" || !a.Bool("yes") || a.Bool("absent") || a.Err != nil {
		t.Fatalf("good fields were misread: %v", a.Err)
	}
	a.Int32("wide")
	a.Text("absent")
	if !errors.Is(a.Err, ErrBadRequest) || !strings.Contains(a.Err.Error(), `wide is "2147483648"`) {
		t.Errorf("got %v", a.Err)
	}
}

// An input is a frame without its length.
func FuzzFrame(f *testing.F) {
	fuzzseed.Add(f, framed(0, jsonHeader, "body")[4:], framed(1, binaryHeader, "body")[4:])
	f.Fuzz(func(t *testing.T, input []byte) {
		var first *Command
		var err error
		frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(input))), input...)
		if spent := fuzzseed.Allocated(func() { first, err = DecodeWhole(frame) }); spent > 1<<20+100*len(input) || err != nil && !errors.Is(err, ErrBadFrame) {
			t.Fatalf("%d bytes took %d to decode, and gave %v", len(input), spent, err)
		}
		if err != nil {
			return
		}
		if second, err := Decode(bytes.Join(first.Frame(), nil)); err != nil || !sameCommand(*first, *second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
