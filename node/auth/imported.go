package auth

import (
	"crypto/sha256"
	"crypto/sha512"
	"slices"
)

// RabbitMQ keeps four bytes of salt, and one digest of that and the password. An imported credential treats the digest
// as the password, so it costs as much to check, or to guess, as any other. SCRAM cannot use it.
const (
	RabbitSHA256 Mechanism = "RABBITMQ-SHA-256"
	RabbitSHA512 Mechanism = "RABBITMQ-SHA-512"

	rabbitSaltBytes = 4
)

func (m Mechanism) imported() bool { return m == RabbitSHA256 || m == RabbitSHA512 }

func (m Mechanism) rabbitDigest(salt []byte, password string) string {
	h := sha256.New()
	if m == RabbitSHA512 {
		h = sha512.New()
	}
	h.Write(slices.Concat(salt, []byte(password)))
	return string(h.Sum(nil))
}

// ImportHash makes a credential of RabbitMQ's password_hash, and always the same one. It is not for the loop.
func ImportHash(m Mechanism, hash []byte) (Credential, error) {
	if size := rabbitSaltBytes + len(m.rabbitDigest(nil, "")); !m.imported() || len(hash) != size {
		return Credential{}, invalid("a hash for %s has %d bytes", m, size)
	}
	// RabbitMQ refuses every empty password, so such a hash is a way to give a user none.
	if m.rabbitDigest(hash[:rabbitSaltBytes], "") == string(hash[rabbitSaltBytes:]) {
		return Credential{}, invalid("the hash is of an empty password, with which nobody may log in")
	}
	c := Credential{Mechanism: m, Iterations: MinIterations, Salt: slices.Clone(hash[:rabbitSaltBytes])}
	return c.withSecret(string(hash[rabbitSaltBytes:]))
}

// HasSCRAM reports whether the user, who may be nil, can log in by SCRAM.
func (u *User) HasSCRAM() bool { return u.Credential(SHA256) != nil || u.Credential(SHA512) != nil }

// HasPassword reports whether the user, who may be nil, logs in with it. It is not for the loop.
func (u *User) HasPassword(password string) bool {
	c := credentialOf(u, byPassword)
	return c != nil && c.verifies(password)
}
