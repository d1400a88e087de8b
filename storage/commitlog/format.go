package commitlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
)

const (
	formatVersion = 1
	// blockBytes is the unit that a power loss may tear. Every write ends on a multiple of it.
	blockBytes = 4096

	segmentSuffix = ".log"
	// draftSuffix marks a file whose first write may not be durable yet.
	draftSuffix = ".tmp"
)

var (
	// ErrDamaged reports that bytes which were once durable are wrong or gone.
	ErrDamaged = errors.New("the commit log is damaged")
	// ErrNewerFormat reports files that only a later release can read.
	ErrNewerFormat = errors.New("the commit log was written by a newer release of Tercet")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	order      = binary.LittleEndian
	zeros      [blockBytes]byte
)

// A DamageError says where the log is damaged. It matches [ErrDamaged].
type DamageError struct {
	File   string
	Offset uint32
	Cause  error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%v: %s at offset %d: %v", ErrDamaged, e.File, e.Offset, e.Cause)
}

// Unwrap returns [ErrDamaged] and the cause.
func (e *DamageError) Unwrap() []error { return []error{ErrDamaged, e.Cause} }

// The causes of damage, other than a read that fails.
var (
	errMissing   = errors.New("the file is missing")
	errCut       = errors.New("the file ends too early")
	errBadHeader = errors.New("a header fails its checksum")
	errBadBody   = errors.New("a record's body fails its checksum")
	errForeign   = errors.New("the file belongs to another log, or has the wrong name")
	errBadPlace  = errors.New("no record's body has this place")
)

func damageAt(at Position, cause error) error {
	return &DamageError{File: segmentName(at.Segment), Offset: at.Offset, Cause: cause}
}

func segmentName(number uint64) string { return fmt.Sprintf("%016d%s", number, segmentSuffix) }

func parseSegmentName(name string) (number uint64, ok bool) {
	digits, ok := strings.CutSuffix(name, segmentSuffix)
	if !ok || len(digits) != 16 {
		return 0, false
	}
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, err == nil
}

func alignUp(offset uint32) uint32 { return (offset + blockBytes - 1) &^ (blockBytes - 1) }

// An envelope wraps a superblock or a segment header. It is the same in every format version, so
// that a newer version can be told from damage. Integers are little-endian, here and throughout.
//
//	0       8        12        14       16
//	| magic | CRC32C | version | length | fields ... |
//
// The checksum covers what follows it, and length counts the fields.
const envelopeBytes = 16

func appendEnvelope(buf []byte, magic string, fields any) []byte {
	start := len(buf)
	buf = append(buf, magic...)
	buf = order.AppendUint32(buf, 0)
	buf = order.AppendUint16(buf, formatVersion)
	buf = order.AppendUint16(buf, uint16(binary.Size(fields)))
	buf, err := binary.Append(buf, order, fields)
	if err != nil {
		panic(fmt.Sprintf("commitlog: %T has no fixed size: %v", fields, err))
	}
	order.PutUint32(buf[start+8:], crc32.Checksum(buf[start+12:], castagnoli))
	return buf
}

// openEnvelope decodes the envelope at the front of buf. It fails with errBadHeader or ErrNewerFormat.
func openEnvelope(buf []byte, magic string, fields any) error {
	if len(buf) < envelopeBytes || string(buf[:8]) != magic {
		return errBadHeader
	}
	end := envelopeBytes + int(order.Uint16(buf[14:]))
	if end > len(buf) || order.Uint32(buf[8:]) != crc32.Checksum(buf[12:end], castagnoli) {
		return errBadHeader
	}
	if version := order.Uint16(buf[12:]); version != formatVersion {
		return fmt.Errorf("%w: it has format version %d, and this release reads version %d",
			ErrNewerFormat, version, formatVersion)
	}
	if _, err := binary.Decode(buf[envelopeBytes:end], order, fields); err != nil {
		return errBadHeader
	}
	return nil
}

const (
	segmentMagic = "TRCT-SEG"
	// segmentHeaderBytes is the size of a segmentHeader in its envelope.
	segmentHeaderBytes = 56
)

// A segmentHeader opens each segment.
//
//	16       24       32     40                 48                52      56
//	| log id | number | boot | previous segment | previous offset | first |
type segmentHeader struct {
	LogID  uint64
	Number uint64
	Boot   uint64
	// Previous is where the log ended before this segment. All of it was durable before this
	// segment had its name, and whatever lies after it in that file is void.
	Previous Position
	// First is the offset of the first record.
	First uint32
}

// RecordOverhead is how many bytes the log stores before each body.
const RecordOverhead = 40

const (
	// flagPadded says that the next record starts at the next multiple of blockBytes.
	flagPadded = 1 << iota
	// flagCopy marks a body that was moved or repaired. It is read by its place, never replayed.
	flagCopy

	knownFlags = flagPadded | flagCopy
	// firstOwnKind starts the kinds that are kept for the log itself.
	firstOwnKind = 128
)

// A recordHeader precedes each body.
//
//	0            4          8        12     13      14     16      20       24     32      40
//	| header CRC | body CRC | length | kind | flags | zero | shard | synced | term | index |
//
// The header's checksum covers the rest of the header and is seeded with the record's position, so
// stale and misdirected bytes fail it. It stands apart from the body's, so a record whose body is
// damaged can still be named and stepped over.
type recordHeader struct {
	bodyCRC uint32
	length  uint32
	kind    uint8
	flags   uint8
	shard   uint32
	// synced is how much of this segment was durable when the record was written.
	synced uint32
	term   uint64
	index  uint64
}

// A seed ties checksums to one segment of one log.
type seed uint32

func segmentSeed(logID, segment uint64) seed {
	var buf [16]byte
	order.PutUint64(buf[:], logID)
	order.PutUint64(buf[8:], segment)
	return seed(crc32.Checksum(buf[:], castagnoli))
}

func (s seed) checksum(header []byte, offset uint32) uint32 {
	return crc32.Update(uint32(s)^offset, castagnoli, header[4:RecordOverhead])
}

// put encodes the header of the record that starts at offset.
func (h recordHeader) put(buf []byte, s seed, offset uint32) {
	order.PutUint32(buf[4:], h.bodyCRC)
	order.PutUint32(buf[8:], h.length)
	buf[12], buf[13], buf[14], buf[15] = h.kind, h.flags, 0, 0
	order.PutUint32(buf[16:], h.shard)
	order.PutUint32(buf[20:], h.synced)
	order.PutUint64(buf[24:], h.term)
	order.PutUint64(buf[32:], h.index)
	order.PutUint32(buf, s.checksum(buf, offset))
}

// parseRecordHeader reports false unless buf starts with a header that was written at offset.
func parseRecordHeader(buf []byte, s seed, offset uint32) (recordHeader, bool) {
	// Kind 0 is never written, so that zeros cannot pass for a header whatever the seed.
	if buf[12] == 0 || order.Uint32(buf) != s.checksum(buf, offset) {
		return recordHeader{}, false
	}
	h := recordHeader{
		bodyCRC: order.Uint32(buf[4:]),
		length:  order.Uint32(buf[8:]),
		kind:    buf[12],
		flags:   buf[13],
		shard:   order.Uint32(buf[16:]),
		synced:  order.Uint32(buf[20:]),
		term:    order.Uint64(buf[24:]),
		index:   order.Uint64(buf[32:]),
	}
	return h, h.length <= MaxBodyBytes
}

// record joins the header to its body, and reports whether the body is intact.
func (h recordHeader) record(body []byte) (Record, bool) {
	record := Record{Kind: h.kind, Shard: h.shard, Term: h.term, Index: h.index, Body: body}
	return record, record.checksum() == h.bodyCRC
}
