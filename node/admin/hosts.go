package admin

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"tercet/node/auth"
)

// mayBeRebound reports whether a request may come from another site's page, by DNS rebinding: the site points its own
// name at this node, and so becomes its origin. That gains nothing where logins are required, and TLS prevents it.
// Other programs than browsers may use any name.
func (n Node) mayBeRebound(r *http.Request) bool {
	return n.Auth.Mode != auth.Required && r.TLS == nil && fromBrowser(r.Header) && !n.answersTo(hostOf(r))
}

// fromBrowser cannot go by Sec-Fetch-Site, which plain HTTP does not get. A page may change its Accept-Language, and in
// some browsers its User-Agent, but cannot leave the former out.
func fromBrowser(h http.Header) bool {
	return h["Accept-Language"] != nil || h["Origin"] != nil || strings.HasPrefix(h.Get("User-Agent"), "Mozilla/")
}

func hostOf(r *http.Request) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
}

func (n Node) answersTo(host string) bool {
	_, notAnAddress := netip.ParseAddr(host)
	return notAnAddress == nil || host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		slices.ContainsFunc(n.Hosts, func(name string) bool { return strings.EqualFold(strings.TrimSuffix(name, "."), host) })
}

func unknownHost(r *http.Request) string {
	return fmt.Sprintf("this node needs no login, so it serves a browser only by a name that it knows: "+
		"use its IP address, or add %.100q to --http-hosts", hostOf(r))
}
