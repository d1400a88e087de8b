package filter

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode"
)

type valueKind uint8

const (
	// null is a missing property, and the third truth value.
	null valueKind = iota
	// failed is a conversion that could not be made. Unlike null, it decides the whole expression.
	failed
	boolean
	text
	// The kinds of number. Text is converted to the kind it meets, so "1.5" and "3000000000" fail beside 1.
	int32Number
	int64Number
	floatNumber
)

// A value is what a part of an expression comes to for one message.
type value struct {
	kind    valueKind
	truth   bool
	text    string
	integer int64
	float   float64 // set for integers too
}

var unknown, failure = value{kind: null}, value{kind: failed}

func truthValue(truth bool) value { return value{kind: boolean, truth: truth} }

func textValue(s string) value { return value{kind: text, text: s} }

func floatValue(f float64) value { return value{kind: floatNumber, float: f} }

func integerValue(kind valueKind, n int64) value {
	return value{kind: kind, integer: n, float: float64(n)}
}

func (v value) is(truth bool) bool { return v.kind == boolean && v.truth == truth }

func (v value) isNumber() bool { return v.kind >= int32Number }

// as converts text to the given kind, and leaves any other value alone.
func (v value) as(kind valueKind) value {
	if v.kind != text {
		return v
	}
	switch kind {
	case boolean:
		return truthValue(strings.EqualFold(v.text, "true"))
	case int32Number:
		return parseInteger(v.text, kind, 32)
	case int64Number:
		return parseInteger(v.text, kind, 64)
	case floatNumber:
		return parseFloat(v.text)
	}
	return v
}

func parseInteger(s string, kind valueKind, bits int) value {
	n, err := strconv.ParseInt(strings.Map(asciiDigit, s), 10, bits)
	if err != nil {
		return failure
	}
	return integerValue(kind, n)
}

// asciiDigit translates the digits of other scripts, which Java reads in an integer.
func asciiDigit(r rune) rune {
	if r > unicode.MaxASCII {
		for _, digits := range unicode.Digit.R16 {
			if zero := rune(digits.Lo); zero <= r && r <= rune(digits.Hi) {
				return '0' + (r-zero)%10
			}
		}
	}
	return r
}

// parseFloat reads what Java's Double.valueOf does.
func parseFloat(s string) value {
	switch s = trim(s); s {
	case "NaN", "+NaN", "-NaN":
		return floatValue(math.NaN())
	case "Infinity", "+Infinity":
		return floatValue(math.Inf(1))
	case "-Infinity":
		return floatValue(math.Inf(-1))
	}
	if s != "" && strings.IndexByte("fFdD", s[len(s)-1]) >= 0 {
		s = s[:len(s)-1]
	}
	if strings.ContainsAny(s, "_nN") { // Go would also take 0x1_0p0, inf and nan
		return failure
	}
	f, err := strconv.ParseFloat(s, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return failure
	}
	return floatValue(f)
}

// trim removes what Java's String.trim does.
func trim(s string) string { return strings.TrimFunc(s, func(r rune) bool { return r <= ' ' }) }

// compareNumbers orders as Java does: -0.0 is below 0.0, and NaN is above everything else.
func compareNumbers(a, b value) int {
	switch {
	case a.kind != floatNumber && b.kind != floatNumber:
		return cmp.Compare(a.integer, b.integer)
	case math.IsNaN(a.float) || math.IsNaN(b.float):
		return cmp.Compare(b.float, a.float)
	case a.float == b.float:
		return cmp.Compare(math.Copysign(1, a.float), math.Copysign(1, b.float))
	}
	return cmp.Compare(a.float, b.float)
}

// equal is not symmetric, as RocketMQ's is not: null is unknown only on the left, and text is read as a
// boolean only on the left.
func equal(a, b value) value {
	switch {
	case a.kind == failed || b.kind == failed, a.kind == boolean && b.kind == text:
		return failure
	case b.kind == null:
		return truthValue(a.kind == null)
	case a.kind == null:
		return unknown
	}
	switch a, b = a.as(b.kind), b.as(a.kind); {
	case a.kind == failed || b.kind == failed:
		return failure
	case a.isNumber() && b.isNumber():
		return truthValue(compareNumbers(a, b) == 0)
	}
	return truthValue(a == b)
}
