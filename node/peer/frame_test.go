package peer

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/storage/codec"
)

func decodeText(r *codec.Reader) (any, error) { return r.Text(), r.Err() }

func TestFramesRoundTripAndShareLargeBodies(t *testing.T) {
	sizes := rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, minSharedBytes - 1, minSharedBytes, 9000}), 1, 6)
	rapid.Check(t, func(t *rapid.T) {
		var frame Frame
		var taken [2][][]byte
		var want [2][]any
		for turn := range taken {
			var large [][]byte
			frame.begin()
			for i, size := range sizes.Draw(t, "sizes") {
				body := bytes.Repeat([]byte{byte(10*turn + i)}, size)
				frame.Count(size)
				frame.Share(body)
				if want[turn] = append(want[turn], string(body)); size >= minSharedBytes {
					large = append(large, body)
				}
			}
			taken[turn] = frame.take()
			for _, body := range large {
				if !slices.ContainsFunc(taken[turn], func(p []byte) bool { return &p[0] == &body[0] }) {
					t.Fatalf("a body of %d bytes was copied", len(body))
				}
			}
		}
		// The first is read after the second is built, as a slow socket would.
		for turn, parts := range taken {
			whole, d := slices.Concat(parts...), decoder{message: decodeText, greeted: true}
			if size, err := d.FrameSize(whole[:d.PrefixSize()]); size != len(whole) || err != nil {
				t.Fatalf("a frame of %d bytes says %d, %v", len(whole), size, err)
			}
			if got, err := d.Decode(whole); err != nil || !reflect.DeepEqual(got, want[turn]) {
				t.Fatalf("frame %d differs: %v", turn, err)
			}
		}
	})
}

func TestFrameSizesAreBounded(t *testing.T) {
	for _, test := range []struct {
		name          string
		kind          byte
		length        uint32
		greeted, fits bool
	}{
		{"a ping", framePing, 1, false, true},
		{"no room for the kind", framePing, 0, true, false},
		{"the largest hello", frameHello, maxHelloBytes - 4, false, true},
		{"a larger hello", frameHello, maxHelloBytes - 3, true, false},
		{"messages before a hello", frameMessages, 9, false, false},
		{"the largest frame", frameMessages, maxFrameBytes - 4, true, true},
		{"a larger frame", frameMessages, maxFrameBytes - 3, true, false},
		{"a length that would wrap", frameMessages, 1<<32 - 1, true, false},
		{"an unknown kind", 9, 9, true, false},
	} {
		d := decoder{greeted: test.greeted}
		_, err := d.FrameSize(append(binary.BigEndian.AppendUint32(nil, test.length), test.kind))
		if (err == nil) != test.fits {
			t.Errorf("%s: %v", test.name, err)
		}
	}
}

func TestUnreadableFramesAreErrors(t *testing.T) {
	for _, frame := range []string{"\x01", "\x01{", "\x01[]", "\x01{\"lane\":-1}", "\x03\x01a\x05ab"} {
		d := decoder{message: decodeText}
		if got, err := d.Decode([]byte("size" + frame)); err == nil || d.greeted {
			t.Errorf("%q gave %v", frame, got)
		}
	}
}
