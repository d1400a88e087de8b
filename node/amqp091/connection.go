package amqp091

// ConnectionStart is the server's first word.
type ConnectionStart struct {
	Major, Minor        uint8
	Properties          Table
	Mechanisms, Locales string
}

func (*ConnectionStart) ID() MethodID { return classConnection<<16 | 10 }

func (m *ConnectionStart) fields(c *coder) {
	c.octet(&m.Major)
	c.octet(&m.Minor)
	c.table(&m.Properties)
	c.longString(&m.Mechanisms)
	c.longString(&m.Locales)
}

// ConnectionStartOK logs in.
type ConnectionStartOK struct {
	Properties                  Table
	Mechanism, Response, Locale string
}

func (*ConnectionStartOK) ID() MethodID { return classConnection<<16 | 11 }

func (m *ConnectionStartOK) fields(c *coder) {
	c.table(&m.Properties)
	c.shortString(&m.Mechanism)
	c.longString(&m.Response)
	c.shortString(&m.Locale)
}

// ConnectionTune offers limits, and a heartbeat in seconds.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

func (*ConnectionTune) ID() MethodID { return classConnection<<16 | 30 }

func (m *ConnectionTune) fields(c *coder) {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
}

// ConnectionTuneOK settles them.
type ConnectionTuneOK struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

func (*ConnectionTuneOK) ID() MethodID { return classConnection<<16 | 31 }

func (m *ConnectionTuneOK) fields(c *coder) {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
}

// ConnectionOpen chooses the vhost.
type ConnectionOpen struct{ Vhost string }

func (*ConnectionOpen) ID() MethodID { return classConnection<<16 | 40 }

func (m *ConnectionOpen) fields(c *coder) {
	c.shortString(&m.Vhost)
	c.shortString(new(string))
	c.octet(new(uint8))
}

// ConnectionOpenOK answers it.
type ConnectionOpenOK struct{}

func (*ConnectionOpenOK) ID() MethodID    { return classConnection<<16 | 41 }
func (*ConnectionOpenOK) fields(c *coder) { c.shortString(new(string)) }

// ConnectionClose ends the connection.
type ConnectionClose struct{ Reason }

func (*ConnectionClose) ID() MethodID      { return classConnection<<16 | 50 }
func (m *ConnectionClose) fields(c *coder) { m.Reason.fields(c) }

// ConnectionCloseOK answers it.
type ConnectionCloseOK struct{}

func (*ConnectionCloseOK) ID() MethodID  { return classConnection<<16 | 51 }
func (*ConnectionCloseOK) fields(*coder) {}

// ConnectionBlocked says that publishes are held up.
type ConnectionBlocked struct{ Reason string }

func (*ConnectionBlocked) ID() MethodID      { return classConnection<<16 | 60 }
func (m *ConnectionBlocked) fields(c *coder) { c.shortString(&m.Reason) }

// ConnectionUnblocked says that they go on.
type ConnectionUnblocked struct{}

func (*ConnectionUnblocked) ID() MethodID  { return classConnection<<16 | 61 }
func (*ConnectionUnblocked) fields(*coder) {}

// ConnectionUpdateSecret renews a login.
type ConnectionUpdateSecret struct{ Secret, Reason string }

func (*ConnectionUpdateSecret) ID() MethodID { return classConnection<<16 | 70 }

func (m *ConnectionUpdateSecret) fields(c *coder) {
	c.longString(&m.Secret)
	c.shortString(&m.Reason)
}

// ConnectionUpdateSecretOK answers it.
type ConnectionUpdateSecretOK struct{}

func (*ConnectionUpdateSecretOK) ID() MethodID  { return classConnection<<16 | 71 }
func (*ConnectionUpdateSecretOK) fields(*coder) {}
