package kafka_test

import (
	"crypto/pbkdf2"
	"crypto/sha512"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
)

func readACL(principal, topic string) kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: principal, Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func anyACL(principal string) kmsg.DeleteACLsRequestFilter {
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Principal: &principal,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func describing(f kmsg.DeleteACLsRequestFilter) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		Version: 3, ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

func (w *wire) createACLs(acls ...kmsg.CreateACLsRequestCreation) []kmsg.CreateACLsResponseResult {
	return ask[*kmsg.CreateACLsResponse](w, &kmsg.CreateACLsRequest{Version: 3, Creations: acls}).Results
}

// aclNames lists the resources of the ACLs that match.
func (w *wire) aclNames(filter kmsg.DeleteACLsRequestFilter) string {
	w.t.Helper()
	var names []string
	for _, resource := range w.wantOutcome(describing(filter), nil).(*kmsg.DescribeACLsResponse).Resources {
		names = append(names, slices.Repeat([]string{resource.ResourceName}, len(resource.ACLs))...)
	}
	return strings.Join(names, " ")
}

func TestACLsAreTheCoresRules(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	n.addUser("alice", false)
	n.changeAccess(auth.Grant("alice", "/", ".*", ".*", ".*"))
	alice, orders, secret := n.dialAs("alice"), root.createTopic("orders", 1), root.createTopic("or-else", 1)
	prefixed, denied, elsewhere := readACL("User:alice", "or"), readACL("User:alice", "or-else"), readACL("User:alice", "*")
	prefixed.ResourcePatternType, elsewhere.Host = kmsg.ACLResourcePatternTypePrefixed, "192.0.2.1"
	denied.PermissionType, denied.Operation = kmsg.ACLPermissionTypeDeny, kmsg.ACLOperationAll
	for _, result := range root.createACLs(prefixed, denied, elsewhere) {
		wantCode(t, result.ErrorCode, nil)
	}
	alice.wantOutcome(orders.offsetAt(0, -1), nil)
	alice.wantOutcome(secret.offsetAt(0, -1), kerr.TopicAuthorizationFailed)
	alice.wantOutcome(testTopic{name: "other"}.offsetAt(0, -1), kerr.TopicAuthorizationFailed)

	type filter = kmsg.DeleteACLsRequestFilter
	for want, narrow := range map[string]func(*filter){
		"* or or-else": func(*filter) {},
		"* or": func(f *filter) {
			f.ResourceName, f.ResourcePatternType = new("orders"), kmsg.ACLResourcePatternTypeMatch
		},
		"* or-else": func(f *filter) { f.ResourcePatternType = kmsg.ACLResourcePatternTypeLiteral },
		"or":        func(f *filter) { f.ResourceName = new("or") },
		"or-else":   func(f *filter) { f.PermissionType, f.Operation = kmsg.ACLPermissionTypeDeny, kmsg.ACLOperationAll },
		"*":         func(f *filter) { f.Host = new("192.0.2.1") },
		"":          func(f *filter) { f.ResourceType = kmsg.ACLResourceTypeGroup },
	} {
		f := anyACL("User:alice")
		narrow(&f)
		wantEqual(t, "ACLs", root.aclNames(f), want)
	}

	request := &kmsg.DeleteACLsRequest{Version: 3, Filters: []filter{{ResourceType: 99}, anyACL("User:alice")}}
	results := ask[*kmsg.DeleteACLsResponse](root, request).Results
	wantCode(t, results[0].ErrorCode, kerr.InvalidRequest)
	wantEqual(t, "deleted", fmt.Sprint(len(results[0].MatchingACLs), len(results[1].MatchingACLs)), "0 3")
	alice.wantOutcome(orders.offsetAt(0, -1), kerr.TopicAuthorizationFailed)
	var left []auth.Rule
	n.onLoop(func() { left = n.node.Broker().Gate().Table().Rules() })
	wantEqual(t, "rules about the vhost", len(left), len(auth.Grant("alice", "/", ".*", ".*", ".*").Add))
}

func TestBadACLsAreRefusedOneByOne(t *testing.T) {
	t.Parallel()
	_, root := startSecure(t)
	type acl = kmsg.CreateACLsRequestCreation
	for cause, spoil := range map[string]func(*acl){
		"does not start with User:": func(a *acl) { a.Principal = "Group:staff" },
		"DELEGATION_TOKEN":          func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeDelegationToken },
		"not MATCH":                 func(a *acl) { a.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch },
		"operation ANY":             func(a *acl) { a.Operation = kmsg.ACLOperationAny },
		"ALLOW or DENY":             func(a *acl) { a.PermissionType = kmsg.ACLPermissionTypeAny },
		"IP address":                func(a *acl) { a.Host = "example.com" },
	} {
		bad := readACL("User:bob", "bad")
		spoil(&bad)
		results := root.createACLs(bad, readACL("User:bob", "good"))
		wantCode(t, results[0].ErrorCode, kerr.InvalidRequest)
		wantCode(t, results[1].ErrorCode, nil)
		if !strings.Contains(*results[0].ErrorMessage, cause) {
			t.Errorf("%q does not say %q", *results[0].ErrorMessage, cause)
		}
	}
	wantEqual(t, "ACLs", root.aclNames(anyACL("User:bob")), "good")
}

func TestMoreACLsThanOneChangeHolds(t *testing.T) {
	t.Parallel()
	_, root := startSecure(t)
	request := &kmsg.CreateACLsRequest{Version: 3}
	for i := range auth.MaxEdits + 1 {
		request.Creations = append(request.Creations, readACL("User:bob", fmt.Sprint(i)))
	}
	root.wantOutcome(request, nil)
	wantEqual(t, "ACLs", len(strings.Fields(root.aclNames(anyACL("User:bob")))), auth.MaxEdits+1)
	all := []kmsg.DeleteACLsRequestFilter{anyACL("User:bob")}
	root.wantOutcome(&kmsg.DeleteACLsRequest{Version: 3, Filters: slices.Repeat(all, auth.MaxEdits+1)}, kerr.PolicyViolation)
	root.wantOutcome(&kmsg.DeleteACLsRequest{Version: 3, Filters: all}, nil)
	wantEqual(t, "ACLs", root.aclNames(all[0]), "")
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	n, root := startSecure(t)
	salted, err := pbkdf2.Key(sha512.New, password, []byte("pepper"), 5000, sha512.Size)
	must(t, err)
	type upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	good := upsertion{Name: "bob", Mechanism: 2, Iterations: 5000, Salt: []byte("pepper"), SaltedPassword: salted}
	alter := func(want *kerr.Error, upsertions ...upsertion) {
		t.Helper()
		root.wantOutcome(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: upsertions}, want)
	}
	alter(kerr.DuplicateResource, good, good)
	alter(kerr.UnsupportedSaslMechanism, good, upsertion{Name: "bob", Mechanism: 3})
	alter(kerr.UnacceptableCredential, upsertion{Name: "bob", Mechanism: 2, Iterations: 1, Salt: good.Salt, SaltedPassword: salted})
	alter(kerr.UnacceptableCredential, upsertion{Mechanism: 2, Iterations: 5000, Salt: good.Salt, SaltedPassword: salted})
	describeBob := (&scene{testTopic: testTopic{name: "bob"}}).describeCredentials()
	root.wantOutcome(describeBob, kerr.ResourceNotFound)

	alter(nil, good)
	bob := n.dialAs("bob")
	var shown []string
	for _, user := range ask[*kmsg.DescribeUserSCRAMCredentialsResponse](root, new(kmsg.DescribeUserSCRAMCredentialsRequest)).Results {
		for _, info := range user.CredentialInfos {
			shown = append(shown, fmt.Sprint(user.User, ":", info.Mechanism, ":", info.Iterations))
		}
	}
	wantEqual(t, "credentials", strings.Join(shown, " "), "bob:2:5000 root:1:4096 root:2:4096")

	deletion := &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "bob", Mechanism: 2}}}
	root.wantOutcome(deletion, nil)
	bob.wantClosed()
	root.wantOutcome(deletion, kerr.ResourceNotFound)
	root.wantOutcome(describeBob, kerr.ResourceNotFound)
}

func settingQuota(user *string, key string, value float64) *kmsg.AlterClientQuotasRequest {
	return &kmsg.AlterClientQuotasRequest{Version: 1, Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: user}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value, Remove: value == 0}},
	}}}
}

func (w *wire) quotas(components ...kmsg.DescribeClientQuotasRequestComponent) (shown string) {
	w.t.Helper()
	for _, entry := range w.wantOutcome(&kmsg.DescribeClientQuotasRequest{Components: components}, nil).(*kmsg.DescribeClientQuotasResponse).Entries {
		name := "default"
		if entry.Entity[0].Name != nil {
			name = *entry.Entity[0].Name
		}
		for _, value := range entry.Values {
			shown += fmt.Sprintf("%s:%s=%v ", name, value.Key, value.Value)
		}
	}
	return shown
}

func TestQuotasAreSetForUsersOnly(t *testing.T) {
	t.Parallel()
	_, root := startSecure(t)
	root.wantOutcome(settingQuota(new("bob"), "producer_byte_rate", 10), nil)
	root.wantOutcome(settingQuota(nil, "consumer_byte_rate", 20), nil)
	onlyValidated, ofClient := settingQuota(new("eve"), "producer_byte_rate", 1), settingQuota(new("app"), "producer_byte_rate", 1)
	onlyValidated.ValidateOnly, ofClient.Entries[0].Entity[0].Type = true, "client-id"
	root.wantOutcome(onlyValidated, nil)
	for _, bad := range []kmsg.Request{
		ofClient, settingQuota(new("bob"), "request_percentage", 1), settingQuota(new("*"), "producer_byte_rate", 1),
		settingQuota(nil, "producer_byte_rate", 1.5), settingQuota(nil, "producer_byte_rate", -1), settingQuota(nil, "producer_byte_rate", math.NaN()),
		&kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "ip", MatchType: 2}}},
	} {
		root.wantOutcome(bad, kerr.InvalidRequest)
	}
	type component = kmsg.DescribeClientQuotasRequestComponent
	wantEqual(t, "all", root.quotas(), "default:consumer_byte_rate=20 bob:producer_byte_rate=10 ")
	wantEqual(t, "bob's", root.quotas(component{EntityType: "user", Match: new("bob")}), "bob:producer_byte_rate=10 ")
	root.wantOutcome(settingQuota(new("bob"), "producer_byte_rate", 0), nil)
	for _, match := range []kmsg.QuotasMatchType{kmsg.QuotasMatchTypeDefault, kmsg.QuotasMatchTypeAny} {
		wantEqual(t, "what is left", root.quotas(component{EntityType: "user", MatchType: match}), "default:consumer_byte_rate=20 ")
	}
}

func TestAnAnonymousClientManagesNobody(t *testing.T) {
	t.Parallel()
	n := startNode(t, inMode(auth.Optional))
	n.addUser("alice", false)
	anonymous, s := n.dial(), blankScene(t, "bob")
	topic := anonymous.createTopic("t", 1)
	for _, request := range []kmsg.Request{
		s.describeACLs(), s.createACL(), &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{anyACL("User:bob")}},
		s.describeCredentials(), s.setCredential(), s.describeQuotas(), settingQuota(nil, "producer_byte_rate", 1),
	} {
		anonymous.wantOutcome(request, kerr.ClusterAuthorizationFailed)
	}
	n.dialAs("stranger").wantWritten(topic.write(0, plain("v")), 0)
	n.dialAs("alice").wantRefused(topic.write(0, plain("v")), kerr.TopicAuthorizationFailed)
}
