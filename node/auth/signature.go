package auth

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // RocketMQ's signature is HMAC-SHA1
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
)

const (
	// MaxSigners is how many users may sign on one connection.
	MaxSigners = 64
	// maxSignedOnLoop is the most content that is hashed on the loop. That takes tens of microseconds, and to offload
	// it would hold up the connection for a turn of the loop.
	maxSignedOnLoop = 32 << 10
)

// Signed checks one RocketMQ request: signature is the base64 of the HMAC-SHA1 of the content's parts, which must never
// change. It gives the session on which to check and charge that request: the signer's, or s itself if the request is
// anonymous. An empty access key is an unsigned request. It fails as [Session.Login] does.
//
// done is called before Signed returns, but for a user's first request, a wrong signature and content over 32 KiB. A
// signer's session lasts as long as s, whose callbacks serve for it.
func (s *Session) Signed(accessKey, signature string, content [][]byte, done func(*Session, error)) {
	g := s.gate
	g.NoteChange()
	switch signer := s.signer(accessKey); {
	case g.Mode() == Open, g.Mode() == Optional && (accessKey == "" || accessKey == s.stranger && s.strangerAt == g.generation):
		done(s, nil)
	case accessKey == "":
		done(nil, attempt{session: s, proof: proof{method: bySignature}}.fail(fmt.Errorf("%w: the request is not signed", ErrBadLogin)))
	case signer == nil:
		s.admitSigner(accessKey, signature, content, done)
	default:
		g.verify(signer.proof.secret, signature, content, func(proven bool) {
			if proven && signer.Err() == nil {
				done(signer, nil)
				return
			}
			s.admitSigner(accessKey, signature, content, done)
		})
	}
}

func (s *Session) signer(name string) *Session {
	if at := slices.IndexFunc(s.signers, func(signer *Session) bool { return signer.user == name }); at >= 0 {
		return s.signers[at]
	}
	return nil
}

func (s *Session) admitSigner(name, signature string, content [][]byte, done func(*Session, error)) {
	s.begin(name, bySignature, func(a attempt) {
		if a.anonymous() {
			s.stranger, s.strangerAt = strings.Clone(name), s.gate.generation
			done(s, nil)
			return
		}
		s.gate.verify(a.proof.secret, signature, content, func(proven bool) {
			known := s.signer(name)
			if a.session = known; known == nil {
				a.session = &Session{gate: s.gate, client: s.client, address: s.address, host: s.host, connection: s}
			}
			if known == nil && len(s.signers) >= MaxSigners {
				done(nil, a.fail(fmt.Errorf("%w: one connection carries at most %d users", ErrTooManyConnections, MaxSigners)))
				return
			}
			if err := a.finish(proven); err != nil {
				done(nil, err)
				return
			}
			if known == nil {
				s.signers = append(s.signers, a.session)
			}
			done(a.session, nil)
		})
	})
}

func (g *Gate) verify(key []byte, signature string, content [][]byte, done func(proven bool)) {
	size, proven := 0, false
	for _, part := range content {
		size += len(part)
	}
	work := func() { proven = hmac.Equal([]byte(Sign(key, content...)), []byte(signature)) }
	if size > maxSignedOnLoop {
		g.loop.Offload(work, func() { done(proven) })
		return
	}
	work()
	done(proven)
}

// Sign makes RocketMQ's signature.
func Sign(secretKey []byte, content ...[]byte) string {
	h := hmac.New(sha1.New, secretKey)
	for _, part := range content {
		h.Write(part)
	}
	return base64.StdEncoding.EncodeToString(h.Sum(nil))
}
