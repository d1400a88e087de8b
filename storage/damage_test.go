package storage_test

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/storage"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

const superblockFile = "SUPERBLOCK"

func headerOf(p placed) uint32 { return p.place.Offset - commitlog.RecordOverhead }

func wantDamage(t rapid.TB, err error, file string, offset uint32) {
	t.Helper()
	var damage *commitlog.DamageError
	if !errors.Is(err, commitlog.ErrDamaged) || !errors.As(err, &damage) ||
		damage.File != file || damage.Offset != offset || !strings.Contains(err.Error(), file) {
		t.Fatalf("got %v, want damage in %s at offset %d", err, file, offset)
	}
}

func wantError(t *testing.T, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want %q and %q", err, kind, words)
	}
}

// threeSegments leaves a log whose superblock is up to date, without a clean stop.
func threeSegments(r *rig) (records []placed) {
	r.options.SegmentBytes = 4 * block
	must(r.t, r.start())
	for range 5 {
		records = append(records, r.flush(100, 0, 5000)...)
	}
	r.wait(50 * time.Millisecond)
	r.host.LosePower()
	if span := records[len(records)-1].place.Segment - records[0].place.Segment; span != 2 {
		r.t.Fatalf("the records lie in %d segments", span+1)
	}
	return records
}

func TestAnyFlippedRecordByteIsDamage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, 1)
		records := threeSegments(r)
		victim := records[rapid.IntRange(0, len(records)-1).Draw(t, "victim")]
		file := segmentFile(victim.place.Segment)
		last := victim.place.Offset + victim.place.Length - 1
		offset := rapid.Uint32Range(headerOf(victim), last).Draw(t, "offset")
		r.flip(file, offset)
		wantDamage(t, r.start(), file, headerOf(victim))

		// The refusal changed nothing, so mending the byte brings everything back.
		r.process.Crash()
		r.flip(file, offset)
		must(t, r.start())
		r.wantReplayed(records)
	})
}

func TestAnyCutIsDamage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, 1)
		records := threeSegments(r)
		victim := records[rapid.IntRange(0, len(records)-1).Draw(t, "victim")]
		size := rapid.Uint32Range(0, victim.place.Offset+victim.place.Length-1).Draw(t, "size")
		file := segmentFile(victim.place.Segment)
		r.edit(file, func(data []byte) []byte { return data[:size] })
		wantDamage(t, r.start(), file, size)
	})
}

func TestLostOrMisplacedFilesAreDamage(t *testing.T) {
	for nth := range uint64(3) {
		for name, harm := range map[string]func(r *rig, file, other string){
			"missing":    func(r *rig, file, _ string) { must(t, r.disk.Remove(file)) },
			"bad header": func(r *rig, file, _ string) { r.flip(file, 41) },
			"replaced": func(r *rig, file, other string) {
				r.edit(file, func([]byte) []byte { return r.read(other) })
			},
		} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t, 1)
				first := threeSegments(r)[0].place.Segment
				harm(r, segmentFile(first+nth), segmentFile(first+(nth+1)%3))
				wantDamage(t, r.start(), segmentFile(first+nth), 0)
			})
		}
	}
}

func TestLossOfABootsEmptySegmentIsDamage(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	file := segmentFile(r.append(1)[0].place.Segment)
	r.host.LosePower()
	must(t, r.disk.Remove(file))
	wantDamage(t, r.start(), file, 0)
}

func TestMisdirectedBlockIsDamage(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	first, second := r.flush(10)[0], r.flush(10)[0]
	r.stop()
	file := segmentFile(first.place.Segment)
	r.edit(file, func(data []byte) []byte {
		copy(data[headerOf(second):], data[headerOf(first):][:block])
		return data
	})
	wantDamage(t, r.start(), file, headerOf(second))
}

func TestLaterRecordsExposeDamageThatTheSuperblockHasNotCovered(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	victim := r.flush(10, 3*block)[0]
	r.flush(10)
	r.host.LosePower()
	file := segmentFile(victim.place.Segment)
	r.flip(file, headerOf(victim))
	wantDamage(t, r.start(), file, headerOf(victim))
}

func TestDroppedRecordsStayDropped(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	kept, torn := r.flush(10), r.flush(10, 2*block, 10)
	r.process.Crash()
	file := segmentFile(torn[0].place.Segment)
	r.flip(file, torn[0].place.Offset)
	must(t, r.start())
	r.wantReplayed(kept)

	r.host.LosePower()
	r.flip(file, torn[0].place.Offset)
	must(t, r.start())
	r.wantReplayed(kept)
}

func TestReadErrorIsNotTakenForATornWrite(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	r.flush(10)
	r.process.Crash()
	reads := 0
	r.disk.before = func(operation, name string) error {
		if operation == "read" && name != superblockFile {
			if reads++; reads > 1 { // past the header
				return syscall.EIO
			}
		}
		return nil
	}
	wantError(t, r.start(), commitlog.ErrDamaged, syscall.EIO.Error())
}

func TestDamageBeforeTheCheckpointIsOnlyAHole(t *testing.T) {
	r := newRig(t, 1)
	records := threeSegments(r)
	must(t, r.start())
	r.checkpoint()
	r.stop()
	missing, flipped, intact := records[0], records[12], records[14]
	must(t, r.disk.Remove(segmentFile(missing.place.Segment)))
	r.flip(segmentFile(flipped.place.Segment), flipped.place.Offset)
	must(t, r.start())

	wantStored(t, r.store.Log, []placed{intact})
	for _, hole := range []placed{missing, flipped} {
		_, err := r.store.Log.ReadRecords([]commitlog.Place{intact.place, hole.place})
		wantDamage(t, err, segmentFile(hole.place.Segment), headerOf(hole))
	}
}

func TestEitherSuperblockCopySuffices(t *testing.T) {
	for _, offset := range []uint32{20, block + 20} {
		r := newRig(t, 1)
		must(t, r.start())
		records, boot := r.flush(10), r.store.Log.Boot()
		r.stop()
		r.flip(superblockFile, offset)

		file := segmentFile(records[0].place.Segment)
		r.flip(file, records[0].place.Offset)
		wantDamage(t, r.start(), file, headerOf(records[0]))
		r.process.Crash()
		r.flip(file, records[0].place.Offset)

		must(t, r.start())
		if r.wantReplayed(records); r.store.Log.Boot() != boot+1 {
			t.Errorf("boot %d follows boot %d", r.store.Log.Boot(), boot)
		}
	}
}

func TestLostSuperblockIsDamage(t *testing.T) {
	r := newRig(t, 1)
	threeSegments(r)
	r.flip(superblockFile, 20)
	r.flip(superblockFile, block+20)
	wantDamage(t, r.start(), superblockFile, 0)
	r.process.Crash()
	must(t, r.disk.Remove(superblockFile))
	wantDamage(t, r.start(), superblockFile, 0)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// editEnvelope sets a byte of the file's first envelope, as another release would have written it.
func (r *rig) editEnvelope(name string, offset int, value byte) {
	r.edit(name, func(data []byte) []byte {
		data[offset] = value
		end := 16 + binary.LittleEndian.Uint16(data[14:])
		binary.LittleEndian.PutUint32(data[8:], crc32.Checksum(data[12:end], castagnoli))
		return data
	})
}

// editHeader does the same for a record's header, by the rules of docs/storage.md.
func (r *rig) editHeader(p placed, offset int, value byte) {
	r.edit(segmentFile(p.place.Segment), func(data []byte) []byte {
		header := data[headerOf(p):p.place.Offset]
		header[offset] = value
		seed := crc32.Checksum(data[16:32], castagnoli) ^ headerOf(p)
		binary.LittleEndian.PutUint32(header, crc32.Update(seed, castagnoli, header[4:]))
		return data
	})
}

func TestNewerFormatsAreRefused(t *testing.T) {
	for words, change := range map[string]func(*rig, placed){
		"Tercet: it has format version 2": func(r *rig, _ placed) { r.editEnvelope(superblockFile, 12, 2) },
		"version 3, and this release reads version 1": func(r *rig, p placed) {
			r.editEnvelope(segmentFile(p.place.Segment), 12, 3)
		},
		"unknown flags 0x4": func(r *rig, _ placed) {
			r.editEnvelope(superblockFile, 76, 4)
			r.flip(superblockFile, block)
		},
		"kind 128":  func(r *rig, p placed) { r.editHeader(p, 12, 128) },
		"flags 0x4": func(r *rig, p placed) { r.editHeader(p, 13, 4) },
	} {
		r := newRig(t, 1)
		change(r, threeSegments(r)[0])
		wantError(t, r.start(), commitlog.ErrNewerFormat, words)
	}
}

func TestCopiesAreReadButNotReplayed(t *testing.T) {
	r := newRig(t, 1)
	records := threeSegments(r)
	r.editHeader(records[0], 13, 2)
	must(t, r.start())
	r.wantReplayed(records[1:])
	wantStored(t, r.store.Log, records)
}

func checkpointKey(number uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte("\x00c"), number)
}

func TestLostIndexKeysAreFound(t *testing.T) {
	for words, key := range map[string][]byte{
		"its oldest key is gone":                      []byte("\x00a"),
		"1 to 4, but has 3 of them, from 2":           checkpointKey(1),
		"1 to 4, but has 3 of them, from 1":           checkpointKey(3),
		"3, but the commit log knows of checkpoint 4": checkpointKey(4),
	} {
		r := newRig(t, 1)
		must(t, r.start())
		for range 3 {
			r.checkpoint()
		}
		r.wait(50 * time.Millisecond)
		r.host.LosePower()
		var loss index.Batch
		loss.Delete(key)
		must(t, r.index.Commit(&loss))
		wantError(t, r.start(), storage.ErrIndexDamaged, words)
	}
}

func TestLogAndIndexNeedEachOther(t *testing.T) {
	started := func(incarnation uint32) *rig {
		r := newRig(t, 1)
		r.options.Fresh.Incarnation = incarnation
		must(t, r.start())
		r.host.LosePower()
		return r
	}
	r := started(1)
	own := r.index
	r.index = index.NewMemory()
	wantError(t, r.start(), storage.ErrIndexDamaged, "its index is missing")

	r.process.Crash()
	r.index = started(2).index
	wantError(t, r.start(), storage.ErrIndexDamaged, "belongs to another commit log")

	r = newRig(t, 1)
	r.index = own
	wantError(t, r.start(), commitlog.ErrDamaged, "its commit log is missing")
	if _, err := r.disk.Open(superblockFile); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a new log was made beside the old index: %v", err)
	}
}

func TestLogRestoredFromBeforeTheCheckpointIsDamage(t *testing.T) {
	r := newRig(t, 1)
	must(t, r.start())
	file := segmentFile(r.flush(10)[0].place.Segment)
	oldSuperblock, oldSegment := r.read(superblockFile), r.read(file)
	r.flush(10)
	r.checkpoint()
	r.stop()
	r.edit(superblockFile, func([]byte) []byte { return oldSuperblock })
	r.edit(file, func([]byte) []byte { return oldSegment })
	wantDamage(t, r.start(), file, uint32(len(oldSegment)))
}
