// Package definitions reads and writes RabbitMQ's file of definitions, and says what each of its items asks for. It
// changes nothing: package operator applies them.
//
// [Parse] only cuts a file into items, so that a bad one spoils no other, and each is decoded when its turn comes.
package definitions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"tercet/node/api"
	"tercet/node/auth"
)

// The limits on one request to import. An item is at most what an AMQP frame could carry.
const (
	MaxBytes     = 16 << 20
	MaxItems     = 100_000
	MaxItemBytes = 128 << 10

	maxSections = 64
)

// The sections that can be applied.
const (
	Vhosts      = "vhosts"
	Exchanges   = "exchanges"
	Queues      = "queues"
	Bindings    = "bindings"
	Permissions = "permissions"
	Users       = "users"
)

// order has what an item needs before the item. Users are last, since one of them may be the importer.
var order = []string{Vhosts, Exchanges, Queues, Bindings, Permissions, Users}

// A File is an export. That of one vhost has no users, vhosts or permissions.
type File struct {
	Product     string            `json:"product_name"`
	Users       []User            `json:"users,omitzero"`
	Vhosts      []Vhost           `json:"vhosts,omitzero"`
	Permissions []auth.Permission `json:"permissions,omitzero"`
	// These four are always empty.
	TopicPermissions []struct{} `json:"topic_permissions,omitzero"`
	GlobalParameters []struct{} `json:"global_parameters,omitzero"`
	Parameters       []struct{} `json:"parameters"`
	Policies         []struct{} `json:"policies"`

	Queues    []Queue    `json:"queues"`
	Exchanges []Exchange `json:"exchanges"`
	Bindings  []Binding  `json:"bindings"`
	// Omitted says what the cluster has that the file cannot hold. RabbitMQ ignores it.
	Omitted []string `json:"omitted,omitempty"`
}

// An Item is an element of one of a file's lists.
type Item struct {
	Section string
	JSON    json.RawMessage
}

// ErrTooMany is for a file with more items than it may have.
var ErrTooMany = errors.New("the definitions have too many items")

// Parse returns a file's items, in the order in which to apply them. The user of the importer's name comes last. No
// error quotes the file, which may hold passwords.
func Parse(text []byte, maxItems int, importer string) ([]Item, error) {
	p := parser{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, maxItems: maxItems}
	err := p.file()
	switch _, syntax := errors.AsType[*json.SyntaxError](err); {
	case syntax || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		line := 1 + bytes.Count(text[:p.InputOffset()], []byte("\n"))
		return nil, invalid("the definitions are not JSON, from byte %d on, in line %d", p.InputOffset(), line)
	case err != nil:
		return nil, err
	case !p.recognized:
		return nil, invalid("the definitions have none of the lists %v", order)
	}
	slices.SortStableFunc(p.items, func(a, b Item) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a.Section), slices.Index(order, b.Section)), cmp.Compare(a.Section, b.Section))
	})
	if at := slices.IndexFunc(p.items, func(i Item) bool { return i.Section == Users && i.label().Name == importer }); at >= 0 && importer != "" {
		own := p.items[at]
		p.items = append(slices.Delete(p.items, at, at+1), own)
	}
	return p.items, nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", api.ErrInvalid, fmt.Sprintf(format, args...))
}

type parser struct {
	*json.Decoder
	text       []byte
	maxItems   int
	items      []Item
	recognized bool
}

func (p *parser) file() error {
	if first, err := p.Token(); err != nil || first != json.Delim('{') {
		return cmp.Or(err, invalid("the definitions are not a JSON object"))
	}
	for sections := 0; p.More(); sections++ {
		key, err := p.Token()
		name, _ := key.(string)
		if err == nil && (sections == maxSections || len(name) > maxNameBytes) {
			err = invalid("the definitions have more than %d keys, or one of more than %d bytes", maxSections, maxNameBytes)
		}
		if err != nil {
			return err
		}
		if err := p.section(name); err != nil {
			return err
		}
	}
	if _, err := p.Token(); err != nil {
		return err
	}
	if len(bytes.TrimSpace(p.text[p.InputOffset():])) > 0 {
		return invalid("more follows the definitions, at byte %d", p.InputOffset())
	}
	return nil
}

func (p *parser) section(name string) error {
	next, applies := bytes.TrimLeft(p.text[p.InputOffset():], ": \t\r\n"), slices.Contains(order, name)
	p.recognized = p.recognized || applies || unsupported[name] != ""
	if !bytes.HasPrefix(next, []byte("[")) || name == "omitted" {
		var value json.RawMessage
		switch err := p.Decode(&value); {
		case err != nil || string(value) == "null":
			return err
		case applies || unsupported[name] != "":
			return invalid("the definitions' %s are not a list", name)
		case name == "metadata": // of a file of one vhost
			return p.add(Vhosts, slices.Concat([]byte(`{"metadata":`), value, []byte("}")))
		}
		return nil
	}
	_, err := p.Token()
	for err == nil && p.More() {
		var item json.RawMessage
		if err = p.Decode(&item); err == nil {
			err = p.add(name, item)
		}
	}
	if err == nil {
		_, err = p.Token()
	}
	return err
}

func (p *parser) add(section string, item json.RawMessage) error {
	if len(p.items) == p.maxItems {
		return fmt.Errorf("%w: the limit is %d", ErrTooMany, p.maxItems)
	}
	p.items = append(p.items, Item{Section: section, JSON: item})
	return nil
}

// Batches cuts items into runs of one section, each of at most so many. A run of several has under half of [MaxBytes].
func Batches(items []Item, most int) (batches [][]Item) {
	for len(items) > 0 {
		count, size := 1, len(items[0].JSON)
		for ; count < min(most, len(items)) && items[count].Section == items[0].Section; count++ {
			if size += len(items[count].JSON); size > MaxBytes/2 {
				break
			}
		}
		batches, items = append(batches, items[:count]), items[count:]
	}
	return batches
}

// FileOf makes a batch a file of its own, to be encoded as JSON.
func FileOf(batch []Item) map[string][]json.RawMessage {
	file := map[string][]json.RawMessage{Queues: {}} // so that it is recognized, whatever the section
	for _, item := range batch {
		file[item.Section] = append(file[item.Section], item.JSON)
	}
	return file
}
