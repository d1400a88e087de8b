package spelling

import (
	"math"
	"strings"

	"github.com/hbollon/go-edlib"
)

// maxCompared bounds the work on a name that is far longer than any known one.
const maxCompared = 80

func words(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune("-_. ", r) })
}

// Fold drops case and separators, so that data-dir, DATA_DIR and dataDir are equal.
func Fold(name string) string { return strings.Join(words(name), "") }

// Nearest returns the known name that is most like this one, and the first of equals. It is empty if none is known.
func Nearest(name string, known []string) (nearest string) {
	typed, least := words(name[:min(len(name), maxCompared)]), math.Inf(1)
	for _, candidate := range known {
		parts := words(candidate)
		if d := min(distance(typed, parts), distance(parts, typed)); d < least {
			nearest, least = candidate, d
		}
	}
	return nearest
}

// distance is the share of letters that differ between a name and the best run of another's words. Words that are left
// out cost little, so "partitions" is near "default-partitions".
func distance(name, other []string) float64 {
	const omissionCost = 0.4
	whole, all, least := strings.Join(name, ""), len(strings.Join(other, "")), math.Inf(1)
	for from := range other {
		for to := from + 1; to <= len(other); to++ {
			run := strings.Join(other[from:to], "")
			edits := float64(edlib.OSADamerauLevenshteinDistance(whole, run)) / float64(max(len(whole), len(run)))
			least = min(least, edits+omissionCost*float64(all-len(run))/float64(all))
		}
	}
	return least
}
