package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"tercet/node"
	"tercet/node/nameserver"
	"tercet/node/rocketmq"
)

const (
	maxNameServers = 64
	maxDelayLevels = 64
	maxLevelDelay  = 366 * 24 * time.Hour
	resolveTimeout = 2 * time.Second
)

var (
	clusterNamePattern = regexp.MustCompile(`^[\w-]{1,64}$`)
	// levelPattern is a word, or a number and its unit with a space between.
	levelPattern = regexp.MustCompile(`[\d.]+ \pL+|\S+`)
)

type rocketMQSettings struct {
	withoutRocketMQ     bool
	rocketMQ            rocketmq.Config
	nameServers         []string
	nameServerHeartbeat time.Duration
}

var rocketMQOptions = []option{
	{name: "rocketmq", initial: "true", usage: "serve RocketMQ clients, and run a name server", isSwitch: true,
		set: func(s *settings, text string) error {
			on, err := strconv.ParseBool(text)
			s.withoutRocketMQ = !on
			return require(err == nil, "use true or false")
		}},
	{name: "nameservers", separator: ";", usage: "the `LIST` of name servers besides the nodes' own, as 'HOST:9876;HOST:9876'",
		set: func(s *settings, text string) (err error) {
			s.nameServers, err = parseNameServers(text)
			return err
		}},
	{name: "nameserver-heartbeat", initial: "1s", usage: "the `DURATION` between heartbeats; a name server allows three to be missed",
		set: func(s *settings, text string) error {
			return require(parseDuration(text, nameserver.MinHeartbeat, nameserver.MaxHeartbeat, &s.nameServerHeartbeat),
				"give a duration from 100ms to 10m")
		}},
	{name: "rocketmq-cluster", initial: "DefaultCluster", usage: "the `NAME` that RocketMQ's tools know the cluster by",
		set: func(s *settings, text string) error {
			s.rocketMQ.Cluster = text
			return require(clusterNamePattern.MatchString(text), "give 1 to 64 letters, digits, '_' and '-'")
		}},
	switchOption("rocketmq-alias", true, "offer RocketMQ producers a second node to retry on",
		func(s *settings) *bool { return &s.rocketMQ.Alias }),
	{name: "rocketmq-delay-levels", separator: " ", initial: "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h",
		usage: "the `LIST` of the delays of RocketMQ's levels",
		set: func(s *settings, text string) error {
			words := levelPattern.FindAllString(text, -1)
			s.rocketMQ.DelayLevels = make([]time.Duration, len(words))
			valid := len(words) > 0 && len(words) <= maxDelayLevels
			for i, word := range words {
				valid = valid && parseDuration(word, time.Millisecond, maxLevelDelay, &s.rocketMQ.DelayLevels[i])
			}
			return require(valid, "give 1 to 64 durations from 1ms to 8784h with spaces between, such as '1s 30s 2m 24h'")
		}},
	{name: "rocketmq-check-after", initial: "6s", usage: "the `DURATION` after which a producer is asked about a half message",
		set: func(s *settings, text string) error { return parseCheckTime(text, &s.rocketMQ.CheckAfter) }},
	{name: "rocketmq-check-interval", initial: "30s", usage: "the `DURATION` between two such questions",
		set: func(s *settings, text string) error { return parseCheckTime(text, &s.rocketMQ.CheckInterval) }},
}

func parseCheckTime(text string, into *time.Duration) error {
	return require(parseDuration(text, 100*time.Millisecond, 24*time.Hour, into), "give a duration from 100ms to 24h")
}

// parseNameServers reads "HOST:PORT;HOST:PORT", as RocketMQ's clients do.
func parseNameServers(text string) (addresses []string, err error) {
	for entry := range strings.SplitSeq(text, ";") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		host, portText, err := net.SplitHostPort(entry)
		if err != nil || !isReachableHost(host) || parseInteger(portText, 1, maxPort, new(int)) != nil {
			return nil, fmt.Errorf("write %q as HOST:PORT, with ';' between name servers", entry)
		}
		if !slices.Contains(addresses, entry) {
			addresses = append(addresses, entry)
		}
	}
	if len(addresses) > maxNameServers {
		return nil, errors.New("list at most 64 name servers")
	}
	return addresses, nil
}

func (s *settings) rocketMQAddress() string { return s.address(s.host.String(), rocketMQPort) }

func (s *settings) nameServerAddress() string { return s.address(s.host.String(), nameServerPort) }

func (s *settings) configureRocketMQ(config *node.Config, advertised string) {
	chosen := &config.RocketMQ
	chosen.Cluster, chosen.Alias, chosen.DelayLevels = s.rocketMQ.Cluster, s.rocketMQ.Alias, s.rocketMQ.DelayLevels
	chosen.CheckAfter, chosen.CheckInterval = s.rocketMQ.CheckAfter, s.rocketMQ.CheckInterval
	config.NameServers, config.NameServerHeartbeat = s.nameServers, s.nameServerHeartbeat
	if !s.withoutRocketMQ {
		config.RocketMQAddress, config.NameServerAddress = s.rocketMQAddress(), s.nameServerAddress()
		config.RocketMQAdvertised = s.address(advertised, rocketMQPort)
	}
}

// rocketMQHost is the address for message ids. Only look-ups by id need it, so a name that does not resolve is no
// reason not to start.
func (s *settings) rocketMQHost() netip.AddrPort {
	host := s.host
	if s.advertise != "" && !s.withoutRocketMQ {
		ctx, cancel := context.WithTimeout(context.Background(), resolveTimeout)
		defer cancel()
		if found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", s.advertise); err == nil {
			host = found[max(slices.IndexFunc(found, func(a netip.Addr) bool { return a.Unmap().Is4() == s.host.Is4() }), 0)].Unmap()
		}
	}
	return netip.AddrPortFrom(host, uint16(rocketMQPort+s.portOffset))
}
