package broker

import (
	"cmp"
	"slices"

	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// GuestPrefix and a group's name make the name in [Broker.Presence] under which its guests are known. While
// there are any, the group takes no members.
const GuestPrefix = "guest/"

// A Group is a consumer group as its guests use it, through any node. See the methods of [group.Coordinator].
// Each call follows the coordinator for a few seconds, and then fails with an error that [IsTransient].
//
// The calls' arguments and results are: name | client | sequence | count | (partition | offset | metadata)...
type Group struct {
	broker *Broker
	name   string
}

// Group returns the group of a name that passes [group.CheckName].
func (b *Broker) Group(name string) Group { return Group{broker: b, name: name} }

// groupArgs is what any of those calls takes, or gives.
type groupArgs struct {
	name    string
	holder  group.Holder
	offsets []group.Offset
}

func (a groupArgs) encode() []byte {
	var w codec.Writer
	w.Text(a.name)
	w.Text(a.holder.Client)
	w.Int(int64(a.holder.Sequence))
	w.Count(len(a.offsets))
	for _, o := range a.offsets {
		w.Uint(uint64(o.Partition))
		w.Int(o.Offset)
		w.Text(o.Metadata)
	}
	return w.Buf
}

func decodeGroupArgs(r *codec.Reader) groupArgs {
	a := groupArgs{name: r.Text(), holder: group.Holder{Client: r.Text(), Sequence: int32(r.Int())}}
	for count := r.Count(); count > 0 && r.Err() == nil; count-- {
		a.offsets = append(a.offsets, group.Offset{Partition: controller.PartitionID(r.Uint()), Offset: r.Int(), Metadata: r.Text()})
	}
	return a
}

func atPartitions(ids []controller.PartitionID) []group.Offset {
	offsets := make([]group.Offset, len(ids))
	for i, id := range ids {
		offsets[i].Partition = id
	}
	return offsets
}

func partitionsOf(offsets []group.Offset) []controller.PartitionID {
	ids := make([]controller.PartitionID, len(offsets))
	for i, o := range offsets {
		ids[i] = o.Partition
	}
	return ids
}

func (g Group) call(p Procedure, args groupArgs, done func([]group.Offset, error)) {
	args.name = g.name
	g.broker.callLeader(g.broker.metadata.HomeOf(g.name), p, args.encode(), shard.FailoverPatience, func(r *codec.Reader, err error) {
		done(decodeGroupArgs(r).offsets, cmp.Or(err, r.Err()))
	})
}

func (g Group) order(p Procedure, args groupArgs, done func(error)) {
	g.call(p, args, func(_ []group.Offset, err error) { done(err) })
}

// Admit must succeed before a guest is entered under [GuestPrefix].
func (g Group) Admit(done func(error)) { g.order(procAdmit, groupArgs{}, done) }

// Delete removes the group's offsets, unless it is in use.
func (g Group) Delete(done func(error)) { g.order(procDeleteGroup, groupArgs{}, done) }

// Offsets returns those that the group has for the partitions, or for nil all of them.
func (g Group) Offsets(partitions []controller.PartitionID, done func([]group.Offset, error)) {
	g.call(procOffsets, groupArgs{offsets: atPartitions(partitions)}, done)
}

// Commit stores offsets. Like Reset and Resume, it returns what the group then has for their partitions.
func (g Group) Commit(offsets []group.Offset, done func([]group.Offset, error)) {
	g.call(procCommit, groupArgs{offsets: offsets}, done)
}

// Reset moves offsets under the guests, and tells their nodes. One that misses that learns it from their next commits.
func (g Group) Reset(offsets []group.Offset, done func([]group.Offset, error)) {
	var notice codec.Writer
	notice.Text(g.name)
	for _, o := range offsets {
		notice.Uint(uint64(o.Partition))
	}
	g.call(procReset, groupArgs{offsets: offsets}, func(stored []group.Offset, err error) {
		for _, node := range g.broker.Nodes() {
			if err == nil && (node.ID != g.broker.NodeID() || g.broker.handlers[ProcNoteReset] != nil) {
				g.broker.Call(node.ID, ProcNoteReset, notice.Buf, callTimeout, func([]byte, error) {})
			}
		}
		done(stored, err)
	})
}

// Resume says where guests are reading, after a reset.
func (g Group) Resume(offsets []group.Offset, done func([]group.Offset, error)) {
	g.call(procResume, groupArgs{offsets: offsets}, done)
}

// Lock returns those of the partitions that the client now holds.
func (g Group) Lock(by group.Holder, partitions []controller.PartitionID, done func([]controller.PartitionID, error)) {
	g.call(procLock, groupArgs{holder: by, offsets: atPartitions(partitions)}, func(held []group.Offset, err error) {
		done(partitionsOf(held), err)
	})
}

// Unlock gives partitions up.
func (g Group) Unlock(by group.Holder, partitions []controller.PartitionID, done func(error)) {
	g.order(procUnlock, groupArgs{holder: by, offsets: atPartitions(partitions)}, done)
}

// HasLocks reports whether any client holds one.
func (g Group) HasLocks(done func(bool, error)) {
	g.call(procHasLocks, groupArgs{}, func(one []group.Offset, err error) { done(len(one) > 0, err) })
}

// Readers lists, by name, the groups that have an offset in the topic.
func (b *Broker) Readers(topic *controller.Topic, done func([]string, error)) {
	var args groupArgs
	for _, p := range topic.Partitions {
		args.offsets = append(args.offsets, group.Offset{Partition: p.ID})
	}
	var names []string
	var failure error
	unanswered := len(b.metadata.Homes())
	for _, home := range b.metadata.Homes() {
		b.callLeader(home.ID, procReaders, append(numbers(int64(home.ID)).Buf, args.encode()...), shard.FailoverPatience,
			func(r *codec.Reader, err error) {
				for failure = cmp.Or(failure, err); r.Len() > 0; {
					names = append(names, r.Text())
				}
				if unanswered--; unanswered == 0 {
					slices.Sort(names)
					done(names, failure)
				}
			})
	}
}

func (b *Broker) serveReaders(_ int32, args []byte, reply func([]byte, error)) {
	r := codec.NewReader(args)
	led := b.led[shard.ID(r.Int())]
	if led == nil || led.coordinator == nil {
		reply(nil, group.ErrNotCoordinator)
		return
	}
	led.coordinator.Readers(partitionsOf(decodeGroupArgs(r).offsets), func(names []string, err error) {
		var w codec.Writer
		for _, name := range names {
			w.Text(name)
		}
		reply(w.Buf, err)
	})
}

// A groupCall is one of a [Group]'s, at the coordinator.
type groupCall struct {
	groupArgs
	*group.Coordinator
	reply func([]byte, error)
}

func (c groupCall) answer(offsets []group.Offset, err error) {
	c.reply(groupArgs{offsets: offsets}.encode(), err)
}

func (c groupCall) finish(err error) { c.answer(nil, err) }

// report answers with the stored offsets of the partitions that were named, or else with all.
func (c groupCall) report(stored group.Offsets, err error) {
	var found []group.Offset
	for _, wanted := range c.offsets {
		if o, has := stored.Get(wanted.Partition); has {
			found = append(found, o)
		}
	}
	if len(c.offsets) == 0 {
		found = stored.All()
	}
	for i, o := range found {
		if !o.WasReset() {
			found[i].Metadata = "" // a member's, which could make the answer too large
		}
	}
	c.answer(found, err)
}

func (b *Broker) handleGuests() {
	handle := func(p Procedure, serve func(groupCall)) {
		b.Handle(p, func(_ int32, encoded []byte, reply func([]byte, error)) {
			r := codec.NewReader(encoded)
			args := decodeGroupArgs(r)
			coordinator, err := b.Coordinator(args.name)
			if err = cmp.Or(r.Finish(), err); err != nil {
				reply(nil, err)
				return
			}
			serve(groupCall{groupArgs: args, Coordinator: coordinator, reply: reply})
		})
	}
	handle(procAdmit, func(c groupCall) { c.Admit(c.name, c.finish) })
	handle(procDeleteGroup, func(c groupCall) { c.Delete(c.name, c.finish) })
	handle(procOffsets, func(c groupCall) { c.Fetch(c.name, c.report) })
	handle(procCommit, func(c groupCall) { c.CommitAsGuest(c.name, c.offsets, c.report) })
	handle(procReset, func(c groupCall) { c.Reset(c.name, c.offsets, c.report) })
	handle(procResume, func(c groupCall) { c.Resume(c.name, c.offsets, c.report) })
	handle(procUnlock, func(c groupCall) { c.Unlock(c.name, c.holder, partitionsOf(c.offsets), c.finish) })
	handle(procLock, func(c groupCall) {
		c.Lock(c.name, c.holder, partitionsOf(c.offsets), func(held []controller.PartitionID, err error) {
			c.answer(atPartitions(held), err)
		})
	})
	handle(procHasLocks, func(c groupCall) {
		if c.HasLocks(c.name) {
			c.answer(make([]group.Offset, 1), nil)
		} else {
			c.finish(nil)
		}
	})
	b.Handle(procReaders, b.serveReaders)
}
