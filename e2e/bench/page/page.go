// Package page writes the benchmark's tables into a Markdown page, and their charts beside it.
//
// A table's section lies between "<!-- table: KEY -->" and "<!-- end -->". Its key is its title, without any number
// of two digits or more, since those are sizes that flags set. A new section goes before "<!-- new tables -->".
package page

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const endMarker, newMarker = "<!-- end -->\n", "<!-- new tables -->\n"

// A Table is the result of one measurement.
type Table struct {
	Title  string
	Header []string
	Rows   [][]string
	// Notes are sentences to go below it.
	Notes []string
	Chart []Panel
}

// String is the table in Markdown, with its heading and notes.
func (t Table) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "### %s\n\n", t.Title)
	for _, row := range slices.Concat([][]string{t.Header, slices.Repeat([]string{"---"}, len(t.Header))}, t.Rows) {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
	}
	if len(t.Notes) > 0 {
		fmt.Fprintf(&text, "\n%s\n", strings.Join(t.Notes, "\n"))
	}
	return text.String()
}

var notInKey = regexp.MustCompile(`(\d\d+|[^a-z\d])+`)

func (t Table) key() string {
	return strings.Trim(notInKey.ReplaceAllString(strings.ToLower(t.Title), "-"), "-")
}

// Check returns an error unless the page can take tables.
func Check(path string) error {
	_, err := read(path)
	return err
}

func read(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err == nil && !strings.Contains(string(text), newMarker) {
		err = fmt.Errorf("%s has no line %q", path, strings.TrimSpace(newMarker))
	}
	return string(text), err
}

// Write replaces the table's section of the page, and leaves the rest as it is.
func (t Table) Write(path string) error {
	text, err := read(path)
	if err != nil {
		return err
	}
	marker := "<!-- table: " + t.key() + " -->\n"
	if !strings.Contains(text, marker) {
		text = strings.Replace(text, newMarker, marker+endMarker+"\n"+newMarker, 1)
	}
	before, rest, _ := strings.Cut(text, marker)
	old, after, ends := strings.Cut(rest, endMarker)
	if !ends || strings.Contains(old, "<!--") {
		return fmt.Errorf("the section %s of %s has no end", t.key(), path)
	}
	section := t.String()
	if len(t.Chart) > 0 {
		chartPath := strings.TrimSuffix(path, filepath.Ext(path)) + "-" + t.key() + ".svg"
		if err := writeChart(chartPath, t.Chart); err != nil {
			return err
		}
		section += fmt.Sprintf("\n![%s](%s)\n", t.Title, filepath.Base(chartPath))
	}
	return os.WriteFile(path, []byte(before+marker+section+"\n"+endMarker+after), 0o644)
}
