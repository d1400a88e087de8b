package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const barWidth = 30

// A progressBar keeps one line of a terminal up to date. Anywhere else it writes nothing.
type progressBar struct {
	out   io.Writer
	total uint64
	began time.Time
}

func newProgressBar(out io.Writer, total uint64) progressBar {
	if file, ok := out.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		out = io.Discard
	}
	return progressBar{out: out, total: total, began: time.Now()}
}

func (p progressBar) draw(done, failed uint64) {
	share := float64(done) / float64(p.total)
	filled := int(share * barWidth)
	left := time.Duration(float64(time.Since(p.began)) * (1/share - 1))
	_, _ = fmt.Fprintf(p.out, "[%s%s] %d/%d, %d failed, %v left",
		strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled),
		done, p.total, failed, left.Round(time.Second))
}

func (p progressBar) erase() { _, _ = io.WriteString(p.out, "\r\x1b[K") }
