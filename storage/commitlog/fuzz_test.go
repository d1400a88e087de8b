package commitlog

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"reflect"
	"slices"
	"testing"

	"tercet/storage/disk"
	"tercet/transport/fuzzseed"
)

// A fixedFile can only be read.
type fixedFile struct {
	disk.File
	data []byte
}

func (f fixedFile) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(f.data).ReadAt(p, offset)
}

func (f fixedFile) Size() (int64, error) { return int64(len(f.data)), nil }
func (fixedFile) Close() error           { return nil }

// A fixedDir has the same contents under every name.
type fixedDir struct {
	disk.Dir
	data []byte
}

func (d fixedDir) Open(string) (disk.File, error) { return fixedFile{data: d.data}, nil }

// sampleRecords returns the bytes of three records, of which the second is a copy.
func sampleRecords() (data []byte) {
	for i, body := range []string{"the first body", "", "the last"} {
		header, at := recordHeader{
			bodyCRC: crc32.Checksum([]byte(body), castagnoli), length: uint32(len(body)), kind: 1, index: uint64(i),
			flags: []uint8{0, flagCopy, flagPadded}[i],
		}, len(data)
		data = append(append(data, make([]byte, RecordOverhead)...), body...)
		header.put(data[at:], segmentSeed(1, 2), uint32(at))
	}
	return data
}

// resealRecords makes the headers' checksums true, so that their fields are believed.
func resealRecords(data []byte) []byte {
	data = slices.Clone(data)
	for at := 0; at+RecordOverhead <= len(data); at += RecordOverhead + int(order.Uint32(data[at+8:])) {
		order.PutUint32(data[at:], segmentSeed(1, 2).checksum(data[at:], uint32(at)))
	}
	return data
}

func FuzzScanner(f *testing.F) {
	fuzzseed.Add(f, sampleRecords())
	f.Fuzz(func(t *testing.T, input []byte) {
		scan := func(data []byte, synced int) (records []Record, end uint32, err error) {
			span := scanSpan{segment: 2, synced: uint32(synced)}
			spent := fuzzseed.Allocated(func() {
				end, err = (&scanner{logID: 1}).scan(fixedFile{data: data}, span, func(record Record, place Place) error {
					stated := order.Uint32(data[place.Offset-RecordOverhead+4:])
					if !bytes.Equal(data[place.Offset:][:place.Length], record.Body) || crc32.Checksum(record.Body, castagnoli) != stated {
						t.Fatalf("the record at %+v is not what lies there", place)
					}
					records = append(records, record)
					return nil
				})
			})
			if spent > 1<<20+20*len(data) || err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewerFormat) {
				t.Fatalf("%d bytes took %d to scan, and gave %v", len(data), spent, err)
			}
			return records, end, err
		}
		for _, data := range [][]byte{input, resealRecords(input)} {
			torn, end, err := scan(data, 0)
			if bytes.Equal(data, sampleRecords()) && len(torn) != 2 {
				t.Fatalf("the seed gave %d records, %v", len(torn), err)
			}
			// What may be a torn write is damage once it is known to have been durable.
			durable, _, errDurable := scan(data, len(data))
			if !reflect.DeepEqual(torn, durable) || (errDurable == nil) != (err == nil && int(end) == len(data)) {
				t.Fatalf("unsynced, it ends at %d of %d, %v; synced, it gives %v", end, len(data), err, errDurable)
			}
		}
	})
}

// resealEnvelope fills a block with the bytes, and makes their checksum true.
func resealEnvelope(data []byte) []byte {
	block := make([]byte, blockBytes)
	copy(block, data)
	end := min(envelopeBytes+int(order.Uint16(block[14:])), blockBytes)
	order.PutUint32(block[8:], crc32.Checksum(block[12:end], castagnoli))
	return block
}

func FuzzSuperblock(f *testing.F) {
	good := superblock{Sequence: 8, LogID: 1, Identity: Identity{3, 4}, Boot: 2, Synced: Position{2, 4096}, Flags: flagUnsynced}
	fuzzseed.Add(f, appendEnvelope(nil, superblockMagic, &good))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, data := range [][]byte{input, resealEnvelope(input)} {
			got, err := readSuperblock(fixedDir{data: data})
			if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewerFormat) || errors.Is(err, io.EOF) {
				t.Fatalf("an error of no known kind: %v", err)
			}
			if again, errAgain := readSuperblock(fixedDir{data: got.block()}); err == nil && (again != got || errAgain != nil) {
				t.Fatalf("%+v became %+v, %v", got, again, errAgain)
			}
			// Beside an intact copy, nothing is damage, and nothing older is believed.
			got, err = readSuperblock(fixedDir{data: slices.Concat(good.block(), data)})
			if errors.Is(err, ErrDamaged) || err == nil && got != good && got.Sequence <= good.Sequence {
				t.Fatalf("beside an intact copy: %+v, %v", got, err)
			}
		}
	})
}

func FuzzSegmentHeader(f *testing.F) {
	fuzzseed.Add(f, appendEnvelope(nil, segmentMagic, &segmentHeader{LogID: 1, Number: 2, Boot: 1, First: blockBytes}))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, data := range [][]byte{input, resealEnvelope(input)} {
			r := &recovery{dir: fixedDir{data: data}, stored: superblock{LogID: 1}}
			header, err := r.readHeader(2, make([]byte, blockBytes))
			if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewerFormat) {
				t.Fatalf("an error of no known kind: %v", err)
			}
			fields := appendEnvelope(nil, segmentMagic, &header)[envelopeBytes:]
			if err == nil && (header.LogID != 1 || header.Number != 2 || !bytes.HasPrefix(data[envelopeBytes:], fields)) {
				t.Fatalf("%+v was accepted", header)
			}
		}
	})
}
