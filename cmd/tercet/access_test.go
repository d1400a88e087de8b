package main

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tercet/node/admin"
)

// A shell runs commands in the test's process. Their words are parted by spaces.
type shell struct {
	t     *testing.T
	flags string
}

func (o shell) try(input, line string) (string, error) {
	var out strings.Builder
	root := newRootCommand()
	root.SetArgs(strings.Split(line+" "+o.flags, " "))
	root.SetIn(strings.NewReader(input))
	root.SetOut(&out)
	err := root.Execute()
	return regexp.MustCompile(" +").ReplaceAllString(out.String(), " "), err
}

func (o shell) does(line, want string) string {
	o.t.Helper()
	out, err := o.try("sesame\n", line)
	if err != nil || !strings.HasSuffix(out, want) {
		o.t.Fatalf("%s gave %v and %q, want %q", line, err, out, want)
	}
	return out
}

func (o shell) fails(line, want string) {
	o.t.Helper()
	if _, err := o.try("", line); err == nil || !strings.Contains(err.Error(), want) {
		o.t.Fatalf("%s gave %v, want %q", line, err, want)
	}
}

func TestUsersAndRulesFromTheCommandLine(t *testing.T) {
	offset, dir := freeOffset(t), t.TempDir()
	secret, audit := filepath.Join(dir, "secret"), filepath.Join(dir, "audit")
	must(t, createSecret(secret))
	serve := func() *process {
		p := start(t, "serve", "--port-offset", strconv.Itoa(offset), "--data-dir", filepath.Join(dir, "data"), "--secret-file", secret, "--audit-log", audit)
		p.awaitHTTP(offset, "/readyz", http.StatusOK)
		return p
	}
	p, server := serve(), "--server http://"+local(httpPort+offset)
	t.Setenv(passwordVariable, "sesame")
	nobody, root, alice, bob := shell{t, server}, shell{t, server + " --secret-file " + secret},
		shell{t, server + " --user alice"}, shell{t, server + " --user bob"}

	nobody.fails("user list", "a login is required; log in with --user or --secret-file")
	nobody.fails("cluster recover", "a login is required")
	root.fails("user add alice", "give the new password on standard input")
	root.fails("user add alice sesame", "too many arguments; see")
	root.does("user add alice --admin", "Added user \"alice\".\n")
	alice.does("user add bob", "")
	alice.fails("user add bob --no-password", "exists already")
	for _, odd := range []string{"..", "a/b?c"} {
		alice.does("user add --no-password "+odd, "")
		alice.does("user delete "+odd, "")
	}
	var key admin.Key
	must(t, json.Unmarshal([]byte(alice.does("user key bob --json", "")), &key))
	alice.does("user list", "NAME ADMIN PASSWORD KEY\nalice yes yes -\nbob - yes yes\n")
	alice.does("user quota bob --bytes-in 1MiB --connections 5", "")
	alice.does("user quota bob --connections 0", "")
	alice.fails("user quota bob --bytes-out fast", "--bytes-out")

	bob.fails("acl list", `user "bob" may not describe the cluster`)
	alice.fails("acl allow bob fly --cluster", `the action "fly"`)
	alice.fails("acl allow bob read", "name a resource")
	alice.does("acl allow bob describe --cluster", "")
	alice.does("acl allow bob read,write --topic a --prefix", "")
	alice.does("acl deny bob read --topic a\x1b[2J --host ::1", "")
	alice.does("acl grant bob  x  --vhost v", "")
	alice.fails("acl delete bob read --topic a", "no such rule")
	alice.fails("acl delete bob --all --topic a", "--all takes only")
	alice.does("acl delete bob write --topic a --prefix", "bob * allow write topic - prefix a\n")
	alice.does("acl delete bob --all --vhost v",
		"bob * allow write exchange v regexp x\nbob * allow write queue v regexp x\nbob * allow describe vhost - literal v\n")

	p.expectCleanStop(syscall.SIGTERM)
	serve()
	bob.does("acl list bob", "NAME\nbob * allow describe cluster - literal kafka-cluster\nbob * allow read topic - prefix a\n"+
		`bob ::1 deny read topic - literal "a\x1b[2J"`+"\n")
	alice.does("user quota bob", "\nbob 1048576 - -\n")
	_, err := alice.try("another\n", "user passwd bob")
	must(t, err)
	bob.fails("acl list", "the user name or the credential is wrong")
	root.does("user admin alice --remove", "")
	alice.fails("user list", "access denied")

	written, err := os.ReadFile(audit)
	must(t, err)
	logs := string(written) + p.stderr.String()
	if !strings.Contains(string(written), `"audit":"change","user":"alice","protocol":"http"`) || strings.Contains(logs, "sesame") || strings.Contains(logs, key.SecretKey) {
		t.Errorf("the logs are %s", logs)
	}
}

func TestTheAuditLogFollowsARenameAndReportsAFailure(t *testing.T) {
	var fallback output
	path := filepath.Join(t.TempDir(), "audit")
	logger, _, err := openAuditLog(path, slog.New(slog.NewTextHandler(&fallback, nil)))
	must(t, err)
	p := &process{t: t}
	for _, record := range []string{"first", "second"} {
		logger.Info(record)
		p.await(record, func() bool {
			text, _ := os.ReadFile(path)
			return strings.Contains(string(text), record) && strings.Count(string(text), "\n") == 1
		})
		must(t, os.Rename(path, path+record))
	}
	must(t, os.Mkdir(path, 0o700))
	logger.Info("third")
	p.awaitMatch(&fallback, "cannot write the audit log.*third")
	if _, _, err := openAuditLog(path, nil); err == nil {
		t.Error("a directory was taken for the audit log")
	}
}
