package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/server"
	"github.com/breakwater/breakwater/proxy/status/health"
	"github.com/breakwater/breakwater/proxy/upstream"
)

func examineFiles(cfg *config.Config, r reporter) {
	warnings, err := server.Check(cfg)
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			r.add(Fail, "files", line, "")
		}
	} else {
		r.ok("files", "the config and every file it names load")
	}
	for _, warning := range warnings {
		r.add(Warn, "settings", warning, "")
	}
	if pair, err := tls.LoadX509KeyPair(cfg.Listen.TLS.CertFile, cfg.Listen.TLS.KeyFile); err == nil {
		examineExpiry("the serving certificate", pair.Leaf, r)
	}
	if cfg.Admin.Socket == "" {
		r.add(Note, "purge", "with no admin.socket, a revoked token cannot be purged", "")
	}
}

// examineConnection reports whether a review could be sent.
func (w *webhookExam) examineConnection(ctx context.Context, client *upstream.Client, byName bool, r reporter) bool {
	ctx, cancel := context.WithTimeout(ctx, w.options.Timeout)
	defer cancel()
	_, certificate, failure := client.Probe(ctx)
	passed := func(stage upstream.Stage) bool { return failure == nil || failure.Stage > stage }

	if host, _, _ := net.SplitHostPort(client.Address()); byName && net.ParseIP(host) != nil {
		r.ok("dns", "%s needs no lookup", host)
	} else if byName && passed(upstream.DNS) {
		r.ok("dns", "%s resolves", host)
	}
	if passed(upstream.TCP) {
		r.ok("tcp", "connected to %s", client.Address())
	}
	if failure != nil {
		if message, remedy := explain(failure); failure.Stage == upstream.DNS {
			w.reportLookup(message, remedy, r)
		} else {
			r.add(Fail, stageName(failure.Stage), message, remedy)
		}
		return false
	}
	if certificate != nil {
		r.ok("tls", "the handshake succeeded")
		examineExpiry("the webhook's certificate", certificate, r)
	}
	if client.Certificate != nil {
		examineExpiry("our client certificate", client.Certificate, r)
	}
	return true
}

// explain parts an upstream error into what happened and what to do.
func explain(failure *upstream.Error) (message, remedy string) {
	if i := strings.LastIndex(failure.Message, "; "); i >= 0 {
		return failure.Message[:i], failure.Message[i+2:]
	}
	return failure.Message, ""
}

func stageName(stage upstream.Stage) string {
	return [...]string{upstream.DNS: "dns", upstream.TCP: "tcp", upstream.TLS: "tls", upstream.Review: "review"}[stage]
}

func examineExpiry(what string, certificate *x509.Certificate, r reporter) {
	until := certificate.NotAfter.UTC().Format(time.RFC3339)
	switch now := time.Now(); {
	case now.After(certificate.NotAfter):
		r.add(Fail, "expiry", fmt.Sprintf("%s expired at %s", what, until), "replace it")
	case now.Before(certificate.NotBefore):
		r.add(Fail, "expiry", fmt.Sprintf("%s is not valid before %s", what, certificate.NotBefore.UTC().Format(time.RFC3339)), "check this host's clock")
	case health.ExpiresSoon(certificate, now):
		r.add(Warn, "expiry", fmt.Sprintf("%s expires at %s", what, until), "renew it before then")
	default:
		r.ok("expiry", "%s is valid until %s", what, until)
	}
}
