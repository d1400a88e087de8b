package workload

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

// The users that the simulator makes before these clients start. All have the same password, which is their key too.
const (
	// AccessKeeper is an admin. The others may use every group and every queue, and no topic.
	AccessKeeper   = "keeper"
	AccessPassword = "password"
)

const (
	// guardedTopic is written to. It is also the prefix of emptyTopic, and of the rules that are granted.
	guardedTopic = "guarded"
	emptyTopic   = "guarded-empty"
	// The first booth's user never has the right, and the second's never loses it.
	booths     = 7
	usersEach  = 16
	afterwards = checker.RevocationBound + 8*time.Second
)

// The feats of the access clients.
const (
	Revocations        Feat = "revocations"
	ServedWhileRevoked Feat = "served-just-after-revocation"
	RefusedStranger    Feat = "refused-without-grant"
	// These two begin with a protocol's name.
	servedWithRight Feat = "-served"
	refusedRevoked  Feat = "-refused-once-revoked"
)

var accessFeats = []Feat{
	Revocations, ServedWhileRevoked, RefusedStranger, "kafka" + servedWithRight, "kafka" + refusedRevoked,
	"amqp" + servedWithRight, "amqp" + refusedRevoked, "rocketmq" + servedWithRight, "rocketmq" + refusedRevoked,
}

// AccessEnv is what the access clients take from the world.
type AccessEnv struct {
	// Brokers is the RocketMQ address of every node.
	Brokers []string
	// UsersExist reports whether the making of [AccessUsers] has been acknowledged.
	UsersExist func() bool
}

// AccessUsers lists the users besides [AccessKeeper].
func AccessUsers() (names []string) {
	for i := range booths * usersEach {
		names = append(names, fmt.Sprintf("user-%d", i+1))
	}
	return names
}

type accessState struct {
	tally      Tally
	topicsMade bool
}

// A tenancy is one user's time in a booth. Each user has only one, so a grant that takes effect late spoils no other's check.
type tenancy struct {
	user string
	// way is how the right is revoked.
	way              revocation
	granted, revoked bool
}

type revocation int

const (
	byDeletingTheRule revocation = iota
	byDenying
	byChangingThePassword
)

// A booth has a keeper, who grants and revokes, and for each node a client that tries the right there.
type booth struct{ tenancy *tenancy }

func (w *Workload) startAccess() {
	w.access.tally = Tally{}
	users := AccessUsers()
	for i := range booths {
		s := &booth{}
		w.newAccessClient(fmt.Sprintf("keeper-%d", i+1)).start(func(c *client) { s.keep(c, i, users[i*usersEach:][:usersEach]) })
		for node := range w.env.Bootstrap {
			w.newAccessClient(fmt.Sprintf("booth-%d-node-%d", i+1, node+1)).start(func(c *client) { s.try(c, node) })
		}
	}
}

func (w *Workload) newAccessClient(name string) *client {
	c := w.newClient(name)
	c.versions[kmsg.SASLHandshake], c.versions[kmsg.Metadata] = 1, max(c.versions[kmsg.Metadata], metadataWithoutCreation)
	c.versions[kmsg.Produce], c.versions[kmsg.Fetch] = min(c.versions[kmsg.Produce], fetchByID-1), min(c.versions[kmsg.Fetch], fetchByID-1)
	c.versions[kmsg.CreateACLs], c.versions[kmsg.DeleteACLs] = int16(between(c.rng, 1, 3)), int16(between(c.rng, 1, 3))
	return c
}

func (s *booth) keep(c *client, index int, users []string) {
	w := c.w
	if index == 0 {
		c.createTopic(guardedTopic, len(w.env.Bootstrap), w.config.ReplicationFactor)
		c.createTopic(emptyTopic, 1, w.config.ReplicationFactor)
		c.disconnect()
		w.access.topicsMade = true
	}
	for w.phase == running && (!w.access.topicsMade || !w.env.Access.UsersExist()) {
		c.sleep(recheck)
	}
	c.sleep(time.Duration(index) * 2 * time.Second)
	for _, user := range users {
		t := &tenancy{user: user, way: revocation(c.rng.IntN(3))}
		if s.tenancy = t; index == 0 {
			return
		}
		c.sleep(around(c.rng, time.Second))
		if t.granted = c.changeRight(t, false); !t.granted || index == 1 {
			return
		}
		c.sleep(around(c.rng, 3*time.Second))
		if t.revoked = c.changeRight(t, true); !t.revoked {
			return
		}
		w.access.tally[Revocations]++
		c.sleep(afterwards)
	}
}

// changeRight tries any node until one acknowledges, or the run is ending.
func (c *client) changeRight(t *tenancy, revokes bool) (acked bool) {
	for pace := (backoff{}); c.w.phase == running; c.sleep(pace.next(c.rng)) {
		c.disconnect()
		n, _ := c.loginToKafka(pick(c.rng, c.w.env.Bootstrap...), AccessKeeper)
		if n == nil {
			continue
		}
		change := c.history.RecordRightChange(t.user, revokes, c.now())
		// An answer is worth a long wait, since a grant without one may take effect at any time.
		k := n.ask(t.request(revokes), 10*time.Second)
		if change.End = k.End; k.err == nil && k.accepted(changeCode(k.response), adminErrors) {
			change.Outcome = checker.Acked
			c.note("changed the right of %s; revoked: %t", t.user, revokes)
			return true
		}
	}
	return false
}

func (t *tenancy) request(revokes bool) kmsg.Request {
	principal, name, host := "User:"+t.user, guardedTopic, "*"
	rule := kmsg.CreateACLsRequestCreation{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
		Principal: principal, Host: host, Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	switch {
	case !revokes:
	case t.way == byDenying:
		rule.PermissionType = kmsg.ACLPermissionTypeDeny
	case t.way == byChangingThePassword:
		return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{
			Name: t.user, Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: make([]byte, 32),
		}}}
	default:
		return &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
			ResourceType: rule.ResourceType, ResourceName: &name, ResourcePatternType: rule.ResourcePatternType,
			Principal: &principal, Host: &host, Operation: rule.Operation, PermissionType: rule.PermissionType,
		}}}
	}
	return &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{rule}}
}

func changeCode(response kmsg.Response) int16 {
	switch r := response.(type) {
	case *kmsg.CreateACLsResponse:
		if len(r.Results) == 1 {
			return r.Results[0].ErrorCode
		}
	case *kmsg.DeleteACLsResponse:
		if len(r.Results) == 1 && len(r.Results[0].MatchingACLs) > 0 && r.Results[0].ErrorCode == 0 {
			return r.Results[0].MatchingACLs[0].ErrorCode
		} else if len(r.Results) == 1 {
			return r.Results[0].ErrorCode
		}
	case *kmsg.AlterUserSCRAMCredentialsResponse:
		if len(r.Results) == 1 {
			return r.Results[0].ErrorCode
		}
	}
	return kerr.UnknownServerError.Code
}
