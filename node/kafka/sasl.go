package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
)

const (
	plainMechanism = "PLAIN"
	// refusalDelay is Kafka's. It slows a client that tries a wrong password over and over.
	refusalDelay = 100 * time.Millisecond
)

var mechanisms = []string{plainMechanism, string(auth.SHA256), string(auth.SHA512)}

var (
	errNoExchange = &refusal{kerr.IllegalSaslState, "no SASL exchange is under way: a connection logs in once, before any other request"}
	errBadPlain   = errors.New("a PLAIN token has a user and a password, and may not act for another user")
)

// bareTokenAPI stands for the frames that follow version 0 of SaslHandshake, which have a length and no header.
var bareTokenAPI = serve(0, 0, (*Server).bareToken).forLogin()

// tokensOf is how many a client sends for a mechanism, or 0 if that is not served.
func tokensOf(mechanism string) int {
	switch mechanism {
	case plainMechanism:
		return 1
	case string(auth.SHA256), string(auth.SHA512):
		return 2
	}
	return 0
}

// A saslExchange is a connection's one attempt to log in.
type saslExchange struct {
	// scram is nil for PLAIN.
	scram    *auth.SCRAM
	finished bool
}

func (*Server) saslHandshake(c *call, request *kmsg.SASLHandshakeRequest) {
	response := &kmsg.SASLHandshakeResponse{SupportedMechanisms: mechanisms}
	switch connection := c.connection; {
	case connection.admitted || connection.exchange != nil:
		response.ErrorCode, c.last = errorCode(errNoExchange), connection.session.NeedsLogin()
	case tokensOf(request.Mechanism) == 0:
		response.ErrorCode, c.last = kerr.UnsupportedSaslMechanism.Code, true
	case request.Mechanism == plainMechanism:
		connection.exchange = &saslExchange{}
	default:
		connection.exchange = &saslExchange{scram: connection.session.BeginSCRAM(auth.Mechanism(request.Mechanism))}
	}
	c.reply(response)
}

// saslAuthenticate gives a login no lifetime, so clients never repeat it. It lasts until it is revoked.
func (*Server) saslAuthenticate(c *call, request *kmsg.SASLAuthenticateRequest) {
	answer := func(reply []byte, err error) {
		c.reply(&kmsg.SASLAuthenticateResponse{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err), SASLAuthBytes: reply})
	}
	if x := c.connection.exchange; x == nil || x.finished {
		c.last = c.connection.session.NeedsLogin()
		answer(nil, errNoExchange)
		return
	}
	c.connection.takeToken(request.SASLAuthBytes, func(reply []byte, err error) {
		switch {
		case errors.Is(err, auth.ErrUnavailable) || errors.Is(err, auth.ErrTooManyConnections):
			c.hangUp(err) // Clients give up on any error code.
		case err != nil:
			c.last = true
			answer(nil, &refusal{kerr.SaslAuthenticationFailed, err.Error()})
		default:
			answer(reply, nil)
		}
	})
}

// bareToken has no way to say why a login failed.
func (*Server) bareToken(c *call, request *kmsg.SASLAuthenticateRequest) {
	if x := c.connection.exchange; x == nil || x.finished {
		c.hangUp(errNoExchange)
		return
	}
	c.connection.takeToken(request.SASLAuthBytes, func(reply []byte, err error) {
		if err != nil {
			c.connection.close()
			return
		}
		c.answer([][]byte{append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...)})
	})
}

func (c *connection) takeToken(token []byte, done func(reply []byte, err error)) {
	step := func(reply []byte, finished bool, err error) {
		if err != nil {
			c.server.loop.After(refusalDelay, func() { done(nil, err) })
			return
		}
		if c.exchange.finished = finished; finished && !c.closed {
			c.loggedIn()
		}
		done(reply, nil)
	}
	if c.exchange.scram != nil {
		c.exchange.scram.Step(token, step)
		return
	}
	user, password, err := parsePlain(token)
	if err != nil {
		c.server.logger.Warn("refusing a Kafka login", "client", c.conn.RemoteAddress(), "cause", err)
		step(nil, false, err)
		return
	}
	c.session.Login(user, password, func(err error) { step(nil, err == nil, err) })
}

// parsePlain reads RFC 4616's one message.
func parsePlain(token []byte) (user, password string, _ error) {
	fields := strings.SplitN(string(token), "\x00", 4)
	if len(fields) != 3 || fields[0] != "" && fields[0] != fields[1] {
		return "", "", fmt.Errorf("%w: %w", auth.ErrBadLogin, errBadPlain)
	}
	return fields[1], fields[2], nil
}
