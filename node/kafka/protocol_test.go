package kafka_test

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (w *wire) advertised() []kmsg.ApiVersionsResponseApiKey {
	w.t.Helper()
	return ask[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{Version: 4}).ApiKeys
}

func TestTheManualListsWhatIsAdvertised(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/kafka.md")
	must(t, err)
	var listed, advertised []string
	for _, row := range regexp.MustCompile(`(?m)^\| (\d+) \| \w+ \| (\d+)(?:-(\d+))? \|`).FindAllSubmatch(manual, -1) {
		if row[3] == nil {
			row[3] = row[2]
		}
		listed = append(listed, fmt.Sprintf("%s: %s-%s", row[1], row[2], row[3]))
	}
	for _, api := range startNode(t).dial().advertised() {
		advertised = append(advertised, fmt.Sprintf("%d: %d-%d", api.ApiKey, api.MinVersion, api.MaxVersion))
	}
	if !slices.Equal(listed, advertised) {
		t.Fatalf("docs/kafka.md lists\n%q\nbut the node advertises\n%q", listed, advertised)
	}
}

func TestEveryAdvertisedVersionIsAnswered(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	for _, api := range w.advertised() {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			request := kmsg.RequestForKey(api.ApiKey)
			request.SetVersion(version)
			if produce, ok := request.(*kmsg.ProduceRequest); ok {
				produce.Acks = 1
			}
			wantEqual(t, "key", ask[kmsg.Response](w, request).Key(), api.ApiKey)
		}
	}
}

func TestApiVersionsThatIsTooNew(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	var refusal kmsg.ApiVersionsResponse
	must(t, refusal.ReadFrom(w.frame(w.send(&kmsg.ApiVersionsRequest{Version: 99}))))
	wantCode(t, refusal.ErrorCode, kerr.UnsupportedVersion)
	wantEqual(t, "key", refusal.ApiKeys[0].ApiKey, int16(kmsg.ApiVersions))
	retry := &kmsg.ApiVersionsRequest{Version: refusal.ApiKeys[0].MaxVersion}
	wantCode(t, ask[*kmsg.ApiVersionsResponse](w, retry).ErrorCode, nil)
}

func TestABadFrameClosesOnlyItsOwnConnection(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	good := n.dial()
	topic := good.createTopic("t", 1)
	const header = "\x00\x00\x00\x01\xff\xff" // Correlation id, and no client id.
	for i, c := range []struct{ frame, logged string }{
		{"GET / HTTP/1.1\r\n\r\n", "API key 12064 (Unknown) is not supported"},
		{"\x00\x00\x00\x02\x00\x03", "too few for a header"},
		{"\x7f\xff\xff\xff\x00\x00", "Produce of 2147483647 bytes is over the limit"},
		{"\x00\x20\x00\x00\x00\x03", "Metadata of 2097152 bytes is over the limit"},
		{"\x00\x00\x00\x0a\x00\x26\x00\x00" + header, "(CreateDelegationToken) is not supported"},
		{"\x00\x00\x00\x0a\x00\x01\x00\x02" + header, "Fetch version 2 is not supported"},
		{"\x00\x00\x00\x0e\x00\x03\x00\x01" + header + "\x7f\xff\xff\xff", "malformed Metadata version 1"},
		{"\x00\x00\x01\x00\x00\x03\x00\x01" + header, "unexpected EOF"},
	} {
		bad := n.dial()
		_, err := bad.Write([]byte(c.frame))
		must(t, err)
		if c.logged == "unexpected EOF" {
			must(t, bad.Conn.(*net.TCPConn).CloseWrite())
		}
		bad.wantClosed()
		n.awaitLog(c.logged)
		good.wantWritten(topic.write(0, plain("v")), int64(i))
	}
	wantEqual(t, "connections", n.status().Connections, 1)
}
