package remoting

import (
	"maps"
	"slices"
)

// The fields with which a client signs a request.
const (
	FieldAccessKey = "AccessKey"
	FieldSignature = "Signature"
	FieldToken     = "SecurityToken"
)

// FieldUniqueQuery marks a [QueryMessage] as one for a unique key.
const FieldUniqueQuery = "_UNIQUE_KEY_QUERY"

// lastPartialSigner is the version of Java 4.9.3, the last to leave [FieldUniqueQuery] out of its signature.
const lastPartialSigner = 399

// A Signature is who a request says it is from, and the evidence. It is empty for a request that is not signed.
type Signature struct {
	AccessKey, Value string
	// Content is what was signed, in parts: the fields' values in the order of their names, and the body. It has
	// neither those names, nor the code, nor a time.
	Content [][]byte
}

// TakeSignature removes the fields that sign a request, so that nothing can store or repeat them.
func (c *Command) TakeSignature() Signature {
	s := Signature{AccessKey: c.Fields[FieldAccessKey], Value: c.Fields[FieldSignature]}
	delete(c.Fields, FieldSignature)
	isGo := c.Language == "GO"
	if isGo {
		delete(c.Fields, FieldToken) // that client sends its token, but does not sign it
	}
	if s.AccessKey != "" {
		values := make([]byte, 0, 256)
		for _, name := range slices.Sorted(maps.Keys(c.Fields)) {
			if name != FieldUniqueQuery || isGo || c.Version > lastPartialSigner {
				values = append(values, c.Fields[name]...)
			}
		}
		s.Content = [][]byte{values, c.Body}
	}
	delete(c.Fields, FieldAccessKey)
	delete(c.Fields, FieldToken)
	return s
}
