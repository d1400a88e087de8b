package main

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"tercet/node"
	"tercet/spelling"
)

func parseInteger(text string, least, most int, into *int) error {
	value, err := strconv.Atoi(text)
	if err != nil || value < least || value > most {
		return fmt.Errorf("give a whole number from %d to %d", least, most)
	}
	*into = value
	return nil
}

// parseDuration reports whether the text is a duration within the bounds.
func parseDuration(text string, least, most time.Duration, into *time.Duration) bool {
	value, ok := spelling.Duration(text)
	*into = value
	return ok && value >= least && value <= most
}

func parseSize(text string) (int, error) {
	if bytes, ok := spelling.Size(text); ok {
		return bytes, nil
	}
	if strings.Contains(text, ",") {
		return 0, errors.New("write a size with no comma, as in 1.5GiB or 1500MiB")
	}
	return 0, errors.New("give a size such as 512MiB or 2GiB")
}

const perSecond = "/s"

func parseRate(text string, into *int) error {
	return parseSizeFrom(strings.TrimSuffix(text, perSecond), minRate, "64KiB", into)
}

// parseSizeFrom refuses a size below least, which is spelled leastText.
func parseSizeFrom(text string, least int, leastText string, into *int) (err error) {
	if *into, err = parseSize(text); err != nil {
		return err
	}
	return require(*into >= least, "give at least "+leastText)
}

var hostNamePattern = regexp.MustCompile(`^\w[\w.-]{0,252}$`)

// isReachableHost reports whether another machine could be told to connect to the host.
func isReachableHost(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return !address.Unmap().IsUnspecified()
	}
	return hostNamePattern.MatchString(host)
}

// parseCluster reads "1=HOST:PORT,2=HOST:PORT".
func parseCluster(text string) (map[int32]string, error) {
	cluster := map[int32]string{}
	for entry := range strings.SplitSeq(text, ",") {
		idText, address, _ := strings.Cut(strings.TrimSpace(entry), "=")
		host, portText, err := net.SplitHostPort(address)
		if err != nil || !isReachableHost(host) {
			return nil, fmt.Errorf("write %q as ID=HOST:PORT, with a host that peers can reach", entry)
		}
		var id, port int
		if err := parseInteger(idText, 1, node.MaxNodeID, &id); err != nil {
			return nil, fmt.Errorf("for the id in %q, %w", entry, err)
		}
		if err := parseInteger(portText, 1, maxPort, &port); err != nil {
			return nil, fmt.Errorf("for the port in %q, %w", entry, err)
		}
		address = net.JoinHostPort(host, strconv.Itoa(port))
		if cluster[int32(id)] != "" || slices.Contains(slices.Collect(maps.Values(cluster)), address) {
			return nil, fmt.Errorf("%q repeats an id or an address; give each node its own", entry)
		}
		cluster[int32(id)] = address
	}
	return cluster, nil
}

func parseSeeds(text string) (seeds []string, _ error) {
	for entry := range strings.SplitSeq(text, ",") {
		host, portText, err := net.SplitHostPort(strings.TrimSpace(entry))
		if err != nil || !isReachableHost(host) {
			return nil, fmt.Errorf("write %q as HOST:PORT, with a node's peer port, such as %d", entry, peerPort)
		}
		var port int
		if err := parseInteger(portText, 1, maxPort, &port); err != nil {
			return nil, fmt.Errorf("for the port in %q, %w", entry, err)
		}
		seeds = append(seeds, net.JoinHostPort(host, strconv.Itoa(port)))
	}
	return seeds, nil
}
