package auth

import (
	"crypto/hmac"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"strings"
)

const (
	maxSCRAMBytes = 4096
	nonceBytes    = 24
)

var unescapeName = strings.NewReplacer("=2C", ",", "=3D", "=")

// A SCRAM is the server's side of one exchange (RFC 5802), without channel binding. As in Kafka, names and passwords
// are not normalized. The server must prove that it knows the password, so in every mode only a real user can finish.
type SCRAM struct {
	mechanism  Mechanism
	attempt    attempt
	credential Credential
	// header, clientNonce and nonce are what the client's last message repeats, and transcript is what it signs.
	header, clientNonce, nonce, transcript string
	ended                                  bool
}

// BeginSCRAM starts an exchange.
func (s *Session) BeginSCRAM(m Mechanism) *SCRAM {
	return &SCRAM{mechanism: m, attempt: attempt{session: s, proof: proof{method: string(m)}}}
}

// Step answers one of the client's two messages. After the second, finished is set and the session has logged in.
// It fails as [Session.Login] does, which ends the exchange.
func (x *SCRAM) Step(message []byte, done func(reply []byte, finished bool, err error)) {
	switch {
	case x.ended || len(message) > maxSCRAMBytes:
		done(nil, false, x.malformed("it is too long, or the exchange has ended"))
	case x.transcript == "":
		x.first(string(message), done)
	default:
		reply, err := x.last(string(message))
		done(reply, err == nil, err)
	}
}

func (x *SCRAM) malformed(why string) error {
	x.ended = true
	return x.attempt.fail(fmt.Errorf("%w: bad SCRAM message: %s", ErrBadLogin, why))
}

func (x *SCRAM) first(message string, done func([]byte, bool, error)) {
	fields := strings.Split(message, ",")
	if len(fields) < 4 || !strings.HasPrefix(fields[2], "n=") || !strings.HasPrefix(fields[3], "r=") || fields[3] == "r=" {
		done(nil, false, x.malformed("it lacks a name or a nonce"))
		return
	}
	name := fields[2][2:]
	if fields[0] != "n" && fields[0] != "y" || fields[1] != "" && fields[1] != "a="+name {
		done(nil, false, x.malformed("channel binding and acting for another user are not supported"))
		return
	}
	s := x.attempt.session
	x.header, x.clientNonce = fields[0]+","+fields[1]+",", fields[3][2:]
	x.nonce = x.clientNonce + base64.RawURLEncoding.EncodeToString(randomBytes(s.gate.loop.Rand(), nonceBytes))
	s.begin(unescapeName.Replace(name), string(x.mechanism), func(a attempt) {
		x.attempt, x.credential = a, a.credential(x.mechanism)
		reply := fmt.Sprintf("r=%s,s=%s,i=%d", x.nonce, base64.StdEncoding.EncodeToString(x.credential.Salt), x.credential.Iterations)
		x.transcript = message[len(x.header):] + "," + reply + ","
		done([]byte(reply), false, nil)
	})
}

func (x *SCRAM) last(message string) ([]byte, error) {
	signed, encodedProof, _ := strings.Cut(message, ",p=")
	fields := strings.Split(signed, ",")
	clientKey, err := base64.StdEncoding.DecodeString(encodedProof)
	switch {
	case err != nil || len(clientKey) != x.mechanism.hash().Size():
		return nil, x.malformed("it lacks a proof")
	case len(fields) < 2 || fields[0] != "c="+base64.StdEncoding.EncodeToString([]byte(x.header)):
		return nil, x.malformed("its channel binding differs from the first message's")
	// Older releases of librdkafka put their own nonce in front once more.
	case fields[1] != "r="+x.nonce && fields[1] != "r="+x.clientNonce+x.nonce:
		return nil, x.malformed("its nonce is not the server's")
	}
	x.ended = true
	m, transcript := x.mechanism, x.transcript+signed
	subtle.XORBytes(clientKey, clientKey, m.sign(x.credential.StoredKey, transcript))
	if err := x.attempt.finish(hmac.Equal(m.digest(clientKey), x.credential.StoredKey)); err != nil {
		return nil, err
	}
	return []byte("v=" + base64.StdEncoding.EncodeToString(m.sign(x.credential.ServerKey, transcript))), nil
}
