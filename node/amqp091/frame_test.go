package amqp091

import (
	"fmt"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

var allProperties = Properties{
	Flags: 0xfffc, ContentType: "a", ContentEncoding: "b", Headers: arguments, DeliveryMode: 2, Priority: 9,
	CorrelationID: "c", ReplyTo: "d", Expiration: "e", MessageID: "f", Timestamp: 258, Type: "g", UserID: "h", AppID: "i",
	ClusterID: "j",
}

func TestPropertiesHaveTheirKnownBytes(t *testing.T) {
	for encoded, p := range map[string]Properties{
		"\x00\x00":     {},
		"\x10\x00\x02": {Flags: HasDeliveryMode, DeliveryMode: 2},
		// Present but empty is not absent.
		"\xa8\x00\x00\x00\x00\x00\x00\x00": {Flags: HasContentType | HasHeaders | HasPriority},
		"\xff\xfc\x01a\x01b" + encodedArguments + "\x02\x09\x01c\x01d\x01e\x01f" + tag258 + "\x01g\x01h\x01i\x01j": allProperties,
	} {
		wantEqual(t, "the bytes", string(p.Append(nil)), encoded)
		parsed, err := ParseProperties([]byte(encoded))
		must(t, err)
		wantEqual(t, "the properties", parsed, p)
	}
}

func TestPropertiesComeBackWithTheFlagsOfThoseThatAreSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var p Properties
		fields := reflect.ValueOf(&p).Elem()
		fill(t, fields)
		p.Flags &= allProperties.Flags
		flags := p.Flags
		for i := 1; i < fields.NumField(); i++ {
			if rapid.Bool().Draw(t, "absent") {
				fields.Field(i).SetZero()
			}
			if !fields.Field(i).IsZero() {
				flags |= HasContentType >> (i - 1)
			}
		}
		parsed, err := ParseProperties(p.Append([]byte("before"))[6:])
		must(t, err)
		p.Flags = flags
		wantEqual(t, "the properties", parsed, p)
	})
}

func TestMalformedPropertiesAreRefused(t *testing.T) {
	whole := allProperties.Append(nil)
	malformed := []string{"\x00\x01\x00\x00", "\x00\x01", "\x00\x02", string(whole) + "\x00"}
	for size := range whole {
		malformed = append(malformed, string(whole[:size]))
	}
	for _, encoded := range malformed {
		_, err := ParseProperties([]byte(encoded))
		wantCode(t, fmt.Sprintf("%q", encoded), err, SyntaxError)
	}
}

func TestFramesHaveTheirKnownBytes(t *testing.T) {
	wantEqual(t, "a header", string(AppendHeader(nil, 5, 258, []byte("\x10\x00\x02"))),
		"\x02\x00\x05\x00\x00\x00\x0f"+"\x00\x3c\x00\x00"+tag258+"\x10\x00\x02\xce")
	wantEqual(t, "a body", string(AppendBody(nil, 5, []byte("abc"), FrameOverhead+2)),
		"\x03\x00\x05\x00\x00\x00\x02ab\xce"+"\x03\x00\x05\x00\x00\x00\x01c\xce")
	wantEqual(t, "a heartbeat", splitFrames(t, []byte(Heartbeat)), []Frame{{Type: FrameHeartbeat, Payload: []byte{}}})
}

func splitFrames(t rapid.TB, stream []byte) (frames []Frame) {
	for len(stream) > 0 {
		size := FrameSize(stream[:PrefixSize])
		frame, err := ParseFrame(stream[:size])
		must(t, err)
		frames, stream = append(frames, frame), stream[size:]
	}
	return frames
}

func TestAMessageComesBackFromTheFewestFramesThatFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		channel, room := rapid.Uint16().Draw(t, "channel"), rapid.IntRange(1, 20).Draw(t, "room")
		body, properties := rapid.SliceOfN(rapid.Byte(), 0, 60).Draw(t, "body"), allProperties.Append(nil)
		publish := &BasicPublish{Key: "k"}
		stream := AppendHeader(AppendMethod([]byte(Heartbeat), channel, publish), channel, len(body), properties)
		frames := splitFrames(t, AppendBody(stream, channel, body, room+FrameOverhead))[1:]

		wantEqual(t, "the method", frames[0], Frame{FrameMethod, channel, payloadOf(publish)})
		size, rest, err := ParseHeader(frames[1].Payload)
		must(t, err)
		wantEqual(t, "the header", []any{frames[1].Type, frames[1].Channel, int(size), rest},
			[]any{FrameHeader, channel, len(body), properties})
		wantEqual(t, "body frames", len(frames[2:]), (len(body)+room-1)/room)
		for i, frame := range frames[2:] {
			wantEqual(t, "a body frame", frame, Frame{FrameBody, channel, body[i*room : min(len(body), (i+1)*room)]})
		}
	})
}

func TestADeliveryHasTheBytesOfItsMethod(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m BasicDeliver
		fill(t, reflect.ValueOf(&m).Elem())
		got := AppendDeliver([]byte("before"), 7, m.ConsumerTag, m.Tag, m.Redelivered, []byte(m.Exchange), []byte(m.Key))
		wantEqual(t, "the frame", got, AppendMethod([]byte("before"), 7, &m))
	})
}

func TestTheLargestClaimedSizeDoesNotWrap(t *testing.T) {
	wantEqual(t, "the size", int64(FrameSize([]byte("\x01\x00\x00\xff\xff\xff\xff"))), 1<<32+7)
}

func TestMalformedFramesAreRefused(t *testing.T) {
	_, err := ParseFrame([]byte(Heartbeat[:PrefixSize] + "\x00"))
	wantCode(t, "a wrong end", err, FrameError)
	_, _, err = ParseHeader([]byte("\x00\x32\x00\x00" + tag258 + "\x00\x00"))
	wantCode(t, "a header of another class", err, UnexpectedFrame)
	_, _, err = ParseHeader([]byte("\x00\x3c\x00\x00" + tag258[1:]))
	wantCode(t, "a short header", err, UnexpectedFrame)
}
