package doctor

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// callersOf says how to try a webhook: as kube-apiserver calls it, where that is known.
func (x exam) callersOf(w config.Webhook, all []caller) []caller {
	own := slices.DeleteFunc(slices.Clone(all), func(c caller) bool {
		return c.ours != w.Name || x.Review != "" && c.Review != x.Review || x.Path != "" && c.path != x.Path
	})
	kind := cmp.Or(x.Review, x.Expected[w.Name])
	switch {
	case len(own) > 0 || kind == distro.ReviewNone:
		return own
	case kind == "" && w.Admission.OnFailure == config.OnFailureDeny && x.GoodToken == nil:
		kind = distro.ReviewAdmission
	}
	return []caller{{Webhook: apiserver.DefaultWebhook(cmp.Or(kind, distro.ReviewToken), ""), path: cmp.Or(x.Path, w.Path), authorization: new("")}}
}

// examineWebhook tries each replica, or with none whatever the URL leads to.
func (x exam) examineWebhook(ctx context.Context, w config.Webhook, callers []caller) {
	client, err := upstream.New(w.Upstream, nil)
	if err != nil {
		x.add(Fail, "upstream", "not tried, since its files do not load", "")
		return
	}
	defer client.Close()
	if client.UsesTLS() {
		x.examineRoots(w.Upstream)
	}
	if len(callers) == 0 {
		x.add(Note, "review", "none was sent, so a wrong path would go unseen", "for an admission webhook, pass --review admission")
	}
	if x.GoodToken != nil && !slices.ContainsFunc(callers, func(c caller) bool { return c.Review == distro.ReviewToken }) {
		x.add(Fail, "good token", "not tried, since kube-apiserver sends this webhook no tokens", "pass --review token to try it anyway")
	}
	connected := len(w.Upstream.Replicas) == 0 && x.try(ctx, client, client.URL, w, callers)
	for _, address := range x.resolveReplicas(ctx, w.Upstream.Replicas) {
		connected = x.about(x.subject+" at "+address).try(ctx, client.At(address), &url.URL{Host: address}, w, callers) || connected
	}
	x.examineProxy(client, connected)
}

// try reports whether it could connect.
func (x exam) try(ctx context.Context, client *upstream.Client, target *url.URL, w config.Webhook, callers []caller) bool {
	if x.cfg.Listen.Receives(target) {
		x.add(Fail, "upstream", "not tried, since it is Breakwater's own listener and reviews would loop", "")
		return false
	}
	connected := x.examineConnection(ctx, client)
	if !connected {
		return false
	}
	for _, c := range callers {
		switch t := (trial{x, client, w, c}); c.Review {
		case distro.ReviewAccess:
			t.examineAccess(ctx)
		case distro.ReviewAdmission:
			t.examineAdmission(ctx)
		case distro.ReviewImage:
			t.examineImage(ctx)
		case distro.ReviewAudit:
			t.examineAudit(ctx)
		default:
			t.examineTokens(ctx)
		}
	}
	return true
}
