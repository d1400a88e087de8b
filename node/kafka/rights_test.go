package kafka_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/controller"
)

func TestRevokingReachesALiveClient(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	root.createTopic("t", 1)
	n.addUser("alice", false, "write topic t", "read topic t", "describe topic t")
	client := n.client(as("alice"), kgo.ConsumeTopics("t"), kgo.FetchMaxWait(time.Minute))
	must(t, produceLarge(t, client))
	wantEqual(t, "records", client.PollFetches(inTime(t)).NumRecords(), 1)

	n.revoke("alice", "write topic t", "read topic t")
	for _, err := range []error{client.PollFetches(inTime(t)).Err(), produceLarge(t, client)} {
		if !errors.Is(err, kerr.TopicAuthorizationFailed) {
			t.Errorf("got %v", err)
		}
	}
	n.changeAccess(auth.Change{Users: []auth.UserChange{{Name: "alice", Delete: true}}})
	eventually(t, "the client cannot log in", func() bool { return errors.Is(client.Ping(inTime(t)), kerr.SaslAuthenticationFailed) })
}

func TestRevokingThroughAnotherNodeEndsAWaitingFetch(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, inMode(auth.Required))
	nodes[0].addUser("root", true)
	nodes[0].addUser("alice", false, "read topic t")
	root := nodes[0].dialAs("root")
	topic, leader := root.createTopic("t", 1), int32(-1)
	eventually(t, "the topic has a leader", func() bool {
		leader = root.describe(false, "t").Topics[0].Partitions[0].Leader
		return leader > 0
	})
	alice := nodes[leader-1].dialAs("alice")
	id := alice.startPoll(topic.read(0))
	nodes[leader%3].revoke("alice", "read topic t")
	wantCode(t, alice.fetched(id)[0].ErrorCode, kerr.TopicAuthorizationFailed)
}

func TestRevokingEndsAWaitingShareFetch(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	topic := root.createTopic("t", 1)
	n.addUser("alice", false)
	for right, want := range map[string]*kerr.Error{"read topic t": kerr.TopicAuthorizationFailed, "read group g": kerr.GroupAuthorizationFailed} {
		n.grant("alice", "read topic t", "read group g")
		s := &sharer{wire: n.dialAs("alice"), id: right, topic: topic}
		wantCode(t, s.heartbeat(0), nil)
		id := s.send(new(kmsg.ApiVersionsRequest), s.fetching(1, time.Minute))
		s.frame(id)
		n.revoke("alice", right)
		wantEqual(t, "errors", fmt.Sprint(errorsIn(receive[kmsg.Response](s.wire, id+1))), fmt.Sprint([]error{want}))
	}
}

func TestSessionsAndMembersBelongToTheirUser(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	topic := root.createTopic("t", 1)
	root.wantEdited(editing(ofGroup, "g", fromStart), nil)
	root.wantWritten(topic.write(0, plain("a")), 0)
	n.addUser("alice", false, "read topic t", "read group g")
	n.addUser("bob", false, "read topic t", "read group g")

	own := &session{wire: n.dialAs("alice"), version: 12}
	own.want(topic.read(0), "0:0-1-1+")
	for _, epoch := range []int32{own.epoch, -1} {
		other := &session{wire: n.dialAs("bob"), version: 12, id: own.id, epoch: epoch}
		other.want(topic.read(1), map[int32]string{own.epoch: "FETCH_SESSION_ID_NOT_FOUND", -1: "0:0-1-1"}[epoch])
	}
	own.want(topic.read(1), "")

	alice, bob := &sharer{wire: own.wire, id: "m", topic: topic}, &sharer{wire: n.dialAs("bob"), id: "m", topic: topic}
	wantCode(t, alice.heartbeat(0), nil)
	alice.want(1, "0-0#1")
	wantCode(t, bob.heartbeat(0), kerr.UnknownMemberID)
	wantCode(t, bob.heartbeat(-1), kerr.UnknownMemberID)
	bob.want(1, "")
	bob.acknowledge(kerr.InvalidRecordState, 0, accept)
	alice.acknowledge(nil, 0, accept)
}

func TestAPatternIsAssignedOnlyWhatItsUserMayDescribe(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	open, secret := root.createTopic("open", 1), root.createTopic("secret", 1)
	n.addUser("alice", false, "read group g", "read topic open")
	alice, request := n.dialAs("alice"), firstBeat(1, "m")
	request.SubscribedTopicRegex = new(".*")
	holds := func(want testTopic) func() bool {
		return func() bool {
			alice.beat(request, nil)
			return len(request.Topics) == 1 && request.Topics[0].TopicID == want.id
		}
	}
	eventually(t, "it holds the open topic", holds(open))
	wantCode(t, alice.describeConsumers(1, "g").ErrorCode, nil)
	n.changeAccess(auth.Change{Remove: rulesFor("alice", "read topic open"), Add: rulesFor("alice", "read topic secret")})
	eventually(t, "it holds the other", holds(secret))
}

func TestListsOfAGroupsOrATransactionsTopicsAreFiltered(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	s, shares := blankScene(t, "hidden"), blankScene(t, "shares")
	s.testTopic = root.createTopic(s.name, 1)
	root.wantCommit(s.commit(9, "g", 1), nil)
	root.wantWritten(root.claim("x", time.Minute).write(12, s.testTopic, 0, 0), 0)
	seek := s.seekShare(0).(*kmsg.AlterShareGroupOffsetsRequest)
	seek.GroupID = shares.name
	root.wantOutcome(seek, nil)
	n.addUser("alice", false, "describe group *", "describe transactional-id x")
	alice := n.dialAs("alice")
	for _, request := range []kmsg.Request{
		&kmsg.OffsetFetchRequest{Version: 7, Group: "g"}, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"x"}},
		&kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: shares.name}}},
	} {
		wantEqual(t, "shown to root", s.isNamedIn(root.wantOutcome(request, nil)), true)
		wantEqual(t, "shown to alice", s.isNamedIn(alice.wantOutcome(request, nil)), false)
	}
}

func TestEachTopicOfARequestIsJudgedByItself(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	open, secret := root.createTopic("open", 1), root.createTopic("secret", 1)
	n.addUser("alice", false, "write topic open", "write transactional-id x")
	alice, write := n.dialAs("alice"), open.write(0, plain("v"))
	write.Topics = append(write.Topics, secret.write(0, []byte("not even a batch")).Topics...)
	written := ask[*kmsg.ProduceResponse](alice, write).Topics
	wantCode(t, written[0].Partitions[0].ErrorCode, nil)
	wantCode(t, written[1].Partitions[0].ErrorCode, kerr.TopicAuthorizationFailed)

	p := alice.claim("x", time.Minute)
	added := ask[*kmsg.AddPartitionsToTxnResponse](alice, &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: "x", ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "open", Partitions: []int32{0}}, {Topic: "secret", Partitions: []int32{0}}},
	}).Topics
	wantCode(t, added[0].Partitions[0].ErrorCode, kerr.OperationNotAttempted)
	wantCode(t, added[1].Partitions[0].ErrorCode, kerr.TopicAuthorizationFailed)
}

func TestRightsOnTheCluster(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	root.wantCommit(root.createTopic("t", 1).commit(9, "g", 0), nil)
	n.addUser("alice", false, "create cluster", "delete cluster", "describe cluster")
	alice := n.dialAs("alice")
	created := alice.createTopics(newTopic("new", 1))[0]
	wantCode(t, created.ErrorCode, nil)
	wantCode(t, created.ConfigErrorCode, kerr.TopicAuthorizationFailed)
	wantEqual(t, "configs", len(created.Configs), 0)
	wantCode(t, alice.deleteTopic(kmsg.DeleteTopicsRequestTopic{Topic: new("new")}), nil)
	wantEqual(t, "groups", len(ask[*kmsg.ListGroupsResponse](alice, new(kmsg.ListGroupsRequest)).Groups), 1)
}

func TestAuthorizedOperations(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	root.wantCommit(root.createTopic("t", 1).commit(9, "g", 0), nil)
	n.addUser("alice", false, "write topic t", "read group g", "alter cluster")
	alice := n.dialAs("alice")
	const describe = 1 << kmsg.ACLOperationDescribe
	metadata := ask[*kmsg.MetadataResponse](alice, &kmsg.MetadataRequest{
		Version: 10, IncludeClusterAuthorizedOperations: true, IncludeTopicAuthorizedOperations: true,
	})
	wantEqual(t, "on the topic", metadata.Topics[0].AuthorizedOperations, describe|1<<kmsg.ACLOperationWrite)
	wantEqual(t, "on the cluster", metadata.AuthorizedOperations, describe|1<<kmsg.ACLOperationAlter)
	page := ask[*kmsg.DescribeTopicPartitionsResponse](alice, kmsg.NewPtrDescribeTopicPartitionsRequest())
	wantEqual(t, "in a page", page.Topics[0].AuthorizedOperations, metadata.Topics[0].AuthorizedOperations)
	cluster := ask[*kmsg.DescribeClusterResponse](alice, &kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true})
	wantEqual(t, "in DescribeCluster", cluster.ClusterAuthorizedOperations, metadata.AuthorizedOperations)
	groups := ask[*kmsg.DescribeGroupsResponse](alice, &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{"g"}, IncludeAuthorizedOperations: true})
	wantEqual(t, "on the group", groups.Groups[0].AuthorizedOperations, describe|1<<kmsg.ACLOperationRead)
}

func TestADeadLetterTopicIsNoWayAroundADenial(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	dead, made := testTopic{name: "%DLQ%g"}, make(chan error, 1)
	n.loop.Post(func() {
		spec := controller.TopicSpec{Name: dead.name, Partitions: 1, ReplicationFactor: 1}
		n.node.Broker().CreateTopic(spec, false, patience, func(_ *controller.Topic, err error) { made <- err })
	})
	must(t, <-made)
	root.wantWritten(dead.write(0, plain("a copy")), 0)
	for i, c := range []struct {
		rights []string
		want   *kerr.Error
	}{
		{[]string{"all topic *", "read group g"}, nil},
		{[]string{"all topic *", "read group g", "!read topic secret"}, kerr.TopicAuthorizationFailed},
		{[]string{"all topic *"}, kerr.TopicAuthorizationFailed},
		{[]string{"all topic %DLQ%g", "read group g"}, kerr.TopicAuthorizationFailed},
	} {
		n.addUser(fmt.Sprint("user", i), false, c.rights...)
		w := n.dialAs(fmt.Sprint("user", i))
		w.wantOutcome(dead.read(0), c.want)
		w.wantOutcome(dead.write(0, plain("forged")), c.want)
	}
}
