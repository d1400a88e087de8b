package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

const barWidth = 24

// A progress shows long work: as one bar on a terminal, and elsewhere as a line for each change.
type progress struct {
	out   io.Writer
	shown string
}

func (p *progress) onTerminal() bool { return isTerminal(p.out) }

// fit cuts a line that would wrap, since only its last row would be drawn over.
func (p *progress) fit(line string) string {
	if width, _, err := term.GetSize(int(p.out.(*os.File).Fd())); err == nil && width > 0 {
		return fmt.Sprintf("%.*s", width-1, line)
	}
	return line
}

func (p *progress) show(done, total int64, text string) {
	line := text + "\n"
	if p.onTerminal() {
		filled := int(min(max(done, 0), total) * barWidth / max(total, 1))
		line = "\r\x1b[K" + p.fit(fmt.Sprintf("[%s%s] %s", strings.Repeat("#", filled), strings.Repeat("-", barWidth-filled), text))
	}
	if line != p.shown {
		p.shown = line
		fmt.Fprint(p.out, line)
	}
}

// end clears the bar.
func (p *progress) end() {
	if p.shown != "" && p.onTerminal() {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
	p.shown = ""
}
