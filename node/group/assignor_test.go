package group

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/controller"
)

func sizedTopic(number, partitions int) *controller.Topic {
	return &controller.Topic{ID: controller.TopicID{byte(number), byte(number >> 8)}, Partitions: make([]controller.Partition, partitions)}
}

func upTo(count int) (numbers []int) {
	for i := range count {
		numbers = append(numbers, i)
	}
	return numbers
}

func drawPools(t *rapid.T, members int) (pools []pool) {
	for i := range rapid.IntRange(0, 4).Draw(t, "pools") {
		p := pool{members: rapid.SliceOfNDistinct(rapid.IntRange(0, members-1), 1, members, rapid.ID).Draw(t, "readers")}
		slices.Sort(p.members)
		for j := range rapid.IntRange(1, 3).Draw(t, "topics") {
			p.topics = append(p.topics, sizedTopic(3*i+j, rapid.IntRange(1, 12).Draw(t, "partitions")))
		}
		pools = append(pools, p)
	}
	return pools
}

// ownersOf fails unless each partition has exactly one owner, which subscribes to it.
func ownersOf(t failer, pools []pool, targets [][]Partition) map[Partition]int {
	owners, given := map[Partition]int{}, 0
	for member, target := range targets {
		slices.SortFunc(target, Partition.compare)
		for _, p := range target {
			owners[p] = member
			given++
		}
	}
	for _, p := range pools {
		for _, topic := range p.topics {
			for index := range topic.Partitions {
				owner, owned := owners[Partition{topic.ID, int32(index)}]
				equal(t, owned && slices.Contains(p.members, owner), true)
				given--
			}
		}
	}
	equal(t, given, 0)
	return owners
}

func TestUniformIsBalancedAndThenStill(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := rapid.IntRange(1, 7).Draw(t, "members")
		targets := make([][]Partition, members)
		for range 3 {
			pools := drawPools(t, members)
			targets = assignUniformly(pools, targets)
			owners := ownersOf(t, pools, targets)
			for _, p := range pools {
				for _, topic := range p.topics {
					for index := range topic.Partitions {
						owner := owners[Partition{topic.ID, int32(index)}]
						for _, other := range p.members {
							equal(t, len(targets[owner]) <= len(targets[other])+1, true)
						}
					}
				}
			}
			equal(t, reflect.DeepEqual(ownersOf(t, pools, assignUniformly(pools, targets)), owners), true)
		}
	})
}

func TestUniformMovesOnlyWhatItMust(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := rapid.IntRange(1, 9).Draw(t, "members")
		topics := []*controller.Topic{sizedTopic(1, rapid.IntRange(1, 40).Draw(t, "a")), sizedTopic(2, rapid.IntRange(1, 9).Draw(t, "b"))}
		few, more := []pool{{topics, upTo(members)}}, []pool{{topics, upTo(members + 1)}}
		first := assignUniformly(few, make([][]Partition, members+1))
		joined := assignUniformly(more, first)
		left := assignUniformly(few, joined)
		before, during, after := ownersOf(t, few, first), ownersOf(t, more, joined), ownersOf(t, few, left)
		equal(t, len(joined[members]), len(before)/(members+1))
		for p, owner := range during {
			equal(t, owner == members || before[p] == owner && after[p] == owner, true)
		}
	})
}

func TestUniformSpreadsEachTopic(t *testing.T) {
	pools := []pool{{[]*controller.Topic{sizedTopic(1, 4), sizedTopic(2, 4)}, upTo(2)}}
	for _, target := range assignUniformly(pools, make([][]Partition, 2)) {
		equal(t, len(slices.DeleteFunc(target, func(p Partition) bool { return p.Topic[0] == 1 })), 2)
	}
}

func TestRangesAreRunsThatDifferByOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := rapid.IntRange(1, 7).Draw(t, "members")
		pools := drawPools(t, members)
		owners := ownersOf(t, pools, assignRanges(pools, members))
		for _, p := range pools {
			for _, topic := range p.topics {
				var seats []int
				counts := make([]int, len(p.members))
				for index := range topic.Partitions {
					seats = append(seats, slices.Index(p.members, owners[Partition{topic.ID, int32(index)}]))
					counts[seats[index]]++
				}
				slices.Reverse(counts)
				equal(t, slices.IsSorted(seats) && slices.IsSorted(counts) && slices.Max(counts)-counts[0] <= 1, true)
			}
		}
	})
}

func BenchmarkUniform(b *testing.B) {
	for _, size := range []struct{ members, topics int }{{100, 10}, {MaxMembers, 100}} {
		b.Run(fmt.Sprintf("%d members, %d partitions", size.members, 100*size.topics), func(b *testing.B) {
			p := pool{members: upTo(size.members - 1)}
			for i := range size.topics {
				p.topics = append(p.topics, sizedTopic(i, 100))
			}
			previous := assignUniformly([]pool{p}, make([][]Partition, size.members))
			for p.members = upTo(size.members); b.Loop(); {
				assignUniformly([]pool{p}, previous)
			}
		})
	}
}
