package definitions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tercet/node/amqp091"
	"tercet/node/api"
	"tercet/node/auth"
)

const maxNameBytes = amqp091.MaxShortString

// unsupported has the reasons for the sections that RabbitMQ has, and Tercet has not.
var unsupported = map[string]string{
	"policies":          "there are no policies; declare the queues with the same settings as arguments",
	"parameters":        "there are no parameters, and so no shovels, federation, operator policies or vhost limits",
	"global_parameters": "there are no global parameters",
	"topic_permissions": "there are no rights on routing keys, so the user may use any key that its permissions allow",
}

// A Step is what an item asks for. At most one of Method, Permission and User is set.
type Step struct {
	// Label names the item, and lacks a reason.
	Label api.Skipped
	// Refusal is why none of it can be applied, and Remarks has the parts that cannot.
	Refusal error
	Remarks []string

	// Vhost is that of the method, or the one that the item is.
	Vhost      string
	Method     amqp091.Method
	Permission *auth.Permission
	User       *User
}

// A Declaration is the definition of a queue, an exchange or a binding.
type Declaration interface {
	Method() (amqp091.Method, error)
}

// A Vhost has only a name here.
type Vhost struct {
	Name string `json:"name"`
}

// A Queue is one's definition.
type Queue struct {
	Name       string    `json:"name"`
	Vhost      string    `json:"vhost,omitempty"`
	Durable    bool      `json:"durable"`
	AutoDelete bool      `json:"auto_delete"`
	Arguments  Arguments `json:"arguments"`
	// Type stands in for x-queue-type, in the files of some releases.
	Type string `json:"type,omitempty"`
}

// An Exchange is one's definition.
type Exchange struct {
	Name       string    `json:"name"`
	Vhost      string    `json:"vhost,omitempty"`
	Type       string    `json:"type"`
	Durable    bool      `json:"durable"`
	AutoDelete bool      `json:"auto_delete"`
	Internal   bool      `json:"internal"`
	Arguments  Arguments `json:"arguments"`
}

// A Binding is one's definition.
type Binding struct {
	Source      string `json:"source"`
	Vhost       string `json:"vhost,omitempty"`
	Destination string `json:"destination"`
	// DestinationType is "queue" or "exchange".
	DestinationType string    `json:"destination_type"`
	Key             string    `json:"routing_key"`
	Arguments       Arguments `json:"arguments"`
}

func checkShort(texts ...string) error {
	if slices.ContainsFunc(texts, func(text string) bool { return len(text) > maxNameBytes }) {
		return invalid("a name, a type or a key has at most %d bytes", maxNameBytes)
	}
	return nil
}

// Method declares it.
func (q *Queue) Method() (amqp091.Method, error) {
	const argument = "x-queue-type"
	table := amqp091.Table(q.Arguments)
	if table.Get(argument) == nil && q.Type != "" {
		table = table.With(argument, q.Type)
	}
	return &amqp091.QueueDeclare{Queue: q.Name, Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: table}, checkShort(q.Name, q.Type)
}

// Method declares it.
func (x *Exchange) Method() (amqp091.Method, error) {
	return &amqp091.ExchangeDeclare{
		Exchange: x.Name, Type: cmp.Or(x.Type, "direct"), Durable: x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal,
		Arguments: amqp091.Table(x.Arguments),
	}, checkShort(x.Name, x.Type)
}

// Method makes it.
func (b *Binding) Method() (amqp091.Method, error) {
	err, table := checkShort(b.Source, b.Destination, b.Key), amqp091.Table(b.Arguments)
	switch {
	case b.DestinationType == "exchange":
		return &amqp091.ExchangeBind{Source: b.Source, Destination: b.Destination, Key: b.Key, Arguments: table}, err
	case b.DestinationType == "queue" && b.Destination != "":
		return &amqp091.QueueBind{Exchange: b.Source, Queue: b.Destination, Key: b.Key, Arguments: table}, err
	}
	return nil, invalid("a binding has a destination, and a destination_type of queue or exchange")
}

// label takes only the fields that name an item, so it never has a secret.
func (i Item) label() api.Skipped {
	var names struct{ Name, Vhost, User, Exchange, Component, Source, Destination string }
	_ = json.Unmarshal(i.JSON, &names) // a field of the wrong type stays empty
	name := cmp.Or(names.Name, names.User)
	switch {
	case i.Section == Bindings:
		var binding struct {
			Key string `json:"routing_key"`
		}
		_ = json.Unmarshal(i.JSON, &binding)
		name = fmt.Sprintf("%.255s -> %.255s, key %.255q", names.Source, names.Destination, binding.Key)
	case names.Exchange+names.Component != "":
		name = fmt.Sprintf("%.255s (%.255s)", name, names.Exchange+names.Component)
	default:
		name = fmt.Sprintf("%.255s", name)
	}
	return api.Skipped{Section: i.Section, Vhost: fmt.Sprintf("%.255s", names.Vhost), Name: name}
}

// Decode reads an item of a file for the whole cluster, or else for the one vhost.
func (i Item) Decode(vhost string) Step {
	step := Step{Label: i.label()}
	step.Refusal = i.decode(&step, vhost)
	return step
}

func (i Item) decode(step *Step, only string) error {
	switch {
	case len(i.JSON) > MaxItemBytes:
		return invalid("an item has at most %d KiB", MaxItemBytes>>10)
	case i.Section == "global_parameters" && meansNothing(i.JSON):
		return nil
	case !slices.Contains(order, i.Section):
		return errors.New(cmp.Or(unsupported[i.Section], "definitions have no such list"))
	case only != "" && (i.Section == Users || i.Section == Permissions):
		return errors.New("an import into one vhost takes no users or permissions")
	case i.Section == Users:
		step.User = &User{}
		err := Unmarshal(i.JSON, step.User)
		step.Remarks = step.User.remarks()
		return err
	case i.Section == Permissions:
		step.Permission = &auth.Permission{}
		err := Unmarshal(i.JSON, step.Permission)
		if step.Permission.User == auth.Any || step.Permission.Vhost == auth.Any {
			return errors.New("the name * would stand for every user or vhost here")
		}
		return err
	case i.Section == Vhosts:
		return i.decodeVhost(step, only)
	}
	return i.decodeMethod(step, only)
}

// meansNothing is for the global parameters that RabbitMQ makes by itself.
func meansNothing(item json.RawMessage) bool {
	var parameter struct {
		Name  string
		Value json.RawMessage
	}
	_ = json.Unmarshal(item, &parameter)
	return slices.Contains([]string{"internal_cluster_id", "imported_definition_hashes"}, parameter.Name) ||
		parameter.Name == "cluster_tags" && isEmpty(parameter.Value)
}

func isEmpty(value json.RawMessage) bool {
	return slices.Contains([]string{"", "null", `""`, "[]", "{}"}, strings.Join(strings.Fields(string(value)), ""))
}

func (step *Step) place(named, only string) error {
	switch step.Vhost = cmp.Or(only, named); {
	case step.Vhost == "":
		return errors.New("it names no vhost; import it into one")
	case named != "" && named != step.Vhost:
		return errors.New("it belongs to another vhost")
	}
	return nil
}

func (i Item) decodeMethod(step *Step, only string) error {
	var definition Declaration
	queue, exchange, binding := &Queue{Durable: true}, &Exchange{Durable: true}, &Binding{}
	switch definition = binding; i.Section {
	case Queues:
		definition = queue
	case Exchanges:
		definition = exchange
	}
	err := Unmarshal(i.JSON, definition)
	if err == nil {
		step.Method, err = definition.Method()
	}
	return cmp.Or(err, step.place(queue.Vhost+exchange.Vhost+binding.Vhost, only))
}

func (i Item) decodeVhost(step *Step, only string) error {
	type metadata struct {
		Description string
		Tags        json.RawMessage
		QueueType   string `json:"default_queue_type"`
	}
	var vhost struct {
		Vhost
		metadata
		Metadata metadata
		Limits   json.RawMessage
	}
	if err := Unmarshal(i.JSON, &vhost); err != nil {
		return err
	}
	if kind := cmp.Or(vhost.Metadata.QueueType, vhost.QueueType); kind != "" && kind != "classic" && kind != "undefined" {
		step.Remarks = append(step.Remarks, fmt.Sprintf("a vhost has no default queue type, so clients must declare with x-queue-type=%.40s", kind))
	}
	description := cmp.Or(vhost.Metadata.Description, vhost.Description)
	if description != "" && description != "Default virtual host" || !isEmpty(vhost.Tags) || !isEmpty(vhost.Metadata.Tags) {
		step.Remarks = append(step.Remarks, "a vhost has no description or tags")
	}
	if !isEmpty(vhost.Limits) {
		step.Remarks = append(step.Remarks, "a vhost has no limits")
	}
	step.Label.Name = cmp.Or(step.Label.Name, only)
	return step.place(vhost.Name, only)
}

// Unmarshal reads one definition. Its error is an [api.ErrInvalid] that quotes no value.
func Unmarshal(text []byte, definition any) error {
	err := json.Unmarshal(text, definition)
	switch mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); {
	case err == nil || errors.Is(err, api.ErrInvalid):
		return err
	case is && mismatch.Field != "":
		return invalid("%.100q has the wrong type", mismatch.Field)
	}
	return invalid("it is not a JSON object")
}
