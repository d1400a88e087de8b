package amqp091

import (
	"errors"
	"testing"

	"tercet/transport/fuzzseed"
)

// fuzzParser holds a parser to memory in proportion to its input, to errors that close the connection, and to
// results that stay the same when they are written and read again. Those are compared as bytes, because of NaN.
func fuzzParser[T any](f *testing.F, parse func([]byte) (T, error), write func(T) []byte, seeds ...[]byte) {
	fuzzseed.Add(f, seeds...)
	f.Fuzz(func(t *testing.T, input []byte) {
		var parsed T
		var err error
		if spent := fuzzseed.Allocated(func() { parsed, err = parse(input) }); spent > 1<<20+200*len(input) {
			t.Fatalf("%d bytes took %d to parse", len(input), spent)
		}
		if err != nil {
			if refusal, ok := errors.AsType[*Error](err); !ok || !refusal.Code.ClosesConnection() {
				t.Fatalf("refused with %v", err)
			}
			return
		}
		written := write(parsed)
		if len(written) > len(input) {
			t.Fatalf("%d bytes grew to %d", len(input), len(written))
		}
		again, err := parse(written)
		must(t, err)
		wantEqual(t, "the bytes, written again", write(again), written)
	})
}

func FuzzParseTable(f *testing.F) {
	seeds := [][]byte{nested(MaxNesting, func(v any) any { return []any{v} }).Append(nil)}
	for _, v := range valueVectors {
		seeds = append(seeds, Table{{"a", v.value}, {"b", []any{v.value}}}.Append(nil))
	}
	fuzzParser(f, ParseTable, func(t Table) []byte { return t.Append(nil) }, seeds...)
}

func FuzzParseMethod(f *testing.F) {
	var seeds [][]byte
	for _, v := range methodVectors {
		seeds = append(seeds, payloadOf(v.method))
	}
	fuzzParser(f, ParseMethod, payloadOf, seeds...)
}

func FuzzParseProperties(f *testing.F) {
	write := func(p Properties) []byte { return p.Append(nil) }
	fuzzParser(f, ParseProperties, write, write(allProperties), write(Properties{Headers: Table{{"CC", []any{"a"}}}}))
}

func FuzzParseHeader(f *testing.F) {
	type header struct {
		bodySize   uint64
		properties []byte
	}
	parse := func(payload []byte) (h header, err error) {
		h.bodySize, h.properties, err = ParseHeader(payload)
		return h, err
	}
	write := func(h header) []byte {
		frame := AppendHeader(nil, 1, int(h.bodySize), h.properties)
		return frame[PrefixSize : len(frame)-1]
	}
	fuzzParser(f, parse, write, write(header{258, []byte("\x10\x00\x02")}))
}

func FuzzParseFrame(f *testing.F) {
	parse := func(stream []byte) (Frame, error) {
		if len(stream) < PrefixSize || len(stream) < FrameSize(stream) {
			return Frame{}, FrameError.Errorf("a reader would wait for more")
		}
		return ParseFrame(stream[:FrameSize(stream)])
	}
	write := func(frame Frame) []byte {
		return append(append(AppendPrefix(nil, frame.Type, frame.Channel, len(frame.Payload)), frame.Payload...), FrameEnd)
	}
	fuzzParser(f, parse, write, []byte(Heartbeat), AppendMethod(nil, 1, &BasicAck{}), AppendBody(nil, 1, []byte("body"), 10))
}
