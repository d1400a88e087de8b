package peer

import (
	"bytes"
	"slices"
	"testing"

	"tercet/transport/fuzzseed"
)

// An input is all that one connection carries.
func FuzzFrames(f *testing.F) {
	var frame Frame
	frame.begin()
	frame.Text("one")
	frame.Text("two")
	empty := goodHello()
	empty.Genesis, empty.Profile = nil, Profile{Rack: "a", KafkaAddress: "n1:9092"}
	fuzzseed.Add(f, slices.Concat(goodHello().encode(), pingFrame, slices.Concat(frame.take()...)), empty.encode(), pingFrame)
	f.Fuzz(func(t *testing.T, stream []byte) {
		d, greeted := decoder{message: decodeText}, false
		for len(stream) >= d.PrefixSize() {
			size, err := d.FrameSize(stream[:d.PrefixSize()])
			if err == nil && (size < d.PrefixSize() || size > maxFrameBytes || size > maxHelloBytes && !greeted) {
				t.Fatalf("a frame of %d bytes is allowed; greeted is %v", size, greeted)
			}
			if err != nil || size > len(stream) {
				return
			}
			decoded, err := d.Decode(stream[:size])
			if stream = stream[size:]; err != nil {
				return
			}
			switch decoded := decoded.(type) {
			case *hello:
				greeted = true
				again, err := new(decoder).Decode(decoded.encode())
				if err != nil || !bytes.Equal(again.(*hello).encode(), decoded.encode()) {
					t.Fatalf("%+v became %+v, %v", decoded, again, err)
				}
			case []any:
				if !greeted {
					t.Fatal("messages came before a hello")
				}
			}
		}
	})
}

// An empty node adopts the genesis of a hello that it accepts, and builds its shards from that.
func FuzzHello(f *testing.F) {
	fuzzseed.Add(f, goodHello().encode()[frameHeaderBytes:])
	f.Fuzz(func(t *testing.T, payload []byte) {
		decoded, err := new(decoder).Decode(append([]byte{0, 0, 0, 0, frameHello}, payload...))
		if err != nil {
			return
		}
		m, h := startMesh(t, newWorld(t), 2, nil), decoded.(*hello)
		if m.checkHello(new(inbound), h) != nil {
			return
		}
		if node, g := h.From.Node(), h.Genesis; node != 1 && node != 3 && (g == nil || node == 2) || h.Lane >= laneCount ||
			g != nil && (!slices.Equal(g.Nodes(), []int32{1, 2, 3}) || g.ShardsPerClass < 1) {
			t.Fatalf("%s was accepted", payload)
		}
	})
}
