package setup

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// shortTTL is what kube-apiserver's own cache is lowered to. That moves the caching to where it can be purged.
const shortTTL = 30 * time.Second

// upstreamURL is nil if the webhook's kubeconfig cannot be read.
func (p *Plan) upstreamURL(w config.Webhook) *url.URL {
	if w.Upstream.Kubeconfig == "" {
		return w.Upstream.URL
	}
	return serverIn(userfile.Read(cmp.Or(p.record.Sources[p.inProxy(w.Upstream.Kubeconfig)], w.Upstream.Kubeconfig), userfile.Document))
}

func serverIn(kubeconfig []byte, err error) *url.URL {
	k, parseErr := upstream.ParseKubeconfig(kubeconfig, "/")
	if err != nil || parseErr != nil {
		return nil
	}
	return k.URL
}

func sameURL(a, b *url.URL) bool {
	return a != nil && b != nil && a.Scheme == b.Scheme && a.Host == b.Host &&
		upstream.CleanPath("/"+a.Path) == upstream.CleanPath("/"+b.Path)
}

// leadsTo reports whether a kubeconfig of kube-apiserver's reaches a webhook, directly or through us.
func (p *Plan) leadsTo(w config.Webhook, kubeconfig string) bool {
	return kubeconfig != "" && (kubeconfig == p.seen(w.Name+".kubeconfig") || kubeconfig == p.record.Sources[p.inProxy(w.Upstream.Kubeconfig)] ||
		sameURL(p.upstreamURL(w), serverIn(p.server.ReadFile(kubeconfig, userfile.Document))))
}

// callersOf returns kube-apiserver's clients of one kind, and which of them, or -1, calls this webhook.
func (p *Plan) callersOf(w config.Webhook, kind distro.Kind) (all []apiserver.Webhook, own int, problems []error) {
	if p.server == nil {
		return nil, -1, nil
	}
	all, problems = p.server.Webhooks()
	all = slices.DeleteFunc(all, func(c apiserver.Webhook) bool { return c.Review != kind.Webhook().Review || c.Registration != nil })
	return all, slices.IndexFunc(all, func(c apiserver.Webhook) bool { return p.leadsTo(w, c.Source) }), problems
}

// settleKinds finds what each webhook is for: by the record, its name, kube-apiserver's flags, or --kind.
func (p *Plan) settleKinds() error {
	kinds := map[string]distro.Kind{}
	for _, w := range p.config.Webhooks {
		var named, called distro.Kind
		for _, kind := range distro.Kinds() {
			if strings.HasPrefix(w.Name+"-", string(kind)+"-") {
				named = kind
			}
			if _, own, _ := p.callersOf(w, kind); own >= 0 && (called == "" || kind == p.options.Kind) {
				called = kind
			}
		}
		kind := cmp.Or(p.record.Kinds[w.Name], named, called)
		if kind == "" && p.options.Kubeconfig+p.options.WebhookConfig == "" {
			kind = p.options.Kind
		}
		if kind == "" && (w.Canary.TokenFile != "" || len(p.config.Webhooks) == 1 && p.server == nil || w.Name == firstName) {
			kind = distro.Authentication
		}
		if kind == "" && p.fromGit() {
			return fmt.Errorf("cannot tell what kube-apiserver uses the webhook %s for; begin its name with one of %q, or give --kind", w.Name, distro.Kinds())
		} else if kind != "" { // One that was added by hand is left to whoever added it.
			kinds[w.Name] = kind
		}
	}
	p.record.Kinds = kinds
	return nil
}

// fitCallers holds each webhook against the way kube-apiserver calls it today.
func (p *Plan) fitCallers() error {
	if p.mustAsk() && p.fromGit() {
		return errors.New("an authorization, admission or image webhook builds on kube-apiserver's flags, which were not found; name their file with --apiserver-manifest")
	} else if p.server == nil {
		return nil
	}
	for i, w := range p.config.Webhooks {
		kind := p.record.Kinds[w.Name]
		all, own, problems := p.callersOf(w, kind)
		switch {
		case own >= 0:
			if err := p.keepCacheOff(p.document.items("webhooks")[i], w, all[own]); err != nil {
				return err
			}
		case kind == distro.Authorization || kind == distro.ImagePolicy:
			return errors.Join(append(problems, fmt.Errorf("webhook %s: by %s, kube-apiserver has no %s webhook at its URL; check --kind and --apiserver-manifest", w.Name, show(p.server.File), kind))...)
		case len(all) > 0 && !p.options.Force && !p.wrote("apiserver/"+w.Name+".kubeconfig"):
			return fmt.Errorf("webhook %s would take the place of another: kube-apiserver's %s webhook is the one in %s; check --kind, or give --force", w.Name, kind, show(all[0].Source))
		}
	}
	return nil
}

// keepCacheOff keeps our cache from undoing a choice to have little or none. Once
// kube-apiserver calls us, a short TTL may have been set to let ours do the work.
func (p *Plan) keepCacheOff(entry mapping, w config.Webhook, caller apiserver.Webhook) error {
	section, cached := map[distro.Review]string{distro.ReviewToken: "cache", distro.ReviewAccess: "authorization"}[caller.Review]
	direct := caller.Source != p.seen(w.Name+".kubeconfig")
	for _, ttl := range []struct {
		key           string
		theirs, usual time.Duration
	}{{section + ".allowTTL", caller.AllowTTL, shortTTL}, {section + ".denyTTL", caller.DenyTTL, 10 * time.Second}} {
		if !cached || entry.has(ttl.key) || ttl.theirs >= ttl.usual || ttl.theirs > 0 && !direct {
			continue
		}
		if p.fromGit() {
			return fmt.Errorf("webhook %s: kube-apiserver caches its answers for only %s, and Breakwater's default would add to that; set %s in %s, where 0s keeps things as they are", w.Name, ttl.theirs, ttl.key, show(p.source()))
		}
		entry.set(ttl.key, "0s")
		p.notice("kube-apiserver caches the answers of %s for only %s, so its %s is 0s.", w.Name, ttl.theirs, ttl.key)
	}
	return nil
}

// vetUpstream refuses a Service's name until it is known how the pod resolves it.
func (p *Plan) vetUpstream(w config.Webhook) error {
	server := p.upstreamURL(w)
	if server == nil {
		return nil
	}
	if host := server.Hostname(); strings.Contains(host+".", ".svc.") && len(w.Upstream.Replicas) == 0 && p.Form() == StaticPod && p.record.DNSPolicy == "" {
		return fmt.Errorf("%q is a cluster DNS name; give --dns-policy %s, or %s if the node's resolver knows it, or use breakwater inject to run beside the webhook", host, core.DNSClusterFirstWithHostNet, core.DNSDefault)
	}
	return p.refuseLoop(server)
}
