package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"tercet/node"
	"tercet/storage/commitlog"
)

// The ports before --port-offset. HTTP's is the highest.
const (
	kafkaPort = 9092
	amqpPort  = 5672
	peerPort  = 7400
	httpPort  = 15672

	rocketMQPort   = 10911
	nameServerPort = 9876

	maxPort       = 65535
	maxPortOffset = maxPort - httpPort
)

const (
	maxDefaultPartitions = 10_000
	maxRackBytes         = 255
	minSegmentBytes      = 64 << 10
	minRebuildAfter      = 5 * time.Second
	minRate              = 64 << 10
	minDiskReserve       = 1 << 20
	maxScrubInterval     = 365 * 24 * time.Hour
)

// settings are what `tercet serve` was asked for. Zero means not given, where there is no default.
type settings struct {
	dataDir                  string
	host                     netip.Addr
	advertise                string
	portOffset               int
	nodeID                   int
	cluster                  map[int32]string
	auditLog                 string
	join, httpHosts          []string
	rebuildAfter             time.Duration
	rack                     string
	memory                   int
	logLevel                 slog.Level
	logJSON                  bool
	defaultPartitions        int
	autoCreateTopics         bool
	asyncFlush               bool
	diskReserve, segmentSize int
	repairRate, scrubRate    int
	scrubInterval            time.Duration
	rocketMQSettings
	amqpSettings
	groupSettings
	secretSettings
	tlsSettings

	// origins says where each option that was given got its value, as an error would name it.
	origins map[string]string
	// texts has the value of each option that has one, as it was written.
	texts map[string]string
}

// An option is a flag, a variable and a key of the file, all at once.
type option struct {
	name string
	// initial is the default, if not empty.
	initial string
	// usage puts the name of the value in backquotes. Without one the option is hidden.
	usage    string
	isSwitch bool
	// separator stands between the items of a list, which the file may also give as an array.
	separator string
	set       func(s *settings, text string) error
}

func fileOption(name, usage string, field func(*settings) *string) option {
	return option{name: name, usage: usage, set: func(s *settings, text string) error {
		*field(s) = text
		return require(text != "", "give a file")
	}}
}

func switchOption(name string, initial bool, usage string, field func(*settings) *bool) option {
	return option{name: name, initial: strconv.FormatBool(initial), usage: usage, isSwitch: true, set: func(s *settings, text string) (err error) {
		*field(s), err = strconv.ParseBool(text)
		return require(err == nil, "use true or false")
	}}
}

var options = slices.Concat(nodeOptions, secretOptions, tlsOptions, accessOptions, groupOptions, amqpOptions, rocketMQOptions)

var nodeOptions = []option{
	{name: "data-dir", initial: "data", usage: "the `DIR` that holds this node's data",
		set: func(s *settings, text string) error {
			s.dataDir = text
			return require(text != "", "give a directory")
		}},
	{name: "host", initial: "127.0.0.1", usage: "the `IP` that every port listens on",
		set: func(s *settings, text string) error {
			address, err := netip.ParseAddr(text)
			s.host = address.Unmap()
			return require(err == nil, "give an IP address, such as 127.0.0.1 or 0.0.0.0")
		}},
	{name: "advertise", usage: "the `HOST` that clients are told to use (default: --host)",
		set: func(s *settings, text string) error {
			s.advertise = text
			return require(isReachableHost(text), "give a name or IP that clients can reach, without a port")
		}},
	{name: "port-offset", initial: "0", usage: "add `N` to every port: Kafka 9092, AMQP 5672, RocketMQ 10911 and 9876, HTTP 15672, peers 7400",
		set: func(s *settings, text string) error {
			return parseInteger(text, 0, maxPortOffset, &s.portOffset)
		}},
	{name: "node-id", usage: "this node's number `N` in the cluster (default: 1, without --cluster or --join)",
		set: func(s *settings, text string) error {
			return parseInteger(text, 1, node.MaxNodeID, &s.nodeID)
		}},
	{name: "cluster", separator: ",", usage: "the `LIST` of the nodes that found the cluster, as 1=HOST:7400,2=HOST:7400,3=HOST:7400",
		set: func(s *settings, text string) (err error) {
			s.cluster, err = parseCluster(text)
			return err
		}},
	{name: "join", separator: ",", usage: "the `LIST` of some nodes of a running cluster to join, as HOST:7400,HOST:7400",
		set: func(s *settings, text string) (err error) {
			s.join, err = parseSeeds(text)
			return err
		}},
	{name: "rebuild-after", initial: "10m", usage: "the `DURATION` for which a node may be down before its replicas are rebuilt, or never",
		set: func(s *settings, text string) error {
			s.rebuildAfter = 0
			return require(text == "never" || parseDuration(text, minRebuildAfter, maxScrubInterval, &s.rebuildAfter),
				"give a duration from 5s to 8760h, such as 10m, or never")
		}},
	{name: "rack", usage: "the `NAME` of this node's rack or zone",
		set: func(s *settings, text string) error {
			s.rack = text
			return require(len(text) <= maxRackBytes, fmt.Sprintf("use at most %d bytes", maxRackBytes))
		}},
	{name: "flush", initial: "sync", usage: "the `MODE` of writes: sync, or async to acknowledge before fsync",
		set: func(s *settings, text string) error {
			s.asyncFlush = text == "async"
			return require(s.asyncFlush || text == "sync", "use sync or async")
		}},
	{name: "disk-reserve", initial: "1GiB", usage: "the `SIZE` of disk kept from new messages, up to an eighth of it",
		set: func(s *settings, text string) error {
			return parseSizeFrom(text, minDiskReserve, "1MiB", &s.diskReserve)
		}},
	{name: "segment-size", initial: "128MiB", usage: "the `SIZE` at which the log starts a new file",
		set: func(s *settings, text string) error {
			return cmp.Or(parseSizeFrom(text, minSegmentBytes, "64KiB", &s.segmentSize),
				require(s.segmentSize <= commitlog.MaxSegmentBytes, "give at most 1GiB"))
		}},
	{name: "repair-rate", initial: "256MiB", usage: "the `SIZE` that repair and cleaning may copy each second",
		set: func(s *settings, text string) error { return parseRate(text, &s.repairRate) }},
	{name: "scrub-rate", initial: "32MiB", usage: "the `SIZE` that a scrub reads each second",
		set: func(s *settings, text string) error { return parseRate(text, &s.scrubRate) }},
	{name: "scrub-interval", initial: "24h", usage: "the `DURATION` between two scrubs of the stored messages",
		set: func(s *settings, text string) error {
			return require(parseDuration(text, time.Second, maxScrubInterval, &s.scrubInterval),
				"give a duration from 1s to 8760h, such as 24h")
		}},
	{name: "memory", initial: "1GiB", usage: "the `SIZE` of this node's memory, at least 256MiB",
		set: func(s *settings, text string) (err error) {
			if s.memory, err = parseSize(text); err != nil {
				return err
			}
			return require(s.memory >= minMemory, "give at least 256MiB")
		}},
	{name: "log-level", initial: "info", usage: "the least `LEVEL` to log: debug, info, warn or error",
		set: func(s *settings, text string) error {
			return require(s.logLevel.UnmarshalText([]byte(text)) == nil, "use debug, info, warn or error")
		}},
	{name: "log-format", initial: "text", usage: "the `FORMAT` of the log: text or json",
		set: func(s *settings, text string) error {
			s.logJSON = text == "json"
			return require(s.logJSON || text == "text", "use text or json")
		}},
	{name: "default-partitions", initial: "1", usage: "the `COUNT` of partitions of a new topic",
		set: func(s *settings, text string) error {
			return parseInteger(text, 1, maxDefaultPartitions, &s.defaultPartitions)
		}},
	switchOption("auto-create-topics", true, "create a topic on first use",
		func(s *settings) *bool { return &s.autoCreateTopics }),
}

func require(holds bool, advice string) error {
	if holds {
		return nil
	}
	return errors.New(advice)
}

// check refuses settings that are each valid and do not fit together.
func (s *settings) check() error {
	if s.host.IsUnspecified() && s.advertise == "" {
		return fmt.Errorf("%s: clients cannot connect to %s; add --advertise with this machine's name or IP",
			s.origins["host"], s.host)
	}
	if err := cmp.Or(s.checkExposure("serve"), s.checkTLS(), s.checkJoin()); err != nil || s.cluster == nil {
		return err
	}
	if s.nodeID == 0 {
		return fmt.Errorf("%s: add --node-id to say which of these nodes this is", s.origins["cluster"])
	}
	own, listed := s.cluster[int32(s.nodeID)]
	if !listed {
		return fmt.Errorf("%s: node %d is not in the cluster; use an id that --cluster lists",
			s.origins["node-id"], s.nodeID)
	}
	host, _, _ := net.SplitHostPort(own)
	if s.origins["host"] == "" && host != "localhost" && host != s.host.String() {
		return fmt.Errorf("%s: peers look for node %d at %s, but it would listen on %s; add --host",
			s.origins["cluster"], s.nodeID, own, s.host)
	}
	for _, taken := range s.clientPorts() {
		if s.peerAddress() == taken.address {
			return fmt.Errorf("%s: %s is node %d's port for clients; list its peer port, such as %d",
				s.origins["cluster"], own, s.nodeID, peerPort)
		}
	}
	return nil
}

func (s *settings) checkJoin() error {
	isRemote := func(seed string) bool {
		address, err := netip.ParseAddrPort(seed)
		return err == nil && !address.Addr().IsLoopback()
	}
	switch origin := s.origins["join"]; {
	case s.join == nil:
	case s.cluster != nil:
		return fmt.Errorf("%s: give --join or --cluster, not both", origin)
	case s.nodeID == 0:
		return fmt.Errorf("%s: add --node-id, with a number that no node of the cluster has", origin)
	case s.host.IsLoopback() && s.advertise == "" && slices.ContainsFunc(s.join, isRemote):
		return fmt.Errorf("%s: the cluster could not connect back to %s; add --host", origin, s.host)
	}
	return nil
}

func (s *settings) address(host string, port int) string {
	return net.JoinHostPort(host, strconv.Itoa(port+s.portOffset))
}

func (s *settings) kafkaAddress() string { return s.address(s.host.String(), kafkaPort) }

func (s *settings) httpAddress() string { return s.address(s.host.String(), httpPort) }

// A port is one that a node listens on. Mover is the flag that changes it.
type port struct{ purpose, address, mover string }

func (s *settings) clientPorts() []port {
	ports := []port{{"Kafka", s.kafkaAddress(), "--port-offset"}, {"HTTP", s.httpAddress(), "--port-offset"}}
	if !s.withoutAMQP {
		ports = append(ports, port{"AMQP", s.amqpAddress(), "--port-offset, or give --amqp=false"})
	}
	if !s.withoutRocketMQ {
		const mover = "--port-offset, or give --rocketmq=false"
		ports = append(ports, port{"RocketMQ", s.rocketMQAddress(), mover}, port{"name server", s.nameServerAddress(), mover})
	}
	return ports
}

func (s *settings) peerAddress() string {
	if s.cluster == nil {
		return s.address(s.host.String(), peerPort)
	}
	_, port, _ := net.SplitHostPort(s.cluster[int32(s.nodeID)])
	return net.JoinHostPort(s.host.String(), port)
}

func (s *settings) nodeConfig() node.Config {
	advertised := cmp.Or(s.advertise, s.host.String())
	config := node.DefaultConfig()
	config.NodeID = int32(cmp.Or(s.nodeID, 1))
	if config.Cluster = s.cluster; s.cluster == nil {
		config.Cluster = map[int32]string{config.NodeID: s.address(advertised, peerPort)}
	}
	config.Rack, config.Auth = s.rack, s.authConfig()
	config.Join, config.RebuildAfter = s.join, s.rebuildAfter
	config.PeerAddress = s.peerAddress()
	config.KafkaAddress = s.kafkaAddress()
	config.KafkaAdvertised = s.address(advertised, kafkaPort)
	config.KafkaProtocol = s.kafkaProtocol()
	config.AutoCreateTopics = s.autoCreateTopics
	config.DefaultPartitions = int32(s.defaultPartitions)
	config.AsyncFlush, config.SegmentBytes = s.asyncFlush, s.segmentSize
	config.Upkeep.ReserveBytes, config.Upkeep.RepairRate = int64(s.diskReserve), s.repairRate
	config.Upkeep.ScrubRate, config.Upkeep.ScrubInterval = s.scrubRate, s.scrubInterval
	shares := divideMemory(s.memory)
	config.TailBytes, config.PendingBytes, config.ReplyBytes = shares.tail, shares.pending, shares.replies
	config.Upkeep.CompactionBytes = s.memory / compactionShare
	config.MaxHeld = s.memory / heldMessageShare
	config.OffsetRetention, config.ConsumerSessionTimeout = s.offsetRetention, s.consumerSession
	s.configureAMQP(&config)
	s.configureRocketMQ(&config, advertised)
	return config
}
