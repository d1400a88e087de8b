package kafka_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
	"tercet/node/auth"
	"tercet/node/peer"
)

// password is every test user's.
const password = "correct horse"

func inMode(mode auth.Mode) func(*node.Config) {
	return func(config *node.Config) { config.Auth = auth.Config{Mode: mode, Secret: []byte("a test's secret")} }
}

// startSecure returns a node that requires logins, and a connection of its administrator, "root".
func startSecure(t *testing.T, changes ...func(*node.Config)) (*testNode, *wire) {
	t.Helper()
	n := startNode(t, append(changes, inMode(auth.Required))...)
	n.addUser("root", true)
	return n, n.dialAs("root")
}

func (n *testNode) changeAccess(change auth.Change) {
	n.t.Helper()
	eventually(n.t, "users can be changed", func() (supported bool) {
		n.onLoop(func() { supported = n.node.Broker().Supports(peer.LevelMembership) })
		return supported
	})
	done := make(chan error, 1)
	n.loop.Post(func() { n.node.Broker().ChangeAccess(change, func(err error) { done <- err }) })
	must(n.t, <-done)
}

func (n *testNode) addUser(name string, admin bool, rights ...string) {
	n.t.Helper()
	credentials, err := auth.HashPassword(password, []byte("salt"))
	must(n.t, err)
	n.changeAccess(auth.Change{Users: []auth.UserChange{{Name: name, Admin: &admin, Set: credentials}}, Add: rulesFor(name, rights...)})
}

// rulesFor takes rights such as "read topic t", "alter cluster" and "!read topic t", which denies.
func rulesFor(user string, rights ...string) (rules []auth.Rule) {
	for _, right := range rights {
		right, deny := strings.CutPrefix(right, "!")
		words := append(strings.Fields(right), auth.ClusterName)
		rules = append(rules, auth.Rule{
			User: user, Host: auth.Any, Action: auth.Action(words[0]), Kind: auth.Kind(words[1]), Match: auth.Literal, Name: words[2], Deny: deny,
		})
	}
	return rules
}

func (n *testNode) grant(user string, rights ...string) {
	n.t.Helper()
	n.changeAccess(auth.Change{Add: rulesFor(user, rights...)})
}

func (n *testNode) revoke(user string, rights ...string) {
	n.t.Helper()
	n.changeAccess(auth.Change{Remove: rulesFor(user, rights...)})
}

func (n *testNode) dialAs(user string) *wire {
	n.t.Helper()
	w := n.dial()
	wantCode(n.t, w.logIn("\x00"+user+"\x00"+password).ErrorCode, nil)
	return w
}

func (w *wire) shakeHands(version int16, mechanism string) int16 {
	w.t.Helper()
	return ask[*kmsg.SASLHandshakeResponse](w, &kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism}).ErrorCode
}

func (w *wire) logIn(plainToken string) *kmsg.SASLAuthenticateResponse {
	w.t.Helper()
	wantCode(w.t, w.shakeHands(1, "PLAIN"), nil)
	return ask[*kmsg.SASLAuthenticateResponse](w, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte(plainToken)})
}

// errorsIn lists the error codes that are anywhere in a response.
func errorsIn(response kmsg.Response) (found []*kerr.Error) {
	var walk func(name string, v reflect.Value)
	walk = func(name string, v reflect.Value) {
		switch kind := v.Kind(); {
		case kind == reflect.Struct:
			for i := range v.NumField() {
				walk(v.Type().Field(i).Name, v.Field(i))
			}
		case kind == reflect.Slice:
			for i := range v.Len() {
				walk(name, v.Index(i))
			}
		case kind == reflect.Int16 && strings.HasSuffix(name, "ErrorCode") && v.Int() != 0:
			found = append(found, kerr.TypedErrorForCode(int16(v.Int())))
		}
	}
	walk("", reflect.ValueOf(response).Elem())
	return found
}

// wantOutcome fails unless the reply has this error and no other. Nil stands for none.
func (w *wire) wantOutcome(request kmsg.Request, want *kerr.Error) kmsg.Response {
	w.t.Helper()
	response := ask[kmsg.Response](w, request)
	found := errorsIn(response)
	for _, got := range append(found, want)[:max(len(found), 1)] {
		if got != want || want != nil && len(found) == 0 {
			w.t.Fatalf("%s: got %v, want %v", kmsg.NameForKey(request.Key()), found, want)
		}
	}
	return response
}
