package sim

import (
	"maps"

	"tercet/sim/workload"
)

// checkFeats fails a run that did less than any must, or less than its scenario expects.
func (r *run) checkFeats() {
	tally, mix := workload.Tally{}, r.plan.Workload
	for _, family := range workload.Families {
		maps.Copy(tally, r.workload.Tallies()[family.Name])
	}
	if r.desk != nil {
		maps.Copy(tally, r.desk.tally)
	}
	for _, wanted := range []workload.Tally{mix.RocketMQ.Minimum(), mix.AMQP.Minimum(), mix.Txn.Minimum(), r.plan.Expect.AtLeast} {
		if short := tally.Shortfall(wanted); short != "" {
			r.broken(EnoughWork, "the clients counted only %s", short)
		}
	}
}
