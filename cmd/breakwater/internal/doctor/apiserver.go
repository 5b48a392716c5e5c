package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/match"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// caller is one of kube-apiserver's webhook clients. Its Source is empty if we made it up.
type caller struct {
	apiserver.Webhook
	// ours is the name of the webhook that it leads to.
	ours  string
	route upstream.Route
}

// examineAPIServer returns those of kube-apiserver's clients that lead to one of our webhooks.
func (x exam) examineAPIServer() (callers []caller) {
	var elsewhere []string
	for _, w := range x.findWebhooks() {
		k, err := x.api.Kubeconfig(w)
		if err != nil {
			x.fail("kubeconfig", err)
			continue
		}
		switch ours, routed := route(x.cfg.Webhooks, k.URL.Path); {
		case !x.leadsHere(w, k.URL):
			elsewhere = append(elsewhere, fmt.Sprintf("%s sends %s reviews to %s, not to %s", w.Source, w.Review, k.URL, x.cfg.Listen.Address))
		case !routed:
			x.add(Fail, "kubeconfig", fmt.Sprintf("%s uses the path %s, which no webhook has", w.Source, k.URL.Path), "make it match a webhook's path")
		default:
			x.ok("kubeconfig", "%s sends %s reviews here, to webhook %s", w.Source, w.Review, ours.Name)
			x.examineDetours(w, k)
			x.examineTrust(w, k)
			x.examineCaches(w, ours)
			callers = append(callers, caller{w, ours.Name, upstream.Route{Path: k.URL.Path, Authorization: apiserver.Authorization(k)}})
		}
	}
	// One webhook that bypasses us may be meant; all of them cannot be.
	result := Fail
	if len(callers) > 0 {
		result = Warn
		x.examineShutdown()
	}
	for _, message := range elsewhere {
		x.add(result, "kubeconfig", message, "unless that address is forwarded here, point it at Breakwater; a sidecar needs a certificate for that name")
	}
	return callers
}

// findWebhooks returns none if it has reported why.
func (x exam) findWebhooks() []apiserver.Webhook {
	all, problems := x.api.Webhooks(x.WebhookConfigs...)
	for _, err := range problems {
		x.fail("manifest", err)
	}
	x.examineFlags(all)
	admits := slices.ContainsFunc(x.cfg.Webhooks, func(w config.Webhook) bool { return x.reviewFor(w) == distro.ReviewAdmission })
	switch {
	case admits && !sends(all, distro.ReviewAdmission):
		x.add(Warn, "manifest", "its flags do not say where admission reviews go", "once the webhook's registration points here, also pass --webhook-config")
	case len(all)+len(problems) == 0:
		x.add(Fail, "manifest", "it names no token or authorization webhook, nor one for images or audit",
			"set the flags that init printed; if patches set them, pass --kubeadm-patches; for an admission webhook, pass --webhook-config")
	}
	return all
}

func sends(all []apiserver.Webhook, kind distro.Review) bool {
	return slices.ContainsFunc(all, func(w apiserver.Webhook) bool { return w.Review == kind })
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
