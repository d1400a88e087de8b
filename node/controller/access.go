package controller

import (
	"tercet/node/auth"
	"tercet/node/shard"
)

// The first byte of the access table's saved keys.
const (
	keyUser  byte = 16 // name
	keyRule  byte = 17 // identity
	keyQuota byte = 18 // user
)

// Access is the users, rules and quotas. Only commands may change it.
func (m *Machine) Access() *auth.Table { return m.access }

func (m *Machine) saveAccess(w shard.StateWriter) {
	m.access.Save(
		func(key string, u *auth.User) { store(w, append([]byte{keyUser}, key...), u) },
		func(key string, r *auth.Rule) { store(w, append([]byte{keyRule}, key...), r) },
		func(key string, q *auth.Quota) { store(w, append([]byte{keyQuota}, key...), q) },
	)
}

func (m *Machine) restoreAccess(kind byte, value []byte) error {
	switch kind {
	case keyUser:
		return restore(value, func(u *auth.User) error { m.access.RestoreUser(u); return nil })
	case keyRule:
		return restore(value, func(r *auth.Rule) error { m.access.RestoreRule(r); return nil })
	}
	return restore(value, func(q *auth.Quota) error { m.access.RestoreQuota(q); return nil })
}
