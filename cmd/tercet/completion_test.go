package main

import (
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func completions(t *testing.T, line string) string {
	var out strings.Builder
	root := newRootCommand()
	root.SetArgs(strings.Split("__completeNoDesc "+line, " "))
	root.SetOut(&out)
	root.SetErr(io.Discard)
	must(t, root.Execute())
	return strings.Join(strings.Fields(out.String()), " ")
}

// The number that ends a list tells the shell to offer files (0), nothing more (4), or directories (16).
func TestCompletionsHaveLiveNames(t *testing.T) {
	offset, dir := freeOffset(t), t.TempDir()
	secret := filepath.Join(dir, "secret")
	must(t, createSecret(secret))
	p := start(t, "serve", "--port-offset", strconv.Itoa(offset), "--data-dir", filepath.Join(dir, "data"), "--secret-file", secret)
	p.awaitHTTP(offset, "/readyz", http.StatusOK)
	t.Setenv(variableFor("server"), "http://"+local(httpPort+offset))
	login := "--secret-file " + secret
	for _, line := range []string{"topic create orders", "topic create old-orders", "user add --no-password ann", "user add --no-password a$(id)"} {
		shell{t, login}.does(line, "")
	}
	for line, want := range map[string]string{
		"topic describe LOGIN or":             "orders :4",
		"consume LOGIN or":                    "orders :4",
		"consume LOGIN --queue or":            ":4",
		"topic describe or":                   ":4",
		"topic delete LOGIN orders o":         ":4",
		"topic create LOGIN o":                ":4",
		"acl allow ann read LOGIN --topic o":  "old-orders orders :4",
		"user delete LOGIN a":                 "ann :4",
		"node drain LOGIN ":                   "1 :4",
		"exchange route LOGIN amq.d":          "amq.default amq.direct :4",
		"exchange route LOGIN --vhost v terc": ":4",
		"topic list --password-file ":         ":0",
		"storage verify ":                     ":16",
		"top":                                 "topic :4",
	} {
		if got := completions(t, strings.Replace(line, "LOGIN", login, 1)); got != want {
			t.Errorf("%q is completed by %q, want %q", line, got, want)
		}
	}
}
