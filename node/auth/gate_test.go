package auth

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestAnOpenGateAllowsEverything(t *testing.T) {
	r := newRig(t, Open)
	r.cutOff = true
	r.change(addUser("alice"), Change{Quotas: []QuotaChange{{User: Any, BytesIn: new(int64(1))}}})
	c := r.connect()
	must(t, errors.Join(c.login("alice", "wrong"), c.Check(Write, Topic("a")), c.CheckManage(Alter)))
	if r.pass(time.Minute); c.closedFor != nil || c.Charge(In, 1<<20) != 0 || !c.Unlimited() || r.log.Len() > 0 {
		t.Errorf("closed for %v; the log has %s", c.closedFor, &r.log)
	}
}

func TestOptionalLoginsLimitOnlyUsers(t *testing.T) {
	r := newRig(t, Optional)
	r.change(addUser("alice"))
	guest := r.connect()
	must(t, errors.Join(guest.login("guest", "guest"), guest.Check(Alter, Cluster())))
	want(t, "managing as nobody", guest.CheckManage(Describe), ErrDenied)
	want(t, "a user's wrong password", r.connect().login("alice", "wrong"), ErrBadLogin)
	want(t, "a user's write", r.as("alice").Check(Write, Topic("a")), ErrDenied)

	signing := r.connect()
	if s, err := signing.signed("bob", "wrong", []byte("content")); err != nil || s != signing.Session {
		t.Fatalf("a stranger's signature gave %v", err)
	}
	r.change(addUser("bob"))
	_, err := signing.signed("bob", "wrong", []byte("content"))
	want(t, "the same, once the user exists", err, ErrBadLogin)

	r.cutOff = true
	r.pass(time.Minute)
	must(t, errors.Join(guest.closedFor, guest.Check(Write, Topic("a")), r.Ready()))
}

func TestAnAdminIgnoresDenials(t *testing.T) {
	r, denial := newRig(t, Required), allow(Any, All, Any)
	denial.Add[0].Deny = true
	r.change(addUser("alice"), edit(UserChange{Name: "alice", Admin: new(true)}), denial)
	c := r.as("alice")
	must(t, errors.Join(c.Check(Write, Topic("a")), c.CheckManage(Alter)))
	r.change(edit(UserChange{Name: "alice", Admin: new(false)}))
	want(t, "managing after that", c.CheckManage(Alter), ErrDenied)
}

func TestASnapshotClearsTheCaches(t *testing.T) {
	r := newRig(t, Required)
	r.change(addUser("alice"), allow("alice", Read, "a"))
	c := r.as("alice")
	must(t, c.Check(Read, Topic("a")))
	r.replica = NewTable()
	must(t, errors.Join(r.replica.Apply(addUser("alice")), r.replica.Apply(allow("alice", Read, "b")))) // the same version
	want(t, "the read", c.Check(Read, Topic("a")), ErrDenied)
}

func TestANodeThatIsCutOffServesUsersOnlyForAWhile(t *testing.T) {
	r := newRig(t, Required)
	r.cutOff = true
	r.change(addUser("alice"), allow("alice", Read, "a"))
	want(t, "a login before the first refresh", r.connect().login("alice", password), ErrUnavailable)
	r.cutOff = false
	c, root := r.as("alice"), r.OpenAsRoot(Client{Conn: &testConn{}})

	r.cutOff = true
	cutAt := r.world.Now()
	r.as("alice")
	want(t, "a password that may be new", r.connect().login("alice", "new"), ErrUnavailable)
	want(t, "a user that may be new", r.connect().login("bob", password), ErrUnavailable)
	must(t, errors.Join(c.Check(Read, Topic("a")), r.Ready()))

	r.pass(cutAt + MaxStaleness - r.world.Now())
	want(t, "a read at the bound", c.Check(Read, Topic("a")), ErrUnavailable)
	want(t, "a login", r.connect().login("alice", password), ErrUnavailable)
	want(t, "readiness", r.Ready(), ErrUnavailable)
	r.pass(2 * time.Second)
	want(t, "the connection", c.closedFor, ErrUnavailable)
	must(t, root.CheckManage(Alter))

	r.cutOff = false
	must(t, errors.Join(r.as("alice").Check(Read, Topic("a")), r.Ready()))
}

func TestTheLimitsBeforeLogin(t *testing.T) {
	r := newRig(t, Required)
	r.change(addUser("alice"))
	user := r.as("alice")
	var last *testConn
	for host := range MaxPending / MaxPendingPerAddress {
		for range MaxPendingPerAddress {
			var err error
			last, err = r.dial(fmt.Sprintf("10.0.0.%d:1", host))
			must(t, err)
		}
		_, err := r.dial(last.address)
		want(t, "one more from an address", err, ErrTooManyConnections)
	}
	_, err := r.dial("10.1.0.0:1")
	want(t, "one more in all", err, ErrTooManyConnections)
	last.Close()
	last.Close()
	idle, err := r.dial(last.address)
	must(t, err)
	r.pass(LoginTimeout + time.Second)
	want(t, "an idle connection", idle.closedFor, ErrDenied)
	if l := r.lobbyOf("test"); user.closedFor != nil || last.closedFor != nil || l.pending+len(l.pendingAt) != 0 || r.sessions.Len() != 1 {
		t.Errorf("%d sessions are left, %d of them waiting", r.sessions.Len(), l.pending)
	}
}

func TestHashingIsBoundedAndSkipsClosedConnections(t *testing.T) {
	r := newRig(t, Optional)
	r.change(addUser("alice"))
	answers := map[error]int{}
	for range maxWaitingHashes + 10 {
		c := r.connect()
		c.Login("alice", password, func(err error) { answers[err]++ })
		r.loop.After(2*time.Millisecond, c.Close)
	}
	r.hashing = maxHashing
	r.pass(time.Second)
	if answers[errBusy] != 10 || len(answers) != 1 {
		t.Fatalf("while no hash ends, the answers are %v", answers)
	}
	r.hashing = 0
	r.startHashing()
	r.pass(time.Second)
	if answers[errClosed] != maxWaitingHashes {
		t.Errorf("the answers are %v", answers)
	}
}

func TestAFloodOfOneProtocolSparesTheOthersAndRoot(t *testing.T) {
	r := newRig(t, Required)
	r.change(addUser("alice"))
	var flood []*testConn
	answered := 0
	for i := range MaxPending {
		c, err := r.dial(fmt.Sprintf("10.0.0.%d:1", i/MaxPendingPerAddress))
		must(t, err)
		c.Login("alice", "wrong", func(error) { answered++ })
		flood = append(flood, c)
	}
	r.hashing = maxHashing
	r.pass(time.Second)
	must(t, r.OpenAsRoot(Client{Protocol: "test", Conn: flood[0]}).CheckManage(Alter))
	other, err := r.Open(Client{Protocol: "other", Conn: flood[0]})
	must(t, err)
	must(t, r.await(func(done func(error)) {
		other.Login("alice", password, done)
		r.loop.After(time.Second, func() { r.hashing = 0; r.startHashing() })
	}))
	if answered > MaxPending/10 {
		t.Errorf("the login waited for %d of the flood", answered)
	}
}

func TestAUsersConnectionsShareItsQuota(t *testing.T) {
	r := newRig(t, Required)
	r.change(addUser("alice"), addUser("bob"), Change{Quotas: []QuotaChange{
		{User: Any, BytesIn: new(int64(1000)), Connections: new(int64(2))}, {User: "bob", BytesIn: new(int64(2000))},
	}})
	one, two, bob := r.as("alice"), r.as("alice"), r.as("bob")
	want(t, "a third connection", r.connect().login("alice", password), ErrTooManyConnections)
	waits := func(c *testConn, direction Direction, bytes int, wanted time.Duration) {
		t.Helper()
		if got := c.Charge(direction, bytes).Round(100 * time.Millisecond); got != wanted {
			t.Errorf("%d bytes cost %v, want %v", bytes, got, wanted)
		}
	}
	waits(one, In, 1000, 0)
	waits(two, In, 5000, 5*time.Second)
	waits(one, Out, 1<<30, 0)
	waits(bob, In, 3000, 500*time.Millisecond)
	waits(bob, In, 1<<30, MaxThrottle)
	one.Close()
	two.Close()
	r.pass(2 * time.Second)
	again := r.as("alice")
	waits(again, In, 0, 3*time.Second)
	r.change(Change{Quotas: []QuotaChange{{User: Any, BytesIn: new(int64(0))}}})
	waits(again, In, 1<<30, 0)
	again.Close()
	if r.pass(2 * time.Second); r.accounts["alice"] != nil {
		t.Error("an idle account is kept")
	}
}

func TestRefusalsAreCountedWhenTooManyToLog(t *testing.T) {
	r := newRig(t, Required)
	r.change(addUser("alice"))
	c := r.as("alice")
	for range maxRefusalsPerSecond + 7 {
		c.Allows(Read, Topic("quiet"))
		want(t, "a read", c.Check(Read, Topic("a\nb")), ErrDenied)
	}
	r.pass(2 * time.Second)
	log := r.log.String()
	if strings.Count(log, "user=alice protocol=test address=10.0.0.1:5 action=read") != maxRefusalsPerSecond ||
		!strings.Contains(log, "count=7") || strings.Contains(log, "quiet") || strings.Count(log, "\n") != maxRefusalsPerSecond+2 {
		t.Error(log)
	}
}

func TestALoggedChangeHasNoSecrets(t *testing.T) {
	var log strings.Builder
	slog.New(slog.NewJSONHandler(&log, nil)).Info("", "change", addUser("alice"))
	if !strings.HasSuffix(log.String(), `"change":["set user \"alice\", new SCRAM-SHA-512, new SCRAM-SHA-256, new secret key"]}`+"\n") {
		t.Error(&log)
	}
}
