package config

import (
	neturl "net/url"
	"slices"
)

// MaxSocketPath is the longest admin.socket: sun_path on Linux, less its terminator.
const MaxSocketPath = 107

// validate checks the rules that span more than one setting.
func (d *decoder) validate(c *Config) {
	d.validateListeners(c)
	d.validateHandshake(c)
	d.validatePeers(c)
	if len(c.Webhooks) == 0 && d.sound("webhooks") {
		d.report("webhooks", "names no webhook; the least it needs is %s", smallestConfig)
	}
	for i, w := range c.Webhooks {
		at := element("webhooks", i)
		if !d.sound(at) {
			continue
		}
		d.validateUnique(at, w, c.Webhooks[:i])
		d.validateUpstream(at+".upstream", w.Upstream, c)
		d.validateTimers(at, w)
		if limits := at + ".limits"; w.Limits.GrowTo.Value < w.Limits.MaxConcurrent.Value && d.sound(limits+".growTo", limits+".maxConcurrent") {
			d.report(limits+".growTo", "(%d) is below maxConcurrent (%d), where the limit starts; raise it, or remove it for no growth", w.Limits.GrowTo.Value, w.Limits.MaxConcurrent.Value)
		}
		d.validateRefuse(at+".refuse", w.Refuse)
	}
}

func (d *decoder) validateListeners(c *Config) {
	host, _ := split(c.Listen.Address)
	switch {
	case !d.sound("listen.address", "listen.insecure", "listen.tls.certFile"):
	case d.has("listen.tls.certFile") || d.has("listen.tls.keyFile"):
		d.validatePair("listen.tls")
	case d.has("listen.tls.clientCAFile"):
		d.report("listen.tls.clientCAFile", "has no effect without TLS; add certFile and keyFile")
	case d.has("listen.tls.serverName"):
		d.report("listen.tls.serverName", "has no effect without TLS; add certFile and keyFile")
	case !isLoopback(host) && !c.Listen.Insecure:
		d.report("listen.address", "(%s) is not loopback, so tokens would cross the network in the clear; set listen.tls, or listen.insecure", c.Listen.Address)
	}
	if d.sound("listen.address", "admin.address") && collide(c.Listen.Address, c.Admin.Address) {
		moved, other := "admin.address", "listen.address"
		if !d.has(moved) {
			moved, other = other, moved
		}
		_, port := split(c.Admin.Address)
		d.report(moved, "has the same port as %s (%s); give each its own", other, port)
	}
	if n := len(c.Admin.Socket); n > MaxSocketPath {
		d.report("admin.socket", "is %d bytes long as an absolute path, and a unix socket allows %d; use a shorter one, such as /run/breakwater/admin.sock", n, MaxSocketPath)
	}
}

func (d *decoder) validatePair(at string) {
	cert, key := at+".certFile", at+".keyFile"
	switch {
	case !d.sound(cert, key):
	case d.has(cert) && !d.has(key):
		d.report(cert, "has no keyFile beside it; give both")
	case d.has(key) && !d.has(cert):
		d.report(key, "has no certFile beside it; give both")
	}
}

func (d *decoder) validateUnique(at string, w Webhook, earlier []Webhook) {
	if i := slices.IndexFunc(earlier, func(o Webhook) bool { return o.Name == w.Name }); i >= 0 {
		d.report(at+".name", "(%s) is also the name of webhooks[%d]; give each its own", w.Name, i)
	}
	for i, other := range earlier {
		if other.Path == w.Path && d.sound(at+".path", element("webhooks", i)+".path") {
			d.report(at+".path", "(%s) is also the path of webhooks[%d]; give each its own, and put it in that webhook's URL for kube-apiserver", w.Path, i)
		}
	}
}

func (d *decoder) validateUpstream(at string, u Upstream, c *Config) {
	url, kubeconfig, tls := at+".url", at+".kubeconfig", at+".tls"
	switch {
	case !d.sound(url, kubeconfig):
	case !d.has(url) && !d.has(kubeconfig):
		d.report(at, "names no webhook; give it a url or a kubeconfig")
	case d.has(url) && d.has(kubeconfig):
		d.report(kubeconfig, "and url are both given; keep one")
	case u.URL == nil:
		if u.TLS != (UpstreamTLS{}) {
			d.report(tls, "has no effect beside a kubeconfig, which has its own TLS settings; remove it")
		}
	case d.sound("listen.address") && c.Listen.Receives(u.URL):
		d.report(url, "points at Breakwater's own listen.address (%s), so reviews would loop; name the real webhook, or listen on another port", c.Listen.Address)
	case d.sound("admin.address") && reaches(u.URL, c.Admin.Address):
		d.report(url, "points at Breakwater's own admin.address (%s); name the real webhook, or move that to another port", c.Admin.Address)
	case u.URL.Scheme == "http" && u.TLS != (UpstreamTLS{}):
		d.report(tls, "has no effect on an http url; use https, or remove it")
	}
	d.validatePair(tls)
	if u.TLS.CertFile != "" && !d.has("listen.tls.clientCAFile") && !c.Listen.Insecure &&
		d.sound(tls+".certFile", "listen.tls.clientCAFile", "listen.insecure") {
		d.report(tls+".certFile", "would lend this certificate to anyone who can reach the listener; set listen.tls.clientCAFile, or listen.insecure")
	}
	for i, replica := range u.Replicas {
		switch item := element(at+".replicas", i); {
		case !d.sound(item):
		case slices.Contains(u.Replicas[:i], replica):
			d.report(item, "(%s) is listed twice; keep one", replica)
		case d.sound("listen.address") && c.Listen.Receives(&neturl.URL{Host: replica}):
			d.report(item, "(%s) is Breakwater's own listen.address, so reviews would loop; name the real webhook", replica)
		}
	}
	for i, status := range u.DenyStatuses {
		if item := element(at+".denyStatuses", i); d.sound(item) && slices.Contains(u.DenyStatuses[:i], status) {
			d.report(item, "(%d) is listed twice; keep one", status)
		}
	}
}

func (d *decoder) validateTimers(at string, w Webhook) {
	wait, deadline, timeout := at+".limits.maxQueueWait", at+".deadline", at+".upstream.timeout"
	if w.Deadline.Auto || !d.sound(deadline) {
		return
	}
	limit := formatDuration(w.Deadline.Value)
	if w.Limits.MaxQueueWait.Value > w.Deadline.Value && d.sound(wait) {
		d.report(wait, "(%s) is longer than the deadline (%s); lower it or raise the deadline", formatDuration(w.Limits.MaxQueueWait.Value), limit)
	}
	if w.Upstream.Timeout < w.Deadline.Value && d.sound(timeout) {
		d.report(timeout, "(%s) is shorter than the deadline (%s), so calls would be dropped while callers still wait; raise it or lower the deadline", formatDuration(w.Upstream.Timeout), limit)
	}
}

func (d *decoder) validateRefuse(at string, rules []RefuseRule) {
	for i, rule := range rules {
		item := element(at, i)
		given := slices.DeleteFunc([]string{rule.Issuer, rule.Prefix, rule.User, rule.TokenSHA256}, func(s string) bool { return s == "" })
		switch {
		case !d.sound(item+".issuer", item+".prefix", item+".user", item+".tokenSHA256"):
		case rule == RefuseRule{}:
			d.report(item, "is empty; give it an issuer, a prefix, a user or a tokenSHA256")
		case len(given) > 1:
			d.report(item, `has more than one of issuer, prefix, user and tokenSHA256; make them separate rules, each starting with "- "`)
		}
	}
}
