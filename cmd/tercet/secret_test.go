package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// newSecretFile runs `tercet secret create`, and returns the file's path.
func newSecretFile(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	if p := start(t, "secret", "create", path); p.exitCode() != 0 || p.stdout.String() != "" {
		t.Fatalf("secret create: %s%s", &p.stdout, &p.stderr)
	}
	return path
}

func TestASecretIsPrivateRandomAndNeverOverwritten(t *testing.T) {
	path := newSecretFile(t)
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("got %v, %v", info, err)
	}
	first := mustLoad(t, "--secret-file "+path, "", "").secret
	expectRefusal(t, "never overwritten", "secret", "create", path)
	expectRefusal(t, "name one file", "secret", "create")
	if again, err := readSecret(path); err != nil || !bytes.Equal(again, first) || len(first) != 2*secretRandomBytes {
		t.Errorf("%q became %q, %v", first, again, err)
	}
	if other, err := readSecret(newSecretFile(t)); err != nil || bytes.Equal(other, first) {
		t.Errorf("a second secret is %q, %v", other, err)
	}
}

func TestABadSecretIsRefusedAndNotQuoted(t *testing.T) {
	for content, want := range map[string]string{
		"hunter2\n":                      "shorter than 32",
		strings.Repeat("hunter2\n", 9):   "not one word",
		strings.Repeat("hunter2\xff", 9): "not one word",
		strings.Repeat("hunter2", 200):   "larger than 1024",
	} {
		path := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := load(t, "--secret-file "+path, "", "")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestASecretInPlaceOfItsFileIsNotQuoted(t *testing.T) {
	_, err := load(t, "--secret-file "+strings.Repeat("ab", secretRandomBytes), "", "")
	if err == nil || !strings.Contains(err.Error(), "--secret-file: this looks like the secret") || strings.Contains(err.Error(), "abab") {
		t.Errorf("got %v", err)
	}
}

// Only settings are loaded, so a broken refusal opens no port.
func TestAHostBeyondLoopbackNeedsASecretOrConsent(t *testing.T) {
	for _, host := range []string{"--host 192.0.2.1", "--host 0.0.0.0 --advertise a", "--host :: --advertise a"} {
		_, err := load(t, host, "", "")
		for _, want := range []string{"'tercet secret create ", "'tercet serve --secret-file ", "--allow-anonymous"} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", host, err, want)
			}
		}
		mustLoad(t, host+" --allow-anonymous", "", "")
		mustLoad(t, host+" --secret-file "+newSecretFile(t), "", "")
	}
	mustLoad(t, "--host 127.0.0.2", "", "")

	flags := newNameServerCommand().Flags()
	_, err := loadNameServerSettings(flags, func(name string) string { return map[string]string{"TERCET_HOST": "192.0.2.1"}[name] })
	if err == nil || !strings.Contains(err.Error(), "'tercet nameserver --secret-file ") {
		t.Errorf("a name server gives %v", err)
	}
}
