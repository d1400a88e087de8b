package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"tercet/node/api"
	"tercet/node/controller"
	"tercet/node/doctor"
)

// produceBatchBytes is how much input one request gathers, unless a single message is larger.
const produceBatchBytes = 1 << 20

// addQueueSwitch lets a command name a queue in place of a topic.
func addQueueSwitch(command *cobra.Command) (refTo func(name string) api.Ref) {
	isQueue := command.Flags().Bool("queue", false, "the name is an AMQP queue's, and not a topic's")
	vhost := command.Flags().String("vhost", "/", "the `VHOST` of that queue; implies --queue")
	return func(name string) api.Ref {
		if *isQueue || command.Flags().Changed("vhost") {
			return api.Ref{Kind: api.KindQueue, Vhost: *vhost, Name: name}
		}
		return api.Ref{Kind: api.KindTopic, Name: name}
	}
}

// adviseQueueSwitch is for whoever has named a queue without that switch.
func adviseQueueSwitch(ref api.Ref, err error) error {
	if ref.Kind == api.KindTopic && hasStatus(err, http.StatusNotFound) {
		return fmt.Errorf("%w; for a queue, give --queue", err)
	}
	return err
}

// wantName is wantArguments for a command whose first is a name that goes in a path.
func wantName(command *cobra.Command, arguments []string) error {
	if err := wantArguments(command, arguments); err != nil {
		return err
	}
	vhost, err := command.Flags().GetString("vhost")
	return require(arguments[0] != "" && (err != nil || vhost != ""), "a name or a vhost cannot be empty")
}

// A producer is one run of the command.
type producer struct {
	*apiClient
	path string
	// template has what the flags give every message.
	template  api.NewMessage
	separator string
	waiting   []api.NewMessage
	bytes     int
	// written has a place only for the last message.
	written api.Produced
	// refusal is why a request has failed, which is no one line's fault.
	refusal error
	bar     progress
}

func newProduceCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "produce TOPIC|QUEUE [BODY]", Short: "Write messages to a topic or a queue", Args: wantName,
		Long: "Write one message to a topic or a queue, or else one for each line of standard input.\n" +
			"It succeeds once a majority has stored them all.",
		Example: `  tercet produce orders '{"id": 7}' --key customer-1 --header source=cli
  tercet produce orders --key-separator : < orders.txt
  tercet produce jobs --queue --input whole --header amqp.content-type=image/png < photo.png
  tercet consume orders --json | tercet produce orders-copy --input json`,
	}
	refTo, flags := addQueueSwitch(command), command.Flags()
	key := flags.String("key", "", "the `KEY` of every message")
	separator := flags.String("key-separator", "", "the `TEXT` that parts each line's key from its body")
	headers := flags.StringArrayP("header", "H", nil, "add the header `NAME=VALUE`; may be repeated")
	partition := flags.Int32("partition", 0, "write to this `PARTITION`, and not to the key's")
	input := flags.String("input", "lines", "the `FORM` of standard input: lines, json as from consume --json, or whole for one message")
	command.MarkFlagsMutuallyExclusive("key", "key-separator")
	return newAPICommand(command, func(c *apiClient, arguments []string) error {
		p := &producer{apiClient: c, path: pathOf(refTo(arguments[0])) + "/messages", separator: *separator, bar: progress{out: c.prompts}}
		p.written.Places = []api.Place{}
		if flags.Changed("key") {
			p.template.Key = api.BytesOf([]byte(*key))
		}
		if flags.Changed("partition") {
			p.template.Partition = partition
		}
		for _, header := range *headers {
			name, value, found := strings.Cut(header, "=")
			if !found {
				return fmt.Errorf("--header: cannot use %q: give NAME=VALUE", header)
			}
			p.template.Headers = append(p.template.Headers, api.Header{Name: name, Value: api.BytesOf([]byte(value))})
		}
		err := p.run(*input, arguments[1:], command.InOrStdin())
		if p.bar.end(); err != nil && p.written.Messages > 0 {
			return fmt.Errorf("after the first %d messages: %w", p.written.Messages, err)
		} else if err != nil {
			return adviseQueueSwitch(refTo(arguments[0]), err)
		}
		return c.print(p.written, p.summary())
	})
}

func (p *producer) run(form string, bodies []string, input io.Reader) (err error) {
	switch {
	case form != "lines" && form != "json" && form != "whole":
		return fmt.Errorf("--input: cannot use %q: give lines, json or whole", form)
	case form != "lines" && (len(bodies) > 0 || p.separator != ""):
		return errors.New("--input cannot go with a BODY or --key-separator")
	case len(bodies) > 0:
		err = p.addLine([]byte(bodies[0]))
	case form == "whole":
		var body []byte
		if body, err = io.ReadAll(io.LimitReader(input, controller.MaxBatchBytes+1)); err == nil {
			err = p.addLine(body)
		}
	case form == "json":
		err = p.eachLine(input, p.addJSON)
	default:
		err = p.eachLine(input, p.addLine)
	}
	if err != nil {
		return err
	}
	return p.flush()
}

// eachLine writes what it has whenever the input pauses, so that it can follow a pipe or a keyboard.
func (p *producer) eachLine(input io.Reader, add func([]byte) error) error {
	lines := bufio.NewScanner(readerFunc(func(into []byte) (int, error) {
		if err := p.flush(); err != nil {
			return 0, err
		}
		return input.Read(into)
	}))
	lines.Buffer(make([]byte, produceBatchBytes), api.MaxProduceBytes)
	for number := 1; lines.Scan() && p.refusal == nil; number++ {
		if err := add(lines.Bytes()); err != nil {
			return cmp.Or(p.refusal, fmt.Errorf("at line %d: %w", number, err))
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a line has over %d MiB", api.MaxProduceBytes>>20)
	}
	return lines.Err()
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

func (p *producer) addLine(line []byte) error {
	m, size := p.template, len(line)
	if size > controller.MaxBatchBytes {
		return fmt.Errorf("a message has at most %d MiB", controller.MaxBatchBytes>>20)
	}
	if p.separator != "" {
		key, body, found := bytes.Cut(line, []byte(p.separator))
		if !found {
			return fmt.Errorf("no %q follows the key", p.separator)
		}
		m.Key, line = &api.Bytes{Base64: bytes.Clone(key)}, body
	}
	m.Body = &api.Bytes{Base64: bytes.Clone(line)} // text could take six times its size
	return p.add(m, size)
}

// addJSON leaves out a line's partition, which is another topic's.
func (p *producer) addJSON(line []byte) error {
	var given api.Message
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&given); err != nil || decoder.More() {
		return errors.New(`give one message, such as {"key": {"text": "K"}, "body": {"text": "B"}}`)
	}
	if given.Size > len(given.Body.Data()) {
		return errors.New("the body has been cut")
	}
	m := p.template
	if m.Body, m.Headers = given.Body, append(given.Headers, m.Headers...); m.Key == nil {
		m.Key = given.Key
	}
	return p.add(m, len(line))
}

func (p *producer) add(m api.NewMessage, size int) error {
	for _, h := range p.template.Headers {
		size += len(h.Name) + len(h.Value.Data())
	}
	if size += len(p.template.Key.Data()); len(p.waiting) == api.MaxLimit || p.bytes+size > produceBatchBytes {
		if err := p.flush(); err != nil {
			return err
		}
	}
	p.waiting, p.bytes = append(p.waiting, m), p.bytes+size
	return nil
}

func (p *producer) flush() error {
	if len(p.waiting) == 0 {
		return nil
	}
	var answer api.Produced
	if p.refusal = p.call(http.MethodPost, p.path, api.Produce{Messages: p.waiting}, &answer); p.refusal != nil {
		return p.refusal
	}
	p.written = api.Produced{Messages: p.written.Messages + answer.Messages, Places: answer.Places[max(len(answer.Places)-1, 0):]}
	if p.waiting, p.bytes = nil, 0; p.bar.onTerminal() && p.written.Messages >= api.MaxLimit {
		p.bar.show(0, 0, fmt.Sprintf("%d messages written", p.written.Messages))
	}
	return nil
}

func (p *producer) summary() string {
	text := "Wrote " + doctor.Counted(p.written.Messages, "message")
	if last := p.written.Places; len(last) > 0 {
		if p.written.Messages > 1 {
			text += ", the last"
		}
		text += fmt.Sprintf(" at offset %d of partition %d", last[0].Offset, last[0].Partition)
	}
	return text + ".\n"
}
