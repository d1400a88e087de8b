package codec

import "slices"

// A Splicer is a [Writer] whose output may include byte strings that stay in their own buffers.
type Splicer struct {
	Writer
	splices      []splice
	splicedBytes int
}

type splice struct {
	at    int // how much of Buf goes before it
	bytes []byte
}

// Splice appends bytes that never change, without a length and without copying them.
func (s *Splicer) Splice(b []byte) {
	s.splices = append(s.splices, splice{at: len(s.Buf), bytes: b})
	s.splicedBytes += len(b)
}

// Len is the size of the output.
func (s *Splicer) Len() int { return len(s.Buf) + s.splicedBytes }

// Take returns the output in parts, of which every second one was spliced. It leaves the splicer empty, with Buf kept
// for reuse.
func (s *Splicer) Take() [][]byte {
	own := slices.Clone(s.Buf)
	parts := make([][]byte, 0, 2*len(s.splices)+1)
	start := 0
	for _, one := range s.splices {
		parts = append(parts, own[start:one.at], one.bytes)
		start = one.at
	}
	if start < len(own) {
		parts = append(parts, own[start:])
	}
	clear(s.splices)
	s.Buf, s.splices, s.splicedBytes = s.Buf[:0], s.splices[:0], 0
	return parts
}
