// Package filter decides which messages a RocketMQ subscription wants: by tag, or by an SQL92 expression
// over the message's properties.
//
// An expression that RocketMQ 5.3.3 reads to its end selects the same messages here, oddities included, since
// an application must get the same messages from either server. Where RocketMQ ignores the rest of an
// expression (a LIKE 'x%', or a = 1 b = 2), or takes a blank list of tags, this package refuses it: consumers
// would pass over messages with no sign of why. It also takes 0.0, 0L and an SQL92 "*", which RocketMQ does not.
package filter

import (
	"errors"
	"fmt"
	"strings"
)

const (
	// MaxExpressionBytes bounds an expression of either kind.
	MaxExpressionBytes = 64 << 10
	// MaxDepth bounds how deeply parentheses and operators nest. A run of ANDs or ORs is one level.
	MaxDepth = 200
)

const tagProperty = "TAGS"

// properties looks up one message's properties.
type properties = func(name string) (value string, found bool)

// A Filter is a compiled expression. It never changes, so goroutines may share it.
type Filter struct {
	condition evaluator
}

// Compile reads an expression of the kind "TAG", "" (the same) or "SQL92". It returns nil, which matches
// everything, for "*" and for an empty tag expression.
func Compile(kind, expression string) (*Filter, error) {
	compile := compileTags
	switch kind {
	case "", "TAG":
		if expression == "" {
			return nil, nil
		}
	case "SQL92":
		compile = compileSQL
	default:
		return nil, fmt.Errorf("the filter type %.40q is neither TAG nor SQL92", kind)
	}
	if expression == "*" {
		return nil, nil
	}
	if len(expression) > MaxExpressionBytes {
		return nil, fmt.Errorf("the filter has %d bytes, and the limit is %d", len(expression), MaxExpressionBytes)
	}
	condition, err := compile(expression)
	if err != nil {
		return nil, err
	}
	return &Filter{condition}, nil
}

// Matches reports whether a message is wanted. It is not if the expression is unknown or fails for it.
func (f *Filter) Matches(property func(name string) (value string, found bool)) bool {
	return f == nil || f.condition(property).is(true)
}

func compileTags(expression string) (evaluator, error) {
	tags := map[string]bool{}
	for tag := range strings.SplitSeq(expression, "||") {
		if tag = trim(tag); tag != "" {
			tags[tag] = true
		}
	}
	if len(tags) == 0 {
		return nil, errors.New("the filter names no tag; * selects every message")
	}
	return member(property(tagProperty), tags), nil
}
