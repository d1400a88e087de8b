// Package fuzzseed is for tests only. A plain `go test` just replays a fuzz target's corpus, so this
// package fills the corpus with mutations of valid inputs, the same ones in every run.
package fuzzseed

import (
	"math/rand/v2"
	"runtime"
	"slices"
)

// Mutations is how many inputs [Add] derives from a target's seeds.
const Mutations = 300

// extremes are the lengths and counts that parsers get wrong, as varints, fixed integers and text.
var extremes = []string{
	"\x00", "\x01", "\x7f", "\x80", "\xff", "\xff\xff\xff\xff", "\x7f\xff\xff\xff", "\xff\xff\xff\xff\x07",
	"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "0", "-1", "99999999999999999999",
}

// Add gives a *testing.F, whose target takes one []byte, the seeds and mutations of them.
func Add(f interface{ Add(...any) }, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(slices.Clone(seed))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range Mutations {
		input := seeds[i%len(seeds)]
		for range 1 + random.IntN(2) {
			input = mutate(random, input, seeds[random.IntN(len(seeds))])
		}
		f.Add(input)
	}
}

// mutate returns a changed copy. Half of the changes keep the length, and so reach later fields.
func mutate(random *rand.Rand, input, other []byte) []byte {
	if len(input) == 0 {
		return slices.Clone(other)
	}
	at, extreme := random.IntN(len(input)), []byte(extremes[random.IntN(len(extremes))])
	changed := slices.Clone(input)
	switch random.IntN(8) {
	case 0, 1:
		changed[at] ^= 1 << random.IntN(8)
	case 2:
		changed[at] = byte(random.Uint32())
	case 3:
		copy(changed[at:], extreme)
	case 4:
		return changed[:at]
	case 5:
		return slices.Delete(changed, at, at+1)
	case 6:
		return slices.Replace(changed, at, at+1, extreme...)
	default:
		return append(changed[:at], other[random.IntN(len(other)+1):]...)
	}
	return changed
}

// Allocated returns how many bytes the whole process allocated while fn ran.
func Allocated(fn func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}
