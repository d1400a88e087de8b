package main

import (
	"strings"

	"tercet/spelling"
)

// A familiar is some settings of another broker, and what takes their place here.
type familiar struct {
	// names has spaces between them. One that ends in * stands for all that begin so.
	names string
	// ours is the option to use, if there is one. The note says how it differs, or why there is none.
	ours, note string
}

const (
	notePorts     = "it moves every port at once"
	noteUsers     = "users and their rights are kept in the cluster: see 'tercet user --help' and 'tercet acl --help'"
	noteLogins    = "it turns logins on; add users with 'tercet user add'"
	noteThreads   = "a node sizes its own threads, buffers and caches"
	notePEM       = "it takes a PEM file"
	noteReplicas  = "a topic has three replicas unless it is created with another number, a write needs a majority, and failover is automatic"
	noteRetention = "retention belongs to each topic: set its retention.ms or retention.bytes with 'tercet topic alter'"
	noteOnAlways  = "that is always on"
	noteDirectory = "one directory holds everything"
)

var familiars = []struct {
	product  string
	settings []familiar
}{{"Kafka", kafkaFamiliars}, {"RabbitMQ", rabbitMQFamiliars}, {"RocketMQ", rocketMQFamiliars}}

var kafkaFamiliars = []familiar{
	{"log.dirs log.dir metadata.log.dir", "data-dir", noteDirectory},
	{"broker.id", "node-id", ""},
	{"broker.rack", "rack", ""},
	{"listeners host.name", "host", "it takes an IP without a port"},
	{"advertised.listeners advertised.host.name", "advertise", "it takes one host without a port"},
	{"port advertised.port", "port-offset", notePorts},
	{"controller.quorum.voters", "cluster", "write 1=HOST:7400,2=HOST:7400,3=HOST:7400"},
	{"controller.quorum.bootstrap.servers", "join", ""},
	{"num.partitions", "default-partitions", ""},
	{"auto.create.topics.enable", "auto-create-topics", ""},
	{"log.segment.bytes", "segment-size", "all topics share one log"},
	{"log.flush.*", "flush", "by default every write is fsynced before it is acknowledged"},
	{"offsets.retention.minutes", "offset-retention", "it takes a unit, as in 7d"},
	{"group.consumer.session.timeout.ms", "consumer-session-timeout", "it takes a unit, as in 45s"},
	{"leader.replication.throttled.rate follower.replication.throttled.rate log.cleaner.io.max.bytes.per.second", "repair-rate", ""},
	{"queued.max.request.bytes log.cleaner.dedupe.buffer.size heap.opts", "memory", "every buffer is a share of it"},
	{"ssl.keystore.key ssl.key.password", "tls-key", "it takes a PEM file with no password"},
	{"ssl.keystore.*", "tls-cert", notePEM},
	{"ssl.truststore.*", "tls-client-ca", notePEM},
	{"ssl.client.auth", "tls-require-client-cert", ""},
	{"listener.security.protocol.map", "tls-cert", "one port serves Kafka, with or without TLS"},
	{"sasl.* authorizer.class.name", "secret-file", noteLogins},
	{"security.inter.broker.protocol inter.broker.listener.name controller.listener.names", "secret-file",
		"nodes talk on port 7400, over TLS once they have it"},
	{"log4j.*", "log-level", ""},
	{"super.users allow.everyone.if.no.acl.found", "", noteUsers},
	{"log.retention.* retention.ms retention.bytes", "", noteRetention},
	{"log.cleanup.policy log.cleaner.* log.roll.* cleanup.policy", "",
		"compaction belongs to each topic: set its cleanup.policy with 'tercet topic alter'"},
	{"message.max.bytes replica.fetch.max.bytes compression.type log.message.timestamp.type min.insync.replicas", "",
		"set max.message.bytes, compression.type, message.timestamp.type or min.insync.replicas on the topic, with 'tercet topic alter'"},
	{"unclean.leader.election.enable", "", "give it to a topic when you create it"},
	{"default.replication.factor offsets.topic.* transaction.state.log.* share.coordinator.state.topic.* replica.lag.time.max.ms", "", noteReplicas},
	{"zookeeper.* process.roles", "", "there is no ZooKeeper or separate controller: every node can take any role"},
	{"num.network.threads num.io.threads num.replica.fetchers num.recovery.threads.per.data.dir background.threads " +
		"queued.max.requests socket.send.buffer.bytes socket.receive.buffer.bytes", "", noteThreads},
	{"socket.request.max.bytes max.connections* connections.max.idle.ms transaction.max.timeout.ms group.initial.rebalance.delay.ms " +
		"group.min.session.timeout.ms group.max.session.timeout.ms", "", "the value is fixed: see docs/kafka.md and docs/groups.md"},
	{"delete.topic.enable auto.leader.rebalance.enable controlled.shutdown.enable", "", noteOnAlways},
	{"remote.log.*", "", "there is no remote storage"},
}

var rabbitMQFamiliars = []familiar{
	{"vm_memory_high_watermark* total_memory_available_override_value", "memory", "it takes a size, not a share of the machine"},
	{"disk_free_limit*", "disk-reserve", "it takes a size"},
	{"mnesia_dir mnesia_base", "data-dir", noteDirectory},
	{"nodename", "node-id", "it takes a number"},
	{"node_ip_address management.tcp.ip", "host", ""},
	{"listeners.tcp.* node_port management.tcp.port management.listener.port prometheus.tcp.port", "port-offset", notePorts},
	{"consumer_timeout", "amqp-ack-timeout", "it takes a unit, as in 30m"},
	{"default_vhost", "amqp-vhosts", "without it, a vhost exists as soon as a client opens it"},
	{"cluster_formation.*", "cluster", "write 1=HOST:7400,2=HOST:7400,3=HOST:7400"},
	{"erlang_cookie", "secret-file", ""},
	{"listeners.ssl.* ssl_options.certfile management.ssl.*", "tls-cert", "TLS is served on the usual ports"},
	{"ssl_options.keyfile", "tls-key", ""},
	{"ssl_options.cacertfile ssl_options.verify", "tls-client-ca", ""},
	{"ssl_options.fail_if_no_peer_cert", "tls-require-client-cert", ""},
	{"log.console.level log.file.level log.default.level", "log-level", ""},
	{"log.console.formatter log.file.formatter", "log-format", ""},
	{"loopback_users* anonymous_login_user", "allow-anonymous", "there is no guest user"},
	{"auth_mechanisms.* auth_backends.*", "secret-file", noteLogins},
	{"default_user* default_pass default_permissions.*", "", noteUsers},
	{"log.file log.console", "", "the log goes to standard error"},
	{"load_definitions management.load_definitions definitions.*", "", "import them once: see 'tercet definitions --help'"},
	{"cluster_partition_handling*", "", "only the side with a majority ever takes writes"},
	{"default_queue_type queue_master_locator queue_leader_locator quorum_queue.*", "", "every queue is replicated, and leaders spread by themselves"},
	{"heartbeat", "", "each client chooses its own"},
	{"frame_max channel_max max_message_size handshake_timeout", "", "the value is fixed: see docs/amqp.md"},
	{"tcp_listen_options.* num_acceptors.* collect_statistics_interval", "", noteThreads},
}

var rocketMQFamiliars = []familiar{
	{"flushDiskType", "flush", "SYNC_FLUSH is sync, and ASYNC_FLUSH is async"},
	{"namesrvAddr", "nameservers", "it is needed only for name servers besides the one in every node"},
	{"registerNameServerPeriod", "nameserver-heartbeat", "it takes a unit, as in 1s"},
	{"brokerClusterName", "rocketmq-cluster", ""},
	{"brokerName", "node-id", "it takes a number"},
	{"brokerIP1 brokerIP2", "advertise", ""},
	{"bindAddress", "host", ""},
	{"listenPort haListenPort", "port-offset", notePorts},
	{"storePath*", "data-dir", noteDirectory},
	{"mappedFileSizeCommitLog mapedFileSizeCommitLog", "segment-size", ""},
	{"diskMaxUsedSpaceRatio diskSpaceWarningLevelRatio", "disk-reserve", "it takes a size, and a full disk refuses new messages without deleting old ones"},
	{"autoCreateTopicEnable", "auto-create-topics", ""},
	{"defaultTopicQueueNums", "default-partitions", "a topic that a RocketMQ producer creates gets that producer's number, up to 8"},
	{"messageDelayLevel", "rocketmq-delay-levels", ""},
	{"transactionTimeOut", "rocketmq-check-after", "it takes a unit, as in 6s"},
	{"transactionCheckInterval", "rocketmq-check-interval", "it takes a unit, as in 30s"},
	{"dLegerPeers", "cluster", "write 1=HOST:7400,2=HOST:7400,3=HOST:7400"},
	{"dLegerSelfId", "node-id", "it takes a number"},
	{"aclEnable authenticationEnabled authorizationEnabled", "secret-file", noteLogins},
	{"fileReservedTime deleteWhen", "", noteRetention},
	{"maxMessageSize transactionCheckMax", "", "the value is fixed: see docs/rocketmq.md"},
	{"brokerRole enableDLegerCommitLog dLegerGroup enableControllerMode controllerAddr slaveReadEnable totalReplicas inSyncReplicas", "", noteReplicas},
	{"autoCreateSubscriptionGroup enablePropertyFilter traceTopicEnable timerWheelEnable", "", noteOnAlways},
	{"sendMessageThreadPoolNums pullMessageThreadPoolNums transientStorePoolEnable", "", noteThreads},
}

// findFamiliar looks a name up in any spelling, also with its product's name before it, as container images have it.
// The longest match wins. Product is empty if there is none.
func findFamiliar(name string) (product string, found familiar) {
	longest := 0
	for _, broker := range familiars {
		folded := strings.TrimPrefix(spelling.Fold(name), strings.ToLower(broker.product))
		for _, f := range broker.settings {
			for pattern := range strings.FieldsSeq(f.names) {
				if pattern == name { // maxMessageSize and max_message_size fold alike
					return broker.product, f
				}
				stem, open := strings.CutSuffix(spelling.Fold(pattern), "*")
				if len(stem) > longest && (folded == stem || open && strings.HasPrefix(folded, stem)) {
					product, found, longest = broker.product, f, len(stem)
				}
			}
		}
	}
	return product, found
}
