package amqp091

// BasicQos limits unacknowledged deliveries.
type BasicQos struct {
	PrefetchSize  uint32
	PrefetchCount uint16
	Global        bool
}

func (*BasicQos) ID() MethodID { return classBasic<<16 | 10 }

func (m *BasicQos) fields(c *coder) {
	c.long(&m.PrefetchSize)
	c.short(&m.PrefetchCount)
	c.bits(&m.Global)
}

// BasicQosOK answers it.
type BasicQosOK struct{}

func (*BasicQosOK) ID() MethodID  { return classBasic<<16 | 11 }
func (*BasicQosOK) fields(*coder) {}

// BasicConsume starts a consumer.
type BasicConsume struct {
	Queue, ConsumerTag                string
	NoLocal, NoAck, Exclusive, NoWait bool
	Arguments                         Table
}

func (*BasicConsume) ID() MethodID { return classBasic<<16 | 20 }

func (m *BasicConsume) fields(c *coder) {
	c.ticket()
	c.shortString(&m.Queue)
	c.shortString(&m.ConsumerTag)
	c.bits(&m.NoLocal, &m.NoAck, &m.Exclusive, &m.NoWait)
	c.table(&m.Arguments)
}

// BasicConsumeOK answers it.
type BasicConsumeOK struct{ ConsumerTag string }

func (*BasicConsumeOK) ID() MethodID      { return classBasic<<16 | 21 }
func (m *BasicConsumeOK) fields(c *coder) { c.shortString(&m.ConsumerTag) }

// BasicCancel ends a consumer, from either side.
type BasicCancel struct {
	ConsumerTag string
	NoWait      bool
}

func (*BasicCancel) ID() MethodID { return classBasic<<16 | 30 }

func (m *BasicCancel) fields(c *coder) {
	c.shortString(&m.ConsumerTag)
	c.bits(&m.NoWait)
}

// BasicCancelOK answers it.
type BasicCancelOK struct{ ConsumerTag string }

func (*BasicCancelOK) ID() MethodID      { return classBasic<<16 | 31 }
func (m *BasicCancelOK) fields(c *coder) { c.shortString(&m.ConsumerTag) }

// BasicPublish goes before a client's message.
type BasicPublish struct {
	Exchange, Key        string
	Mandatory, Immediate bool
}

func (*BasicPublish) ID() MethodID { return classBasic<<16 | 40 }

func (m *BasicPublish) fields(c *coder) {
	c.ticket()
	c.shortString(&m.Exchange)
	c.shortString(&m.Key)
	c.bits(&m.Mandatory, &m.Immediate)
}

// BasicReturn goes before a message that reached no queue.
type BasicReturn struct {
	Code                Code
	Text, Exchange, Key string
}

func (*BasicReturn) ID() MethodID { return classBasic<<16 | 50 }

func (m *BasicReturn) fields(c *coder) {
	number(c, &m.Code, 2)
	c.shortString(&m.Text)
	c.shortString(&m.Exchange)
	c.shortString(&m.Key)
}

// BasicDeliver goes before a message for a consumer.
type BasicDeliver struct {
	ConsumerTag   string
	Tag           uint64
	Redelivered   bool
	Exchange, Key string
}

func (*BasicDeliver) ID() MethodID { return classBasic<<16 | 60 }

func (m *BasicDeliver) fields(c *coder) {
	c.shortString(&m.ConsumerTag)
	c.longLong(&m.Tag)
	c.bits(&m.Redelivered)
	c.shortString(&m.Exchange)
	c.shortString(&m.Key)
}

// BasicGet asks for one message.
type BasicGet struct {
	Queue string
	NoAck bool
}

func (*BasicGet) ID() MethodID { return classBasic<<16 | 70 }

func (m *BasicGet) fields(c *coder) {
	c.ticket()
	c.shortString(&m.Queue)
	c.bits(&m.NoAck)
}

// BasicGetOK goes before it.
type BasicGetOK struct {
	Tag           uint64
	Redelivered   bool
	Exchange, Key string
	Messages      uint32
}

func (*BasicGetOK) ID() MethodID { return classBasic<<16 | 71 }

func (m *BasicGetOK) fields(c *coder) {
	c.longLong(&m.Tag)
	c.bits(&m.Redelivered)
	c.shortString(&m.Exchange)
	c.shortString(&m.Key)
	c.long(&m.Messages)
}

// BasicGetEmpty says that there is none.
type BasicGetEmpty struct{}

func (*BasicGetEmpty) ID() MethodID    { return classBasic<<16 | 72 }
func (*BasicGetEmpty) fields(c *coder) { c.shortString(new(string)) }

// BasicAck settles deliveries, or confirms publishes.
type BasicAck struct {
	Tag      uint64
	Multiple bool
}

func (*BasicAck) ID() MethodID { return classBasic<<16 | 80 }

func (m *BasicAck) fields(c *coder) {
	c.longLong(&m.Tag)
	c.bits(&m.Multiple)
}

// BasicReject refuses one delivery.
type BasicReject struct {
	Tag     uint64
	Requeue bool
}

func (*BasicReject) ID() MethodID { return classBasic<<16 | 90 }

func (m *BasicReject) fields(c *coder) {
	c.longLong(&m.Tag)
	c.bits(&m.Requeue)
}

// BasicRecoverAsync is [BasicRecover] with no answer.
type BasicRecoverAsync struct{ Requeue bool }

func (*BasicRecoverAsync) ID() MethodID      { return classBasic<<16 | 100 }
func (m *BasicRecoverAsync) fields(c *coder) { c.bits(&m.Requeue) }

// BasicRecover returns all of a channel's deliveries.
type BasicRecover struct{ Requeue bool }

func (*BasicRecover) ID() MethodID      { return classBasic<<16 | 110 }
func (m *BasicRecover) fields(c *coder) { c.bits(&m.Requeue) }

// BasicRecoverOK answers it.
type BasicRecoverOK struct{}

func (*BasicRecoverOK) ID() MethodID  { return classBasic<<16 | 111 }
func (*BasicRecoverOK) fields(*coder) {}

// BasicNack refuses deliveries, or publishes.
type BasicNack struct {
	Tag               uint64
	Multiple, Requeue bool
}

func (*BasicNack) ID() MethodID { return classBasic<<16 | 120 }

func (m *BasicNack) fields(c *coder) {
	c.longLong(&m.Tag)
	c.bits(&m.Multiple, &m.Requeue)
}
