package spelling

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]int{
		"4096": 4096, "512 bytes": 512, "64k": 64 << 10, "512m": 512 << 20, "512 mib": 512 << 20, "1.5GiB": 3 << 29,
		"4G": 4 << 30, "4Gi": 4 << 30, "4 GiB": 4 << 30, " 4\u00a0GiB ": 4 << 30, "4GB": 4e9, "4 gb": 4e9, "1T": 1 << 40,
		"": 0, "0": 0, "-1G": 0, "G": 0, "1,5GiB": 0, "1,024MiB": 0, "4 G B": 0, "50%": 0, "1parsec": 0, "99999999999TiB": 0,
	} {
		if got, ok := Size(text); got != want || ok != (want > 0) {
			t.Errorf("%q: got %d, %v, want %d", text, got, ok, want)
		}
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "7d": 7 * day, "7 Days": 7 * day, "1.5d": 36 * time.Hour, "2w": 14 * day, "1d12h": 36 * time.Hour, "3650d": 3650 * day,
		"90 s": 90 * time.Second, "30S": 30 * time.Second, " 10\u00a0min ": 10 * time.Minute, "250 ms": 250 * time.Millisecond,
		"1 hour 30 minutes": 90 * time.Minute, "1h 30m": 90 * time.Minute, "0.1 s": 100 * time.Millisecond,
	} {
		if got, ok := Duration(text); got != want || !ok {
			t.Errorf("%q: got %v, %v, want %v", text, got, ok, want)
		}
	}
	for _, text := range []string{"", "90", "d", "1M", "1 month", "1,5h", "1:30", "1h 30", "1 000 s", "-1d", "999999999d", strings.Repeat("9", 400) + "d"} {
		if got, ok := Duration(text); ok {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestGosDurationsKeepTheirMeaning(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		want := time.Duration(rapid.Int64().Draw(r, "duration"))
		if got, ok := Duration(want.String()); got != want || !ok {
			r.Fatalf("%v was read as %v, %v", want, got, ok)
		}
	})
}

func TestNearest(t *testing.T) {
	known := []string{"data-dir", "host", "port-offset", "rack", "default-partitions", "server", "amqp", "amqp-vhosts", "tls-cert"}
	for name, want := range map[string]string{
		"dataDir": "data-dir", "data-directory": "data-dir", "hots": "host", "port": "port-offset", "partitions": "default-partitions",
		"bootstrap-server": "server", "amqp-vhost": "amqp-vhosts", "vhosts": "amqp-vhosts", "TLS_CRET": "tls-cert",
		"rack" + strings.Repeat("-", 1<<20): "rack",
	} {
		if got := Nearest(name, known); got != want {
			t.Errorf("%.20q: got %q, want %q", name, got, want)
		}
	}
	if got := Nearest("host", nil); got != "" {
		t.Errorf("got %q from no names", got)
	}
}
