package admin

import (
	"crypto/rand"
	mathrand "math/rand/v2"

	"tercet/node/auth"
	"tercet/node/broker"
)

// The paths of users and their quotas. One user's is the path, a slash and the escaped name.
const (
	UsersPath  = "/api/v1/users"
	QuotasPath = "/api/v1/quotas"
	// KeySuffix follows a user's path.
	KeySuffix = "/key"
)

// Users is the list of them.
type Users struct {
	Users []User `json:"users"`
}

// A User is all that may be shown of one.
type User struct {
	Name       string           `json:"name"`
	Admin      bool             `json:"admin"`
	Mechanisms []auth.Mechanism `json:"mechanisms"`
	HasKey     bool             `json:"has_key"`
}

// NewUser is the body that makes one.
type NewUser struct {
	Name string `json:"name"`
	UserEdit
}

// A UserEdit sets what is not nil.
type UserEdit struct {
	Password *string `json:"password,omitempty"`
	Admin    *bool   `json:"admin,omitempty"`
}

// A Key signs RocketMQ's requests. It is in the answer that makes it, and in no other.
type Key struct {
	AccessKey string `json:"access_key"`
	SecretKey string `json:"secret_key"`
}

// Quotas is the list of them.
type Quotas struct {
	Quotas []auth.Quota `json:"quotas"`
}

// A QuotaEdit sets the limits that are not nil. Zero removes one.
type QuotaEdit struct {
	BytesIn     *int64 `json:"bytes_in,omitempty"`
	BytesOut    *int64 `json:"bytes_out,omitempty"`
	Connections *int64 `json:"connections,omitempty"`
}

var userRoutes = []route{
	{"GET " + UsersPath, auth.Describe, true, func(r *request) { r.list(listUsers) }},
	{"POST " + UsersPath, auth.Alter, true, addUser},
	{"PATCH " + UsersPath + "/{name}", auth.Alter, true, editUser},
	{"DELETE " + UsersPath + "/{name}", auth.Alter, true, func(r *request) { r.changeUser(auth.UserChange{Delete: true}, Done{true}) }},
	{"POST " + UsersPath + "/{name}" + KeySuffix, auth.Alter, true, makeKey},
	{"DELETE " + UsersPath + "/{name}" + KeySuffix, auth.Alter, true, func(r *request) { r.changeUser(auth.UserChange{SecretKey: new("")}, Done{true}) }},
	{"GET " + QuotasPath, auth.DescribeConfigs, true, func(r *request) {
		r.list(func(t *auth.Table) any { return Quotas{append([]auth.Quota{}, t.Quotas()...)} })
	}},
	{"PATCH " + QuotasPath + "/{name}", auth.AlterConfigs, true, editQuota},
}

// list answers from a table that is current.
func (r *request) list(from func(*auth.Table) any) {
	r.call(func(b *broker.Broker, reply func(any, error)) {
		b.Refresh(func(err error) { reply(from(b.Gate().Table()), err) })
	})
}

func (r *request) change(change auth.Change, answer any) {
	r.call(func(b *broker.Broker, reply func(any, error)) {
		b.ChangeAccess(change, func(err error) {
			r.audit(err, "changed access", "change", change)
			reply(answer, err)
		})
	})
}

// changeUser changes the one in the path, which must exist.
func (r *request) changeUser(change auth.UserChange, answer any) {
	change.Name, change.MustExist = r.PathValue("name"), true
	r.change(auth.Change{Users: []auth.UserChange{change}}, answer)
}

func listUsers(t *auth.Table) any {
	list := Users{Users: []User{}}
	for _, u := range t.Users() {
		user := User{Name: u.Name, Admin: u.Admin, Mechanisms: []auth.Mechanism{}, HasKey: u.SecretKey != ""}
		for _, m := range []auth.Mechanism{auth.SHA256, auth.SHA512, auth.RabbitSHA256, auth.RabbitSHA512} {
			if u.Credential(m) != nil {
				user.Mechanisms = append(user.Mechanisms, m)
			}
		}
		list.Users = append(list.Users, user)
	}
	return list
}

// secureRandom stands in for the loop's, off the loop.
func secureRandom() *mathrand.Rand {
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // it never fails
	return mathrand.New(mathrand.NewChaCha8(seed))
}

func (e UserEdit) change() (change auth.UserChange, err error) {
	if change.Admin = e.Admin; e.Password != nil {
		change.Set, err = auth.HashPassword(*e.Password, auth.NewSalt(secureRandom()))
	}
	return change, err
}

func addUser(r *request) {
	var user NewUser
	if !r.decode(&user, `describe the user, as in {"name": "alice", "password": "...", "admin": false}`) {
		return
	}
	change, err := user.change()
	if err != nil {
		r.refuse(err)
		return
	}
	change.Name, change.MustBeNew = user.Name, true
	r.change(auth.Change{Users: []auth.UserChange{change}}, Done{true})
}

func editUser(r *request) {
	var edit UserEdit
	if !r.decode(&edit, `say what to change, as in {"password": "...", "admin": false}`) {
		return
	}
	change, err := edit.change()
	if err != nil {
		r.refuse(err)
		return
	}
	r.changeUser(change, Done{true})
}

func makeKey(r *request) {
	key := Key{AccessKey: r.PathValue("name"), SecretKey: auth.NewSecretKey(secureRandom())}
	r.changeUser(auth.UserChange{SecretKey: &key.SecretKey}, key)
}

func editQuota(r *request) {
	var e QuotaEdit
	if r.decode(&e, `give whole numbers, as in {"bytes_in": 1000000, "bytes_out": 0, "connections": 10}`) {
		quota := auth.QuotaChange{User: r.PathValue("name"), BytesIn: e.BytesIn, BytesOut: e.BytesOut, Connections: e.Connections}
		r.change(auth.Change{Quotas: []auth.QuotaChange{quota}}, Done{true})
	}
}
