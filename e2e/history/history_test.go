package history

import (
	"strings"
	"testing"
)

func at(partition int32, offset int64, key string) Entry {
	return Entry{partition, offset, Record{Key: key, Value: "value of " + key, Headers: "of=" + key}}
}

// acked and pending name the producer by the key's first letter.
func acked(entry Entry) Send   { return Send{Producer: entry.Key[:1], Acked: true, Entry: entry} }
func pending(entry Entry) Send { return Send{Producer: entry.Key[:1], Entry: entry} }

func expect(t *testing.T, err error, verdict string) {
	t.Helper()
	got := ""
	if err != nil {
		got, _, _ = strings.Cut(err.Error(), ":")
	}
	if got != verdict {
		t.Errorf("got %v, want the verdict %q", err, verdict)
	}
}

func TestCheckLog(t *testing.T) {
	a1, a2 := at(0, 0, "a1"), at(0, 1, "a2")
	otherValue, noHeaders := a1, a1
	otherValue.Value, noHeaders.Headers = "other", ""
	for _, test := range []struct {
		name    string
		sends   []Send
		log     []Entry
		verdict string
	}{
		{"in order", []Send{acked(a1), acked(a2)}, []Entry{a1, a2}, ""},
		{"pending and absent", []Send{acked(a1), pending(a2)}, []Entry{a1}, ""},
		{"pending and present", []Send{acked(a1), pending(a2)}, []Entry{a1, a2}, ""},
		{"producers interleave", []Send{acked(at(0, 1, "b1")), acked(a1)}, []Entry{a1, at(0, 1, "b1")}, ""},
		{"partitions interleave", []Send{acked(at(1, 0, "a0")), acked(a1)}, []Entry{a1, at(1, 0, "a0")}, ""},
		{"tail lost", []Send{acked(a1), acked(a2)}, []Entry{a1}, "lost"},
		{"overwritten", []Send{acked(a1), acked(at(0, 0, "b1"))}, []Entry{at(0, 0, "b1")}, "lost"},
		{"retry stored twice", []Send{acked(a1)}, []Entry{a1, at(0, 1, "a1")}, "duplicated"},
		{"pending twice", []Send{acked(a1), pending(a2)}, []Entry{a1, a2, at(0, 2, "a2")}, "duplicated"},
		{"swapped", []Send{acked(a2), acked(a1)}, []Entry{a1, a2}, "reordered"},
		{"wrong offset acknowledged", []Send{acked(at(0, 7, "a1"))}, []Entry{a1}, "moved"},
		{"never sent", []Send{acked(a1)}, []Entry{a1, a2}, "invented"},
		{"other value", []Send{acked(a1)}, []Entry{otherValue}, "altered"},
		{"headers dropped", []Send{acked(a1)}, []Entry{noHeaders}, "altered"},
		{"other partition", []Send{acked(a1)}, []Entry{at(1, 0, "a1")}, "altered"},
		{"hole", []Send{acked(a2)}, []Entry{a2}, "bad offset"},
		{"one offset", []Send{acked(a1), acked(at(0, 0, "a2"))}, []Entry{a1, at(0, 0, "a2")}, "bad offset"},
		{"nothing acknowledged", []Send{pending(a1)}, nil, "idle"},
	} {
		t.Run(test.name, func(t *testing.T) { expect(t, CheckLog(test.sends, test.log), test.verdict) })
	}
}

func TestCheckGroup(t *testing.T) {
	a, b, c := at(0, 0, "a"), at(0, 1, "b"), at(0, 2, "c")
	for _, test := range []struct {
		name       string
		deliveries []Delivery
		verdict    string
	}{
		{"one owner", []Delivery{{1, a}, {1, b}, {1, c}}, ""},
		{"new owner repeats", []Delivery{{1, a}, {1, b}, {2, b}, {2, c}}, ""},
		{"new owner skips", []Delivery{{1, a}, {2, c}}, "undelivered"},
		{"stops early", []Delivery{{1, a}, {1, b}}, "undelivered"},
		{"nothing", nil, "undelivered"},
		{"owner repeats", []Delivery{{1, a}, {1, b}, {1, b}, {1, c}}, "out of order"},
		{"owner jumps", []Delivery{{1, a}, {1, c}, {2, b}}, "out of order"},
		{"later overwritten", []Delivery{{1, a}, {1, at(0, 1, "x")}, {2, b}, {2, c}}, "unexpected"},
		{"later truncated", []Delivery{{1, a}, {1, b}, {1, c}, {1, at(0, 3, "d")}}, "unexpected"},
	} {
		t.Run(test.name, func(t *testing.T) {
			expect(t, CheckGroup([]Entry{a, b, c}, test.deliveries), test.verdict)
		})
	}
}
