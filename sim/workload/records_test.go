package workload

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tercet/sim/world"
)

func TestBatchesReadBackAsTheyWereMade(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		simulated := world.New(rapid.Uint64().Draw(t, "seed"))
		defer simulated.Close()
		loop := simulated.Host("client").Start()
		w := &Workload{env: Env{Loop: loop}, rng: loop.Rand(), config: Config{MaxMessageBytes: 3000}}
		compression := codec(rapid.IntRange(0, int(codecZstd)).Draw(t, "codec"))
		messages, batch := w.newBatch(rapid.IntRange(1, 20).Draw(t, "count"), unstamped, compression)
		binary.BigEndian.PutUint64(batch, 100)

		skip := rapid.IntRange(0, len(messages)-1).Draw(t, "skip")
		cutShort := batch[:rapid.IntRange(0, len(batch)-1).Draw(t, "cut")]
		records, err := w.readBatches(append(batch, cutShort...), int64(100+skip))
		if err != nil || len(records) != len(messages)-skip {
			t.Fatalf("read %d of %d messages: %v", len(records), len(messages)-skip, err)
		}
		for i, got := range records {
			if want := messages[skip+i]; got.ID != want.ID || got.Digest != want.Digest || got.Offset != int64(100+skip+i) {
				t.Fatalf("record %d is %+v, want %+v", i, got, want)
			}
		}

		batch[rapid.IntRange(checksumEnd, len(batch)-1).Draw(t, "damaged")] ^= 1
		if _, err := w.readBatches(batch, 100); err == nil {
			t.Fatal("a damaged batch was read")
		}
	})
}

func TestDrawnConfigsAreValid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.IntRange(1, 5).Draw(t, "nodes")
		config := Draw(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), nodes)
		if err := config.Validate(); err != nil || config.ReplicationFactor > nodes {
			t.Fatalf("%+v for %d nodes: %v", config, nodes, err)
		}
		config.GroupMembers = 0
		if err := config.Validate(); err == nil || !strings.HasPrefix(err.Error(), "group_members is 0") {
			t.Fatalf("got %v, want an error that names the key", err)
		}
	})
}
