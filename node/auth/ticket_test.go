package auth

import (
	"strings"
	"testing"
	"time"
)

func (r *rig) resume(ticket string) error {
	c := r.connect()
	defer c.Close()
	return r.await(func(done func(error)) { c.Resume(ticket, done) })
}

func TestATicketEndsWithItsTimeOrItsCredential(t *testing.T) {
	for _, mode := range []Mode{Optional, Required} {
		r := newRig(t, mode)
		r.change(addUser("alice"), addUser("bob"))
		alice, bob := r.as("alice"), r.as("bob").Ticket()
		must(t, r.resume(alice.Ticket()))

		brief := ticket{"alice", byPassword, r.loop.Now().Add(time.Minute).Unix()}.sealed(r.options.Secret, alice.proof)
		must(t, r.resume(brief))
		r.pass(time.Minute)
		want(t, "an expired ticket", r.resume(brief), ErrBadLogin)

		kept := alice.Ticket()
		r.change(edit(UserChange{Name: "alice", Set: hashed("another")}))
		want(t, "the ticket of an old password", r.resume(kept), ErrBadLogin)
		must(t, r.resume(bob))
		r.change(edit(UserChange{Name: "bob", Delete: true}))
		want(t, "a deleted user's ticket", r.resume(bob), ErrBadLogin)
	}
}

func TestNoPartOfATicketCanBeChanged(t *testing.T) {
	r := newRig(t, Required)
	r.change(addUser("alice"), addUser("bob"))
	alice := r.as("alice")
	for at, other := range []string{"Ym9i", byCertificate, "99999999999", ""} {
		parts := strings.Split(alice.Ticket(), ".")
		parts[at] = other
		want(t, "a ticket with "+other, r.resume(strings.Join(parts, ".")), ErrBadLogin)
	}
	foreign := ticket{"alice", byPassword, 1 << 40}.sealed([]byte("another secret"), alice.proof)
	want(t, "another cluster's ticket", r.resume(foreign), ErrBadLogin)
	want(t, "no ticket", r.resume(""), ErrBadLogin)
}
