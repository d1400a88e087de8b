package tcp

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

const maxPEMBytes = 1 << 20

// Files names a certificate chain, its key, and the authorities that vouch for other ends. All are PEM.
type Files struct {
	Cert, Key string
	// CA may be empty, unless Mutual is set.
	CA string
	// Mutual says that the other ends check Cert against the same CA, as a server's and as a client's.
	Mutual bool
	// OtherCA, if set, is for those who must not pass as CA's, so the two may share no authority.
	OtherCA string
}

// Certificates are the last good contents of some [Files]. Any goroutine may use them.
type Certificates struct {
	files   Files
	current atomic.Pointer[material]
	// failure is that of the last attempt to reload.
	failure atomic.Pointer[error]
}

// InUse describes what [Certificates] have loaded. The caller must change none of it.
type InUse struct {
	// Chain begins with the leaf.
	Chain []*x509.Certificate
	// Authority is the last to expire of those in the CA file, and if the files are Mutual of those that sign the chain.
	// It is nil without a CA.
	Authority *x509.Certificate
	// Failure says why the files, as they are now, are not in use.
	Failure error
}

// InUse does not block.
func (c *Certificates) InUse() InUse {
	m := c.current.Load()
	used := InUse{Chain: m.chain, Authority: m.authority}
	if failure := c.failure.Load(); failure != nil {
		used.Failure = *failure
	}
	return used
}

type material struct {
	texts pemTexts
	own   tls.Certificate
	// roots is nil without a CA.
	roots     *x509.CertPool
	chain     []*x509.Certificate
	authority *x509.Certificate
}

type pemTexts struct{ cert, key, ca, otherCA string }

// LoadCertificates reads the files for the first time.
func LoadCertificates(files Files) (*Certificates, error) {
	c := &Certificates{files: files}
	if _, err := c.reload(); err != nil {
		return nil, err
	}
	return c, nil
}

// Watch reads the files at each interval until the context ends. New connections use what has changed.
func (c *Certificates) Watch(ctx context.Context, interval time.Duration, logger *slog.Logger) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var complaint string
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		changed, err := c.reload()
		if c.failure.Store(&err); err != nil {
			if err.Error() != complaint {
				logger.Warn("keeping the old certificates", "cause", err)
			}
			complaint = err.Error()
			continue
		}
		if complaint = ""; changed {
			logger.Info("reloaded certificates", "cert", c.files.Cert, "expires", c.current.Load().own.Leaf.NotAfter)
		}
	}
}

// reload compares contents and not times, so it also sees a renamed file or a swapped link.
func (c *Certificates) reload() (changed bool, err error) {
	read := func(path string) (text string) {
		if path != "" && err == nil {
			text, err = readPEM(path)
		}
		return text
	}
	f := c.files
	texts := pemTexts{read(f.Cert), read(f.Key), read(f.CA), read(f.OtherCA)}
	if old := c.current.Load(); err != nil || old != nil && old.texts == texts {
		return false, err
	}
	m, err := f.parse(texts)
	if err != nil {
		return false, err
	}
	c.current.Store(m)
	return true, nil
}

func readPEM(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxPEMBytes+1))
	if len(text) > maxPEMBytes {
		return "", fmt.Errorf("%s is larger than %d bytes", path, maxPEMBytes)
	}
	return string(text), err
}

func (f Files) parse(texts pemTexts) (*material, error) {
	chain, err := parseCertificates(f.Cert, texts.cert)
	if err != nil {
		return nil, err
	}
	if leaf, now := chain[0], time.Now(); now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
		return nil, fmt.Errorf("%s is valid only from %s to %s", f.Cert,
			leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
	}
	m := &material{texts: texts, chain: chain}
	if m.own, err = tls.X509KeyPair([]byte(texts.cert), []byte(texts.key)); err != nil {
		return nil, fmt.Errorf("%s is not the unencrypted PEM key of %s: %w", f.Key, f.Cert, err)
	}
	if m.own.Leaf = chain[0]; f.CA == "" {
		return m, nil
	}
	if err = f.parseRoots(m); err != nil || !f.Mutual {
		return m, err
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if err := verifyChain(chain, m.roots, usage); err != nil {
			return nil, fmt.Errorf("%s must be signed by %s, for both serverAuth and clientAuth: %w", f.Cert, f.CA, err)
		}
	}
	return m, nil
}

func (f Files) parseRoots(m *material) error {
	authorities, err := parseCertificates(f.CA, m.texts.ca)
	var others []*x509.Certificate
	if err == nil && f.OtherCA != "" {
		others, err = parseCertificates(f.OtherCA, m.texts.otherCA)
	}
	if err != nil {
		return err
	}
	m.roots = x509.NewCertPool()
	for _, a := range authorities {
		if slices.ContainsFunc(others, func(o *x509.Certificate) bool {
			return bytes.Equal(o.RawSubjectPublicKeyInfo, a.RawSubjectPublicKeyInfo)
		}) {
			return fmt.Errorf("%s and %s both have the authority %q, so a client could pass as a node; give the nodes their own",
				f.CA, f.OtherCA, a.Subject.CommonName)
		}
		m.roots.AddCert(a)
		needed := !f.Mutual || m.chain[len(m.chain)-1].CheckSignatureFrom(a) == nil
		if needed && (m.authority == nil || a.NotAfter.After(m.authority.NotAfter)) {
			m.authority = a
		}
	}
	return nil
}

// parseCertificates refuses a broken block, which the standard library would skip: the file may be half written.
func parseCertificates(path, text string) (certificates []*x509.Certificate, err error) {
	rest, blocks := []byte(text), 0
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			break
		}
		if blocks++; block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		certificates = append(certificates, certificate)
	}
	switch {
	case blocks != bytes.Count([]byte(text), []byte("-----BEGIN ")) || bytes.HasPrefix(bytes.TrimSpace(rest), []byte("-")):
		return nil, fmt.Errorf("%s has a PEM block that is damaged or cut short", path)
	case len(certificates) == 0:
		return nil, fmt.Errorf("%s has no PEM certificate", path)
	}
	return certificates, nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool, usage x509.ExtKeyUsage) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err
}
