// Package group keeps consumer groups: their committed offsets and their members. It knows no wire
// protocol.
//
// A group lives in one shard. [Machine] is that shard's replicated state. [Coordinator] runs on the
// shard's leader, for one term, and takes members through rebalances. A group has classic members,
// whose leader assigns the work; or consumers, to which the coordinator assigns partitions; or
// guests. Three rules make a failover safe:
//
//   - A generation, an epoch, a static member's id or an assignment is replicated before any member
//     hears of it, so the next coordinator knows whatever a member can know.
//   - Commands carry their coordinator's term and apply in order, or not at all. A commit that was
//     accepted before a partition changed hands therefore applies before the new owner is told.
//   - An answer that a client acts on for good (an offset, "fenced", "no such group") is given only
//     after a majority has confirmed that this node still leads.
package group
