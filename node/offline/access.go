package offline

import (
	"slices"

	"tercet/node/auth"
)

// copyAccess copies the users, rules and quotas, with their credentials and keys.
func (s *survey) copyAccess(w *writer) error {
	copied := false
	for _, source := range s.controllers() {
		for _, change := range changesThatMake(source.Access()) {
			w.changeAccess(change)
			copied = true
		}
		if err := w.wait(); err != nil { // a later source is the newer
			return err
		}
	}
	if copied && (s.state.controller == nil || s.state.controllerLossy) {
		s.note("some changes to the metadata are lost, so users, passwords and rules may be missing, or back after they were revoked; " +
			"check them with 'tercet user list' and 'tercet acl list' before clients connect")
	}
	return nil
}

func changesThatMake(table *auth.Table) (changes []auth.Change) {
	var users []auth.UserChange
	for _, u := range table.Users() {
		users = append(users, auth.UserChange{Name: u.Name, Admin: &u.Admin, Set: u.Credentials, SecretKey: &u.SecretKey})
	}
	var quotas []auth.QuotaChange
	for _, q := range table.Quotas() {
		quotas = append(quotas, auth.QuotaChange{User: q.User, BytesIn: &q.BytesIn, BytesOut: &q.BytesOut, Connections: &q.Connections})
	}
	for some := range slices.Chunk(users, auth.MaxEdits) {
		changes = append(changes, auth.Change{Users: some})
	}
	for some := range slices.Chunk(table.Rules(), auth.MaxEdits) {
		changes = append(changes, auth.Change{Add: some})
	}
	for some := range slices.Chunk(quotas, auth.MaxEdits) {
		changes = append(changes, auth.Change{Quotas: some})
	}
	return changes
}

func (w *writer) changeAccess(change auth.Change) {
	w.submit(windowBytes/8, func(done func(error)) { w.node.Broker().ChangeAccess(change, done) })
}
