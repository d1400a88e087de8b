package amqp091

// A MethodID has a class's number in its high half, and the method's own in its low half.
type MethodID uint32

const (
	classConnection = 10
	classChannel    = 20
	classAccess     = 30
	classExchange   = 40
	classQueue      = 50
	classBasic      = 60
	classConfirm    = 85
	classTx         = 90
)

// OfConnection reports whether the method belongs on channel 0, which takes no others.
func (id MethodID) OfConnection() bool { return id>>16 == classConnection }

// A Method is a pointer to one of this package's structs. Reserved fields are left out of them.
type Method interface {
	ID() MethodID
	fields(*coder)
}

// A Reason is why a channel or a connection is closed.
type Reason struct {
	Code Code
	Text string
	// Method is the one that failed, or zero.
	Method MethodID
}

func (r *Reason) fields(c *coder) {
	number(c, &r.Code, 2)
	c.shortString(&r.Text)
	number(c, &r.Method, 4)
}

var methods = byID(
	create[ConnectionStart], create[ConnectionStartOK], create[ConnectionTune], create[ConnectionTuneOK],
	create[ConnectionOpen], create[ConnectionOpenOK], create[ConnectionClose], create[ConnectionCloseOK],
	create[ConnectionBlocked], create[ConnectionUnblocked], create[ConnectionUpdateSecret],
	create[ConnectionUpdateSecretOK], create[ChannelOpen], create[ChannelOpenOK], create[ChannelFlow],
	create[ChannelFlowOK], create[ChannelClose], create[ChannelCloseOK], create[AccessRequest], create[AccessRequestOK],
	create[ExchangeDeclare], create[ExchangeDeclareOK], create[ExchangeDelete], create[ExchangeDeleteOK],
	create[ExchangeBind], create[ExchangeBindOK], create[ExchangeUnbind], create[ExchangeUnbindOK], create[QueueDeclare],
	create[QueueDeclareOK], create[QueueBind], create[QueueBindOK], create[QueueUnbind], create[QueueUnbindOK],
	create[QueuePurge], create[QueuePurgeOK], create[QueueDelete], create[QueueDeleteOK], create[BasicQos],
	create[BasicQosOK], create[BasicConsume], create[BasicConsumeOK], create[BasicCancel], create[BasicCancelOK],
	create[BasicPublish], create[BasicReturn], create[BasicDeliver], create[BasicGet], create[BasicGetOK],
	create[BasicGetEmpty], create[BasicAck], create[BasicReject], create[BasicRecoverAsync], create[BasicRecover],
	create[BasicRecoverOK], create[BasicNack], create[ConfirmSelect], create[ConfirmSelectOK], create[TxSelect],
	create[TxSelectOK], create[TxCommit], create[TxCommitOK], create[TxRollback], create[TxRollbackOK],
)

func create[M any, P interface {
	*M
	Method
}]() Method {
	return P(new(M))
}

func byID(all ...func() Method) map[MethodID]func() Method {
	table := make(map[MethodID]func() Method, len(all))
	for _, create := range all {
		table[create().ID()] = create
	}
	return table
}
