package config

import (
	"strings"
	"time"
)

const (
	// apiServerTimeout is how long kube-apiserver waits for any webhook, at most.
	apiServerTimeout = 30 * time.Second
	longLifetime     = time.Hour
)

// advise warns of settings that are valid but probably not what was meant. The
// defaults draw no warning.
func (d *decoder) advise(c *Config) {
	if host, _ := split(c.Listen.Address); !isLoopback(host) && c.Listen.TLS.CertFile == "" {
		d.warn("listen.insecure", "lets tokens cross the network to %s in the clear; set listen.tls", c.Listen.Address)
	}
	for at, address := range map[string]string{"listen.address": c.Listen.Address, "admin.address": c.Admin.Address} {
		if host, _ := split(address); host != "" && !isIP(host) && !isLoopback(host) {
			d.warn(at, "(%s) is a name, so Breakwater cannot start while DNS is down; use an IP address", address)
		}
	}
	keepsStale := false
	for i, w := range c.Webhooks {
		at := element("webhooks", i)
		d.adviseUpstream(at+".upstream", w.Upstream, c.Listen)
		d.adviseTimers(at, w, c.Shutdown)
		d.adviseCache(at, w)
		for j, rule := range w.Refuse {
			if rule.Prefix != "" && strings.HasPrefix("eyJhbGciOi", rule.Prefix) {
				d.warn(element(at+".refuse", j)+".prefix", "(%s) is how nearly every JWT starts; to refuse one source of them, use issuer", rule.Prefix)
			}
		}
		keepsStale = keepsStale || w.Cache.StaleFor > 0 || w.Authorization.StaleFor > 0
	}
	if c.State.Dir != "" && !keepsStale {
		d.warn("state.dir", "can answer nobody: restored allows are only ever used stale, and every staleFor is 0s; raise one, or remove it")
	}
}

func (d *decoder) adviseUpstream(at string, u Upstream, listen Listen) {
	if u.URL == nil {
		return
	}
	host := u.URL.Hostname()
	if len(u.Replicas) > 0 {
		host, _ = split(u.Replicas[0]) // the URL's own host is never dialled
	}
	if u.URL.Scheme == "http" && !isLoopback(host) {
		d.warn(at+".url", "sends tokens to %s in the clear; use https", host)
	}
	if strings.HasSuffix(host, ".svc") || strings.Contains(host, ".svc.cluster.") {
		d.warn(at+".url", "needs cluster DNS, which a control-plane host lacks and which fails with the API; use an IP address with tls.serverName")
	}
	if u.TLS.CertFile != "" && listen.TLS.ClientCAFile == "" {
		d.warn(at+".tls.certFile", "is lent to anyone who can reach the listener, as listen.insecure allows; set listen.tls.clientCAFile")
	}
}

func (d *decoder) adviseTimers(at string, w Webhook, shutdown Shutdown) {
	if w.Deadline.Value >= apiServerTimeout {
		d.warn(at+".deadline", "(%s) is not under the %s that kube-apiserver waits, so the caller's own time-out will apply; lower it",
			formatDuration(w.Deadline.Value), formatDuration(apiServerTimeout))
	}
	if w.Upstream.Timeout <= w.Deadline.Value {
		d.warn(at+".upstream.timeout", "(%s) is no longer than the deadline, so slots are freed while the webhook may still be at work, and no late answer is kept; raise it past the webhook's slowest answer",
			formatDuration(w.Upstream.Timeout))
	}
	if shutdown.Timeout < w.Deadline.Value {
		d.warn("shutdown.timeout", "(%s) is shorter than the deadline of %s (%s), so a drain can cut reviews off; raise it",
			formatDuration(shutdown.Timeout), w.Name, formatDuration(w.Deadline.Value))
	}
}

func (d *decoder) adviseCache(at string, w Webhook) {
	if w.Cache.AllowTTL > longLifetime {
		d.warn(at+".cache.allowTTL", "(%s) lets a revoked token work that long while the webhook is healthy; to ride out outages, raise staleFor instead", formatDuration(w.Cache.AllowTTL))
	}
	if w.Authorization.AllowTTL > longLifetime {
		d.warn(at+".authorization.allowTTL", "(%s) keeps a withdrawn permission that long while the webhook is healthy; lower it", formatDuration(w.Authorization.AllowTTL))
	}
	if w.Cache.DenyTTL.Value > longLifetime {
		d.warn(at+".cache.denyTTL", "(%s) locks a user out that long after one wrong denial; lower it", formatDuration(w.Cache.DenyTTL.Value))
	}
	if w.Cache.StaleAfterSet && w.Cache.StaleFor == 0 {
		d.warn(at+".cache.staleAfter", "has no effect while cache.staleFor is 0s; raise that")
	}
	if w.Canary.TokenFile != "" && w.Cache.StaleFor == 0 {
		d.warn(at+".canary.tokenFile", "can keep nobody in while cache.staleFor is 0s; raise that")
	}
}
