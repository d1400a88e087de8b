package main

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
)

const (
	secretRandomBytes  = 32
	minSecretLength    = 32
	maxSecretFileBytes = 1024
)

// errSecretAsPath must not be shown with the path.
var errSecretAsPath = errors.New("this looks like the secret itself; give the name of a file that holds it")

type secretSettings struct {
	// secret is the cluster's, or nil. It is visible ASCII, so it fits in an HTTP header.
	secret         []byte
	allowAnonymous bool
}

var secretOptions = []option{
	{name: "secret-file", usage: "the `FILE` with the cluster's secret; peers must then hold it, and clients log in",
		set: func(s *settings, text string) (err error) {
			s.secret, err = readSecret(text)
			return err
		}},
	switchOption("allow-anonymous", false, "serve clients that do not log in, on any --host",
		func(s *settings) *bool { return &s.allowAnonymous }),
}

// checkExposure refuses to serve other machines without logins, unless that was asked for.
func (s *settings) checkExposure(command string) error {
	if s.host.IsLoopback() || s.secret != nil || s.allowAnonymous {
		return nil
	}
	return fmt.Errorf("%s: anyone who can reach %s could use it without logging in; run 'tercet secret create tercet.secret' "+
		"and then 'tercet %s --secret-file tercet.secret' with your other flags, or add --allow-anonymous",
		s.origins["host"], s.host, command)
}

func newSecretCommand() *cobra.Command {
	return newParentCommand("secret", "Make a cluster's secret", &cobra.Command{
		Use:     "create FILE",
		Short:   "Write a new random secret to a file that only you can read",
		Example: "  tercet secret create tercet.secret",
		Long:    "Write a new random secret to a file that only you can read. Give every node a copy, as --secret-file.",
		Args: func(command *cobra.Command, arguments []string) error {
			if len(arguments) != 1 {
				return withUsageHint(command, errors.New("name one file to create"))
			}
			return nil
		},
		RunE: func(_ *cobra.Command, arguments []string) error { return createSecret(arguments[0]) },
	})
}

func createSecret(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%q exists, and a secret is never overwritten; choose another name", path)
	}
	if err != nil {
		return fmt.Errorf("cannot create the secret: %w", err)
	}
	random := make([]byte, secretRandomBytes)
	_, _ = rand.Read(random) // It never fails.
	_, err = fmt.Fprintln(file, hex.EncodeToString(random))
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("cannot write the secret: %w", errors.Join(err, os.Remove(path)))
	}
	return nil
}

// readSecret returns the file's one word. Its errors never quote the content.
func readSecret(path string) ([]byte, error) {
	return readSecretOr(path, "make one with 'tercet secret create FILE'")
}

func readSecretOr(path, advice string) ([]byte, error) {
	text, err := readAtMost(path, maxSecretFileBytes)
	if raw, _ := hex.DecodeString(path); err != nil && len(raw) == secretRandomBytes {
		return nil, errSecretAsPath
	}
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, advice)
	}
	secret := bytes.TrimSpace(text)
	if len(secret) < minSecretLength {
		return nil, fmt.Errorf("the secret is shorter than %d characters; %s", minSecretLength, advice)
	}
	if bytes.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("the secret is not one word of visible ASCII; %s", advice)
	}
	return secret, nil
}
