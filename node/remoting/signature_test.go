package remoting

import (
	"bytes"
	"maps"
	"testing"
)

func TestWhatEachClientSigns(t *testing.T) {
	for _, example := range []struct {
		language string
		version  int
		want     string
	}{
		{"JAVA", Version, "alice,token,true,1,2,body"},
		{"JAVA", 401, "alice,token,true,1,2,body"},
		{"JAVA", 399, "alice,token,1,2,body"},
		{"GO", 317, "alice,true,1,2,body"},
	} {
		rest := Fields{"b": "2,", "a": "1,", FieldUniqueQuery: "true,"}
		c := Command{Language: example.language, Version: example.version, Body: []byte("body"), Fields: Fields{
			FieldAccessKey: "alice,", FieldToken: "token,", FieldSignature: "proof",
		}}
		maps.Copy(c.Fields, rest)
		s := c.TakeSignature()
		if got := string(bytes.Join(s.Content, nil)); got != example.want || s.AccessKey != "alice," || s.Value != "proof" {
			t.Errorf("%s %d: %q signed %q with %q, want %q", example.language, example.version, s.AccessKey, got, s.Value, example.want)
		}
		if !maps.Equal(c.Fields, rest) {
			t.Errorf("%s %d: %v is left", example.language, example.version, c.Fields)
		}
	}
	if s := new(Command).TakeSignature(); s.AccessKey != "" || s.Content != nil {
		t.Errorf("a request with no fields is signed: %+v", s)
	}
}
