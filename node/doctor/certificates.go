package doctor

import (
	"fmt"
	"strings"
	"time"

	"tercet/node/api"
)

// A certificate is reported in its last expiryNotice, or the last part in noticeShare of its life if that is shorter:
// one that lasts a day is renewed by a machine.
const (
	expiryNotice = 14 * 24 * time.Hour
	noticeShare  = 4
)

// A Certificate is one that a node has loaded.
type Certificate struct {
	// Flag is the setting that names its file.
	Flag      string    `json:"flag"`
	Subject   string    `json:"subject"`
	NotBefore time.Time `json:"not_before"`
	NotAfter  time.Time `json:"not_after"`
	// Lacks is the advertised host, if clients are shown this certificate and that is not among its Names.
	Lacks string   `json:"lacks"`
	Names []string `json:"names"`
	// Unusable says why the files, as they are now, could not replace it.
	Unusable string `json:"unusable"`
}

func (e *Evidence) checkCertificates() []api.Finding {
	r, summary := &report{check: api.CheckCertificates}, "no node uses certificates"
	var first time.Time
	for _, n := range e.answered() {
		for _, c := range n.Vitals.Certificates {
			name := fmt.Sprintf("node %d's --%s %q", n.id(), c.Flag, c.Subject)
			c.check(r, []int32{n.id()}, name, n.Vitals.Clock)
			if first.IsZero() || c.NotAfter.Before(first) {
				first, summary = c.NotAfter, fmt.Sprintf("the first to expire is %s, in %s", name, Span(c.NotAfter.Sub(n.Vitals.Clock)))
			}
		}
	}
	return r.orElse(summary)
}

func (c Certificate) check(r *report, nodes []int32, name string, now time.Time) {
	const renew = "Replace the file. The node loads it within a second, with no restart."
	switch left, end := c.NotAfter.Sub(now), c.NotAfter.UTC().Format(time.RFC3339); {
	case left < 0:
		r.add(api.Failing, nodes, fmt.Sprintf("%s expired at %s, so new connections fail", name, end), renew)
	case now.Before(c.NotBefore):
		r.add(api.Failing, nodes, fmt.Sprintf("%s is not valid before %s", name, c.NotBefore.UTC().Format(time.RFC3339)),
			"Check the node's clock, or replace the file.")
	case left < min(expiryNotice, c.NotAfter.Sub(c.NotBefore)/noticeShare):
		r.add(api.Degraded, nodes, fmt.Sprintf("%s expires in %s, at %s", name, Span(left), end), renew)
	}
	if c.Lacks != "" {
		names := "it has no alternative names"
		if len(c.Names) > 0 {
			names = "it is for " + strings.Join(c.Names, ", ")
		}
		r.add(api.Failing, nodes, fmt.Sprintf("%s does not cover %s, which clients are told to use; %s", name, c.Lacks, names),
			"Issue a certificate with that among its alternative names, or give --advertise a name that it has.")
	}
	if c.Unusable != "" {
		r.add(api.Degraded, nodes, fmt.Sprintf("%s is kept, because its files cannot be loaded now: %s", name, c.Unusable),
			"Mend the files before the node next starts, or it will not.")
	}
}
