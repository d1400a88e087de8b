package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/operator"
)

// largeWrites has a place for each request over [maxBodyBytes] that may be in memory.
var largeWrites = make(chan struct{}, 4)

var produceAdvice = fmt.Sprintf(`send {"messages": [{"key": {"text": "K"}, "body": {"text": "B"}}]}, with at most %d messages, and as many headers each`,
	api.MaxLimit)

func produceMessages(kind api.Kind) func(*request) {
	return func(r *request) {
		if r.ContentLength < 0 || r.ContentLength > maxBodyBytes {
			largeWrites <- struct{}{}
			defer func() { <-largeWrites }()
		}
		var body struct {
			Messages boundedList[struct {
				api.NewMessage
				Headers boundedList[api.Header] `json:"headers"`
			}] `json:"messages"`
		}
		if !r.decodeUpTo(api.MaxProduceBytes, &body, produceAdvice) {
			return
		}
		var p api.Produce
		for _, m := range body.Messages {
			m.NewMessage.Headers = m.Headers
			p.Messages = append(p.Messages, m.NewMessage)
		}
		ref := api.Ref{Kind: kind, Vhost: r.PathValue("vhost"), Name: r.PathValue("name")}
		operate(r, func(o *operator.Operator, s *auth.Session, done func(api.Produced, error)) {
			o.Produce(s, ref, p, done)
		})
	}
}

// A boundedList is refused at the first item too many, since an item can take far more memory than its JSON.
type boundedList[T any] []T

func (l *boundedList[T]) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if first, _ := decoder.Token(); first != nil && first != json.Delim('[') { // the text is valid JSON
		return errors.New("not a list")
	}
	for decoder.More() {
		if len(*l) == api.MaxLimit {
			return errors.New("too long a list")
		}
		var item T
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		*l = append(*l, item)
	}
	return nil
}
