package kafka

import (
	"cmp"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
)

// Kafka's names for the entity and the limits that the core has.
const (
	userEntity   = "user"
	producerRate = "producer_byte_rate"
	consumerRate = "consumer_byte_rate"
)

// maxByteRate is the largest number up to which a quota's floating point is exact.
const maxByteRate = 1 << 53

var errQuotaEntity = invalidRequest("Tercet has quotas for a user and for the default user, and none for client ids or addresses")

func (s *Server) describeQuotas(c *call, request *kmsg.DescribeClientQuotasRequest) {
	wanted, err := quotaFilter(request)
	s.withAccessTable(cmp.Or(c.checkManage(auth.DescribeConfigs), err), func(table *auth.Table, err error) {
		response := kmsg.NewPtrDescribeClientQuotasResponse()
		if response.ErrorCode, response.ErrorMessage = adminOutcome(err); err != nil {
			c.reply(response)
			return
		}
		response.Entries = []kmsg.DescribeClientQuotasResponseEntry{}
		for _, quota := range table.Quotas() {
			if entry := describeQuota(quota); wanted(quota.User) && len(entry.Values) > 0 {
				response.Entries = append(response.Entries, entry)
			}
		}
		c.reply(response)
	})
}

func quotaFilter(request *kmsg.DescribeClientQuotasRequest) (wanted func(user string) bool, _ error) {
	if len(request.Components) == 0 {
		return func(string) bool { return !request.Strict }, nil
	}
	switch component := request.Components[0]; {
	case len(request.Components) > 1 || component.EntityType != userEntity:
		return nil, errQuotaEntity
	case component.MatchType == kmsg.QuotasMatchTypeExact && component.Match != nil:
		return func(user string) bool { return user == *component.Match && user != auth.Any }, nil
	case component.MatchType == kmsg.QuotasMatchTypeDefault && component.Match == nil:
		return func(user string) bool { return user == auth.Any }, nil
	case component.MatchType == kmsg.QuotasMatchTypeAny && component.Match == nil:
		return func(string) bool { return true }, nil
	}
	return nil, invalidRequest("a filter matches one name, the default or any user, and has a name only in the first case")
}

func describeQuota(quota auth.Quota) (entry kmsg.DescribeClientQuotasResponseEntry) {
	entry.Entity = []kmsg.DescribeClientQuotasResponseEntryEntity{{Type: userEntity}}
	if quota.User != auth.Any {
		entry.Entity[0].Name = &quota.User
	}
	for _, value := range []kmsg.DescribeClientQuotasResponseEntryValue{
		{Key: producerRate, Value: float64(quota.BytesIn)}, {Key: consumerRate, Value: float64(quota.BytesOut)},
	} {
		if value.Value > 0 {
			entry.Values = append(entry.Values, value)
		}
	}
	return entry
}

func (s *Server) alterQuotas(c *call, request *kmsg.AlterClientQuotasRequest) {
	refused := c.checkManage(auth.AlterConfigs)
	if refused == nil && len(request.Entries) > auth.MaxEdits {
		refused = errTooManyEdits
	}
	answers, seen := make([]kmsg.AlterClientQuotasResponseEntry, len(request.Entries)), seenSet[string]{}
	var changes await.Countdown
	for i, entry := range request.Entries {
		for _, entity := range entry.Entity {
			answers[i].Entity = append(answers[i].Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: entity.Type, Name: entity.Name})
		}
		changes.Add()
		finish := func(err error) {
			answers[i].ErrorCode, answers[i].ErrorMessage = adminOutcome(err)
			changes.Done()
		}
		quota, err := quotaChange(entry)
		switch change := (auth.Change{Quotas: []auth.QuotaChange{quota}}); {
		case refused != nil || err != nil:
			finish(cmp.Or(refused, err))
		case seen.repeats(quota.User):
			finish(errRepeatedTopic)
		case request.ValidateOnly:
			s.broker.CheckAccess(change, finish)
		default:
			s.changeAccess(c, change, finish)
		}
	}
	changes.Then(func() { c.reply(&kmsg.AlterClientQuotasResponse{Entries: answers}) })
}

func quotaChange(entry kmsg.AlterClientQuotasRequestEntry) (auth.QuotaChange, error) {
	change := auth.QuotaChange{User: auth.Any}
	if len(entry.Entity) != 1 || entry.Entity[0].Type != userEntity {
		return change, errQuotaEntity
	}
	if name := entry.Entity[0].Name; name != nil {
		if err := auth.CheckUserName(*name); err != nil {
			return change, err
		}
		change.User = *name
	}
	for _, op := range entry.Ops {
		limit := &change.BytesIn
		if op.Key == consumerRate {
			limit = &change.BytesOut
		}
		switch {
		case op.Key != producerRate && op.Key != consumerRate:
			return change, invalidRequest("Tercet has no quota %.100q, only %s and %s", op.Key, producerRate, consumerRate)
		case *limit != nil:
			return change, invalidRequest("%s is listed more than once", op.Key)
		case op.Remove:
			*limit = new(int64)
		case op.Value < 1 || op.Value > maxByteRate || op.Value != math.Trunc(op.Value):
			return change, invalidRequest("%s must be a whole number from 1 to 2^53, not %v", op.Key, op.Value)
		default:
			*limit = new(int64(op.Value))
		}
	}
	return change, nil
}
