package amqp091

import "encoding/binary"

// Flags says which properties a message has.
type Flags uint16

// The flags, in the order of their properties.
const (
	HasContentType Flags = 1 << (15 - iota)
	HasContentEncoding
	HasHeaders
	HasDeliveryMode
	HasPriority
	HasCorrelationID
	HasReplyTo
	HasExpiration
	HasMessageID
	HasTimestamp
	HasType
	HasUserID
	HasAppID
	HasClusterID
)

// Properties are a message's. One is written if it is not zero, or if Flags has it.
type Properties struct {
	Flags                        Flags
	ContentType, ContentEncoding string
	Headers                      Table
	DeliveryMode, Priority       uint8
	CorrelationID, ReplyTo       string
	Expiration, MessageID        string
	Timestamp                    uint64
	Type, UserID                 string
	AppID, ClusterID             string
}

// fields goes through the properties that follow the flags, and adds those that it writes to Flags.
func (p *Properties) fields(c *coder) {
	has := func(flag Flags, nonzero bool) bool {
		if nonzero {
			p.Flags |= flag
		}
		return p.Flags&flag != 0
	}
	text := func(flag Flags, v *string) {
		if has(flag, *v != "") {
			c.shortString(v)
		}
	}
	text(HasContentType, &p.ContentType)
	text(HasContentEncoding, &p.ContentEncoding)
	if has(HasHeaders, len(p.Headers) > 0) {
		c.table(&p.Headers)
	}
	if has(HasDeliveryMode, p.DeliveryMode != 0) {
		c.octet(&p.DeliveryMode)
	}
	if has(HasPriority, p.Priority != 0) {
		c.octet(&p.Priority)
	}
	text(HasCorrelationID, &p.CorrelationID)
	text(HasReplyTo, &p.ReplyTo)
	text(HasExpiration, &p.Expiration)
	text(HasMessageID, &p.MessageID)
	if has(HasTimestamp, p.Timestamp != 0) {
		c.longLong(&p.Timestamp)
	}
	text(HasType, &p.Type)
	text(HasUserID, &p.UserID)
	text(HasAppID, &p.AppID)
	text(HasClusterID, &p.ClusterID)
}

// Append encodes the properties as they stand in a header frame.
func (p Properties) Append(dst []byte) []byte {
	c := coder{writing: true, buf: append(dst, 0, 0)}
	p.fields(&c)
	binary.BigEndian.PutUint16(c.buf[len(dst):], uint16(p.Flags))
	return c.buf
}

// ParseProperties reads what [Properties.Append] wrote.
func ParseProperties(encoded []byte) (p Properties, err error) {
	c := coder{buf: encoded}
	if number(&c, &p.Flags, 2); p.Flags%HasClusterID != 0 {
		return Properties{}, SyntaxError.Errorf("the property flags 0x%04X name a property that does not exist", p.Flags)
	}
	p.fields(&c)
	if err := c.finish(); err != nil {
		return Properties{}, err
	}
	return p, nil
}
