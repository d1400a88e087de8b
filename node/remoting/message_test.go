package remoting

import (
	"bytes"
	"encoding/hex"
	"errors"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tercet/transport/fuzzseed"
)

var example = Message{
	Topic: "t", QueueID: 1, Flag: 2, QueueOffset: 3, Locator: 4, SysFlag: SysCommit, BornMillis: 5, StoreMillis: 6, Retries: 7,
	BornHost: netip.MustParseAddrPort("[::1]:8"), StoreHost: netip.MustParseAddrPort("10.0.0.1:10911"),
	Properties: "a\x01b\x02", Body: []byte("123456789"),
}

func TestAMessageHasItsExactBytes(t *testing.T) {
	// The CRC-32 of that body is cbf43926, whose top bit is cleared.
	for _, layout := range [][2]string{
		{hex.EncodeToString(example.Encode()), "00000075 daa320a7 4bf43926 00000001 00000002 0000000000000003 0000000000000004 00000018" +
			" 0000000000000005 00000000000000000000000000000001 00000008 0000000000000006 0a000001 00002a9f" +
			" 00000007 0000000000000000 00000009 313233343536373839 01 74 0004 61016202"},
		{hex.EncodeToString(example.AppendBatchEntry(nil)), "00000023 0000000000000000 00000002 00000009 313233343536373839 0004 61016202"},
		{MessageID(example.StoreHost, 0xabc), "0A000001 00002A9F 0000000000000ABC"},
		{MessageID(example.BornHost, 1), "00000000000000000000000000000001 00000008 0000000000000001"},
		{MessageID(netip.AddrPort{}, 1), "00000000 00000000 0000000000000001"},
	} {
		if want := strings.ReplaceAll(layout[1], " ", ""); layout[0] != want {
			t.Errorf("\n got %s\nwant %s", layout[0], want)
		}
	}
}

var anyHost = rapid.Custom(func(t *rapid.T) netip.AddrPort {
	size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
	address, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "address"))
	return netip.AddrPortFrom(address, rapid.Uint16().Draw(t, "port"))
})

var anyMessage = rapid.Custom(func(t *rapid.T) Message {
	narrow, wide := rapid.Int32(), rapid.Int64()
	return Message{
		Topic: rapid.StringN(0, -1, MaxTopicBytes).Draw(t, "topic"), QueueID: narrow.Draw(t, "queue"), QueueOffset: wide.Draw(t, "offset"),
		Locator: wide.Draw(t, "locator"), Flag: narrow.Draw(t, "flag"), Retries: narrow.Draw(t, "retries"),
		SysFlag:    narrow.Draw(t, "sysFlag") &^ (sysBornHostV6 | sysStoreHostV6),
		BornMillis: wide.Draw(t, "born"), StoreMillis: wide.Draw(t, "stored"),
		BornHost: anyHost.Draw(t, "born host"), StoreHost: anyHost.Draw(t, "store host"),
		Properties: Properties(rapid.String().Draw(t, "properties")), Body: rapid.SliceOf(rapid.Byte()).Draw(t, "body"),
	}
})

func sameMessage(a, b Message) bool {
	same := bytes.Equal(a.Body, b.Body)
	a.Body, b.Body = nil, nil
	return same && reflect.DeepEqual(a, b)
}

func layOut(messages []Message) (pulled, batch []byte) {
	for _, m := range messages {
		pulled, batch = append(pulled, m.Encode()...), m.AppendBatchEntry(batch)
	}
	return pulled, batch
}

func TestMessagesAndBatchesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(anyMessage, 1, 5).Draw(t, "messages")
		pulled, batch := layOut(want)
		if got, err := DecodeMessages(pulled); err != nil || !slices.EqualFunc(got, want, sameMessage) {
			t.Fatalf("got %+v, %v", got, err)
		}
		sameEntry := func(got, want Message) bool {
			return sameMessage(got, Message{Flag: want.Flag, Body: want.Body, Properties: want.Properties})
		}
		if got, err := DecodeBatch(batch, len(want)); err != nil || !slices.EqualFunc(got, want, sameEntry) {
			t.Fatalf("got the entries %+v, %v", got, err)
		}
		if _, err := DecodeBatch(batch, len(want)-1); !errors.Is(err, ErrBadRequest) {
			t.Fatalf("a batch over its limit gave %v", err)
		}
	})
}

func TestTheLongestTopicAndPropertiesFit(t *testing.T) {
	want := example
	want.Topic, want.Properties = strings.Repeat("t", 127), Properties(strings.Repeat("p", 32767))
	if got, err := DecodeMessages(want.Encode()); err != nil || !sameMessage(got[0], want) {
		t.Errorf("it did not come back: %v", err)
	}
}

func TestCutAndDamagedMessagesAreRefused(t *testing.T) {
	pulled, batch := layOut([]Message{example})
	broken := [][]byte{bytes.Replace(pulled, []byte("1234"), []byte("4321"), 1), bytes.Replace(pulled, []byte{0xa7}, []byte{0xab}, 1)}
	for cut := 1; cut < len(pulled); cut++ {
		broken = append(broken, pulled[:cut])
	}
	for _, body := range broken {
		if _, err := DecodeMessages(body); !errors.Is(err, ErrBadRequest) {
			t.Errorf("%x gave %v", body, err)
		}
	}
	for cut := 1; cut < len(batch); cut++ {
		if _, err := DecodeBatch(batch[:cut], 10); !errors.Is(err, ErrBadRequest) {
			t.Errorf("the batch %x gave %v", batch[:cut], err)
		}
	}
}

func TestCanCarryAdmitsExactlyWhatReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.SampledFrom([]rune("ab\x00\x01\x02")), 0, 3, -1)
		name, value, room := text.Draw(t, "name"), "v"+text.Draw(t, "value"), rapid.IntRange(0, 10).Draw(t, "room")
		written := Properties("").With(name, value)
		// The Go client drops a value that holds a second byte 1.
		want := len(written) <= room && written.Get(name) == value && strings.Count(string(written), nameEnd) == 1
		if got := CanCarry(name, []byte(value), room); got != want {
			t.Fatalf("got %v", got)
		}
	})
}

func TestPropertiesAreReadAsClientsReadThem(t *testing.T) {
	const text Properties = "a\x011\x02\x02bare\x02\x01nameless\x02empty\x01\x02a\x012\x02last\x013"
	if got := maps.Collect(text.All()); !maps.Equal(got, map[string]string{"a": "2", "last": "3"}) || text.Get("a") != "2" {
		t.Errorf("got %q", got)
	}
}

func FuzzMessages(f *testing.F) {
	pulled, _ := layOut([]Message{example, {}})
	fuzzseed.Add(f, pulled, example.Encode())
	f.Fuzz(func(t *testing.T, input []byte) {
		first, _ := DecodeMessages(input)
		again, _ := layOut(first)
		if second, err := DecodeMessages(again); err != nil || !slices.EqualFunc(first, second, sameMessage) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

func FuzzBatch(f *testing.F) {
	_, batch := layOut([]Message{example, {}})
	fuzzseed.Add(f, batch)
	f.Fuzz(func(t *testing.T, input []byte) {
		const limit = 3
		first, err := DecodeBatch(input, limit)
		if err != nil {
			return
		}
		_, again := layOut(first)
		if second, err := DecodeBatch(again, limit); err != nil || len(again) != len(input) || !slices.EqualFunc(first, second, sameMessage) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

// Adding a property changes no other, however the text ends.
func FuzzProperties(f *testing.F) {
	fuzzseed.Add(f, []byte("KEYS\x01a b\x02TAGS\x01red\x02"), []byte("a\x01b"))
	f.Fuzz(func(t *testing.T, input []byte) {
		want := maps.Collect(Properties(input).All())
		want["added"] = "value"
		if got := maps.Collect(Properties(input).With("added", "value").All()); !maps.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
