// Package auth decides who may do what, for every protocol.
//
// A [Table] holds the users, rules and quotas. It is part of the controller's replicated state, and is edited by a
// [Change]. Each node has a [Gate] over its replica of the table, and each client connection has a [Session].
//
// A front end does this, on the loop:
//
//  1. It calls [Gate.Open] when it accepts a connection, and [Session.Close] when that ends for any reason.
//  2. While [Session.NeedsLogin], it serves only what leads to a login, in frames of at most [MaxFrameBeforeLogin].
//  3. It logs in by [Session.Login], [Session.BeginSCRAM], [Session.LoginByCertificate] or [Session.Signed].
//  4. It calls [Session.Check] for each action on each resource that a request needs, and translates the refusal.
//  5. It calls [Session.Charge] for the bytes of messages, and [Session.Audit] after an administrative change.
//
// It does so in every [Mode]: in an open one, all of these succeed at once and cost next to nothing.
//
// A login's callback is called exactly once, even if the session is closed meanwhile, and may be called before the
// method returns. A session has one login at a time, so the front end holds the connection's later requests until then.
//
// # Stale tables
//
// Every login first catches up with the controller, and the gate does so each second. A node that has not managed to
// for [MaxStaleness] cannot know what has been revoked. It closes its users' connections, and answers logins and checks
// with [ErrUnavailable], which a front end must turn into something that clients retry, never into a refusal.
package auth

import "errors"

// The refusals of a [Session]. Their texts, and those that wrap them, may be shown to the client.
var (
	// ErrBadLogin does not say whether the user exists.
	ErrBadLogin = errors.New("the user name or the credential is wrong")
	// ErrDenied is for a missing right, and for a session that has yet to log in.
	ErrDenied = errors.New("access denied")
	// ErrUnavailable is temporary. Closing the connection is a fair translation.
	ErrUnavailable = errors.New("this node cannot check users and rights just now")
	// ErrTooManyConnections is for the limits before login, and for a user's quota.
	ErrTooManyConnections = errors.New("too many connections")
)

// The refusals of a [Change].
var (
	ErrInvalid      = errors.New("invalid user, rule or quota")
	ErrUserExists   = errors.New("the user exists already")
	ErrUnknownUser  = errors.New("there is no such user")
	ErrNoCredential = errors.New("the user has no such credential")
	ErrFull         = errors.New("the cluster has too many users, rules or quotas")
)
