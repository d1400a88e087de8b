package remoting

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Reflection would make the JSON header a third of the cost of a send. So what clients write is read and written
// here, and all else is left to encoding/json, with which a fuzz test holds this file in agreement.

// usualFields is room for those of a send or a pull.
const usualFields = 14

func (c *Command) readJSONHeader(header []byte) error {
	if plain := *c; utf8.Valid(header) && plain.scanHeader(string(header)) {
		*c = plain
		return nil
	}
	return json.Unmarshal(header, c)
}

// scanHeader reports whether the header has only the usual members, and no spaces between them.
func (c *Command) scanHeader(header string) bool {
	s := scanner{rest: header}
	for more := s.open(); more; more = s.next() {
		switch s.name() {
		case "code":
			c.Code = Code(s.number())
		case "language":
			c.Language = s.text()
		case "version":
			c.Version = int(s.number())
		case "opaque":
			c.Opaque = s.number()
		case "flag":
			c.Flag = s.number()
		case "remark":
			c.Remark = s.text()
		case "serializeTypeCurrentRPC":
			s.text()
		case "extFields":
			if c.Fields == nil {
				c.Fields = make(Fields, usualFields)
			}
			for more := s.open(); more; more = s.next() {
				name := s.name()
				c.Fields[name] = s.text()
			}
		default:
			return false
		}
	}
	return !s.failed && (s.rest == "" || s.rest == "\n")
}

// A scanner takes JSON from the front of valid UTF-8. After a failure nothing is left.
type scanner struct {
	rest   string
	failed bool
}

func (s *scanner) fail() { s.rest, s.failed = "", true }

func (s *scanner) skip(mark byte) bool {
	found := s.rest != "" && s.rest[0] == mark
	if found {
		s.rest = s.rest[1:]
	}
	return found
}

func (s *scanner) expect(mark byte) {
	if !s.skip(mark) {
		s.fail()
	}
}

// open enters an object, and next leaves a member. Both report whether a member follows.
func (s *scanner) open() bool {
	s.expect('{')
	return !s.skip('}')
}

func (s *scanner) next() bool {
	if s.skip(',') {
		return true
	}
	s.expect('}')
	return false
}

func (s *scanner) name() string {
	name := s.text()
	s.expect(':')
	return name
}

func (s *scanner) number() int32 {
	digits := s.rest[:max(strings.IndexAny(s.rest, ",}"), 0)]
	value, err := strconv.ParseInt(digits, 10, 32)
	if s.rest = s.rest[len(digits):]; err != nil || digits[0] == '+' || digits != "0" && strings.TrimPrefix(digits, "-")[0] == '0' {
		s.fail()
	}
	return int32(value)
}

// text shares the header's memory, unless it has escapes.
func (s *scanner) text() string {
	s.expect('"')
	run := s.plainRun()
	if s.skip('"') {
		return run
	}
	text := append(make([]byte, 0, 256), run...)
	for !s.failed && !s.skip('"') {
		text = append(utf8.AppendRune(text, s.escape()), s.plainRun()...)
	}
	return string(text)
}

func (s *scanner) plainRun() string {
	rest, end := s.rest, 0
	for end < len(rest) && rest[end] >= ' ' && rest[end] != '"' && rest[end] != '\\' {
		end++
	}
	s.rest = rest[end:]
	return rest[:end]
}

func (s *scanner) escape() rune {
	const letters, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	if s.expect('\\'); len(s.rest) > 4 && s.skip('u') {
		if r, err := strconv.ParseUint(s.rest[:4], 16, 16); err == nil && !utf16.IsSurrogate(rune(r)) {
			s.rest = s.rest[4:]
			return rune(r)
		}
	} else if s.rest != "" {
		if at := strings.IndexByte(letters, s.rest[0]); at >= 0 {
			s.rest = s.rest[1:]
			return rune(meanings[at])
		}
	}
	s.fail()
	return 0
}

func (c *Command) appendJSONHeader(dst []byte, fields []Field) []byte {
	dst = strconv.AppendInt(append(dst, `{"code":`...), int64(c.Code), 10)
	dst = appendQuoted(append(dst, `,"language":`...), c.Language)
	dst = strconv.AppendInt(append(dst, `,"version":`...), int64(c.Version), 10)
	dst = strconv.AppendInt(append(dst, `,"opaque":`...), int64(c.Opaque), 10)
	dst = strconv.AppendInt(append(dst, `,"flag":`...), int64(c.Flag), 10)
	if c.Remark != "" {
		dst = appendQuoted(append(dst, `,"remark":`...), c.Remark)
	}
	if len(fields) > 0 {
		dst = append(dst, `,"extFields":{`...)
		for _, field := range fields {
			dst = append(appendQuoted(append(appendQuoted(dst, field.Name), ':'), field.Value), ',')
		}
		dst[len(dst)-1] = '}'
	}
	return append(dst, '}')
}

func appendQuoted(dst []byte, text string) []byte {
	for i := range len(text) {
		if b := text[i]; b < ' ' || b > '~' || b == '"' || b == '\\' || b == '<' || b == '>' || b == '&' {
			return append(dst, JSON(strings.Clone(text))...) // the clone keeps the caller's text off the heap
		}
	}
	return append(append(append(dst, '"'), text...), '"')
}
