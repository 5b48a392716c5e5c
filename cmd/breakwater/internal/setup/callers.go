package setup

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// upstreamURL is empty if the webhook's kubeconfig cannot be read.
func (p *Plan) upstreamURL(w config.Webhook) *url.URL {
	if kubeconfig := w.Upstream.Kubeconfig; kubeconfig != "" {
		return serverIn(apiserver.Unknown(), cmp.Or(p.sourceOf(kubeconfig), kubeconfig))
	}
	return cmp.Or(w.Upstream.URL, new(url.URL))
}

func serverIn(reader *apiserver.Server, kubeconfig string) *url.URL {
	if k, err := reader.ReadKubeconfig(kubeconfig); err == nil {
		return k.URL
	}
	return new(url.URL)
}

func sameURL(a, b *url.URL) bool {
	return a.Host != "" && a.Host == b.Host && a.Scheme == b.Scheme && upstream.CleanPath("/"+a.Path) == upstream.CleanPath("/"+b.Path)
}

// leadsTo reports whether a kubeconfig of kube-apiserver's reaches a webhook, directly or through us.
func (p *Plan) leadsTo(w config.Webhook, kubeconfig string) bool {
	return kubeconfig != "" && (kubeconfig == p.kubeconfigFor(w) || kubeconfig == p.sourceOf(w.Upstream.Kubeconfig) ||
		sameURL(p.upstreamURL(w), serverIn(p.Server, kubeconfig)))
}

// callerOf returns kube-apiserver's client of one kind that calls this webhook, or failing
// that one which calls another. It is empty if there is none of that kind.
func (p *Plan) callerOf(w config.Webhook, kind apiserver.Kind) (caller apiserver.Webhook, own bool, problems []error) {
	all, problems := cmp.Or(p.Server, apiserver.Unknown()).Webhooks()
	all = slices.DeleteFunc(all, func(c apiserver.Webhook) bool { return c.Kind != kind || c.Registration != nil })
	i := slices.IndexFunc(all, func(c apiserver.Webhook) bool { return p.leadsTo(w, c.Source) })
	if len(all) > 0 {
		caller = all[max(i, 0)]
	}
	return caller, i >= 0, problems
}

// kindOf finds what a webhook is for: by the record, its name, kube-apiserver's flags, or --kind.
func (p *Plan) kindOf(w config.Webhook) apiserver.Kind {
	var named, called, given, likely apiserver.Kind
	for _, kind := range apiserver.Kinds() {
		if strings.HasPrefix(w.Name+"-", string(kind)+"-") {
			named = kind
		}
		if _, own, _ := p.callerOf(w, kind); own && (called == "" || kind == p.options.Kind) {
			called = kind
		}
	}
	if p.options.Kubeconfig+p.options.WebhookConfig == "" {
		given = p.options.Kind
	}
	if w.Canary.TokenFile != "" || len(p.Config.Webhooks) == 1 && p.Server == nil || w.Name == firstName {
		likely = apiserver.Authentication
	}
	return cmp.Or(p.Kinds[w.Name], named, called, given, likely)
}

// fitCallers gives each webhook its kind, and holds it against the way kube-apiserver calls it
// today. One of no known kind that was added by hand is left to whoever added it.
func (p *Plan) fitCallers() (err error) {
	kinds := map[string]apiserver.Kind{}
	for i, w := range p.Config.Webhooks {
		kind := p.kindOf(w)
		kinds[w.Name] = kind
		switch caller, own, problems := p.callerOf(w, kind); {
		case kind == "" && p.fromGit():
			return fmt.Errorf("cannot tell what kube-apiserver uses the webhook %s for; begin its name with one of %q, or give --kind", w.Name, apiserver.Kinds())
		case own:
			err = cmp.Or(err, p.keepCacheOff(p.document.items("webhooks")[i], w, caller))
		case p.Server != nil && (kind == apiserver.Authorization || kind == apiserver.ImagePolicy):
			return errors.Join(append(problems, fmt.Errorf("webhook %s: by %s, kube-apiserver has no %s webhook at its URL; check --kind and --apiserver-manifest", w.Name, show(p.Server.File), kind))...)
		case caller.Source != "" && !p.settled(apiServerDir+w.Name+".kubeconfig"):
			return fmt.Errorf("webhook %s would take the place of another: kube-apiserver's %s webhook is the one in %s; check --kind, or give --force", w.Name, kind, show(caller.Source))
		}
	}
	p.Kinds = kinds
	if p.mustAsk() && p.fromGit() {
		return errors.New("an authorization, admission or image webhook builds on kube-apiserver's flags, which were not found; name their file with --apiserver-manifest")
	}
	return err
}

// keepCacheOff keeps our cache from undoing a choice to have little or none. Once
// kube-apiserver calls us, a short TTL may have been set to let ours do the work.
func (p *Plan) keepCacheOff(entry section, w config.Webhook, caller apiserver.Webhook) error {
	cache, cached := map[apiserver.Kind]string{apiserver.Authentication: "cache", apiserver.Authorization: "authorization"}[caller.Kind]
	direct := caller.Source != p.kubeconfigFor(w)
	for _, ttl := range []struct {
		key           string
		theirs, usual time.Duration
	}{{cache + ".allowTTL", caller.AllowTTL, shortTTL}, {cache + ".denyTTL", caller.DenyTTL, 10 * time.Second}} {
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
	if host := server.Hostname(); strings.Contains(host+".", ".svc.") && len(w.Upstream.Replicas) == 0 && p.Form == StaticPod && p.DNSPolicy == "" {
		return fmt.Errorf("%q is a cluster DNS name; give --dns-policy ClusterFirstWithHostNet, or Default if the node's resolver knows it, or use breakwater inject to run beside the webhook", host)
	}
	return p.refuseLoop(server)
}
