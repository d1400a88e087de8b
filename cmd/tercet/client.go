package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tercet/node/admin"
	"tercet/node/api"
	"tercet/node/auth"
)

const (
	// apiTimeout is longer than a node takes to give up on a change.
	apiTimeout        = 30 * time.Second
	maxAPIAnswerBytes = 64 << 20
	maxAuthorityBytes = 1 << 20
	passwordVariable  = "TERCET_PASSWORD"
)

// An apiClient is one run of a command that calls a node's HTTP port.
type apiClient struct {
	server string
	json   bool
	client *http.Client
	// These come from flags, and connect turns them into client and authorize.
	user, passwordFile, secretFile string
	authority, certificate, key    string
	// authorize is nil if there is no login.
	authorize    func(*http.Request)
	out, prompts io.Writer
}

// newAPICommand gives a command the flags that name a node and a login, and runs it with a client.
func newAPICommand(command *cobra.Command, run func(c *apiClient, arguments []string) error) *cobra.Command {
	flags := command.Flags()
	flags.String("server", fmt.Sprint("http://127.0.0.1:", httpPort), "the `URL` of a live node")
	flags.Bool("json", false, "print the outcome as JSON")
	flags.String("user", "", "log in as `NAME`, with the password in "+passwordVariable+" or --password-file")
	flags.String("password-file", "", "the `FILE` with that user's password")
	flags.String("secret-file", "", "log in as root, with the cluster's secret in `FILE`")
	flags.String("tls-ca", "", "trust the certificates in `FILE` for https, in place of the system's")
	flags.String("tls-client-cert", "", "show the client certificate in `FILE`")
	flags.String("tls-client-key", "", "the `FILE` with that certificate's key")
	command.RunE = func(command *cobra.Command, arguments []string) error {
		c, err := newAPIClient(command, command.ErrOrStderr())
		if err != nil {
			return err
		}
		return run(c, arguments)
	}
	return command
}

// newAPIClient reads the flags that newAPICommand gave, and the variables that stand in for them.
func newAPIClient(command *cobra.Command, prompts io.Writer) (*apiClient, error) {
	flag := func(name string) string { return command.Flags().Lookup(name).Value.String() }
	c := &apiClient{
		server: flag("server"), json: flag("json") == "true", out: command.OutOrStdout(), prompts: prompts,
		user: flag("user"), passwordFile: flag("password-file"), secretFile: flag("secret-file"),
		authority: flag("tls-ca"), certificate: flag("tls-client-cert"), key: flag("tls-client-key"),
	}
	if !command.Flags().Changed("server") {
		c.server = cmp.Or(os.Getenv(variableFor("server")), c.server)
	}
	if c.user == "" && c.secretFile == "" {
		if c.user = os.Getenv(variableFor("user")); c.user == "" {
			c.secretFile = os.Getenv(variableFor("secret-file"))
		}
	}
	return c, c.connect()
}

// wantArguments checks their count against the names in the command's usage, of which those in brackets are optional.
func wantArguments(command *cobra.Command, arguments []string) error {
	names := strings.Fields(command.Use)[1:]
	if len(arguments) > len(names) { // not quoted, since it may be a password
		return withUsageHint(command, errors.New("too many arguments"))
	}
	if missing := names[len(arguments):]; len(missing) > 0 && missing[0][0] != '[' {
		return withUsageHint(command, fmt.Errorf("%s is missing", missing[0]))
	}
	return nil
}

func (c *apiClient) connect() error {
	address, err := url.Parse(c.server)
	switch {
	case strings.Contains(c.server, "@"):
		return errors.New("--server: a URL must hold no login; give --user or --secret-file")
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return fmt.Errorf("--server: cannot use %q: give a URL such as http://127.0.0.1:%d", c.server, httpPort)
	case address.Scheme == "http" && c.authority+c.certificate != "":
		return errors.New("--server: give an https URL to use certificates")
	}
	config, err := c.tlsConfig()
	if err = cmp.Or(err, c.readLogin()); err != nil {
		return err
	}
	if host, _ := netip.ParseAddr(address.Hostname()); c.authorize != nil && address.Scheme == "http" && !host.IsLoopback() && address.Hostname() != "localhost" {
		fmt.Fprintln(c.prompts, "tercet: warning: the login goes over the network in the clear; use https")
	}
	c.client = &http.Client{
		Timeout: apiTimeout, Transport: &http.Transport{TLSClientConfig: config},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return nil
}

func (c *apiClient) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.authority != "" {
		text, err := readAtMost(c.authority, maxAuthorityBytes)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--tls-ca: %q holds no PEM certificate", c.authority)
		}
	}
	if c.certificate+c.key != "" {
		pair, err := tls.LoadX509KeyPair(c.certificate, c.key)
		if err != nil {
			return nil, fmt.Errorf("--tls-client-cert and --tls-client-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (c *apiClient) readLogin() (err error) {
	switch {
	case c.user != "" && c.secretFile != "":
		return errors.New("give --user or --secret-file, not both")
	case c.user == "" && c.passwordFile != "":
		return errors.New("--password-file is for logging in, and needs --user")
	case c.secretFile != "":
		secret, err := readSecretOr(c.secretFile, "give the file that the nodes were started with")
		if err != nil {
			return fmt.Errorf("--secret-file: %w", err)
		}
		c.authorize = func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+admin.RootToken(secret)) }
	case c.user != "":
		password := os.Getenv(passwordVariable)
		if c.passwordFile != "" {
			if password, err = readPasswordFile(c.passwordFile); err != nil {
				return fmt.Errorf("--password-file: %w", err)
			}
		}
		if password == "" {
			return fmt.Errorf("--user needs a password, in %s or --password-file", passwordVariable)
		}
		c.authorize = func(r *http.Request) { r.SetBasicAuth(c.user, password) }
	}
	return nil
}

// pathTo escapes dots too, since a name may be "..".
func pathTo(list, name string) string {
	return list + "/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
}

// pathOf is that of a topic, a group or a queue.
func pathOf(ref api.Ref) string {
	switch ref.Kind {
	case api.KindQueue:
		return pathTo(pathTo(api.QueuesPath, ref.Vhost), ref.Name)
	case api.KindGroup:
		return pathTo(api.GroupsPath, ref.Name)
	}
	return pathTo(api.TopicsPath, ref.Name)
}

// call sends the body, unless it is nil, and decodes the answer.
func (c *apiClient) call(method, path string, body, answer any) error {
	var encoded []byte
	if body != nil {
		encoded, _ = json.Marshal(body) // the API's types always encode
	}
	request, err := http.NewRequest(method, strings.TrimSuffix(c.server, "/")+path, bytes.NewReader(encoded))
	if err != nil {
		return fmt.Errorf("--server: %w", err)
	}
	if request.Header.Set("Content-Type", "application/json"); c.authorize != nil {
		c.authorize(request)
	}
	response, err := c.client.Do(request)
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return fmt.Errorf("%w; give --tls-ca the authority of the node's certificate", err)
	}
	if err != nil {
		return fmt.Errorf("%w; give --server the HTTP address of a live node", err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAPIAnswerBytes))
	var refusal admin.Refusal
	switch code := response.StatusCode; {
	case err != nil:
		return fmt.Errorf("reading the answer of %s: %w", c.server, err)
	case json.Unmarshal(text, &refusal) == nil && refusal.Error != "":
		if strings.HasPrefix(refusal.Error, auth.ErrUnavailable.Error()) {
			refusal.Error += "; only --secret-file needs no such check"
		}
		return refusedError{code, fmt.Sprintf("%s: %s%s", c.server, printable(refusal.Error), adviceFor[code])}
	case code/100 != 2 || json.Unmarshal(text, answer) != nil:
		return fmt.Errorf("%s gave status %d and %.80q; give --server the HTTP address of a Tercet node", c.server, code, bytes.TrimSpace(text))
	}
	return nil
}

// A refusedError is a node's own refusal.
type refusedError struct {
	status int
	text   string
}

func (e refusedError) Error() string { return e.text }

func hasStatus(err error, status int) bool {
	refused, is := errors.AsType[refusedError](err)
	return is && refused.status == status
}

var adviceFor = map[int]string{
	http.StatusUnauthorized:       "; log in with --user or --secret-file",
	http.StatusServiceUnavailable: "; try again, or give --server another node",
}

// change makes a call that has only success to report, and then prints the line.
func (c *apiClient) change(method, path string, body any, line string) error {
	var done admin.Done
	if err := c.call(method, path, body, &done); err != nil {
		return err
	}
	return c.print(done, line+"\n")
}

// print writes the value with --json, and otherwise the text.
func (c *apiClient) print(value any, text string) error {
	if c.json {
		return printJSON(c.out, value)
	}
	_, err := io.WriteString(c.out, text)
	return err
}
