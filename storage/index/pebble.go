package index

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	defaultCacheBytes = 8 << 20
	memTableBytes     = 4 << 20
	maxOpenTables     = 256
	// pebbleFormat is pinned, so that a newer library does not change the files unasked.
	pebbleFormat = pebble.FormatTableFormatV6
)

// ErrCorrupt reports a store whose own files are damaged or missing.
var ErrCorrupt = errors.New("the index's files are damaged")

// classify adds ErrCorrupt to the errors that mean it.
func classify(err error) error {
	if pebble.IsCorruptionError(err) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EIO) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return err
}

// PebbleOptions configures [OpenPebble].
type PebbleOptions struct {
	// FS is the file system; nil means the real one.
	FS vfs.FS
	// CacheBytes is the size of the block cache; 0 means 8 MiB.
	CacheBytes int64
	// Logger may be nil.
	Logger *slog.Logger
	// Fatal hears of a failure that the store cannot outlive, on any goroutine. It must not
	// return: Pebble would go on to report a failed commit as a success.
	Fatal func(error)
}

// Pebble is the [Store] on disk. A successful open does not show that every key is still there,
// since Pebble takes some damage for a torn write: package storage checks that.
type Pebble struct {
	// mu is held shared by every call and exclusively by Close, as Pebble panics on use after it.
	mu sync.RWMutex
	db *pebble.DB // nil once closed
}

// OpenPebble opens the store in dir, or makes an empty one.
func OpenPebble(dir string, options PebbleOptions) (*Pebble, error) {
	logger := pebbleLogger{
		logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		fatal:  options.Fatal,
	}
	db, err := pebble.Open(dir, &pebble.Options{
		FS:                 cmp.Or(options.FS, vfs.Default),
		CacheSize:          cmp.Or(options.CacheBytes, defaultCacheBytes),
		MemTableSize:       memTableBytes,
		MaxOpenFiles:       maxOpenTables,
		FormatMajorVersion: pebbleFormat,
		Logger:             logger,
		EventListener: &pebble.EventListener{
			// Pebble would retry a failed flush or compaction for ever, without a pause.
			BackgroundError: logger.stop,
			// With this set, a read of a damaged table returns an error and the process lives.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				logger.logger.Error("index file is damaged", "file", info.Path, "error", info.Details)
			},
		},
	})
	if err != nil {
		// Pebble has many words for files that it cannot make sense of. What the system refuses is
		// not their fault, and nor is a later release's format.
		errno, refused := errors.AsType[syscall.Errno](err)
		newer := strings.Contains(err.Error(), "unknown format major version")
		if !refused && !newer || errno == syscall.ENOENT || errno == syscall.EIO {
			err = fmt.Errorf("%w: %w", ErrCorrupt, err)
		}
		return nil, fmt.Errorf("open the index in %s: %w", dir, err)
	}
	if options.FS == nil {
		keepFromOthers(dir)
	}
	return &Pebble{db: db}, nil
}

// keepFromOthers closes the directory to other accounts, as the log's is. Pebble leaves it open, and it holds users' keys.
func keepFromOthers(dir string) {
	if info, err := os.Stat(dir); err == nil {
		_ = os.Chmod(dir, info.Mode()&^0o007) // Some file systems have no modes.
	}
}

// Commit implements [Store].
func (p *Pebble) Commit(batch *Batch) error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.db == nil {
		return fs.ErrClosed
	}
	write := p.db.NewBatch()
	for _, c := range batch.changes {
		var err error
		switch {
		case c.remove:
			err = write.Delete(c.key, nil)
		case c.end != nil:
			err = write.DeleteRange(c.key, c.end, nil)
		default:
			err = write.Set(c.key, c.value, nil)
		}
		if err != nil {
			return errors.Join(err, write.Close())
		}
	}
	return errors.Join(write.Commit(pebble.Sync), write.Close())
}

// Scan implements [Store].
func (p *Pebble) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.db == nil {
		return fs.ErrClosed
	}
	if to != nil && bytes.Compare(from, to) >= 0 {
		return nil
	}
	if len(from) == 0 {
		from = nil // Pebble takes no empty key, even as a bound
	}
	keys, err := p.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return classify(err)
	}
	for valid := keys.First(); valid; valid = keys.Next() {
		value, err := keys.ValueAndErr()
		if err != nil {
			return errors.Join(classify(err), keys.Close())
		}
		if !visit(keys.Key(), value) {
			break
		}
	}
	return classify(keys.Close())
}

// Close waits for the calls in progress. Later calls fail with fs.ErrClosed.
func (p *Pebble) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	db := p.db
	if db == nil {
		return fs.ErrClosed
	}
	p.db = nil
	return db.Close()
}

type pebbleLogger struct {
	logger *slog.Logger
	fatal  func(error)
}

func (l pebbleLogger) Infof(format string, args ...any) {
	l.logger.Debug("index", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error("index", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.stop(fmt.Errorf(format, args...))
}

// stop never returns, even if fatal does.
func (l pebbleLogger) stop(cause error) {
	err := fmt.Errorf("the index failed: %w", classify(cause))
	if l.fatal != nil {
		l.fatal(err)
	}
	panic(err)
}
