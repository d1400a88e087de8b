package main

import (
	"crypto/x509"
	"errors"
	"net"
	"slices"

	"tercet/node"
	"tercet/node/doctor"
	"tercet/node/operator"
	"tercet/transport/tcp"
)

// describeProcess gives what a node's reports on its health need of this process.
func (sv *server) describeProcess(s *settings, security *wireSecurity) node.Outside {
	host, _, _ := net.SplitHostPort(sv.config.KafkaAdvertised)
	return node.Outside{
		Version: version(), HTTPAddress: s.httpAddress(),
		Certificates: func() []doctor.Certificate { return security.describeCertificates(host) },
		Reach: func(address string, done func(error)) {
			var err error
			sv.loop.Offload(func() { err = reach(address) }, func() { done(err) })
		},
	}
}

// reach connects and hangs up, which a node does not log. Its error leaves out the address.
func reach(address string) error {
	conn, err := net.DialTimeout("tcp", address, operator.ReachTimeout)
	if failed, is := errors.AsType[*net.OpError](err); is {
		return failed.Err
	} else if err != nil {
		return err
	}
	return conn.Close()
}

// describeCertificates lists those in use. Only clients check a name, which is the advertised host.
func (w *wireSecurity) describeCertificates(host string) (all []doctor.Certificate) {
	for _, c := range w.certificates {
		if c == w.clients.Certificates {
			all = append(all, describeInUse(c.InUse(), "tls-cert", "tls-client-ca", host)...)
		} else {
			all = append(all, describeInUse(c.InUse(), "peer-cert", "peer-ca", "")...)
		}
	}
	return all
}

func describeInUse(used tcp.InUse, chainFlag, authorityFlag, host string) (all []doctor.Certificate) {
	add := func(flag string, c *x509.Certificate) {
		all = append(all, doctor.Certificate{Flag: flag, Subject: c.Subject.CommonName, NotBefore: c.NotBefore, NotAfter: c.NotAfter})
	}
	for _, c := range used.Chain {
		add(chainFlag, c)
	}
	if used.Authority != nil {
		add(authorityFlag, used.Authority)
	}
	own, leaf := &all[0], used.Chain[0]
	if used.Failure != nil {
		own.Unusable = used.Failure.Error()
	}
	if host != "" && leaf.VerifyHostname(host) != nil {
		own.Lacks, own.Names = host, slices.Clone(leaf.DNSNames)
		for _, ip := range leaf.IPAddresses {
			own.Names = append(own.Names, ip.String())
		}
	}
	return all
}
