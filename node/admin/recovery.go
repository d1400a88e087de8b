package admin

import (
	"net/http"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/exchange"
	"tercet/node/shard"
)

// RecoveryPath is where outages are listed, and consent to an unclean recovery is given.
const RecoveryPath = "/api/v1/recovery"

// A Recoverer is the part of a broker that an unclean recovery needs.
type Recoverer interface {
	Outages() []broker.Outage
	Recover(shards []shard.ID)
}

// Recovery is the answer to both methods.
type Recovery struct {
	Outages []Outage `json:"outages"`
}

// An Outage is a shard that has no leader, and some of whose nodes are absent.
type Outage struct {
	Shard  uint32  `json:"shard"`
	Live   []int32 `json:"live"`
	Absent []int32 `json:"absent"`
	// Metadata marks the shard that lists the topics, and Groups one that holds consumer groups.
	Metadata bool              `json:"metadata"`
	Groups   bool              `json:"groups"`
	Topics   []TopicPartitions `json:"topics"`
	Queues   []exchange.Name   `json:"queues,omitempty"`
}

// TopicPartitions names some partitions of one topic.
type TopicPartitions struct {
	Topic      string  `json:"topic"`
	Partitions []int32 `json:"partitions"`
}

// Consent is the body of a POST.
type Consent struct {
	Shards []shard.ID `json:"shards"`
}

var recoveryRoutes = []route{
	{pattern: "GET " + RecoveryPath, needs: auth.Describe, serve: func(r *request) { answerRecovery(r, http.StatusOK, nil) }},
	{pattern: "POST " + RecoveryPath, needs: auth.Alter, serve: takeConsent},
}

func takeConsent(r *request) {
	const advice = `list the shards to recover, as in {"shards": [0, 3]}`
	var consent Consent
	switch {
	case !r.decode(&consent, advice):
	case len(consent.Shards) == 0:
		r.answer(http.StatusBadRequest, Refusal{advice})
	default:
		answerRecovery(r, http.StatusAccepted, consent.Shards)
	}
}

func answerRecovery(r *request, code int, consented []shard.ID) {
	recovery, answered := ask(r.bridge, func() *Recovery {
		recoverer := r.bridge.node.Recoverer()
		if recoverer == nil {
			return nil
		}
		if len(consented) > 0 {
			recoverer.Recover(consented)
			r.audit(nil, "consented to an unclean recovery", "shards", consented)
		}
		return describe(recoverer.Outages())
	})
	switch {
	case !answered:
		r.refuse(errLoopStuck)
	case recovery == nil:
		r.refuse(errNoCluster)
	default:
		r.answer(code, recovery)
	}
}

// describe makes a list empty, or absent, rather than null.
func describe(outages []broker.Outage) *Recovery {
	recovery := &Recovery{Outages: []Outage{}}
	for _, from := range outages {
		outage := Outage{
			Shard: uint32(from.Shard), Live: append([]int32{}, from.Live...), Absent: from.Absent,
			Metadata: from.Shard == shard.ControllerID, Groups: from.Groups, Topics: []TopicPartitions{}, Queues: from.Queues,
		}
		for _, p := range from.Partitions {
			outage.Topics = append(outage.Topics, TopicPartitions{Topic: p.Topic, Partitions: p.Indexes})
		}
		recovery.Outages = append(recovery.Outages, outage)
	}
	return recovery
}
