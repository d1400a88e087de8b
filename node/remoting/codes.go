package remoting

import "tercet/node/auth"

// A Code says what a request asks for, or how it ended.
type Code int32

// Requests to a name server.
const (
	PutKeyValue        Code = 100
	GetKeyValue        Code = 101
	GetRoute           Code = 105
	GetClusterInfo     Code = 106
	ListTopics         Code = 206
	DeleteRoute        Code = 216
	ListClusterTopics  Code = 224
	ListSystemTopics   Code = 304
	RegisterTercetNode Code = 7400 // Tercet's own
)

// Requests to a broker.
const (
	Send                  Code = 10
	Pull                  Code = 11
	QueryMessage          Code = 12
	QueryOffset           Code = 14
	CommitOffset          Code = 15
	UpdateTopic           Code = 17
	GetAllTopicConfigs    Code = 21
	GetRuntimeInfo        Code = 28
	SearchOffset          Code = 29
	GetMaxOffset          Code = 30
	GetMinOffset          Code = 31
	GetEarliestTime       Code = 32
	ViewMessage           Code = 33
	Heartbeat             Code = 34
	Unregister            Code = 35
	SendBack              Code = 36
	EndTransaction        Code = 37
	ListConsumers         Code = 38
	Lock                  Code = 41
	Unlock                Code = 42
	CheckFilter           Code = 46
	UpdateGroup           Code = 200
	GetAllGroupConfigs    Code = 201
	GetTopicStats         Code = 202
	GetConsumerConnection Code = 203
	GetProducerConnection Code = 204
	DeleteGroup           Code = 207
	GetConsumeStats       Code = 208
	DeleteTopic           Code = 215
	ResetOffset           Code = 222
	ListTopicGroups       Code = 300
	GetRunningInfo        Code = 307 // also from a broker to a consumer
	SendV2                Code = 310
	SendBatch             Code = 320
	SendReply             Code = 324
	SendReplyV2           Code = 325
	GetTopicConfig        Code = 351
	GetGroupConfig        Code = 352
	LitePull              Code = 361
)

// ManagesAccess reports whether a request is about RocketMQ's own users and rules, of either generation.
func (c Code) ManagesAccess() bool { return c >= 50 && c <= 54 || c >= 3001 && c <= 3010 }

// Requests from a broker to a client.
const (
	CheckTransaction Code = 39
	ConsumersChanged Code = 40
	DeliverReply     Code = 326
)

// Responses.
const (
	Success Code = 0
	// SystemError is the one failure of a write after which the write may still take effect.
	SystemError         Code = 1
	NotSupported        Code = 3
	MessageIllegal      Code = 13
	Unavailable         Code = 14
	NoPermission        Code = 16
	NoTopic             Code = 17
	NothingNew          Code = 19
	PullAgain           Code = 20
	OffsetMoved         Code = 21
	NotFound            Code = 22
	BadFilter           Code = 23
	NoSubscription      Code = 24
	NoGroup             Code = 26
	InvalidParameter    Code = 29
	ConsumerGroupAbsent Code = 206
)

// The bits of a topic's permission.
const (
	PermInherit = 1
	PermWrite   = 2
	PermRead    = 4
)

// The bits of a pull's sysFlag.
const (
	PullCommits       = 1
	PullMayWait       = 2
	PullHasExpression = 4
)

// The bits of a message's sysFlag. The two transaction bits are also the verdict of [EndTransaction].
const (
	SysCompressed  = 1
	SysPrepared    = 4
	SysCommit      = 8
	SysRollback    = 12
	sysBornHostV6  = 16
	sysStoreHostV6 = 32
	SysCodecShift  = 8
)

// Topics whose names have a meaning to clients.
const (
	RetryPrefix = auth.RetryPrefix
	DeadPrefix  = auth.DeadPrefix
	// TemplateTopic lends its route to a producer whose topic does not exist yet.
	TemplateTopic = "TBW102"
	TraceTopic    = "RMQ_SYS_TRACE_TOPIC"
	// AbandonedTopic takes the half messages that no check-back has decided.
	AbandonedTopic = auth.AbandonedTopic
	// ReplySuffix follows the cluster's name.
	ReplySuffix = "_REPLY_TOPIC"
)
