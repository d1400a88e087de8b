package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
)

var soakDuration = flag.Duration("soak", time.Hour, "how long the mixed traffic of the case soak lasts")

const (
	// leastMemoryMiB is the smallest --memory. Its caches are soon full, so they cannot pass for a leak, or hide one.
	leastMemoryMiB = 256

	soakRate, soakLanes = 500, 8
	sampleInterval      = 3 * time.Second
	samplesPerLine      = 20
	churnInterval       = time.Second
	churnMessages       = 20
	// flatGrowth is how much larger a figure may be in the last quarter than in the second.
	flatGrowth = 1.1
)

var leastMemoryFlags = []string{"--memory", fmt.Sprint(leastMemoryMiB, "MiB")}

// vitals are sampled throughout a soak. Each is that of the node where it is largest.
type vitals struct{ rssMiB, heapMiB, goroutines, diskMiB samples }

func (b *bench) soak(ctx context.Context) error {
	size := slices.Max(b.sizes)
	log.Printf("%v of mixed traffic on %s", *soakDuration, counted(size, "node"))
	return b.withQueueStore(ctx, size, 2<<30, leastMemoryFlags, func(c *cluster.Cluster) error {
		steady := threeCarriers(c, "steady", soakLanes, usualBodyBytes, map[string]*string{"retention.ms": new("180000")})
		grouped := steady[0].(kafkaCarrier)
		grouped.options = []kgo.Opt{kgo.ConsumerGroup("steady")}
		steady[0] = grouped

		group, ctx := errgroup.WithContext(ctx)
		running, stop := context.WithCancel(ctx)
		defer stop()
		for _, one := range steady {
			group.Go(func() error {
				if err := one.create(ctx); err != nil {
					return err
				}
				return carry(ctx, one, atRate(running, soakRate))
			})
		}
		var v vitals
		group.Go(func() error { defer stop(); return v.record(ctx, c) })
		var rounds, failed int
		for ; sleep(running, churnInterval) == nil; rounds++ {
			if err := churn(ctx, c, rounds); err != nil {
				log.Printf("round %d of churn: %v", rounds, err)
				failed++
			}
		}
		waitErr := group.Wait()
		used, err := readUsage(c)
		if err := errors.Join(waitErr, err); err != nil {
			return err
		}
		b.printSoak(size, v, steady, [][]string{
			{"Rounds of churn that failed", "", fmt.Sprintf("%d of %d", failed, rounds), "0", b.judge(failed == 0, "the soak's churn")},
			{
				"Peak RSS, MiB", "", fmt.Sprintf("%.0f", used.peakRSS/(1<<20)), fmt.Sprint("< ", leastMemoryMiB),
				b.judge(used.peakRSS < leastMemoryMiB<<20, "the soak's peak RSS"),
			},
		})
		return nil
	})
}

// churn makes topics, queues and connections in each protocol, passes a few messages, and deletes them all.
func churn(ctx context.Context, c *cluster.Cluster, round int) error {
	for _, one := range threeCarriers(c, fmt.Sprint("churn-", round), 2, usualBodyBytes, nil) {
		if err := one.create(ctx); err != nil {
			return err
		}
		if err := errors.Join(carry(ctx, one, upTo(churnMessages)), one.remove(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (v *vitals) record(ctx context.Context, c *cluster.Cluster) error {
	// Each quarter has a sample, however short it is.
	for start, i := time.Now(), 0; time.Since(start) < *soakDuration || i < 4; i++ {
		if err := errors.Join(sleep(ctx, sampleInterval), v.sample(ctx, c)); err != nil {
			return err
		}
		if (i+1)%samplesPerLine == 0 {
			log.Printf("RSS %.0f MiB, heap %.0f MiB, %.0f goroutines, disk %.0f MiB",
				v.rssMiB[i], v.heapMiB[i], v.goroutines[i], v.diskMiB[i])
		}
	}
	return nil
}

func (v *vitals) sample(ctx context.Context, c *cluster.Cluster) error {
	used, err := readUsage(c)
	var heap, goroutines, disk float64
	for _, node := range c.Nodes {
		allocated, heapErr := node.Metric(ctx, "go_memstats_heap_alloc_bytes")
		running, goroutinesErr := node.Metric(ctx, "go_goroutines")
		stored, diskErr := node.DiskBytes()
		err = errors.Join(err, heapErr, goroutinesErr, diskErr)
		heap, goroutines, disk = max(heap, allocated), max(goroutines, running), max(disk, float64(stored))
	}
	v.rssMiB, v.heapMiB = append(v.rssMiB, used.rss/(1<<20)), append(v.heapMiB, heap/(1<<20))
	v.goroutines, v.diskMiB = append(v.goroutines, goroutines), append(v.diskMiB, disk/(1<<20))
	return err
}

func (b *bench) printSoak(size int, v vitals, steady []carrier, more [][]string) {
	flat := func(what string, all samples, of func(samples) float64) []string {
		quarter := len(all) / 4
		early, late := of(all[quarter:2*quarter]), of(all[3*quarter:])
		return []string{
			what, fmt.Sprintf("%.0f", early), fmt.Sprintf("%.0f", late), fmt.Sprintf("<= %.0f", early*flatGrowth),
			b.judge(late <= early*flatGrowth, "the soak: "+what),
		}
	}
	rows := [][]string{
		flat("Median RSS, MiB", v.rssMiB, samples.median),
		// The least is nearest to what is live.
		flat("Least heap, MiB", v.heapMiB, slices.Min),
		flat("Median goroutines", v.goroutines, samples.median),
		flat("Largest data directory, MiB", v.diskMiB, slices.Max),
	}
	for _, one := range steady {
		s := one.tally()
		rows = append(rows, []string{
			s.name + ": acknowledged and checked", "", fmt.Sprint(s.acked.Load()), fmt.Sprint("all ", s.sent.Load()),
			b.judge(s.refused.Load() == 0, "the soak: refusals of "+s.name),
		})
	}
	printTable(fmt.Sprintf("Mixed traffic on %s for %.0f minutes", counted(size, "node"), soakDuration.Minutes()),
		[]string{"Measure", "Second quarter", "Last quarter, or in all", "Target", "Verdict"}, append(rows, more...))
}
