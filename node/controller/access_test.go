package controller

import (
	"errors"
	"testing"

	"tercet/node/auth"
)

func (m *Machine) accessState() string {
	return string(encode([]any{m.access.Users(), m.access.Rules(), m.access.Quotas()}))
}

func accessCommands() (commands []Command) {
	credential := auth.Credential{Mechanism: auth.SHA256, Iterations: 4096, Salt: []byte{1}, StoredKey: []byte{2}, ServerKey: []byte{3}}
	for _, change := range []auth.Change{
		{Users: []auth.UserChange{{Name: "alice", Admin: new(true), Set: []auth.Credential{credential}, SecretKey: new("k")}, {Name: "bob"}}},
		auth.Grant("alice", "/", "a", "", "c"), auth.Grant("bob", "/", "a", "b", "c"),
		{Quotas: []auth.QuotaChange{{User: "*", BytesIn: new(int64(1))}, {User: "bob", Connections: new(int64(2))}}},
		auth.Grant("alice", "/", "", "", "d"), {Users: []auth.UserChange{{Name: "bob", Delete: true}}},
	} {
		commands = append(commands, Command{Access: &change})
	}
	return commands
}

// The text is the stored form, which later releases must read.
func TestAccessOutlivesRestarts(t *testing.T) {
	r := newRig(t, genesisOf(1, 1))
	for _, command := range accessCommands() {
		r.do(command)
		r.restart()
	}
	wantEqual(t, "the table", r.accessState()[1:], `[[{"name":"alice","admin":true,"credentials":[{"mechanism":"SCRAM-SHA-256",`+
		`"iterations":4096,"salt":"AQ==","stored_key":"Ag==","server_key":"Aw=="}],"secret_key":"k"}],`+
		`[{"user":"alice","host":"*","kind":"exchange","vhost":"/","match":"regexp","name":"d","action":"read"},`+
		`{"user":"alice","host":"*","kind":"queue","vhost":"/","match":"regexp","name":"d","action":"read"},`+
		`{"user":"alice","host":"*","kind":"vhost","match":"literal","name":"/","action":"describe"}],[{"user":"*","bytes_in":1}]]`)
	again := Command{Access: &auth.Change{Users: []auth.UserChange{{Name: "alice", MustBeNew: true}}}}
	if err := r.submit(again.Encode()).Err; !errors.Is(err, auth.ErrUserExists) {
		t.Errorf("making a user twice gave %v", err)
	}
}

func FuzzApplyAccess(f *testing.F) {
	var seeds [][]byte
	for _, command := range accessCommands() {
		seeds = append(seeds, command.Encode())
	}
	fuzzApply(f, seeds, accessCommands()[:4]...)
}
