package world

import (
	"bytes"
	"fmt"
)

// ledgerLag is how many syncs of the ledger must follow a write before damage may strike it. The first may
// have been prepared too early, and the newest copy may itself be damaged.
const ledgerLag = 3

// noteLedgerSync moves up what damage may strike. Until a log has recorded how far it is durable, damage
// to its end cannot be told from a torn write, which no design can mend.
func (d *Disk) noteLedgerSync() {
	for _, name := range d.sortedNames() {
		n := d.names[name]
		copy(n.vouched[:], n.vouched[1:])
		n.vouched[ledgerLag-1] = n.syncedEnd
	}
}

// A spot is a page that holds something, and may be damaged.
type spot struct {
	name  string
	inode *inode
	page  int
}

func (s spot) String() string { return fmt.Sprintf("%s, page %d", s.name, s.page) }

// drawSpot favours neither old files nor new: half of its draws are from the last few pages written.
func (d *Disk) drawSpot() (s spot, found bool) {
	var spots []spot
	for _, name := range d.sortedNames() {
		n := d.names[name]
		for page := range min(len(n.pages), int(n.vouched[0]/pageSize)) {
			if len(n.pages[page]) > 0 {
				spots = append(spots, spot{name: name, inode: n, page: page})
			}
		}
	}
	if len(spots) == 0 {
		return spot{}, false
	}
	if d.world.chance(0.5) {
		spots = spots[max(len(spots)-32, 0):]
	}
	return spots[d.world.rand.IntN(len(spots))], true
}

// Each kind of damage says what it harmed, or returns "" if there was nothing. Pages of a log are written
// once, so harming one afterwards leaves what a faulty write would have.

// FlipBit changes one bit of some file.
func (d *Disk) FlipBit() string {
	s, found := d.drawSpot()
	if !found {
		return ""
	}
	data := s.inode.pages[s.page]
	at := d.world.rand.IntN(max(len(bytes.TrimRight(data, "\x00")), 1))
	data[at] ^= 1 << d.world.rand.IntN(8)
	return fmt.Sprintf("%v, byte %d", s, at)
}

// LoseWrite empties a page, as if the disk had only pretended to write it.
func (d *Disk) LoseWrite() string {
	s, found := d.drawSpot()
	if !found {
		return ""
	}
	s.inode.pages[s.page] = nil
	return s.String()
}

// MisdirectWrite moves a page over another.
func (d *Disk) MisdirectWrite() string {
	from, found := d.drawSpot()
	to, _ := d.drawSpot()
	if !found || from == to {
		return ""
	}
	to.inode.pages[to.page], from.inode.pages[from.page] = from.inode.pages[from.page], nil
	return fmt.Sprintf("%v went to %v", from, to)
}

// CutFile truncates a file.
func (d *Disk) CutFile() string {
	s, found := d.drawSpot()
	if !found {
		return ""
	}
	size := int64(s.page*pageSize + d.world.rand.IntN(len(s.inode.pages[s.page])))
	s.inode.truncate(size)
	s.inode.syncedSize, s.inode.unsynced, s.inode.synced = size, nil, s.inode.synced+len(s.inode.unsynced)
	return fmt.Sprintf("%s to %d bytes", s.name, size)
}

// DeleteFile removes a file for good. A process that has it open goes on writing to it.
func (d *Disk) DeleteFile() string {
	s, found := d.drawSpot()
	if !found {
		return ""
	}
	d.change(nameChange{from: s.name, inode: s.inode})
	delete(d.durable, s.name)
	return s.name
}

// Wipe removes every file. No process may be running.
func (d *Disk) Wipe() {
	d.synced += len(d.unsynced)
	d.names, d.sorted, d.durable, d.unsynced = map[string]*inode{}, nil, map[string]*inode{}, nil
}
