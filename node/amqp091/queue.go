package amqp091

// QueueDeclare makes a queue, or checks it.
type QueueDeclare struct {
	Queue                                           string
	Passive, Durable, Exclusive, AutoDelete, NoWait bool
	Arguments                                       Table
}

func (*QueueDeclare) ID() MethodID { return classQueue<<16 | 10 }

func (m *QueueDeclare) fields(c *coder) {
	c.ticket()
	c.shortString(&m.Queue)
	c.bits(&m.Passive, &m.Durable, &m.Exclusive, &m.AutoDelete, &m.NoWait)
	c.table(&m.Arguments)
}

// QueueDeclareOK answers it.
type QueueDeclareOK struct {
	Queue               string
	Messages, Consumers uint32
}

func (*QueueDeclareOK) ID() MethodID { return classQueue<<16 | 11 }

func (m *QueueDeclareOK) fields(c *coder) {
	c.shortString(&m.Queue)
	c.long(&m.Messages)
	c.long(&m.Consumers)
}

// QueueBind routes from an exchange to a queue.
type QueueBind struct {
	Queue, Exchange, Key string
	NoWait               bool
	Arguments            Table
}

func (*QueueBind) ID() MethodID { return classQueue<<16 | 20 }

func (m *QueueBind) fields(c *coder) {
	c.ticket()
	c.shortString(&m.Queue)
	c.shortString(&m.Exchange)
	c.shortString(&m.Key)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// QueueBindOK answers it.
type QueueBindOK struct{}

func (*QueueBindOK) ID() MethodID  { return classQueue<<16 | 21 }
func (*QueueBindOK) fields(*coder) {}

// QueueUnbind undoes that.
type QueueUnbind struct {
	Queue, Exchange, Key string
	Arguments            Table
}

func (*QueueUnbind) ID() MethodID { return classQueue<<16 | 50 }

func (m *QueueUnbind) fields(c *coder) {
	c.ticket()
	c.shortString(&m.Queue)
	c.shortString(&m.Exchange)
	c.shortString(&m.Key)
	c.table(&m.Arguments)
}

// QueueUnbindOK answers it.
type QueueUnbindOK struct{}

func (*QueueUnbindOK) ID() MethodID  { return classQueue<<16 | 51 }
func (*QueueUnbindOK) fields(*coder) {}

// QueuePurge drops the messages that no consumer holds.
type QueuePurge struct {
	Queue  string
	NoWait bool
}

func (*QueuePurge) ID() MethodID { return classQueue<<16 | 30 }

func (m *QueuePurge) fields(c *coder) {
	c.ticket()
	c.shortString(&m.Queue)
	c.bits(&m.NoWait)
}

// QueuePurgeOK answers it.
type QueuePurgeOK struct{ Messages uint32 }

func (*QueuePurgeOK) ID() MethodID      { return classQueue<<16 | 31 }
func (m *QueuePurgeOK) fields(c *coder) { c.long(&m.Messages) }

// QueueDelete deletes a queue.
type QueueDelete struct {
	Queue                     string
	IfUnused, IfEmpty, NoWait bool
}

func (*QueueDelete) ID() MethodID { return classQueue<<16 | 40 }

func (m *QueueDelete) fields(c *coder) {
	c.ticket()
	c.shortString(&m.Queue)
	c.bits(&m.IfUnused, &m.IfEmpty, &m.NoWait)
}

// QueueDeleteOK answers it.
type QueueDeleteOK struct{ Messages uint32 }

func (*QueueDeleteOK) ID() MethodID      { return classQueue<<16 | 41 }
func (m *QueueDeleteOK) fields(c *coder) { c.long(&m.Messages) }
