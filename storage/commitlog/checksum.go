package commitlog

import "hash/crc32"

// minKnownBytes is where joining a known checksum on costs less than reading the bytes.
const minKnownBytes = 8 << 10

// A Part continues a record's body.
type Part struct {
	Bytes []byte
	// Known, unless it is zero, is how many of the last bytes have the CRC-32C in Checksum. If that is wrong, the
	// record is stored damaged.
	Known    int
	Checksum uint32
}

func (r *Record) checksum() uint32 {
	sum := crc32.Checksum(r.Body, castagnoli)
	for _, part := range r.More {
		if part.Known < minKnownBytes {
			sum = crc32.Update(sum, castagnoli, part.Bytes)
			continue
		}
		sum = crc32.Update(sum, castagnoli, part.Bytes[:len(part.Bytes)-part.Known])
		sum = shift(sum, part.Known) ^ part.Checksum
	}
	return sum
}

// A checksum is a polynomial, with the constant in its top bit. That of two strings end to end is the first's, times x
// for each bit of the second, plus the second's.

// byteShifts[i] is x to the number of bits in 2^i bytes.
var byteShifts = func() (powers [32]uint32) {
	powers[0] = 1 << (31 - 8)
	for i := 1; i < len(powers); i++ {
		powers[i] = multiply(powers[i-1], powers[i-1])
	}
	return powers
}()

func shift(sum uint32, bytes int) uint32 {
	for i := 0; bytes>>i > 0; i++ {
		if bytes>>i&1 != 0 {
			sum = multiply(sum, byteShifts[i])
		}
	}
	return sum
}

// multiply works modulo the Castagnoli polynomial.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
