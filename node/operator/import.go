package operator

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/definitions"
)

// ImportBatch is how many steps one call of [Operator.Import] should have.
const ImportBatch = 128

// An importStep is a step, and what has come of it.
type importStep struct {
	definitions.Step
	// access is the change that a user or a permission needs, if any.
	access  *auth.Change
	changed bool
}

// Import applies steps all at once, so none may depend on another. It fails only if the cluster does, or the session
// may import nothing. Some may have been applied even then.
func (o *Operator) Import(s *auth.Session, batch []definitions.Step, done func(api.Imported, error)) {
	o.Broker.Freshen(func(err error) {
		if err = cmp.Or(s.CheckManage(auth.Alter), err); err != nil {
			done(api.Imported{}, err)
			return
		}
		steps := make([]importStep, len(batch))
		for i, step := range batch {
			steps[i].Step = step
		}
		var failure error
		o.planAccess(steps, func() {
			await.Each(len(steps), func(i int, finished func()) {
				o.applyStep(s, &steps[i], func(err error) {
					if steps[i].Refusal == nil && !isItemsFault(err) {
						failure = cmp.Or(failure, err)
					}
					steps[i].Refusal = cmp.Or(steps[i].Refusal, err)
					finished()
				})
			}, func() { done(summarizeImport(steps), failure) })
		})
	})
}

func isItemsFault(err error) bool {
	for _, fault := range []error{api.ErrInvalid, api.ErrNotFound, auth.ErrDenied, auth.ErrInvalid, auth.ErrFull, broker.ErrAccessFixed} {
		if errors.Is(err, fault) {
			return true
		}
	}
	return false
}

// planAccess works out the changes of users and permissions. Passwords are hashed off the loop.
func (o *Operator) planAccess(steps []importStep, done func()) {
	table := o.Broker.Gate().Table()
	current, salts := make([]*auth.User, len(steps)), make([][]byte, len(steps))
	for i, step := range steps {
		switch {
		case step.Refusal != nil:
		case step.User != nil:
			current[i], salts[i] = table.User(step.User.Name), auth.NewSalt(o.Loop.Rand())
		case step.Permission != nil:
			if has, exists := table.Permission(step.Permission.Grantee); !exists || has != *step.Permission {
				steps[i].access = new(step.Permission.Change())
			}
		}
	}
	o.Loop.Offload(func() {
		for i, salt := range salts {
			if salt != nil {
				steps[i].planUser(current[i], salt)
			}
		}
	}, done)
}

func (step *importStep) planUser(current *auth.User, salt []byte) {
	change, remark, refusal := step.User.Change(current, salt)
	if step.Refusal = refusal; remark != nil {
		step.Remarks = append(step.Remarks, remark.Error())
	}
	if change != nil {
		step.access = &auth.Change{Users: []auth.UserChange{*change}}
	}
}

func (o *Operator) applyStep(s *auth.Session, step *importStep, done func(error)) {
	switch {
	case step.Refusal != nil:
		done(nil)
	case step.access != nil:
		o.Broker.ChangeAccess(*step.access, func(err error) {
			broker.Audit(s, err, "changed access", "change", *step.access)
			step.changed = true
			done(err)
		})
	case step.Method != nil:
		o.performNow(s, step.Vhost, step.Method, func(outcome amqp.Outcome, err error) {
			if step.changed = outcome.Changed; len(outcome.Ignored) > 0 {
				step.Remarks = append(step.Remarks, fmt.Sprintf("these arguments have no effect: %.500s", strings.Join(outcome.Ignored, ", ")))
			}
			done(err)
		})
	case step.Vhost != "" && !o.AMQP.ServesVhost(step.Vhost):
		done(unservedVhost(step.Vhost))
	default:
		done(nil)
	}
}

func summarizeImport(steps []importStep) (report api.Imported) {
	for _, step := range steps {
		skipped := step.Label
		switch {
		case step.Refusal != nil:
			skipped.Reason = strings.TrimPrefix(step.Refusal.Error(), api.ErrInvalid.Error()+": ")
			report.Skipped = append(report.Skipped, skipped)
			continue
		case step.changed:
			report.Applied++
		default:
			report.Unchanged++
		}
		for _, remark := range step.Remarks {
			skipped.Partly, skipped.Reason = true, remark
			report.Skipped = append(report.Skipped, skipped)
		}
	}
	return report
}
