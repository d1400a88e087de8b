package upkeep

import (
	"math"
	"time"

	"tercet/storage"
)

const (
	spaceInterval = time.Second
	// The disk is also measured each time that this share of the reserve has been written.
	spaceDivisor = 16
)

// space is the last measurement of the disk.
type space struct {
	storage.Space
	// logBytes is the log's WrittenBytes just before it.
	logBytes int64
	checkAt  time.Duration
	checking bool
}

func (k *Keeper) free() int64 { return k.space.Free - (k.Host.Store.Log.Bytes() - k.space.logBytes) }

// Room is how much catching up may write. It may take half of the reserve.
func (k *Keeper) Room() int64 {
	if k.space.Space == (storage.Space{}) {
		return math.MaxInt64 // the disk cannot be measured
	}
	return k.free() - k.space.Reserve/2
}

// Full reports whether the disk has reached its reserve, counting what is on its way there. It stays
// full until a quarter more is free, so that it does not flap.
func (k *Keeper) Full() bool {
	s := &k.space
	free, needed := k.free(), s.Reserve
	if k.stats.Full {
		needed += s.Reserve / 4
	}
	if full := s.Reserve > 0 && free < needed; full != k.stats.Full {
		k.stats.Full = full
		k.Host.SetFull(full)
		if full {
			k.cleaner.again = true
			k.Logger.Error("the disk is full; publishes are refused until topics or log/*.damaged files are "+
				"deleted, or space is added",
				"free_bytes", max(free, 0), "reserve_bytes", s.Reserve)
		} else {
			k.Logger.Info("the disk has room again; publishes are accepted", "free_bytes", free)
		}
	}
	return k.stats.Full
}

// NoteWrites is called as the log grows.
func (k *Keeper) NoteWrites() {
	k.checkSpace()
	k.Full()
}

func (k *Keeper) checkSpace() {
	s := &k.space
	if s.checking || k.Loop.Uptime() < s.checkAt && k.Host.Store.Log.WrittenBytes()-s.logBytes <= s.Reserve/spaceDivisor {
		return
	}
	s.checking, s.checkAt = true, k.Loop.Uptime()+spaceInterval
	logBytes, expected := k.Host.Store.Log.WrittenBytes(), k.free()
	var measured storage.Space
	var err error
	k.offload(func() { measured, err = storage.CheckSpace(k.Dir, k.ReserveBytes, expected) }, func() {
		s.checking = false
		if err != nil {
			k.Logger.Warn("cannot look after the disk's free space", "cause", err)
		}
		if measured != (storage.Space{}) {
			s.Space, s.logBytes, k.stats.FreeBytes = measured, logBytes, measured.Free
			k.stats.TotalBytes, k.stats.ReserveBytes = measured.Total, measured.Reserve
			k.Full()
		}
	})
}
