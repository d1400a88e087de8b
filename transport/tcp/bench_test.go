package tcp

import (
	"io"
	"runtime"
	"strconv"
	"testing"

	"tercet/transport"
)

// acknowledger answers each frame with its prefix.
type acknowledger struct{ conn transport.Conn }

func (a acknowledger) Closed(error) {}

func (a acknowledger) Receive(message any, size int) {
	a.conn.Send(message.([]byte)[:4])
	a.conn.Release(size)
}

func BenchmarkRoundTrip(b *testing.B) {
	roundTrips(b)
	b.Run(overTLS, roundTrips)
}

func roundTrips(b *testing.B) {
	for _, size := range []int{64, 16 << 10, 1 << 20} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			s := newServer(b, nil)
			client, conn := s.dial(), next(b, s.accepted)
			s.do(func() { conn.Start(sized{}, acknowledger{conn}, wide) })
			frame, answer := frameSized(size), make([]byte, 4)
			b.SetBytes(int64(size))
			for b.Loop() {
				_, _ = client.Write(frame)
				if _, err := io.ReadFull(client, answer); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkIdleConnection reports the heap and stack of one, the client's socket included.
func BenchmarkIdleConnection(b *testing.B) {
	const count = 1000
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	s := newServer(b, nil)
	before := inUse()
	for range count {
		client, conn := s.dial(), next(b, s.accepted)
		s.do(func() { conn.Start(sized{}, acknowledger{conn}, wide) })
		_, _ = client.Write(frameSized(64))
		if _, err := io.ReadFull(client, make([]byte, 4)); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric((inUse()-before)/count, "B/connection")
}
