package doctor

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/match"
)

// longTokenTTL is where kube-apiserver's own cache starts to undo a purge.
const longTokenTTL = time.Minute

// examineAPIServer returns kube-apiserver's webhook clients, each with the
// webhook of ours that it leads to.
func examineAPIServer(cfg *config.Config, options Options, r reporter) []caller {
	p, callers := findCallers(options, r)
	var elsewhere []string
	for i := range callers {
		c := &callers[i]
		c.proxy = proxyOf(func(name string) string { return p.env[name] })
		e, err := p.endpointOf(c)
		if err != nil {
			p.reportUnreadable("kubeconfig", err, r)
		} else if leadsHere(cfg.Listen, e) {
			p.examineCaller(cfg, c, e, r)
		} else {
			elsewhere = append(elsewhere, fmt.Sprintf("%s sends %s reviews to %s, not to %s", c.source, c.review, e.url, cfg.Listen.Address))
		}
	}
	// One webhook that bypasses us may be meant; all of them cannot be.
	result := Fail
	if slices.ContainsFunc(callers, func(c caller) bool { return c.webhook != "" }) {
		result = Warn
		if len(p.flags) > 0 {
			p.examineShutdown(cfg.Shutdown, r)
		}
	}
	for _, message := range elsewhere {
		r.add(result, "kubeconfig", message, "unless that address is forwarded here, point it at Breakwater")
	}
	return callers
}

// findCallers returns none if it has reported why.
func findCallers(options Options, r reporter) (*process, []caller) {
	p, files := newProcess(), options.WebhookConfigs
	if options.APIServer != "" {
		switch read, err := readProcess(options.APIServer, "kube-apiserver"); {
		case errors.Is(err, errWebhookConfig):
			files = append([]string{options.APIServer}, files...)
		case err != nil:
			r.add(Fail, "manifest", err.Error(), "on a kubeadm node it is /etc/kubernetes/manifests/kube-apiserver.yaml; docs/doctor.md lists the others")
			return p, nil
		default:
			p = read
		}
	}
	var callers []caller
	complete := true
	gather := func(found []caller, err error) {
		if callers = append(callers, found...); err != nil {
			complete = false
			p.reportUnreadable("manifest", err, r)
		}
	}
	gather(p.flagCallers(r))
	gather(p.configuredAuthorizers())
	gather(p.imagePolicyCallers(r))
	for _, file := range files {
		gather(readRegistrations(file))
	}
	if len(callers) > 0 || !complete {
		return p, callers
	}
	const pass = "for an admission webhook, also pass --webhook-config"
	if slices.Contains(slices.Collect(maps.Values(options.Expected)), ReviewAdmission) || options.Review == ReviewAdmission {
		r.add(Warn, "manifest", "its flags do not say where admission reviews go", pass)
	} else {
		r.add(Fail, "manifest", "it names no token or authorization webhook, nor one for images or audit", "set the flags that init printed; "+pass)
	}
	return p, nil
}

// reportUnreadable says what kube-apiserver would meet on opening one of its files.
func (p *process) reportUnreadable(check string, err error, r reporter) {
	message := strings.ReplaceAll(err.Error(), "\n", "; ")
	closed, isClosed := errors.AsType[closedError](err)
	switch {
	case errors.Is(err, errNotOnHost):
		r.add(Warn, check, message+", so it was not checked", "")
	case errors.Is(err, errNotMounted), errors.Is(err, errHidden):
		r.add(Fail, check, message+", so kube-apiserver cannot read it", p.mountAdvice)
	case isClosed:
		r.add(Fail, check, message+", so kube-apiserver cannot read it", fmt.Sprintf("chown %d %s; init has --kubeconfig-owner for this", closed.user.uid, closed.at))
	default:
		r.add(Fail, check, message, "")
	}
}

func (p *process) endpointOf(c *caller) (*endpoint, error) {
	if c.registered != nil {
		return p.registeredEndpoint(c.registered)
	}
	return p.readEndpoint(c.source)
}

// leadsHere also knows a sidecar, which is reached through a Service: it listens
// on every address, and has a certificate for the name that is called.
func leadsHere(listen config.Listen, e *endpoint) bool {
	if arrives(e.url, listen) {
		return true
	}
	host, _, _ := net.SplitHostPort(listen.Address)
	serving, err := tls.LoadX509KeyPair(listen.TLS.CertFile, listen.TLS.KeyFile)
	return err == nil && e.service && listensEverywhere(host) && serving.Leaf.VerifyHostname(e.url.Hostname()) == nil
}

func (p *process) examineCaller(cfg *config.Config, c *caller, e *endpoint, r reporter) {
	w, routed := route(cfg.Webhooks, e.url.Path)
	if !routed {
		r.add(Fail, "kubeconfig", fmt.Sprintf("%s uses the path %s, which no webhook has", c.source, e.url.Path), "make it match a webhook's path")
		return
	}
	c.webhook, c.path, c.authorization = w.Name, e.url.Path, e.authorization()
	r.ok("kubeconfig", "%s sends %s reviews here, to webhook %s", c.source, c.review, w.Name)
	if p.strictSnap && c.registered == nil && !underAny(c.source, []string{"/root", p.env["SNAP_DATA"], p.env["SNAP_COMMON"]}) {
		r.add(Warn, "kubeconfig", "kube-apiserver is a confined snap, which may not be let read "+c.source, "keep it under /root/cdk")
	}
	p.examineDetours(c, e, r)
	e.examineTrust(cfg, r)
	if c.review == ReviewToken {
		examineTokenTTL(w, c.ttl, r)
	}
	if c.review.cached() {
		reportBound(w, *c, r)
	}
}

// route picks the webhook with the longest prefix of whole segments.
func route(webhooks []config.Webhook, path string) (best config.Webhook, found bool) {
	for _, w := range webhooks {
		if match.Path(w.Path, cmp.Or(path, "/")) && len(w.Path) > len(best.Path) {
			best, found = w, true
		}
	}
	return best, found
}

func examineTokenTTL(w config.Webhook, ttl time.Duration, r reporter) {
	const lower = "set --authentication-token-webhook-cache-ttl=30s and let Breakwater's cache carry the load"
	switch kept := w.Cache.AllowTTL + w.Cache.StaleFor; {
	case kept > 0 && ttl >= kept:
		r.add(Warn, "cache ttl", fmt.Sprintf("it asks about a token every %s, but we keep an allow only for %s, so in an outage there is none to fall back on", ttl, kept),
			"lower --authentication-token-webhook-cache-ttl, or raise cache.staleFor")
	case ttl > longTokenTTL:
		r.add(Warn, "cache ttl", fmt.Sprintf("it caches verdicts for %s, which no purge can clear", ttl), lower)
	default:
		r.ok("cache ttl", "it caches verdicts for %s", ttl)
	}
}

func reportBound(w config.Webhook, c caller, r reporter) {
	what, fresh, stale, theirs := "a revoked token", w.Cache.AllowTTL, w.Cache.StaleFor, c.ttl+outerTokenTTL
	parts := fmt.Sprintf("its own caches (%s + %s)", c.ttl, outerTokenTTL)
	if c.review == ReviewAccess {
		what, fresh, stale, theirs = "a withdrawn permission", w.Authorization.AllowTTL, w.Authorization.StaleFor, c.ttl
		parts = fmt.Sprintf("its own cache (%s)", c.ttl)
	}
	message := fmt.Sprintf("%s can work for at most %s: allowTTL (%s) + staleFor (%s) + %s. After a purge, %s. Open watches outlive both",
		what, fresh+stale+theirs, fresh, stale, parts, theirs)
	if c.review == ReviewToken {
		message += fmt.Sprintf(", and a kubelet's own API remembers the token for %s more", kubeletTokenTTL)
	}
	if w.Mode == config.ModeObserve {
		message = fmt.Sprintf("%s while observing; once enforcing, %s", theirs, message)
	}
	r.add(Note, "revocation", message, "")
}

// examineShutdown compares our delay with the time for which kube-apiserver goes
// on taking requests, each of which may need a review.
func (p *process) examineShutdown(ours config.Shutdown, r reporter) {
	theirs, err := p.duration("shutdown-delay-duration", 0)
	if err != nil {
		r.add(Fail, "shutdown", err.Error(), "")
		return
	}
	if p.pod != nil {
		grace := int64(core.DefaultTerminationGracePeriodSeconds)
		if p.pod.TerminationGracePeriodSeconds != nil {
			grace = *p.pod.TerminationGracePeriodSeconds
		}
		theirs = min(theirs, time.Duration(grace)*time.Second)
	}
	if theirs > 0 && ours.Delay <= theirs {
		r.add(Warn, "shutdown", fmt.Sprintf("it takes requests for %s after SIGTERM, but our listener closes after %s", theirs, ours.Delay),
			fmt.Sprintf("raise shutdown.delay to %s and our grace period with it, unless systemd stops kube-apiserver first", theirs+5*time.Second))
		return
	}
	r.ok("shutdown", "it takes requests for %s after SIGTERM and we for %s; our grace period must be over %s", theirs, ours.Delay, ours.Delay+ours.Timeout)
}
