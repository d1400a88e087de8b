package amqp

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"tercet/node/amqp091"
	"tercet/node/auth"
)

// mechanisms lists the ways in which this client may log in.
func (c *connection) mechanisms() []string {
	offered := []string{"PLAIN", "AMQPLAIN"}
	if c.server.Broker.Gate().Mode() != auth.Required {
		offered = append(offered, "ANONYMOUS")
	}
	if c.conn.CertifiedName() != "" {
		offered = append(offered, "EXTERNAL")
	}
	return offered
}

// credentials reads the response of PLAIN or AMQPLAIN.
func credentials(m *amqp091.ConnectionStartOK) (user, password string, ok bool) {
	if m.Mechanism == "AMQPLAIN" { // a table without its size
		login, _ := amqp091.ParseTable(append(binary.BigEndian.AppendUint32(nil, uint32(len(m.Response))), m.Response...))
		password, _ = amqp091.Text(login.Get("PASSWORD"))
		user, ok = amqp091.Text(login.Get("LOGIN"))
	} else if parts := strings.SplitN(m.Response, "\x00", 3); len(parts) == 3 {
		user, password, ok = parts[1], parts[2], true
	}
	return strings.Clone(user), password, ok // or it would keep the password in memory
}

func loginRefusal(mechanism, why string) *amqp091.Error {
	return amqp091.AccessRefused.Errorf("Login was refused using authentication mechanism %s. %s", mechanism, why)
}

func (c *connection) logIn(m *amqp091.ConnectionStartOK) *amqp091.Error {
	c.introduce(m)
	announced, _ := m.Properties.Get("capabilities").(amqp091.Table)
	c.hearsCancel, _ = announced.Get("consumer_cancel_notify").(bool)
	c.hearsBlocked, _ = announced.Get("connection.blocked").(bool)
	hearsRefusal, _ := announced.Get("authentication_failure_close").(bool)
	done := func(err error) {
		switch {
		case c.gone || c.stage != loggingIn:
		case err == nil:
			c.loggedIn()
			c.enter(awaitingTuneOK)
			c.send(0, &amqp091.ConnectionTune{ChannelMax: maxChannel, FrameMax: maxFrame, Heartbeat: offeredHeartbeat})
		case !errors.Is(err, auth.ErrBadLogin):
			c.failLogin(m, loginError(err))
		case hearsRefusal:
			c.failLogin(m, loginRefusal(m.Mechanism, "The user name or the credential is wrong"))
		default:
			c.cutOff(err)
		}
	}
	offered := c.mechanisms()
	user, password, readable := credentials(m)
	switch c.enter(loggingIn); {
	case !slices.Contains(offered, m.Mechanism), !readable && strings.HasSuffix(m.Mechanism, "PLAIN"):
		last := len(offered) - 1
		return loginRefusal(m.Mechanism, "Use "+strings.Join(offered[:last], ", ")+" or "+offered[last])
	case m.Mechanism == "ANONYMOUS":
		c.user = "guest"
		done(nil)
	case m.Mechanism == "EXTERNAL":
		c.user = c.conn.CertifiedName()
		c.session.LoginByCertificate(done)
	default:
		c.user = user
		c.session.Login(user, password, done)
	}
	return nil
}

// loggedIn starts the limits of the connection's user, who may be over a quota already.
func (c *connection) loggedIn() {
	c.senders = sendersOf(c.session.Principal())
	c.conn.Widen(windowFrames, windowBytes)
	c.reviewQuotas()
	c.server.resumeLater()
}

func (c *connection) failLogin(m amqp091.Method, err *amqp091.Error) {
	err.Method = m.ID()
	c.fail(err)
}

// loginError is for a login that may have been right.
func loginError(err error) *amqp091.Error {
	if errors.Is(err, auth.ErrUnavailable) {
		return amqp091.ConnectionForced.Errorf("%v", err)
	}
	return amqp091.NotAllowed.Errorf("%v", err)
}

// updateSecret logs in again. No login here expires, so all that it can tell a client is whether a password is right.
func (c *connection) updateSecret(m *amqp091.ConnectionUpdateSecret) {
	c.renewing = true
	c.session.Login(c.user, m.Secret, func(err error) {
		switch c.renewing = false; {
		case c.gone || c.stage != running:
		case errors.Is(err, auth.ErrBadLogin):
			c.failLogin(m, amqp091.NotAllowed.Errorf("New secret was refused: %v", err))
		case err != nil:
			c.failLogin(m, loginError(err))
		default:
			c.send(0, &amqp091.ConnectionUpdateSecretOK{})
			c.loggedIn() // an anonymous client may have become a user
			c.recheck()
		}
	})
}

// expel ends a connection whose login has lapsed, or has not come in time.
func (c *connection) expel(reason error) {
	if c.session.NeedsLogin() {
		c.cutOff(reason)
	} else {
		c.fail(amqp091.ConnectionForced.Errorf("%v", reason))
	}
}

// checkUserID lets an anonymous client use the name that it gave, unless that is a user's.
func (c *connection) checkUserID(claimed string) *amqp091.Error {
	switch gate := c.server.Broker.Gate(); {
	case claimed != c.user:
		return amqp091.PreconditionFailed.Errorf("user_id property set to '%s' but authenticated user was '%s'", claimed, c.user)
	case gate.Mode() == auth.Optional && c.session.User() == "" && gate.Table().User(claimed) != nil:
		return amqp091.PreconditionFailed.Errorf("user_id property set to '%s' but the connection has not logged in as that user", claimed)
	}
	return nil
}
