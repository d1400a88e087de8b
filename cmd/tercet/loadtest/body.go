package loadtest

import (
	"crypto/rand"
	"encoding/binary"
	"hash/crc32"
	"time"
)

// MinSize is that of a body with no filling:
//
//	CRC-32C of the rest 4 | producer 2 | partition 2 | sequence 8 | due time 8 | random filling
const MinSize = 24

// fillings is how many different ones there are. It is prime, so that no stride meets only a few.
const fillings = 65521

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A stamp says which message a body is. The sequence counts its producer's messages to its partition.
type stamp struct {
	producer, partition int
	sequence            int64
	// due is when it was to be sent, from the start of the run.
	due time.Duration
}

// A press makes and checks the bodies of one run.
type press struct {
	size  int
	noise []byte
	// seed keeps another run's messages from passing for this one's.
	seed uint32
}

func newPress(size int) *press {
	noise := make([]byte, size+fillings)
	rand.Read(noise)
	return &press{size: size, noise: noise, seed: binary.BigEndian.Uint32(noise)}
}

func (p *press) write(body []byte, s stamp) {
	binary.BigEndian.PutUint16(body[4:], uint16(s.producer))
	binary.BigEndian.PutUint16(body[6:], uint16(s.partition))
	binary.BigEndian.PutUint64(body[8:], uint64(s.sequence))
	binary.BigEndian.PutUint64(body[16:], uint64(s.due))
	copy(body[MinSize:], p.noise[s.due%fillings:])
	binary.BigEndian.PutUint32(body, crc32.Update(p.seed, castagnoli, body[4:]))
}

func (p *press) read(body []byte) (_ stamp, intact bool) {
	if len(body) != p.size || binary.BigEndian.Uint32(body) != crc32.Update(p.seed, castagnoli, body[4:]) {
		return stamp{}, false
	}
	return stamp{
		producer: int(binary.BigEndian.Uint16(body[4:])), partition: int(binary.BigEndian.Uint16(body[6:])),
		sequence: int64(binary.BigEndian.Uint64(body[8:])), due: time.Duration(binary.BigEndian.Uint64(body[16:])),
	}, true
}
