package filter

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	symbolToken           // an operator, punctuation or a keyword
	nameToken
	literalToken
)

type token struct {
	kind tokenKind
	at   int    // in bytes
	text string // as written, but a keyword in upper case
	// value is that of a literal.
	value value
}

var (
	// A symbol comes before those that it starts with.
	symbols  = []string{"<>", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-"}
	keywords = []string{"AND", "OR", "NOT", "BETWEEN", "IN", "IS", "CONTAINS", "STARTSWITH", "ENDSWITH"}
	named    = map[string]value{"TRUE": truthValue(true), "FALSE": truthValue(false), "NULL": unknown}

	namePattern   = regexp.MustCompile(`^[A-Za-z_$][A-Za-z0-9_$]*`)
	numberPattern = regexp.MustCompile(`^(\d+[lL]|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)`)
)

// A scanner splits an expression into tokens. After the first error, from it or from the parser, it yields
// only the end, so that the parser winds down without checking at each step.
type scanner struct {
	source string
	// lastLineBreak is -1 if there is none. A -- with no line break after it is two minus signs.
	lastLineBreak int
	offset        int // where the current token ends
	current       token
	err           error
}

func newScanner(source string) *scanner {
	s := &scanner{source: source, lastLineBreak: strings.LastIndexAny(source, "\r\n")}
	s.advance()
	return s
}

func (s *scanner) fail(at int, format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("at character %d of the filter: %s",
			utf8.RuneCountInString(s.source[:at])+1, fmt.Sprintf(format, args...))
	}
	s.offset, s.current = len(s.source), token{at: len(s.source)}
}

// advance returns the current token and moves to the next.
func (s *scanner) advance() token {
	taken := s.current
	s.skipBlanks()
	next, problem := scanToken(s.source[s.offset:])
	next.at = s.offset
	s.current, s.offset = next, s.offset+len(next.text)
	if problem != "" {
		s.fail(next.at, "%s", problem)
	}
	return taken
}

func (s *scanner) skipBlanks() {
	for {
		rest := strings.TrimLeft(s.source[s.offset:], " \t\n\r\f")
		s.offset = len(s.source) - len(rest)
		switch {
		case strings.HasPrefix(rest, "--") && s.offset < s.lastLineBreak:
			s.offset += strings.IndexAny(rest, "\r\n")
		case strings.HasPrefix(rest, "/*"):
			_, after, closed := strings.Cut(rest[len("/*"):], "*/")
			if !closed {
				s.fail(s.offset, "the comment is not closed")
			}
			s.offset = len(s.source) - len(after)
		default:
			return
		}
	}
}

// scanToken reads the token that rest starts with, or says why there is none.
func scanToken(rest string) (t token, problem string) {
	if rest == "" {
		return token{kind: endToken}, ""
	}
	if rest[0] == '\'' {
		return scanString(rest)
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(rest, symbol) {
			return token{kind: symbolToken, text: symbol}, ""
		}
	}
	if name := namePattern.FindString(rest); name != "" {
		return classifyName(name), ""
	}
	if number := numberPattern.FindString(rest); number != "" {
		return scanNumber(number)
	}
	character, _ := utf8.DecodeRuneInString(rest)
	return token{}, fmt.Sprintf("%q has no meaning", character)
}

func classifyName(name string) token {
	upper := strings.ToUpper(name)
	if v, found := named[upper]; found {
		return token{kind: literalToken, text: upper, value: v}
	}
	if slices.Contains(keywords, upper) {
		return token{kind: symbolToken, text: upper}
	}
	return token{kind: nameToken, text: name}
}

// scanString reads up to the first quote that is not doubled.
func scanString(rest string) (t token, problem string) {
	for i := 1; i < len(rest); i++ {
		if strings.HasPrefix(rest[i:], "''") {
			i++
		} else if rest[i] == '\'' {
			content := strings.ReplaceAll(rest[1:i], "''", "'")
			return token{kind: literalToken, text: rest[:i+1], value: textValue(content)}, ""
		}
	}
	return token{}, "the string is not closed"
}

// scanNumber types an integer by its size alone: the suffix L changes nothing.
func scanNumber(number string) (t token, problem string) {
	t = token{kind: literalToken, text: number}
	var err error
	switch digits := strings.TrimRight(number, "lL"); {
	case strings.ContainsAny(number, ".eE"):
		t.value.kind = floatNumber
		t.value.float, err = strconv.ParseFloat(number, 64)
	case len(digits) > 1 && digits[0] == '0':
		return token{}, "an integer cannot start with 0"
	default:
		var n int64
		n, err = strconv.ParseInt(digits, 10, 64)
		if t.value = integerValue(int64Number, n); n <= math.MaxInt32 {
			t.value.kind = int32Number
		}
	}
	if err != nil {
		return token{}, "the number is too large"
	}
	return t, ""
}
