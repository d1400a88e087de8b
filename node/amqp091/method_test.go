package amqp091

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

var arguments = Table{{"k", nil}}

const (
	encodedArguments = "\x00\x00\x00\x03\x01kV"
	ticket           = "\x00\x00"
	tag258           = "\x00\x00\x00\x00\x00\x00\x01\x02"
)

// methodVectors has every method, with its numbers and the layout that the specification gives it. A round trip
// cannot see two fields that are swapped both ways.
var methodVectors = []struct {
	class, number byte
	method        Method
	fields        string
}{
	{10, 10, &ConnectionStart{Minor: 9, Properties: arguments, Mechanisms: "m", Locales: "l"},
		"\x00\x09" + encodedArguments + sized("m") + sized("l")},
	{10, 11, &ConnectionStartOK{Properties: arguments, Mechanism: "m", Response: "r", Locale: "l"},
		encodedArguments + "\x01m" + sized("r") + "\x01l"},
	{10, 30, &ConnectionTune{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60}, "\x07\xff\x00\x02\x00\x00\x00\x3c"},
	{10, 31, &ConnectionTuneOK{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60}, "\x07\xff\x00\x02\x00\x00\x00\x3c"},
	{10, 40, &ConnectionOpen{Vhost: "/"}, "\x01/\x00\x00"},
	{10, 41, &ConnectionOpenOK{}, "\x00"},
	{10, 50, &ConnectionClose{Reason{Code: NotAllowed, Text: "t", Method: 10<<16 | 40}}, "\x02\x12\x01t\x00\x0a\x00\x28"},
	{10, 51, &ConnectionCloseOK{}, ""},
	{10, 60, &ConnectionBlocked{Reason: "r"}, "\x01r"},
	{10, 61, &ConnectionUnblocked{}, ""},
	{10, 70, &ConnectionUpdateSecret{Secret: "s", Reason: "r"}, sized("s") + "\x01r"},
	{10, 71, &ConnectionUpdateSecretOK{}, ""},

	{20, 10, &ChannelOpen{}, "\x00"},
	{20, 11, &ChannelOpenOK{}, sized("")},
	{20, 20, &ChannelFlow{Active: true}, "\x01"},
	{20, 21, &ChannelFlowOK{Active: true}, "\x01"},
	{20, 40, &ChannelClose{Reason{Code: NotFound, Text: "t", Method: 50<<16 | 10}}, "\x01\x94\x01t\x00\x32\x00\x0a"},
	{20, 41, &ChannelCloseOK{}, ""},
	{30, 10, &AccessRequest{}, "\x00\x00"},
	{30, 11, &AccessRequestOK{Ticket: 1}, "\x00\x01"},

	{40, 10, &ExchangeDeclare{Exchange: "x", Type: "t", Durable: true, Internal: true, Arguments: arguments},
		ticket + "\x01x\x01t\x0a" + encodedArguments},
	{40, 10, &ExchangeDeclare{AutoDelete: true, Internal: true}, ticket + "\x00\x00\x0c" + sized("")},
	{40, 10, &ExchangeDeclare{NoWait: true}, ticket + "\x00\x00\x10" + sized("")},
	{40, 11, &ExchangeDeclareOK{}, ""},
	{40, 20, &ExchangeDelete{Exchange: "x", IfUnused: true}, ticket + "\x01x\x01"},
	{40, 21, &ExchangeDeleteOK{}, ""},
	{40, 30, &ExchangeBind{Destination: "d", Source: "s", Key: "k", NoWait: true, Arguments: arguments},
		ticket + "\x01d\x01s\x01k\x01" + encodedArguments},
	{40, 31, &ExchangeBindOK{}, ""},
	{40, 40, &ExchangeUnbind{Destination: "d", Source: "s", Key: "k", NoWait: true, Arguments: arguments},
		ticket + "\x01d\x01s\x01k\x01" + encodedArguments},
	{40, 51, &ExchangeUnbindOK{}, ""},

	{50, 10, &QueueDeclare{Queue: "q", Durable: true, AutoDelete: true, Arguments: arguments},
		ticket + "\x01q\x0a" + encodedArguments},
	{50, 10, &QueueDeclare{Exclusive: true, AutoDelete: true}, ticket + "\x00\x0c" + sized("")},
	{50, 10, &QueueDeclare{NoWait: true}, ticket + "\x00\x10" + sized("")},
	{50, 11, &QueueDeclareOK{Queue: "q", Messages: 1, Consumers: 2}, "\x01q\x00\x00\x00\x01\x00\x00\x00\x02"},
	{50, 20, &QueueBind{Queue: "q", Exchange: "x", Key: "k", NoWait: true, Arguments: arguments},
		ticket + "\x01q\x01x\x01k\x01" + encodedArguments},
	{50, 21, &QueueBindOK{}, ""},
	{50, 30, &QueuePurge{Queue: "q", NoWait: true}, ticket + "\x01q\x01"},
	{50, 31, &QueuePurgeOK{Messages: 1}, "\x00\x00\x00\x01"},
	{50, 40, &QueueDelete{Queue: "q", IfUnused: true}, ticket + "\x01q\x01"},
	{50, 40, &QueueDelete{IfEmpty: true}, ticket + "\x00\x02"},
	{50, 41, &QueueDeleteOK{Messages: 1}, "\x00\x00\x00\x01"},
	{50, 50, &QueueUnbind{Queue: "q", Exchange: "x", Key: "k", Arguments: arguments},
		ticket + "\x01q\x01x\x01k" + encodedArguments},
	{50, 51, &QueueUnbindOK{}, ""},

	{60, 10, &BasicQos{PrefetchSize: 1, PrefetchCount: 2, Global: true}, "\x00\x00\x00\x01\x00\x02\x01"},
	{60, 11, &BasicQosOK{}, ""},
	{60, 20, &BasicConsume{Queue: "q", ConsumerTag: "c", NoAck: true, NoWait: true, Arguments: arguments},
		ticket + "\x01q\x01c\x0a" + encodedArguments},
	{60, 20, &BasicConsume{Exclusive: true, NoWait: true}, ticket + "\x00\x00\x0c" + sized("")},
	{60, 21, &BasicConsumeOK{ConsumerTag: "c"}, "\x01c"},
	{60, 30, &BasicCancel{ConsumerTag: "c", NoWait: true}, "\x01c\x01"},
	{60, 31, &BasicCancelOK{ConsumerTag: "c"}, "\x01c"},
	{60, 40, &BasicPublish{Exchange: "x", Key: "k", Mandatory: true}, ticket + "\x01x\x01k\x01"},
	{60, 50, &BasicReturn{Code: NoRoute, Text: "t", Exchange: "x", Key: "k"}, "\x01\x38\x01t\x01x\x01k"},
	{60, 60, &BasicDeliver{ConsumerTag: "c", Tag: 258, Redelivered: true, Exchange: "x", Key: "k"},
		"\x01c" + tag258 + "\x01\x01x\x01k"},
	{60, 70, &BasicGet{Queue: "q", NoAck: true}, ticket + "\x01q\x01"},
	{60, 71, &BasicGetOK{Tag: 258, Redelivered: true, Exchange: "x", Key: "k", Messages: 3},
		tag258 + "\x01\x01x\x01k\x00\x00\x00\x03"},
	{60, 72, &BasicGetEmpty{}, "\x00"},
	{60, 80, &BasicAck{Tag: 258, Multiple: true}, tag258 + "\x01"},
	{60, 90, &BasicReject{Tag: 258, Requeue: true}, tag258 + "\x01"},
	{60, 100, &BasicRecoverAsync{Requeue: true}, "\x01"},
	{60, 110, &BasicRecover{Requeue: true}, "\x01"},
	{60, 111, &BasicRecoverOK{}, ""},
	{60, 120, &BasicNack{Tag: 258, Requeue: true}, tag258 + "\x02"},

	{85, 10, &ConfirmSelect{NoWait: true}, "\x01"},
	{85, 11, &ConfirmSelectOK{}, ""},
	{90, 10, &TxSelect{}, ""},
	{90, 11, &TxSelectOK{}, ""},
	{90, 20, &TxCommit{}, ""},
	{90, 21, &TxCommitOK{}, ""},
	{90, 30, &TxRollback{}, ""},
	{90, 31, &TxRollbackOK{}, ""},
}

func TestMethodsHaveTheirKnownBytes(t *testing.T) {
	covered := map[MethodID]bool{}
	for _, v := range methodVectors {
		name, payload := fmt.Sprintf("%T", v.method), append([]byte{0, v.class, 0, v.number}, v.fields...)
		wantEqual(t, name, string(AppendMethod(nil, 258, v.method)), "\x01\x01\x02"+sized(string(payload))+"\xce")
		parsed, err := ParseMethod(payload)
		must(t, err)
		wantEqual(t, name, parsed, v.method)
		wantEqual(t, name+" is of the connection", parsed.ID().OfConnection(), v.class == 10)
		covered[parsed.ID()] = true
	}
	wantEqual(t, "methods with a vector", len(covered), len(methods))
}

func TestEveryMethodComesBackAndSharesNoMemory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, id := range slices.Sorted(maps.Keys(methods)) {
			m := methods[id]()
			fill(t, reflect.ValueOf(m).Elem())
			payload := payloadOf(m)
			parsed, err := ParseMethod(payload)
			must(t, err)
			clear(payload)
			wantEqual(t, "the method", parsed, m)
		}
	})
}

func TestAMethodOfTheWrongLengthIsRefusedByName(t *testing.T) {
	for _, v := range methodVectors {
		payload := append(payloadOf(v.method), 0)
		for size := 4; size <= len(payload); size++ {
			if size != len(payload)-1 {
				what := fmt.Sprintf("%T in %d bytes", v.method, size)
				_, err := ParseMethod(payload[:size])
				wantEqual(t, what, wantCode(t, what, err, SyntaxError).Method, v.method.ID())
			}
		}
	}
}

func TestAnUnknownMethodIsNotImplemented(t *testing.T) {
	_, err := ParseMethod([]byte("\x00\x3c\x00\x63"))
	wantEqual(t, "the method", wantCode(t, "60.99", err, NotImplemented).Method, 60<<16|99)
}

func TestOnlyShortStringsAreCut(t *testing.T) {
	long := strings.Repeat("a", 70_000)
	parsed, err := ParseMethod(payloadOf(&ConnectionStartOK{Properties: Table{{long, long}}, Mechanism: long, Response: long}))
	must(t, err)
	short := long[:MaxShortString]
	wantEqual[Method](t, "the method", parsed,
		&ConnectionStartOK{Properties: Table{{short, long}}, Mechanism: short, Response: long})
}

func TestAReasonIsAShortStringOfValidText(t *testing.T) {
	refusal := NotFound.Errorf("no queue %q", "q")
	refusal.Method = 7
	wantEqual(t, "the reason", refusal.Reason(), Reason{Code: 404, Text: `NOT_FOUND - no queue "q"`, Method: 7})
	rapid.Check(t, func(t *rapid.T) {
		cause := strings.Repeat("a", rapid.IntRange(230, 250).Draw(t, "length")) +
			strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"é", "語", "😀", "\xff"})).Draw(t, "end"), "")
		text := NotFound.Errorf("%s", cause).Reason().Text
		if len(text) > MaxShortString || !utf8.ValidString(text) || !strings.HasPrefix(text, "NOT_FOUND - "+cause[:230]) {
			t.Fatalf("got %d bytes: %q", len(text), text)
		}
	})
}

func TestWhichCodesCloseTheConnection(t *testing.T) {
	var closing []Code
	for _, code := range slices.Sorted(maps.Keys(codeNames)) {
		if code.ClosesConnection() {
			closing = append(closing, code)
		}
	}
	wantEqual(t, "the codes", closing, []Code{320, 501, 502, 503, 504, 505, 506, 530, 540, 541})
}
