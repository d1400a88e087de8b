package auth

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sasl/scram"

	"tercet/transport/fuzzseed"
)

func (x *SCRAM) step(r *rig, message []byte) (reply []byte, finished bool, err error) {
	err = r.await(func(done func(error)) {
		x.Step(message, func(got []byte, last bool, err error) { reply, finished = got, last; done(err) })
	})
	return reply, finished, err
}

// scram logs in with franz-go's client, which checks the server's signature.
func (c *testConn) scram(m Mechanism, name, password string, between func()) error {
	mechanism := scram.Auth{User: name, Pass: password}.AsSha256Mechanism()
	if m == SHA512 {
		mechanism = scram.Auth{User: name, Pass: password}.AsSha512Mechanism()
	}
	client, message, err := mechanism.Authenticate(c.rig.t.Context(), "")
	must(c.rig.t, err)
	for x, finished := c.BeginSCRAM(m), false; !finished; between() {
		if message, finished, err = x.step(c.rig, message); err != nil {
			return err
		}
		_, message, err = client.Challenge(message)
		must(c.rig.t, err)
	}
	return nil
}

// methods log a connection in with the right proof or a wrong one, and return the session that it gets.
var methods = map[string]func(c *testConn, name string, right bool) (*Session, error){
	byPassword: func(c *testConn, name string, right bool) (*Session, error) {
		return c.Session, c.login(name, password+spoiler(right))
	},
	string(SHA256): func(c *testConn, name string, right bool) (*Session, error) {
		return c.Session, c.scram(SHA256, name, password+spoiler(right), func() {})
	},
	string(SHA512): func(c *testConn, name string, right bool) (*Session, error) {
		return c.Session, c.scram(SHA512, name, password+spoiler(right), func() {})
	},
	byCertificate: func(c *testConn, name string, right bool) (*Session, error) {
		c.certified = name + spoiler(right)
		return c.Session, c.rig.await(c.LoginByCertificate)
	},
	bySignature: func(c *testConn, name string, right bool) (*Session, error) {
		return c.signed(name, "key of "+name+spoiler(right), []byte("content"))
	},
}

func spoiler(right bool) string { return map[bool]string{false: "!"}[right] }

func TestEveryWayToLogIn(t *testing.T) {
	const name = "a,l=ice"
	for method, login := range methods {
		t.Run(method, func(t *testing.T) {
			r := newRig(t, Required)
			r.unseen = []Change{addUser(name), allow(name, Read, "a")}
			c := r.connect()
			want(t, "a check before the login", c.Check(Read, Topic("a")), ErrDenied)
			s, err := login(c, name, true)
			must(t, errors.Join(err, s.Check(Read, Topic("a"))))
			want(t, "a write", s.Check(Write, Topic("a")), ErrDenied)
			if c.NeedsLogin() || s.User() != name || !strings.Contains(r.log.String(), "audit=login") {
				t.Errorf("the user is %q, and the log has %s", s.User(), &r.log)
			}

			_, wrong := login(r.connect(), name, false)
			_, unknown := login(r.connect(), "mallory", true)
			if want(t, "a wrong proof", wrong, ErrBadLogin); unknown == nil || unknown.Error() != wrong.Error() {
				t.Errorf("an unknown user got %v", unknown)
			}

			r.change(edit(UserChange{Name: name, Delete: true}))
			want(t, "deleting the user", c.closedFor, ErrDenied)
			r.change(addUser(name), allow(name, Read, "a"))
			want(t, "a check by the old session", s.Check(Read, Topic("a")), ErrDenied)
			for _, secret := range []string{password, "key of", "mallory"} {
				if strings.Contains(r.log.String(), secret) {
					t.Errorf("the log has %q", secret)
				}
			}
		})
	}
}

func TestAChangedCredentialClosesOnlyThoseWhoUsedIt(t *testing.T) {
	for closed, change := range map[string]UserChange{
		"":                                     {Admin: new(true)},
		bySignature:                            {SecretKey: new("")},
		"SCRAM-SHA-512":                        {Drop: []Mechanism{SHA512}},
		"password SCRAM-SHA-256 SCRAM-SHA-512": {Set: hashed("new")},
		"password SCRAM-SHA-256":               {Set: hashed("new")[1:]},
	} {
		r, conns := newRig(t, Required), map[string]*testConn{}
		r.change(addUser("alice"))
		for method, login := range methods {
			conns[method] = r.connect()
			_, err := login(conns[method], "alice", true)
			must(t, err)
		}
		change.Name = "alice"
		r.change(edit(change))
		for method, c := range conns {
			if wanted := strings.Contains(closed, method); wanted != (c.closedFor != nil) || wanted == (c.rechecks == 1) {
				t.Errorf("%s: %s was closed for %v, and rechecked %d times", change.describe(), method, c.closedFor, c.rechecks)
			}
		}
	}
}

func TestAUserWithoutACredentialCannotUseAnEmptyOne(t *testing.T) {
	r := newRig(t, Optional)
	r.change(edit(UserChange{Name: "alice"}))
	want(t, "an empty password", r.connect().login("alice", ""), ErrBadLogin)
	_, err := r.connect().signed("alice", "", []byte("content"))
	want(t, "an empty key", err, ErrBadLogin)
}

func TestAPasswordThatChangesDuringAnExchangeIsRefused(t *testing.T) {
	r := newRig(t, Required)
	r.change(addUser("alice"))
	want(t, "the exchange", r.connect().scram(SHA256, "alice", password, func() { r.change(edit(UserChange{Name: "alice", Set: hashed("new")})) }), ErrBadLogin)
}

func TestAConnectionKeepsItsUser(t *testing.T) {
	r := newRig(t, Optional)
	r.change(addUser("alice"), addUser("bob"))
	c := r.as("alice")
	must(t, c.login("alice", password))
	want(t, "a login as another", c.login("bob", password), ErrDenied)
	want(t, "a login as nobody", c.login("guest", "guest"), ErrBadLogin)
	if c.User() != "alice" || c.account.connections != 1 {
		t.Errorf("the user is %q, with %d connections", c.User(), c.account.connections)
	}
}

func TestAnUnknownUserHasASteadySalt(t *testing.T) {
	challenge := func(name string) string {
		r := newRig(t, Required)
		reply, _, err := r.connect().BeginSCRAM(SHA256).step(r, []byte("n,,n="+name+",r=abc"))
		must(t, err)
		_, salt, _ := strings.Cut(string(reply), ",s=")
		return salt
	}
	if first := challenge("a"); first != challenge("a") || first == challenge("b") || !strings.HasSuffix(first, ",i=4096") {
		t.Errorf("the challenge is %q", first)
	}
}

func TestOneConnectionCarriesSeveralSigners(t *testing.T) {
	r := newRig(t, Required)
	c, large := r.connect(), bytes.Repeat([]byte{1}, 2*maxSignedOnLoop)
	for i := range MaxSigners + 1 {
		name := fmt.Sprint("u", i)
		r.change(addUser(name), allow(name, Write, name))
		s, err := c.signed(name, "key of "+name, large)
		if i == MaxSigners {
			want(t, "one signer too many", err, ErrTooManyConnections)
		} else if must(t, err); !s.Allows(Write, Topic(name)) || s.Allows(Write, Topic("u0")) != (i == 0) {
			t.Fatalf("%s has the wrong rights", name)
		}
	}
	_, err := c.signed("u0", "key of u1", large)
	want(t, "a known signer's wrong signature", err, ErrBadLogin)
	_, err = c.signed("", "", large)
	want(t, "an unsigned request", err, ErrBadLogin)
	want(t, "a check on the connection itself", c.Check(Write, Topic("u0")), ErrDenied)
	atOnce := false
	c.Signed("u0", Sign([]byte("key of u0")), nil, func(_ *Session, err error) { atOnce = err == nil })
	if !atOnce {
		t.Error("a known signer had to wait")
	}
}

// The vector is the second of RFC 2202.
func TestSign(t *testing.T) {
	if got := Sign([]byte("Jefe"), []byte("what do ya want "), []byte("for nothing?")); got != "7/zfauXrL6LSdBbV8YTfnCWafHk=" {
		t.Error(got)
	}
}

// The input is the client's two messages, with a line break between them, and @ for the server's nonce.
func FuzzSCRAM(f *testing.F) {
	proof := strings.Repeat("A", 43) + "="
	fuzzseed.Add(f, []byte("n,,n=alice,r=abc\nc=biws,r=@,p="+proof), []byte("y,a=bob,n=bob,r=abc,x=y\nc=eSxhPWJvYiw=,r=abc@,p="+proof))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := newRig(t, Required)
		r.change(addUser("alice"))
		c := r.connect()
		x := c.BeginSCRAM(SHA256)
		for message := range bytes.SplitSeq(input, []byte("\n")) {
			_, finished, err := x.step(r, bytes.Replace(message, []byte("@"), []byte(x.nonce), 1))
			if finished || !c.NeedsLogin() || err != nil && !errors.Is(err, ErrBadLogin) {
				t.Fatalf("finished: %t, error: %v", finished, err)
			}
		}
	})
}
