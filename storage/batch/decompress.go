package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/golang/snappy"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Codec is a way to compress a batch's records.
type Codec int8

// The codecs, as the attributes number them.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd

	// Zlib is for [Decompress] alone. No batch can name it.
	Zlib Codec = -1
)

// MaxDecompressedBytes is the most that one batch's records may decompress to. It is also the
// largest zstd window, and so admits that codec's highest level.
const MaxDecompressedBytes = 128 << 20

// Decompress expands a message's body, to at most limit bytes, which are good only during the call of use. Call
// it off the loop.
func Decompress(codec Codec, compressed []byte, limit int, use func([]byte)) error {
	d := takeDecompressor()
	defer d.release()
	expanded, err := d.decompress(codec, compressed, limit)
	if err == nil {
		use(expanded)
	}
	return err
}

// Java's snappy library frames its blocks: this magic, two version numbers, then each block after
// its 4-byte length. Other clients send one bare block.
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = 16
)

// maxSnappyRatio is more than a block can expand by: its densest element makes 64 bytes of 3.
const maxSnappyRatio = 22

// A decompressor keeps each codec's state, made on first use, and an output buffer.
type decompressor struct {
	input  bytes.Reader
	output []byte
	limit  int
	zlib   io.ReadCloser
	gzip   *gzip.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
	// cappedZstd stops at its output's capacity.
	cappedZstd *zstd.Decoder
}

// decompress returns bytes that are good until the decompressor is released.
func (d *decompressor) decompress(codec Codec, compressed []byte, limit int) ([]byte, error) {
	d.input.Reset(compressed)
	d.output, d.limit = d.output[:0], limit
	var err error
	switch codec {
	case Gzip:
		err = d.readGzip()
	case Zlib:
		err = d.readZlib()
	case Snappy:
		err = d.readSnappy(compressed)
	case LZ4:
		err = d.readLZ4()
	case Zstd:
		err = d.readZstd(compressed)
	default:
		err = fmt.Errorf("unknown codec %d", codec)
	}
	if err != nil && !errors.Is(err, ErrTooLarge) {
		err = fmt.Errorf("%w: cannot decompress it: %w", ErrInvalid, err)
	}
	return d.output, err
}

func (d *decompressor) readGzip() error {
	if d.gzip == nil {
		d.gzip = new(gzip.Reader)
	}
	if err := d.gzip.Reset(&d.input); err != nil {
		return err
	}
	_, err := io.Copy(d, d.gzip)
	return err
}

func (d *decompressor) readZlib() (err error) {
	if d.zlib == nil {
		d.zlib, err = zlib.NewReader(&d.input)
	} else {
		err = d.zlib.(zlib.Resetter).Reset(&d.input, nil)
	}
	if err == nil {
		_, err = io.Copy(d, d.zlib)
	}
	return err
}

func (d *decompressor) overLimit() error {
	return fmt.Errorf("%w: it decompresses to more than %d MiB", ErrTooLarge, d.limit>>20)
}

func (d *decompressor) readLZ4() error {
	if d.lz4 == nil {
		d.lz4 = lz4.NewReader(nil)
	}
	d.lz4.Reset(&d.input)
	_, err := io.Copy(d, d.lz4)
	return err
}

// readZstd decodes in place, since a stream would first allocate whatever window its header names. A lower limit
// can then be given only as the output's capacity.
func (d *decompressor) readZstd(compressed []byte) (err error) {
	decoder, capped := &d.zstd, d.limit < MaxDecompressedBytes
	if capped {
		decoder = &d.cappedZstd
	}
	if *decoder == nil {
		// With a concurrency of one, the decoder starts no goroutine and needs no Close.
		*decoder, err = zstd.NewReader(nil,
			zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxDecompressedBytes), zstd.WithDecodeAllCapLimit(capped))
		if err != nil {
			return err
		}
	}
	if capped {
		var expanded []byte
		if cap(d.output) < d.limit {
			d.output = make([]byte, 0, d.limit)
		}
		expanded, err = d.cappedZstd.DecodeAll(compressed, d.output[:0:d.limit])
		if err == nil {
			_, err = d.Write(expanded) // it is usually there already
		}
	} else {
		d.output, err = d.zstd.DecodeAll(compressed, d.output)
	}
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return d.overLimit()
	}
	return err
}

func (d *decompressor) readSnappy(compressed []byte) error {
	if len(compressed) < xerialHeaderSize || string(compressed[:len(xerialMagic)]) != xerialMagic {
		return d.readSnappyBlock(compressed)
	}
	for rest := compressed[xerialHeaderSize:]; len(rest) > 0; {
		if len(rest) < 4 || uint64(binary.BigEndian.Uint32(rest)) > uint64(len(rest)-4) {
			return io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(rest))
		if err := d.readSnappyBlock(rest[4:end]); err != nil {
			return err
		}
		rest = rest[end:]
	}
	return nil
}

// readSnappyBlock uses the reference decoder because klauspost's also accepts S2 blocks, which
// consumers could not read.
func (d *decompressor) readSnappyBlock(block []byte) error {
	size, err := snappy.DecodedLen(block)
	if err != nil {
		return err
	}
	if size <= d.limit && size > maxSnappyRatio*len(block) {
		return snappy.ErrCorrupt
	}
	room, err := d.extend(size)
	if err != nil {
		return err
	}
	_, err = snappy.Decode(room, block)
	return err
}

// Write collects the output of the streaming codecs.
func (d *decompressor) Write(chunk []byte) (int, error) {
	room, err := d.extend(len(chunk))
	return copy(room, chunk), err
}

// extend lengthens the output, within the limit, and returns the new part.
func (d *decompressor) extend(size int) ([]byte, error) {
	used := len(d.output)
	if size > d.limit-used {
		return nil, d.overLimit()
	}
	if size > cap(d.output)-used {
		d.output = slices.Grow(d.output, min(max(size, used), d.limit-used))
	}
	d.output = d.output[:used+size]
	return d.output[used:], nil
}
