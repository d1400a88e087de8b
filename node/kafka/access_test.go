package kafka_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
)

// A scene is what one row acts on. Its topic, its group and its transactional id all have its name.
type scene struct {
	testTopic
	root *wire
	// shareEpoch is that of the next request in the user's share session.
	shareEpoch int32
	// producer and member are set by the steps that prepare them.
	producer *transactor
	member   *kmsg.JoinGroupResponse
}

// An accessRow is one request, and all that a user needs for it.
type accessRow struct {
	// needs has rights such as "read topic", on the scene's resources, with commas between.
	needs   string
	request func(*scene) kmsg.Request
	// prepare runs as the user, while that is allowed everything.
	prepare func(*scene, *wire)
	// outcome is the error that even a user with rights gets.
	outcome *kerr.Error
	// changes says that the request has an effect, and audited what the audit log then says.
	changes bool
	audited string
	// lists says that a user without rights is not refused, but hears nothing of the scene.
	lists bool
	// unnamed says that the request does not name the topic, so a refusal must not either.
	unnamed bool
}

var denials = map[string]*kerr.Error{
	"topic": kerr.TopicAuthorizationFailed, "group": kerr.GroupAuthorizationFailed,
	"transactional-id": kerr.TransactionalIDAuthorizationFailed, "cluster": kerr.ClusterAuthorizationFailed,
}

func TestEveryRequestHasAnAccessRow(t *testing.T) {
	t.Parallel()
	// TestLogins has these.
	covered := []int16{int16(kmsg.ApiVersions), int16(kmsg.SASLHandshake), int16(kmsg.SASLAuthenticate)}
	for _, row := range accessRows() {
		covered = append(covered, row.request(blankScene(t, "")).Key())
	}
	for _, api := range startNode(t).dial().advertised() {
		if !slices.Contains(covered, api.ApiKey) {
			t.Errorf("%s has no row in accessRows", kmsg.NameForKey(api.ApiKey))
		}
	}
}

func blankScene(t *testing.T, name string) *scene {
	return &scene{testTopic: testTopic{name: name}, producer: &transactor{wire: &wire{t: t}, name: name}, member: &kmsg.JoinGroupResponse{}}
}

func TestEveryRequestNeedsItsRights(t *testing.T) {
	t.Parallel()
	shared, _ := startSecure(t, noRebalanceDelay)
	for i, row := range accessRows() {
		request := row.request(blankScene(t, ""))
		t.Run(fmt.Sprint(kmsg.NameForKey(request.Key()), "-v", request.GetVersion()), func(t *testing.T) {
			n := &testNode{t: t, address: shared.address, loop: shared.loop, node: shared.node}
			s := blankScene(t, fmt.Sprintf("scene%03d", i))
			row.try(n, s)
			audited := slices.ContainsFunc(strings.Split(shared.log.String(), "\n"), func(line string) bool {
				return strings.Contains(line, "audit=change user=user-"+s.name[5:]) && strings.Contains(line, row.audited)
			})
			if row.audited != "" && !audited {
				t.Errorf("the audit log does not say %q", row.audited)
			}
		})
	}
}

func (row accessRow) try(n *testNode, s *scene) {
	t, root, name := n.t, n.dialAs("root"), "user-"+s.name[5:]
	s.testTopic, s.root, s.shareEpoch = root.createTopic(s.name, 1), root, 1
	root.wantWritten(s.write(0, plain("a", "b")), 0)
	held := []string{"all topic *", "all group *", "all transactional-id *", "all cluster"}
	n.addUser(name, false, held...)
	user := n.dialAs(name)
	if row.prepare != nil {
		row.prepare(s, user)
	}
	hold := func(rights ...string) {
		n.changeAccess(auth.Change{Remove: rulesFor(name, held...), Add: rulesFor(name, rights...)})
		held = rights
	}
	before := s.state(root)
	refused := func(s *scene, right string) {
		t.Helper()
		want := denials[strings.Fields(right)[1]]
		if row.lists {
			want = nil
		}
		if names := s.isNamedIn(user.wantOutcome(row.request(s), want)); names && (row.lists || row.unnamed) {
			t.Fatalf("without the right to %s, the reply names %s", right, s.name)
		}
		if want == kerr.TopicAuthorizationFailed {
			s.shareEpoch++ // The request itself was accepted.
		}
	}

	nobody := n.dial()
	nobody.send(row.request(s))
	nobody.wantClosed()

	var needs []string
	for need := range strings.SplitSeq(row.needs, ", ") {
		if need != "" && !strings.Contains(need, "cluster") && !strings.HasSuffix(need, "-new") {
			need += " " + s.name
		}
		needs = append(needs, strings.Replace(need, "-new", " "+s.name+"-new", 1))
	}
	if hold(); row.needs == "" {
		needs = nil
	} else if refused(s, needs[0]); !row.unnamed {
		refused(blankScene(t, "absent"), needs[0])
	}
	// Every other action on the resource does not make up for the one that is needed.
	for _, lacked := range needs {
		_, resource, _ := strings.Cut(lacked, " ")
		hold(append(slices.Clone(needs), "all "+resource, "!"+lacked, "!cluster-action cluster")...)
		refused(s, lacked)
	}
	wantEqual(t, "the state after refusals", s.state(root), before)

	hold(needs...)
	if response := user.wantOutcome(row.request(s), row.outcome); row.lists && !s.isNamedIn(response) {
		t.Fatalf("the list leaves out %s", s.name)
	}
	// This shows that the state would have told of a refused request that took effect.
	if row.changes || row.audited != "" {
		eventually(t, "the request has changed something", func() bool { return s.state(root) != before })
	}
}

func (s *scene) isNamedIn(response kmsg.Response) bool {
	return bytes.Contains(response.AppendTo(nil), []byte(s.name))
}

// state is all that an administrator can see of the scene.
func (s *scene) state(root *wire) string {
	var responses []kmsg.Response
	for _, request := range []kmsg.Request{
		s.metadata(s.name, false), s.metadata(s.name+"-new", false), s.offsetAt(0, -1), s.offsetAt(0, -2),
		s.describeConfigs(kmsg.ConfigResourceTypeTopic), s.describeConfigs(ofGroup),
		s.describeGroups(), s.offsetFetch(7), s.describeConsumers(), s.describeShare(), s.shareOffsets(),
		s.describeProducers(), s.describeTransactions(), s.describeACLs(), s.describeCredentials(), s.describeQuotas(),
	} {
		responses = append(responses, ask[kmsg.Response](root, request))
	}
	text, err := json.Marshal(responses)
	must(root.t, err)
	return string(text)
}

// These steps prepare a scene.

func committedOnce(s *scene, w *wire) { w.wantCommit(s.commit(9, s.name, 1), nil) }
func joined(s *scene, w *wire)        { s.member = w.joinAlone(joinRequest(9, s.name), 5) }
func consuming(s *scene, w *wire)     { w.wantOutcome(s.consumerBeat(), nil) }
func claimed(s *scene, w *wire)       { s.producer = w.claim(s.name, 10*time.Minute) }
func idleShare(s *scene, w *wire)     { w.wantOutcome(s.seekShare(0), nil) }

func begun(s *scene, w *wire) {
	claimed(s, w)
	w.wantWritten(s.producer.write(12, s.testTopic, 0, 0), 2)
}

func sharing(s *scene, w *wire) {
	idleShare(s, w)
	w.wantOutcome(s.shareBeat(), nil)
}

func holding(s *scene, w *wire) {
	sharing(s, w)
	w.wantOutcome(s.shareFetch(), nil)
}
