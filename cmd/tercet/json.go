package main

import (
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

func printJSON(out io.Writer, value any) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return writeEscaped(out, encoded)
}

func printJSONLine(out io.Writer, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeEscaped(out, encoded)
}

// writeEscaped escapes the controls that JSON allows in a string, since a terminal may obey them.
func writeEscaped(out io.Writer, encoded []byte) error {
	text := make([]byte, 0, len(encoded)+1)
	for _, r := range string(encoded) {
		if unicode.IsPrint(r) || r == '\n' {
			text = utf8.AppendRune(text, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			text = fmt.Appendf(text, `\u%04x`, unit)
		}
	}
	_, err := out.Write(append(text, '\n'))
	return err
}
