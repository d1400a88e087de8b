package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"tercet/node"
	"tercet/node/admin"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/operator"
	"tercet/storage/disk"
	"tercet/storage/index"
	"tercet/transport/realtime"
	"tercet/transport/tcp"
)

const (
	stopTimeout       = 20 * time.Second
	readyPollInterval = 10 * time.Millisecond
	// removedLinger lets a `tercet node remove` that is asking this very node see that it is done.
	removedLinger      = time.Second
	waitingLogInterval = 5 * time.Second

	// supervisedFlag is how `tercet dev` ties its nodes' lives to its own, even if it is killed.
	supervisedFlag = "stop-when-stdin-closes"
)

func newServeCommand() *cobra.Command {
	var supervised bool
	command := &cobra.Command{
		Use:     "serve",
		Short:   "Run a node",
		Example: "  tercet serve\n  tercet serve --config tercet.toml\n  tercet serve --node-id 2 --host 10.0.0.2 --join 10.0.0.1:7400 --secret-file tercet.secret",
		Long: "Run a node. With no flags it is a one-node cluster on 127.0.0.1, with data in ./data.\n\n" +
			"Each flag is also a variable (--data-dir is TERCET_DATA_DIR) and a key in the --config file\n" +
			"(data-dir). A flag overrides a variable, which overrides the file.",
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			s, err := loadSettings(command.Flags(), os.Getenv)
			if err != nil {
				return err
			}
			return serve(s, supervised)
		},
	}
	addSettingFlags(command.Flags())
	command.Flags().BoolVar(&supervised, supervisedFlag, false, "")
	command.Flags().Lookup(supervisedFlag).Hidden = true
	return command
}

func stopSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	return signals
}

// A server is a node and the process around it.
type server struct {
	config node.Config
	logger *slog.Logger
	loop   *realtime.Loop
	syncs  syncTimes
	// outside is set before the loop starts.
	outside node.Outside
	// These belong to the loop. The first function that it runs sets node.
	node     *node.Node
	stopping bool

	// toldToStop is stopping, for a goroutine that cannot wait for the loop.
	toldToStop atomic.Bool
	// dying is taken by the first fatal error, and never released.
	dying sync.Mutex
}

// serve runs a node until it is told to stop. It logs nothing before it has its directory and
// ports, so that a failure to get them is the only line of output.
func serve(s *settings, supervised bool) error {
	signals := stopSignals()
	security, err := s.loadWireSecurity()
	if err != nil {
		return err
	}
	lock, err := lockDataDir(s.dataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := checkPorts(s); err != nil {
		return err
	}
	httpListener, err := listen("HTTP", s.httpAddress(), "--port-offset")
	if err != nil {
		return err
	}

	sv := &server{config: s.nodeConfig(), loop: realtime.New()}
	sv.logger = newLogger(s).With("node", sv.config.NodeID)
	sv.config.RocketMQHost = s.rocketMQHost()
	env, err := sv.newEnv(s)
	if err != nil {
		return err
	}
	audit, drainAudit, err := openAuditLog(s.auditLog, sv.logger)
	if err != nil {
		return err
	}
	defer drainAudit()
	if audit != nil {
		env.Audit = audit.With("node", sv.config.NodeID)
	}
	network := newNetwork(sv.loop, s, security, divideMemory(s.memory).requests, sv.logger)
	sv.outside = sv.describeProcess(s, security)
	env.Network, env.MayRegister, env.Outside = network, security.mayRegister(), sv.outside
	httpListener = network.SecureHTTP(httpListener, security.clients)
	if s.asyncFlush {
		sv.logger.Warn("--flush async acknowledges before it syncs: if a majority of a partition's nodes " +
			"lose power together, about the last 100 ms of acknowledged messages and offsets can be lost")
	}
	removed := make(chan struct{})
	env.Removed = func() { close(removed) }
	manageMemory(s.memory)
	sv.loop.Post(func() {
		sv.node = node.Start(sv.config, env)
		sv.announceReady(s, waitingLogInterval)
	})
	go sv.loop.Run()

	view := sv.view()
	view.Hosts = append([]string{s.advertise}, s.httpHosts...)
	httpServer := admin.NewServer(view, sv.logger)
	defer httpServer.Close()
	go func() {
		if err := httpServer.Serve(httpListener); !errors.Is(err, http.ErrServerClosed) {
			sv.fatal(fmt.Errorf("serve HTTP: %w", err))
		}
	}()

	orphaned := make(chan struct{})
	if supervised {
		go func() { _, _ = io.Copy(io.Discard, os.Stdin); close(orphaned) }()
	}
	select {
	case <-signals:
	case <-orphaned:
	case <-removed:
		sv.logger.Warn("this node has been removed from the cluster; to add it again, empty its data directory and give --join")
		time.Sleep(removedLinger)
	}
	sv.stop(signals)
	return nil
}

func newLogger(s *settings) *slog.Logger {
	options := &slog.HandlerOptions{Level: s.logLevel}
	if s.logJSON {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

func newNetwork(loop tcp.Loop, s *settings, security *wireSecurity, budgetBytes int, logger *slog.Logger) *tcp.Network {
	limits := tcp.DefaultLimits()
	limits.BudgetBytes, limits.AllConnections = budgetBytes, connectionLimit(limits.AllConnections)
	network := tcp.New(loop, limits, logger)
	security.apply(network, s, logger)
	return network
}

func (sv *server) newEnv(s *settings) (node.Env, error) {
	logDir, err := disk.OpenDir(filepath.Join(s.dataDir, "log"))
	if err != nil {
		return node.Env{}, fmt.Errorf("cannot use the data directory: %w; choose another --data-dir", err)
	}
	shares := divideMemory(s.memory)
	indexFailed := func(err error) { sv.fatal(node.Diagnose(sv.config, logDir, err)) }
	dataPath, _ := filepath.Abs(s.dataDir) // the directory has just been opened
	return node.Env{
		DataPath: dataPath,
		Loop:     sv.loop,
		LogDir:   timedDir{logDir, &sv.syncs},
		OpenIndex: func() (index.Store, error) {
			store, err := index.OpenPebble(filepath.Join(s.dataDir, "index"),
				index.PebbleOptions{CacheBytes: int64(shares.indexCache), Logger: sv.logger, Fatal: indexFailed})
			if err != nil {
				return nil, err
			}
			return store, nil
		},
		SetIndexAside: func() error { return setIndexAside(s.dataDir) },
		Logger:        sv.logger,
		Fatal:         sv.fatal,
	}, nil
}

// announceReady logs one line when the node first can serve, and now and then why it cannot.
func (sv *server) announceReady(s *settings, nextLog time.Duration) {
	reason, uptime := sv.ready(), sv.loop.Uptime()
	switch {
	case sv.stopping:
		return
	case reason == nil:
		sv.logger.Info("ready", "kafka", sv.config.KafkaAdvertised, "amqp", sv.config.AMQPAddress, "nameserver", sv.config.NameServerAddress,
			"http", s.httpAddress(), "peers", sv.config.PeerAddress, "data_dir", s.dataDir,
			"took", uptime.Round(time.Millisecond).String())
		return
	case uptime >= nextLog:
		sv.logger.Warn("not ready yet", "reason", reason)
		nextLog = 2 * uptime
	}
	sv.loop.After(readyPollInterval, func() { sv.announceReady(s, nextLog) })
}

func (sv *server) ready() error {
	if sv.stopping {
		return errors.New("the node is stopping")
	}
	return sv.node.Ready()
}

func (sv *server) view() admin.Node {
	return admin.Node{
		Post: sv.loop.Post, Ready: sv.ready, Status: sv.status, Recoverer: sv.recoverer, Auth: sv.config.Auth,
		Broker: func() *broker.Broker { return sv.node.Broker() }, Gate: func() *auth.Gate { return sv.node.Gate() },
		Operator: func() *operator.Operator { return sv.node.Operator() },
	}
}

func (sv *server) recoverer() admin.Recoverer {
	if b := sv.node.Broker(); b != nil {
		return b
	}
	return nil
}

func (sv *server) status() admin.Status {
	from := sv.node.Status()
	status := admin.Status{
		Connections: from.Connections, Topics: from.Topics, Partitions: from.Partitions,
		PeersUp: from.PeersUp, AppendedMessages: from.AppendedMessages,
		AppendedBytes: from.AppendedBytes, FetchedBytes: from.FetchedBytes,
		Queues: from.Queues, QueueConsumers: from.QueueConsumers, Unacknowledged: from.Unacknowledged,
		HeldMessages: from.HeldMessages, Stats: from.Stats, Whole: sv.node.Whole() == nil,
		PeerMessages: from.PeerMessages, Version: sv.outside.Version, Certificates: sv.outside.Certificates(),
		TurnTimes: sv.loop.Turns(), SyncTimes: sv.syncs.snapshot(),
	}
	if b := sv.node.Broker(); b != nil {
		status.Figures, status.Flows = b.Figures(), sv.node.Operator().Flows()
	}
	for _, shard := range from.Shards {
		status.Shards = append(status.Shards, admin.ShardStatus{
			ID: shard.ID, Term: shard.Term, Applied: shard.Applied, Leading: shard.Leading, Reformed: shard.Epoch > 0,
		})
	}
	return status
}

// stop returns after a clean stop, or ends the process.
func (sv *server) stop(signals <-chan os.Signal) {
	sv.toldToStop.Store(true)
	sv.logger.Info("stopping")
	stopped := make(chan struct{})
	sv.loop.Post(func() {
		sv.stopping = true
		sv.node.Resign(func() { sv.node.Stop(func() { close(stopped) }) })
	})
	select {
	case <-stopped:
		sv.loop.Stop()
		sv.logger.Info("stopped")
	case <-signals:
		sv.fatal(errors.New("a second signal cut the stop short"))
	case <-time.After(stopTimeout):
		sv.fatal(fmt.Errorf("the node did not stop within %v", stopTimeout))
	}
}
