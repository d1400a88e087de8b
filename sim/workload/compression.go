package workload

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A codec is a compression, numbered as in a batch's attributes.
type codec int16

const (
	codecNone codec = iota
	codecGzip
	codecSnappy
	codecLZ4
	codecZstd
)

// zstd's state takes longer to set up than a run spends compressing, so all runs share it. Both are safe
// for concurrent use, and their output depends on the input alone.
var (
	zstdEncoder = must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithWindowSize(64<<10), zstd.WithEncoderConcurrency(1)))
	zstdDecoder = must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)))
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

// check is for errors that only a mistake in this package can cause.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// codecs is the encoding state that one run's clients reuse.
type codecs struct {
	// scratch holds a request or a record while it is encoded.
	scratch    []byte
	gzipReader gzip.Reader
	inflated   bytes.Buffer
}

func (*codecs) compress(with codec, data []byte) []byte {
	var out bytes.Buffer
	var writer io.WriteCloser
	switch with {
	case codecSnappy:
		return snappy.Encode(nil, data)
	case codecZstd:
		return zstdEncoder.EncodeAll(data, nil)
	case codecGzip:
		writer = must(gzip.NewWriterLevel(&out, gzip.StatelessCompression))
	case codecLZ4:
		framer := lz4.NewWriter(&out)
		check(framer.Apply(lz4.BlockSizeOption(lz4.Block64Kb)))
		writer = framer
	default:
		return data
	}
	must(writer.Write(data))
	check(writer.Close())
	return out.Bytes()
}

// decompress returns bytes that are valid until its next call.
func (c *codecs) decompress(with codec, data []byte) ([]byte, error) {
	var reader io.Reader
	switch with {
	case codecNone:
		return data, nil
	case codecSnappy:
		return xerial.Decode(data) // framed or not, as compaction may write it
	case codecZstd:
		return zstdDecoder.DecodeAll(data, nil)
	case codecGzip:
		if err := c.gzipReader.Reset(bytes.NewReader(data)); err != nil {
			return nil, err
		}
		reader = &c.gzipReader
	case codecLZ4:
		reader = lz4.NewReader(bytes.NewReader(data))
	default:
		return nil, fmt.Errorf("unknown compression %d", with)
	}
	c.inflated.Reset()
	_, err := c.inflated.ReadFrom(reader)
	return c.inflated.Bytes(), err
}
