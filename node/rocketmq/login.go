package rocketmq

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"tercet/node/auth"
	"tercet/node/remoting"
)

// RocketMQ has no login: each request is signed, and a connection's first may be a send of the largest size. So a
// connection is read one frame at a time until a request has been accepted. A frame that is too large for a stranger
// is announced by its prefix, and the rest of it is read only once the node has room for it.
const (
	maxFirstFrame = maxMessageBytes + remoting.MaxHeaderBytes
	// The large frames of strangers take at most so much memory, and those of one address a single frame's worth.
	maxStrangerBytes = 4 * maxFirstFrame
)

// An announcement is the size of a stranger's frame whose prefix has been read.
type announcement int

// FrameSize cuts a stranger's large frame in two.
func (d *decoder) FrameSize(prefix []byte) (int, error) {
	if d.announced != nil {
		return d.announcedSize - len(d.announced), nil
	}
	size, err := d.Decoder.FrameSize(prefix)
	switch {
	case err != nil || !d.stranger || size <= smallFrame:
		return size, err
	case size > maxFirstFrame:
		return 0, fmt.Errorf("%w: %d bytes are over the limit of %d before a login", remoting.ErrBadFrame, size, maxFirstFrame)
	}
	d.announcedSize = size
	return len(prefix), nil
}

// Decode returns a *request, or an announcement.
func (d *decoder) Decode(frame []byte) (any, error) {
	if d.announcedSize == 0 {
		return d.decodeRequest(frame[:d.PrefixSize()], frame[d.PrefixSize():])
	}
	if d.announced == nil {
		d.announced = bytes.Clone(frame)
		return announcement(d.announcedSize), nil
	}
	prefix := d.announced
	d.announced, d.announcedSize = nil, 0
	return d.decodeRequest(prefix, frame)
}

// A lobby shares out the memory for strangers' large frames, in the order of their announcements.
type lobby struct {
	bytes   int
	bytesAt map[string]int
	waiting []*connection
}

func (l *lobby) enter(c *connection, size announcement) {
	c.lobbyBytes, l.waiting = int(size), append(l.waiting, c)
	l.advance()
}

// leave is for a connection whose frame has been judged, or that has closed. It need not have entered.
func (l *lobby) leave(c *connection) {
	if c.lobbyBytes == 0 {
		return
	}
	if at := slices.Index(l.waiting, c); at >= 0 {
		l.waiting = slices.Delete(l.waiting, at, at+1)
	} else {
		l.bytes -= c.lobbyBytes
		if l.bytesAt[c.host] -= c.lobbyBytes; l.bytesAt[c.host] == 0 {
			delete(l.bytesAt, c.host)
		}
	}
	c.lobbyBytes = 0
	l.advance()
}

func (l *lobby) advance() {
	l.waiting = slices.DeleteFunc(l.waiting, func(c *connection) bool {
		if l.bytes+c.lobbyBytes > maxStrangerBytes || l.bytesAt[c.host]+c.lobbyBytes > maxFirstFrame {
			return false
		}
		l.bytes += c.lobbyBytes
		l.bytesAt[c.host] += c.lobbyBytes
		c.conn.Release(c.decoder.PrefixSize())
		return true
	})
}

// advanceArrivals identifies requests one at a time, so that they start in the order in which they came.
func (c *connection) advanceArrivals() {
	for len(c.arrivals) > 0 && !c.identifying {
		r, inline := c.arrivals[0], true
		if c.arrivals[0] = nil; len(c.arrivals) == 1 {
			c.arrivals = c.arrivals[:0]
		} else {
			c.arrivals = c.arrivals[1:]
		}
		c.identifying = true
		c.identify(r, func(session *auth.Session, err error) {
			c.admit(r, session, err)
			if c.identifying = false; !inline {
				c.advanceArrivals()
			}
		})
		inline = false
	}
}

// identify finds whose request it is: its signer's, or for one that is not signed the certificate's.
func (c *connection) identify(r *request, done func(*auth.Session, error)) {
	switch signature := r.signature; {
	case signature.AccessKey != "" || c.conn.CertifiedName() == "":
		c.session.Signed(signature.AccessKey, signature.Value, signature.Content, done)
	case c.certified:
		done(c.session, c.session.Err())
	default:
		c.session.LoginByCertificate(func(err error) {
			c.certified = err == nil
			done(c.session, err)
		})
	}
}

// admit starts a request whose sender is known, or refuses it.
func (c *connection) admit(r *request, session *auth.Session, err error) {
	s := c.server
	r.session, r.signature = session, nil
	switch {
	case err != nil:
		s.lobby.leave(c)
		if r.turnAway(err); !c.welcomed && c.conn.Unsent() > smallFrame {
			c.fail(errors.New("it has not logged in, and does not read its refusals"))
		}
	case c.welcomed:
		c.hasUsers = c.hasUsers || session.User() != ""
		c.start(r)
	default:
		// Nothing was spent on a stranger's request. The decoder rests meanwhile, since this is its only frame.
		s.Loop.Offload(func() { c.decoder.prepare(r) }, func() {
			c.welcomed, c.decoder.unwelcomed, c.decoder.stranger = true, false, false
			c.conn.Widen(windowFrames, windowBytes)
			s.lobby.leave(c)
			c.admit(r, session, nil)
		})
	}
}

// turnAway is fail for a request that was not identified, or not allowed. A consumer takes any error about its offset
// or its group's members for an answer, so when the cause may pass by itself it gets none.
func (r *request) turnAway(err error) {
	passing := errors.Is(err, auth.ErrUnavailable) || errors.Is(err, auth.ErrTooManyConnections)
	if passing && (r.Code == remoting.QueryOffset || r.Code == remoting.ListConsumers) {
		r.drop()
	} else {
		r.fail(err)
	}
}
