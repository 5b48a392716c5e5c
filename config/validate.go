package config

import (
	"crypto/tls"
	"net/http"
	"net/url"
	"slices"
)

// maxSocketPath is the longest admin.socket: sun_path on Linux, less its terminator.
const maxSocketPath = 107

// validate checks the rules that span more than one setting.
func (d *decoder) validate(c *Config) {
	d.validateListenTLS(c.Listen)
	d.validateListeners(c)
	if len(c.Webhooks) == 0 {
		d.conflict("webhooks", "names no webhook; the least it needs is %s", smallestConfig)
	}
	for i, w := range c.Webhooks {
		at := element("webhooks", i)
		for j, other := range c.Webhooks[:i] {
			if other.Name == w.Name {
				d.conflict(at+".name", "(%s) is also the name of webhooks[%d]; give each its own", w.Name, j)
			}
			if other.Path == w.Path && d.sound(element("webhooks", j)+".path") {
				d.conflict(at+".path", "(%s) is also the path of webhooks[%d]; give each its own, and put it in that webhook's URL for kube-apiserver", w.Path, j)
			}
		}
		d.validateUpstream(at+".upstream", w.Upstream, c)
		d.validatePolicy(at, w)
	}
}

func (d *decoder) validatePair(at string) {
	cert, key := at+".certFile", at+".keyFile"
	switch {
	case d.has(cert) && d.lacks(key):
		d.conflict(cert, "has no keyFile beside it; give both")
	case d.has(key) && d.lacks(cert):
		d.conflict(key, "has no certFile beside it; give both")
	}
}

func (d *decoder) validateListenTLS(l Listen) {
	const suites, withoutTLS = "listen.tls.cipherSuites", "has no effect without TLS; add certFile and keyFile"
	d.validatePair("listen.tls")
	switch host, _ := split(l.Address); {
	case !d.lacks("listen.tls.certFile", "listen.tls.keyFile"):
	case l.TLS.ClientCAFile != "":
		d.conflict("listen.tls.clientCAFile", withoutTLS)
	case l.TLS.ServerName != "":
		d.conflict("listen.tls.serverName", withoutTLS)
	case len(l.TLS.CipherSuites) > 0:
		d.conflict(suites, withoutTLS)
	case !isLoopback(host) && !l.Insecure && d.sound("listen.insecure"):
		d.conflict("listen.address", "(%s) is not loopback, so tokens would cross the network in the clear; set listen.tls, or listen.insecure", l.Address)
	}
	switch {
	case len(l.TLS.CipherSuites) == 0:
	case l.TLS.MinVersion == tls.VersionTLS13:
		d.conflict(suites, "has no effect with minVersion 1.3, whose suites are fixed; remove it")
	case l.HTTP2 && !slices.Contains(l.TLS.CipherSuites, tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256) &&
		!slices.Contains(l.TLS.CipherSuites, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256):
		d.conflict(suites, "lacks a suite that HTTP/2 requires; add TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 or TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, or set listen.http2 to false")
	}
	if len(l.TLS.ClientNames) > 0 && d.lacks("listen.tls.clientCAFile") {
		d.conflict("listen.tls.clientNames", "proves nothing unless a CA vouches for the name; add clientCAFile")
	}
}

func (d *decoder) validateListeners(c *Config) {
	if d.sound("listen.address", "admin.address") && collide(c.Listen.Address, c.Admin.Address) {
		moved, other := "admin.address", "listen.address"
		if !d.has(moved) {
			moved, other = other, moved
		}
		_, port := split(c.Admin.Address)
		d.conflict(moved, "has the same port as %s (%s); give each its own", other, port)
	}
	if n := len(c.Admin.Socket); n > maxSocketPath {
		d.conflict("admin.socket", "is %d bytes long as an absolute path, and a unix socket allows %d; use a shorter one, such as /run/breakwater/admin.sock", n, maxSocketPath)
	}
	switch peers := c.Peers; {
	case peers.Address == "" && (peers.KeyFile != "" || len(peers.Join) > 0):
		d.conflict("peers", "has no address; give this node's own, like 10.0.0.1:9442")
	case peers.Address == "":
	case peers.KeyFile == "":
		d.conflict("peers", "has no keyFile, so anyone who reaches the port could plant allows; make one with: head -c 32 /dev/urandom | base64")
	case collide(peers.Address, c.Listen.Address) || collide(peers.Address, c.Admin.Address):
		d.conflict("peers.address", "has the same port as listen.address or admin.address; give each its own")
	}
}

func (d *decoder) validateUpstream(at string, u Upstream, c *Config) {
	switch hasTLS := u.TLS != (UpstreamTLS{}); {
	case u.URL == nil && u.Kubeconfig == "":
		d.conflict(at, "names no webhook; give it a url or a kubeconfig")
	case u.URL != nil && u.Kubeconfig != "":
		d.conflict(at+".kubeconfig", "and url are both given; keep one")
	case u.URL == nil && hasTLS:
		d.conflict(at+".tls", "has no effect beside a kubeconfig, which has its own TLS settings; remove it")
	case u.URL == nil:
	case d.sound("listen.address") && c.Listen.Receives(u.URL):
		d.conflict(at+".url", "points at Breakwater's own listen.address (%s), so reviews would loop; name the real webhook, or listen on another port", c.Listen.Address)
	case d.sound("admin.address") && Listen{Address: c.Admin.Address}.Receives(u.URL):
		d.conflict(at+".url", "points at Breakwater's own admin.address (%s); name the real webhook, or move that to another port", c.Admin.Address)
	case u.URL.Scheme == "http" && hasTLS:
		d.conflict(at+".tls", "has no effect on an http url; use https, or remove it")
	}
	d.validatePair(at + ".tls")
	if u.TLS.CertFile != "" && d.lacks("listen.tls.clientCAFile") && !c.Listen.Insecure && d.sound("listen.insecure") {
		d.conflict(at+".tls.certFile", "would lend this certificate to anyone who can reach the listener; set listen.tls.clientCAFile, or listen.insecure")
	}
	for i, replica := range u.Replicas {
		if item := element(at+".replicas", i); slices.Contains(u.Replicas[:i], replica) {
			d.conflict(item, "(%s) is listed twice; keep one", replica)
		} else if d.sound("listen.address") && c.Listen.Receives(&url.URL{Host: replica}) {
			d.conflict(item, "(%s) is Breakwater's own listen.address, so reviews would loop; name the real webhook", replica)
		}
	}
	for i, status := range u.DenyStatuses {
		if item := element(at+".denyStatuses", i); slices.Contains(u.DenyStatuses[:i], status) {
			d.conflict(item, "(%d) is listed twice; keep one", status)
		} else if status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
			d.conflict(item, "(%d) means the webhook is overloaded, and as a denial it would lock valid users out; remove it", status)
		}
	}
}

func (d *decoder) validatePolicy(at string, w Webhook) {
	if deadline := w.Deadline.Value; !w.Deadline.Auto && d.sound(at+".deadline") {
		if wait := w.Limits.MaxQueueWait.Value; wait > deadline {
			d.conflict(at+".limits.maxQueueWait", "(%s) is longer than the deadline (%s); lower it or raise the deadline", formatDuration(wait), formatDuration(deadline))
		}
		if w.Upstream.Timeout < deadline {
			d.conflict(at+".upstream.timeout", "(%s) is shorter than the deadline (%s), so calls would be dropped while callers still wait; raise it or lower the deadline",
				formatDuration(w.Upstream.Timeout), formatDuration(deadline))
		}
	}
	if start, most := w.Limits.MaxConcurrent.Value, w.Limits.GrowTo.Value; most < start && d.sound(at+".limits.maxConcurrent") {
		d.conflict(at+".limits.growTo", "(%d) is below maxConcurrent (%d), where the limit starts; raise it, or remove it for no growth", most, start)
	}
	for i, rule := range w.Refuse {
		given := slices.DeleteFunc([]string{rule.Issuer, rule.Prefix, rule.User, rule.TokenSHA256}, func(s string) bool { return s == "" })
		if len(given) == 0 {
			d.conflict(element(at+".refuse", i), "is empty; give it an issuer, a prefix, a user or a tokenSHA256")
		} else if len(given) > 1 {
			d.conflict(element(at+".refuse", i), `has more than one of issuer, prefix, user and tokenSHA256; make them separate rules, each starting with "- "`)
		}
	}
}
