// Package api has the paths and the JSON bodies of /api/v1, which the node, the command line and the console share.
// A name in a path is one percent-encoded segment. A list is never null. Times are Unix milliseconds.
package api

import (
	"errors"
	"strings"
)

// Root begins every path.
const Root = "/api/v1"

// OpenAPIPath is the description of all paths.
const OpenAPIPath = Root + "/openapi.json"

// The refusals that are the caller's doing. The errors that wrap them name the cause.
var (
	ErrInvalid  = errors.New("invalid request")
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("refused")
)

// The sizes of a page.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// A Page chooses part of a list, by the query parameters of the same names.
type Page struct {
	// Match keeps the names that contain it, in any case.
	Match string `json:"match"`
	// Sort is "name", the default, or "lag", which puts the longest wait first. Only groups and queues have a lag.
	Sort   string `json:"sort"`
	Offset int    `json:"offset"`
	Limit  int    `json:"limit"`
}

// Matches reports whether a name belongs in the list.
func (p Page) Matches(name string) bool {
	return p.Match == "" || strings.Contains(strings.ToLower(name), strings.ToLower(p.Match))
}

// Cut returns the page's part of a whole list.
func Cut[T any](p Page, all []T) []T {
	from := min(p.Offset, len(all))
	return append([]T{}, all[from:min(from+p.Limit, len(all))]...)
}

// A Kind says what a name stands for.
type Kind string

// The kinds.
const (
	KindTopic Kind = "topic"
	KindGroup Kind = "group"
	KindQueue Kind = "queue"
)

// A Ref names a topic, a group or a queue. Only a queue has a vhost.
type Ref struct {
	Kind  Kind   `json:"kind"`
	Vhost string `json:"vhost,omitempty"`
	Name  string `json:"name"`
}
