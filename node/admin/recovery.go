package admin

import (
	"encoding/json"
	"errors"
	"mime"
	"net/http"

	"tercet/node/broker"
	"tercet/node/exchange"
	"tercet/node/shard"
)

// RecoveryPath is where outages are listed, and consent to an unclean recovery is given.
const RecoveryPath = "/api/v1/recovery"

const maxConsentBytes = 64 << 10

var errNoCluster = errors.New("the node is starting, stopping or has not joined a cluster")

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

// Refusal is the body of an error.
type Refusal struct {
	Error string `json:"error"`
}

func addRecoveryRoutes(mux *http.ServeMux, b *bridge) {
	mux.HandleFunc("GET "+RecoveryPath, func(w http.ResponseWriter, _ *http.Request) {
		b.answerRecovery(w, http.StatusOK, nil)
	})
	mux.Handle("POST "+RecoveryPath, http.NewCrossOriginProtection().Handler(http.HandlerFunc(b.consent)))
}

func (b *bridge) consent(w http.ResponseWriter, r *http.Request) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		writeJSON(w, http.StatusUnsupportedMediaType, Refusal{"send Content-Type: application/json"})
		return
	}
	var consent Consent
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxConsentBytes))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&consent)
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		writeJSON(w, http.StatusRequestEntityTooLarge, Refusal{"send at most 64 KiB"})
	case err != nil || decoder.More() || len(consent.Shards) == 0:
		writeJSON(w, http.StatusBadRequest, Refusal{`list the shards to recover, as in {"shards": [0, 3]}`})
	default:
		b.answerRecovery(w, http.StatusAccepted, consent.Shards)
	}
}

func (b *bridge) answerRecovery(w http.ResponseWriter, code int, consented []shard.ID) {
	recovery, answered := ask(b, func() *Recovery {
		recoverer := b.node.Recoverer()
		if recoverer == nil {
			return nil
		}
		if len(consented) > 0 {
			recoverer.Recover(consented)
		}
		return describe(recoverer.Outages())
	})
	switch {
	case !answered:
		writeJSON(w, http.StatusServiceUnavailable, Refusal{errLoopStuck.Error()})
	case recovery == nil:
		writeJSON(w, http.StatusServiceUnavailable, Refusal{errNoCluster.Error()})
	default:
		writeJSON(w, code, recovery)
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

func writeJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}
