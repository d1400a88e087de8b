package workload

import (
	"math/rand/v2"
	"time"
)

// between draws from low to high, both included.
func between(rng *rand.Rand, low, high int) int { return low + rng.IntN(high-low+1) }

func chance(rng *rand.Rand, percent int) bool { return rng.IntN(100) < percent }

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// around draws a duration from 0 to twice the mean.
func around(rng *rand.Rand, mean time.Duration) time.Duration {
	return time.Duration(rng.Int64N(2*int64(mean) + 1))
}
