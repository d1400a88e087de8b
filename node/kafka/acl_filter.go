package kafka

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
)

const principalPrefix = "User:"

// An acl is a rule in Kafka's terms.
type acl = kmsg.CreateACLsRequestCreation

// A glossary has the core's word for each of Kafka's numbers, and "" where there is none.
type glossary[K ~int8, V ~string] []V

func (g glossary[K, V]) toCore(number K) V {
	if number < 0 || int(number) >= len(g) {
		return ""
	}
	return g[number]
}

// toKafka returns 0, which is UNKNOWN, for a word that Kafka lacks.
func (g glossary[K, V]) toKafka(word V) K {
	for number, known := range g {
		if known == word {
			return K(number)
		}
	}
	return 0
}

var (
	aclKinds = glossary[kmsg.ACLResourceType, auth.Kind]{
		kmsg.ACLResourceTypeTopic: auth.KindTopic, kmsg.ACLResourceTypeGroup: auth.KindGroup,
		kmsg.ACLResourceTypeCluster: auth.KindCluster, kmsg.ACLResourceTypeTransactionalId: auth.KindTransactionalID,
	}
	aclPatterns = glossary[kmsg.ACLResourcePatternType, auth.Match]{
		kmsg.ACLResourcePatternTypeLiteral: auth.Literal, kmsg.ACLResourcePatternTypePrefixed: auth.Prefix,
	}
	aclOperations = glossary[kmsg.ACLOperation, auth.Action]{
		kmsg.ACLOperationAll: auth.All, kmsg.ACLOperationRead: auth.Read, kmsg.ACLOperationWrite: auth.Write,
		kmsg.ACLOperationCreate: auth.Create, kmsg.ACLOperationDelete: auth.Delete, kmsg.ACLOperationAlter: auth.Alter,
		kmsg.ACLOperationDescribe: auth.Describe, kmsg.ACLOperationClusterAction: auth.ClusterAction,
		kmsg.ACLOperationDescribeConfigs: auth.DescribeConfigs, kmsg.ACLOperationAlterConfigs: auth.AlterConfigs,
		kmsg.ACLOperationIdempotentWrite: auth.IdempotentWrite,
	}
)

func invalidRequest(format string, args ...any) error {
	return &refusal{kerr.InvalidRequest, fmt.Sprintf(format, args...)}
}

func ruleOf(a acl) (auth.Rule, error) {
	user, isUser := strings.CutPrefix(a.Principal, principalPrefix)
	rule := auth.Rule{
		User: user, Host: a.Host, Kind: aclKinds.toCore(a.ResourceType), Match: aclPatterns.toCore(a.ResourcePatternType),
		Name: a.ResourceName, Action: aclOperations.toCore(a.Operation), Deny: a.PermissionType == kmsg.ACLPermissionTypeDeny,
	}
	switch {
	case !isUser:
		return rule, invalidRequest("the principal %.100q does not start with %s", a.Principal, principalPrefix)
	case rule.Kind == "":
		return rule, invalidRequest("Tercet has no ACLs for resources of type %v", a.ResourceType)
	case rule.Match == "":
		return rule, invalidRequest("an ACL's pattern is LITERAL or PREFIXED, not %v", a.ResourcePatternType)
	case rule.Action == "":
		return rule, invalidRequest("Tercet has no ACLs for the operation %v", a.Operation)
	case !rule.Deny && a.PermissionType != kmsg.ACLPermissionTypeAllow:
		return rule, invalidRequest("an ACL's permission is ALLOW or DENY, not %v", a.PermissionType)
	}
	return rule, rule.Validate()
}

// aclOf fails for the rules that Kafka cannot express: those about vhosts, and those with a regular expression.
func aclOf(rule auth.Rule) (_ acl, expressible bool) {
	a := acl{
		ResourceType: aclKinds.toKafka(rule.Kind), ResourceName: rule.Name, ResourcePatternType: aclPatterns.toKafka(rule.Match),
		Principal: principalPrefix + rule.User, Host: rule.Host,
		Operation: aclOperations.toKafka(rule.Action), PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	if rule.Deny {
		a.PermissionType = kmsg.ACLPermissionTypeDeny
	}
	return a, a.ResourceType != 0 && a.ResourcePatternType != 0 && a.Operation != 0
}

type aclFilter kmsg.DeleteACLsRequestFilter

// check relies on kmsg, which decodes a number that it does not know as UNKNOWN.
func (f *aclFilter) check() error {
	if f.ResourceType == 0 || f.ResourcePatternType == 0 || f.Operation == 0 || f.PermissionType == 0 {
		return invalidRequest("the filter has an unknown resource type, pattern type, operation or permission")
	}
	return nil
}

func (f *aclFilter) matches(a *acl) bool {
	return (f.ResourceType == kmsg.ACLResourceTypeAny || f.ResourceType == a.ResourceType) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == a.Operation) &&
		(f.PermissionType == kmsg.ACLPermissionTypeAny || f.PermissionType == a.PermissionType) &&
		(f.Principal == nil || *f.Principal == a.Principal) && (f.Host == nil || *f.Host == a.Host) && f.matchesPattern(a)
}

// matchesPattern takes MATCH to ask for every ACL that applies to the name.
func (f *aclFilter) matchesPattern(a *acl) bool {
	switch pattern := f.ResourcePatternType; {
	case pattern != kmsg.ACLResourcePatternTypeAny && pattern != kmsg.ACLResourcePatternTypeMatch && pattern != a.ResourcePatternType:
		return false
	case f.ResourceName == nil || *f.ResourceName == a.ResourceName:
		return true
	case pattern != kmsg.ACLResourcePatternTypeMatch:
		return false
	case a.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed:
		return strings.HasPrefix(*f.ResourceName, a.ResourceName)
	}
	return a.ResourceName == auth.Any
}
