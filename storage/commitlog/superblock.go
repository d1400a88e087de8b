package commitlog

import (
	"errors"
	"fmt"
	"io"

	"tercet/storage/disk"
	"tercet/transport/failpoint"
)

const (
	superblockName  = "SUPERBLOCK"
	superblockMagic = "TRCT-SUP"
)

const (
	// flagUnsynced is set from the start of a boot that acknowledges before it syncs, until a clean stop.
	flagUnsynced = 1
	// flagUpgraded stays for ever. The first release does not know it, and so stops before it writes anything.
	flagUpgraded = 2
)

// An Identity says whose log this is.
type Identity struct {
	NodeID      int32
	Incarnation uint32
}

// A superblock is what the log knows about itself apart from its segments. Its file has two
// blocks, each with one copy in an envelope. They are overwritten in turn, with a sync between, so
// a power loss can tear only the older.
//
//	16         24       32     36            40     48        56       68           76      80
//	| sequence | log id | node | incarnation | boot | claimed | synced | checkpoint | flags |
type superblock struct {
	// Sequence rises with every write. Its lowest bit chooses the block.
	Sequence uint64
	// LogID is drawn from the first identity, and outlasts a change of incarnation.
	LogID    uint64
	Identity Identity
	Boot     uint64
	// Claimed is the number of this boot's first segment, stored before that segment is made.
	Claimed uint64
	// Synced is never ahead of what is durable.
	Synced Position
	// Checkpoint is never ahead of the index.
	Checkpoint uint64
	// Flags mark conditions that recovery must act on. One that is unknown is refused.
	Flags uint32
}

func (s *superblock) block() []byte {
	return appendEnvelope(make([]byte, 0, blockBytes), superblockMagic, s)[:blockBytes]
}

func createSuperblock(dir disk.Dir, identity Identity) (superblock, error) {
	first := superblock{
		LogID:    uint64(uint32(identity.NodeID))<<32 | uint64(identity.Incarnation),
		Identity: identity,
	}
	second := first
	second.Sequence++
	file, err := dir.Create(superblockName + draftSuffix)
	if err != nil {
		return second, err
	}
	if err = file.WriteAt(append(first.block(), second.block()...), 0); err == nil {
		err = publish(dir, file, superblockName)
	}
	return second, errors.Join(err, file.Close())
}

// publish gives a draft its name, so that no file is ever seen without its first write.
func publish(dir disk.Dir, draft disk.File, name string) error {
	if err := draft.Sync(); err != nil {
		return err
	}
	if err := dir.Rename(name+draftSuffix, name); err != nil {
		return err
	}
	failpoint.Crash("segment-renamed")
	if failpoint.Bug("skip-directory-sync") {
		return nil
	}
	return dir.Sync()
}

// Owner reads a log's identity, and changes nothing. It blocks.
func Owner(dir disk.Dir) (Identity, error) {
	stored, err := readSuperblock(dir)
	return stored.Identity, err
}

// readSuperblock returns the newest intact copy.
func readSuperblock(dir disk.Dir) (superblock, error) {
	file, err := dir.Open(superblockName)
	if err != nil {
		return superblock{}, err
	}
	defer file.Close()
	var newest superblock
	var found bool
	var cause error
	buf := make([]byte, blockBytes)
	for slot := range int64(2) {
		var candidate superblock
		n, err := file.ReadAt(buf, slot*blockBytes)
		if err == nil || errors.Is(err, io.EOF) {
			err = openEnvelope(buf[:n], superblockMagic, &candidate)
		}
		switch {
		case errors.Is(err, ErrNewerFormat):
			return superblock{}, err
		case err != nil:
			cause = err
		case !found || candidate.Sequence > newest.Sequence:
			newest, found = candidate, true
		}
	}
	if !found {
		cause = fmt.Errorf("no copy is intact: %w", cause)
		return superblock{}, &DamageError{File: superblockName, Cause: cause}
	}
	if newest.Flags&^(flagUnsynced|flagUpgraded) != 0 {
		return superblock{}, fmt.Errorf("%w: it has the unknown flags %#x", ErrNewerFormat, newest.Flags)
	}
	return newest, nil
}

// A superblockFile updates the superblock, off the loop and one call at a time.
type superblockFile struct {
	file   disk.File
	stored superblock
	buf    []byte
}

func openSuperblockFile(dir disk.Dir, stored superblock) (*superblockFile, error) {
	file, err := dir.Open(superblockName)
	if err != nil {
		return nil, err
	}
	// The last process may have died with one copy unsynced, and the next write is to the other.
	if err := file.Sync(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &superblockFile{file: file, stored: stored, buf: make([]byte, blockBytes)}, nil
}

func (f *superblockFile) write(synced Position, checkpoint uint64) error {
	f.stored.Sequence++
	f.stored.Synced, f.stored.Checkpoint = synced, checkpoint
	block := appendEnvelope(f.buf[:0], superblockMagic, &f.stored)[:blockBytes]
	if err := f.file.WriteAt(block, int64(f.stored.Sequence%2)*blockBytes); err != nil {
		return err
	}
	return f.file.Sync()
}
