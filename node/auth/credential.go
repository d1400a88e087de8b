package auth

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"hash"
	"math/rand/v2"
)

// A Mechanism is a kind of SCRAM, by its SASL name, or a kind of imported hash. Its text is stored.
type Mechanism string

// The mechanisms.
const (
	SHA256 Mechanism = "SCRAM-SHA-256"
	SHA512 Mechanism = "SCRAM-SHA-512"
)

// The limits on credentials. Those on iterations are Kafka's.
const (
	MinIterations    = 4096
	MaxIterations    = 16384
	MaxSaltBytes     = 128
	MaxPasswordBytes = 1024

	saltBytes      = 24
	secretKeyBytes = 20
)

func (m Mechanism) known() bool { return m == SHA256 || m == SHA512 }

func (m Mechanism) hash() hash.Hash {
	if m == SHA512 {
		return sha512.New()
	}
	return sha256.New()
}

func (m Mechanism) digest(text []byte) []byte {
	h := m.hash()
	h.Write(text)
	return h.Sum(nil)
}

func (m Mechanism) sign(key []byte, text string) []byte {
	h := hmac.New(m.hash, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

// A Credential verifies a password, and does not reveal it (RFC 5802). Its JSON form is stored.
type Credential struct {
	Mechanism  Mechanism `json:"mechanism"`
	Iterations int       `json:"iterations"`
	Salt       []byte    `json:"salt"`
	StoredKey  []byte    `json:"stored_key"`
	ServerKey  []byte    `json:"server_key"`
}

// NewCredential makes one from a password that the client has salted, as Kafka's do. It is cheap. Its error is an [ErrInvalid].
func NewCredential(m Mechanism, iterations int, salt, saltedPassword []byte) (Credential, error) {
	c := Credential{Mechanism: m, Iterations: iterations, Salt: append([]byte(nil), salt...)}.withKeys(saltedPassword)
	if m.known() && len(saltedPassword) != m.hash().Size() {
		return c, invalid("a salted password for %s has %d bytes", m, m.hash().Size())
	}
	return c, c.validate()
}

// HashPassword makes a credential for each mechanism. It takes milliseconds, so it is not for the loop. The salt is from [NewSalt].
func HashPassword(password string, salt []byte) ([]Credential, error) {
	if password == "" || len(password) > MaxPasswordBytes {
		return nil, invalid("a password has 1 to %d bytes", MaxPasswordBytes)
	}
	var credentials []Credential
	for _, m := range []Mechanism{SHA512, SHA256} {
		c, err := Credential{Mechanism: m, Iterations: MinIterations, Salt: salt}.withPassword(password)
		if err != nil {
			return nil, err
		}
		credentials = append(credentials, c)
	}
	return credentials, nil
}

// NewSalt draws a salt.
func NewSalt(random *rand.Rand) []byte { return randomBytes(random, saltBytes) }

// NewSecretKey draws a key for RocketMQ's signatures.
func NewSecretKey(random *rand.Rand) string {
	return hex.EncodeToString(randomBytes(random, secretKeyBytes))
}

func randomBytes(random *rand.Rand, size int) []byte {
	drawn := make([]byte, size)
	for i := range drawn {
		drawn[i] = byte(random.Uint32())
	}
	return drawn
}

func (c Credential) withPassword(password string) (Credential, error) {
	if c.Mechanism.imported() {
		password = c.Mechanism.rabbitDigest(c.Salt, password)
	}
	return c.withSecret(password)
}

func (c Credential) withSecret(secret string) (Credential, error) {
	salted, err := pbkdf2.Key(c.Mechanism.hash, secret, c.Salt, c.Iterations, c.Mechanism.hash().Size())
	if err != nil {
		return Credential{}, fmt.Errorf("hashing a password: %w", err)
	}
	return c.withKeys(salted), nil
}

func (c Credential) withKeys(salted []byte) Credential {
	c.StoredKey, c.ServerKey = c.Mechanism.digest(c.Mechanism.sign(salted, "Client Key")), c.Mechanism.sign(salted, "Server Key")
	return c
}

func (c Credential) verifies(password string) bool {
	tried, err := c.withPassword(password)
	return err == nil && hmac.Equal(tried.StoredKey, c.StoredKey)
}

func (c Credential) validate() error {
	switch size := c.Mechanism.hash().Size(); {
	case !c.Mechanism.known() && !c.Mechanism.imported():
		return invalid("the mechanism %.100q is neither %s nor %s", c.Mechanism, SHA256, SHA512)
	case c.Iterations < MinIterations || c.Iterations > MaxIterations:
		return invalid("a credential has %d to %d iterations", MinIterations, MaxIterations)
	case len(c.Salt) == 0 || len(c.Salt) > MaxSaltBytes:
		return invalid("a salt has 1 to %d bytes", MaxSaltBytes)
	case len(c.StoredKey) != size || len(c.ServerKey) != size:
		return invalid("the keys for %s have %d bytes", c.Mechanism, size)
	}
	return nil
}
