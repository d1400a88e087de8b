package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"time"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
)

const (
	maxBodyBytes = 64 << 10
	// callTimeout is longer than the broker waits for a change of the metadata.
	callTimeout = 20 * time.Second
)

var (
	errNoCluster = errors.New("the node is starting, stopping or has not joined a cluster")
	errNoAnswer  = errors.New("the node did not answer in time, so a change may or may not have been made")
)

// A route is one method on one path. Each needs a row in the tests' table of requests.
type route struct {
	// pattern is as for [http.ServeMux], with a method.
	pattern string
	// needs is the action on the cluster, or [byResource]. A route that needs none is open to all.
	needs auth.Action
	// manages marks a route for users, rules or quotas, which an anonymous client never may use once logins exist.
	manages bool
	// serve runs off the loop, once the client has been found to have the right.
	serve func(*request)
}

// routes lists them all.
func routes(b *bridge) []route {
	return slices.Concat(
		healthRoutes(b),
		profileRoutes,
		recoveryRoutes,
		nodeRoutes,
		userRoutes,
		ruleRoutes,
		clusterRoutes,
		topicRoutes,
		consumerRoutes,
		messageRoutes,
		managementRoutes,
		openAPIRoutes,
		consoleRoutes,
	)
}

// A request is one call of a route.
type request struct {
	*http.Request
	w      http.ResponseWriter
	bridge *bridge
	// session belongs to the loop. It is nil if the client was let in without the gate, and open only if the route
	// needs [byResource].
	session *auth.Session
}

// Refusal is the body of an error.
type Refusal struct {
	Error string `json:"error"`
}

// Done is the answer to a change that has nothing else to say.
type Done struct {
	Done bool `json:"done"`
}

// decode reads the JSON body, or else answers with the advice.
func (r *request) decode(body any, advice string) (ok bool) {
	return r.decodeUpTo(maxBodyBytes, body, advice)
}

func (r *request) decodeUpTo(maxBytes int64, body any, advice string) (ok bool) {
	if !r.sendsJSON() {
		return false
	}
	decoder := json.NewDecoder(http.MaxBytesReader(r.w, r.Body, maxBytes))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(body)
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		r.answer(http.StatusRequestEntityTooLarge, Refusal{fmt.Sprintf("send at most %d KiB", maxBytes>>10)})
	case err != nil || decoder.More(): // the error may quote a password
		r.answer(http.StatusBadRequest, Refusal{advice})
	default:
		return true
	}
	return false
}

// readJSON reads a body that another package decodes, or else answers with what is wrong.
func (r *request) readJSON(limit int64, tooLarge string) (text []byte, ok bool) {
	if !r.sendsJSON() {
		return nil, false
	}
	var err error = &http.MaxBytesError{}
	if r.ContentLength <= limit {
		text, err = io.ReadAll(http.MaxBytesReader(r.w, r.Body, limit))
	}
	if _, is := errors.AsType[*http.MaxBytesError](err); is {
		r.answer(http.StatusRequestEntityTooLarge, Refusal{tooLarge})
	} else if err != nil {
		r.answer(http.StatusBadRequest, Refusal{"the body did not arrive whole"})
	}
	return text, err == nil
}

// sendsJSON answers a request whose body is of another type.
func (r *request) sendsJSON() bool {
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if kind != "application/json" {
		r.answer(http.StatusUnsupportedMediaType, Refusal{"send Content-Type: application/json"})
	}
	return kind == "application/json"
}

// call runs work on the loop, and answers with what that passes to reply, then or later. The loop must not go on to
// change the answer. An error gets the status that [statuses] gives it.
func (r *request) call(work func(b *broker.Broker, reply func(answer any, err error))) {
	if answer, err := r.await(work); err != nil {
		r.refuse(err)
	} else {
		r.answer(http.StatusOK, answer)
	}
}

func (r *request) await(work func(b *broker.Broker, reply func(answer any, err error))) (any, error) {
	_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(callTimeout + requestTimeout)) // else the server's holds
	return await(r.bridge, func(reply func(any, error)) {
		if b := r.bridge.node.Broker(); b != nil {
			work(b, reply)
		} else {
			reply(nil, errNoCluster)
		}
	})
}

// audit records an administrative change. It is called on the loop.
func (r *request) audit(err error, what string, details ...any) {
	if r.session != nil {
		broker.Audit(r.session, err, what, details...)
	}
}

// await starts work on the loop, and waits for its one reply.
func await(b *bridge, work func(reply func(any, error))) (any, error) {
	type outcome struct {
		answer any
		err    error
	}
	outcomes := make(chan outcome, 1)
	_, started := ask(b, func() bool {
		work(func(answer any, err error) { outcomes <- outcome{answer, err} })
		return true
	})
	if !started {
		return nil, errLoopStuck
	}
	select {
	case o := <-outcomes:
		return o.answer, o.err
	case <-time.After(callTimeout):
		return nil, errNoAnswer
	}
}

// statuses has the errors that are the client's doing. Any other is 503.
var statuses = map[error]int{
	api.ErrInvalid: http.StatusBadRequest, api.ErrNotFound: http.StatusNotFound, api.ErrConflict: http.StatusConflict,
	auth.ErrBadLogin: http.StatusUnauthorized, auth.ErrDenied: http.StatusForbidden, auth.ErrTooManyConnections: http.StatusTooManyRequests,
	auth.ErrInvalid: http.StatusBadRequest, auth.ErrUnknownUser: http.StatusNotFound,
	auth.ErrUserExists: http.StatusConflict, auth.ErrFull: http.StatusConflict, broker.ErrAccessFixed: http.StatusConflict,
	controller.ErrUnknownNode: http.StatusNotFound, controller.ErrTooFewNodes: http.StatusConflict,
	controller.ErrUnknownTopic: http.StatusNotFound, controller.ErrTopicExists: http.StatusConflict, controller.ErrLimit: http.StatusConflict,
	controller.ErrInvalidName: http.StatusBadRequest, controller.ErrInvalidPartitions: http.StatusBadRequest, broker.ErrConfigsFixed: http.StatusConflict,
	controller.ErrInvalidReplication: http.StatusBadRequest, controller.ErrInvalidConfig: http.StatusBadRequest,
	broker.ErrNoQuorum: http.StatusConflict, broker.ErrNodesFixed: http.StatusConflict,
}

func (r *request) refuse(err error) {
	code := http.StatusServiceUnavailable
	for known, status := range statuses {
		if errors.Is(err, known) {
			code = status
		}
	}
	if errors.Is(err, errNoLogin) || code == http.StatusUnauthorized {
		code = http.StatusUnauthorized
		r.w.Header().Set("WWW-Authenticate", challenge(r.Request))
	}
	r.answer(code, Refusal{err.Error()})
}

func (r *request) answer(code int, body any) {
	if refusal, is := body.(Refusal); is && isManagement(r.URL.Path) {
		body = rabbitRefusalOf(code, refusal.Error)
	}
	r.beginJSON(code)
	_ = json.NewEncoder(r.w).Encode(body) // the client has gone
}

func (r *request) beginJSON(code int) {
	r.w.Header().Set("Content-Type", "application/json")
	r.w.Header().Set("X-Content-Type-Options", "nosniff")
	r.w.Header().Set("Cache-Control", "no-store")
	r.w.WriteHeader(code)
}
