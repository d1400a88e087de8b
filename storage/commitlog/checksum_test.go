package commitlog

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

func TestKnownChecksumsGiveThatOfTheWholeBody(t *testing.T) {
	noise := make([]byte, MaxBodyBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(0, 100).Draw(t, "first")
		record := Record{Body: noise[:size]}
		for range rapid.IntRange(1, 3).Draw(t, "parts") {
			bytes := noise[size:][:rapid.IntRange(0, len(noise)-size).Draw(t, "size")]
			from := rapid.IntRange(0, len(bytes)).Draw(t, "from")
			part := Part{Bytes: bytes, Known: len(bytes) - from, Checksum: crc32.Checksum(bytes[from:], castagnoli)}
			record.More, size = append(record.More, part), size+len(bytes)
		}
		if got, want := record.checksum(), crc32.Checksum(noise[:size], castagnoli); got != want {
			t.Fatalf("got %08x, want %08x", got, want)
		}
	})
}
