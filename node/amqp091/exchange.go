package amqp091

// ExchangeDeclare makes an exchange, or checks it.
type ExchangeDeclare struct {
	Exchange, Type                                 string
	Passive, Durable, AutoDelete, Internal, NoWait bool
	Arguments                                      Table
}

func (*ExchangeDeclare) ID() MethodID { return classExchange<<16 | 10 }

func (m *ExchangeDeclare) fields(c *coder) {
	c.ticket()
	c.shortString(&m.Exchange)
	c.shortString(&m.Type)
	c.bits(&m.Passive, &m.Durable, &m.AutoDelete, &m.Internal, &m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeDeclareOK answers it.
type ExchangeDeclareOK struct{}

func (*ExchangeDeclareOK) ID() MethodID  { return classExchange<<16 | 11 }
func (*ExchangeDeclareOK) fields(*coder) {}

// ExchangeDelete deletes an exchange and its bindings.
type ExchangeDelete struct {
	Exchange         string
	IfUnused, NoWait bool
}

func (*ExchangeDelete) ID() MethodID { return classExchange<<16 | 20 }

func (m *ExchangeDelete) fields(c *coder) {
	c.ticket()
	c.shortString(&m.Exchange)
	c.bits(&m.IfUnused, &m.NoWait)
}

// ExchangeDeleteOK answers it.
type ExchangeDeleteOK struct{}

func (*ExchangeDeleteOK) ID() MethodID  { return classExchange<<16 | 21 }
func (*ExchangeDeleteOK) fields(*coder) {}

// ExchangeBind routes from one exchange to another.
type ExchangeBind struct {
	Destination, Source, Key string
	NoWait                   bool
	Arguments                Table
}

func (*ExchangeBind) ID() MethodID { return classExchange<<16 | 30 }

func (m *ExchangeBind) fields(c *coder) {
	c.ticket()
	c.shortString(&m.Destination)
	c.shortString(&m.Source)
	c.shortString(&m.Key)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeBindOK answers it.
type ExchangeBindOK struct{}

func (*ExchangeBindOK) ID() MethodID  { return classExchange<<16 | 31 }
func (*ExchangeBindOK) fields(*coder) {}

// ExchangeUnbind undoes that.
type ExchangeUnbind struct {
	Destination, Source, Key string
	NoWait                   bool
	Arguments                Table
}

func (*ExchangeUnbind) ID() MethodID { return classExchange<<16 | 40 }

func (m *ExchangeUnbind) fields(c *coder) {
	c.ticket()
	c.shortString(&m.Destination)
	c.shortString(&m.Source)
	c.shortString(&m.Key)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeUnbindOK answers it.
type ExchangeUnbindOK struct{}

func (*ExchangeUnbindOK) ID() MethodID  { return classExchange<<16 | 51 }
func (*ExchangeUnbindOK) fields(*coder) {}
