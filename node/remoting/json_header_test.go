package remoting

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"tercet/transport/fuzzseed"
)

var usualHeaders = []string{
	`{"code":310,"extFields":{"a":"group","b":"té","e":"-1","i":"UNIQ_KEY\u0001AB\u0002a\/b\u0001\"\n\\\u0002"},"flag":0,` +
		`"language":"JAVA","opaque":12,"serializeTypeCurrentRPC":"JSON","version":479}`,
	`{"code":11,"language":"GO","version":317,"opaque":-2147483648,"flag":2,"remark":"","extFields":{}}` + "\n",
}

func TestUsualHeadersNeedNoReflection(t *testing.T) {
	for _, header := range usualHeaders {
		if !new(Command).scanHeader(header) {
			t.Errorf("%s was not scanned", header)
		}
	}
}

// disagreement compares the reading of a header, and the writing of what was read, with encoding/json's.
func disagreement(header []byte) error {
	var got, want Command
	err, wantErr := got.readJSONHeader(header), json.Unmarshal(header, &want)
	if fmt.Sprint(err) != fmt.Sprint(wantErr) || !reflect.DeepEqual(got, want) {
		return fmt.Errorf("%q gave %+v, %v; want %+v, %v", header, got, err, want, wantErr) //nolint:errorlint // either may be nil
	}
	if written := got.appendJSONHeader(nil, got.Fields.Sorted()); !bytes.Equal(written, JSON(want)) {
		return fmt.Errorf("wrote %s; want %s", written, JSON(want))
	}
	return nil
}

func TestOddHeadersAreReadAsEncodingJSONDoes(t *testing.T) {
	pieces := []string{
		"", " ", "0", "-", "+", ".5", "e1", "99999", ",", ":", "{", "}", `"`, `\`, `\u`, `\u+123`, `\ud83d`, `\ud83d\ude00`, `\u2028`,
		"<", "\x01", "\x7f", "\xff", "null", `"CODE":1,`, `"extFields":{"a":"b"},`, `"extFields":null,`, `"other":[1],`,
	}
	for _, header := range usualHeaders {
		for at := range len(header) {
			for _, piece := range pieces {
				for _, rest := range []string{header[at:], header[at+1:], ""} {
					if err := disagreement([]byte(header[:at] + piece + rest)); err != nil {
						t.Fatal(err)
					}
				}
			}
		}
	}
}

func TestAnyTextIsQuotedAsEncodingJSONDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := string(rapid.SliceOf(rapid.Byte()).Draw(t, "text"))
		if got := appendQuoted(nil, text); !bytes.Equal(got, JSON(text)) {
			t.Fatalf("got %s", got)
		}
	})
}

func FuzzJSONHeader(f *testing.F) {
	fuzzseed.Add(f, []byte(usualHeaders[0]), []byte(usualHeaders[1]))
	f.Fuzz(func(t *testing.T, header []byte) {
		if err := disagreement(header); err != nil {
			t.Fatal(err)
		}
	})
}
