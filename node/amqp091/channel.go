package amqp091

// ChannelOpen opens a channel.
type ChannelOpen struct{}

func (*ChannelOpen) ID() MethodID    { return classChannel<<16 | 10 }
func (*ChannelOpen) fields(c *coder) { c.shortString(new(string)) }

// ChannelOpenOK answers it.
type ChannelOpenOK struct{}

func (*ChannelOpenOK) ID() MethodID    { return classChannel<<16 | 11 }
func (*ChannelOpenOK) fields(c *coder) { c.longString(new(string)) }

// ChannelFlow pauses or resumes deliveries.
type ChannelFlow struct{ Active bool }

func (*ChannelFlow) ID() MethodID      { return classChannel<<16 | 20 }
func (m *ChannelFlow) fields(c *coder) { c.bits(&m.Active) }

// ChannelFlowOK answers it.
type ChannelFlowOK struct{ Active bool }

func (*ChannelFlowOK) ID() MethodID      { return classChannel<<16 | 21 }
func (m *ChannelFlowOK) fields(c *coder) { c.bits(&m.Active) }

// ChannelClose ends a channel.
type ChannelClose struct{ Reason }

func (*ChannelClose) ID() MethodID      { return classChannel<<16 | 40 }
func (m *ChannelClose) fields(c *coder) { m.Reason.fields(c) }

// ChannelCloseOK answers it.
type ChannelCloseOK struct{}

func (*ChannelCloseOK) ID() MethodID  { return classChannel<<16 | 41 }
func (*ChannelCloseOK) fields(*coder) {}

// AccessRequest is from AMQP 0-8, and means nothing.
type AccessRequest struct{}

func (*AccessRequest) ID() MethodID { return classAccess<<16 | 10 }

func (*AccessRequest) fields(c *coder) {
	c.shortString(new(string))
	c.octet(new(uint8))
}

// AccessRequestOK answers it.
type AccessRequestOK struct{ Ticket uint16 }

func (*AccessRequestOK) ID() MethodID      { return classAccess<<16 | 11 }
func (m *AccessRequestOK) fields(c *coder) { c.short(&m.Ticket) }

// ConfirmSelect has publishes confirmed.
type ConfirmSelect struct{ NoWait bool }

func (*ConfirmSelect) ID() MethodID      { return classConfirm<<16 | 10 }
func (m *ConfirmSelect) fields(c *coder) { c.bits(&m.NoWait) }

// ConfirmSelectOK answers it.
type ConfirmSelectOK struct{}

func (*ConfirmSelectOK) ID() MethodID  { return classConfirm<<16 | 11 }
func (*ConfirmSelectOK) fields(*coder) {}

// TxSelect makes a channel transactional.
type TxSelect struct{}

func (*TxSelect) ID() MethodID  { return classTx<<16 | 10 }
func (*TxSelect) fields(*coder) {}

// TxSelectOK answers it.
type TxSelectOK struct{}

func (*TxSelectOK) ID() MethodID  { return classTx<<16 | 11 }
func (*TxSelectOK) fields(*coder) {}

// TxCommit acts on its publishes and settlements.
type TxCommit struct{}

func (*TxCommit) ID() MethodID  { return classTx<<16 | 20 }
func (*TxCommit) fields(*coder) {}

// TxCommitOK answers it.
type TxCommitOK struct{}

func (*TxCommitOK) ID() MethodID  { return classTx<<16 | 21 }
func (*TxCommitOK) fields(*coder) {}

// TxRollback forgets them.
type TxRollback struct{}

func (*TxRollback) ID() MethodID  { return classTx<<16 | 30 }
func (*TxRollback) fields(*coder) {}

// TxRollbackOK answers it.
type TxRollbackOK struct{}

func (*TxRollbackOK) ID() MethodID  { return classTx<<16 | 31 }
func (*TxRollbackOK) fields(*coder) {}
