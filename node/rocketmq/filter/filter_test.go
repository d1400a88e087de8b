package filter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tercet/transport/fuzzseed"
)

type message map[string]string

func (m message) lookUp(name string) (string, bool) {
	s, found := m[name]
	return s, found
}

var sample = message{
	"TAGS": "red", "n": "5", "f": "1.5", "big": "3000000000", "s": "it's here", "yes": "TRUE",
	"padded": " 2d ", "wide": "５", "nan": "NaN", "inf": "inf", "zero": "-0.0", "nought": "0",
}

// outcomes lists expressions by what RocketMQ 5.3.3 makes of them for the sample.
var outcomes = map[string][]string{
	"true": {
		"n = 5", "5 = n", "n = 5.0", "n = '5'", "n <> 4", "n > -1", "n >= 5L", "n <= +5", "n < 5.1e0", "f > .5",
		"big > 2147483648", "n > f", "padded = 2.0", "wide = 5", "nan > 1e300", "zero < nought", "yes = TRUE", "s = false",
		"n BETWEEN 5 AND 5", "n between f and big", "n NOT BETWEEN 9 AND 1", "TAGS IN ('blue', 'red')",
		"TAGS NOT IN ('Red')", "none IS NULL", "n is not null", "tags IS NULL", "none = absent", "n <> none",
		"s CONTAINS '''s'", "s STARTSWITH 'it'", "s ENDSWITH 'here'", "s NOT ENDSWITH 'it'", "NOT (none CONTAINS 'x')",
		"TRUE", "NOT yes", "none > 1 OR n = 5", "n = 5 OR s > 1", "n = 5 OR n = 1 AND n = 2", "n = 5 = TRUE",
		"n /* a comment */ = -- another\n 5", "n = --5", "n=5AND f=1.5",
	},
	"false": {
		"n = '5.0'", "n > 5", "n < 5", "n = none", "n IS NULL", "n BETWEEN 6 AND 7", "n NOT BETWEEN 5 AND 5",
		"TAGS IN ('re')", "s CONTAINS ''", "s NOT CONTAINS ''", "none NOT STARTSWITH 'x'", "s STARTSWITH 'here'",
		"yes", "NOT n = 4", "1 = TRUE", "none > 1 AND n = 4", "n = 4 AND s > 1", "(n = 5 OR n = 1) AND n = 2",
	},
	"unknown": {
		"none = 1", "none <> 1", "n > none", "NOT (none > 1)", "none NOT IN ('a')", "none NOT BETWEEN 1 AND 2",
		"-n < 0", "NULL", "none", "none > 1 AND n = 5", "none > 1 OR n = 4", "n BETWEEN none AND 9",
	},
	"failed": {
		"s > 1", "f > 1", "big > 1", "padded = 2", "inf > 1.0", "s > n", "TRUE = yes", "NOT (s = 1)",
		"s > 1 OR n = 5", "s > 1 AND n = 4", "(s > 1) IS NULL",
	},
}

func outcome(t interface{ Fatalf(string, ...any) }, expression string, m message) string {
	f, err := Compile("SQL92", expression)
	if err != nil {
		t.Fatalf("%s: %v", expression, err)
	}
	v := f.condition(m.lookUp)
	result := map[valueKind]string{boolean: strconv.FormatBool(v.truth), null: "unknown", failed: "failed"}[v.kind]
	if result == "" || f.Matches(m.lookUp) != (result == "true") {
		t.Fatalf("%s comes to %+v, and Matches says %v", expression, v, f.Matches(m.lookUp))
	}
	return result
}

func TestSQLMeansWhatItDoesInRocketMQ(t *testing.T) {
	for want, expressions := range outcomes {
		for _, expression := range expressions {
			if got := outcome(t, expression, sample); got != want {
				t.Errorf("%s is %s, want %s", expression, got, want)
			}
		}
	}
}

func TestZeroMayBeWrittenInAnyForm(t *testing.T) {
	if got := outcome(t, "n > 0.0 AND n > 0L AND zero = -0.0", sample); got != "true" {
		t.Errorf("got %s", got)
	}
}

func TestTags(t *testing.T) {
	for expression, want := range map[string]bool{
		"red": true, "blue||red": true, " blue ||\tred || ": true,
		"Red": false, "re": false, "blue | red": false, "blue || *": false,
	} {
		f, err := Compile("TAG", expression)
		if err != nil || f.Matches(sample.lookUp) != want || f.Matches(message{}.lookUp) {
			t.Errorf("%q: %v, or it does not give %v for red and false for no tag", expression, err, want)
		}
	}
}

func TestANilFilterMatchesEverything(t *testing.T) {
	for _, c := range [][2]string{{"", ""}, {"", "*"}, {"TAG", ""}, {"TAG", "*"}, {"SQL92", "*"}} {
		if f, err := Compile(c[0], c[1]); f != nil || err != nil || !f.Matches(message{}.lookUp) {
			t.Errorf("%q gives %v, %v", c, f, err)
		}
	}
}

func TestAnErrorNamesItsCauseAndPlace(t *testing.T) {
	for _, c := range []struct {
		expression string
		character  int
		cause      string
	}{
		{"", 1, "expected a property or a value, found the end"},
		{"a = '日本' && b", 10, "'&' has no meaning"},
		{"a LIKE 'x%'", 3, `expected an operator or the end, found "LIKE"`},
		{"a = 1)", 6, "expected an operator or the end"},
		{"(a = 1", 7, "expected )"},
		{"a = 'x''", 5, "the string is not closed"},
		{"a /*/ = 1", 3, "the comment is not closed"},
		{"a = 007", 5, "cannot start with 0"},
		{"a = 9223372036854775808", 5, "too large"},
		{"a = 1e999", 5, "too large"},
		{"a = NULL", 5, "use IS NULL"},
		{"a IS 1", 6, "expected NULL"},
		{"TRUE = 1", 8, "TRUE and FALSE cannot be compared"},
		{"a > 'x'", 5, "by size"},
		{"1 < a < 3", 1, "by size"},
		{"a BETWEEN 2 AND 1", 11, "lower bound"},
		{"a IN ('x', 1)", 12, "expected a string"},
		{"1 IN ('x')", 1, "only a property"},
		{"a NOT NULL", 7, "expected BETWEEN, IN"},
		{"a OR 1", 6, "expected a condition"},
	} {
		f, err := Compile("SQL92", c.expression)
		place := fmt.Sprintf("at character %d of", c.character)
		if text := fmt.Sprint(err); f != nil || !strings.HasPrefix(text, place) || !strings.Contains(text, c.cause) {
			t.Errorf("%s: got %v, want %q and %q", c.expression, err, place, c.cause)
		}
	}
}

func TestRefusalCostsLittleMemory(t *testing.T) {
	for _, c := range []struct{ kind, expression, cause string }{
		{"CLASS", "a", "neither TAG nor SQL92"},
		{"TAG", " || ", "names no tag"},
		{"TAG", strings.Repeat("a||", MaxExpressionBytes), "the limit is"},
		{"SQL92", strings.Repeat("a OR ", MaxExpressionBytes) + "a", "the limit is"},
		{"SQL92", strings.Repeat("(", MaxExpressionBytes), "nested"},
		{"SQL92", strings.Repeat("-", MaxExpressionBytes), "nested"},
		{"SQL92", strings.Repeat("a=", MaxExpressionBytes/2), "nested"},
	} {
		var err error
		spent := fuzzseed.Allocated(func() { _, err = Compile(c.kind, c.expression) })
		if !strings.Contains(fmt.Sprint(err), c.cause) || spent > 4*MaxExpressionBytes {
			t.Errorf("%.20s: got %v for %d bytes, want %q", c.expression, err, spent, c.cause)
		}
	}
}

func TestExpressionsAtTheLimitsWork(t *testing.T) {
	for _, expression := range []string{
		strings.Repeat("(", MaxDepth) + "n = 5" + strings.Repeat(")", MaxDepth),
		strings.Repeat("n = 1 OR ", MaxExpressionBytes/9-1) + "n = 5",
		// This would take 2^50 steps if BETWEEN evaluated its operand for each bound.
		strings.Repeat("-(", 50) + "n" + strings.Repeat(" BETWEEN 1 AND 2)", 50) + " IS NULL",
	} {
		if got := outcome(t, expression, sample); got != "true" {
			t.Errorf("%.20s is %s", expression, got)
		}
	}
}

// truths are in the order that makes AND the minimum, OR the maximum and NOT the mirror image.
var truths = []string{"false", "unknown", "true"}

// drawCondition returns a condition on whole numbers, and its index in truths.
func drawCondition(t *rapid.T, m message, depth int) (string, int) {
	if depth > 0 {
		left, a := drawCondition(t, m, depth-1)
		right, b := drawCondition(t, m, rapid.IntRange(0, depth-1).Draw(t, "depth"))
		pick := rapid.IntRange(0, 2).Draw(t, "connective")
		forms := []string{left + " AND " + right, "(" + left + " OR " + right + ")", "NOT (" + left + ")"}
		return forms[pick], []int{min(a, b), max(a, b), 2 - a}[pick]
	}
	name, k := rapid.SampledFrom([]string{"a", "b", "none"}).Draw(t, "name"), rapid.IntRange(-3, 3).Draw(t, "k")
	n, missing := strconv.Atoi(m[name])
	type test struct {
		format string
		holds  bool
	}
	picked := rapid.SampledFrom([]test{
		{"= %d", n == k}, {"<> %d", n != k}, {"< %d", n < k}, {"<= %d.0", n <= k}, {"> %d", n > k}, {">= %d", n >= k},
		{"IN ('x', '%d')", n == k}, {"BETWEEN %d AND 3", n >= k}, {"NOT BETWEEN -3 AND %d", n > k},
	}).Draw(t, "test")
	truth := slices.Index(truths, strconv.FormatBool(picked.holds))
	if missing != nil {
		truth = slices.Index(truths, "unknown")
	}
	return name + " " + fmt.Sprintf(picked.format, k), truth
}

func TestConditionsFollowThreeValuedLogic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.Map(rapid.IntRange(-3, 3), strconv.Itoa)
		m := message{"a": number.Draw(t, "a"), "b": number.Draw(t, "b")}
		expression, truth := drawCondition(t, m, rapid.IntRange(0, 4).Draw(t, "depth"))
		if got := outcome(t, expression, m); got != truths[truth] {
			t.Fatalf("%s is %s for %v, want %s", expression, got, m, truths[truth])
		}
	})
}

func FuzzCompile(f *testing.F) {
	var seeds [][]byte
	for _, expression := range slices.Concat(outcomes["true"], outcomes["failed"], []string{"red || blue"}) {
		seeds = append(seeds, []byte(expression))
	}
	fuzzseed.Add(f, seeds...)
	f.Fuzz(func(t *testing.T, input []byte) {
		expression := string(input)
		if tags, _ := Compile("TAG", expression); tags != nil && tags.Matches(message{}.lookUp) {
			t.Fatal("a list of tags matches a message that has none")
		}
		filter, err := Compile("SQL92", expression)
		if err != nil && (filter != nil || len(err.Error()) > 500) {
			t.Fatalf("a refusal comes with a filter, or is too long for a remark: %v", err)
		}
		if filter == nil {
			return
		}
		got := outcome(t, expression, sample)
		// The negation of a longer one may nest too deeply.
		if negation := "NOT (" + expression + ")"; len(negation) < MaxDepth {
			want := map[string]string{"true": "false", "false": "true", "unknown": "unknown", "failed": "failed"}[got]
			if negated := outcome(t, negation, sample); negated != want {
				t.Fatalf("it is %s, and its negation is %s", got, negated)
			}
		}
	})
}
