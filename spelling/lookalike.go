package spelling

import "strings"

// Lookalike explains a line that TOML refuses though it looks right, as one from a web page can. It is empty for others.
func Lookalike(line string) string {
	// What is quoted, or in a comment, may hold anything.
	if end := strings.IndexAny(line, `"'#`); end >= 0 {
		line = line[:end]
	}
	switch {
	case strings.ContainsAny(line, "\u00a0\u202f"):
		return "the line has a no-break space; type a plain one"
	case strings.ContainsAny(line, "“”„‘’"):
		return "the line has curly quotes; type straight ones"
	}
	return ""
}
