package auth

import (
	"bytes"
	"errors"
	"log/slog"
	"testing"
	"time"

	"tercet/sim/world"
)

const password = "correct horse"

// A rig is a gate whose controller is a second table, which a refresh copies from.
type rig struct {
	*Gate
	t     testing.TB
	world *world.World
	// replica is the node's table, and unseen the changes that only a refresh brings to it.
	replica *Table
	unseen  []Change
	cutOff  bool
	log     bytes.Buffer
}

func newRig(t testing.TB, mode Mode) *rig {
	r := &rig{t: t, world: world.New(1), replica: NewTable()}
	t.Cleanup(r.world.Close)
	loop := r.world.Host("node").Start()
	r.Gate = NewGate(Options{
		Config: Config{Mode: mode, Secret: []byte("secret")}, Loop: loop, Audit: slog.New(slog.NewTextHandler(&r.log, nil)),
		Table: func() *Table { return r.replica },
		Refresh: func(done func(error)) {
			if r.cutOff {
				loop.After(time.Second, func() { done(errors.New("timed out")) })
				return
			}
			loop.After(time.Millisecond, func() {
				for _, change := range r.unseen {
					must(t, r.replica.Apply(change))
				}
				r.unseen = nil
				done(nil)
			})
		},
	})
	var tick func()
	tick = func() {
		loop.After(100*time.Millisecond, tick)
		r.Tick()
	}
	loop.After(100*time.Millisecond, tick)
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want(t testing.TB, what string, got, wanted error) {
	t.Helper()
	if !errors.Is(got, wanted) {
		t.Fatalf("%s gave %v, want %v", what, got, wanted)
	}
}

func (r *rig) pass(span time.Duration) { must(r.t, r.world.RunFor(span)) }

func (r *rig) change(changes ...Change) {
	r.t.Helper()
	for _, c := range changes {
		must(r.t, errors.Join(c.Validate(), r.replica.Apply(c)))
	}
	r.NoteChange()
	r.pass(time.Millisecond)
}

func hashed(password string) []Credential {
	credentials, _ := HashPassword(password, []byte("salt for "+password))
	return credentials
}

var usualCredentials = hashed(password)

func edit(u UserChange) Change { return Change{Users: []UserChange{u}} }

func addUser(name string) Change {
	return edit(UserChange{Name: name, Set: usualCredentials, SecretKey: new("key of " + name)})
}

func topicRule(user string, action Action, topic string) Rule {
	return Rule{User: user, Host: Any, Kind: KindTopic, Match: Literal, Name: topic, Action: action}
}

func allow(user string, action Action, topic string) Change {
	return Change{Add: []Rule{topicRule(user, action, topic)}}
}

type testConn struct {
	*Session
	rig                *rig
	address, certified string
	closedFor          error
	rechecks           int
}

func (c *testConn) RemoteAddress() string { return c.address }
func (c *testConn) CertifiedName() string { return c.certified }

func (r *rig) dial(address string) (c *testConn, err error) {
	c = &testConn{rig: r, address: address}
	c.Session, err = r.Open(Client{Protocol: "test", Conn: c, Close: func(why error) { c.closedFor = why }, Recheck: func() { c.rechecks++ }})
	return c, err
}

func (r *rig) connect() *testConn {
	c, err := r.dial("10.0.0.1:5")
	must(r.t, err)
	return c
}

func (r *rig) await(start func(done func(error))) (err error) {
	answers := 0
	start(func(got error) { answers, err = answers+1, got })
	must(r.t, r.world.RunUntil(func() bool { return answers == 1 }, time.Minute))
	return err
}

func (c *testConn) login(name, password string) error {
	return c.rig.await(func(done func(error)) { c.Login(name, password, done) })
}

func (r *rig) as(name string) *testConn {
	r.t.Helper()
	c := r.connect()
	must(r.t, c.login(name, password))
	return c
}

func (c *testConn) signed(name, key string, content []byte) (signer *Session, _ error) {
	err := c.rig.await(func(done func(error)) {
		c.Signed(name, Sign([]byte(key), content), [][]byte{content[:1], content[1:]}, func(s *Session, err error) { signer = s; done(err) })
	})
	return signer, err
}
