package sim

import "slices"

func (r *run) hasTxn() bool { return r.plan.Workload.Txn.Enabled }

// txnLeader draws a transactional or compacted partition, and returns a member that believes itself its leader.
func (r *run) txnLeader() []*member {
	partitions := r.workload.TxnPartitions()
	partition := partitions[r.rand.IntN(len(partitions))]
	if leader := r.leaderOf(partition.Topic, partition.Index); leader != nil {
		return []*member{leader}
	}
	return nil
}

// txnCoordinator returns a member that some producer takes for its coordinator.
func (r *run) txnCoordinator() []*member {
	addresses := r.workload.TxnCoordinators()
	for _, m := range shuffled(r, r.members) {
		if m.awake() && slices.Contains(addresses, kafkaAddress(m.id)) {
			return []*member{m}
		}
	}
	return nil
}
