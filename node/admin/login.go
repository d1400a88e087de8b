package admin

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	"tercet/node/auth"
)

var errNoLogin = errors.New("a login is required")

// RootToken is the bearer token of whoever holds the cluster's secret. It does not reveal the secret, so it cannot be
// used to pose as a peer.
func RootToken(secret []byte) string {
	h := hmac.New(sha256.New, secret)
	h.Write([]byte("tercet http root"))
	return hex.EncodeToString(h.Sum(nil))
}

// A caller is who a request claims to be. It implements [auth.Conn].
type caller struct {
	address, certified, user, password, ticket string
	// claims is set by any Authorization header, and basic by a well-formed one of that scheme.
	claims, basic, root bool
}

func (c caller) RemoteAddress() string { return c.address }
func (c caller) CertifiedName() string { return c.certified }

func callerOf(r *http.Request, secret []byte) caller {
	header := r.Header.Get("Authorization")
	c := caller{address: r.RemoteAddr, claims: header != ""}
	c.user, c.password, c.basic = r.BasicAuth()
	scheme, token, _ := strings.Cut(header, " ")
	c.root = len(secret) > 0 && strings.EqualFold(scheme, "Bearer") && hmac.Equal([]byte(token), []byte(RootToken(secret)))
	if strings.EqualFold(scheme, "Bearer") && auth.IsTicket(token) {
		c.ticket = token
	}
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		c.certified = r.TLS.VerifiedChains[0][0].Subject.CommonName
	}
	return c
}

func (c caller) nobody() bool { return !c.claims && c.certified == "" }

// challenge is the WWW-Authenticate of a 401. A script that says it is one has a form of its own, and "Basic" would
// have the browser cover that with a dialog.
func challenge(r *http.Request) string {
	if r.Header.Get("X-Requested-With") != "" {
		return `Bearer realm="tercet"`
	}
	return `Basic realm="tercet", charset="UTF-8"`
}

// guard serves a route to those who may use it.
func (b *bridge) guard(to route) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, from *http.Request) {
		r := &request{Request: from, w: w, bridge: b}
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		if to.needs != "" && b.node.mayBeRebound(from) {
			r.answer(http.StatusMisdirectedRequest, Refusal{unknownHost(from)})
			return
		}
		if err := r.admit(to); err != nil {
			r.refuse(err)
			return
		}
		if to.needs == byResource {
			defer b.node.Post(r.session.Close)
		}
		to.serve(r)
	}))
}

func (r *request) admit(to route) error {
	node := r.bridge.node
	c := callerOf(r.Request, node.Auth.Secret)
	unlimited := node.Auth.Mode == auth.Open || c.root || node.Auth.Mode == auth.Optional && c.nobody() && !to.manages
	// What needs no table and no audit must work while the node starts, or its loop is stuck.
	if to.needs == "" || unlimited && strings.HasPrefix(to.pattern, http.MethodGet) && !to.manages && to.needs != byResource {
		return nil
	}
	// If the wait ends before the login does, whichever comes second closes the session, which counts against a quota.
	var oneHasEnded atomic.Bool
	var opened *auth.Session
	admitted, err := await(r.bridge, func(reply func(any, error)) {
		gate := node.Gate()
		if gate == nil {
			reply(nil, errNoCluster)
			return
		}
		c.enter(gate, to, func(session any, err error) {
			if opened, _ = session.(*auth.Session); oneHasEnded.Swap(true) && opened != nil {
				opened.Close()
			}
			reply(session, err)
		})
	})
	if oneHasEnded.Swap(true) && admitted == nil && opened != nil {
		node.Post(opened.Close)
	}
	r.session, _ = admitted.(*auth.Session)
	return err
}

// enter runs on the loop. The session that it replies with is closed, and serves only for the audit log, unless the
// route needs [byResource].
func (c caller) enter(gate *auth.Gate, to route, reply func(session any, err error)) {
	client := auth.Client{Protocol: "http", Conn: c}
	if c.root {
		reply(gate.OpenAsRoot(client), nil)
		return
	}
	session, err := gate.Open(client)
	if err != nil {
		reply(nil, err)
		return
	}
	check := func(err error) {
		switch {
		case err != nil:
		case to.needs == byResource && session.NeedsLogin():
			err = errNoLogin
		case to.needs == byResource:
			if err = session.Err(); err == nil {
				reply(session, nil)
				return
			}
		case to.manages:
			err = session.CheckManage(to.needs)
		default:
			err = session.Check(to.needs, auth.Cluster())
		}
		if errors.Is(err, auth.ErrDenied) && session.User() == "" {
			err = errNoLogin
		}
		session.Close()
		reply(session, err)
	}
	switch {
	case gate.Mode() == auth.Open || c.nobody():
		check(nil)
	case c.basic:
		session.Login(c.user, c.password, check)
	case c.ticket != "":
		session.Resume(c.ticket, check)
	case c.claims:
		check(session.RefuseAsRoot())
	default:
		session.LoginByCertificate(check)
	}
}
