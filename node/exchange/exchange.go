// Package exchange is the graph of exchanges and bindings, and finds the queues that a message reaches. It is
// part of the controller's state, so every node routes for itself. It knows queues only by name.
package exchange

import (
	"cmp"

	"tercet/storage/codec"
)

// A Type is a way of matching messages to bindings.
type Type string

// The types.
const (
	Direct  Type = "direct"
	Fanout  Type = "fanout"
	Topic   Type = "topic"
	Headers Type = "headers"
)

// Known reports whether it is one of those.
func (t Type) Known() bool { return t == Direct || t == Fanout || t == Topic || t == Headers }

const (
	// Default reaches the queue that a key names.
	Default = ""
	// Topics reaches the topic that a key names. Only TopicsVhost has it.
	Topics      = "tercet.topics"
	TopicsVhost = "/"
)

// A Name is an exchange's or a queue's, within a vhost. A vhost has no state besides what is named in it.
type Name struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
}

// Compare orders names.
func (n Name) Compare(other Name) int {
	return cmp.Or(cmp.Compare(n.Vhost, other.Vhost), cmp.Compare(n.Name, other.Name))
}

func (n Name) key() string {
	var w codec.Writer
	w.Text(n.Vhost)
	w.Text(n.Name)
	return string(w.Buf)
}

// An Exchange is never changed. Its JSON form is stored.
type Exchange struct {
	Name
	Type       Type `json:"type"`
	Durable    bool `json:"durable,omitempty"`
	AutoDelete bool `json:"auto_delete,omitempty"`
	Internal   bool `json:"internal,omitempty"`
	// Delays makes it hold a message that asks for a delay, and route it afterwards.
	Delays bool `json:"delays,omitempty"`
	// Alternate takes the messages that match no binding.
	Alternate *string `json:"alternate,omitempty"`
	// Arguments is what it was declared with, in the front end's own form.
	Arguments []byte `json:"arguments,omitempty"`
}

var builtInTypes = map[string]Type{
	Default: Direct, Topics: Direct, "amq.direct": Direct, "amq.fanout": Fanout, "amq.topic": Topic,
	"amq.headers": Headers, "amq.match": Headers, trace: Topic,
}

const trace = "amq.rabbitmq.trace"

// BuiltIn reports whether an exchange exists without being declared.
func (n Name) BuiltIn() bool {
	return builtInTypes[n.Name] != "" && (n.Name != Topics || n.Vhost == TopicsVhost)
}

// A Binding leads from an exchange to a queue, or to another exchange. Its JSON form is stored.
type Binding struct {
	Source      Name   `json:"source"`
	Destination string `json:"destination"`
	ToExchange  bool   `json:"to_exchange,omitempty"`
	Key         string `json:"key,omitempty"`
	// Arguments is part of its identity, in the front end's own form.
	Arguments []byte `json:"arguments,omitempty"`
	// A headers exchange needs all of the Criteria to hold, or with Any one of them.
	Criteria []Criterion `json:"criteria,omitempty"`
	Any      bool        `json:"any,omitempty"`
}

// A Criterion holds if a message has the header, with this value unless that is empty.
type Criterion struct {
	Header []byte `json:"header"`
	Value  []byte `json:"value,omitempty"`
}

// To names the destination.
func (b *Binding) To() Name { return Name{Vhost: b.Source.Vhost, Name: b.Destination} }

// identity is equal for bindings that are the same one.
func (b *Binding) identity() string {
	w := codec.Writer{Buf: []byte(b.Source.key())}
	w.Text(b.Destination)
	w.Bool(b.ToExchange)
	w.Text(b.Key)
	w.Bytes(b.Arguments)
	return string(w.Buf)
}
